"""`run`: the steps of a YAML pipeline."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from warpcli.commands import EngineOptions, FileName, RunOptions
from warpcli.commands.parsing import declared
from warpcli.errors import InputError, did_you_mean
from warpcli.jobs.pipeline.reading import read_pipeline
from warpcli.jobs.pipeline.schema import pipeline_schema
from warpcli.jobs.planning.steps import Step
from warpcli.jobs.running.runner import run_steps
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.result import Result
from warpcli.runtime.context import warn


def _chosen(steps: Sequence[Step], wanted: Sequence[str]) -> list[Step]:
    """In the file's order, whichever order they were asked for in."""
    names = [step.name for step in steps]
    for name in wanted:
        if name not in names:
            raise InputError(f"--step: the pipeline has no step '{name}'.", did_you_mean(name, names))
    return [step for step in steps if step.name in wanted or not wanted]


def _on_engine(step: Step, options: Mapping[str, Any]) -> Step:
    """The command line knows the machine, and so comes before the file."""
    given = {
        key: option.read(key, options[key])
        for key, option in declared(EngineOptions).items()
        if options.get(key) is not None and key in step.command.job_options
    }
    if "ignore" in given and "ignore" in step.values:
        # The two lists add up.
        own = step.values["ignore"]
        given["ignore"] = [*given["ignore"], *(own if isinstance(own, list) else [own])]
    return replace(step, values={**step.values, **given})


@operation
def run(pipeline: FileName | None = None, **options: Unpack[RunOptions]) -> Result:
    """Run the steps of a YAML pipeline, in order.

    Parameters
    ----------
    pipeline : path
        The YAML file. Its keys are the commands' options.

    Returns
    -------
    Result
        `.details` has the counts. A failed job raises no error: see `.details["failures"]`.

    Examples
    --------
    >>> np.save("picture.npy", np.zeros((40, 60)))
    >>> step = "{input: picture.npy, output: flipped.npy, transform: 'flip:x'}"
    >>> _ = Path("flip.yaml").write_text(f"steps: {{flip: {step}}}")
    >>> warpcli.run("flip.yaml").details["done"]
    1
    """
    if options["schema"]:
        if pipeline:
            warn("unused", f"Under --schema, {pipeline} is not used. To check it, give --dry-run instead.")
        schema = pipeline_schema()
        return Result({"schema": schema}, json.dumps(schema, indent=2))
    if not pipeline:
        raise InputError("run needs a pipeline.", hint="Name a YAML file, or pass --schema.")
    steps, files = read_pipeline(Path(pipeline), options["set"])
    return run_steps([_on_engine(step, options) for step in _chosen(steps, options["step"])], options, files)
