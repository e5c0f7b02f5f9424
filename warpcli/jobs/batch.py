"""`batch`: `apply` over files, folders, patterns or a manifest."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Unpack

from warpcli.commands import COMMANDS, BatchOptions, FileName, Transforms
from warpcli.errors import InputError, warn
from warpcli.jobs.job import is_path
from warpcli.jobs.patterns import Files, Pattern
from warpcli.jobs.rows import Row, read_rows
from warpcli.jobs.runner import run_steps
from warpcli.jobs.steps import Step, common_root
from warpcli.jobs.template import LinkTemplate, Template, escaped
from warpcli.operations.operation import operation
from warpcli.operations.result import Result
from warpcli.options import flag_of

_APPLY = COMMANDS["apply"]
_MIRRORED = "{dir}/{stem}{ext}"
_TRANSFORM_COLUMN = re.compile(r"transform_?(\d*)")


def _templated(value: Any, where: str, folder: str = "") -> Any:
    if isinstance(value, list | tuple):
        return [_templated(item, where, folder) for item in value]
    return Template(os.fspath(value), where, folder) if is_path(value) else value


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


@operation
def batch(
    inputs: FileName | Sequence[FileName] = (), transforms: Transforms = (), **options: Unpack[BatchOptions]
) -> Result:
    """Warp every image that `inputs` or a `manifest` name. See `.details["failures"]`."""
    given: Mapping[str, Any] = options
    values = {
        key: _templated(given[key], flag_of(key)) for key in _APPLY.job_options if given.get(key) is not None
    }
    out_dir, manifest, name = options["out_dir"], options["manifest"], options["out_name"] or _MIRRORED
    if os.path.isabs(name):
        raise InputError(f"--out-name {name} is not below --out-dir.", hint="Put its folder in --out-dir.")
    if out_dir:
        folder = escaped(str(out_dir)) if os.path.lexists(out_dir) else str(out_dir)
        values["output"] = Template(f"{folder}/{name}", "--out-name")
    step = Step(
        "batch",
        _APPLY,
        [Template(os.fspath(text)) for text in _as_list(inputs)],
        values,
        [LinkTemplate.of(text, "-t") for text in _as_list(transforms)],
        [read_rows(Path(table)) for table in _as_list(options["foreach"])],
        avoid=str(out_dir) if out_dir else None,
    )
    if bool(step.inputs) == bool(manifest):
        raise InputError("batch takes either inputs or --manifest.", hint="Give one of the two.")
    if not (out_dir or manifest):
        raise InputError("batch needs a folder for its outputs.", hint="Give --out-dir.")
    steps = _manifest_steps(Path(manifest), step) if manifest else [step]
    return run_steps(
        steps, options, [str(table) for table in (*_as_list(options["foreach"]), manifest) if table]
    )


def _manifest_steps(path: Path, base: Step) -> list[Step]:
    rows, folder = read_rows(path), os.path.dirname(path)
    columns = list(rows[0].values)
    if "input" not in columns:
        raise InputError(f"{path} has no column named input.", hint=f"Its columns are: {', '.join(columns)}.")
    numbered = [
        (int(found[1] or 0), found[0]) for found in map(_TRANSFORM_COLUMN.fullmatch, columns) if found
    ]
    links = [column for _, column in sorted(numbered)]
    if links and base.transforms:
        raise InputError(
            f"Both {path} and -t give transforms, and nothing says which come first.",
            hint="Add the shared ones as columns; or rename the column, and give its place as in -t '{xfm}'.",
        )
    for column in set(columns) - {*links, *_APPLY.job_options, "input", "output"}:
        for meant in get_close_matches(column, [*_APPLY.job_options, "output", "transform"], 1, 0.8):
            warn(f"The column {column} of {path} is only a placeholder. To set {meant}, name it so.")
    steps = [_row_step(row, links, base, folder) for row in rows]
    files = Files()
    root = common_root([Pattern(step.inputs[0], files, images=True) for step in steps])
    return [replace(step, root=root) for step in steps]


def _row_step(row: Row, links: Sequence[str], base: Step, folder: str) -> Step:
    """A cell that is filled in comes before the command line's option."""
    cells = {column: cell for column, cell in row.values.items() if cell}
    values = dict(base.values)
    for key in cells.keys() & {"output", *_APPLY.job_options}:
        pair = len(_APPLY.roles.get(key, ())) > 1
        values[key] = _templated(cells[key].split() if pair else cells[key], row.where, folder)
    if "input" not in cells or "output" not in values:
        missing = "output" if "input" in cells else "input"
        raise InputError(
            f"{row.where} has no {missing}.", f"Fill it in{', or give --out-dir' * ('input' in cells)}."
        )
    transforms = [LinkTemplate.of(cells[column], row.where, folder) for column in links if column in cells]
    if links and not transforms:
        warn(f"{row.where} has no transform, so its image is not moved. Fill in that cell if it should be.")
    return replace(
        base,
        inputs=[Template(cells["input"], row.where, folder)],
        values=values,
        transforms=transforms or base.transforms,
        foreach=[[row], *base.foreach],
    )
