"""Turn NiftyReg's matrices, fields and control points into pull maps in RAS mm, and back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Grid, as_shape, show_shape
from warpcli.geometry.maps import MapLike
from warpcli.geometry.matrices import Array, affine
from warpcli.io.family import VECTOR_INTENT
from warpcli.io.image_files import volume_header
from warpcli.io.read_errors import reading
from warpcli.io.registry import is_volume
from warpcli.transforms.computed_fields.recipe import ComputedField, recipe_for, shape_only
from warpcli.transforms.export import Export, write_text_matrix
from warpcli.transforms.files.detect_tool import marked_format
from warpcli.transforms.files.fields import field_link, read_field_volume, write_field_volume
from warpcli.transforms.files.matrices import pull_matrices, read_text_matrix
from warpcli.transforms.link import Ends, Link, ReadContext, constant_maps
from warpcli.transforms.syntax import MOST_STEPS, Transform

_DEFORMATION, _DISPLACEMENT, _CONTROL_POINTS = 0, 1, 2
_VELOCITY_POSITIONS, _VELOCITY_DISPLACEMENTS, _VELOCITY_GRID = 3, 4, 5
_VELOCITIES = _VELOCITY_POSITIONS, _VELOCITY_DISPLACEMENTS, _VELOCITY_GRID
_REFUSED = {6: "a linear spline grid"}
_MAKE_FIELD = "Make a deformation field of it: reg_transform -ref FIXED -def {} def.nii.gz"
# A cubic reaches two knots, so with three more it sees only those, and is a plain shift from there on.
_EXTRA_KNOTS = 3


def read(spec: Transform, context: ReadContext) -> Link:
    if spec.path and is_volume(spec.path):
        return _read_nifti(spec, spec.path, context)
    return read_text_matrix(spec, [(4, 4)], also_2d=True)


def _read_nifti(spec: Transform, path: Path, context: ReadContext) -> Link:
    if not marked_format(path):
        raise InputError(
            f"{path} is not a NiftyReg transform: expected X,Y,Z,1,3 with the intent NREG_TRANS.",
            hint="If another program rewrote its header, use the original: only that says what it holds.",
        )
    header = volume_header(path)
    kind = header["intent_p1"].item()
    if kind not in (_DEFORMATION, _DISPLACEMENT, _CONTROL_POINTS, *_VELOCITIES):
        raise InputError(
            f"{path} is {_REFUSED.get(kind, 'of an unknown kind')} (intent_p1 = {kind:g}), "
            "which warpcli does not read.",
            hint=_MAKE_FIELD.format(path),
        )
    field, grid = read_field_volume(path, context)
    if kind in _VELOCITIES:
        return _velocity_link(spec, path, header, field, grid)
    if kind != _CONTROL_POINTS:
        return field_link(spec, field, grid, absolute=kind == _DEFORMATION)
    matrices = _extension_matrices(path, header)
    maps: list[MapLike] = [*matrices[:1], _spline(path, field, grid, spec.outside), *matrices[1:]]
    # The knots are no place for an output, so this link names no target.
    return Link(
        "niftyreg", "control point grid", constant_maps(maps), grid.ndim, options={"outside", "absolute"}
    )


def _velocity_link(spec: Transform, path: Path, header: Any, field: Array, grid: Grid) -> Link:
    """The first matrix is taken out of the positions, and added back once they are integrated."""
    kind, steps = header["intent_p1"].item(), header["intent_p2"].item()
    if abs(steps) not in range(1, MOST_STEPS + 1):
        raise InputError(
            f"{path} is a velocity, but states no number of steps that can be used (intent_p2 = {steps:g}).",
            hint=_MAKE_FIELD.format(path),
        )
    first, second = [*_extension_matrices(path, header), np.eye(4), np.eye(4)][:2]
    if is_spline := kind == _VELOCITY_GRID:
        positions = _spline(path, field, grid, "edge").after(first)
    else:
        positions = Lookup.of(
            field, grid.index_from_world, outside="edge", absolute=kind == _VELOCITY_POSITIONS
        )

    def maps(ends: Ends) -> list[MapLike]:
        nodes = (ends.known("target") or ends.certain("target")) if is_spline else grid
        # A negative count of steps means backwards.
        recipe = replace(recipe_for(positions, nodes, first), steps=int(abs(steps)), backwards=steps < 0)
        lookup = Lookup.of(shape_only(nodes), nodes.index_from_world, outside=spec.outside)
        return [
            ComputedField.of(recipe, replace(lookup, matrix=first, beyond=lookup.beyond @ first), spec.name),
            second,
        ]

    name = f"velocity {'grid' if is_spline else 'field'}, integrated in {abs(steps):g} steps"
    target = None if is_spline else grid
    return Link("niftyreg", name, maps, grid.ndim, target=target, stand_in=grid, options={"outside"})


def _extension_matrices(path: Path, header: Any) -> list[Array]:
    """A symmetric registration keeps its affine out of the knots: a matrix before them, and one after."""
    name = f"The matrix in an extension of {path}"
    with reading(path, "a control point grid with matrices in its extensions"):
        numbers = [
            np.frombuffer(each.content, f"{header.endianness}f4", 16) for each in header.extensions[:2]
        ]
    return [pull_matrices(each.reshape(4, 4), name)[0] for each in numbers]


def _spline(path: Path, knots: Array, grid: Grid, outside: str | None) -> Lookup:
    if min(grid.sizes) < 4:
        raise InputError(
            f"{path} has {show_shape(grid.sizes)} control points, but a cubic needs 4 along each axis.",
            hint="Use the file as reg_f3d -cpp wrote it.",
        )
    # NiftyReg makes up the knots that it lacks by carrying the outermost ones' displacement on.
    extra = _EXTRA_KNOTS * (np.arange(3) < grid.ndim)
    wider = grid.regridded(as_shape(2 * extra + grid.shape), affine(shift=-extra))
    index = wider.box.indices() - extra
    excess = index - index.clip(0, np.subtract(grid.shape, 1))
    padded = np.pad(knots, [*((n, n) for n in extra[::-1]), (0, 0)], mode="edge")
    padded = padded + excess @ grid.world_from_index[: grid.ndim, :3].T
    # Any other rule sets in where the file's own knots run short.
    margin = -1 - _EXTRA_KNOTS
    spline = Lookup.of(
        padded, wider.index_from_world, outside=outside, absolute=True, margin=margin, spline=True
    )
    return replace(spline, added_knots=_EXTRA_KNOTS)


write_matrix = write_text_matrix


def write_field(export: Export) -> None:
    vectors = export.vectors(np.eye(4), None)
    write_field_volume(
        export, vectors, intent_code=VECTOR_INTENT, intent_name="NREG_TRANS", intent_p1=_DEFORMATION
    )
