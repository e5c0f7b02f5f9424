"""The CPU engine: compiled loops that find a row of positions and sample it at once."""

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpcli.engines import _kernels
from warpcli.engines.dtypes import cast, sum_type
from warpcli.engines.plan import AxisTaps, Gatherer, Scatterer, Source, Step, Where, block_shape
from warpcli.geometry.grid import Box, Shape
from warpcli.geometry.matrices import Array
from warpcli.threads import run_all

_COMPILED_TYPES = tuple(map(np.dtype, ("uint8", "int16", "uint16", "float32", "float64")))


def _compiled_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype in _COMPILED_TYPES else sum_type(dtype)


def _start_and_points(where: Where) -> tuple[Shape, Array | None]:
    return (where.start, None) if isinstance(where, Box) else ((0, 0, 0), where)


def _arranged(source: Source) -> Array:
    """The block as the kernels read it: neighbouring taps adjacent, in a plane or as 8-bit RGB."""
    block = source.block
    dtype = block.dtype if source.kernel.copies else _compiled_type(block.dtype)
    rgb = dtype == np.uint8 and block.shape[3] == 3 and block.strides[2:] == (3, 1)
    adjacent = source.kernel.copies or rgb or block.strides[2] == block.itemsize
    if dtype == block.dtype and adjacent and min(block.strides) >= 0:
        return block
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(block, 3, 0), dtype), 0, 3)


class _Cells:
    def __init__(self, cells: Source) -> None:
        self._cells, self._lock = cells, threading.Lock()

    def add(self, steps: Sequence[Step], where: Where, values: Array) -> None:
        # Two tiles may land on one cell.
        with self._lock:
            _kernels.scatter(self._cells, steps, *_start_and_points(where), values)

    def sums(self) -> Array:
        return self._cells.block


class FusedEngine:
    name = "fused"
    device = "cpu"
    tile_size = 1 << 18

    def __init__(self, threads: int) -> None:
        self.workers = threads

    def locate(self, steps: Sequence[Step], where: Where) -> Array:
        out = np.empty((*block_shape(where), 3))
        _kernels.locate(steps, *_start_and_points(where), out)
        return out

    def load(self, source: Source) -> Gatherer:
        block = _arranged(source)
        sums = block.dtype if source.kernel.copies else sum_type(block.dtype)
        fill = cast(source.fill, sums)

        def gather(steps: Sequence[Step], where: Where, out: Array, widths: Array | None = None) -> None:
            direct = source.kernel.copies or out.dtype in _COMPILED_TYPES
            target = out if direct else np.empty(out.shape, sums)
            if widths is not None:
                widths = np.broadcast_to(widths, (*out.shape[:3], 3))
            _kernels.gather(source, block, fill, steps, *_start_and_points(where), widths, target)
            if not direct:
                out[...] = cast(target, out.dtype)

        return gather

    def scatterer(self, cells: Source) -> Scatterer:
        return _Cells(cells)

    def unique(self, keys: Array) -> Array:
        # `np.unique` hashes, which is many times slower than this vectorised sort.
        keys.sort()
        return np.asarray(keys[np.concatenate([[True], keys[1:] != keys[:-1]])])

    def prefilter(self, planes: Array, axis: int, reads: Array, poles: Sequence[float]) -> None:
        # As [outer, along, across]: lines that lie side by side in memory are filtered together.
        order = ((0, 2, 1), (0, 1, 2), (1, 0, 2))[axis]
        pieces: list[Array] = []
        for plane in planes:
            lines = plane.transpose(order)
            pieces += np.array_split(lines, self.workers, axis=0 if len(lines) > 1 else 2)
        run_all(lambda lines: _kernels.prefilter(lines, reads, poles), pieces, self.workers)

    def filter_axes(self, block: Array, passes: Sequence[AxisTaps]) -> Array:
        block = block.astype(_compiled_type(block.dtype), copy=False)
        for axis, reads, weights in passes:
            before, after = block.shape[: 2 - axis], block.shape[3 - axis :]
            rows = block.reshape(math.prod(before), -1, math.prod(after))
            if rows.strides[2] != rows.itemsize:
                rows = np.ascontiguousarray(rows)
            block = _kernels.filter_axis(rows, reads, weights).reshape(*before, -1, *after)
        return block
