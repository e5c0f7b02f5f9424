"""The running job's context: all the state that reaches code without being passed to it."""

import warnings
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from warpcli.errors import StrictError, WarpWarning
from warpcli.runtime.file_stamps import Stamp
from warpcli.runtime.warning_names import NOTES, WARNINGS, name_of

if TYPE_CHECKING:
    from warpcli.runtime.input_watch import InputWatch
    from warpcli.runtime.read_cache import CachedRead, WorkerCache


class JobContext(NamedTuple):
    """Each thread has its own, and a `Background` thread starts with that of the thread that made it."""

    warnings: list[str] | None = None
    """Where warnings are collected. With None they are issued as Python warnings."""
    strict: bool = False
    """Whether a warning ends the job."""
    ignored: Collection[str] = ()
    """The names of the warnings to leave out."""
    options_given: Collection[str] = ()
    """The options that the caller gave, which tells `--fill 0` from no `--fill`."""
    options_inherited: Collection[str] = ()
    """Those that are meant for other jobs too, as a pipeline's `defaults` are. Unused, they draw no note."""
    memory: int | None = None
    """The bytes that `--memory` allows for samples."""
    on_progress: Callable[[float], None] | None = None
    """Called with the share of the work that is done."""
    on_job_end: Callable[[Mapping[str, Any], int], None] | None = None
    """Called with each job's row of the report and the number of jobs. An empty row starts the run."""
    files_read: dict[str, Stamp] | None = None
    """Where the files that the job reads are noted, if a resume record needs them."""
    watch: "InputWatch | None" = None
    """Knows whether the files that the job reads have changed since it opened them."""
    job_cache: "dict[Hashable, CachedRead] | None" = None
    """The headers, and outside a worker the transforms, that this job has read."""
    worker_cache: "WorkerCache | None" = None
    """What a worker process keeps for its next job."""
    partial_token: str = ""
    """Goes into the names of partial files, so that a later run can clear those of a killed one."""
    before_rename: Callable[[Path, Path], None] | None = None
    """Called with an output's name and its finished partial file. It may refuse the rename."""
    resume: bool = False
    """Whether a batch lets a Zarr output go on from its finished chunks."""
    rank: int | None = None
    """In a worker, its number among those on the machine, which picks its GPU."""
    like_jobs: float = 1
    """How many jobs like this one the process will do after starting CUDA once; under 1 for a part of one."""


_OUTSIDE_ANY_JOB = JobContext()
_current = ContextVar("warpcli job", default=_OUTSIDE_ANY_JOB)


def current_job() -> JobContext:
    return _current.get()


@contextmanager
def job_context(**changes: Any) -> Iterator[None]:
    """Run a block with some fields of the context changed."""
    token = _current.set(current_job()._replace(**changes))
    try:
        yield
    finally:
        _current.reset(token)


def warn(name: str, message: str) -> None:
    """Give a one-line warning or note, under its name in `warning_names`, unless `--ignore` has that name.

    Call it before the output takes its name: under `--strict`, a warning ends the job.
    """
    assert name in WARNINGS or name in NOTES, name
    warn_again(f"{message} [{name}]")


def warn_again(message: str, *, harmless: bool = False) -> None:
    """Give a warning that was collected earlier. `--strict` passes a `harmless` one, whose job is over."""
    job, name = current_job(), name_of(message)
    if name in job.ignored:
        return
    if job.strict and not (harmless or name in NOTES):
        way_past = f"add --ignore {name}" if name else "leave that out"
        raise StrictError(
            message.removesuffix(f" [{name}]"),
            hint=f"This warning stops the job under --strict; if all is as meant, {way_past}.",
        )
    if job.warnings is None:
        warnings.warn(message, WarpWarning, stacklevel=2)
    elif message not in job.warnings:
        job.warnings.append(message)


@contextmanager
def collecting_warnings(**changes: Any) -> Iterator[list[str]]:
    """Gather a block's warnings in a list of its own. `changes` are as for `job_context`."""
    collected: list[str] = []
    with job_context(warnings=collected, **changes):
        yield collected


@contextmanager
def dropping_warnings() -> Iterator[None]:
    """For work whose warnings are not the job's: they neither show nor stop it."""
    with collecting_warnings(strict=False):
        yield
