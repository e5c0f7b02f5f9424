"""One writer at a time for each output, and the clearing of what a killed one left."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from warpcli.io.atomic import PARTIAL_PREFIX, writing
from warpcli.jobs.records import side_file


def _lock(descriptor: int) -> None:
    """Wait for the lock, which the system frees when its holder dies."""
    if sys.platform == "win32":
        import msvcrt

        while True:
            with suppress(OSError):
                return msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
    else:
        import fcntl

        # Some cluster file systems have no locks. Outputs there are still whole, since each is renamed.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)


def _locked(path: Path) -> int:
    while True:
        # The last holder removes the file, and its folder if that is empty.
        with suppress(FileNotFoundError):
            path.parent.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                path.parent.mkdir()
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            _lock(descriptor)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), path.stat()):
                    return descriptor
            os.close(descriptor)


def is_claimed(output: str) -> bool:
    """Whether a job is writing this output, or was killed while it did."""
    return os.path.lexists(side_file(output, ".lock"))


def _clear(outputs: Sequence[str], token: str) -> None:
    for folder in {Path(output).parent for output in outputs}:
        for leftover in folder.glob(f"{PARTIAL_PREFIX}{token}*"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
    Path(side_file(outputs[0], ".draft")).unlink(missing_ok=True)


@contextmanager
def claiming(outputs: Sequence[str]) -> Iterator[str]:
    """Hold the first output's lock. Yields the token that marks this writer's partial files."""
    path, token = Path(side_file(outputs[0], ".lock")), os.urandom(6).hex()
    with writing(Path(outputs[0])):
        descriptor = _locked(path)
    try:
        with writing(Path(outputs[0])):
            if (earlier := os.read(descriptor, len(token)).decode("ascii", "ignore")).isalnum():
                _clear(outputs, earlier)
            os.lseek(descriptor, 0, os.SEEK_SET)
            os.write(descriptor, token.encode())
        yield token
    finally:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)
        with suppress(OSError):
            path.parent.rmdir()
