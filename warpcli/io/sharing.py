"""Whether two machines see the same files."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

Look: TypeAlias = tuple[int, int] | None
"""A size and a time in nanoseconds, or None for a file that is not there."""

SHARE = "Keep inputs and outputs on a file system that every worker mounts at the same path."

# Mounts of one file system can keep times to different precision.
_NANOSECONDS_APART = 10**9


def look(name: str, *, afresh: bool = False) -> Look:
    """NFS answers from a cache. `afresh` opens the file and its folders, which makes it ask the server."""
    for path in (*reversed(Path(name).parents), Path(name)) if afresh else ():
        with suppress(OSError):
            os.close(os.open(path, os.O_RDONLY))
    try:
        status = Path(name).stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def has_changed(name: str, before: Look) -> bool:
    """Since this machine last looked."""
    return any(look(name, afresh=afresh) != before for afresh in (False, True))


def is_seen_as(name: str, elsewhere: tuple[int, int]) -> bool:
    looks = filter(None, (look(name, afresh=afresh) for afresh in (False, True)))
    return any(size == elsewhere[0] and abs(time - elsewhere[1]) < _NANOSECONDS_APART for size, time in looks)
