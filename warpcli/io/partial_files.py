"""Name the hidden file in which an output is written, and remove those that killed runs have left.

While a run writes, it holds a lock that is named after its partial file, in a hidden folder that only the
writers of that output use. The system frees the lock of a run that dies, which tells it from a live one.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from warpcli.io.file_names import header_of
from warpcli.io.lock_files import holding, is_held
from warpcli.runtime.context import current_job

PARTIAL_PREFIX = ".warpcli-partial-"
_LONGEST_NAME = 200


def short_name(name: str) -> str:
    """Return a file's name, or its digest if that leaves no room for a prefix or a suffix."""
    if len(encoded := os.fsencode(name)) <= _LONGEST_NAME:
        return name
    # Few names are so long, and loading OpenSSL would slow every command.
    import hashlib

    return hashlib.sha256(encoded).hexdigest()


def _locks_of(path: Path) -> Path:
    """A folder of its own saves listing the output's, which may hold a hundred thousand files."""
    return path.with_name(f".warpcli-writers-{zlib.crc32(os.fsencode(header_of(path.name))):08x}")


def _remove_stale(own: Path) -> None:
    others = [lock for lock in own.parent.iterdir() if lock != own]
    # On a file system without locks, even this run's own seems free.
    for lock in others if others and is_held(own) else ():
        with suppress(OSError), holding(lock, wait=False):
            (own.parent.parent / f"{PARTIAL_PREFIX}{lock.name}").unlink(missing_ok=True)


@contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """Yield a new hidden name beside `path`, with its extensions. What is left under it is removed."""
    token = current_job().partial_token
    name = f"{token}{os.urandom(6).hex()}-{path.name[-40:]}"
    partial, lock = path.with_name(PARTIAL_PREFIX + name), _locks_of(path) / name
    with ExitStack() as stack:
        # Tidying up is no reason to fail, as it would among the leftovers of another user.
        with suppress(OSError):
            # A batch's job, which has a token, holds a lock already, and the next batch tidies up after it.
            if not token or os.path.lexists(lock.parent):
                stack.enter_context(holding(lock, wait=True))
                _remove_stale(lock)
        try:
            yield partial
        finally:
            with suppress(OSError):
                partial.unlink()
