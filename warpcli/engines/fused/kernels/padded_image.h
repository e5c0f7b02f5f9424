// An image with its kernel and padding (`PaddedImage` in engines/interface.py), and which of its samples
// the taps of a position read.
#pragma once

#include "position_runs.h"

enum class Kernel { nearest, label, linear, cubic, catmull_rom, lanczos, lanczos_itk, bspline, omoms };
enum class Padding { zeros, border, symmetric, reflect, periodic, held };

inline Index modulo(Index k, Index period) {
    const Index rest = k % period;
    return rest < 0 ? rest + period : rest;
}

struct PaddedImage {
    View block;
    Index bytes;  // from the block's first sample to the end of its last
    Index origin[3], size[3];
    int ndim, taps;
    Kernel kernel;
    Padding padding;
    bool cutoff, ties_even;
    double margin;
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

    // What to add to a position before rounding it down: an odd number of taps is centred on the nearest sample.
    double lead() const { return taps == 1 ? 0.5 + TIE : taps % 2 * 0.5; }

    // The offsets of the K taps around a position.
    template <int K>
    void offsets(int axis, double x, Index* found) const {
        const double shifted = clamped(x, -FAR, FAR) + lead();
        const Index whole = Index(shifted), first = whole - (shifted < double(whole)) - (K - 1) / 2;
        for (int k = 0; k < K; ++k) found[k] = offset(axis, first + k);
    }

    // Weights that do not sum to 1 scale the fill as they do any flat region.
    bool ends_in_fill() const { return padding == Padding::zeros && kernel != Kernel::lanczos_itk; }

    // Outside these bounds a position gives the fill; `reach` is how far the kernel looks.
    double lowest(double reach) const {
        if (cutoff) return -margin - TIE;
        return ends_in_fill() ? -reach - 1 : std::numeric_limits<double>::lowest();
    }
    double highest(int axis, double reach) const {
        if (cutoff) return double(size[axis] - 1) + margin - TIE;
        return ends_in_fill() ? double(size[axis]) + reach : std::numeric_limits<double>::max();
    }
};

// Where the taps of a run lie. Interior positions have all their taps in the block and need no checks.
struct Footprint {
    enum State : Index { interior, edge, blank };

    alignas(64) double fraction[3][RUN];
    alignas(64) Index offset[RUN];  // of the first tap, in bytes; 0 unless interior
    alignas(64) Index state[RUN];
    std::uint8_t edge_list[RUN + 1];
    int interiors, edges;
};

// The interior, as bounds on the index that a position rounds down to and on its first tap's offset.
template <int NDIM>
struct Interior {
    double lead, low[NDIM], high[NDIM], stride[NDIM], start = 0, limit;

    Interior(const PaddedImage& padded, Index span) : lead(padded.lead()), limit(double(padded.bytes - span)) {
        for (int a = 0; a < NDIM; ++a) {
            low[a] = double(padded.origin[a] + (padded.taps - 1) / 2);
            high[a] = low[a] + double(padded.block.shape[a] - padded.taps);
            stride[a] = double(padded.block.stride[a]);
            start -= low[a] * stride[a];
        }
    }

    // Whether a straight run is all interior, judged by its two ends.
    bool holds_line(const Run& run) const {
        double farthest = start;
        for (int a = 0; a < NDIM; ++a) {
            const double from = std::floor(run.at[a][0] + lead), to = std::floor(run.at[a][run.count - 1] + lead);
            if (!(from >= low[a] && to >= low[a] && from <= high[a] && to <= high[a])) return false;
            farthest += std::max(from, to) * stride[a];
        }
        return farthest <= limit;
    }

    template <bool CHECKED>
    void place(const Run& run, Footprint& __restrict footprint) const {
        Index others = 0;
        for (int i = 0, count = run.count; i < count; ++i) {
            double offset = start;
            bool inside = true;
            for (int a = 0; a < NDIM; ++a) {
                const double shifted = run.at[a][i] + lead, whole = std::floor(shifted);
                footprint.fraction[a][i] = shifted - whole;
                offset += whole * stride[a];
                inside &= (whole >= low[a]) & (whole <= high[a]);
            }
            inside = !CHECKED || (inside & (offset <= limit));
            footprint.offset[i] = as_index(inside ? offset : 0);
            others += footprint.state[i] = inside ? Footprint::interior : Footprint::edge;
        }
        footprint.interiors = run.count - int(others);
    }

    void find(const Run& run, Footprint& footprint) const {
        run.straight && holds_line(run) ? place<false>(run, footprint) : place<true>(run, footprint);
    }
};

// `span` is the number of bytes that an interior position reads from its first tap on.
CLONED inline void find_footprint(const PaddedImage& padded, const Run& run, Index span, Footprint& __restrict footprint) {
    padded.ndim == 2 ? Interior<2>(padded, span).find(run, footprint) : Interior<3>(padded, span).find(run, footprint);
    footprint.edges = 0;
    // A block that holds its own padding has an interior beyond the cutoff, and so has `nearest` under a short margin.
    const bool interior_cut = padded.padding == Padding::held || (padded.taps == 1 && padded.margin < 0.5);
    if (footprint.interiors == run.count && !interior_cut) return;
    const int reach = padded.taps / 2, z = padded.ndim - 1;
    const double low = padded.lowest(reach);
    const double high[3] = {padded.highest(0, reach), padded.highest(1, reach), padded.highest(z, reach)};
    // Only a row's ends leave the interior, as a rule.
    int first = 0, last = run.count, listed = 0;
    const auto is_interior = [&](int i) { return footprint.state[i] == Footprint::interior; };
    const auto all_interior = [&](int i) { return is_interior(i) & is_interior(i + 1) & is_interior(i + 2) & is_interior(i + 3); };
    while (!interior_cut && last - first >= 4 && all_interior(first)) first += 4;
    while (!interior_cut && last - first >= 4 && all_interior(last - 4)) last -= 4;
    Index inner = 0, edges = 0;
    for (int i = first; i < last; ++i) {
        const double at[3] = {run.at[0][i], run.at[1][i], run.at[z][i]};
        bool found = true;
        for (int a = 0; a < 3; ++a) found &= (at[a] >= low) & (at[a] < high[a]);
        const Index state = footprint.state[i] = found ? footprint.state[i] : Index(Footprint::blank);
        inner += state == Footprint::interior;
        edges += state == Footprint::edge;
    }
    footprint.interiors = run.count - (last - first) + int(inner);
    footprint.edges = int(edges);
    for (int i = first; listed < edges; ++i) {
        footprint.edge_list[listed] = std::uint8_t(i);
        listed += footprint.state[i] == Footprint::edge;
    }
}

// A turned image is read in short bursts that the processor does not foresee. The coming runs read a little
// further along the last axis.
inline void prefetch_ahead(const PaddedImage& padded, const char* plane, const Footprint& footprint, int count) {
    const Index ahead = (padded.taps + 4 - padded.ndim) * padded.block.stride[padded.ndim - 1];
    if (!footprint.interiors) return;
#pragma GCC unroll 4
    for (Index i = 0; i < count; i += 4) prefetch(plane, footprint.offset[i] + ahead);
}
