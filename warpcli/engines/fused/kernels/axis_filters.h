// Filters along one axis of an array: a spline's prefilter, and resampling by a table of taps.
#pragma once

#include "write_output.h"

constexpr int LANES = 32;

// Filter LANES lines at once, in place. `reads` lists the samples of a line with `margin` more at each
// end, as the padding extends it; by the end of that margin the recursion has forgotten how it began.
template <class F>
CLONED void prefilter_lines(char* first, Index along, Index across, int lanes, const Index* reads, Index length,
                            Index margin, const double* poles, int pole_count, F (*__restrict work)[LANES]) {
    const bool adjacent = across == sizeof(F) && lanes == LANES;
    for (Index k = 0; k < length; ++k) {
        const char* row = first + reads[k] * along;
        prefetch(row, LANES * across), prefetch(row, LANES * across + 64);
        if (adjacent)
            std::memcpy(work[k], row, sizeof work[k]);
        else
#pragma GCC unroll 8
            for (Index lane = 0; lane < lanes; ++lane) work[k][lane] = load<F>(row + lane * across);
    }
    // A tail that decays into denormal numbers would slow every later multiplication a hundredfold.
    const F tiny = std::numeric_limits<F>::min() * F(1e4);
    const auto sweep = [&](F pole, Index start, Index step) {
        F state[LANES];
        std::copy_n(work[start], LANES, state);
        for (Index n = 0, k = start; n < length; ++n, k += step)
            for (int lane = 0; lane < LANES; ++lane) {
                // In this form a constant passes through unchanged, with no gain to make up for.
                const F value = work[k][lane] + pole * (state[lane] - work[k][lane]);
                work[k][lane] = state[lane] = std::fabs(value) < tiny ? 0 : value;
            }
    };
    for (int p = 0; p < pole_count; ++p) {
        sweep(F(poles[p]), 0, 1);
        sweep(F(poles[p]), length - 1, -1);
    }
    for (Index k = margin; k < length - margin; ++k) {
        char* row = first + (k - margin) * along;
        if (adjacent)
            std::memcpy(row, work[k], sizeof work[k]);
        else
#pragma GCC unroll 8
            for (Index lane = 0; lane < lanes; ++lane) std::memcpy(row + lane * across, &work[k][lane], sizeof(F));
    }
}

// out[m, :] = sum over k of weights[m, k] * in[reads[m, k], :], for rows of `width` adjacent values.
template <class T, int WIDTH>
CLONED void filter_rows(const char* in, Index along, Index any_width, const Index* reads, const Sum<T>* weights,
                        Index outputs, Index taps, Sum<T>* __restrict out) {
    using F = Sum<T>;
    const Index width = WIDTH ? WIDTH : any_width;
    for (Index m = 0; m < outputs; ++m, out += width, reads += taps, weights += taps) {
        F few[WIDTH ? WIDTH : 1];
        F* sum = WIDTH ? few : out;
        for (Index j = 0; j < width; ++j) sum[j] = 0;
        for (Index k = 0; k < taps; ++k) {
            const F weight = weights[k];
            if (weight == 0) continue;
            const char* row = in + reads[k] * along;
            for (Index j = 0; j < width; ++j) sum[j] += weight * F(load<T>(row + j * sizeof(T)));
        }
        if (WIDTH) std::copy_n(few, WIDTH, out);
    }
}
