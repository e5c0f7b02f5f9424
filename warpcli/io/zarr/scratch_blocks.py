"""Keep the decoded blocks of a Zarr array in a scratch file, when the cache is too small for a window's."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.chunk_cache import ChunkCache, chunks_along
from warpcli.io.memory_maps import copied_out
from warpcli.io.scratch_files import ScratchFile
from warpcli.io.stored_values import raw_bytes

Index = tuple[int, ...]

# The stretch of the file that one copy touches, all of which counts as the process's memory meanwhile.
_MAPPED_BYTES = 1 << 21


class ScratchBlocks:
    """Has a place for each block of the frames that are stored together, and fills it when first wanted.

    Blocks follow each other along their thinnest axis, so that a window through many slices is one view.
    `block` is their shape as `[frame, z, y, x, channel]`, and `counts` their number along (z, y, x).
    """

    def __init__(self, block: Sequence[int], counts: Sequence[int], dtype: np.dtype[Any]) -> None:
        self._block, self._dtype = tuple(block), dtype
        self._thin = min(range(3), key=lambda axis: (counts[axis] == 1, block[1 + axis]))
        self._across = [axis for axis in range(3) if axis != self._thin]
        self._counts = [counts[axis] for axis in (*self._across, self._thin)]
        self._block_bytes = math.prod(block) * dtype.itemsize
        self._held, self._coming = np.zeros(counts, bool), ChunkCache(0)
        self._file = ScratchFile(self._held.size * self._block_bytes)
        others = [side for axis, side in enumerate(block) if axis != 1 + self._thin]
        piles = self._file.mapped().view(dtype).reshape(*self._counts[:2], -1, *others)
        self._piles = np.moveaxis(piles, 2, 3 + self._thin)
        """`[pile, pile, frame, z, y, x, channel]`, where a pile runs the whole length of the thin axis."""

    def fill(self, out: Array, frame: int, box: Box, decode: Callable[[Index], Array]) -> None:
        """Copy a box of one of the frames. `decode` gives the block at a (z, y, x) index."""
        spans, sides = box.slices, self._block[1:4]
        met = tuple(slice(s.start // n, -(-s.stop // n)) for s, n in zip(spans, sides, strict=True))
        for index in map(tuple, (np.argwhere(~self._held[met]) + [span.start for span in met]).tolist()):
            if not self._held[index]:
                self._coming.get(index, partial(self._add, index, decode))
        for cuts in itertools.product(*(chunks_along(spans[axis], sides[axis]) for axis in self._across)):
            pile, in_pile, in_box = map(list, zip(*cuts, strict=True))
            in_pile.insert(self._thin, spans[self._thin])
            in_box.insert(self._thin, slice(None))
            view, place = (
                a.swapaxes(0, self._thin) for a in (self._piles[*pile, frame, *in_pile], out[*in_box])
            )
            step = max(1, _MAPPED_BYTES // view.strides[0])
            for start in range(0, len(view), step):
                place[start : start + step] = copied_out(view[start : start + step])

    def _add(self, index: Index, decode: Callable[[Index], Array]) -> Array:
        # Another thread may have added it since this one looked.
        if not self._held[index]:
            values = decode(index)
            if values.shape != self._block:
                values = np.pad(values, [(0, gap) for gap in np.subtract(self._block, values.shape)])
            place = np.ravel_multi_index([index[axis] for axis in (*self._across, self._thin)], self._counts)
            data = raw_bytes(np.moveaxis(values, 1 + self._thin, 0), self._dtype)
            self._file.write(data, int(place) * self._block_bytes)
            self._held[index] = True
        # `_coming` only makes threads wait for each other; the samples are in the file.
        return np.empty(1)
