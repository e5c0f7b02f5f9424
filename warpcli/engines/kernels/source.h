// The samples that a gather reads, and how they go on beyond their edges. See engines/plan.py.
#pragma once

#include "run.h"

enum class Kernel { nearest, label, linear, cubic, lanczos, bspline };
enum class Padding { zeros, border, symmetric, reflect, periodic, held };

inline Index modulo(Index k, Index period) {
    const Index rest = k % period;
    return rest < 0 ? rest + period : rest;
}

struct Source {
    View block;
    Index bytes;  // from the block's first sample to the end of its last
    Index origin[3], size[3];
    int ndim, taps;
    Kernel kernel;
    Padding padding;
    bool cutoff, ties_even;
    const char* fill;  // one value for each channel: the block's type for copying kernels, else the sums'

    // The byte offset that tap `k` of an axis reads, or -1 for the fill.
    Index offset(int axis, Index k) const {
        const Index n = size[axis];
        if (k < 0 || k >= n) switch (padding) {
                case Padding::zeros: return -1;
                case Padding::border: k = k < 0 ? 0 : n - 1; break;
                case Padding::symmetric: k = modulo(k, 2 * n), k = std::min(k, 2 * n - 1 - k); break;
                case Padding::reflect: k = n > 1 ? modulo(k, 2 * n - 2) : 0, k = std::min(k, 2 * n - 2 - k); break;
                case Padding::periodic: k = modulo(k, n); break;
                case Padding::held: break;
            }
        k -= origin[axis];
        // A window of a periodic image may run over the seam.
        if (k < 0 && padding == Padding::periodic) k += n;
        return clamped<Index>(k, 0, block.shape[axis] - 1) * block.stride[axis];
    }

    // Outside these bounds a position gives the fill; `reach` is how far the kernel looks.
    double lowest(double reach) const {
        if (cutoff) return -0.5 - TIE;
        return padding == Padding::zeros ? -reach - 1 : std::numeric_limits<double>::lowest();
    }
    double highest(int axis, double reach) const {
        if (cutoff) return double(size[axis]) - 0.5 - TIE;
        return padding == Padding::zeros ? double(size[axis]) + reach : std::numeric_limits<double>::max();
    }
};

// Where the taps of a run lie. Interior positions have all their taps in the block and need no checks.
struct Footprint {
    enum State : std::int32_t { interior, edge, blank };

    alignas(64) double first[3][RUN];  // the first tap's index
    alignas(64) double fraction[3][RUN];
    alignas(64) Index offset[RUN];  // of the first tap, in bytes; 0 unless interior
    alignas(64) std::int32_t state[RUN];
    int interiors, edges;
};

// `span` is the number of bytes that an interior position reads from its first tap on.
CLONED inline void find_footprint(const Source& source, const Run& run, Index span, Footprint& __restrict print) {
    const int count = run.count, taps = source.taps;
    const double lead = taps == 1 ? 0.5 + TIE : taps % 2 * 0.5, before = (taps - 1) / 2;
    alignas(64) double offset[RUN], trouble[RUN];
    for (int i = 0; i < count; ++i) offset[i] = trouble[i] = 0;
    for (int a = 0; a < source.ndim; ++a) {
        const double low = source.lowest(taps / 2), high = source.highest(a, taps / 2);
        const double origin = double(source.origin[a]), last = double(source.block.shape[a] - taps);
        const double stride = double(source.block.stride[a]);
        for (int i = 0; i < count; ++i) {
            const double x = run.at[a][i], shifted = clamped(x, -FAR, FAR) + lead, whole = std::floor(shifted);
            print.first[a][i] = whole - before;
            print.fraction[a][i] = shifted - whole;
            const double local = whole - before - origin;
            offset[i] += local * stride;
            const double at_edge = (local >= 0) & (local <= last) ? 0 : double(Footprint::edge);
            const double state = (x >= low) & (x < high) ? at_edge : double(Footprint::blank);
            trouble[i] = state > trouble[i] ? state : trouble[i];
        }
    }
    const double limit = double(source.bytes - span);
    for (int i = 0; i < count; ++i) {
        const double overruns = offset[i] > limit ? double(Footprint::edge) : 0;
        trouble[i] = overruns > trouble[i] ? overruns : trouble[i];
        print.offset[i] = as_index(trouble[i] > 0 ? 0 : offset[i]);
    }
    for (int i = 0; i < count; ++i) print.state[i] = std::int32_t(trouble[i]);
    int interiors = 0, edges = 0;
    for (int i = 0; i < count; ++i) {
        interiors += print.state[i] == Footprint::interior;
        edges += print.state[i] == Footprint::edge;
    }
    print.interiors = interiors;
    print.edges = edges;
}
