"""Work out whether points are in RAS mm, LPS mm or samples, and check them against their image."""

from typing import NamedTuple

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import RAS_FROM_LPS, Array
from warpcli.io.tables.points import Points
from warpcli.runtime.context import warn


class PointSpace(NamedTuple):
    units: str
    world_from_point: Array


def point_space(grid: Grid | None, *, lps: bool, voxel: bool) -> PointSpace:
    """RAS mm on a NIfTI or MGZ, and samples on anything else. Only millimetres need no grid."""
    if lps and voxel:
        raise InputError("--lps and --voxel name different units.", hint="Give one of them.")
    if lps:
        return PointSpace("LPS mm", RAS_FROM_LPS)
    if grid and (voxel or not grid.anatomical):
        return PointSpace("voxels" if grid.anatomical else "samples", grid.world_from_index)
    assert not voxel
    return PointSpace("RAS mm", np.eye(4))


def positions_in(points: Points, ndim: int, what: str) -> Array:
    """The points as `[point, 3]`, for `what`, which has `ndim` dimensions."""
    # ANTs' tables have a z column in 2D too, which holds zeros.
    if points.ndim < ndim or (points.ndim > ndim and np.nan_to_num(points.positions[:, 2]).any()):
        raise InputError(
            f"The dimensions differ: {points.name} is {points.ndim}D, but {what} is {ndim}D.",
            hint="Give the points a column named z." if ndim == 3 else "Remove or rename the column z.",
        )
    # In 2D an empty z must not make the point's x and y NaN on its way through a matrix.
    return points.positions if ndim == 3 else np.pad(points.positions[:, :2], [(0, 0), (0, 1)])


def count_outside(points: Points, inside: Array, image: str, space: PointSpace, fate: str) -> int:
    if outside := len(inside) - int(np.count_nonzero(inside)):
        warn(
            "outside",
            f"{outside} of {len(inside)} points lie outside {image} or have no position, and {fate}; "
            f"the first is at {points.where(int(inside.argmin()))}. "
            f"They were read as {space.units}: see --voxel and --lps.",
        )
    return outside
