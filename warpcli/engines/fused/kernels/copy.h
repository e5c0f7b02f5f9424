// The kernels that pick one sample. They move its bits, so a label of any width keeps every digit.
#pragma once

#include "source.h"

// The tap of `nearest` where rounding up will not do: halves go to the even side, or mirrors turn them.
inline Index nearest_tap(const Source& source, int axis, double x) {
    x = clamped(x, -FAR, FAR);
    const double n = double(source.size[axis]);
    const bool mirrored = source.padding == Padding::symmetric || source.padding == Padding::reflect;
    if (mirrored) {
        const double start = source.padding == Padding::symmetric ? -0.5 : 0, length = n - 1 - 2 * start;
        const double phase = length > 0 ? std::fmod(std::fabs(x - start), 2 * length) : 0;
        x = start + std::min(phase, 2 * length - phase);
    }
    // torch's grids are float32, which blurs a half by this much; a theta and its own grid must agree.
    const double tie = source.ties_even ? std::min(n * 1e-7, 0.01) : TIE;
    double k = std::floor(x + 0.5 + tie);
    if (source.ties_even && k - x > 0.5 - tie) k = 2 * std::floor(k / 2);
    return Index(mirrored ? clamped(k, 0.0, n - 1) : k);
}

template <class Bits>
void copy_nearest(const Source& source, const Run& run, char* row) {
    const Index channels = source.block.shape[3];
    Footprint print;
    find_footprint(source, run, 0, print);
    if (print.interiors < run.count || source.ties_even)
        for (int i = 0; i < run.count; ++i) {
            if (print.state[i] == Footprint::interior && !source.ties_even) continue;
            Index at = print.state[i] == Footprint::blank ? -1 : 0;
            for (int a = 0; a < source.ndim && at >= 0; ++a) {
                const Index offset = source.offset(a, nearest_tap(source, a, run.at[a][i]));
                at = offset < 0 ? -1 : at + offset;
            }
            print.offset[i] = at;
        }
    for (Index c = 0; c < channels; ++c) {
        const char* plane = source.block.data + c * source.block.stride[3];
        const Bits fill = load<Bits>(source.fill + c * sizeof(Bits));
        Bits* out = reinterpret_cast<Bits*>(row) + c;
        for (int i = 0, count = run.count; i < count; ++i)
            out[i * channels] = print.offset[i] < 0 ? fill : load<Bits>(plane + print.offset[i]);
    }
}

// Bits that sort as the value does; `kind` is NumPy's u, i or f. Both zeros of a float are one label.
template <class Bits>
inline Bits sort_key(Bits value, char kind) {
    constexpr Bits SIGN = Bits(Bits(1) << (8 * sizeof(Bits) - 1));
    if (kind == 'u') return value;
    if (kind == 'i') return value ^ SIGN;
    return value > SIGN ? Bits(~value) : Bits(value | SIGN);
}

template <class Bits>
Bits vote(const Bits* values, const Footprint& print, int i, int ndim, char kind) {
    Bits labels[8], keys[8];
    double votes[8];
    int found = 0;
    for (int corner = 0; corner < 1 << ndim; ++corner) {
        double weight = 1;
        for (int a = 0; a < ndim; ++a) weight *= corner >> a & 1 ? print.fraction[a][i] : 1 - print.fraction[a][i];
        const Bits key = sort_key(values[corner], kind);
        const int n = int(std::find(keys, keys + found, key) - keys);
        if (n == found) labels[n] = values[corner], keys[n] = key, votes[found++] = 0;
        votes[n] += weight;
    }
    const double most = *std::max_element(votes, votes + found);
    int winner = -1;
    for (int n = 0; n < found; ++n)
        if (votes[n] >= most - TIE && (winner < 0 || keys[n] < keys[winner])) winner = n;
    return labels[winner];
}

template <class Bits>
void copy_label(const Source& source, const Run& run, char* row, char kind) {
    const View& block = source.block;
    const Index channels = block.shape[3];
    // A picture's four corners are listed twice, so that one fixed loop serves both dimensions.
    Index corners[8];
    for (int n = 0; n < 8; ++n)
        corners[n] = (n & 1) * block.stride[0] + (n >> 1 & 1) * block.stride[1] + (source.ndim == 3 && n >> 2) * block.stride[2];
    Footprint print;
    find_footprint(source, run, 0, print);
    for (Index c = 0; c < channels; ++c) {
        const char* plane = block.data + c * block.stride[3];
        const Bits fill = load<Bits>(source.fill + c * sizeof(Bits));
        Bits* out = reinterpret_cast<Bits*>(row) + c;
        for (int i = 0; i < run.count; ++i) {
            Bits values[8];
            if (print.state[i] == Footprint::blank) {
                out[i * channels] = fill;
                continue;
            }
            if (print.state[i] == Footprint::interior) {
                for (int n = 0; n < 8; ++n) values[n] = load<Bits>(plane + print.offset[i] + corners[n]);
            } else {
                Index offset[3][2] = {};
                for (int a = 0; a < source.ndim; ++a) source.offsets<2>(a, run.at[a][i], offset[a]);
                for (int n = 0; n < 8; ++n) {
                    const Index x = offset[0][n & 1], y = offset[1][n >> 1 & 1], z = offset[2][n >> 2];
                    values[n] = (x | y | z) < 0 ? fill : load<Bits>(plane + x + y + z);
                }
            }
            Bits differences = 0;
            for (int n = 1; n < 8; ++n) differences |= values[n] ^ values[0];
            out[i * channels] = differences ? vote(values, print, i, source.ndim, kind) : values[0];
        }
    }
}
