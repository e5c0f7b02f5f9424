// Gather by a weighted sum of samples (linear, cubic, Lanczos, splines): one loop for every type,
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

// Every sum goes along y, then z, then x, so that a position has the same bits whichever loop it takes.
// Before the last step there is a column for each of a row's K * C values.
template <class F, int K, int C, class Column>
inline F across_columns(const F (*weights)[K][RUN], int i, int c, Column column) {
    F total = 0;
#pragma GCC unroll 8
    for (int x = 0; x < K; ++x) total += weights[0][x][i] * column(x * C + c);
    return total;
}

template <class F, int TAPS, class Value>
inline F weighed(const F (*weights)[RUN], int i, Value value) {
    if constexpr (TAPS == 1) return value(0);
    F total = weights[0][i] * value(0);
#pragma GCC unroll 8
    for (int k = 1; k < TAPS; ++k) total += weights[k][i] * value(k);
    return total;
}

// One position, with every check.
template <class T, int K, int C>
void blend_at_edge(const PaddedImage& padded, const char* plane, const Run& run, const Sum<T> (*weights)[K][RUN],
                   const Sum<T>* fill, int i, Sum<T> (*sums)[RUN]) {
    using F = Sum<T>;
    Index offset[3][K] = {};
    for (int a = 0; a < padded.ndim; ++a) padded.offsets<K>(a, run.at[a][i], offset[a]);
    for (int c = 0; c < C; ++c, plane += sizeof(T)) {
        const F beyond = padded.cutoff ? 0 : fill[c];
        F columns[K] = {};
        for (int z = 0; z < (padded.ndim == 3 ? K : 1); ++z) {
            const F weight = padded.ndim == 3 ? weights[2][z][i] : 1;
            if (weight == 0) continue;
            F sheet[K] = {};
            for (int y = 0; y < K; ++y) {
                if (weights[1][y][i] == 0) continue;
                const Index row = offset[2][z] + offset[1][y], outside = offset[2][z] | offset[1][y];
                for (int x = 0; x < K; ++x)
                    sheet[x] += weights[1][y][i] * ((outside | offset[0][x]) < 0 ? beyond : F(load<T>(plane + row + offset[0][x])));
            }
            for (int x = 0; x < K; ++x) columns[x] += weight * sheet[x];
        }
        sums[c][i] = across_columns<F, K, 1>(weights, i, 0, [&](int x) { return weights[0][x][i] == 0 ? 0 : columns[x]; });
    }
}

// A volume has K sheets of K rows, and a picture one.
template <class T, int K, int C, int SHEETS>
CLONED void blend_interior(const View& block, const char* plane, const Footprint& footprint,
                           const Sum<T> (*weights)[K][RUN], int count, Sum<T> (*__restrict sums)[RUN]) {
    using F = Sum<T>;
    using Row = TapRow<T, K, C>;
    const Index down = block.stride[1], deep = block.stride[2];
    if constexpr (std::is_floating_point_v<T> && K > 2) {
        // Such a row is a vector as it lies.
        alignas(64) F columns[RUN][Row::WORDS] = {};
        for (int i = 0; i < count; ++i) {
            if (footprint.state[i] != Footprint::interior) continue;
            const char* first = plane + footprint.offset[i];
#pragma GCC unroll 1
            for (int n = 0; n < Row::WORDS; ++n)
                columns[i][n] = weighed<F, SHEETS>(weights[2], i, [&](int z) {
                    const char* top = first + z * deep + n * sizeof(T);
                    return weighed<F, K>(weights[1], i, [&](int y) { return load<T>(top + y * down); });
                });
        }
        for (int i = 0; i < count; ++i) sums[0][i] = across_columns<F, K, C>(weights, i, 0, [&](int n) { return columns[i][n]; });
    } else {
        // Other rows are copied side by side, so that a vector holds one tap of many positions.
        alignas(64) Row rows[K][RUN];
        alignas(64) F columns[K * C][RUN];
        const auto copy_sheet = [&](int z) {
#pragma GCC unroll 4
            for (int i = 0; i < count; ++i) {
                const char* top = plane + z * deep + footprint.offset[i];
                for (int y = 0; y < K; ++y) std::memcpy(&rows[y][i], top + y * down, sizeof(Row));
            }
        };
        const auto column_to = [&](int z, int i, int n) {
            const F sheet = weighed<F, K>(weights[1], i, [&](int y) { return rows[y][i][n]; });
            return SHEETS == 1 ? sheet : z ? columns[n][i] + weights[2][z][i] * sheet : weights[2][z][i] * sheet;
        };
        for (int z = 0; z < SHEETS - 1; ++z) {
            copy_sheet(z);
            for (int i = 0; i < count; ++i)
#pragma GCC unroll 18
                for (int n = 0; n < K * C; ++n) columns[n][i] = column_to(z, i, n);
        }
        copy_sheet(SHEETS - 1);
        for (int i = 0; i < count; ++i)
#pragma GCC unroll 3
            for (int c = 0; c < C; ++c)
                sums[c][i] = across_columns<F, K, C>(weights, i, c, [&](int n) { return column_to(SHEETS - 1, i, n); });
    }
}

// Give blank positions the fill. Returns how many other sums are not finite, as when a tap of weight 0 met a NaN.
template <class T>
CLONED int finish_sums(const Footprint& footprint, Sum<T> fill, int count, Sum<T>* __restrict sums) {
    int not_finite = 0;
    if (std::is_floating_point_v<T> && footprint.interiors)
        for (int i = 0; i < count; ++i) not_finite += !is_finite(sums[i]);
    if (!footprint.interiors)
        std::fill_n(sums, count, fill);
    else if (footprint.interiors < count)
        for (int i = 0; i < count; ++i) sums[i] = footprint.state[i] == Footprint::blank ? fill : sums[i];
    return not_finite;
}

// With C = 1 each channel is a plane of its own; otherwise all C are interleaved.
template <class T, int K, int C>
void blend(const PaddedImage& padded, const Run& run, const OutputRow& out) {
    using F = Sum<T>;
    const View& block = padded.block;
    const Index last_row = (K - 1) * (block.stride[1] + (padded.ndim == 3 ? block.stride[2] : 0));
    const Index last_plane = (block.shape[3] - C) * block.stride[3];
    out.prepare(run.count);
    Footprint footprint;
    find_footprint(padded, run, last_plane + last_row + sizeof(TapRow<T, K, C>), footprint);

    alignas(64) F weights[3][K][RUN], sums[C][RUN];
    if (footprint.interiors || footprint.edges)
        for (int a = 0; a < padded.ndim; ++a) run_weights<F, K>(padded.kernel, footprint.fraction[a], run.count, weights[a]);
    const auto interior = padded.ndim == 3 ? blend_interior<T, K, C, K> : blend_interior<T, K, C, 1>;
    for (Index channel = 0; channel < block.shape[3]; channel += C) {
        const char* plane = block.data + channel * block.stride[3];
        const F* fill = reinterpret_cast<const F*>(padded.fill) + channel;
        if (footprint.interiors) interior(block, plane, footprint, weights, run.count, sums);
        prefetch_ahead(padded, plane, footprint, run.count);
        int not_finite = 0;
        for (int c = 0; c < C; ++c) not_finite += finish_sums<T>(footprint, fill[c], run.count, sums[c]);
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
