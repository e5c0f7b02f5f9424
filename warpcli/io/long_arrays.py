"""Arrays with a row for each point: worked on in spans, and kept in a scratch file if they are long."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from warpcli.geometry.matrices import Array
from warpcli.io.memory_maps import copied_out
from warpcli.io.scratch_files import ScratchFile, scratch_shortage
from warpcli.io.stored_values import raw_bytes
from warpcli.runtime.memory import Share, room_for

# Below this, a span's overhead would outweigh its work.
_SMALLEST_BYTES = 1 << 18
# A position, with the copies that are made as it is moved.
POINT_BYTES = 192


def room_for_rows() -> int:
    return max(_SMALLEST_BYTES, room_for(Share.ROWS))


def spans(count: int, row_bytes: int = POINT_BYTES) -> Iterator[slice]:
    """Cut `count` rows into spans that fit the budget, if working on a row takes `row_bytes`."""
    step = max(1, room_for_rows() // row_bytes)
    return (slice(start, min(count, start + step)) for start in range(0, count, step))


def pieces(*arrays: Array, row_bytes: int = POINT_BYTES) -> Iterator[tuple[Array, ...]]:
    """Yield the same span of each array, in memory."""
    row_bytes = max(row_bytes, 4 * 8 * sum(math.prod(array.shape[1:]) for array in arrays))
    for span in spans(len(arrays[0]), row_bytes):
        yield tuple(copied_out(array[span]) for array in arrays)


def gathered(parts: Iterable[Array], shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
    """Lay `parts` end to end as one array. If that does not fit the budget, it is mapped and read-only."""
    size = math.prod(shape)
    needed = size * np.dtype(dtype).itemsize
    if needed > room_for_rows() and not scratch_shortage(needed):
        with closing(ScratchFile()) as scratch:
            for part in parts:
                scratch.write(raw_bytes(part, np.dtype(dtype)))
            return scratch.mapped().view(dtype).reshape(shape)
    whole, done = np.empty(size, dtype), 0
    for part in parts:
        if part.size == size:
            whole = np.ascontiguousarray(part, dtype)
        else:
            whole[done : done + part.size] = part.reshape(-1)
        done += part.size
    return whole.reshape(shape)


def as_type(array: Array, dtype: DTypeLike) -> Array:
    return (
        array if array.dtype == dtype else gathered((part for (part,) in pieces(array)), array.shape, dtype)
    )


class Tally(NamedTuple):
    rows: int
    first: int
    """The index of the first of them, or -1."""


def tally(holds: Callable[..., Array], *arrays: Array) -> Tally:
    """Count the rows for which `holds`, given a span of each array, is true."""
    count, first, done = 0, -1, 0
    for parts in pieces(*arrays):
        found = holds(*parts)
        if not count and found.any():
            first = done + int(found.argmax())
        count, done = count + int(np.count_nonzero(found)), done + len(found)
    return Tally(count, first)
