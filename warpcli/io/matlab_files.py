"""Read arrays of real numbers from MATLAB's files, of versions 4 to 7.3. SciPy is no dependency."""

import struct
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io.hdf5 import open_hdf5

_HEADER_BYTES = 128
_TYPES_4 = ("f8", "f4", "i4", "i2", "u2", "u1")
_TYPES_5 = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_MATRIX, _COMPRESSED = 14, 15
_NUMERIC_CLASSES = range(6, 16)


def read_arrays(path: Path, names: Collection[str], most_bytes: int) -> dict[str, Array]:
    """Return those of `names` that are arrays of numbers. A text file, or another kind, has none."""
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
        if start.startswith(b"MATLAB 7.3"):
            return _read_hdf5(path, names, most_bytes)
        # Version 4 has no signature, but starts with a number below 1060.
        if not start.startswith(b"MATLAB") and b"\0\0" not in (start[:2], start[2:4]):
            return {}
        content = start + file.read(most_bytes)
    if start.startswith(b"MATLAB"):
        arrays = _version_5(content, most_bytes)
    else:
        arrays = ((name, values) for name, values, _ in version_4_variables(content))
    return {name: array.astype(float) for name, array in arrays if name in names}


def _read_hdf5(path: Path, names: Collection[str], most_bytes: int) -> dict[str, Array]:
    with open_hdf5(path, "a MATLAB file") as file:
        held = [name for name in names if 0 < getattr(file.get(name), "nbytes", 0) <= most_bytes]
        return {name: np.asarray(file[name], float).T for name in held if file[name].dtype.kind in "fiu"}


class Variable(NamedTuple):
    """One matrix of a version 4 file. `values` are its real parts."""

    name: str
    values: Array
    is_complex: bool


def version_4_variables(content: bytes) -> Iterator[Variable]:
    """Yield them in the file's order, in which a name may come again."""
    at, order = 0, "<" if content[2:4] == b"\0\0" else ">"
    while at < len(content):
        code, rows, columns, imaginary, letters = struct.unpack_from(f"{order}5I", content, at)
        # The thousands give the byte order, the tens the type, and the units say full, text or sparse.
        if code % 1000 // 10 >= len(_TYPES_4) or code // 1000 != (order == ">"):
            raise ValueError(f"byte {at} does not start a matrix")
        name = content[at + 20 : at + 20 + letters].rstrip(b"\0").decode("latin-1")
        values = np.frombuffer(content, order + _TYPES_4[code // 10 % 10], rows * columns, at + 20 + letters)
        yield Variable(name, values.reshape(columns, rows).T, bool(imaginary))
        at += 20 + letters + values.nbytes * (2 if imaginary else 1)


def _version_5(content: bytes, most_bytes: int) -> Iterator[tuple[str, Array]]:
    order = "<" if content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    for kind, body in _elements(content[_HEADER_BYTES:], order):
        if kind == _COMPRESSED:
            kind, body = next(_elements(zlib.decompressobj().decompress(body, most_bytes), order))
        parts = _elements(body, order)
        if (
            kind == _MATRIX
            and body
            and struct.unpack_from(f"{order}I", next(parts)[1])[0] & 0xFF in _NUMERIC_CLASSES
        ):
            (_, sizes), (_, name), (stored, values) = next(parts), next(parts), next(parts)
            array = np.frombuffer(values, order + _TYPES_5[stored])
            yield name.decode("latin-1"), array.reshape(np.frombuffer(sizes, f"{order}i4"), order="F")


def _elements(content: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    """Yield each element's type and bytes."""
    at = 0
    while at < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, at)
        if short := kind >> 16:
            # Up to four bytes share the eight of their tag.
            yield kind & 0xFFFF, content[at + 4 : at + 4 + short]
            at += 8
        else:
            yield kind, content[at + 8 : at + 8 + size]
            at += 8 + size + (0 if kind == _COMPRESSED else -size % 8)
