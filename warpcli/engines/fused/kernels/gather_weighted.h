// Gather by a weighted sum of samples (linear, cubic, Lanczos, B-splines): one loop for every type,
// number of taps and dimension.
#pragma once

#include "write_output.h"
#include "weights.h"

// The K taps of one row, with their C interleaved channels, are adjacent in memory. They are fetched in
// one move as whole words, which the next loop unpacks for many positions at once.
template <class T, int K, int C>
struct TapRow {
    using Word = std::conditional_t<sizeof(T) < 4, std::int32_t, T>;
    static constexpr int PER_WORD = sizeof(Word) / sizeof(T);
    static constexpr int NEEDED = (K * C + PER_WORD - 1) / PER_WORD;
    static constexpr int WORDS = NEEDED > 4 ? 8 : NEEDED > 2 ? 4 : NEEDED;

    Word words[WORDS];

    Sum<T> operator[](int n) const {
        if constexpr (PER_WORD == 1) {
            return words[n];
        } else {
            constexpr int BITS = 8 * sizeof(T);
            const std::uint32_t word = words[n / PER_WORD];
            if constexpr (std::is_signed_v<T>)
                return float(std::int32_t(word << (32 - BITS - n % PER_WORD * BITS)) >> (32 - BITS));
            return float(std::int32_t(word >> (n % PER_WORD * BITS) & ((1u << BITS) - 1)));
        }
    }
};

// One position, with every check. It adds in the order of the loop below, so both give the same bits.
template <class T, int K, int C>
void blend_at_edge(const PaddedImage& padded, const char* plane, const Run& run, const Sum<T> (*weights)[K][RUN],
                   const Sum<T>* fill, int i, Sum<T> (*sums)[RUN]) {
    using F = Sum<T>;
    Index offset[3][K] = {};
    for (int a = 0; a < padded.ndim; ++a) padded.offsets<K>(a, run.at[a][i], offset[a]);
    F total[C] = {};
    for (int z = 0; z < (padded.ndim == 3 ? K : 1); ++z)
        for (int y = 0; y < K; ++y) {
            const F weight = weights[2][z][i] * weights[1][y][i];
            if (weight == 0) continue;
            F line[C] = {};
            for (int x = 0; x < K; ++x) {
                if (weights[0][x][i] == 0) continue;
                const bool outside = (offset[2][z] | offset[1][y] | offset[0][x]) < 0;
                if (outside && padded.cutoff) continue;
                const Index at = offset[2][z] + offset[1][y] + offset[0][x];
                for (int c = 0; c < C; ++c)
                    line[c] += weights[0][x][i] * (outside ? fill[c] : F(load<T>(plane + at + c * sizeof(T))));
            }
            for (int c = 0; c < C; ++c) total[c] += weight * line[c];
        }
    for (int c = 0; c < C; ++c) sums[c][i] = total[c];
}

// Returns how many sums are not finite, as when a tap of weight 0 met a NaN.
template <class T, int K, int C>
CLONED int blend_interior(const PaddedImage& padded, const char* plane, const Footprint& footprint,
                          const Sum<T> (*weights)[K][RUN], const Sum<T>* fill, int count,
                          Sum<T> (*__restrict sums)[RUN]) {
    using F = Sum<T>;
    alignas(64) TapRow<T, K, C> rows[RUN];
    for (int c = 0; c < C; ++c) std::fill_n(sums[c], RUN, F(0));
    for (int z = 0; z < (padded.ndim == 3 ? K : 1) && footprint.interiors; ++z)
        for (int y = 0; y < K; ++y) {
            const char* row = plane + z * padded.block.stride[2] + y * padded.block.stride[1];
#pragma GCC unroll 4
            for (int i = 0; i < count; ++i) std::memcpy(&rows[i], row + footprint.offset[i], sizeof rows[i]);
            for (int i = 0; i < count; ++i) {
                const F weight = weights[2][z][i] * weights[1][y][i];
#pragma GCC unroll 3
                for (int c = 0; c < C; ++c) {
                    F line = weights[0][0][i] * rows[i][c];
#pragma GCC unroll 6
                    for (int x = 1; x < K; ++x) line += weights[0][x][i] * rows[i][x * C + c];
                    sums[c][i] += weight * line;
                }
            }
        }
    // A turned image is read in short bursts that the processor does not foresee. The next rows lie nearby.
    const Index ahead = (K + 2) * padded.block.stride[1] + (padded.ndim == 3 ? K - 1 : 0) * padded.block.stride[2];
    for (int i = 0; i < count && footprint.interiors; i += 4) prefetch(plane, footprint.offset[i] + ahead);
    int not_finite = 0;
    if constexpr (std::is_floating_point_v<T>)
        for (int i = 0; i < count; ++i) not_finite += !is_finite(sums[0][i]);
    if (footprint.interiors < count)
        for (int c = 0; c < C; ++c) {
            const F outside = fill[c];
            for (int i = 0; i < count; ++i) sums[c][i] = footprint.state[i] == Footprint::blank ? outside : sums[c][i];
        }
    return not_finite;
}

// With C = 1 each channel is a plane of its own; otherwise all C are interleaved.
template <class T, int K, int C>
void blend(const PaddedImage& padded, const Run& run, const OutputRow& out) {
    using F = Sum<T>;
    const View& block = padded.block;
    const Index last_row = (K - 1) * (block.stride[1] + (padded.ndim == 3 ? block.stride[2] : 0));
    const Index last_plane = (block.shape[3] - C) * block.stride[3];
    Footprint footprint;
    find_footprint(padded, run, last_plane + last_row + sizeof(TapRow<T, K, C>), footprint);

    alignas(64) F weights[3][K][RUN], sums[C][RUN];
    if (footprint.interiors || footprint.edges) {
        for (int a = 0; a < padded.ndim; ++a) run_weights<F, K>(padded.kernel, footprint.fraction[a], run.count, weights[a]);
        if (padded.ndim == 2) std::fill_n(weights[2][0], RUN, F(1));
    }
    for (Index channel = 0; channel < block.shape[3]; channel += C) {
        const char* plane = block.data + channel * block.stride[3];
        const F* fill = reinterpret_cast<const F*>(padded.fill) + channel;
        const int not_finite = blend_interior<T, K, C>(padded, plane, footprint, weights, fill, run.count, sums);
        for (int n = 0; n < footprint.edges; ++n)
            blend_at_edge<T, K, C>(padded, plane, run, weights, fill, footprint.edge_list[n], sums);
        for (int i = 0; not_finite && i < run.count; ++i)
            if (footprint.state[i] == Footprint::interior && !is_finite(sums[0][i]))
                blend_at_edge<T, K, C>(padded, plane, run, weights, fill, i, sums);
        out.write<F, C>(sums, run.count, channel);
    }
}

using Blend = void (*)(const PaddedImage&, const Run&, const OutputRow&);

// Only splines have 3, 5 or 8 taps, and their coefficients are floats. Null for what does not exist.
template <class T, int C>
Blend blend_for(int taps) {
    if constexpr (std::is_floating_point_v<T>) {
        if (taps == 3) return blend<T, 3, C>;
        if (taps == 5) return blend<T, 5, C>;
        if (taps == 8) return blend<T, 8, C>;
    }
    return taps == 2 ? blend<T, 2, C> : taps == 4 ? blend<T, 4, C> : taps == 6 ? blend<T, 6, C> : Blend();
}
