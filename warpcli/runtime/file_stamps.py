"""A file's size and time, by which a later run, or another machine, tells whether it is the same file."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

Stamp: TypeAlias = tuple[int, int] | None
"""A size and a time in nanoseconds, or None for a file that is not there."""

SHARE_FILES_HINT = "Keep inputs and outputs on a file system that every worker mounts at the same path."

# Mounts of one file system can keep times to different precision.
_NANOSECONDS_APART = 10**9


def stamp(path: str | os.PathLike[str], *, deep: bool = True, afresh: bool = False) -> Stamp:
    """If `deep`, a folder's stamp is the size of all that it holds, and the time of the latest change.

    NFS answers from a cache. `afresh` opens the file and its folders, which makes it ask the server.
    """
    for place in (*reversed(Path(path).parents), Path(path)) if afresh else ():
        with suppress(OSError):
            os.close(os.open(place, os.O_RDONLY))
    try:
        status = os.stat(path)  # noqa: PTH116
        if not (deep and stat.S_ISDIR(status.st_mode)):
            return status.st_size, status.st_mtime_ns
        inner = [stamp(entry) or (0, 0) for entry in os.scandir(path) if not entry.name.startswith(".")]
    except (OSError, ValueError):
        return None
    return sum(size for size, _ in inner), max((time for _, time in inner), default=0)


def has_changed(name: str, before: Stamp) -> bool:
    """Whether a file on a shared disk has changed since this machine took the stamp `before`."""
    return any(stamp(name, deep=False, afresh=afresh) != before for afresh in (False, True))


def is_seen_as(name: str, elsewhere: tuple[int, int]) -> bool:
    """Whether this machine sees the file of which another machine took the stamp `elsewhere`."""
    stamps = filter(None, (stamp(name, deep=False, afresh=afresh) for afresh in (False, True)))
    return any(
        size == elsewhere[0] and abs(time - elsewhere[1]) < _NANOSECONDS_APART for size, time in stamps
    )
