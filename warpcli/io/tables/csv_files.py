"""CSV files as people save them. Cells stay text, so that `007` and `NA` come back as they were."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.atomic_writes import replacing
from warpcli.io.text import read_text

# How pandas and R write a number that is missing.
_MISSING = ("", "NA")


@dataclass(frozen=True)
class Table:
    """A CSV file's cells, as text. They are kept by column: a list for each row would be slow."""

    name: str
    header: Sequence[str] = ()
    columns: Sequence[Sequence[str]] = ()
    lines: Sequence[int] = ()
    """The line of the file on which each row starts."""
    delimiter: str = ","

    def rows(self) -> Iterator[tuple[str, ...]]:
        return zip(*self.columns, strict=True)

    def where(self, row: int) -> str:
        """Name a row for a message: by its line in the file, or by its number if it came from an array."""
        return f"{self.name}, line {self.lines[row]}" if self.lines else f"{self.name}, row {row}"

    def find(self, name: str) -> int | None:
        """The column that has this name, in any case."""
        found = [at for at, title in enumerate(self.header) if title.strip().lower() == name.lower()]
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns named {name}.", "Rename all but one.")
        return found[0] if found else None

    def require(self, name: str, hint: str) -> int:
        """As `find`, but refuse a table that has no such column."""
        if (at := self.find(name)) is None:
            raise InputError(f"{self.name}, line 1 has no column named {name}.", hint)
        return at

    def with_column(self, name: str, cells: Sequence[str]) -> "Table":
        """The table with these cells in the column `name`, which is appended if there is none."""
        at = self.find(name)
        if at is None:
            return replace(self, header=[*self.header, name], columns=[*self.columns, cells])
        return replace(self, columns=[*self.columns[:at], cells, *self.columns[at + 1 :]])

    def numbers(self, columns: Sequence[int]) -> Array:
        """These columns as float64 `[row, column]`, with NaN for a missing number."""
        comma = self.delimiter == ";" and any("," in "".join(self.columns[at]) for at in columns)
        return np.stack([self._numbers(at, comma) for at in columns], axis=1)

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


def _dialect(text: str) -> tuple[str, bool]:
    """The header's delimiter, and whether blanks follow it."""
    first_line = re.search(r"(?m)^.*[^\s,;].*", text)
    try:
        dialect = csv.Sniffer().sniff(first_line[0][:4096] if first_line else "", ",;\t")
    except csv.Error:
        # A table of one column has no delimiter to find.
        return ",", False
    return dialect.delimiter, dialect.skipinitialspace


def _filled_rows(path: Path, text: str, delimiter: str, padded: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row that is not blank."""
    # Unless strict, a quote that is never closed swallows the rows after it.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=padded, strict=True)
    line = 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line} cannot be read as CSV: {error}.",
            hint='Close each quote at the end of its cell, and write a quote inside a cell as "".',
        ) from error


def _fit_to_header(row: list[str], header: list[str], where: str) -> list[str]:
    """Pad or trim a row that differs from the header only by empty cells at the end; refuse any other."""
    if "".join([*row[len(header) :], *header[len(row) :]]).strip():
        raise InputError(
            f"{where} has {len(row)} cell{'s' * (len(row) > 1)}, "
            f"but the header, which starts '{header[0][:40]}', has {len(header)}.",
            hint="Start the file with the column names, part cells by commas, semicolons or tabs, "
            "and quote a cell that holds one. Decimal commas need semicolons.",
        )
    return (row + [""] * len(header))[: len(header)]


def read_table(path: Path) -> Table:
    """Read a header and its rows, parted by commas, semicolons or tabs."""
    text = read_text(path, hint="Split the table.")
    delimiter, padded = _dialect(text)
    rows = _filled_rows(path, text, delimiter, padded)
    _, header = next(rows, (0, []))
    if not header:
        raise InputError(f"{path} is empty.", hint="Expected a line of column names, then the rows.")
    cells: list[str] = []
    lines = []
    for line, row in rows:
        cells += row if len(row) == len(header) else _fit_to_header(row, header, f"{path}, line {line}")
        lines.append(line)
    return Table(str(path), header, [cells[at :: len(header)] for at in range(len(header))], lines, delimiter)


def write_table(path: Path, table: Table, overwrite: bool) -> None:
    """Write UTF-8 with commas, whatever was read."""
    with replacing(path, overwrite) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(table.header)
        writer.writerows(table.rows())
