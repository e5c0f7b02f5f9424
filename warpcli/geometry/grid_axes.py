"""Grid steps that give a grid other axes: `--orient` and `--deoblique`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import HEADER_ROUNDING, Grid, as_shape
from warpcli.geometry.matrices import Array, affine, transform


def nearest_axes(matrix: Array) -> tuple[Array, Array]:
    """For each column, the row along which it mostly runs (no two the same), and its sign there."""
    from nibabel.orientations import io_orientation

    rows, signs = io_orientation(matrix).astype(int).T
    return rows, signs


def reordered(grid: Grid, order: Sequence[int], flipped: Sequence[bool] = (False,) * 3) -> Grid:
    """The same voxels, with the old axis `order[a]` as axis `a`, and that reversed if `flipped[a]`."""
    old_from_new = affine(0.0)
    for new, (old, flip) in enumerate(zip(order, flipped, strict=True)):
        old_from_new[old, [new, 3]] = (-1, grid.shape[old] - 1) if flip else (1, 0)
    return grid.regridded(as_shape([grid.shape[old] for old in order]), old_from_new)


def axes_towards(code: str, grid: Grid) -> tuple[list[int], list[bool]]:
    """The arguments with which `reordered` makes a volume's axes run towards `code`."""
    if not grid.anatomical or grid.ndim != 3:
        raise InputError(
            "--orient is for a 3D volume that lies in a scanner's space, as a NIfTI does, but the output's "
            f"grid is {'2D' if grid.anatomical else 'that of a picture, a stack or an array'}.",
            hint="Turn or mirror it with -t rotate:90 --fit or -t flip:x.",
        )
    if grid.unplaced:
        raise InputError(
            "--orient needs to know how the volume lies, but it has neither an sform nor a qform.",
            hint="Give its header the true orientation first.",
        )
    rows, signs = nearest_axes(grid.world_from_index)
    order = [rows.tolist().index("LRPAIS".index(letter) // 2) for letter in code]
    if grid.by_planes and order[2] != 2:
        raise _mixes_planes(f"--orient {code}")
    return order, [(letter in "RAS") != (signs[old] > 0) for letter, old in zip(code, order, strict=True)]


def oriented(code: str, grid: Grid) -> Grid:
    return reordered(grid, *axes_towards(code, grid))


def deobliqued(grid: Grid) -> Grid:
    """The smallest grid along the world's axes that holds every corner of `grid`, about the same centre."""
    if (
        grid.ndim == 2
        and grid.placement
        and np.abs(grid.placement.matrix[2, :2]).max() > HEADER_ROUNDING * min(grid.spacing)
    ):
        raise InputError(
            "--deoblique would leave the plane of this 2D image, which is tilted in space.",
            hint="Save it as a volume of one slice.",
        )
    rows, signs = nearest_axes(grid.world_from_index)
    world_from_new = affine(np.eye(3)[:, rows] * signs * grid.spacing)
    linear = (grid.index_from_world @ world_from_new)[:3, :3]
    extent = np.ptp(transform(affine(np.linalg.inv(linear)), grid.corners(0.5)), axis=0)
    shape = as_shape(np.ceil(extent - HEADER_ROUNDING).clip(1))
    if grid.by_planes and np.abs((linear[2] - (0, 0, 1)) * shape).max() > HEADER_ROUNDING:
        raise _mixes_planes("--deoblique")
    straight = grid.regridded(shape, affine(linear, grid.centre - linear @ (np.array(shape) - 1) / 2))
    placement = straight.placement and replace(straight.placement, matrix=_tidied(straight.placement.matrix))
    return replace(straight, world_from_index=_tidied(straight.world_from_index), placement=placement)


def _tidied(matrix: Array) -> Array:
    """Make true zeros of what rounding has left, since some programs call any other number oblique."""
    linear = matrix[:3, :3]
    return affine(np.where(np.abs(linear) < 1e-12 * np.abs(linear).max(0), 0, linear), matrix[:3, 3])


def _mixes_planes(option: str) -> InputError:
    return InputError(
        f"{option} would cut across the slices, but this job is 2D and moves each slice within itself.",
        hint=f"Give {option} in a second command, without --ndim 2.",
    )
