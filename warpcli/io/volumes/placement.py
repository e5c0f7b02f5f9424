"""Where a volume lies in the world: from its sform, qform or MGH matrix to a grid, and back."""

from pathlib import Path
from typing import Any

import numpy as np
from nibabel.spatialimages import HeaderDataError

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, Placement, as_shape, in_scanner
from warpcli.geometry.matrices import Array, affine, is_singular, shear_of, transform, voxel_sizes
from warpcli.runtime.context import warn

# By their NIfTI codes, 0 to 3. Like ITK, take an unknown unit for mm.
_MM_PER_UNIT = {"unknown": 1.0, "meter": 1000.0, "mm": 1.0, "micron": 0.001}
_UNITS = list(_MM_PER_UNIT)
# A float32 quaternion near a half turn gives directions no better than this.
_DIRECTION_TOLERANCE = 1e-3


def placement_of(grid: Grid) -> Placement:
    return grid.placement or in_scanner(grid.world_from_index)


def placed_grid(name: str, sizes: tuple[int, ...], placement: Placement) -> Grid:
    """The grid of two or three `sizes`. A 2D one lies in the world's first two axes."""
    matrix = placement.matrix
    _require_invertible(name, matrix)
    if len(sizes) == 2:
        plane, spacing = matrix[:2, :2], voxel_sizes(matrix)[:2]
        edge_on = abs(np.linalg.det(plane / spacing)) < _DIRECTION_TOLERANCE
        matrix = affine(spacing if edge_on else plane, matrix[:2, 3])
    return Grid(as_shape(sizes), matrix, len(sizes), "anatomical", placement)


def _require_invertible(name: str, matrix: Array) -> None:
    # No header of a real image comes near these sizes, and products of them would overflow.
    if is_singular(matrix) or np.abs(matrix).max() > 1e60 or np.abs(matrix[:3, :3]).max(0).min() < 1e-60:
        raise InputError(
            f"{name} has a voxel-to-world matrix that is singular or not finite.",
            hint="Repair its header, for example by copying the geometry of a sound image (fslcpgeom).",
        )


# A damaged header is refused below, in words.
@np.errstate(all="ignore")
def read_placement(name: str, header: Any, matrix: Array | None = None) -> Placement:
    """Read a NIfTI header's sform and qform, in mm.

    `matrix`, in the header's own unit, replaces whichever of them the header would use.
    """
    unit = dict(enumerate(_UNITS)).get(int(header["xyzt_units"]) % 8, "unknown")
    sform_code, qform_code = int(header["sform_code"]), int(header["qform_code"])
    qform = _qform(header)
    if matrix is None:
        matrix = header.get_sform() if sform_code else qform if qform_code else header.get_base_affine()
    matrix = np.array(matrix, float)
    if header["dim"][0] == 2 and not matrix[:3, 2].any():
        matrix[:3, 2] = np.cross(matrix[:3, 0], matrix[:3, 1])
    _require_invertible(name, matrix)

    if qform_code and is_singular(qform):
        warn(
            "placement",
            f"{name} has a broken qform; using its sform. Copy that over it (fslorient -copysform2qform).",
        )
        qform_code = 0
    if not qform_code:
        # The voxel size is still wanted: FSL heeds it, even where it differs from the sform's.
        pixdim = header["pixdim"][1:4].astype(float)
        qform = matrix @ affine(np.where(np.isfinite(pixdim), pixdim / voxel_sizes(matrix), 1))
    elif not sform_code:
        qform = matrix

    mm_from_unit = affine(_MM_PER_UNIT[unit])
    placement = Placement(mm_from_unit @ matrix, mm_from_unit @ qform, sform_code, qform_code, unit)
    _warn_if_doubtful(name, placement, tuple(header["dim"][1 : 1 + min(3, header["dim"][0])]))
    return placement


def _qform(header: Any) -> Array:
    """The qform, or NaN where the numbers are no rotation; that matters only if it is in force."""
    try:
        with np.errstate(invalid="ignore"):
            return np.asarray(header.get_qform())
    except (ValueError, HeaderDataError):
        return np.full((4, 4), np.nan)


def _warn_if_doubtful(name: str, placement: Placement, sizes: tuple[int, ...]) -> None:
    if not (placement.sform_code or placement.qform_code):
        warn(
            "placement",
            f"{name} has neither an sform nor a qform, so it is taken as LAS about its centre, as nibabel "
            "does, or under ITK's and FSL's transforms as they place it. Set its sform to be sure.",
        )
    elif placement.sform_code and placement.qform_code:
        corners = Grid.in_world(sizes, placement.matrix).corners()
        reach = np.linalg.norm(corners @ placement.matrix[:3, :3].T, axis=1)
        apart = np.linalg.norm(
            transform(placement.matrix, corners) - transform(placement.qform, corners), axis=1
        )
        if (apart > 2 * _DIRECTION_TOLERANCE * reach + 0.01 * voxel_sizes(placement.matrix).min()).any():
            warn(
                "placement",
                f"{name} has an sform and a qform that disagree by up to {apart.max():.3g} mm; using the "
                "sform, where ITK and ANTs may use the qform. Copy the right one over the other (fslorient).",
            )


def warn_if_unplaced(path: Path, grid: Grid) -> None:
    """For an output whose format, unlike NIfTI, must state an orientation."""
    if grid.unplaced:
        warn(
            "metadata",
            f"{path} cannot say that its orientation is unknown, and states LAS. Write NIfTI to keep that.",
        )


def write_placement(header: Any, placement: Placement) -> None:
    """Set a fresh NIfTI header's forms, codes, voxel size and spatial unit."""
    sform_code, qform_code = placement.sform_code, placement.qform_code
    if shear_of(placement.matrix) > _DIRECTION_TOLERANCE:
        # A qform cannot hold a shear, and would place the image elsewhere for the tools that prefer it.
        sform_code, qform_code = sform_code or qform_code, 0
    unit_from_mm = affine(1 / _MM_PER_UNIT[placement.unit])
    header.set_qform(unit_from_mm @ placement.qform, qform_code)
    header.set_sform(unit_from_mm @ placement.matrix, sform_code)
    header["xyzt_units"] += _UNITS.index(placement.unit)
