"""Turn AFNI's matrices and fields into pull maps in RAS mm, and back."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Grid, show_shape
from warpcli.geometry.matrices import LPS_FROM_RAS, Array, affine, inverse
from warpcli.io.read_errors import first_bytes
from warpcli.io.registry import is_volume
from warpcli.runtime.context import warn
from warpcli.transforms.export import Export, matrix_text
from warpcli.transforms.files.fields import read_3d_field_volume, write_field_volume
from warpcli.transforms.files.matrices import SHAPES_3D, matrix_link, pull_matrices, read_numbers
from warpcli.transforms.link import Ends, Link, ReadContext, Side, constant_maps
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.afni import AFNI_EXTENSION

# AFNI checks the extension against NIfTI_nums: the five sizes and the type, float32.
_ATTRIBUTES = """<?xml version='1.0' ?>
<AFNI_attributes NIfTI_nums="{},{},{},1,3,16" ni_form="ni_group" >
<AFNI_atr ni_type="String" ni_dimen="1" atr_name="BRICK_LABS" >
 "x_delta~y_delta~z_delta"
</AFNI_atr>
</AFNI_attributes>
"""


def _cardinal(grid: Grid) -> Grid:
    """The grid as AFNI sees it: the same first voxel and sizes, with axes along the nearest world axes."""
    # A sheared grid's axes are first made perpendicular, in their order.
    axes, lengths = np.linalg.qr(grid.world_from_index[:3, :3])
    axes *= np.sign(np.diag(lengths))
    pairings = (np.eye(3)[list(order)] for order in itertools.permutations(range(3)))
    nearest = max(pairings, key=lambda pairing: np.abs(axes * pairing).sum())
    matrix = affine(nearest * np.sign(axes) * grid.spacing, grid.world_from_index[:3, 3])
    return Grid.in_world(grid.shape, matrix)


def _is_oblique(grid: Grid) -> bool:
    return not _cardinal(grid).same_as(grid)


def _afni_from_world(grid: Grid | None) -> Array:
    """Return the matrix from RAS to AFNI's coordinates. An unknown grid is taken as not oblique."""
    if grid is None or not _is_oblique(grid):
        return LPS_FROM_RAS
    return np.asarray(LPS_FROM_RAS @ _cardinal(grid).world_from_index @ grid.index_from_world)


def _conversions(ends: Ends) -> tuple[Array, Array]:
    """Return `afni_from_target` and `source_from_afni`."""
    return _afni_from_world(ends.known("target")), inverse(_afni_from_world(ends.known("source")))


def read(spec: Transform, context: ReadContext) -> Link:
    if path := spec.path:
        if is_volume(path):
            return _field_link(spec, path, context)
        _refuse_parameters(path)
    return _matrix_link(spec)


def _refuse_parameters(path: Path) -> None:
    # These come twelve to a line too.
    if path.name.lower().endswith(".param.1d") or b"3dAllineate parameters" in first_bytes(path):
        raise InputError(
            f"{path} holds 3dAllineate's parameters (shifts, angles, scales and shears), not matrices.",
            hint="Give the .aff12.1D file of -1Dmatrix_save.",
        )


def _matrix_link(spec: Transform) -> Link:
    numbers = read_numbers(spec)
    if numbers.ndim in (1, 2) and numbers.shape[-1] == 12:
        numbers = numbers.reshape(-1, 3, 4)
    elif numbers.shape[-2:] not in SHAPES_3D:
        raise InputError(
            f"{spec.name} holds {show_shape(numbers.shape)} numbers; expected 12 to a line, or 3x4.",
            hint="Give the .aff12.1D file of -1Dmatrix_save, not the motion parameters of -1Dfile.",
        )
    return matrix_link(spec, pull_matrices(numbers, spec.name, SHAPES_3D), {"key"}).between(_conversions)


def _field_link(spec: Transform, path: Path, context: ReadContext) -> Link:
    field, grid = read_3d_field_volume(path, context, "AFNI")
    index_from_afni = grid.index_from_world @ inverse(_afni_from_world(grid))
    lookup = Lookup.of(field, index_from_afni, outside=spec.outside)
    # AFNI saves with the obliquity dropped, so a plain header does not tell that the base was plain.
    # So a grid that target=, the job's images or a neighbouring link names takes its place.
    yields = not _is_oblique(grid) and (spec.target is not None or context.ndim is not None)
    place = (lambda _, target: target or grid) if yields and not spec.invert else None
    link = Link("afni", "displacement field", constant_maps([lookup]), 3, place=place, options={"outside"})
    return replace(link, target=None if yields else grid).between(_conversions)


def _warn_of_unnamed(export: Export, *sides: Side) -> None:
    for side in sides:
        if export.ends.named[side] is None:
            warn(
                "export", f"{export.path} may be wrong for an oblique {side}. Name that image with --{side}."
            )


def write_matrix(export: Export) -> None:
    _warn_of_unnamed(export, "source", "target")
    afni_from_source = _afni_from_world(export.ends.known("source"))
    afni_from_target = _afni_from_world(export.ends.known("target"))
    matrices = afni_from_source @ np.array(export.matrices) @ inverse(afni_from_target)
    rows = matrix_text(matrices[:, :3].reshape(-1, 12))
    export.write_text(f"# Base to source in DICOM coordinates, a 3x4 matrix by rows to a line\n{rows}")


def write_field(export: Export) -> None:
    _warn_of_unnamed(export, "source")
    grid = export.ends.target
    vectors = export.vectors(_afni_from_world(export.ends.known("source")), _afni_from_world(grid))
    extension = AFNI_EXTENSION, _ATTRIBUTES.format(*grid.shape).encode()
    write_field_volume(export, vectors, extension=extension)
