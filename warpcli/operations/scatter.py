"""`scatter`: point values into a grid."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from warpcli.commands import FileName, ScatterOptions
from warpcli.engines.dtypes import cast
from warpcli.engines.interface import TIE
from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.matrices import Array
from warpcli.io.image import ArrayReader, Image, Meaning, ReadOptions
from warpcli.io.image_files import open_image
from warpcli.io.registry import family_of
from warpcli.io.tables.points import Points, open_points, point_values
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.inputs import as_path
from warpcli.operations.common.outputs import Output
from warpcli.operations.common.point_units import count_outside, point_space, positions_in
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import fill_for, locator_for
from warpcli.operations.common.unused_options import note_unused
from warpcli.resample.at_points import located, within
from warpcli.resample.locator import Locator
from warpcli.resample.splatting import empty_cells, reduced
from warpcli.resample.tiles import for_each_tile
from warpcli.runtime.context import warn

_FLOAT32 = np.dtype(np.float32)


@operation
def scatter(points: Any, output: FileName | None = None, **options: Unpack[ScatterOptions]) -> Result:
    """Put each point's values, or 1 if it has none, into the nearest cell of the grid of `reference`.

    Parameters
    ----------
    points : path or array
        A CSV or `.npy` file, or `(N, d)` rows of x, y[, z]: RAS mm on a volume, pixels on a picture.
    output : path, optional
        The file to write, whose extension picks its format. Without it, the result is held in memory.

    Returns
    -------
    Result
        `.data` is the grid's values, in float32.

    Examples
    --------
    >>> warpcli.scatter([[1, 0], [1, 0]], reference=np.zeros((2, 2))).data.tolist()
    [[0.0, 2.0], [0.0, 0.0]]
    """
    if options["reference"] is None:
        raise InputError("scatter needs the grid to write into.", hint="Give an image on that grid with -r.")
    path = as_path(output)
    if (family := family_of(path)) and not family.holds_floats:
        raise InputError(
            f"{path} cannot hold the float32 that scatter writes.",
            hint="Write a .tif, .npy or .nii; apply --dtype uint8 makes a picture of that.",
        )
    locator, given = locator_for(options), open_points(points)
    reading = ReadOptions(options["ndim"], options["channels"])
    reference = open_image(options["reference"], reading, lambda: given.ndim)
    grid, values = reference.grid, point_values(given, options["column"], options["values"])
    space = point_space(grid, lps=options["lps"], voxel=options["voxel"])
    positions = positions_in(given, grid.ndim, reference.name)
    indices = located(locator, [space.world_from_point, grid.index_from_world], positions)
    kept = within(indices, grid)
    dropped = count_outside(given, kept, reference.name, space, "are dropped")
    _warn_of_missing(given, kept & np.isnan(values).any(axis=1))
    image = _empty_output(reference, values.shape[1], options["onto"])
    fill = fill_for(options["fill"], replace(image, channels=values.shape[1]), _FLOAT32)
    note_unused(options, path, reference)
    if not options["dry_run"]:
        found, holes = _summed(locator, grid, indices[kept], values[kept], options["reduce"])
        under = _as_columns(reference) if options["onto"] else fill
        if options["onto"] and options["reduce"] == "add":
            found = found + under
        cells = cast(np.where(holes, under, found), _FLOAT32)
        stored = np.moveaxis(cells.reshape(*cells.shape[:3], image.frames, image.channels), 3, 0)
        image = replace(image, reader=ArrayReader(stored))
    details = {"input": given.name, "units": space.units, "points": len(kept), "dropped": dropped}
    details |= {"reduce": options["reduce"], "engine": locator.engine.name, "device": locator.engine.device}
    return Output(path, options).deliver(image, details, locator)


def _warn_of_missing(given: Points, missing: Array) -> None:
    if missing.any():
        warn(
            "missing",
            f"{missing.sum()} of {len(missing)} points have a missing value, which puts nan in their cell. "
            f"The first is at {given.where(int(missing.argmax()))}.",
        )


def _empty_output(reference: Image, columns: int, onto: bool) -> Image:
    """Describe the output: its grid, axes and type. Its reader is set later."""
    if onto:
        if (held := reference.frames * reference.channels) != columns:
            raise InputError(
                f"{reference.name} has {held} value(s) in each cell, but each point has {columns}.",
                hint="Give as many value columns, or leave out --onto.",
            )
        return replace(reference, dtype=_FLOAT32)
    grid = reference.grid
    # These two belong to the grid: they say how large a cell is.
    meaning = Meaning(dpi=reference.meaning.dpi, length_unit=reference.meaning.length_unit)
    single = Image("the points", grid, _FLOAT32, reference.reader, grid.axes, meaning=meaning)
    if columns == 1:
        return single
    if grid.anatomical:
        # Viewers show a fourth axis, and `sample` took the columns from one.
        return replace(single, axes="xyzt", frames=columns)
    return replace(single, axes=f"{grid.axes}c", channels=columns)


def _as_columns(image: Image) -> Array:
    return np.moveaxis(image.read_all(), 0, 3).reshape(*image.grid.shape[::-1], -1)


def _summed(locator: Locator, grid: Grid, indices: Array, values: Array, reduce: str) -> tuple[Array, Array]:
    if reduce == "replace":
        # With only the last row of each cell left, no order of adding can change the result.
        cells = np.floor(indices[:, : grid.ndim] + 0.5 + TIE).astype(np.int64)
        _, last = np.unique(
            np.ravel_multi_index(tuple(cells[::-1].T), grid.sizes, mode="clip"), return_index=True
        )
        indices, values = indices[::-1][last], values[::-1][last]
    sums = empty_cells(locator.engine, grid, values.shape[1], "nearest")

    def add(tile: Box) -> None:
        sums.add([], indices[None, None][tile.slices], values[None, None][tile.slices])

    if len(indices):
        for_each_tile(locator.engine, Box((0, 0, 0), (len(indices), 1, 1)), add)
    return reduced(sums.sums(), reduce == "mean")
