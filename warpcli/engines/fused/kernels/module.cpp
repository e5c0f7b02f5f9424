// The functions that fused/engine.py calls. Each checks and converts its arguments, then releases the GIL.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "axis_filters.h"
#include "gather_antialiased.h"
#include "gather_nearest_label.h"
#include "gather_weighted.h"
#include "locate.h"
#include "scatter.h"

namespace py = pybind11;

namespace {

using Triple = std::array<Index, 3>;
template <class T>
using Dense = py::array_t<T, py::array::c_style | py::array::forcecast>;

void require(bool condition, const char* what) {
    if (!condition) throw py::value_error(what);
}

Type type_of(const py::array& array) {
    static const std::map<std::pair<char, py::ssize_t>, Type> types = {
        {{'u', 1}, Type::u8}, {{'i', 2}, Type::i16}, {{'u', 2}, Type::u16}, {{'f', 4}, Type::f32}, {{'f', 8}, Type::f64}};
    return types.at({array.dtype().kind(), array.itemsize()});
}

View view_of(const py::array& array) {
    require(array.ndim() == 4, "expected [z, y, x, last]");
    View view;
    view.data = static_cast<char*>(const_cast<void*>(array.data()));
    for (int a = 0; a < 4; ++a) {
        const int axis = a < 3 ? 2 - a : 3;
        view.shape[a] = array.shape(axis);
        view.stride[a] = view.shape[a] > 1 ? array.strides(axis) : 0;
    }
    return view;
}

// View an array that must hold three float64 for each position of `like`.
View triples_of(const py::array& array, const View& like) {
    const View view = view_of(array);
    require(type_of(array) == Type::f64 && view.shape[3] == 3 && std::equal(like.shape, like.shape + 3, view.shape),
            "expected three float64 for each position");
    return view;
}

// A matrix smaller than 4x4 is filled up with zeros, so a 3x3 has no translation.
Matrix matrix_of(py::handle object) {
    const auto numbers = object.cast<Dense<double>>();
    require(numbers.ndim() == 2 && numbers.shape(0) <= 4 && numbers.shape(1) <= 4, "expected a matrix");
    Matrix matrix = {};
    for (int r = 0; r < numbers.shape(0); ++r) std::copy_n(numbers.data(r), numbers.shape(1), matrix.m[r]);
    return matrix;
}

EngineMap map_of(py::handle object) {
    EngineMap map = {};
    if (py::isinstance<py::array>(object)) {
        map.matrix = matrix_of(object);
        return map;
    }
    const auto field = object.attr("field").cast<py::array>();
    require(field.dtype().kind() == 'f' && field.size() > 0, "a field holds floats");
    map.field = view_of(field);
    require(map.field.shape[3] <= 3, "a field has at most three components");
    map.is_float64 = type_of(field) == Type::f64;
    map.spline = object.attr("spline").cast<bool>();
    map.matrix = matrix_of(object.attr("matrix"));
    map.index_from_point = matrix_of(object.attr("index_from_point"));
    map.from_vector = matrix_of(object.attr("from_vector"));
    map.from_excess = matrix_of(object.attr("from_excess"));
    map.beyond = matrix_of(object.attr("beyond"));
    std::copy_n(object.attr("low").cast<std::array<double, 3>>().data(), 3, map.low);
    std::copy_n(object.attr("high").cast<std::array<double, 3>>().data(), 3, map.high);
    std::copy_n(object.attr("origin").cast<std::array<double, 3>>().data(), 3, map.origin);
    return map;
}

Positions positions_of(const py::sequence& maps, const Triple& start, const std::optional<py::array>& points,
                       const View& out) {
    Positions positions;
    for (py::handle map : maps) positions.maps.push_back(map_of(map));
    std::copy_n(start.data(), 3, positions.start);
    if (points) positions.points = triples_of(*points, out);
    return positions;
}

PaddedImage padded_image_of(py::handle object, const py::array& block, const py::array& fill) {
    static const std::map<std::string, Kernel> kernels = {
        {"nearest", Kernel::nearest}, {"label", Kernel::label},     {"linear", Kernel::linear},
        {"cubic", Kernel::cubic},     {"lanczos", Kernel::lanczos}, {"bspline", Kernel::bspline},
        {"catmull-rom", Kernel::catmull_rom}, {"lanczos-itk", Kernel::lanczos_itk}, {"omoms", Kernel::omoms}};
    static const std::map<std::string, Padding> paddings = {
        {"zeros", Padding::zeros},     {"border", Padding::border},     {"symmetric", Padding::symmetric},
        {"reflect", Padding::reflect}, {"periodic", Padding::periodic}, {"held", Padding::held}};
    PaddedImage padded = {};
    padded.block = view_of(block);
    require(block.size() > 0 && fill.size() == padded.block.shape[3], "expected samples, and a fill for each channel");
    padded.bytes = block.itemsize();
    for (int a = 0; a < 4; ++a) {
        require(padded.block.stride[a] >= 0, "strides must not be negative");
        padded.bytes += (padded.block.shape[a] - 1) * padded.block.stride[a];
    }
    std::copy_n(object.attr("origin").cast<Triple>().data(), 3, padded.origin);
    std::copy_n(object.attr("size").cast<Triple>().data(), 3, padded.size);
    padded.ndim = object.attr("ndim").cast<int>();
    padded.kernel = kernels.at(object.attr("kernel").attr("family").cast<std::string>());
    padded.taps = object.attr("kernel").attr("taps").cast<int>();
    padded.padding = paddings.at(object.attr("padding").cast<std::string>());
    padded.cutoff = object.attr("cutoff").cast<bool>();
    padded.margin = object.attr("margin").cast<double>();
    padded.ties_even = object.attr("ties_even").cast<bool>();
    padded.fill = static_cast<const char*>(fill.data());
    return padded;
}

template <class Visit>
void for_each_located(const Positions& positions, const View& out, Visit visit) {
    Run run;
    for_each_run(out.shape, [&](Index x, Index y, Index z, int count) {
        positions.locate(x, y, z, count, run);
        visit(run, x, y, z);
    });
}

void locate(const py::sequence& maps, const Triple& start, const std::optional<py::array>& points, py::array output) {
    const View out = triples_of(output, view_of(output));
    const Positions positions = positions_of(maps, start, points, out);
    py::gil_scoped_release release;
    for_each_located(positions, out, [&](const Run& run, Index x, Index y, Index z) {
        char* row = out.row(x, y, z);
        for (int a = 0; a < 3; ++a)
            for (int i = 0; i < run.count; ++i)
                std::memcpy(row + i * out.stride[0] + a * out.stride[3], &run.at[a][i], sizeof(double));
    });
}

template <class Bits>
void gather_bits(const PaddedImage& padded, char kind, const Positions& positions, const View& out) {
    for_each_located(positions, out, [&](const Run& run, Index x, Index y, Index z) {
        const OutputRow row = {out.row(x, y, z), out.stride[0], out.stride[3], Type()};
        if (padded.kernel == Kernel::nearest)
            copy_nearest<Bits>(padded, run, row);
        else
            copy_label<Bits>(padded, run, row, kind);
    });
}

template <class T>
void gather_sums(const PaddedImage& padded, const Positions& positions, const View& widths, const View& out, Type type) {
    const Index stride = padded.block.stride[0];
    const bool rgb = sizeof(T) == 1 && stride == 3 && padded.block.shape[3] == 3 && padded.block.stride[3] == 1;
    require(rgb || stride == sizeof(T) || padded.block.shape[0] == 1, "expected planes, or 8-bit RGB");
    const Blend blend = rgb ? blend_for<std::uint8_t, 3>(padded.taps) : blend_for<T, 1>(padded.taps);
    require(blend, "no such kernel for this type");
    for_each_located(positions, out, [&](const Run& run, Index x, Index y, Index z) {
        const OutputRow row = {out.row(x, y, z), out.stride[0], out.stride[3], type};
        if (widths.data)
            blend_widened<T>(padded, run, widths, widths.row(x, y, z), row);
        else
            blend(padded, run, row);
    });
}

using Gather = std::function<void(const PaddedImage&, const Positions&, const View& out)>;

// The loop for this kernel and these types, which needs no GIL.
Gather gather_for(Kernel kernel, const py::array& block, const py::array& fill, const View& widths,
                  const py::array& output) {
    if (kernel == Kernel::nearest || kernel == Kernel::label) {
        const Index item = output.itemsize();
        require(block.itemsize() == item && fill.itemsize() == item && item <= 8, "copying keeps the type");
        const auto copy = item == 1   ? gather_bits<std::uint8_t>
                          : item == 2 ? gather_bits<std::uint16_t>
                          : item == 4 ? gather_bits<std::uint32_t>
                                      : gather_bits<std::uint64_t>;
        return [copy, kind = block.dtype().kind()](const PaddedImage& padded, const Positions& positions, const View& out) {
            copy(padded, kind, positions, out);
        };
    }
    Gather blend;
    with_type(type_of(block), [&](auto zero) {
        using T = decltype(zero);
        require(fill.itemsize() == sizeof(Sum<T>), "the fill has the type of the sums");
        blend = [widths, type = type_of(output)](const PaddedImage& padded, const Positions& positions, const View& out) {
            gather_sums<T>(padded, positions, widths, out, type);
        };
    });
    return blend;
}

View output_of(const py::array& output, const PaddedImage& padded) {
    const View out = view_of(output);
    require(output.writeable() && out.shape[3] == padded.block.shape[3] && out.stride[0] % output.itemsize() == 0,
            "the output must be writeable, with the source's channels");
    return out;
}

void gather(py::handle description, const py::array& block, const py::array& fill, const py::sequence& maps,
            const Triple& start, const std::optional<py::array>& points, const std::optional<py::array>& widths,
            py::array output) {
    const PaddedImage padded = padded_image_of(description, block, fill);
    const View out = output_of(output, padded);
    const Positions positions = positions_of(maps, start, points, out);
    const Gather loop = gather_for(padded.kernel, block, fill, widths ? triples_of(*widths, out) : View(), output);
    py::gil_scoped_release release;
    loop(padded, positions, out);
}

py::array first_frame(const py::array& frames) { return frames[py::int_(0)].cast<py::array>(); }

// `gather` for each frame of `blocks`, with one map each: a matrix of `moves`, or `lookup` in a field of `moves`.
// The output is [frame, z, y, x, channel].
void gather_frames(py::handle description, const py::array& blocks, const py::array& fill, const py::array& moves,
                   const py::object& lookup, py::array output) {
    const py::ssize_t frames = output.shape(0);
    require(output.ndim() == 5 && blocks.ndim() == 5 && frames > 0 && blocks.shape(0) == frames && moves.shape(0) == frames,
            "expected a block and a map for each frame");
    PaddedImage padded = padded_image_of(description, first_frame(blocks), fill);
    View out = output_of(first_frame(output), padded);
    Positions positions;
    Dense<double> matrices;
    if (lookup.is_none()) {
        matrices = moves.cast<Dense<double>>();
        require(matrices.size() == frames * 16, "expected 4x4 matrices");
        positions.maps.push_back({});
    } else {
        positions.maps.push_back(map_of(lookup));
        require(type_of(moves) == (positions.maps[0].is_float64 ? Type::f64 : Type::f32) &&
                    moves.shape(4) == positions.maps[0].field.shape[3], "expected fields like the lookup's");
        positions.maps[0].field = view_of(first_frame(moves));
    }
    EngineMap& map = positions.maps[0];
    const double* numbers = map.field.data ? nullptr : matrices.data();
    const Index block_step = blocks.strides(0), field_step = moves.strides(0), out_step = output.strides(0);
    const Gather loop = gather_for(padded.kernel, blocks, fill, View(), output);
    py::gil_scoped_release release;
    for (Index frame = 0; frame < frames; ++frame) {
        if (frame) padded.block.data += block_step, out.data += out_step;
        if (numbers)
            std::memcpy(map.matrix.m, numbers + 16 * frame, sizeof map.matrix.m);
        else if (frame)
            map.field.data += field_step;
        loop(padded, positions, out);
    }
}

void scatter(py::handle description, const py::sequence& maps, const Triple& start,
             const std::optional<py::array>& points, const py::array& array) {
    const auto block = description.attr("block").cast<py::array>();
    const PaddedImage cells = padded_image_of(description, block, description.attr("fill").cast<py::array>());
    const View values = view_of(array);
    require(type_of(block) == Type::f64 && type_of(array) == Type::f64 && block.writeable() && cells.taps <= 2 &&
                cells.block.shape[3] == values.shape[3] + 1 && cells.block.stride[3] == sizeof(double),
            "expected float64 cells with the values' channels and a weight");
    const Positions positions = positions_of(maps, start, points, values);
    py::gil_scoped_release release;
    for_each_located(positions, values, [&](const Run& run, Index x, Index y, Index z) {
        scatter_run(cells, run, values, values.row(x, y, z));
    });
}

void require_within(const Dense<Index>& reads, Index length) {
    require(std::all_of(reads.data(), reads.data() + reads.size(), [&](Index k) { return 0 <= k && k < length; }),
            "a tap lies outside the array");
}

template <class F>
void prefilter(py::array_t<F, 0> lines, const Dense<Index>& reads, const std::vector<double>& poles) {
    require(lines.ndim() == 3 && reads.size() >= lines.shape(1), "expected [outer, along, across]");
    require_within(reads, lines.shape(1));
    char* data = reinterpret_cast<char*>(lines.mutable_data());
    const Index length = reads.size(), margin = (length - lines.shape(1)) / 2;
    const py::ssize_t *shape = lines.shape(), *stride = lines.strides();
    require(length - 2 * margin == shape[1], "the margins differ");
    py::gil_scoped_release release;
    std::vector<F> work(length * LANES);
    for (Index outer = 0; outer < shape[0]; ++outer)
        for (Index lane = 0; lane < shape[2]; lane += LANES)
            prefilter_lines<F>(data + outer * stride[0] + lane * stride[2], stride[1], stride[2],
                               int(std::min<Index>(LANES, shape[2] - lane)), reads.data(), length, margin, poles.data(),
                               int(poles.size()), reinterpret_cast<F(*)[LANES]>(work.data()));
}

// `rows` is [outer, along, width] with adjacent values in a row; `reads` and `weights` are [outputs, taps].
py::array filter_axis(const py::array& rows, const Dense<Index>& reads, const py::array& any_weights) {
    require(rows.ndim() == 3 && (rows.shape(2) == 1 || rows.strides(2) == rows.itemsize()), "expected contiguous rows");
    require(reads.ndim() == 2 && any_weights.size() == reads.size(), "expected a weight for each tap");
    require_within(reads, rows.shape(1));
    py::array result;
    with_type(type_of(rows), [&](auto zero) {
        using T = decltype(zero);
        const Index outers = rows.shape(0), width = rows.shape(2), outputs = reads.shape(0), taps = reads.shape(1);
        const auto weights = any_weights.cast<Dense<Sum<T>>>();
        Dense<Sum<T>> filtered({outers, outputs, width});
        result = filtered;
        Sum<T>* out = filtered.mutable_data();
        const char* in = static_cast<const char*>(rows.data());
        const py::ssize_t* stride = rows.strides();
        const auto filter = width == 1 ? filter_rows<T, 1> : width == 3 ? filter_rows<T, 3> : filter_rows<T, 0>;
        py::gil_scoped_release release;
        for (Index n = 0; n < outers; ++n)
            filter(in + n * stride[0], stride[1], width, reads.data(), weights.data(), outputs, taps, out + n * outputs * width);
    });
    return result;
}

}  // namespace

PYBIND11_MODULE(_kernels, module) {
    module.def("locate", locate);
    module.def("gather", gather);
    module.def("gather_frames", gather_frames);
    module.def("scatter", scatter);
    module.def("prefilter", prefilter<float>, py::arg("lines").noconvert(), py::arg("reads"), py::arg("poles"));
    module.def("prefilter", prefilter<double>, py::arg("lines").noconvert(), py::arg("reads"), py::arg("poles"));
    module.def("filter_axis", filter_axis);
}
