"""`scatter`: point values into a grid."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from warpcli.commands import FileName, ScatterOptions
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array
from warpcli.io.image import ArrayReader, Image, Meaning, ReadOptions
from warpcli.io.image_files import open_image
from warpcli.io.long_arrays import Tally, gathered, pieces, tally
from warpcli.io.point_files.opening import open_points
from warpcli.io.registry import family_of
from warpcli.io.tables.points import Points, point_values
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_fill
from warpcli.operations.common.inputs import as_path
from warpcli.operations.common.outputs import Output
from warpcli.operations.common.point_units import count_outside, positions_in, space_of
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import fill_for, locator_for
from warpcli.operations.common.unused_options import note_unused
from warpcli.resample import cpu_time
from warpcli.resample.at_points import located
from warpcli.resample.scattering import DROPPED, Scattered, nearest_cells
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
    given = open_points(points)
    locator = locator_for(options, cpu_time.to_scatter(len(given.positions)))
    reading = ReadOptions(options["ndim"], options["channels"])
    reference = open_image(options["reference"], reading, lambda: given.ndim)
    grid, values = reference.grid, point_values(given, options["column"], options["values"])
    positions = positions_in(given, grid.ndim, reference.name)
    space = space_of(given, grid, options)
    maps = [space.world_from_point, grid.index_from_world]
    found = (nearest_cells(located(locator, maps, part), grid) for (part,) in pieces(positions))
    cells = gathered(found, (len(positions),), np.int64)
    dropped = count_outside(
        given, tally(lambda at: at == DROPPED, cells), reference.name, space, "are dropped"
    )
    _warn_of_missing(
        given, tally(lambda at, held: (at != DROPPED) & np.isnan(held).any(axis=1), cells, values)
    )
    image = _empty_output(reference, values.shape[1], options["onto"])
    fill = fill_for(options["fill"], _as_image(given, values), _FLOAT32, dry_run=options["dry_run"])
    note_unused(options, path, reference)
    if not options["dry_run"]:
        under = reference.held_if_no_scratch() if options["onto"] else fill
        image = Scattered(image, cells, values, options["reduce"], under, locator.engine).as_image()
    details = {"input": given.name, "units": space.units, "points": len(cells), "dropped": dropped}
    details |= {"reduce": options["reduce"], "engine": locator.engine.name, "device": locator.engine.device}
    details |= describe_fill(options, fill)
    return Output(path, options).deliver(image, details, locator)


def _as_image(given: Points, values: Array) -> Image:
    """The points' values as one row of samples, with a channel for each column."""
    grid, reader = Grid.of_samples((len(values), 1)), ArrayReader(values[None, None, None])
    return Image(given.name, grid, values.dtype, reader, "yxc", channels=values.shape[1])


def _warn_of_missing(given: Points, missing: Tally) -> None:
    if missing.rows:
        warn(
            "missing",
            f"{missing.rows} of {len(given.positions)} points have a missing value, which puts nan in their "
            f"cell. The first is at {given.where(missing.first)}.",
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
