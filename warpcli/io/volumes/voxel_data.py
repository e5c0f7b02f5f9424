"""The samples of a NIfTI or MGH file, which lie x fastest, then y, z, frames and channels."""

import math
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io import stored_values
from warpcli.io.atomic_writes import writing
from warpcli.io.gzip_streams import BEST_RATIO, is_gzipped, open_stream, read_to_end
from warpcli.io.image import SLAB_BYTES, Image, Reader
from warpcli.io.read_errors import reading
from warpcli.runtime.memory import Share, require_memory, room_for, show_size

# Ctrl-C is heard between reads.
_READ_BYTES = 1 << 25
_FOOTER_BYTES = 1 << 10


@dataclass(frozen=True)
class Layout:
    """What a header says of its samples. `shape` is (x, y[, z[, frames[, channels]]])."""

    shape: tuple[int, ...]
    stored: stored_values.DType
    scaling: stored_values.Scaling = None

    @staticmethod
    def checked(
        name: str, shape: tuple[int, ...], stored: stored_values.DType, scaling: stored_values.Scaling
    ) -> "Layout":
        colour = stored.names in (tuple("RGB"), tuple("RGBA")) and stored.itemsize == len(stored.names or ())
        if not colour:
            stored_values.require_numbers(name, stored)
        # Colours and complex parts take the place of the fifth axis.
        most = 4 if colour or stored.kind == "c" else 5
        if len(shape) < 2 or min(shape) < 1 or math.prod(shape[most:]) > 1:
            raise InputError(
                f"{name} has shape {shape}, which is not that of an image.",
                hint="Give two or three axes of space, then at most frames and channels.",
            )
        # The standard exempts colours from scaling.
        return Layout(shape[:most], stored, None if colour or scaling == (1, 0) else scaling)

    @property
    def _one_voxel(self) -> Array:
        return stored_values.unpacked(np.empty((), self.stored))

    @property
    def dtype(self) -> stored_values.DType:
        return stored_values.real_type(self._one_voxel.dtype, self.scaling)

    @property
    def frames(self) -> int:
        return math.prod(self.shape[3:4])

    @property
    def channels(self) -> int:
        return math.prod(self.shape[4:]) * self._one_voxel.size

    @property
    def axes(self) -> str:
        return "xyztc"[: len(self.shape)] + ("c" if self._one_voxel.size > 1 else "")

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.stored.itemsize

    def arranged(self, array: Array) -> Array:
        """View samples indexed `[x, y, ...]` as `[frame, z, y, x, channel]`."""
        parts = stored_values.unpacked(array) if self._one_voxel.size > 1 else array
        return stored_values.reordered(parts, self.axes, stored_values.READER_AXES)


def file_reader(
    path: Path, offset: int, layout: Layout, footer: Callable[[bytes], None] | None = None
) -> Reader:
    """Serve the samples at `offset`. A gzipped file gives `footer` what follows them, once it gets there."""
    with reading(path, "a volume"):
        if not is_gzipped(path):
            array = stored_values.mapped(path, offset, layout.stored, layout.shape, fortran=True)
            return stored_values.reader_of(str(path), layout.arranged(array), layout.scaling)
        if offset + layout.bytes > path.stat().st_size * BEST_RATIO:
            raise stored_values.cut_short(path, layout.bytes)
    return GzipReader(path, offset, layout, footer)


class GzipReader:
    """Inflates frames in order and keeps the last. Going back starts again from the top of the file."""

    def __init__(
        self, path: Path, offset: int, layout: Layout, footer: Callable[[bytes], None] | None
    ) -> None:
        self._path, self._offset, self._layout, self._footer = path, offset, layout, footer
        # Channels lie outside frames, so a series of vectors has no frame until nearly all of it is read.
        self._run = layout.frames if math.prod(layout.shape[4:]) > 1 else 1
        self._lock = threading.Lock()
        self._runs: Iterator[Array] | None = None
        self._index = -1
        self._held: Array | None = None
        self._unpacked: Reader | None = None
        self._run_bytes = layout.bytes // layout.frames * self._run

    def unpacked(self) -> Reader:
        """A scratch copy, which has no name and so cannot be left behind."""
        with self._lock:
            if self._unpacked is None:
                self._held = self._runs = None
                array = _scratch_copy(self._path, self._offset, self._layout, self._footer)
                self._unpacked = stored_values.reader_of(
                    str(self._path), self._layout.arranged(array), self._layout.scaling
                )
            return self._unpacked

    def read(self, frame: int, box: Box) -> Array:
        if not 0 <= frame < self._layout.frames:
            raise IndexError(f"{self._path} has no frame {frame}")
        if self._unpacked or self._run_bytes > room_for(Share.WHOLE_INPUT):
            return self.unpacked().read(frame, box)
        index, within = divmod(frame, self._run)
        with self._lock:
            if self._held is None or index != self._index:
                self._held = None
                self._held = self._advance(index)
            block: Array = self._held[within][box.slices]
        return block

    def _advance(self, index: int) -> Array:
        # The stream is put back only after success, so a read that failed fails again.
        runs, self._runs = self._runs, None
        layout, name = self._layout, str(self._path)
        converted = layout.scaling or not layout.stored.isnative
        copy_bytes = math.prod(layout.shape[:3]) * self._run * layout.channels * layout.dtype.itemsize
        require_memory(
            self._run_bytes + (copy_bytes if converted else 0),
            f"Reading {name}",
            hint="Use a machine with more memory, or gunzip the file so that it can be read in parts.",
        )
        if runs is None or index <= self._index:
            runs, self._index = _inflate(self._path, self._offset, layout, self._run, self._footer), -1
        with reading(self._path, "a gzipped volume"):
            for _ in range(index - self._index - 1):
                next(runs)
            values = stored_values.real_values(name, layout.arranged(next(runs)), layout.scaling)
        self._runs, self._index = runs, index
        return values


def _scratch_copy(path: Path, offset: int, layout: Layout, footer: Callable[[bytes], None] | None) -> Array:
    folder = tempfile.gettempdir()
    if layout.bytes > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{path} is too large for --memory, and gzip cannot be read in parts. A scratch copy needs "
            f"{show_size(layout.bytes)}, but {folder} has {show_size(free)}.",
            hint="Set TMPDIR to a larger disk, or gunzip the file.",
        )
    with writing(Path(folder)), tempfile.TemporaryFile() as scratch:
        for part in _inflated_parts(path, offset, layout, footer):
            scratch.write(part)
        scratch.flush()
        return np.asarray(np.memmap(scratch, layout.stored, "r", 0, layout.shape, "F"))


def _inflated_parts(
    path: Path, offset: int, layout: Layout, footer: Callable[[bytes], None] | None
) -> Iterator[bytes]:
    with reading(path, "a gzipped volume"), open_stream(path) as stream:
        stream.seek(offset)
        for start in range(0, layout.bytes, SLAB_BYTES):
            if len(part := stream.read(wanted := min(SLAB_BYTES, layout.bytes - start))) < wanted:
                raise stored_values.cut_short(path, layout.bytes)
            yield part
        if footer:
            footer(stream.read(_FOOTER_BYTES))
        read_to_end(stream)


def _inflate(
    path: Path, offset: int, layout: Layout, run: int, footer: Callable[[bytes], None] | None
) -> Iterator[Array]:
    """Yield `run` frames at a time. The last come only once the checksum has passed and the file is shut."""
    shape = tuple(run if axis == 3 else size for axis, size in enumerate(layout.shape))

    def next_run() -> Array:
        raw = np.empty(math.prod(shape) * layout.stored.itemsize, np.uint8)
        for start in range(0, raw.size, _READ_BYTES):
            part = raw[start : start + _READ_BYTES]
            if stream.readinto(part.data) < part.size:
                raise stored_values.cut_short(path, layout.bytes)
        return raw.view(layout.stored).reshape(shape, order="F")

    with open_stream(path) as stream:
        stream.seek(offset)
        for _ in range(layout.frames // run - 1):
            yield next_run()
        last = [next_run()]
        if footer:
            footer(stream.read(_FOOTER_BYTES))
        read_to_end(stream)
    # Popped, so that this suspended generator does not keep the stored copy of converted values alive.
    yield last.pop()


def interleaved_bytes(image: Image, stored: stored_values.DType) -> Iterator[memoryview]:
    return (stored_values.raw_bytes(slab, stored) for slab in image.slabs())


def planar_bytes(image: Image, stored: stored_values.DType) -> Iterator[memoryview]:
    """Yield channel after channel: the first as it is made, the others from memory if they fit."""
    fits, held = (
        image.channels > 1 and image.frames * image.frame_bytes <= room_for(Share.WAITING_CHANNELS),
        [],
    )
    for slab in image.slabs():
        yield stored_values.raw_bytes(slab[..., 0], stored)
        if fits:
            held.append(slab)
    for channel in range(1, image.channels):
        for slab in held or image.slabs():
            yield stored_values.raw_bytes(slab[..., channel], stored)
