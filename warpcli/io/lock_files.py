"""Lock files that keep two runs from writing the same output. Each is deleted when it is released."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def _lock(descriptor: int, wait: bool) -> bool:
    """Take the lock, which the system frees when its holder dies."""
    if sys.platform == "win32":
        import msvcrt

        while True:
            with suppress(OSError):
                msvcrt.locking(descriptor, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
                return True
            if not wait:
                return False
    else:
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            # Some cluster file systems have no locks. Outputs there are still whole, since each is renamed.
            return not isinstance(error, BlockingIOError)
        return True


def _locked(path: Path, wait: bool) -> int:
    """Create and lock the file, and return its descriptor. Try again if its last holder deletes it."""
    path.parent.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with suppress(FileExistsError):
            path.parent.mkdir()
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except FileNotFoundError:
            # The last holder removes the file, and its folder if that is empty.
            if path.parent.is_symlink():
                raise
            continue
        taken = _lock(descriptor, wait)
        with suppress(FileNotFoundError):
            if taken and os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)
        if not taken:
            raise BlockingIOError(errno.EAGAIN, "another run is writing it")


@contextmanager
def holding(path: Path, wait: bool) -> Iterator[int]:
    """Hold the lock and yield its descriptor. Without `wait`, raise `BlockingIOError` if it is taken."""
    descriptor = _locked(path, wait)
    try:
        yield descriptor
    finally:
        # Windows deletes no file that is open, so there it is safe to close first. Elsewhere the next holder
        # could then lose its file.
        if sys.platform == "win32":
            os.close(descriptor)
        with suppress(OSError):
            path.unlink()
        if sys.platform != "win32":
            os.close(descriptor)
        with suppress(OSError):
            path.parent.rmdir()


def is_held(path: Path) -> bool:
    """Whether a lock is taken, by this process or another. Never, on a file system without locks."""
    with path.open("r+b") as file:
        return not _lock(file.fileno(), wait=False)
