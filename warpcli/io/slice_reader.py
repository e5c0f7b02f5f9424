"""Read any box of a volume whose slices are stored apart: a DICOM series, or a folder of pictures."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.geometry.grid import Box, Shape
from warpcli.geometry.matrices import Array
from warpcli.io.chunk_cache import ChunkCache
from warpcli.io.read_errors import require_memory_to_decode
from warpcli.io.scratch_files import ScratchFile, scratch_shortage
from warpcli.io.stored_values import raw_bytes
from warpcli.runtime.machine import usable_cores
from warpcli.runtime.memory import Share, room_for
from warpcli.runtime.threads import run_all

# A slice that is being decoded is held compressed, as stored, and as real values.
_COPIES_IN_DECODING = 3


class SliceReader:
    def __init__(
        self,
        path: Path,
        shape: Shape,
        channels: int,
        dtype: np.dtype[Any],
        read_rows: Callable[[int, slice], Array],
        in_parts: bool,
    ) -> None:
        """`read_rows` returns some rows of a slice as `[y, x, channel]`.

        `in_parts` says that a few rows cost less than the slice. Otherwise decoded slices are kept.
        """
        self._path, self._whole, self._channels, self._dtype = path, Box((0, 0, 0), shape), channels, dtype
        self._read_rows, self._in_parts = read_rows, in_parts
        self._row_bytes = shape[0] * channels * dtype.itemsize
        self._slice_bytes, room = self._row_bytes * shape[1], room_for(Share.INPUT_CHUNKS)
        self._threads = max(1, min(usable_cores(), room // (_COPIES_IN_DECODING * self._slice_bytes)))
        self._volume, self._slices, self._lock = ChunkCache(0), ChunkCache(room), threading.Lock()
        self._decoded = set[int]()
        self._scratch: ScratchFile | None = None
        self._in_scratch = set[int]()

    def read(self, frame: int, box: Box) -> Array:
        if box == self._whole or "all" in self._volume:
            volume = self._volume.get("all", partial(self._gathered, self._whole, self._read_rows))
            block: Array = volume[box.slices]
            return block
        return self._gathered(box, self._read_rows if self._in_parts else self._kept_rows)

    def for_part(self, box: Box) -> "SliceReader":
        return self

    def _gathered(self, box: Box, read_rows: Callable[[int, slice], Array]) -> Array:
        require_memory_to_decode(
            self._path, self._whole.shape, box.size * self._channels * self._dtype.itemsize
        )
        block, (depth, rows, columns) = np.empty((*box.shape[::-1], self._channels), self._dtype), box.slices

        def fill(z: int) -> None:
            block[z - depth.start] = read_rows(z, rows)[:, columns]

        # Windows are asked for by several threads already.
        whole_slices = box.shape[:2] == self._whole.shape[:2]
        run_all(fill, range(depth.start, depth.stop), self._threads if whole_slices else 1)
        return block

    def _kept_rows(self, z: int, rows: slice) -> Array:
        if self._scratch and z in self._in_scratch and z not in self._slices:
            start, count = z * self._slice_bytes + rows.start * self._row_bytes, rows.stop - rows.start
            band = np.frombuffer(self._scratch.read(start, count * self._row_bytes), self._dtype)
            return band.reshape(count, -1, self._channels)
        return self._slices.get(z, partial(self._decode, z))[rows]

    def _decode(self, z: int) -> Array:
        """A slice that comes round a second time goes to scratch, or windows would decode it without end."""
        samples = np.ascontiguousarray(self._read_rows(z, slice(0, self._whole.shape[1])), self._dtype)
        if z in self._decoded:
            with self._lock:
                if not (self._scratch or scratch_shortage(self._slice_bytes * self._whole.shape[2])):
                    self._scratch = ScratchFile()
            if self._scratch:
                self._scratch.write(raw_bytes(samples, self._dtype), z * self._slice_bytes)
                self._in_scratch.add(z)
        self._decoded.add(z)
        return samples
