"""Do one job, in whichever process it was sent to."""

import os
import threading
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
from warpcli.runtime.files_read import WorkerCache, note_read, tracking_reads

_CHUNK = 1 << 20
# A worker's threads are kept apart, as Dask runs a job on each.
_worker = threading.local()


def not_ours(path: str) -> InputError:
    return InputError(
        f"{path} is in the way: warpcli did not write it, or it has been edited since.",
        hint="Move it away, or add --overwrite to replace it.",
    )


def _is_start_of(old: Path, new: Path) -> bool:
    """Whether replacing `old` loses nothing, as with an output that was copied, touched or cut short."""
    if old.is_dir() and new.is_dir():
        return all(_is_start_of(entry, new / entry.name) for entry in old.iterdir())
    if not (old.is_file() and new.is_file()):
        return False
    with old.open("rb") as before, new.open("rb") as after:
        return all(chunk == after.read(len(chunk)) for chunk in iter(lambda: before.read(_CHUNK), b""))


class _Guard:
    """Sees each file just before it takes its name."""

    def __init__(self, record: Record, policy: Policy) -> None:
        self._record, self._policy = record, policy
        self.written: list[str] = []

    def __call__(self, path: Path, partial: Path) -> None:
        name = str(path)
        foreign = not self._policy.overwrite and os.path.lexists(name) and not self._record.owns(name)
        if foreign and not _is_start_of(path, partial):
            raise not_ours(name)
        self._record.note_writing(name, partial)
        self.written.append(name)


def in_the_way(job: Job, record: Record, policy: Policy) -> str | None:
    """An output that is there, of which no record knows."""
    there = () if policy.overwrite else filter(os.path.lexists, job.files("output"))
    return next((name for name in there if not record.knows(name)), None)


def call(job: Job, **changes: Any) -> Result:
    """Call the job's command, with `changes` to its options."""
    command = COMMANDS[job.command]
    parameters = {argument.key: argument.parameter for argument in command.arguments}
    keywords = {parameters.get(key, key): value for key, value in job.values.items()}
    if command.takes_transforms:
        keywords["transforms"] = list(job.transforms)
    result: Result = getattr(warpcli, command.function)(**keywords | changes)
    return result


def _attempt(job: Job, policy: Policy, warnings: list[str]) -> bool:
    """Return whether there was anything to do. Another run may have done it while this one waited."""
    with locking(job.files("output")) as token:
        record = Record(job)
        if policy.resume and record.is_current():
            warnings += record.warnings
            return False
        if name := in_the_way(job, record, policy):
            raise not_ours(name)
        guard, memo = _Guard(record, policy), vars(_worker).setdefault("memo", WorkerCache())
        with (
            memo.next_job(),
            tracking_reads() as read,
            job_context(partial_token=token, before_rename=guard, resume=policy.resume),
        ):
            # A store's reader notes only what it reads: of a reference, not the millions of chunks.
            for name in filterfalse(is_store, job.files("input")):
                note_read(name)
            call(job, overwrite=policy.resume or policy.overwrite)
        with writing(Path(job.output)):
            # A strict job has come through only harmless warnings, which must not make it stale.
            record.finish(read, guard.written, [] if job.strict else warnings)
    return True


def explained(error: Exception) -> str:
    return str(error) if isinstance(error, WarpError) else f"Unexpected {error!r}. Please report it."


def execute(job: Job, policy: Policy) -> Outcome:
    """Whatever goes wrong is the job's failure, and not its worker's."""
    started = time.perf_counter()
    with collecting_warnings() as warnings:
        try:
            done = _attempt(job, policy, warnings)
        except Exception as error:
            return Outcome("failed", time.perf_counter() - started, warnings, explained(error))
    return Outcome("done" if done else "skipped", time.perf_counter() - started, warnings)


def clean_up_after(job: Job) -> None:
    """Remove what a worker left when it died in this job. Another run that holds the output has done so."""
    if is_locked(job.output):
        with suppress(WarpError), locking(job.files("output"), wait=False):
            pass
