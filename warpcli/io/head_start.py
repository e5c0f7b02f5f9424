"""Inflate a command's largest inputs on the cores that would idle while Python imports numpy and nibabel.

Nothing is judged here. A file that is broken, or changes, is left to its reader, which starts from the top.
"""

import mmap
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from isal import isal_zlib

from warpcli.runtime.input_watch import file_state
from warpcli.runtime.machine import usable_cores
from warpcli.runtime.memory import Share, room_for
from warpcli.runtime.threads import Background

_ENDINGS = (".nii.gz", ".mgz")
# An image may be a series, which is better read frame by frame if it outlasts the imports by much.
_LARGEST_IMAGE = 1 << 27
# After each read the thread must wait for the GIL, which the imports hold.
_READ_BYTES = 1 << 22

_started: dict[Path, tuple[object, Background[mmap.mmap | None]]] = {}


def _stated_size(path: Path) -> int:
    """The length that ends a gzip file, or 0. It is only a hint: that of the last member, modulo 4 GiB."""
    with suppress(OSError, ValueError):
        if path.name.lower().endswith(_ENDINGS) and path.is_file():
            with path.open("rb") as file:
                stored = file.seek(-4, os.SEEK_END)
                size = int.from_bytes(file.read(), "little")
            return size if size > stored // 2 else 0
    return 0


def _inflated(path: Path, size: int) -> mmap.mmap | None:
    with suppress(Exception), path.open("rb") as file:
        content = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
        # As numpy does for its arrays: faults on small pages add a fifth to the time.
        with suppress(AttributeError, OSError):
            content.madvise(mmap.MADV_HUGEPAGE)
        stream = isal_zlib._GzipReader(file, _READ_BYTES)
        # The read at the end verifies the checksum.
        if stream.readinto(content) == size and not stream.read(1):
            return content
    return None


def start_inflating(images: Iterable[Path], transforms: Iterable[Path], threads: int | None = None) -> None:
    """Start on as many of the files as there are spare cores, and room in the running job's budget."""
    _started.clear()
    sizes = {path: size for path in images if (size := _stated_size(path)) <= _LARGEST_IMAGE}
    sizes |= {path: _stated_size(path) for path in transforms}
    room, spare = room_for(Share.HEAD_START), min(filter(None, (threads, usable_cores()))) - 1
    for path, size in sorted(sizes.items(), key=lambda item: -item[1]):
        if 0 < size <= room and spare:
            _started[path] = file_state(os.fspath(path)), Background(partial(_inflated, path, size))
            room, spare = room - size, spare - 1


def take_inflated(path: Path) -> mmap.mmap | None:
    """Wait for a file's whole content, if that was started on. Only the first to ask gets it."""
    state, work = _started.pop(path, (None, None))
    content = work and work.result()
    return content if content and state == file_state(os.fspath(path)) else None
