"""Which files a job has read, and what a worker keeps of them for its next job."""

import os
import stat
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias, TypeVar

from warpcli.errors import collecting_warnings, warn

T = TypeVar("T")
Stamp: TypeAlias = tuple[int, int] | None
"""A size and a time in nanoseconds, or None for a file that is not there."""

_read: ContextVar[dict[str, Stamp] | None] = ContextVar("files read", default=None)


def stamp(path: str | os.PathLike[str]) -> Stamp:
    """A folder's is the size of all that it holds, and the time of its latest change."""
    try:
        status = os.stat(path)  # noqa: PTH116
        if not stat.S_ISDIR(status.st_mode):
            return status.st_size, status.st_mtime_ns
        inner = [stamp(entry) or (0, 0) for entry in os.scandir(path) if not entry.name.startswith(".")]
    except (OSError, ValueError):
        return None
    return sum(size for size, _ in inner), max((time for _, time in inner), default=0)


def note_read(path: str | os.PathLike[str]) -> None:
    """Call this before reading, so that a file that changes meanwhile counts as changed."""
    if (read := _read.get()) is not None and (name := os.fspath(path)) not in read:
        read[name] = stamp(name)


@contextmanager
def tracking_reads() -> Iterator[dict[str, Stamp]]:
    """What is read in the block also counts for any block around it."""
    read: dict[str, Stamp] = {}
    token = _read.set(read)
    try:
        yield read
    finally:
        _read.reset(token)
        if (outer := _read.get()) is not None:
            outer.update(read | outer)


class _Kept(NamedTuple):
    value: Any
    read: dict[str, Stamp]
    warnings: list[str]


class Memo:
    """Keeps what the last job used. What jobs share so stays, and each subject's own files go."""

    def __init__(self) -> None:
        self.last: dict[Hashable, _Kept] = {}
        self.current: dict[Hashable, _Kept] = {}

    @contextmanager
    def next_job(self) -> Iterator[None]:
        token = _memo.set(self)
        try:
            yield
            self.last = self.current
        finally:
            _memo.reset(token)
            # A job that failed says nothing about what is shared.
            self.last, self.current = self.last or self.current, {}


_memo: ContextVar[Memo | None] = ContextVar("memo", default=None)


def remembered(key: Hashable, read: Callable[[], T]) -> T:
    """Return `read()`; in a worker, what it gave before, if the files behind that have not changed."""
    if (memo := _memo.get()) is None:
        return read()
    kept = memo.current.get(key) or memo.last.get(key)
    if kept is None or any(stamp(name) != then for name, then in kept.read.items()):
        with tracking_reads() as files, collecting_warnings() as warnings:
            kept = _Kept(read(), files, warnings)
    memo.current[key] = kept
    if (job_read := _read.get()) is not None:
        job_read.update(kept.read | job_read)
    for message in kept.warnings:
        warn(message)
    value: T = kept.value
    return value
