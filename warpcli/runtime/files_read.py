"""Note which files a job reads, for its resume record and for the watch on its inputs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from warpcli.runtime.context import current_job, job_context
from warpcli.runtime.file_stamps import Stamp, stamp


def note_read(path: str | os.PathLike[str]) -> None:
    """Call this before reading, so that a file that changes meanwhile counts as changed."""
    if watch := current_job().watch:
        watch.add(os.fspath(path))
    if (read := current_job().files_read) is not None and (name := os.fspath(path)) not in read:
        read[name] = stamp(name)


def note_reads(files: Mapping[str, Stamp]) -> None:
    if watch := current_job().watch:
        for name in files:
            watch.add(name)
    if (read := current_job().files_read) is not None:
        read.update({**files, **read})


@contextmanager
def tracking_reads() -> Iterator[dict[str, Stamp]]:
    """Yield the files that the block reads. They also count for any block around it."""
    read: dict[str, Stamp] = {}
    try:
        with job_context(files_read=read):
            yield read
    finally:
        note_reads(read)
