// Where to read: move a run of positions through a list of maps, each a matrix or a lookup in a field.
// `Lookup` in geometry/field_lookup.py explains a lookup's members.
#pragma once

#include "position_runs.h"

struct Matrix {
    double m[4][4];

    // Grouped so that along a row of the output only one product changes.
    double row(int r, double x, double y, double z) const {
        return m[r][0] * x + (m[r][1] * y + m[r][2] * z + m[r][3]);
    }
    bool is_zero() const {
        const auto zeros = [](const double (&r)[4]) { return r[0] == 0 && r[1] == 0 && r[2] == 0 && r[3] == 0; };
        return zeros(m[0]) && zeros(m[1]) && zeros(m[2]);
    }
    bool projective() const { return m[3][0] != 0 || m[3][1] != 0 || m[3][2] != 0 || m[3][3] != 1; }
};

struct EngineMap {
    Matrix matrix;
    // The rest describes a lookup, and `field.data` is null for a plain matrix.
    View field;
    bool is_float64 = false, spline = false;
    Matrix index_from_point, from_vector, from_excess, beyond;
    double low[3], high[3], origin[3];
};

constexpr double NODE_TOLERANCE = 1e-4;

constexpr Matrix IDENTITY = {{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}}};

// Fill `run` with the row of indices that starts at (x, y, z), moved by an affine matrix.
CLONED inline void start_row(const Matrix matrix, double x, double y, double z, Run& run) {
    for (int i = 0, count = run.count; i < count; ++i)
        for (int a = 0; a < 3; ++a) run.at[a][i] = matrix.row(a, x + i, y, z);
}

CLONED inline void apply_matrix(const Matrix matrix, Run& run) {
    const bool projective = matrix.projective();
    for (int i = 0, count = run.count; i < count; ++i) {
        const double x = run.at[0][i], y = run.at[1][i], z = run.at[2][i];
        for (int a = 0; a < 3; ++a) run.at[a][i] = matrix.row(a, x, y, z);
        if (projective)
            for (int a = 0; a < 3; ++a) run.at[a][i] /= matrix.row(3, x, y, z);
    }
}

// Only the loads go position by position. The loops before and after them are vectorised.
template <class T>
inline void read_linear(const View& field, const Run& nodes, Run& vectors) {
    const int count = nodes.count;
    // Offsets are far below 2^53, and only AVX-512 converts whole vectors of doubles to 64-bit integers.
    alignas(64) double t[3][RUN], offset[RUN] = {};
    alignas(64) Index next[3][RUN];
    for (int a = 0; a < 3; ++a) {
        const Index stride = field.stride[a];
        for (int i = 0; i < count; ++i) {
            const double node = std::floor(nodes.at[a][i]);
            t[a][i] = nodes.at[a][i] - node;
            offset[i] += node * double(stride);
            // A node of weight 0 is not read: it may be NaN, or beyond the array.
            next[a][i] = t[a][i] > 0 ? stride : 0;
        }
    }
    const auto mix = [](double a, double b, double t) { return a + t * (b - a); };
    for (int c = 0; c < field.shape[3]; ++c) {
        alignas(64) T corner[8][RUN];
        for (int i = 0; i < count; ++i) {
            const char* first = field.data + c * field.stride[3] + Index(offset[i]);
            const Index x = next[0][i], y = next[1][i], z = next[2][i];
            const Index apart[8] = {0, x, y, y + x, z, z + x, z + y, z + y + x};
            for (int k = 0; k < 8; ++k) corner[k][i] = load<T>(first + apart[k]);
        }
        for (int i = 0; i < count; ++i) {
            const auto line = [&](int k) { return mix(corner[k][i], corner[k + 1][i], t[0][i]); };
            const auto plane = [&](int k) { return mix(line(k), line(k + 2), t[1][i]); };
            vectors.at[c][i] = mix(plane(0), plane(4), t[2][i]);
        }
    }
}

// The usual case by far: the field lies on the output's grid, so a row of indices is a row of its nodes.
// Returns false, and leaves `run` alone, if this row is not.
template <class T>
CLONED bool start_row_on_nodes(const EngineMap& map, double x, double y, double z, Run& run) {
    const int count = run.count;
    const char* first = map.field.data;
    for (int a = 0; a < 3; ++a) {
        const double from = map.index_from_point.row(a, x, y, z), node = std::nearbyint(from);
        const double to = map.index_from_point.row(a, x + (count - 1), y, z), last = node + (a ? 0 : count - 1);
        if (!(std::fabs(from - node) <= NODE_TOLERANCE && std::fabs(to - last) <= NODE_TOLERANCE &&
              node >= std::max(map.origin[a], map.low[a]) &&
              last < std::min(map.origin[a] + double(map.field.shape[a]), map.high[a])))
            return false;
        first += Index(node - map.origin[a]) * map.field.stride[a];
    }
    alignas(64) T vectors[3][RUN];
    for (int c = 0; c < 3; ++c, first += map.field.stride[3]) {
        if (c >= map.field.shape[3])
            std::fill_n(vectors[c], count, T(0));
        else if (map.field.stride[0] == sizeof(T))
            std::memcpy(vectors[c], first, count * sizeof(T));
        else
            for (int i = 0; i < count; ++i) vectors[c][i] = load<T>(first + i * map.field.stride[0]);
    }
    const Matrix matrix = map.matrix, from_vector = map.from_vector;
    for (int i = 0; i < count; ++i)
        for (int a = 0; a < 3; ++a)
            run.at[a][i] = matrix.row(a, x + i, y, z) + from_vector.row(a, vectors[0][i], vectors[1][i], vectors[2][i]);
    return true;
}

template <class T>
inline void read_spline(const View& field, const Run& nodes, Run& vectors) {
    for (int i = 0; i < nodes.count; ++i) {
        double weight[3][4];
        Index offset[3][4];
        for (int a = 0; a < 3; ++a) {
            const Index node = Index(nodes.at[a][i]);
            const double t = nodes.at[a][i] - double(node), s = 1 - t;
            weight[a][0] = s * s * s / 6;
            weight[a][1] = 2.0 / 3 - t * t * (1 - t / 2);
            weight[a][2] = 2.0 / 3 - s * s * (1 - s / 2);
            weight[a][3] = t * t * t / 6;
            for (int k = 0; k < 4; ++k)
                offset[a][k] = clamped<Index>(node - 1 + k, 0, field.shape[a] - 1) * field.stride[a];
        }
        for (int c = 0; c < field.shape[3]; ++c) {
            double sum[4] = {};
            for (int z = 0; z < 4; ++z)
                for (int y = 0; y < 4; ++y) {
                    const char* row = field.data + c * field.stride[3] + offset[2][z] + offset[1][y];
                    for (int x = 0; x < 4; ++x) sum[x] += weight[2][z] * weight[1][y] * load<T>(row + offset[0][x]);
                }
            vectors.at[c][i] = 0;
            for (int x = 0; x < 4; ++x) vectors.at[c][i] += weight[0][x] * sum[x];
        }
    }
}

template <class T>
CLONED void apply_lookup(const EngineMap map, Run& run) {
    const int count = run.count;
    Run nodes, excess, vectors;
    nodes.count = count;
    alignas(64) Index outside[RUN] = {};
    for (int a = 0; a < 3; ++a) {
        const double last = double(map.field.shape[a] - 1);
        const double margin = map.spline && last >= 2 ? 1 : 0;
        for (int i = 0; i < count; ++i) {
            double u = map.index_from_point.row(a, run.at[0][i], run.at[1][i], run.at[2][i]);
            const double whole = std::nearbyint(u);
            u = std::fabs(u - whole) <= NODE_TOLERANCE ? whole : u;
            outside[i] |= !((u >= map.low[a]) & (u < map.high[a]));
            u -= map.origin[a];
            nodes.at[a][i] = clamped(u, margin, last - margin);
            excess.at[a][i] = u - nodes.at[a][i];
        }
    }
    for (Index c = map.field.shape[3]; c < 3; ++c) std::fill_n(vectors.at[c], count, 0.0);
    if (map.spline)
        read_spline<T>(map.field, nodes, vectors);
    else
        read_linear<T>(map.field, nodes, vectors);
    // Most runs lie within the field, and need neither the excess nor the rule for beyond.
    Index strays = 0;
    for (int i = 0; i < count; ++i) strays |= outside[i];
    if (!strays && map.from_excess.is_zero()) {
        for (int i = 0; i < count; ++i) {
            const double x = run.at[0][i], y = run.at[1][i], z = run.at[2][i];
            for (int a = 0; a < 3; ++a)
                run.at[a][i] = map.matrix.row(a, x, y, z) +
                               map.from_vector.row(a, vectors.at[0][i], vectors.at[1][i], vectors.at[2][i]);
        }
        return;
    }
    for (int i = 0; i < count; ++i) {
        const double x = run.at[0][i], y = run.at[1][i], z = run.at[2][i];
        for (int a = 0; a < 3; ++a) {
            const double within = map.matrix.row(a, x, y, z) +
                                  map.from_vector.row(a, vectors.at[0][i], vectors.at[1][i], vectors.at[2][i]) +
                                  map.from_excess.row(a, excess.at[0][i], excess.at[1][i], excess.at[2][i]);
            const double beyond = map.beyond.row(a, x, y, z);
            run.at[a][i] = outside[i] ? beyond : within;
        }
    }
}

// A list of maps, and the positions that enter them: a block of indices from `start`, or given points.
struct Positions {
    std::vector<EngineMap> maps;
    Index start[3] = {};
    View points;

    // Fill `run` with a row of indices. Returns whether the first map has been applied to it as well.
    bool start_at(double x, double y, double z, Run& run) const {
        const EngineMap* map = maps.empty() ? nullptr : &maps[0];
        if (map && map->field.data && !map->spline &&
            (map->is_float64 ? start_row_on_nodes<double> : start_row_on_nodes<float>)(*map, x, y, z, run))
            return true;
        const bool affine = map && !map->field.data && !map->matrix.projective();
        start_row(affine ? map->matrix : IDENTITY, x, y, z, run);
        return affine;
    }

    void locate(Index x, Index y, Index z, int count, Run& run) const {
        run.count = count;
        run.straight = !points.data && maps.size() == 1 && !maps[0].field.data && !maps[0].matrix.projective();
        std::size_t done = 0;
        if (points.data) {
            const char* first = points.row(x, y, z);
            for (int a = 0; a < 3; ++a)
                for (int i = 0; i < count; ++i)
                    run.at[a][i] = load<double>(first + i * points.stride[0] + a * points.stride[3]);
        } else {
            done = start_at(double(start[0] + x), double(start[1] + y), double(start[2] + z), run);
        }
        for (; done < maps.size(); ++done) {
            const EngineMap& map = maps[done];
            if (!map.field.data)
                apply_matrix(map.matrix, run);
            else if (map.is_float64)
                apply_lookup<double>(map, run);
            else
                apply_lookup<float>(map, run);
        }
    }
};
