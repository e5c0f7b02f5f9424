"""Run one job in a worker process: lock its output, call its command, and write its resume record."""

import os
import time
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any

import warpcli
from warpcli.commands import COMMANDS
from warpcli.errors import InputError, WarpError
from warpcli.io.atomic_writes import writing
from warpcli.io.registry import is_store
from warpcli.jobs.job import Job, Outcome, Policy
from warpcli.jobs.output_locks import is_locked, locking
from warpcli.jobs.resume_records import Record
from warpcli.operations.common.result import Result
from warpcli.runtime.context import collecting_warnings, job_context
from warpcli.runtime.files_read import note_read, tracking_reads
from warpcli.runtime.read_cache import WorkerCache

_CHUNK = 1 << 20
# A worker process runs one job at a time.
_worker_cache = WorkerCache()


def foreign_file_error(path: str) -> InputError:
    return InputError(
        f"{path} is in the way: warpcli did not write it, or it has been edited since.",
        hint="Move it away, or add --overwrite to replace it.",
    )


def _is_prefix_of(old: Path, new: Path) -> bool:
    """Whether replacing `old` loses nothing, as with an output that was copied, touched or cut short."""
    if old.is_dir() and new.is_dir():
        return all(_is_prefix_of(entry, new / entry.name) for entry in old.iterdir())
    if not (old.is_file() and new.is_file()):
        return False
    with old.open("rb") as before, new.open("rb") as after:
        return all(chunk == after.read(len(chunk)) for chunk in iter(lambda: before.read(_CHUNK), b""))


def unrecorded_output(job: Job, record: Record, policy: Policy) -> str | None:
    """An existing output that the resume record does not list, and that `--overwrite` does not cover."""
    there = () if policy.overwrite else filter(os.path.lexists, job.files("output"))
    return next((name for name in there if not record.knows(name)), None)


def call(job: Job, **changes: Any) -> Result:
    """Call the job's command, with `changes` to its options."""
    command = COMMANDS[job.command]
    parameters = {argument.key: argument.parameter for argument in command.arguments}
    keywords = {parameters.get(key, key): value for key, value in job.values.items()}
    if command.takes_transforms:
        keywords["transforms"] = list(job.transforms)
    with job_context(options_inherited=job.inherited):
        result: Result = getattr(warpcli, command.function)(**keywords | changes)
    return result


def _attempt(job: Job, policy: Policy, warnings: list[str]) -> bool:
    """Run the job, and return True; or False if it is up to date, as another run may have made it."""
    written: list[str] = []

    def before_rename(path: Path, partial: Path) -> None:
        name = str(path)
        foreign = not policy.overwrite and os.path.lexists(name) and not record.owns(name)
        if foreign and not _is_prefix_of(path, partial):
            raise foreign_file_error(name)
        record.note_writing(name, partial)
        written.append(name)

    with locking(job.files("output")):
        record = Record(job)
        if policy.resume and record.is_current():
            warnings += record.warnings
            return False
        if name := unrecorded_output(job, record, policy):
            raise foreign_file_error(name)
        with (
            _worker_cache.next_job(),
            tracking_reads() as read,
            job_context(before_rename=before_rename, resume=policy.resume),
        ):
            # A Zarr store's reader notes what it reads itself, which for a reference is none of its chunks.
            for name in filterfalse(is_store, job.files("input")):
                note_read(name)
            call(job, overwrite=policy.resume or policy.overwrite)
        with writing(Path(job.output)):
            record.finish(read, written, warnings)
    return True


def error_message(error: Exception) -> str:
    return str(error) if isinstance(error, WarpError) else f"Unexpected {error!r}. Please report it."


def execute(job: Job, policy: Policy) -> Outcome:
    """Run a job. Any error becomes a failed outcome, so that the worker lives on."""
    started = time.perf_counter()
    with collecting_warnings() as warnings:
        try:
            done = _attempt(job, policy, warnings)
        except Exception as error:
            return Outcome("failed", time.perf_counter() - started, warnings, error_message(error))
    return Outcome("done" if done else "skipped", time.perf_counter() - started, warnings)


def clean_up_after(job: Job) -> None:
    """Remove the partial files of a worker that died in this job, unless another run holds the lock."""
    if is_locked(job.output):
        with suppress(WarpError), locking(job.files("output"), wait=False):
            pass
