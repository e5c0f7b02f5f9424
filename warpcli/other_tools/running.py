"""Run another tool's call as one job."""

from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise
from pathlib import Path

from warpcli.errors import MachineError
from warpcli.io.head_start import start_inflating
from warpcli.other_tools import TOOLS
from warpcli.other_tools.equivalent import Equivalent
from warpcli.runtime.context import job_context
from warpcli.runtime.input_watch import watching_inputs

# Only for a head start: a tool's module, which knows its arguments, loads numpy.
_IMAGE_FLAGS, _FIELD_FLAGS = ("-i", "-in", "--in", "--input"), ("-t", "--transform", "-w", "--warp")


def _files_after(flags: Sequence[str], words: Sequence[str]) -> list[Path]:
    parts = [part for word in words for part in word.split("=", word.startswith("--"))]
    return [Path(name) for flag, name in pairwise(parts) if flag in flags]


def run_as(tool: str, words: Sequence[str], dry_run: bool) -> list[Equivalent]:
    """Do what `tool` does with these arguments, and return the plain commands that come nearest."""
    if not dry_run:
        start_inflating(_files_after(_IMAGE_FLAGS, words), _files_after(_FIELD_FLAGS, words))
    module = import_module(f"warpcli.other_tools.{TOOLS[tool]}")
    try:
        with job_context(job_cache={}), watching_inputs():
            equivalents: list[Equivalent] = module.run(words, dry_run)
    except MemoryError as error:
        raise MachineError("Out of memory.", hint="Close other programs.") from error
    return equivalents
