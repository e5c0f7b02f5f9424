"""Work out whether points are in RAS mm, LPS mm or samples, and check them against their image."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array
from warpcli.io.long_arrays import Tally, gathered, pieces, tally
from warpcli.io.tables.points import LPS, RAS, Points, PointSpace
from warpcli.runtime.context import current_job, warn


def point_space(grid: Grid | None, *, lps: bool, voxel: bool) -> PointSpace:
    """RAS mm on a NIfTI or MGZ, and samples on anything else. Only millimetres need no grid."""
    if lps and voxel:
        raise InputError("--lps and --voxel name different units.", hint="Give one of them.")
    if lps:
        return LPS
    if grid and (voxel or not grid.anatomical):
        return PointSpace("voxels" if grid.anatomical else "samples", grid.world_from_index)
    assert not voxel
    return RAS


def check_own_space(name: str, space: PointSpace, options: Mapping[str, Any]) -> None:
    """Refuse units that contradict those which a file states. A pipeline's defaults are for its tables."""
    for option in ("voxel",) if space is LPS else ("voxel", "lps"):
        if options[option] and option not in current_job().options_inherited:
            raise InputError(
                f"{name} says that its points are in {space.units}, which --{option} contradicts.",
                hint=f"Leave out --{option}: the file's own coordinates are converted as needed.",
            )


def space_of(points: Points, grid: Grid | None, options: Mapping[str, Any]) -> PointSpace:
    """What the points mean on `grid`: as their file says, or else as the options do."""
    if points.space:
        check_own_space(points.name, points.space, options)
        return points.space
    space = point_space(grid, lps=options["lps"], voxel=options["voxel"])
    check_stated_units(points, space)
    return space


def positions_in(points: Points, ndim: int, what: str) -> Array:
    """The points as `[point, 3]`, for `what`, which has `ndim` dimensions."""
    # ANTs' tables have a z column in 2D too, which holds zeros.
    if points.ndim < ndim or (
        points.ndim > ndim and tally(lambda p: np.nan_to_num(p[:, 2]) != 0, points.positions).rows
    ):
        raise InputError(
            f"The dimensions differ: {points.name} is {points.ndim}D, but {what} is {ndim}D.",
            hint="Use 3D transforms and images."
            if points.space
            else "Give the points a column named z."
            if ndim == 3
            else "Remove or rename the column z.",
        )
    if ndim == 3:
        return points.positions
    # In 2D an empty z must not make the point's x and y NaN on its way through a matrix.
    flat = (np.pad(part[:, :2], [(0, 0), (0, 1)]) for (part,) in pieces(points.positions))
    return gathered(flat, (len(points.positions), 3))


def check_stated_units(points: Points, space: PointSpace) -> None:
    """Warn if the lines above a table's header say that it is in other millimetres, as 3D Slicer's do."""
    stated = set(re.findall(r"\b(?:LPS|RAS)\b", "".join(points.table.above)))
    if len(stated) == 1 and space.units.endswith("mm") and not space.units.startswith(said := stated.pop()):
        warn(
            "table",
            f"{points.name} says {said} above its header, but its points are read as {space.units}. "
            f"If they are in {said}, {'add' if said == 'LPS' else 'leave out'} --lps.",
        )


def count_outside(points: Points, outside: Tally, image: str, space: PointSpace, fate: str) -> int:
    if outside.rows:
        advice = "check that they lie in this image's space" if points.space else "see --voxel and --lps"
        warn(
            "outside",
            f"{outside.rows} of {len(points.positions)} points lie outside {image} or have no position, "
            f"and {fate}; the first is at {points.where(outside.first)}. "
            f"They were read as {space.units}: {advice}.",
        )
    return outside.rows
