"""CSV files as people save them. Cells stay text, so that `007` and `NA` come back as they were."""

import csv
import io
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.atomic_writes import replacing
from warpcli.io.tables.header_row import HeaderRow, find_header, plain_name, uncommented
from warpcli.io.text import read_lines, require_room_to_parse
from warpcli.runtime.plurals import counted

# How R, BIDS, spreadsheets, databases and pandas write a number that is missing.
_MISSING = frozenset(("", "NA", "n/a", "N/A", "#N/A", "NULL", "null", "None", "<NA>"))
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
# How far down the header is looked for.
_MOST_LINES_ABOVE = 1000
# A string without its characters, and the lists that point to it.
CELL_BYTES = 80


@dataclass(frozen=True)
class Table:
    """A CSV file's cells, as text. They are kept by column: a list for each row would be slow."""

    name: str
    header: Sequence[str] = ()
    columns: Sequence[Sequence[str]] = ()
    lines: Sequence[int] = ()
    """The line of the file on which each row starts."""
    delimiter: str = ","
    above: Sequence[str] = ()
    """The lines above the header."""

    def rows(self) -> Iterator[tuple[str, ...]]:
        return zip(*self.columns, strict=True)

    def where(self, row: int) -> str:
        """Name a row for a message: by its line in the file, or by its number if it came from an array."""
        return f"{self.name}, line {self.lines[row]}" if self.lines else f"{self.name}, row {row}"

    def find(self, name: str) -> int | None:
        """The column that has this name, in any case."""
        found = [at for at, title in enumerate(self.header) if plain_name(title) == name.lower()]
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns named {name}.", "Rename all but one.")
        return found[0] if found else None

    def require(self, name: str, hint: str) -> int:
        """As `find`, but refuse a table that has no such column."""
        if (at := self.find(name)) is None:
            raise InputError(f"{self.name}, line {len(self.above) + 1} has no column named {name}.", hint)
        return at

    def with_column(self, name: str, cells: Sequence[str]) -> "Table":
        """The table with these cells in the column `name`, which is appended if there is none."""
        at = self.find(name)
        if at is None:
            return replace(self, header=[*self.header, name], columns=[*self.columns, cells])
        return replace(self, columns=[*self.columns[:at], cells, *self.columns[at + 1 :]])

    def columns_with_commas(self) -> set[int]:
        """The columns in which a comma, if they hold numbers, is the decimal mark."""
        columns = self.columns if self.delimiter == ";" else ()
        return {at for at, cells in enumerate(columns) if "," in "".join(cells)}

    def numbers(self, columns: Sequence[int], decimal_comma: bool | None = None) -> Array:
        """These columns as float64 `[row, column]`, with NaN for a missing number."""
        if decimal_comma is None:
            decimal_comma = not self.columns_with_commas().isdisjoint(columns)
        return np.stack([self._numbers(at, decimal_comma) for at in columns], axis=1)

    def _numbers(self, column: int, decimal_comma: bool) -> Array:
        cells = self.columns[column]
        try:
            return _parse(cells, decimal_comma)
        except ValueError:
            row = _first_unparsed(cells, decimal_comma)
        mark = "a comma, as in the other rows," if decimal_comma else "a point"
        raise InputError(
            f"{self.where(row)}: {self.header[column].strip()} is '{cells[row][:40]}', not a number.",
            hint=f"Write it with {mark} as the decimal mark, and no unit or thousands separator.",
        )


def _parse(cells: Sequence[str], decimal_comma: bool) -> Array:
    text = "".join(cells)
    # Python reads 1_000; and beside decimal commas, 1.234 may be over a thousand.
    if "_" in text or (decimal_comma and "." in text):
        raise ValueError
    if decimal_comma or "\u2212" in text:
        marks = str.maketrans({"\u2212": "-", ",": "." if decimal_comma else ","})
        cells = [cell.translate(marks) for cell in cells]
    return np.array([np.nan if cell.strip() in _MISSING else float(cell) for cell in cells], float)


def _first_unparsed(cells: Sequence[str], decimal_comma: bool) -> int:
    """Find the first cell that is not a number, by bisection."""
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _parse(cells[low:middle], decimal_comma)
            low = middle
        except ValueError:
            high = middle
    return low


def _filled_rows(path: Path, lines: Iterable[str], start: HeaderRow) -> Iterator[tuple[int, list[str], int]]:
    """Yield the line number, the cells and the count of characters of each row that is not blank."""
    # Unless strict, a quote that is never closed swallows the rows after it.
    reader = csv.reader(lines, delimiter=start.delimiter, skipinitialspace=start.padded, strict=True)
    line = first = start.at + 1
    try:
        for row in reader:
            if text := "".join(row).strip():
                yield line, row, len(text)
            line = reader.line_num + first
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line} cannot be read as CSV: {error}.",
            hint='Close each quote at the end of its cell, and write a quote inside a cell as "".',
        ) from error


def _fit_to_header(row: list[str], header: list[str], where: str) -> list[str]:
    """Pad or trim a row that differs from the header only by empty cells at the end; refuse any other."""
    if "".join([*row[len(header) :], *header[len(row) :]]).strip():
        raise InputError(
            f"{where} has {counted(len(row), 'cell')}, "
            f"but the header, which starts '{header[0][:40]}', has {len(header)}.",
            hint="Put the column names above the rows, part cells by commas, semicolons or tabs, "
            "and quote a cell that holds one. Decimal commas need semicolons.",
        )
    return (row + [""] * len(header))[: len(header)]


def read_parts(
    path: Path,
    wanted: Collection[str],
    name_of: Callable[[str], str] = plain_name,
    part_bytes: float = math.inf,
) -> Iterator[Table]:
    """Yield the header alone, and then the rows in parts that take about `part_bytes` of memory.

    Cells are parted by commas, semicolons or tabs. The header is known by the `wanted` names.
    """
    text = read_lines(path)
    top = list(itertools.islice(text, _MOST_LINES_ABOVE))
    start = find_header(top, wanted, name_of)
    rows = _filled_rows(path, itertools.chain(top[start.at :], text), start)
    line, header, _ = next(rows, (0, [], 0))
    if not header:
        raise InputError(f"{path} is empty.", hint="Expected a line of column names, then the rows.")
    header, width = uncommented(header, wanted, name_of), len(header)
    head = Table(str(path), header, [()] * width, (), start.delimiter)
    yield replace(head, above=top[: line - 1])
    while True:
        cells: list[str] = []
        lines, left, row_bytes = [], part_bytes, width * CELL_BYTES
        for line, row, characters in rows:
            cells += row if len(row) == width else _fit_to_header(row, header, f"{path}, line {line}")
            lines.append(line)
            if (left := left - characters - row_bytes) <= 0:
                break
        if not lines:
            return
        yield replace(head, columns=[cells[at::width] for at in range(width)], lines=lines)


def read_table(path: Path, wanted: Collection[str], name_of: Callable[[str], str] = plain_name) -> Table:
    """Read a whole table; see `read_parts`."""
    require_room_to_parse(path, hint="Split the table.")
    head, *parts = read_parts(path, wanted, name_of)
    return replace(parts[0], above=head.above) if parts else head


def is_text_table(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in _DELIMITERS


def _as_text(rows: Callable[[], Iterable[Iterable[str]]], delimiter: str) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator="\n").writerows(rows())
    if "\r" not in (text := buffer.getvalue()):
        return text
    # Before Python 3.13, a cell with a CR is quoted only if the lines end in one.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter, lineterminator="\r\n").writerows(
        rows()
    )
    return "".join([line[:-2] + "\n" for line in lines])


def write_table(path: Path, parts: Iterable[Table], overwrite: bool) -> None:
    """Write the first part's header and all their rows, in UTF-8. The extension picks commas or tabs."""
    delimiter = _DELIMITERS[path.suffix.lower()]
    with replacing(path, overwrite) as hidden, hidden.open("w", encoding="utf-8", newline="") as file:
        for index, part in enumerate(parts):
            if not index:
                file.write(_as_text(partial(list, [part.header]), delimiter))
            file.write(_as_text(part.rows, delimiter))
