"""Points in a CSV table with columns `x,y[,z]`, or in an `(N, d)` array."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import InputError, warn
from warpcli.geometry.matrices import Array
from warpcli.io.arrays import as_numpy, load_array
from warpcli.io.atomic import check_output, replacing
from warpcli.io.tables import Table, read_table, write_table


@dataclass(frozen=True)
class Points:
    positions: Array
    """float64 `[point, (x, y[, z])]`, in the user's units."""
    table: Table
    """The cells as they were read. An array has none."""

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def ndim(self) -> int:
        return int(self.positions.shape[1])

    def where(self, point: int) -> str:
        return self.table.where(point) if self.table.lines else f"{self.name}, row {point}"


def open_points(points: Any) -> Points:
    """Open a CSV or `.npy` file, an array or a tensor."""
    if not isinstance(points, str | os.PathLike):
        return _from_array(points, "the array of points")
    path = Path(points)
    if path.suffix.lower() == ".npy":
        return _from_array(load_array(path), str(path))
    return _from_table(read_table(path))


def _from_array(source: Any, name: str) -> Points:
    hint = "Give real numbers as (N, 2) or (N, 3), with x, y[, z] in each row."
    try:
        array = as_numpy(source)
    except InputError as error:
        raise InputError(f"This {type(source).__name__} is not an array of points.", hint) from error
    if array.dtype.kind not in "iuf" or array.shape[1:] not in ((2,), (3,)):
        raise InputError(f"{name} has shape {array.shape} and type {array.dtype}.", hint)
    return Points(np.array(array, float), Table(name))


def _from_table(table: Table) -> Points:
    x, y, z = map(table.find, "xyz")
    if x is None or y is None:
        raise InputError(
            f"{table.name} has no column named {'x' if x is None else 'y'}: "
            f"its header is '{table.delimiter.join(table.header)[:80]}'.",
            hint="Start the file with a line of column names that include x, y and, in 3D, z.",
        )
    return Points(table.numbers([x, y] if z is None else [x, y, z]), table)


def check_points_output(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".csv", ".npy"):
        raise InputError(f"{path} is not a name for a file of points.", hint="End it in .csv or .npy.")
    check_output(path, overwrite)


def write_points(path: Path, points: Points, overwrite: bool) -> None:
    """Write the positions, and to a CSV file the table's other cells as they are."""
    check_points_output(path, overwrite)
    if path.suffix.lower() == ".csv":
        table = points.table
        for axis, values in zip("xyz", points.positions.T, strict=False):
            table = table.with_column(axis, _as_cells(values))
        write_table(path, table, overwrite)
        return
    if len(points.table.header) > points.ndim:
        warn(f"{path} holds only the positions; a .csv would keep the other columns of {points.name}.")
    with replacing(path, overwrite) as partial, partial.open("wb") as file:
        np.save(file, points.positions)


def _as_cells(values: Array) -> list[str]:
    # Without the digits that only rounding made, a quarter turn gives 0 and not -1.2e-16.
    with np.errstate(over="ignore"):
        tidy = np.round(values, 9) + 0.0
    return [f"{value:.14g}" for value in tidy.tolist()]
