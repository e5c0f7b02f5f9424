"""Read each header once in a job, and what a worker's jobs share once in that worker."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from warpcli.runtime.context import collecting_warnings, current_job, job_context, warn_again
from warpcli.runtime.file_stamps import Stamp, stamp
from warpcli.runtime.files_read import note_reads
from warpcli.runtime.input_watch import MappedFile

T = TypeVar("T")


class CachedRead(NamedTuple):
    """What was read, with the files and the warnings that every later use of it must count too."""

    value: Any
    files: dict[str, Stamp]
    warnings: list[str]
    mapped: list[MappedFile]

    @staticmethod
    def of(read: Callable[[], Any]) -> "CachedRead":
        # The stamp of a Zarr store looks at every chunk, so none is taken that nobody wants.
        job, files = current_job(), dict[str, Stamp]()
        tracked = job.files_read is not None or job.worker_cache
        mapped = job.watch.mapped if job.watch else []
        earlier = len(mapped)
        with collecting_warnings(strict=False, ignored=(), files_read=files if tracked else None) as warnings:
            return CachedRead(read(), files, warnings, mapped[earlier:])

    def is_stale(self) -> bool:
        changed = any(stamp(name) != then for name, then in self.files.items())
        return changed or any(file.lost[0] for file in self.mapped)

    def use(self) -> Any:
        note_reads(self.files)
        if watch := current_job().watch:
            watch.mapped += self.mapped
        for message in self.warnings:
            warn_again(message)
        return self.value


class WorkerCache:
    """Keeps what the last job used. So what jobs share stays, and each subject's own files go."""

    def __init__(self) -> None:
        self._last: dict[Hashable, CachedRead] = {}
        self._current: dict[Hashable, CachedRead] = {}

    @contextmanager
    def next_job(self) -> Iterator[None]:
        try:
            with job_context(worker_cache=self):
                yield
            self._last = self._current
        finally:
            # A job that failed says nothing about what is shared.
            self._last, self._current = self._last or self._current, {}

    def get(self, key: Hashable, read: Callable[[], Any]) -> CachedRead:
        kept = self._current.get(key) or self._last.get(key)
        if kept is None or kept.is_stale():
            kept = CachedRead.of(read)
        self._current[key] = kept
        return kept


def once_per_job(key: Hashable, read: Callable[[], T]) -> T:
    """Return `read()`, or what it gave earlier in this job."""
    if (cache := current_job().job_cache) is None:
        return read()
    if key not in cache:
        cache[key] = CachedRead.of(read)
    return cast(T, cache[key].use())


def cached_per_job(read: Callable[[Path], T]) -> Callable[[Path], T]:
    """Decorate a function that reads the start of a file."""
    return lambda path: once_per_job((read, path), partial(read, path))


def once_per_worker(key: Hashable, read: Callable[[], T]) -> T:
    """As `once_per_job`; but a worker also keeps it for its next job, while the files stay unchanged."""
    if (cache := current_job().worker_cache) is None:
        return once_per_job(key, read)
    return cast(T, cache.get(key, read).use())
