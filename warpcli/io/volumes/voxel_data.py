"""Read and write the samples of a volume: unless it says otherwise x fastest, then y, z, frames, channels."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.matrices import Array
from warpcli.io import stored_values
from warpcli.io.gzip_streams import BEST_RATIO, is_gzipped, open_stream
from warpcli.io.head_start import take_inflated
from warpcli.io.image import SLAB_BYTES, Image, Meaning, Reader
from warpcli.io.parallel_deflate import BLOCK_BYTES
from warpcli.io.read_errors import reading
from warpcli.io.scratch_files import ScratchFile, scratch_shortage
from warpcli.runtime.memory import Share, require_memory, room_for

# Ctrl-C is heard between reads.
_READ_BYTES = 1 << 25
# Room for FreeSurfer's tags: its whole colour table takes about 100 kB.
FOOTER_BYTES = 1 << 21


@dataclass(frozen=True)
class VoxelLayout:
    """The shape, type and scaling that a header gives. `shape` is (x, y[, z[, frames[, channels]]])."""

    shape: tuple[int, ...]
    stored: stored_values.DType
    scaling: stored_values.Scaling = None
    order: str = "xyztc"
    """The axes from the fastest in the file to the slowest."""
    reversed: str = ""
    """The axes that are stored from their far end."""

    @staticmethod
    def checked(
        name: str, shape: tuple[int, ...], stored: stored_values.DType, scaling: stored_values.Scaling
    ) -> "VoxelLayout":
        """Return the layout, or refuse a shape or a type that is not an image's."""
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
        return VoxelLayout(shape[:most], stored, None if colour or scaling == (1, 0) else scaling)

    @staticmethod
    def in_order(
        name: str, sizes: dict[str, int], stored: stored_values.DType, scaling: stored_values.Scaling = None
    ) -> "VoxelLayout":
        """As `checked`, from the size of each axis of `xyztc` that a file has, the fastest first."""
        count = max(map("xyztc".index, sizes)) + 1
        layout = VoxelLayout.checked(
            name, tuple(sizes.get(axis, 1) for axis in "xyztc"[:count]), stored, scaling
        )
        return replace(layout, order="".join(sizes))

    @property
    def parts(self) -> int:
        """The numbers in one stored value: 2 if it is complex, 3 or 4 if it is a colour."""
        return self.stored.itemsize // stored_values.part_type(self.stored).itemsize

    @property
    def dtype(self) -> stored_values.DType:
        return stored_values.real_type(self.stored, self.scaling)

    @property
    def frames(self) -> int:
        return math.prod(self.shape[3:4])

    @property
    def channels(self) -> int:
        return math.prod(self.shape[4:]) * self.parts

    @property
    def axes(self) -> str:
        return self._own_axes + ("c" if self.parts > 1 else "")

    @property
    def _own_axes(self) -> str:
        """Those of `xyztc` that the file has: a 2D picture with channels has neither z nor t."""
        return "".join(axis for axis in "xyztc"[: len(self.shape)] if axis in self.order)

    @property
    def frames_lie_apart(self) -> bool:
        """Whether each frame is whole before the next one starts."""
        sizes = dict(zip("xyztc", self.shape, strict=False))
        slower = self.order.partition("t")[2]
        return "t" not in self.reversed and all(sizes.get(axis, 1) == 1 for axis in slower)

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.stored.itemsize

    def arranged(self, array: Array) -> Array:
        """View samples indexed `[x, y, ...]` as `[frame, z, y, x, channel]`."""
        parts = stored_values.unpacked(array) if self.parts > 1 else array
        return stored_values.reordered(parts, self.axes, stored_values.READER_AXES)

    def from_bytes(self, raw: Array) -> Array:
        """View the stored bytes of one or more frames as `[frame, z, y, x, channel]`."""
        sizes, axes = dict(zip("xyztc", self.shape, strict=False)) | {"t": -1}, self._own_axes
        order = "".join(axis for axis in self.order if axis in axes)
        array = raw.view(self.stored).reshape([sizes[axis] for axis in order], order="F")
        array = np.flip(array, tuple(at for at, axis in enumerate(order) if axis in self.reversed))
        return self.arranged(stored_values.reordered(array, order, axes))

    def image(self, name: str, grid: Grid, reader: Reader, meaning: Meaning) -> Image:
        return Image(name, grid, self.dtype, reader, self.axes, self.frames, self.channels, meaning)


def file_reader(
    path: Path, offset: int, layout: VoxelLayout, footer: Callable[[bytes], None] | None = None
) -> Reader:
    """Return a reader of the samples at `offset`.

    If the file is gzipped, `footer` is called with the bytes after the samples once reading gets there.
    """
    with reading(path, "a volume"):
        if not is_gzipped(path):
            raw = stored_values.mapped(path, offset, np.dtype(np.uint8), (layout.bytes,), fortran=True)
            return stored_values.reader_of(str(path), layout.from_bytes(raw), layout.scaling)
        if offset + layout.bytes > path.stat().st_size * BEST_RATIO:
            raise stored_values.cut_short(path, layout.bytes)
    return GzipReader(path, layout, partial(_inflate, path, offset, layout.bytes, footer))


class GzipReader:
    """Inflates frames in order and keeps the last. Going back starts again from the top of the file."""

    def __init__(self, path: Path, layout: VoxelLayout, inflate: Callable[[int], Iterator[Array]]) -> None:
        """`inflate` yields the stored bytes from their start, in pieces of the size that it is given."""
        self._path, self._layout, self._inflate = path, layout, inflate
        # A NIfTI series of vectors, for one, has no frame until nearly all of it is read.
        self._frames_per_piece = 1 if layout.frames_lie_apart else layout.frames
        self._piece_bytes = layout.bytes // layout.frames * self._frames_per_piece
        self._lock = threading.Lock()
        self._pieces: Iterator[Array] | None = None
        self._index = -1
        self._held: Array | None = None
        self._copy: Reader | None = None
        self._keep = 0
        self._in_memory = False
        self._kept: dict[int, Array] = {}

    def keep_first(self, frames: int) -> None:
        """Hold on to the first frames once they are read, as many as there is room for."""
        layout = self._layout
        values_bytes = self._piece_bytes // layout.stored.itemsize * layout.parts * layout.dtype.itemsize
        self._keep = min(frames, room_for(Share.KEPT_FRAMES) // values_bytes)

    def unscaled(self) -> stored_values.Unscaled | None:
        if not (scaling := self._layout.scaling):
            return None
        if isinstance(self._copy, stored_values.ScaledReader):
            return self._copy.unscaled()
        layout = replace(self._layout, scaling=None)
        return stored_values.Unscaled(GzipReader(self._path, layout, self._inflate), layout.dtype, scaling)

    def never_refusing(self) -> Reader:
        """Return a reader that holds a frame of any size, if there is no room for a scratch copy."""
        if self._copy or not scratch_shortage(self._layout.bytes):
            return self
        reader = GzipReader(self._path, self._layout, self._inflate)
        reader._in_memory = True
        return reader

    def scratch_copy(self) -> Reader:
        """Inflate the whole file to scratch, once, and return a reader of that."""
        if self._in_memory:
            return self
        with self._lock:
            if self._copy is None:
                self._held = self._pieces = None
                stored = self._layout.from_bytes(self._inflate_to_scratch())
                self._copy = stored_values.reader_of(str(self._path), stored, self._layout.scaling)
            return self._copy

    def read(self, frame: int, box: Box) -> Array:
        if not 0 <= frame < self._layout.frames:
            raise IndexError(f"{self._path} has no frame {frame}")
        if self._copy or (self._piece_bytes > room_for(Share.WHOLE_INPUT) and not self._in_memory):
            return self.scratch_copy().read(frame, box)
        index, within = divmod(frame, self._frames_per_piece)
        with self._lock:
            if index in self._kept:
                return np.asarray(self._kept[index][within][box.slices])
            if self._held is None or index != self._index:
                self._held = None
                self._held = self._advance(index)
            if index < self._keep:
                self._kept[index] = self._held
            block: Array = self._held[within][box.slices]
        return block

    def read_at_once(self) -> Array | None:
        """All the frames where they were inflated, unless their values would have to be converted."""
        layout = self._layout
        if self._copy or layout.scaling or not layout.stored.isnative or not layout.frames_lie_apart:
            return None
        with reading(self._path, "a gzipped volume"):
            stored = layout.from_bytes(next(self._inflate(layout.bytes)))
            return stored_values.real_values(str(self._path), stored, None)

    def _advance(self, index: int) -> Array:
        """Inflate as far as piece `index`, and return its real values."""
        # The stream is put back only after success, so a read that failed fails again.
        pieces, self._pieces = self._pieces, None
        layout, name = self._layout, str(self._path)
        converted = layout.scaling or not layout.stored.isnative
        values_bytes = self._piece_bytes // layout.stored.itemsize * layout.parts * layout.dtype.itemsize
        require_memory(
            self._piece_bytes + (values_bytes if converted else 0),
            f"Reading {name}",
            hint="Use a machine with more memory, or gunzip the file so that it can be read in parts.",
        )
        if pieces is None or index <= self._index:
            pieces, self._index = self._inflate(self._piece_bytes), -1
        with reading(self._path, "a gzipped volume"):
            for _ in range(index - self._index - 1):
                next(pieces)
            values = stored_values.real_values(name, layout.from_bytes(next(pieces)), layout.scaling)
        self._pieces, self._index = pieces, index
        return values

    def _inflate_to_scratch(self) -> Array:
        if shortage := scratch_shortage(self._layout.bytes):
            raise InputError(
                f"{self._path} is too large for --memory, and gzip cannot be read in parts. {shortage}.",
                hint="Set TMPDIR to a larger disk, or gunzip the file.",
            )
        with closing(ScratchFile()) as scratch, reading(self._path, "a gzipped volume"):
            for piece in self._inflate(SLAB_BYTES):
                scratch.write(piece.data)
            return scratch.mapped()


def _from_head_start(
    path: Path, offset: int, size: int, footer: Callable[[bytes], None] | None, piece_bytes: int
) -> list[Array]:
    """The pieces of `_inflate`, the last first, if the file was inflated while the command started."""
    if (content := take_inflated(path)) is None or len(content) < offset + size:
        return []
    if footer:
        footer(content[offset + size : offset + size + FOOTER_BYTES])
    return np.split(np.frombuffer(content, np.uint8, size, offset), range(piece_bytes, size, piece_bytes))[
        ::-1
    ]


def _inflate(
    path: Path, offset: int, size: int, footer: Callable[[bytes], None] | None, piece_bytes: int
) -> Iterator[Array]:
    """Yield `size` bytes in pieces. The last comes only once the checksum has passed and the file is shut."""

    if pieces := _from_head_start(path, offset, size, footer, piece_bytes):
        while pieces:
            yield pieces.pop()
        return

    def next_piece(length: int) -> Array:
        piece = np.empty(length, np.uint8)
        for start in range(0, length, _READ_BYTES):
            part = piece[start : start + _READ_BYTES]
            if stream.readinto(part.data) < part.size:
                raise stored_values.cut_short(path, size)
        return piece

    with open_stream(path) as stream:
        stream.seek(offset)
        for _ in range((size - 1) // piece_bytes):
            yield next_piece(piece_bytes)
        last = [next_piece(size % piece_bytes or piece_bytes)]
        if footer:
            footer(stream.read(FOOTER_BYTES))
        while stream.read(BLOCK_BYTES):
            pass
    # Popped, so that this suspended generator does not keep the stored copy of converted values alive.
    yield last.pop()


def planar_bytes(image: Image, stored: stored_values.DType) -> Iterator[memoryview]:
    """Yield channel after channel: the first as it is made, the others from memory if they fit."""
    fits = image.channels > 1 and image.frames * image.frame_bytes <= room_for(Share.WAITING_CHANNELS)
    held = []
    for slab in image.slabs():
        yield stored_values.raw_bytes(slab[..., 0], stored)
        if fits:
            held.append(slab)
    for channel in range(1, image.channels):
        for slab in held or image.slabs():
            yield stored_values.raw_bytes(slab[..., channel], stored)
