// Gather with `nearest` and `label`, the kernels that pick one sample. They copy its bits, so a label of any
// width keeps every digit.
#pragma once

#include "padded_image.h"
#include "write_output.h"

constexpr double WIDEST_TIE = 0.01;

// The index that `nearest` reads where rounding halves up is wrong: with `ties_even`, or in a mirrored padding.
inline Index nearest_tap(const PaddedImage& padded, int axis, double x) {
    x = clamped(x, -FAR, FAR);
    const double n = double(padded.size[axis]);
    const bool mirrored = padded.padding == Padding::symmetric || padded.padding == Padding::reflect;
    if (mirrored) {
        const double start = padded.padding == Padding::symmetric ? -0.5 : 0, length = n - 1 - 2 * start;
        const double phase = length > 0 ? std::fmod(std::fabs(x - start), 2 * length) : 0;
        x = start + std::min(phase, 2 * length - phase);
    }
    // torch's grids are float32, which blurs a half by this much; a theta and its own grid must agree.
    const double tie = padded.ties_even ? std::min(n * 1e-7, WIDEST_TIE) : TIE;
    double k = std::floor(x + 0.5 + tie);
    if (padded.ties_even && k - x > 0.5 - tie) k = 2 * std::floor(k / 2);
    return Index(mirrored ? clamped(k, 0.0, n - 1) : k);
}

// Whether a position may be a tie: within twice the widest that `nearest_tap` takes for one.
inline bool near_half(const Footprint& footprint, int i, int ndim) {
    bool found = false;
    for (int a = 0; a < ndim; ++a) found |= std::fabs(footprint.fraction[a][i] - 0.5) > 0.5 - 2 * WIDEST_TIE;
    return found;
}

template <class Bits>
void copy_nearest(const PaddedImage& padded, const Run& run, const OutputRow& row) {
    const Index channels = padded.block.shape[3], step = row.stride / Index(sizeof(Bits));
    Footprint footprint;
    find_footprint(padded, run, 0, footprint);
    prefetch_ahead(padded, padded.block.data, footprint, run.count);
    if (footprint.interiors < run.count || padded.ties_even)
        for (int i = 0; i < run.count; ++i) {
            if (footprint.state[i] == Footprint::interior && !(padded.ties_even && near_half(footprint, i, padded.ndim)))
                continue;
            Index at = footprint.state[i] == Footprint::blank ? -1 : 0;
            for (int a = 0; a < padded.ndim && at >= 0; ++a) {
                const Index offset = padded.offset(a, nearest_tap(padded, a, run.at[a][i]));
                at = offset < 0 ? -1 : at + offset;
            }
            footprint.offset[i] = at;
        }
    for (Index c = 0; c < channels; ++c) {
        const char* plane = padded.block.data + c * padded.block.stride[3];
        const Bits fill = load<Bits>(padded.fill + c * sizeof(Bits));
        Bits* out = reinterpret_cast<Bits*>(row.data + c * row.channel_stride);
        for (int i = 0, count = run.count; i < count; ++i)
            out[i * step] = footprint.offset[i] < 0 ? fill : load<Bits>(plane + footprint.offset[i]);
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
Bits vote(const Bits* values, const Footprint& footprint, int i, int ndim, char kind) {
    Bits labels[8], keys[8];
    double votes[8];
    int found = 0;
    for (int corner = 0; corner < 1 << ndim; ++corner) {
        double weight = 1;
        for (int a = 0; a < ndim; ++a) weight *= corner >> a & 1 ? footprint.fraction[a][i] : 1 - footprint.fraction[a][i];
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

// Whether all the corners hold one label, as at most positions. Always false for labels of 64 bits.
// Neighbours along x must be adjacent, since they are compared as one word.
template <class Bits>
inline bool within_one_label(const char* first, const Index* corners) {
    using Pair = std::conditional_t<sizeof(Bits) == 1, std::uint16_t, std::conditional_t<sizeof(Bits) == 2, std::uint32_t, std::uint64_t>>;
    const Pair pair = load<Pair>(first);
    Pair differences = load<Bits>(first) ^ load<Bits>(first + sizeof(Bits));
    for (int n = 2; n < 8; n += 2) differences |= load<Pair>(first + corners[n]) ^ pair;
    return sizeof(Pair) > sizeof(Bits) && !differences;
}

template <class Bits>
void copy_label(const PaddedImage& padded, const Run& run, const OutputRow& row, char kind) {
    const View& block = padded.block;
    const Index channels = block.shape[3], step = row.stride / Index(sizeof(Bits));
    // A picture's four corners are listed twice, so that one fixed loop serves both dimensions.
    Index corners[8];
    for (int n = 0; n < 8; ++n)
        corners[n] = (n & 1) * block.stride[0] + (n >> 1 & 1) * block.stride[1] + (padded.ndim == 3 && n >> 2) * block.stride[2];
    Footprint footprint;
    find_footprint(padded, run, 0, footprint);
    for (Index c = 0; c < channels; ++c) {
        const char* plane = block.data + c * block.stride[3];
        const Bits fill = load<Bits>(padded.fill + c * sizeof(Bits));
        Bits* out = reinterpret_cast<Bits*>(row.data + c * row.channel_stride);
        prefetch_ahead(padded, plane, footprint, run.count);
        for (int i = 0, count = run.count; i < count; ++i) {
            Bits values[8];
            if (footprint.state[i] == Footprint::blank) {
                out[i * step] = fill;
                continue;
            }
            if (footprint.state[i] == Footprint::interior) {
                const char* first = plane + footprint.offset[i];
                if (block.stride[0] == sizeof(Bits) && within_one_label<Bits>(first, corners)) {
                    out[i * step] = load<Bits>(first);
                    continue;
                }
                for (int n = 0; n < 8; ++n) values[n] = load<Bits>(first + corners[n]);
            } else {
                Index offset[3][2] = {};
                for (int a = 0; a < padded.ndim; ++a) padded.offsets<2>(a, run.at[a][i], offset[a]);
                for (int n = 0; n < 8; ++n) {
                    const Index x = offset[0][n & 1], y = offset[1][n >> 1 & 1], z = offset[2][n >> 2];
                    values[n] = (x | y | z) < 0 ? fill : load<Bits>(plane + x + y + z);
                }
            }
            Bits differences = 0;
            for (int n = 1; n < 8; ++n) differences |= values[n] ^ values[0];
            out[i * step] = differences ? vote(values, footprint, i, padded.ndim, kind) : values[0];
        }
    }
}
