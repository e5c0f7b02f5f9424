"""Turn `theta`, `grid`, `pixel` and `world` matrices and fields into pull maps in RAS mm."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Grid, as_shape, show_shape
from warpcli.geometry.maps import MapLike, for_frames
from warpcli.geometry.matrices import Array, inverse, inverses, leaves_z
from warpcli.io.image_files import open_image, require_family
from warpcli.io.registry import is_store, is_volume
from warpcli.io.stored_values import READER_AXES, reordered
from warpcli.runtime.context import warn
from warpcli.transforms.computed_fields.scaled_sizes import rescaling_advice, scale_between
from warpcli.transforms.files.fields import field_of, read_field_volume
from warpcli.transforms.files.matrices import (
    SHAPES_2D,
    SHAPES_3D,
    as_matrices,
    is_nibabel,
    matrix_link,
    read_numbers,
)
from warpcli.transforms.link import Ends, Link, ReadContext
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.array_libraries.coordinates import (
    indexed_as_nibabel,
    reversed_axes,
    space_from_index,
    space_from_world,
    world_from_space,
)
from warpcli.transforms.tools.array_libraries.flo_files import read_flo

_SHAPES = SHAPES_2D + SHAPES_3D


def _stand_in(sizes: Sequence[int], context: ReadContext) -> Grid:
    return Grid.in_world(sizes, np.eye(4)) if context.anatomical else Grid.of_samples(sizes)


def read(spec: Transform, context: ReadContext) -> Link:
    name, align = str(spec.format), context.align_corners
    link = _read_in_own_coordinates(spec, context)
    if name == "world":
        return link
    return link.between(
        lambda ends: (space_from_world(name, ends.target, align), world_from_space(name, ends.source, align))
    )


def _read_in_own_coordinates(spec: Transform, context: ReadContext) -> Link:
    name = str(spec.format)
    if is_nibabel(spec.data) and name != "theta":
        field, grid = field_of(open_image(spec.data), context)
        return _field_link(spec, context, [field], grid)
    if spec.path and name != "theta":
        if is_volume(spec.path):
            field, grid = read_field_volume(spec.path, context)
            return _field_link(spec, context, [field], grid)
        if is_store(spec.path):
            require_family(spec.path)
            from warpcli.transforms.tools.array_libraries.zarr_fields import read_zarr_fields

            axes_of = partial(_field_axes, spec, context)
            stored = read_zarr_fields(
                spec.path, axes_of, in_world=name == "world", order_given=spec.order is not None
            )
            return _field_link(spec, context, *stored)
        if spec.path.suffix.lower() == ".flo":
            return _field_link(spec, context, [read_flo(spec.path)[None]], None)
    numbers = read_numbers(spec)
    matrices = numbers.ndim < 3 or (numbers.ndim == 3 and numbers.shape[1:] in _SHAPES)
    if name == "theta" or (name != "grid" and matrices and not (numbers.ndim == 3 and spec.components)):
        return _matrix_link(spec, context, numbers)
    axes = _field_axes(spec, context, numbers.shape)
    fields = reordered(numbers, axes, READER_AXES)
    return replace(_field_link(spec, context, list(fields), None), array_axes=axes)


def _matrix_link(spec: Transform, context: ReadContext, numbers: Array) -> Link:
    name = str(spec.format)
    matrices, ndim = as_matrices(numbers, spec.name, _SHAPES, homography=name == "pixel")
    if spec.order == "zyx":
        matrices = [reversed_axes(matrix, ndim) for matrix in matrices]
    if name != "theta":
        # These go from source to target; theta already pulls.
        matrices = inverses(matrices, spec.name)
    # A 4x4 that leaves z alone also serves a 2D image, whose world has the first two axes.
    planar = name == "world" and ndim == 3 and all(leaves_z(matrix) for matrix in matrices)
    return replace(
        matrix_link(spec, matrices, {"order", "key"}),
        ndim=None if planar else ndim,
        likely_ndim=ndim,
        stand_in=_stand_in((1,) * ndim, context) if name == "pixel" else None,
        follows_shape=name != "world",
    )


def _field_axes(spec: Transform, context: ReadContext, shape: tuple[int, ...]) -> str:
    """Name the axes of a field that is a bare array, as in "tzyxc": `t` is the batch, `c` the components."""
    readings = [
        (ndim, side)
        for side in ([spec.components] if spec.components else ["last", "first"])
        for ndim in (3, 2)
        if len(shape) in (ndim + 1, ndim + 2) and shape[-1 if side == "last" else -ndim - 1] == ndim
    ]
    if not readings:
        only_fields = spec.format == "grid" or (spec.path and is_store(spec.path))
        raise InputError(
            f"{spec.name} has the shape {show_shape(shape)}, which is no {spec.format} field"
            f"{'' if only_fields else ' or matrix'}.",
            hint="A field is HxWx2 or DxHxWx3, or has its components first, after an optional batch axis.",
        )
    ndim, side = next((reading for reading in readings if reading[0] == context.ndim), readings[0])
    space = "xyz"[:ndim] if indexed_as_nibabel(str(spec.format), context, spec.order) else "zyx"[-ndim:]
    return "t" * (len(shape) - ndim - 1) + ("c" + space if side == "first" else space + "c")


def _place(spec: Transform, sizes: tuple[int, ...], source: Grid, target: Grid | None) -> Grid:
    """Return the grid of a field that has no header. Displacements must match one image in size."""
    if spec.absolute or spec.format == "grid":
        grid = target or source
        return grid if grid.sizes == sizes else grid.resized(as_shape(sizes))
    for candidate in (target, source):
        if candidate and candidate.sizes == sizes:
            return candidate
    hint = "Check the order of its axes, or name the grid that it lies on with ,target=IMAGE or -r."
    if spec.format == "pixel" and scale_between(source.sizes, sizes):
        # Naming a grid of its size would only make it read a corner of the image.
        hint = rescaling_advice(source.sizes, sizes)
    elif spec.format == "pixel":
        hint += " If it covers the whole image at another size, add ,resize."
    raise InputError(
        f"{spec.name} holds displacements for a grid of {show_shape(sizes)}, "
        f"but the image's size is {show_shape(source.sizes)}.",
        hint=hint,
    )


def _warn_of_stock_header(spec: Transform, grid: Grid) -> None:
    if grid.unplaced or np.array_equal(grid.world_from_index, np.eye(4)):
        warn(
            "field-grid",
            f"{spec.name} has a stock header rather than its fixed image's, and the result is placed by it. "
            "Save the field with that image's affine, or as .npy.",
        )


def _field_link(spec: Transform, context: ReadContext, fields: list[Array], grid: Grid | None) -> Link:
    name, ndim = str(spec.format), fields[0].shape[-1]
    absolute, sizes = spec.absolute or name == "grid", fields[0].shape[2::-1][:ndim]
    if spec.order == "zyx":
        fields = [field[..., ::-1] for field in fields]

    def maps(ends: Ends) -> list[MapLike]:
        if grid and grid.anatomical and name != "world" and not (spec.resize or grid.same_as(ends.source)):
            _warn_of_stock_header(spec, grid)
        index_from_space = inverse(space_from_index(name, ends.target, context.align_corners))
        lookups = [
            [Lookup.of(field, index_from_space, outside=spec.outside, absolute=absolute)] for field in fields
        ]
        return for_frames(lookups, spec.name)

    kind = "field of positions" if absolute else "displacement field"
    return Link(
        name,
        kind if len(fields) == 1 else f"{kind} for each of {len(fields)} frames",
        maps,
        ndim,
        target=grid,
        place=None if grid else partial(_place, spec, sizes),
        stand_in=_stand_in(sizes, context),
        options={
            "absolute",
            "outside",
            "order",
            "components",
            "key",
            *["resize"] * (name == "pixel" and not absolute),
        },
    )
