"""The `Image` record that every family of files gives, and the options for reading and writing one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid, as_shape
from warpcli.geometry.matrices import Array, affine
from warpcli.io.acquisition import Acquisition
from warpcli.io.extras import Extras

# Small enough that one slab is compressed while the next is made, large enough to keep every core busy.
SLAB_BYTES = 1 << 22


def row_bands(shape: Sequence[int], rows: int) -> Iterable[Box]:
    """Cut an (x, y, z) shape into boxes of at most `rows` whole rows, but at least one, in a file's order."""
    nx, ny, nz = shape
    return Box((0, 0, 0), (nx, ny, nz)).tiles((nx, max(1, rows), max(1, rows // ny)))


class Reader(Protocol):
    """The source of an image's samples: a file, an array, or a warp that is computed as it is read."""

    def read(self, frame: int, box: Box) -> Array:
        """Return real values in native byte order as `[z, y, x, channel]`, with any strides.

        The caller must not write to them. Reading frames in rising order is the cheap way.
        """


@runtime_checkable
class SequentialReader(Protocol):
    """A reader of a file that can only be read from its start, such as a gzipped one."""

    def scratch_copy(self) -> Reader: ...

    def never_refusing(self) -> Reader: ...

    def keep_first(self, frames: int) -> None: ...


@runtime_checkable
class ChunkedReader(Protocol):
    """A reader of a file of which a block costs only the chunks, strips or tiles that it meets."""

    def for_part(self, box: Box) -> Reader:
        """Return the reader that suits a job which wants little besides `box`."""


@runtime_checkable
class BatchReader(Protocol):
    """A reader that may have a quicker way to all its frames than one by one."""

    def read_at_once(self) -> Array | None: ...


@dataclass(frozen=True)
class ArrayReader:
    """Samples in memory, as `[frame, z, y, x, channel]`."""

    array: Array

    def read(self, frame: int, box: Box) -> Array:
        block: Array = self.array[frame][box.slices]
        return block


class Computed:
    """A reader whose samples a function gives."""

    def __init__(self, read: Callable[..., Array]) -> None:
        self.read = read


@dataclass(frozen=True)
class Meaning:
    """What an image's values stand for. An output takes this from its input, whatever its grid."""

    alpha: bool = False
    """The last channel is opacity."""
    complex: bool = False
    """The two channels are the real and imaginary parts."""
    intent: int = 0
    """NIfTI's intent code."""
    time_step: float | None = None
    """Seconds between frames."""
    header: Any = None
    """The input's NIfTI or MGH header, from which a writer copies the fields that are not geometry."""
    palette: Array | None = None
    """With this `(N, 4)` RGBA table, the one channel holds indices into it."""
    from_palette: bool = False
    """The colours were looked up in a palette on reading."""
    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    length_unit: str | None = None
    """The unit in which a TIFF or a Zarr store gave its voxel size: a key of `units.LONG_NAMES`."""
    acquisition: Acquisition | None = None
    """Unlike the rest, it is true only of these very voxels. `Output` drops it unless the job is a copy."""
    extras: Extras = field(default_factory=Extras)


MEASURE_OF_JOB = Meaning(extras=Extras(measures_job=True))


@dataclass(frozen=True)
class ReadOptions:
    ndim: int | None = None
    """How many of an array's axes are space."""
    channels: str | None = None
    """Whether an array's channels are `first` or `last`."""
    keep_indices: bool = False
    """Give a palette picture's indices, not its colours."""
    level: int = 0
    """Which level of an OME-Zarr pyramid; 0 is the finest."""
    grid_only: bool = False
    """No sample will be read, so the job does not depend on a Zarr store's chunks."""
    series: int | None = None
    """The Series Number of the DICOM series to read, of several in a folder."""


@dataclass(frozen=True)
class WriteOptions:
    overwrite: bool = False
    quality: int = 95
    compression: int | None = None
    """0 (none) to 9 (smallest); None is the fast default."""
    threads: int = 1
    channels: str | None = None
    """Where an array's channels go, if its input did not say."""
    levels: int | None = None
    """How many levels an OME-Zarr pyramid gets."""
    labels: bool = False
    """The values are labels and must not be averaged, even if the image is not marked so."""
    scaling: tuple[float, float] | None = None
    """The slope and intercept that make the image's values real, for a family that `holds_scaling`."""
    acquisition: Acquisition | None = None
    """What to say of the axes and slice timing. No writer takes that from an input of its own accord."""


@dataclass(frozen=True)
class Image:
    """A grid, a type of value, and a reader that gives the samples when they are asked for.

    `axes` is the order of `Result.data`, from `xyztc`: `xyzt` for a NIfTI series, `yxc` for a photograph.
    It holds `t` or `c` whenever the array has that axis, even one of length 1.
    """

    name: str
    grid: Grid
    dtype: np.dtype[Any]
    reader: Reader
    axes: str
    frames: int = 1
    channels: int = 1
    meaning: Meaning = field(default_factory=Meaning)
    slab_bytes: int = SLAB_BYTES
    """How much a writer should ask for at once."""

    def unclear_axes(self, options: ReadOptions) -> None:
        """Return None, since an `Image` knows its axes. This and `with_axes` make it an `OpenedImage`."""

    def with_axes(self, options: ReadOptions) -> "Image":
        return self

    @property
    def frame_bytes(self) -> int:
        return self.grid.box.size * self.channels * self.dtype.itemsize

    @property
    def is_chunked(self) -> bool:
        return isinstance(self.reader, ChunkedReader)

    def for_part(self, box: Box) -> "Image":
        """Return the image for a job that wants little besides `box`. Any block can still be read."""
        if isinstance(self.reader, ChunkedReader):
            return replace(self, reader=self.reader.for_part(box))
        return self

    def cropped(self, box: Box) -> "Image":
        """Return a block of the image, in its place in the world."""

        def read(frame: int, part: Box) -> Array:
            return self.read(frame, Box(as_shape(np.add(box.start, part.start)), part.shape))

        return replace(
            self, grid=self.grid.regridded(box.shape, affine(shift=box.start)), reader=Computed(read)
        )

    def own_fill(self, dtype: np.dtype[Any]) -> float | None:
        """Return the value by which the file says "nothing here", if it has one that `dtype` holds."""
        mark, palette = self.meaning.extras.no_data, self.meaning.palette
        if mark is None and palette is not None and not palette[:, 3].all():
            mark = float(palette[:, 3].argmin())
        if mark is None:
            return None
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                return mark if np.isinf(dtype.type(mark)) == np.isinf(mark) else None
        return mark if mark.is_integer() and np.iinfo(dtype).min <= mark <= np.iinfo(dtype).max else None

    def read(self, frame: int = 0, box: Box | None = None) -> Array:
        """Return one frame, or a block of it, as `[z, y, x, channel]`."""
        return self.reader.read(frame, box or self.grid.box)

    def for_any_order(self) -> "Image":
        """Return the image with blocks that are cheap in any order. A gzipped one is copied to scratch."""
        if isinstance(self.reader, SequentialReader):
            return replace(self, reader=self.reader.scratch_copy())
        return self

    def held_if_no_scratch(self) -> "Image":
        """Return the image such that, if gzipped and with no room for a scratch copy, it holds a frame."""
        if isinstance(self.reader, SequentialReader):
            return replace(self, reader=self.reader.never_refusing())
        return self

    def slab_boxes(self) -> Iterable[Box]:
        """Cut a frame in a file's order: into a few slices at a time, or bands of a large one's rows."""
        row_bytes = self.grid.shape[0] * self.channels * self.dtype.itemsize
        return row_bands(self.grid.shape, self.slab_bytes // row_bytes)

    def slabs(self) -> Iterator[Array]:
        """Yield each of `slab_boxes` as `[z, y, x, channel]`, frame after frame."""
        for frame in range(self.frames):
            for box in self.slab_boxes():
                yield self.read(frame, box)

    def read_all(self) -> Array:
        """Return every frame as `[frame, z, y, x, channel]`."""
        if self.frames == 1:
            return self.read()[None]
        if isinstance(self.reader, BatchReader) and (array := self.reader.read_at_once()) is not None:
            return array
        array = np.empty((self.frames, *self.grid.shape[::-1], self.channels), self.dtype)
        for frame in range(self.frames):
            array[frame] = self.read(frame)
        return array


class OpenedImage(Protocol):
    """An image whose header has been read, but which may not say which of its axes are space."""

    def unclear_axes(self, options: ReadOptions) -> InputError | None:
        """Return the error to raise if, with these options, it could be a volume or a colour picture."""

    def with_axes(self, options: ReadOptions) -> Image: ...


@runtime_checkable
class HoldsImage(Protocol):
    """An object that is no image itself but can give one: the `Result` of an earlier call."""

    def as_image(self) -> Image | None: ...
