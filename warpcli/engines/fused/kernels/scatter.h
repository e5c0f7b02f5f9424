// The transpose of a gather: each position adds its values to the cells that a gather would have read.
#pragma once

#include "padded_image.h"

// `cells` holds float64 sums for each channel, and after them the sum of the weights. It has one or two taps.
inline void scatter_run(const PaddedImage& cells, const Run& run, const View& values, const char* row) {
    const Index channels = values.shape[3];
    Footprint footprint;
    find_footprint(cells, run, 0, footprint);
    for (int i = 0; i < run.count; ++i, row += values.stride[0]) {
        if (footprint.state[i] == Footprint::blank) continue;
        Index offsets[3][2];
        for (int a = 0; a < cells.ndim; ++a) cells.offsets<2>(a, run.at[a][i], offsets[a]);
        for (int corner = 0; corner < (cells.taps == 2 ? 1 << cells.ndim : 1); ++corner) {
            double weight = 1;
            Index at = 0, outside = 0;
            for (int a = 0; a < cells.ndim; ++a) {
                const int k = corner >> a & 1;
                const Index offset = offsets[a][k];
                if (cells.taps == 2) weight *= k ? footprint.fraction[a][i] : 1 - footprint.fraction[a][i];
                at += offset;
                outside |= offset;
            }
            // A weight of 0 must not spread a NaN.
            if (outside < 0 || weight == 0) continue;
            double* sums = reinterpret_cast<double*>(cells.block.data + at);
            for (Index c = 0; c < channels; ++c) sums[c] += weight * load<double>(row + c * values.stride[3]);
            sums[channels] += weight;
        }
    }
}
