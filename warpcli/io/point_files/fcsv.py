"""3D Slicer's `.fcsv`: comment lines that name the coordinate system and the columns, then a point a line."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array
from warpcli.io.point_files.point_file import Motion, PointFile
from warpcli.io.point_files.registry import is_table_name
from warpcli.io.point_files.table import PointTable
from warpcli.io.tables.csv_files import Table
from warpcli.io.tables.header_row import plain_name
from warpcli.io.tables.long_tables import LongTable
from warpcli.io.tables.points import LPS, RAS, Points, PointSpace, as_cells, read_points
from warpcli.io.text import read_lines, require_room_to_parse
from warpcli.runtime.plurals import counted

_SPACES = {"0": RAS, "RAS": RAS, "1": LPS, "LPS": LPS}
_CELL = re.compile(r'(?:^|,)( *"(?:[^"]|"")*+"(?=,|$)|[^,]*)')
# A spreadsheet may have quoted the line, or padded it with commas.
_SYSTEM = re.compile(r'\s*"?#\s*CoordinateSystem\s*=\s*([^\s,"]*)', re.IGNORECASE)
_COLUMNS = re.compile(r'\s*"?#\s*columns\s*=', re.IGNORECASE)
_NO_POINT = re.compile(r'\s*"?#|[\s,]*$')


def _cells(line: str) -> list[str]:
    """Split a line, leaving each cell's quotes, so that joining them gives the same line."""
    return _CELL.findall(line.rstrip("\r\n"))


def _unquoted(cell: str) -> str:
    return quoted[1].replace('""', '"') if (quoted := re.fullmatch(r' *"(.*)"', cell)) else cell


def _stated_space(path: Path, lines: Sequence[str]) -> PointSpace | None:
    stated = {found[1].upper() for line in lines if (found := _SYSTEM.match(line))}
    if len(stated) > 1 or stated - _SPACES.keys():
        raise InputError(
            f"{path} has the CoordinateSystem '{' and '.join(sorted(stated))[:40]}'.",
            hint="It must be RAS (0) or LPS (1). Save the points from Slicer again.",
        )
    return _SPACES[stated.pop()] if stated else None


def _as_table(path: Path, lines: Sequence[str]) -> Table:
    filled = [at for at, line in enumerate(lines) if not _NO_POINT.match(line)]
    named = next((at for at, line in enumerate(lines) if _COLUMNS.match(line)), None)
    if named is None and filled and {*"xyz"} <= {*map(plain_name, _cells(lines[filled[0]]))}:
        named = filled.pop(0)
    header = ["id", *"xyz"] if named is None else list(map(_unquoted, _cells(lines[named])))
    rows = [list(map(_unquoted, _cells(lines[at]))) for at in filled]
    needed = max(4, len(",".join(header).rstrip(", ").split(",")))
    for at, row in zip(filled, rows, strict=True):
        # Scripts leave out the last cells. Without a line end too, the file was cut, perhaps within a number.
        if len(row) < (4 if lines[at][-1] in "\r\n" else needed):
            raise InputError(
                f"{path}, line {at + 1} has {counted(len(row), 'cell')}, not {needed}.",
                hint="Part the cells by commas. If the file is cut short, copy or save it again.",
            )
    # Slicer 5 writes two more cells than it names.
    width = max(map(len, [header, *rows]))
    header, *rows = (row + [""] * (width - len(row)) for row in (header, *rows))
    columns = [[row[at] for row in rows] for at in range(width)]
    return Table(str(path), header, columns, [at + 1 for at in filled], above=lines[: named or 0])


class Fcsv(PointTable):
    """It is a table too, and can be written as one."""

    def __init__(self, path: Path) -> None:
        require_room_to_parse(path, hint="Split the file.")
        self._lines = list(read_lines(path))
        if (space := _stated_space(path, self._lines)) is None:
            super().__init__(read_points(path))
            return
        self._table = table = _as_table(path, self._lines)
        self._axes = [table.require(axis, "Name x, y and z in the line '# columns ='.") for axis in "xyz"]
        super().__init__(Points(table.numbers(self._axes), LongTable.of(table), space))

    def check_output(self, path: Path, target: Grid | None) -> None:
        if is_table_name(path):
            return
        if (in_part := np.flatnonzero(np.isfinite(self.positions).sum(axis=1) % 3)).size:
            raise InputError(
                f"{self.where(in_part[0])} has only a part of a position.",
                hint="Give all of x, y and z, or leave all three empty.",
            )
        if self.space is None:
            raise InputError(
                f"{self.name} does not say whether it is in RAS or LPS, and Slicer has written both.",
                hint="Add the line '# CoordinateSystem = RAS', or LPS, at its top.",
            )

    def write(self, path: Path, motion: Motion, overwrite: bool) -> Array | None:
        return (PointTable if is_table_name(path) else PointFile).write(self, path, motion, overwrite)

    def write_bytes(self, file: BinaryIO, motion: Motion) -> None:
        lines = list(self._lines)
        for number, position in zip(self._table.lines, self.landed(motion), strict=True):
            # A point that was never placed stays as it is.
            if np.isfinite(position).all():
                line = lines[number - 1]
                cells = _cells(line)
                for at, cell in zip(self._axes, as_cells(position), strict=True):
                    cells[at] = cell
                lines[number - 1] = ",".join(cells) + line[len(line.rstrip("\r\n")) :]
        file.write("".join(lines).encode())
