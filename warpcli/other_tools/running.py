"""Run another tool's call as one job."""

from collections.abc import Sequence
from importlib import import_module

from warpcli.errors import MachineError
from warpcli.other_tools import TOOLS
from warpcli.other_tools.equivalent import Equivalent
from warpcli.runtime.context import job_context
from warpcli.runtime.input_watch import watching_inputs


def run_as(tool: str, words: Sequence[str], dry_run: bool) -> list[Equivalent]:
    """Do what `tool` does with these arguments, and return the plain commands that come nearest."""
    module = import_module(f"warpcli.other_tools.{TOOLS[tool]}")
    try:
        with job_context(job_cache={}), watching_inputs():
            equivalents: list[Equivalent] = module.run(words, dry_run)
    except MemoryError as error:
        raise MachineError("Out of memory.", hint="Close other programs.") from error
    return equivalents
