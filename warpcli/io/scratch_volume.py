"""A volume in a scratch file, whose blocks can be read, written and added to in any order."""

import math
import threading
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from warpcli.geometry.grid import Box, Shape, as_shape
from warpcli.geometry.matrices import Array
from warpcli.io.scratch_files import ScratchFile

_SIDE = 16


class ScratchVolume:
    """`[z, y, x, channel]` samples that start as zeros. Several threads may use it.

    The file holds narrow columns along z, so that a cube, a slab and a bundle of lines along any axis are all
    a few long runs of it. It is not mapped, as the pages would count as the process's memory.
    """

    def __init__(self, shape: Shape, channels: int, dtype: np.dtype[Any]) -> None:
        nx, ny, self._depth = shape
        self._dtype, self._lock = dtype, threading.Lock()
        self._layer = (min(_SIDE, ny), min(_SIDE, nx), channels)
        self._layer_bytes = math.prod(self._layer) * dtype.itemsize
        self._across = -(-nx // _SIDE)
        self._file = ScratchFile(-(-ny // _SIDE) * self._across * self._depth * self._layer_bytes)

    def read(self, box: Box) -> Array:
        outer = self._whole_columns(box)
        return self._load(outer)[box.within(outer).slices]

    def write(self, box: Box, block: Array, *, add: bool = False) -> None:
        outer = self._whole_columns(box)
        with self._lock:
            if add or outer != box:
                around = self._load(outer)
                inner = around[box.within(outer).slices]
                inner[...] = inner + block if add else block
                block = around
            rows, across, depth, height, width, channels = self._columns_shape(outer)
            columns = block.reshape(depth, rows, height, across, width, channels).transpose(1, 3, 0, 2, 4, 5)
            for offset, run in self._runs(outer, np.ascontiguousarray(columns, self._dtype)):
                self._file.write(run.data, offset)

    def _whole_columns(self, box: Box) -> Box:
        sides = (self._layer[1], self._layer[0], 1)
        start = [at - at % side for at, side in zip(box.start, sides, strict=True)]
        sizes = [n + at % side + -(at + n) % side for at, n, side in zip(*box, sides, strict=True)]
        return Box(as_shape(start), as_shape(sizes))

    def _columns_shape(self, outer: Box) -> tuple[int, ...]:
        nx, ny, nz = outer.shape
        return ny // self._layer[0], nx // self._layer[1], nz, *self._layer

    def _runs(self, outer: Box, columns: Array) -> Iterator[tuple[int, Array]]:
        """Yield the bytes of `columns` that lie together in the file, each with its offset there."""
        x, y, z = outer.start
        # Neighbouring columns of the full depth follow each other.
        count = 1 if outer.shape[2] == self._depth else columns.shape[1]
        for row, runs in enumerate(columns.reshape(len(columns), count, -1).view(np.uint8), y // _SIDE):
            for column, run in enumerate(runs, row * self._across + x // _SIDE):
                yield (column * self._depth + z) * self._layer_bytes, run

    def _load(self, outer: Box) -> Array:
        columns = np.empty(self._columns_shape(outer), self._dtype)
        for offset, run in self._runs(outer, columns):
            run.data[:] = self._file.read(offset, len(run))
        return columns.transpose(2, 0, 3, 1, 4, 5).reshape(*outer.shape[::-1], -1)


class MemoryVolume:
    """The same in memory, for a volume that fits there."""

    def __init__(self, shape: Shape, channels: int, dtype: np.dtype[Any]) -> None:
        self._array = np.zeros((*shape[::-1], channels), dtype)

    def read(self, box: Box) -> Array:
        return self._array[box.slices]

    def write(self, box: Box, block: Array) -> None:
        self._array[box.slices] = block


Volume: TypeAlias = ScratchVolume | MemoryVolume
