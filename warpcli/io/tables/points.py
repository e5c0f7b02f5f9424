"""Points in a CSV or TSV table with columns `x,y[,z]`, or in an `(N, d)` array."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import RAS_FROM_LPS, Array
from warpcli.io.arrays.in_memory import as_numpy
from warpcli.io.arrays.npy import load_array, save_parts
from warpcli.io.atomic_writes import check_output
from warpcli.io.file_names import is_path
from warpcli.io.long_arrays import as_type, gathered, pieces, tally
from warpcli.io.memory_maps import copied_out
from warpcli.io.tables.csv_files import Table, is_text_table, write_table
from warpcli.io.tables.header_row import plain_name, remarks
from warpcli.io.tables.long_tables import LongTable
from warpcli.runtime.context import warn


class PointSpace(NamedTuple):
    units: str
    world_from_point: Array


RAS, LPS = PointSpace("RAS mm", np.eye(4)), PointSpace("LPS mm", RAS_FROM_LPS)


@dataclass(frozen=True)
class Points:
    positions: Array
    """float64 `[point, (x, y[, z])]`, in the user's units. It may be mapped: see `io/long_arrays.py`."""
    cells: LongTable
    """As they were read. An array has none."""
    space: PointSpace | None = None
    """What the positions mean, if their file says."""

    @property
    def table(self) -> Table:
        """The header, with no rows."""
        return self.cells.head

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def ndim(self) -> int:
        return int(self.positions.shape[1])

    def where(self, point: int) -> str:
        return self.cells.where(point)


def read_points(points: Any) -> Points:
    """Read a table, an `.npy` file, an array or a tensor."""
    if not is_path(points):
        return _from_array(points, "the array of points")
    path = Path(points)
    if path.suffix.lower() == ".npy":
        return _from_array(load_array(path, may_be_empty=True), str(path))
    return _from_table(LongTable.read(path, ("x", "y")))


def _from_array(source: Any, name: str) -> Points:
    hint = "Give real numbers as (N, 2) or (N, 3), with x, y[, z] in each row."
    try:
        array = as_numpy(source)
    except InputError as error:
        raise InputError(f"This {type(source).__name__} is not an array of points.", hint) from error
    if array.dtype.kind not in "iuf" or array.shape[1:] not in ((2,), (3,)):
        raise InputError(f"{name} has shape {array.shape} and type {array.dtype}.", hint)
    return Points(as_type(array, float), LongTable(Table(name), len(array)))


def _from_table(cells: LongTable) -> Points:
    table = cells.head
    x, y, z = map(table.find, "xyz")
    if x is None or y is None:
        raise InputError(
            f"{table.name} has no column named {'x' if x is None else 'y'}: "
            f"its header is '{table.delimiter.join(table.header)[:80]}'.",
            hint="Above the rows, put a line of column names that include x, y and, in 3D, z.",
        )
    return Points(cells.numbers([x, y] if z is None else [x, y, z]), cells)


def check_points_output(path: Path, overwrite: bool) -> None:
    if not is_text_table(path) and path.suffix.lower() != ".npy":
        raise InputError(f"{path} is not a name for a file of points.", hint="End it in .csv, .tsv or .npy.")
    check_output(path, overwrite)


def write_points(path: Path, points: Points, overwrite: bool) -> None:
    """Write the positions, and to a text file the table's other cells as they are."""
    check_points_output(path, overwrite)
    _note_remarks(path, points.table)
    if is_text_table(path):
        parts, missing = _parts(points, points.ndim), _missing_in(path)
        moved = (_with_positions(part, points.positions[span], missing) for span, part in parts)
        write_table(path, moved, overwrite)
        return
    if any(plain_name(title) not in ("", "x", "y", "z") for title in points.table.header):
        warn(
            "metadata",
            f"{path} holds only the positions; a .csv would keep the other columns of {points.name}.",
        )
    rows = points.positions
    save_parts(path, (part for (part,) in pieces(rows)), rows.dtype, rows.shape, overwrite)


def _missing_in(path: Path) -> str:
    """BIDS, which is where most tables with tabs live, allows only one spelling."""
    return "n/a" if path.suffix.lower() == ".tsv" else "nan"


def _spelled(cells: list[str], missing: str) -> list[str]:
    return cells if missing == "nan" else [missing if cell == "nan" else cell for cell in cells]


def _note_remarks(path: Path, table: Table) -> None:
    """They are not copied: they may name the old space, and few programs read a table that has them."""
    if lines := remarks(table.above):
        warn(
            "left-out",
            f"{path} does not get what stands above the header of {table.name}, from '{lines[0][:40]}' on. "
            "Copy it if it is still true.",
        )


def _parts(points: Points, new_columns: int) -> Iterator[tuple[slice, Table]]:
    # The header comes first, since there may be no rows.
    yield slice(0), points.table
    yield from points.cells.parts(new_columns)


def _with_positions(table: Table, positions: Array, missing: str) -> Table:
    for axis, values in zip("xyz", copied_out(positions).T, strict=False):
        table = table.with_column(axis, _spelled(as_cells(values), missing))
    return table


def value_columns(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}_{number}" for number in range(count)]


def check_new_columns(path: Path, points: Points, names: Sequence[str]) -> None:
    """Refuse new columns for a text output if the points already have one of their names."""
    taken = {plain_name(title) for title in (*points.table.header, *"xyz"[: points.ndim])}
    for name in names if is_text_table(path) else ():
        if plain_name(name) in taken:
            raise InputError(f"{points.name} already has a column {name}.", "Name the new one with --column.")


def write_samples(
    path: Path,
    points: Points,
    names: Sequence[str],
    values: Array,
    exact: Callable[[slice], Array],
    overwrite: bool,
) -> None:
    """Write the points as they were read, with `[point, column]` values after them.

    `exact` gives a span of the values as text can hold them, with integers beside fractions.
    """
    width = points.ndim + len(names)
    if is_text_table(path):
        _note_remarks(path, points.table)
        parts = (
            _with_samples(part, copied_out(points.positions[span]), names, exact(span), _missing_in(path))
            for span, part in _parts(points, width)
        )
        write_table(path, parts, overwrite)
        return
    if (
        values.dtype.kind != "f"
        and tally(lambda v: (v.astype(float).astype(v.dtype) != v).any(1), values).rows
    ):
        raise InputError(f"{path} would hold floats, which lose these labels' digits.", "Write a .csv.")
    joined = gathered(map(np.hstack, pieces(points.positions, values)), (len(values), width))
    write_points(path, replace(points, positions=joined), overwrite)


def _with_samples(table: Table, points: Array, names: Sequence[str], values: Array, missing: str) -> Table:
    for axis, positions in zip("xyz", points.T, strict=False):
        at = table.find(axis)
        # Decimal commas would not survive among commas.
        typed = (
            positions.astype(str).tolist() if at is None else [c.replace(",", ".") for c in table.columns[at]]
        )
        table = table.with_column(axis, _spelled(typed, missing))
    cells = [_spelled(column, missing) for column in values.T.astype(str).tolist()]
    return replace(table, header=[*table.header, *names], columns=[*table.columns, *cells])


def point_values(points: Points, name: str, given: Any) -> Array:
    """The values as float64 `[point, channel]`: those `given`, the table's, or else 1."""
    count, table = len(points.positions), points.table
    if given is not None:
        values = load_array(Path(given), may_be_empty=True) if is_path(given) else as_numpy(given)
        if (
            values.dtype.kind not in "biuf"
            or values.ndim not in (1, 2)
            or len(values) != count
            or 0 in values.shape[1:]
        ):
            raise InputError(
                f"The values have shape {values.shape} and type {values.dtype}.",
                hint=f"Give real numbers as ({count},) or ({count}, channels): a row for each point.",
            )
        return as_type(values if values.ndim == 2 else values[:, None], float)
    titles = [plain_name(title) for title in table.header]
    found = [title for title in titles if re.fullmatch(rf"{re.escape(name.lower())}(_\d+)?", title)]
    if not found and name == "value":
        return np.broadcast_to(1.0, (count, 1))
    if name.lower() in found and len(set(found)) > 1:
        raise InputError(
            f"{table.name} has both a column {name} and columns numbered from {name}_0.",
            hint="Rename the ones that are not the values, or pick one with --column.",
        )
    names = [f"{name}_0"] if found == [f"{name.lower()}_0"] else value_columns(name, max(1, len(found)))
    hint = f"Give one column {name}, or columns numbered from {name}_0 with none left out."
    return points.cells.numbers([table.require(column, hint) for column in names])


def as_cells(values: Array) -> list[str]:
    # Without the digits that only rounding made, a quarter turn gives 0 and not -1.2e-16.
    with np.errstate(over="ignore"):
        tidy = np.round(values, 9) + 0.0
    return [f"{value:.14g}" for value in tidy.tolist()]
