"""The fused engine's Python side: it arranges arrays as the C++ in `kernels/` needs them, and calls it."""

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpcli.engines.dtypes import cast, sum_type
from warpcli.engines.fused import _kernels
from warpcli.engines.interface import AxisTaps, EngineMap, Gatherer, Kernel, PaddedImage, Where, block_shape
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box, Shape
from warpcli.geometry.matrices import Array
from warpcli.runtime.memory import room_for
from warpcli.runtime.threads import run_all

_COMPILED_TYPES = tuple(map(np.dtype, ("uint8", "int16", "uint16", "float32", "float64")))
_WORTH_A_THREAD = 1 << 17


def _compiled_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype in _COMPILED_TYPES else sum_type(dtype)


def _start_and_points(where: Where) -> tuple[Shape, Array | None]:
    return (where.start, None) if isinstance(where, Box) else ((0, 0, 0), where)


def _in_kernel_layout(block: Array, kernel: Kernel) -> Array:
    """Return `[..., z, y, x, channel]` as the C++ reads it: a plane for each channel, or 8-bit RGB."""
    dtype = block.dtype if kernel.copies else _compiled_type(block.dtype)
    rgb = dtype == np.uint8 and block.shape[-1] == 3 and block.strides[-2:] == (3, 1)
    adjacent = kernel.copies or rgb or block.strides[-2] == block.itemsize
    if dtype == block.dtype and adjacent and min(block.strides) >= 0:
        return block
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(block, -1, -4), dtype), -4, -1)


class _FusedScatterer:
    def __init__(self, cells: PaddedImage) -> None:
        self._cells, self._lock = cells, threading.Lock()

    def add(self, maps: Sequence[EngineMap], where: Where, values: Array) -> None:
        # Two tiles may land on one cell.
        with self._lock:
            _kernels.scatter(self._cells, maps, *_start_and_points(where), values)

    def sums(self) -> Array:
        return self._cells.block


class FusedEngine:
    name = "fused"
    device = "cpu"
    tile_size = 1 << 18
    copies_fields = False

    def __init__(self, threads: int) -> None:
        self.workers = threads

    def room(self, share: float) -> int:
        return room_for(share)

    def locate(self, maps: Sequence[EngineMap], where: Where) -> Array:
        out = np.empty((*block_shape(where), 3))
        _kernels.locate(maps, *_start_and_points(where), out)
        return out

    def load(self, padded: PaddedImage) -> Gatherer:
        block = _in_kernel_layout(padded.block, padded.kernel)
        sums = block.dtype if padded.kernel.copies else sum_type(block.dtype)
        fill = cast(padded.fill, sums)

        def gather(maps: Sequence[EngineMap], where: Where, out: Array, widths: Array | None = None) -> None:
            direct = padded.kernel.copies or out.dtype in _COMPILED_TYPES
            written = out if direct else np.empty(out.shape, sums)
            if widths is not None:
                widths = np.broadcast_to(widths, (*out.shape[:3], 3))
            _kernels.gather(padded, block, fill, maps, *_start_and_points(where), widths, written)
            if not direct:
                out[...] = cast(written, out.dtype)

        return gather

    def gather_frames(
        self,
        padded: PaddedImage,
        blocks: Array,
        moves: Array,
        shape: Shape,
        planar: bool,
        lookup: Lookup | None = None,
    ) -> Array:
        samples, frames, channels = _in_kernel_layout(blocks, padded.kernel), len(blocks), blocks.shape[4]
        fill = cast(padded.fill, samples.dtype if padded.kernel.copies else sum_type(samples.dtype))
        out = np.empty((frames, *shape[::-1], channels), samples.dtype)
        if planar:
            out = np.moveaxis(out.reshape(frames, channels, *shape[::-1]), 1, 4)

        def gather(part: slice) -> None:
            _kernels.gather_frames(padded, samples[part], fill, moves[part], lookup, out[part])

        step = max(1, _WORTH_A_THREAD // 2 // out[0].size)
        run_all(gather, [slice(start, start + step) for start in range(0, frames, step)], self.workers)
        return cast(out, blocks.dtype)

    def scatterer(self, cells: PaddedImage) -> _FusedScatterer:
        return _FusedScatterer(cells)

    def unique(self, keys: Array) -> Array:
        # `np.unique` hashes, which is many times slower than this vectorised sort.
        keys.sort()
        return np.asarray(keys[np.concatenate([[True], keys[1:] != keys[:-1]])])

    def prefilter(self, planes: Array, axis: int, reads: Array, poles: Sequence[float]) -> None:
        # As [outer, along, across]: lines that lie side by side in memory are filtered together.
        order = ((0, 2, 1), (0, 1, 2), (1, 0, 2))[axis]
        pieces: list[Array] = []
        workers = min(self.workers, 1 + planes.size // _WORTH_A_THREAD)
        for plane in planes:
            lines = plane.transpose(order)
            pieces += np.array_split(lines, workers, axis=0 if len(lines) > 1 else 2)
        run_all(lambda lines: _kernels.prefilter(lines, reads, poles), pieces, workers)

    def filter_axes(self, block: Array, passes: Sequence[AxisTaps]) -> Array:
        block = block.astype(_compiled_type(block.dtype), copy=False)
        for axis, reads, weights in passes:
            before, after = block.shape[: 2 - axis], block.shape[3 - axis :]
            rows = block.reshape(math.prod(before), -1, math.prod(after))
            if rows.strides[2] != rows.itemsize:
                rows = np.ascontiguousarray(rows)
            block = _kernels.filter_axis(rows, reads, weights).reshape(*before, -1, *after)
        return block
