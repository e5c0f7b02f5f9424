"""Open HDF5 so that a damaged file is refused. Left alone, the library may hang or crash on its strings."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from warpcli.geometry.matrices import Array
from warpcli.io.image import SLAB_BYTES
from warpcli.io.memory_maps import copied_out
from warpcli.io.read_errors import reading

_HEAP_MARK = b"GCOL\x01\0\0\0"
_HEAP_HEADER, _OBJECT_HEADER = struct.Struct("<8xQ"), struct.Struct("<H6xQ")


def is_hdf5(start: bytes) -> bool:
    return start.startswith(b"\x89HDF\r\n\x1a\n")


@contextmanager
def open_hdf5(path: Path, what: str) -> Iterator[Any]:
    """Yield the `h5py.File`. Whatever goes wrong in the block becomes a refusal, as in `reading`."""
    with reading(path, what), reopen_hdf5(path) as file:
        with path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as content:
            at = content.find(_HEAP_MARK)
            while at >= 0:
                at = content.find(_HEAP_MARK, _end_of_heap(content, at))
        yield file


@contextmanager
def reopen_hdf5(path: Path) -> Iterator[Any]:
    """Yield the `h5py.File` of a file that `open_hdf5` has checked."""
    import h5py

    # Given a name, HDF5 locks the file even to read it, which fails on many clusters. Told not to, it
    # refuses a file that the caller has open with a lock.
    with path.open("rb") as raw, h5py.File(raw, "r") as file:
        yield file


def create_hdf5(path: Path) -> Any:
    """Return a new `h5py.File`. It needs no lock, since nothing reads it before it is renamed."""
    import h5py

    return h5py.File(path, "w", locking=False)


def _end_of_heap(content: mmap.mmap, start: int) -> int:
    """Walk a heap of strings as the library will; it never gets past an object that takes no room."""
    at, end = start + _HEAP_HEADER.size, start + _HEAP_HEADER.unpack_from(content, start)[0]
    while at + _OBJECT_HEADER.size <= end <= len(content):
        index, size = _OBJECT_HEADER.unpack_from(content, at)
        # Object 0 is the free space, whose size counts its header. The others are padded to 8 bytes.
        room = _OBJECT_HEADER.size + size + -size % 8 if index else size
        if not _OBJECT_HEADER.size <= room <= end - at:
            raise ValueError(f"its strings are damaged at byte {at}")
        at += room
    return at


def is_plain(stored: Any) -> bool:
    """Whether a dataset or an attribute's id holds numbers or text. Reading another type can crash."""
    import h5py

    return stored.dtype.kind in "fiub" or h5py.check_string_dtype(stored.dtype) is not None


def attribute(node: Any, key: str) -> Any:
    """A group's attribute; None if it is missing, or is neither numbers nor text."""
    return node.attrs[key] if key in node.attrs and is_plain(node.attrs.get_id(key)) else None


def write_dataset(group: Any, name: str, array: Array) -> None:
    """Write an array a part at a time, so that one that is mapped from a file is never all in memory."""
    dataset = group.create_dataset(name, array.shape, array.dtype)
    step = max(1, SLAB_BYTES // array[0].nbytes)
    for start in range(0, len(array), step):
        dataset[start : start + step] = copied_out(array[start : start + step])
