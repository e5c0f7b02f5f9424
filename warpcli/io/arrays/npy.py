"""Read and write `.npy` files."""

import math
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io import stored_values
from warpcli.io.arrays.in_memory import ArrayMeaning, BareArray
from warpcli.io.atomic_writes import replacing
from warpcli.io.image import SLAB_BYTES, ArrayReader, Image, ReadOptions, WriteOptions
from warpcli.io.losses import OF_GRID
from warpcli.io.memory_maps import pieces_of
from warpcli.io.read_errors import reading
from warpcli.io.scratch_files import ScratchFile
from warpcli.io.stored_values import READER_AXES
from warpcli.runtime.memory import Share, room_for


def load_array(path: Path, *, may_be_empty: bool = False) -> Array:
    """Map an `.npy` file of numbers, read-only and as it is stored."""
    npy = np.lib.format
    with reading(path, "a NumPy array"), path.open("rb") as file:
        first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, fortran, stored = read_header(file)
        if 0 in shape and may_be_empty:
            return np.empty(shape, stored)
        stored_values.require_samples(str(path), shape, stored)
        return stored_values.mapped(path, file.tell(), stored, shape, fortran=fortran)


def _write_header(file: BinaryIO, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})


def save_array(path: Path, array: Array, overwrite: bool) -> None:
    """Write an `.npy` file. `np.save` itself can lose its last bytes on a full disk without an error."""
    save_parts(path, [array], array.dtype, array.shape, overwrite)


def save_parts(
    path: Path, parts: Iterable[Array], dtype: np.dtype[Any], shape: tuple[int, ...], overwrite: bool
) -> None:
    """Write an `.npy` file of arrays that follow each other in C order, holding one at a time."""
    with replacing(path, overwrite) as partial, partial.open("wb") as file:
        _write_header(file, dtype, shape)
        for part in parts:
            file.writelines(stored_values.raw_bytes(piece, dtype) for piece in pieces_of(part, SLAB_BYTES))


def read(path: Path, options: ReadOptions) -> BareArray:
    return BareArray(str(path), load_array(path))


def describe(path: Path, options: ReadOptions) -> dict[str, Any]:
    return {"dtype": load_array(path).dtype.name}


def keeps(path: Path, image: Image) -> set[str]:
    """An array is known to have no grid, and a note of that would come with every volume."""
    return set(OF_GRID)


def write(path: Path, image: Image, options: WriteOptions) -> None:
    axes = _output_axes(image, options)
    joined = stored_values.complex_type(image)
    sizes = stored_values.axis_sizes(image)
    shape = tuple(sizes[axis] for axis in axes if not (joined and axis == "c"))

    def lies_as(order: str) -> bool:
        return [a for a in axes if sizes[a] > 1] == [a for a in order if sizes[a] > 1]

    with replacing(path, options.overwrite) as partial, partial.open("wb") as file:
        _write_header(file, joined or image.dtype, shape)
        if lies_as(READER_AXES):
            file.writelines(stored_values.interleaved_bytes(image, image.dtype))
        elif lies_as("tczyx"):
            _write_planes(file, image)
        else:
            _write_reordered(file, image, axes, path)


def _output_axes(image: Image, options: WriteOptions) -> str:
    if isinstance(image.meaning, ArrayMeaning):
        return image.axes
    space = "zyx"[-image.grid.ndim :]
    parts = "c" if stored_values.complex_type(image) else ""
    extra = "".join(axis for axis in "tc" if axis in image.axes and axis != parts)
    return (extra + space if options.channels == "first" else extra[:-1] + space + extra[-1:]) + parts


def _write_planes(file: BinaryIO, image: Image) -> None:
    """Write `[frame, channel, z, y, x]`, each channel of a slab in its own place."""
    start, plane, done = file.tell(), image.frame_bytes // image.channels, 0
    for slab in image.slabs():
        frame, within = divmod(done, plane)
        for channel in range(image.channels):
            file.seek(start + frame * image.frame_bytes + channel * plane + within)
            file.write(stored_values.raw_bytes(slab[..., channel], image.dtype))
        done += math.prod(slab.shape[:-1]) * image.dtype.itemsize


def _write_reordered(file: BinaryIO, image: Image, axes: str, path: Path) -> None:
    """Write an order of axes in which frames are interleaved, though they are made one at a time.

    All frames are gathered first: in memory if they fit, or else in a scratch file.
    """
    if isinstance(image.reader, ArrayReader):
        array = image.reader.array
    elif image.frames * image.frame_bytes <= room_for(Share.WAITING_FRAMES):
        array = image.read_all()
    else:
        with closing(ScratchFile(beside=path)) as scratch:
            for slab in stored_values.interleaved_bytes(image, image.dtype):
                scratch.write(slab)
            array = scratch.mapped().view(image.dtype).reshape(-1, *image.grid.shape[::-1], image.channels)
    for piece in pieces_of(stored_values.reordered(array, READER_AXES, axes), image.slab_bytes):
        file.write(stored_values.raw_bytes(piece, image.dtype))
