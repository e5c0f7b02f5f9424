"""`batch`: `apply` over files, folders, patterns or a manifest."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from warpcli.commands import COMMANDS, BatchOptions, FileName, Transforms
from warpcli.commands.parsing import flag_of
from warpcli.errors import InputError
from warpcli.io.atomic_writes import check_folder
from warpcli.jobs.planning.foreach_rows import Row, read_rows, warn_of_decimal_commas
from warpcli.jobs.planning.manifest import manifest_steps
from warpcli.jobs.planning.placeholders import MIRRORED, LinkTemplate, Template, templated
from warpcli.jobs.planning.steps import Destination, Step
from warpcli.jobs.running.runner import run_steps
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.result import Result
from warpcli.runtime.limits import check_links

_APPLY = COMMANDS["apply"]


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _check_shared_files(step: Step) -> None:
    """A mistyped name would otherwise fail every job, one by one."""
    named = [link.fill({}).path for link in step.transforms if not any(part.names for part in link.templates)]
    if isinstance(reference := step.values.get("reference"), Template) and not reference.names:
        named.append(Path(reference.path({})))
    for path in filter(None, named):
        if not os.path.lexists(path):
            raise InputError(f"{path} does not exist, and every job needs it.", hint="Check the path.")


def _check_table(path: Path, rows: Sequence[Row], used: set[str]) -> None:
    """With its column misnamed, a pattern would capture for itself, and missing subjects would vanish."""
    if used.isdisjoint(rows[0].values):
        wanted = " or ".join(sorted(name for name in used if name != MIRRORED)) or "a placeholder"
        raise InputError(
            f"No column of {path} fills a placeholder; it has {', '.join(rows[0].values)}.",
            hint=f"Above the rows, put a line of column names, and name one as {wanted}.",
        )
    warn_of_decimal_commas(rows, used)


@operation
def batch(
    inputs: FileName | Sequence[FileName] = (), transforms: Transforms = (), **options: Unpack[BatchOptions]
) -> Result:
    """Warp many images, each as `apply` would, in worker processes.

    Parameters
    ----------
    inputs : path, or a list of them
        Files, folders, or patterns in which `{x}` captures text for the other options.
    transforms : str, path or Transform, or a list of them
        In the order that the image travels. A string is the text of `-t`.

    Returns
    -------
    Result
        `.details` has the counts. A failed job raises no error: see `.details["failures"]`.

    Examples
    --------
    >>> np.save("picture.npy", np.zeros((40, 60)))
    >>> warpcli.batch("picture.npy", "flip:x", out_dir="flipped").details["done"]
    1
    """
    given: Mapping[str, Any] = options
    inputs, manifest, tables = _as_list(inputs), options["manifest"], _as_list(options["foreach"])
    if bool(inputs) == bool(manifest):
        raise InputError("batch takes either inputs or --manifest.", hint="Give one of the two.")
    if not (options["out_dir"] or manifest):
        raise InputError("batch needs a folder for its outputs.", hint="Give --out-dir.")
    check_links(len(_as_list(transforms)))
    destination = Destination(os.path.expanduser(options["out_dir"] or ""), options["out_name"])
    values = {
        key: templated(given[key], flag_of(key)) for key in _APPLY.job_options if given.get(key) is not None
    }
    if destination.folder:
        values["output"] = destination.template("--out-name")
        if not (options["dry_run"] or Template(destination.folder).names):
            check_folder(Path(destination.folder))
    step = Step(
        "batch",
        _APPLY,
        [Template(os.fspath(text)) for text in inputs],
        values,
        [LinkTemplate.of(text, "-t") for text in _as_list(transforms)],
        avoid=destination.folder or None,
    )
    step = replace(step, foreach=[read_rows(Path(table), step.placeholders) for table in tables])
    _check_shared_files(step)
    for table, rows in zip(tables, step.foreach, strict=True) if inputs else ():
        _check_table(table, rows, step.placeholders)
    steps = manifest_steps(Path(manifest), step, destination) if manifest else [step]
    return run_steps(steps, options, [str(table) for table in (*tables, manifest) if table])
