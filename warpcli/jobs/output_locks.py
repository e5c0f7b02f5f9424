"""Lock an output while it is written, and remove the partial files that a killed writer left."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from warpcli.io.atomic_writes import writing
from warpcli.io.lock_files import holding
from warpcli.io.partial_files import PARTIAL_PREFIX
from warpcli.jobs.resume_records import side_file
from warpcli.runtime.context import job_context


def is_locked(output: str) -> bool:
    """Whether a job is writing this output, or was killed while it did."""
    return os.path.lexists(side_file(output, ".lock"))


def _clear(outputs: Sequence[str], token: str) -> None:
    for folder in {Path(output).parent for output in outputs}:
        for leftover in folder.glob(f"{PARTIAL_PREFIX}{token}*"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
    Path(side_file(outputs[0], ".draft")).unlink(missing_ok=True)


@contextmanager
def locking(outputs: Sequence[str], wait: bool = True) -> Iterator[None]:
    """Hold the first output's lock.

    The lock file holds a token that is also in the names of the block's partial files, so whoever takes the
    lock next can remove them.
    """
    path, token = Path(side_file(outputs[0], ".lock")), os.urandom(6).hex()
    with ExitStack() as stack:
        with writing(Path(outputs[0])):
            descriptor = stack.enter_context(holding(path, wait))
        try:
            with writing(Path(outputs[0])):
                if (earlier := os.read(descriptor, len(token)).decode("ascii", "ignore")).isalnum():
                    _clear(outputs, earlier)
                os.lseek(descriptor, 0, os.SEEK_SET)
                os.write(descriptor, token.encode())
            with job_context(partial_token=token):
                yield
        except (KeyboardInterrupt, SystemExit):
            # The signal may have interrupted the very code that removes a partial file.
            with suppress(OSError):
                _clear(outputs, token)
            raise
