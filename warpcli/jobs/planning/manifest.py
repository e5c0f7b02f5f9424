"""Read `batch --manifest`, a table with one job in each row."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path

from warpcli.commands import OwnBatchOptions
from warpcli.commands.parsing import declared, flag_of
from warpcli.errors import InputError
from warpcli.jobs.planning.foreach_rows import Row, read_rows, warn_of_decimal_commas
from warpcli.jobs.planning.placeholders import (
    FIELD,
    LinkTemplate,
    Template,
    climbs_out,
    placeholder_name,
    templated,
)
from warpcli.jobs.planning.steps import Destination, Step, common_root
from warpcli.runtime.context import warn

_TRANSFORM_COLUMN = re.compile(r"transform_?(\d*)")
_FILE_COLUMNS = ("input", "output", "out_dir", "out_name")
# Options that version 0.1 lacked. A table that fills `{series}` from such a column means only that.
_ONCE_PLACEHOLDERS = {"series", "orient", "deoblique", "crop", "crop_to", "margin", "canvas", "header_only"}


def _link_columns(path: Path, columns: Sequence[str], base: Step) -> list[str]:
    """The columns that hold transforms, in the order of their numbers."""
    numbered = sorted(
        (int(found[1] or 1), found[0]) for found in map(_TRANSFORM_COLUMN.fullmatch, columns) if found
    )
    for (number, first), (following, second) in pairwise(numbered):
        if number == following:
            raise InputError(
                f"{path} has the columns {first} and {second}, and nothing says which comes first.",
                hint="Number them transform1, transform2 and so on.",
            )
    if numbered and base.transforms:
        raise InputError(
            f"Both {path} and -t give transforms, and nothing says which come first.",
            hint="Add the shared ones as columns; or rename the column, and give its place as in -t '{xfm}'.",
        )
    return [column for _, column in numbered]


def _placeholders(rows: Sequence[Row], base: Step) -> set[str]:
    cells = "\n".join(cell for row in rows for cell in row.values.values() if "{" in cell)
    return base.placeholders | set(map(placeholder_name, set(FIELD.findall(cells))))


def _warn_of_unused_columns(path: Path, columns: Sequence[str], base: Step) -> None:
    """A column that looks like an option and fills no placeholder was probably meant to set it."""
    options = [*base.command.job_options, "output", "transform"]
    for column in columns:
        alike = [
            name
            for name in options
            if len(column) > 2 and (name.startswith(column) or column.startswith(name))
        ]
        if column in declared(OwnBatchOptions):
            warn(
                "table",
                f"The column {column} of {path} sets nothing: give {flag_of(column)} for the whole run.",
            )
        elif meant := get_close_matches(column, options, 1, 0.8) or alike:
            warn(
                "table",
                f"The column {column} of {path} is only a placeholder. To set {meant[0]}, name it so.",
            )


def _warn_of_gaps(path: Path, rows: Sequence[Row], links: Sequence[str], destination: Destination) -> None:
    if links and (bare := [row for row in rows if not any(row.values[column] for column in links)]):
        others = f" Nor have {len(bare) - 1} more rows." * (len(bare) > 1)
        warn("table", f"{bare[0].where} has no transform, so its image is not moved.{others}")
    if destination.folder and all(row.values.get("output") for row in rows):
        warn(
            "table", f"--out-dir is not used: every row of {path} names its output, from that table's folder."
        )
    if destination.name and all(row.values.get("output") or row.values.get("out_name") for row in rows):
        warn("unused", f"--out-name has no effect: every row of {path} names its output.")


def _output(cells: Mapping[str, str], where: str, folder: str, given: Destination) -> Template:
    if "output" in cells:
        return Template(cells["output"], where, folder)
    below = Template("", folder=folder).located(cells["out_dir"]) if "out_dir" in cells else given.folder
    if not below:
        raise InputError(f"{where} has no output.", hint="Fill it in, or give --out-dir.")
    if climbs_out(cells.get("out_name", "")):
        raise InputError(
            f"{where}: the out_name {cells['out_name']} is not below {below}.",
            hint="Correct that cell; a column named output takes any path.",
        )
    return Destination(below, cells.get("out_name", given.name)).template(where)


def manifest_steps(path: Path, base: Step, destination: Destination) -> Iterator[Step]:
    """Yield a step for each row. A cell that is filled in overrides the command line's option."""
    rows, folder, command = read_rows(path, ["input"]), os.path.dirname(path), base.command
    columns = list(rows[0].values)
    if "input" not in columns:
        raise InputError(f"{path} has no column named input.", hint=f"Its columns are: {', '.join(columns)}.")
    for row in rows:
        if not row.values["input"]:
            raise InputError(f"{row.where} has no input.", hint="Fill it in, or delete the row.")
    links = _link_columns(path, columns, base)
    placeholders = _placeholders(rows, base)
    only_names = placeholders & _ONCE_PLACEHOLDERS
    options = [column for column in columns if column in command.job_options and column not in only_names]
    used = {*links, *options, *_FILE_COLUMNS, *placeholders}
    _warn_of_unused_columns(path, [column for column in columns if column not in used], base)
    warn_of_decimal_commas(rows, used)
    _warn_of_gaps(path, rows, links, destination)
    inputs = [Template(row.values["input"], row.where, folder) for row in rows]
    root = common_root(os.path.dirname(source.located(source.parts[0])) for source in inputs)
    known: dict[str, LinkTemplate] = {}
    for row, source in zip(rows, inputs, strict=True):
        cells = {column: cell for column, cell in row.values.items() if cell}
        values = dict(base.values)
        if "output" not in values or cells.keys() & _FILE_COLUMNS[1:]:
            values["output"] = _output(cells, row.where, folder, destination)
        for key in filter(cells.__contains__, options):
            is_pair = command.job_options[key].count > 1
            values[key] = templated(cells[key].split() if is_pair else cells[key], row.where, folder)
        texts = [cells[column] for column in links if column in cells]
        chain = [known.get(text) or LinkTemplate.of(text, row.where, folder) for text in texts]
        # Neighbouring rows share a transform, unless it has a placeholder: its errors must name their row.
        known = {text: link for text, link in zip(texts, chain, strict=True) if "{" not in text}
        yield Step(
            base.name, command, [source], values, chain or base.transforms, [[row], *base.foreach], root
        )
