"""Turn FLIRT's matrices and FNIRT's fields into pull maps in RAS mm, and back."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Grid, Shape, as_shape
from warpcli.geometry.maps import MapLike
from warpcli.geometry.matrices import Array, affine, inverse, transform, voxel_sizes
from warpcli.io.registry import is_volume
from warpcli.io.volume_marks import volume_marks
from warpcli.runtime.context import warn
from warpcli.transforms.export import Export, matrix_text, require_volume_or_text
from warpcli.transforms.files.fields import looks_absolute, read_3d_field_volume, write_field_volume
from warpcli.transforms.files.matrices import matrix_link, pull_matrices, read_numbers
from warpcli.transforms.link import Ends, Link, ReadContext
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.fsl.spline_coefficients import read_coefficients

_FIELD_INTENT, _CUBIC_INTENT = 2006, 2007
_OTHER_INTENTS = {
    2008: "FNIRT's cosine coefficients",
    2009: "FNIRT's quadratic spline coefficients",
    2016: "topup's cubic spline coefficients",
    2017: "topup's quadratic spline coefficients",
    2018: "topup's field in Hz",
}


def _pixdim(grid: Grid) -> Array:
    # FSL goes by pixdim, which the qform holds, even where the sform has other sizes.
    return voxel_sizes(grid.placement.qform if grid.placement else grid.world_from_index)


def _fsl_from_index(grid: Grid) -> Array:
    """Indices times voxel sizes, the first counted from the other end in a right-handed grid."""
    scale = affine(_pixdim(grid))
    # FSL reverses neither an image with no form, nor one whose two forms differ in handedness.
    if not grid.right_handed:
        return scale
    return np.asarray(scale @ affine((-1, 1, 1), (grid.shape[0] - 1, 0, 0)))


def _fsl_from_world(grid: Grid) -> Array:
    stored = grid.as_stored()
    return np.asarray(_fsl_from_index(stored) @ stored.index_from_world)


def _radiological(shape: Shape, spacing: Array) -> Grid:
    """Return a grid whose x axis runs from right to left, as in FSL's templates."""
    return Grid.in_world(shape, affine(spacing * (-1, 1, 1)))


def _conversions(ends: Ends) -> tuple[Array, Array]:
    """Return `fsl_from_target` and `source_from_fsl`."""
    source, target = ends.certain("source"), ends.certain("target")
    _warn_of_conversion(source, target)
    return _fsl_from_world(target), inverse(_fsl_from_world(source))


def _warn_of_conversion(*grids: Grid) -> None:
    """FSL can only have seen a copy of such an image, and nothing says along which axes that ran."""
    if converters := " and ".join(sorted({grid.converter for grid in grids} - {""})):
        warn(
            "convention",
            "FSL counts along the voxels of a NIfTI file, but here a DICOM or MINC image stands for one, and "
            f"a copy from {converters} has its axes in another order or sense. Name the NIfTI files that FSL "
            "is given as the source and the target. If warpcli wrote those, add --ignore convention.",
        )


def read(spec: Transform, context: ReadContext) -> Link:
    if (path := spec.path) and is_volume(path):
        return _read_volume(spec, path, context).between(_conversions)
    matrices = pull_matrices(read_numbers(spec), spec.name)
    # FLIRT's matrix goes from source to target, the opposite of a pull map.
    link = matrix_link(spec, [inverse(matrix) for matrix in matrices], {"key"}).between(_conversions)
    return replace(link, stand_in=_radiological((1, 1, 1), np.ones(3)), stays=len(matrices) > 1)


def _read_volume(spec: Transform, path: Path, context: ReadContext) -> Link:
    intent = volume_marks(path).intent
    if intent in _OTHER_INTENTS:
        raise InputError(
            f"{path} holds {_OTHER_INTENTS[intent]} (intent {intent}), which warpcli does not implement.",
            hint="Have FSL write a displacement field: fnirtfileutils --withaff, or topup --dfout.",
        )
    if intent == _CUBIC_INTENT:
        return _coefficient_link(spec, path)
    return _field_link(spec, path, context, marked=intent == _FIELD_INTENT)


def _coefficient_link(spec: Transform, path: Path) -> Link:
    spline = read_coefficients(path)

    def maps(ends: Ends) -> list[MapLike]:
        target = ends.certain("target").as_stored()
        spline.warn_of_other_target(spec.name, np.array(target.shape), _pixdim(target))
        return [spline.lookup(spec.outside or "edge")]

    stand_in = _radiological(as_shape(spline.shape), spline.voxel_sizes)
    return Link("fsl", "cubic B-spline", maps, 3, stand_in=stand_in, options={"outside"})


def _field_link(spec: Transform, path: Path, context: ReadContext, *, marked: bool) -> Link:
    field, grid = read_3d_field_volume(path, context, "FSL")
    if not (marked or spec.absolute) and looks_absolute(field, _fsl_from_world(grid) @ grid.world_from_index):
        warn(
            "convention",
            f"{path} is read as displacements, but looks like positions, and FSL would take it for those. "
            "If it was made with --absout, add ,absolute.",
        )

    def maps(ends: Ends) -> list[MapLike]:
        index_from_fsl = grid.index_from_stored @ inverse(_fsl_from_index(ends.certain("target").as_stored()))
        outside = spec.outside or "fill"
        return [Lookup.of(field, index_from_fsl, outside=outside, absolute=spec.absolute, margin=0)]

    kind = "field of positions" if spec.absolute and not marked else "displacement field"
    # FNIRT's own intent always means displacements.
    options = {"outside"} if marked else {"outside", "absolute"}
    doubt = partial(_doubt_of_reference, path, grid)
    return Link("fsl", kind, maps, 3, target=grid, doubt_of_reference=doubt, options=options)


def _doubt_of_reference(path: Path, grid: Grid, reference: Grid) -> str | None:
    """applywarp matches a field to `--ref` by FSL's coordinates, and never looks at their places."""
    if reference is grid:
        return None
    corners = transform(reference.world_from_index, reference.corners())
    apart = transform(_fsl_from_world(reference) - _fsl_from_world(grid) + np.eye(4), corners) - corners
    # The same field of view in voxels of half the size starts half of one of those away.
    if np.abs(apart).max() <= 0.51 * np.minimum(grid.spacing, reference.spacing).min():
        return None
    return (
        f"{path} was made for another grid than that of -r. warpcli matches the two by their headers, but "
        f"applywarp by FSL's millimetres from a corner, up to {np.linalg.norm(apart, axis=1).max():.3g} mm "
        "away. If the headers are right, so is the image: add --ignore field-grid. For applywarp's image, "
        "end the chain with -t 'fsl:1,0,0,0;0,1,0,0;0,0,1,0;0,0,0,1'."
    )


def check_export(export: Export) -> None:
    require_volume_or_text(export)
    _warn_of_conversion(export.ends.certain("source"), *filter(None, [export.ends.assumed["target"]]))
    if not export.field:
        export.ends.certain("target")
    elif (grid := export.ends.assumed["target"]) and not np.allclose(
        _fsl_from_world(grid), _fsl_from_world(replace(grid, stored_axes=()))
    ):
        raise InputError(
            f"{export.path} would lie on the axes of a .mif, which are not in the order that FSL would see.",
            hint="Give as --target the NIfTI that mrconvert makes of it.",
        )


def write_matrix(export: Export) -> None:
    source_from_fsl = inverse(_fsl_from_world(export.ends.source))
    target_from_source = inverse(export.matrices[0], "The chain")
    export.write_text(matrix_text(_fsl_from_world(export.ends.target) @ target_from_source @ source_from_fsl))


def write_field(export: Export) -> None:
    subtracted = None if export.absolute else _fsl_from_world(export.ends.target)
    vectors = export.vectors(_fsl_from_world(export.ends.source), subtracted)
    intent = 0 if export.absolute else _FIELD_INTENT
    write_field_volume(export, vectors, five_axes=False, intent_code=intent)
