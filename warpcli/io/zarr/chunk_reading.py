"""The samples of a Zarr array, decoded chunk by chunk as they are asked for."""

import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import numcodecs  # type: ignore[import-untyped]
import numpy as np
import zarr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, as_shape, show_shape
from warpcli.geometry.matrices import Array
from warpcli.io import stored_values
from warpcli.io.chunk_cache import ChunkCache, chunks_along
from warpcli.io.read_errors import damaged
from warpcli.io.scratch_files import scratch_shortage
from warpcli.io.zarr.cut_chunks import CheckedBlosc, ShardIndex, with_checked_blosc
from warpcli.io.zarr.scratch_blocks import Index, ScratchBlocks
from warpcli.runtime.context import warn
from warpcli.runtime.input_watch import reading_chunks
from warpcli.runtime.machine import usable_cores
from warpcli.runtime.memory import require_memory
from warpcli.runtime.threads import run_all

ZarrArray: TypeAlias = "zarr.Array[Any]"

# A call of zarr's costs as much as decoding this much, so smaller chunks are fetched several at once.
_LEAST_BYTES = 1 << 18
# Around a part of more small chunks than this, the neighbours that are fetched with them hardly count.
_MOST_SINGLY = 512
# How often the average block may be decoded before a scratch file is the cheaper way. Near-cubic blocks are
# decoded a few times by any job; flat ones, of which a window uses a sliver, are decoded without end.
_MOST_DECODINGS, _MOST_FLAT_DECODINGS = 8, 2
_FLAT = 8
# A frame may be read while the one before it is finished.
_SCRATCH_FILES = 2


class StrictLocalStore(LocalStore):
    """Refuses a chunk that is empty or a broken link, which zarr would read as the fill value."""

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        content = await super().get(key, prototype, byte_range)
        if content is None and os.path.lexists(self.root / key):
            raise ValueError("it is a folder, or a link to content that is not here")
        if content is not None and not len(content):
            raise ValueError("it is empty")
        return content


def _plain_decompressor(array: ZarrArray) -> Callable[[bytes], Any] | None:
    """Return the codec, if chunks are only compressed. Zarr takes twice as long, and holds the GIL."""
    metadata: Any = array.metadata.to_dict()
    if metadata["zarr_format"] == 2:
        plain = metadata["order"] == "C" and not metadata["filters"]
        name = (metadata["compressor"] or {}).get("id")
    else:
        first, *others = metadata["codecs"]
        endian = first.get("configuration", {}).get("endian")
        plain = first["name"] == "bytes" and endian != "big" and array.dtype.isnative and len(others) == 1
        name = others[0]["name"] if plain else None
    codec = {"blosc": CheckedBlosc, "zstd": numcodecs.Zstd}.get(name or "")
    return codec().decode if plain and codec else None


class ZarrReader:
    """Reads the array at `path`, whose `axes` are letters from `tczyx`. It caches `room` bytes of chunks."""

    def __init__(
        self, path: Path, array: ZarrArray, axes: str, room: int, *, joins_chunks: bool = True
    ) -> None:
        self._path, self._array, self._axes = path, with_checked_blosc(array), axes
        self._given = array
        self._shard_index, self._whole_shards = ShardIndex.of(array), set[str]()
        self._file_shape = array.shards or array.chunks
        sizes, chunk = (dict(zip(axes, shape, strict=True)) for shape in (array.shape, array.chunks))
        self._whole = Box((0, 0, 0), as_shape([sizes.get(axis, 1) for axis in "xyz"]))
        self._complex = array.dtype.kind == "c"
        self._channels = 2 if self._complex else sizes.get("c", 1)
        self._dtype = stored_values.real_type(array.dtype)
        self._frames_at_once = chunk.get("t", 1)
        self._frame_groups = -(-sizes.get("t", 1) // self._frames_at_once)
        voxel_bytes = self._frames_at_once * self._channels * self._dtype.itemsize
        self._chunk = as_shape([chunk.get(axis, 1) for axis in "xyz"])
        self._block = self._block_of(list(self._chunk), voxel_bytes, room) if joins_chunks else self._chunk
        self._decompress = _plain_decompressor(array)
        self._blocks, self._last_frame = ChunkCache(room), ChunkCache(0)
        self._counts = [-(-n // side) for n, side in zip(self._whole.shape, self._block, strict=True)][::-1]
        sides = [side for side, n in zip(self._block, self._whole.shape, strict=True) if n > 1] or [1]
        self._most_decodings = _MOST_FLAT_DECODINGS if max(sides) >= _FLAT * min(sides) else _MOST_DECODINGS
        self._lock, self._decodings, self._seen = threading.Lock(), 0, set[Index]()
        self._may_spill, self._counted_frame = True, 0
        self._room = room
        self._scratch: dict[int, ScratchBlocks] | None = None

    def _block_of(self, chunk: list[int], voxel_bytes: int, room: int) -> tuple[int, int, int]:
        """Return the shape of a block, which is decoded at once: a chunk, or a few small ones."""
        while math.prod(chunk) * voxel_bytes < min(_LEAST_BYTES, room // 128):
            if not (short := [axis for axis, n in enumerate(self._whole.shape) if chunk[axis] < n]):
                break
            chunk[min(short, key=chunk.__getitem__)] *= 2
        return as_shape(chunk)

    def for_part(self, box: Box) -> "ZarrReader":
        """Return a reader that leaves the neighbours of a few small chunks alone."""
        count = math.prod(len(list(along)) for along in map(chunks_along, box.slices, self._chunk[::-1]))
        return self if self._block == self._chunk or count > _MOST_SINGLY else self._singly

    @cached_property
    def _singly(self) -> "ZarrReader":
        return ZarrReader(self._path, self._given, self._axes, self._room, joins_chunks=False)

    def read(self, frame: int, box: Box) -> Array:
        if box == self._whole:
            return self._last_frame.get(frame, partial(self._read_frame, frame))
        return self._gathered(frame, box, threads=1, keep=True)

    def _read_frame(self, frame: int) -> Array:
        size = self._whole.size * self._channels * self._dtype.itemsize
        require_memory(size, f"Reading {self._path}", stored_values.TOO_LARGE)
        return self._gathered(frame, self._whole, usable_cores(), keep=self._frames_at_once > 1)

    def _gathered(self, frame: int, box: Box, threads: int, keep: bool) -> Array:
        out = np.empty((*box.shape[::-1], self._channels), self._dtype)
        first = frame - frame % self._frames_at_once
        if box != self._whole and (scratch := self._scratch_if_due(first)):
            scratch.fill(out, frame - first, box, partial(self._decoded, first))
            return out

        def fill(along_zyx: Sequence[tuple[int, slice, slice]]) -> None:
            index, in_block, in_box = zip(*along_zyx, strict=True)
            decode = partial(self._decoded if box == self._whole else self._decode_and_count, first, index)
            # The checks have often decoded some blocks of a frame before it is read whole.
            cached = keep or (first, index) in self._blocks
            values = self._blocks.get((first, index), decode) if cached else decode()
            out[in_box] = values[frame - first][in_block]

        run_all(fill, list(itertools.product(*map(chunks_along, box.slices, self._block[::-1]))), threads)
        return out

    def _decode_and_count(self, first: int, index: Index) -> Array:
        """Decode a block, and count how often those of the current frames are decoded again."""
        with self._lock:
            if first != self._counted_frame:
                self._counted_frame, self._decodings, self._seen = first, 0, set()
            self._decodings += 1
            self._seen.add(index)
        return self._decoded(first, index)

    def _scratch_if_due(self, first: int) -> ScratchBlocks | None:
        """Return the scratch file of the frames from `first`, once blocks keep being decoded again."""
        block = (self._frames_at_once, *self._block[::-1], self._channels)
        with self._lock:
            if self._may_spill and self._decodings > self._most_decodings * len(self._seen):
                self._may_spill = False
                size = math.prod((*block, *self._counts)) * self._dtype.itemsize
                if shortage := scratch_shortage(size * min(self._frame_groups, _SCRATCH_FILES)):
                    warn(
                        "environment",
                        f"{self._path} is decoded many times over, which is slow. {shortage}: "
                        "set TMPDIR to a larger disk, or raise --memory.",
                    )
                else:
                    self._scratch, self._blocks = {}, ChunkCache(self._room)
            if self._scratch is None:
                return None
            if first not in self._scratch:
                if len(self._scratch) == _SCRATCH_FILES:
                    del self._scratch[next(iter(self._scratch))]
                self._scratch[first] = ScratchBlocks(block, self._counts, self._dtype)
            return self._scratch[first]

    def _decoded(self, first: int, index: Sequence[int]) -> Array:
        """Return the block at a (z, y, x) index as `[frame, z, y, x, channel]`, cut at the array's ends."""
        spans = {
            a: slice(i * n, (i + 1) * n) for a, i, n in zip("zyx", index, self._block[::-1], strict=True)
        }
        spans["t"] = slice(first, first + self._frames_at_once)
        region = tuple(spans.get(axis, slice(None)) for axis in self._axes)
        require_memory(
            math.prod(self._array.chunks) * self._dtype.itemsize,
            f"A chunk of {self._path}, which is {show_shape(self._array.chunks)},",
            hint="Write the store again with smaller chunks.",
        )
        self._require_whole_shards(region)
        files = {start: self._file_at(start) for start in self._chunks_in(region)}
        try:
            with reading_chunks(self._path, files.values()):
                stored = self._region(region, files)
        except (MemoryError, InputError):
            raise
        except Exception as error:
            raise self._name_bad_chunk(region, error) from error
        if self._complex:
            # A complex array has at most a channel axis of length 1.
            stored = stored_values.unpacked(stored_values.reordered(stored, self._axes, "tzyx"))
        else:
            stored = stored_values.reordered(stored, self._axes, stored_values.READER_AXES)
        return stored_values.real_values(str(self._path), stored)

    def _require_whole_shards(self, region: Sequence[slice]) -> None:
        if self._shard_index is None:
            return
        for file in sorted(set(map(self._file_at, self._chunks_in(region))) - self._whole_shards):
            try:
                self._shard_index.require_whole(Path(file))
            except (OSError, ValueError) as error:
                raise damaged(f"The shard {file} cannot be read", error) from error
            self._whole_shards.add(file)

    def _file_at(self, position: Sequence[int]) -> str:
        """Return the file of the chunk or shard that holds a position. A `Path` is slow to make."""
        index = tuple(at // n for at, n in zip(position, self._file_shape, strict=True))
        return os.path.join(self._path, *self._array.metadata.encode_chunk_key(index).split("/"))  # noqa: PTH118

    def _region(self, region: tuple[slice, ...], files: dict[tuple[int, ...], str]) -> Array:
        """`files` are those of the region's chunks, by their first positions."""
        array = self._array
        if not self._decompress:
            return np.asarray(array[region])
        sizes, sides, dtype, corner = array.shape, array.chunks, array.dtype, next(iter(files))
        shape = [len(range(size)[span]) for size, span in zip(sizes, region, strict=True)]
        out = np.empty(shape if len(files) > 1 else 0, dtype)
        for start, file in files.items():
            try:
                with open(file, "rb", buffering=0) as stream:  # noqa: PTH123
                    chunk = np.frombuffer(self._decompress(stream.read()), dtype).reshape(sides)
            except FileNotFoundError:
                if os.path.lexists(file):
                    raise
                chunk = np.full(sides, 0 if array.fill_value is None else array.fill_value, dtype)
            chunk = chunk[tuple(slice(n - at) for n, at in zip(sizes, start, strict=True))]
            if len(files) == 1:
                return chunk
            places = zip(start, corner, sides, strict=True)
            out[tuple(slice(at - low, at - low + n) for at, low, n in places)] = chunk
        return out

    def _chunks_in(self, region: Sequence[slice]) -> Iterator[tuple[int, ...]]:
        """Return the first position of each chunk in a region, which starts where a chunk does."""
        sides = zip(self._array.shape, region, self._array.chunks, strict=True)
        return itertools.product(*(range(size)[span][::side] for size, span, side in sides))

    def _name_bad_chunk(self, region: Sequence[slice], error: Exception) -> InputError:
        """Zarr's errors do not say which chunk they come from, so each is tried alone."""
        array, culprit = self._array, f"A chunk of {self._path}"
        for start in self._chunks_in(region):
            try:
                array[tuple(slice(at, at + n) for at, n in zip(start, array.chunks, strict=True))]
            except Exception as own:
                file = self._file_at(start)
                culprit = f"The chunk at {start} in the shard {file}" if array.shards else f"The chunk {file}"
                error = own
                break
        return damaged(f"{culprit} cannot be read", error)
