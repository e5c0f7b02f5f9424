"""One writer at a time for each output, and the clearing of what a killed one left."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from warpcli.io.atomic import PARTIAL_PREFIX, writing
from warpcli.jobs.records import side_file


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


def is_claimed(output: str) -> bool:
    """Whether a job is writing this output, or was killed while it did."""
    return os.path.lexists(side_file(output, ".lock"))


def _clear(outputs: Sequence[str], token: str) -> None:
    for folder in {Path(output).parent for output in outputs}:
        for leftover in folder.glob(f"{PARTIAL_PREFIX}{token}*"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
    Path(side_file(outputs[0], ".draft")).unlink(missing_ok=True)


@contextmanager
def claiming(outputs: Sequence[str], wait: bool = True) -> Iterator[str]:
    """Hold the first output's lock. Yields the token that marks this writer's partial files."""
    path, token = Path(side_file(outputs[0], ".lock")), os.urandom(6).hex()
    with writing(Path(outputs[0])):
        descriptor = _locked(path, wait)
    try:
        with writing(Path(outputs[0])):
            if (earlier := os.read(descriptor, len(token)).decode("ascii", "ignore")).isalnum():
                _clear(outputs, earlier)
            os.lseek(descriptor, 0, os.SEEK_SET)
            os.write(descriptor, token.encode())
        yield token
    except (KeyboardInterrupt, SystemExit):
        # A signal can land in any step, that which takes a partial file away too.
        with suppress(OSError):
            _clear(outputs, token)
        raise
    finally:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)
        with suppress(OSError):
            path.parent.rmdir()
