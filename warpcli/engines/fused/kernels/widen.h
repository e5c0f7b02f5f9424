// Antialiasing: a kernel widened at each position by the input samples that one output step covers.
#pragma once

#include "store.h"
#include "weights.h"

// As in engines/weights.py: a wider kernel is thinned out, so that the cost of a position has a bound.
constexpr int MOST_TAPS = 64;

struct WideTaps {
    int count = 1;
    Index offset[MOST_TAPS + 1] = {0};
    double weight[MOST_TAPS + 1] = {1};

    // False where the position gives the fill.
    bool place(const Source& source, int axis, double x, double width) {
        const double reach = source.taps / 2.0 * clamped(width, 1.0, 1e9);
        if (!(x >= source.lowest(reach) && x < source.highest(axis, reach))) return false;
        x = clamped(x, -FAR, FAR);
        const double step = std::ceil(2 * reach / MOST_TAPS);
        double sum = 0;
        count = 0;
        for (double k = std::ceil(x - reach) + std::floor(step / 2); k <= x + reach && count <= MOST_TAPS; k += step) {
            weight[count] = kernel_at(source.kernel, source.taps, (x - k) / (2 * reach / source.taps));
            if (weight[count] == 0) continue;
            sum += weight[count];
            offset[count++] = source.offset(axis, Index(k));
        }
        for (int k = 0; k < count; ++k) weight[k] /= sum;
        return true;
    }
};

template <class T>
void blend_widened(const Source& source, const Run& run, const View& widths, const char* width, const OutputRow& out) {
    using F = Sum<T>;
    const Index channels = source.block.shape[3];
    std::vector<F> sums(channels * RUN);
    WideTaps taps[3];
    for (int i = 0; i < run.count; ++i, width += widths.stride[0]) {
        bool found = true;
        for (int a = 0; a < source.ndim && found; ++a)
            found = taps[a].place(source, a, run.at[a][i], load<double>(width + a * widths.stride[3]));
        for (Index c = 0; c < channels; ++c) {
            const char* plane = source.block.data + c * source.block.stride[3];
            const double fill = reinterpret_cast<const F*>(source.fill)[c];
            double total = found ? 0 : fill;
            for (int z = 0; found && z < taps[2].count; ++z)
                for (int y = 0; y < taps[1].count; ++y) {
                    const Index row = taps[2].offset[z] + taps[1].offset[y], outside = taps[2].offset[z] | taps[1].offset[y];
                    double line = 0;
                    for (int x = 0; x < taps[0].count; ++x) {
                        const Index at = taps[0].offset[x];
                        line += taps[0].weight[x] * ((outside | at) < 0 ? fill : double(load<T>(plane + row + at)));
                    }
                    total += taps[2].weight[z] * taps[1].weight[y] * line;
                }
            sums[c * RUN + i] = F(total);
        }
    }
    for (Index c = 0; c < channels; ++c) out.store<F, 1>(reinterpret_cast<F(*)[RUN]>(&sums[c * RUN]), run.count, c);
}
