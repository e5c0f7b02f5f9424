// Gather with antialiasing: at each position the kernel is widened to span the input samples that one
// output sample covers.
#pragma once

#include "write_output.h"
#include "weights.h"

// As in engines/weights.py: a wider kernel is thinned out, so that the cost of a position has a bound.
constexpr int MOST_TAPS = 64;

struct WideTaps {
    int count = 1;
    Index offset[MOST_TAPS + 1] = {0};
    double weight[MOST_TAPS + 1] = {1};

    // False where the position gives the fill.
    bool place(const PaddedImage& padded, int axis, double x, double width) {
        const double reach = padded.taps / 2.0 * clamped(width, 1.0, 1e9);
        if (!(x >= padded.lowest(reach) && x < padded.highest(axis, reach))) return false;
        x = clamped(x, -FAR, FAR);
        const double step = std::ceil(2 * reach / MOST_TAPS);
        double sum = 0;
        count = 0;
        for (double k = std::ceil(x - reach) + std::floor(step / 2); k <= x + reach && count <= MOST_TAPS; k += step) {
            weight[count] = kernel_at(padded.kernel, padded.taps, (x - k) / (2 * reach / padded.taps));
            if (weight[count] == 0) continue;
            sum += weight[count];
            offset[count++] = padded.offset(axis, Index(k));
        }
        for (int k = 0; k < count; ++k) weight[k] /= sum;
        return true;
    }
};

template <class T>
void blend_widened(const PaddedImage& padded, const Run& run, const View& widths, const char* width, const OutputRow& out) {
    using F = Sum<T>;
    const Index channels = padded.block.shape[3];
    std::vector<F> sums(channels * RUN);
    WideTaps taps[3];
    for (int i = 0; i < run.count; ++i, width += widths.stride[0]) {
        bool found = true;
        for (int a = 0; a < padded.ndim && found; ++a)
            found = taps[a].place(padded, a, run.at[a][i], load<double>(width + a * widths.stride[3]));
        for (Index c = 0; c < channels; ++c) {
            const char* plane = padded.block.data + c * padded.block.stride[3];
            const double fill = reinterpret_cast<const F*>(padded.fill)[c];
            const double beyond = padded.cutoff ? 0 : fill;
            double total = found ? 0 : fill;
            for (int z = 0; found && z < taps[2].count; ++z)
                for (int y = 0; y < taps[1].count; ++y) {
                    const Index row = taps[2].offset[z] + taps[1].offset[y], outside = taps[2].offset[z] | taps[1].offset[y];
                    double line = 0;
                    for (int x = 0; x < taps[0].count; ++x) {
                        const Index at = taps[0].offset[x];
                        line += taps[0].weight[x] * ((outside | at) < 0 ? beyond : double(load<T>(plane + row + at)));
                    }
                    total += taps[2].weight[z] * taps[1].weight[y] * line;
                }
            sums[c * RUN + i] = F(total);
        }
    }
    for (Index c = 0; c < channels; ++c) out.write<F, 1>(reinterpret_cast<F(*)[RUN]>(&sums[c * RUN]), run.count, c);
}
