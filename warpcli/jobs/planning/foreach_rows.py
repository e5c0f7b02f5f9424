"""The rows of `foreach` tables, which fill placeholders: read, combined, and filtered by `--only`."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from warpcli.errors import InputError, did_you_mean
from warpcli.jobs.planning.placeholders import blank_at, placeholder_name, visible
from warpcli.runtime.context import warn
from warpcli.runtime.limits import MOST_JOBS

# These options count voxels, so a comma in one is never a decimal mark.
_WHOLE_NUMBERS = ("shape", "canvas", "margin")


class Row(NamedTuple):
    values: Mapping[str, str]
    where: str
    delimiter: str = ","


def read_rows(path: Path, wanted: Collection[str]) -> list[Row]:
    """Read the rows below the header, which is known from a title by the `wanted` names."""
    from warpcli.io.tables.csv_files import read_table

    table = read_table(path, wanted, placeholder_name)
    names = [placeholder_name(title) for title in table.header]
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InputError(f"{path} has {names.count(name)} columns named {name}.", "Rename all but one.")
    if not table.lines:
        raise InputError(
            f"{path} has a header but no rows.", hint="Give a line of column names, then the rows."
        )
    return [
        Row(
            {name: cell.strip() for name, cell in zip(names, cells, strict=True) if name},
            table.where(at),
            table.delimiter,
        )
        for at, cells in enumerate(table.rows())
    ]


def warn_of_decimal_commas(rows: Sequence[Row], used: Collection[str]) -> None:
    """Warn that, where semicolons separate the cells, `1,5` may be one number or two."""
    for name in (name for name in rows[0].values if name in used and name not in _WHOLE_NUMBERS):
        for row in rows if rows[0].delimiter == ";" else ():
            if re.fullmatch(r"[-+]?\d+,\d+", cell := row.values[name]):
                warn(
                    "table",
                    f"{row.where}: {name} is {cell}, which is two numbers. For a fraction, write a point.",
                )
                break


def too_many_jobs() -> InputError:
    return InputError(f"A run holds at most {MOST_JOBS:,} jobs.", hint="Split it, as with --only or --step.")


def crossed(tables: Sequence[Sequence[Row]]) -> Iterator[dict[str, str]]:
    """Every combination of a row from each table."""
    if math.prod(map(len, tables)) > MOST_JOBS:
        raise too_many_jobs()
    for first, second in itertools.combinations([rows[0] for rows in tables], 2):
        for name in first.values.keys() & second.values.keys():
            raise InputError(f"{first.where} and {second.where} both give {{{name}}}.", "Rename one of them.")
    for rows in itertools.product(*tables):
        values: dict[str, str] = {}
        for row in rows:
            values |= row.values
            values |= {blank_at(name): row.where for name, value in row.values.items() if not value}
        yield values


class OnlyFilter:
    """Keeps the jobs whose placeholders have the values asked for, and those that lack the placeholder."""

    def __init__(self, wanted: Sequence[tuple[str, str]]) -> None:
        self._wanted: dict[str, set[str]] = {}
        for name, values in wanted:
            self._wanted.setdefault(placeholder_name(name), set()).update(map(str.strip, values.split(",")))
        self._seen: dict[str, set[str]] = {name: set() for name in self._wanted}
        self._known: dict[str, str] = {}

    def keeps(self, values: Mapping[str, str]) -> bool:
        if not self._wanted:
            return True
        self._known.update(values)
        held = self._wanted.keys() & values.keys()
        for name in held:
            self._seen[name].add(values[name])
        return all(values[name] in self._wanted[name] for name in held)

    def check(self) -> None:
        """Refuse a name or a value that no job has. A mistyped one would quietly keep all jobs, or none."""
        for name, seen in self._seen.items():
            if not seen:
                names = sorted(visible(self._known))
                raise InputError(f"--only: no job has the placeholder {{{name}}}.", did_you_mean(name, names))
            for value in sorted(self._wanted[name] - seen):
                raise InputError(
                    f"--only: no job has {name}={value}.", f"There are: {', '.join(sorted(seen)[:8])}."
                )
