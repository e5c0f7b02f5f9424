"""NumPy arrays, tensors and `.npy` files, indexed `[y, x]` or `[z, y, x]` as in torch."""

import math
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array
from warpcli.io import samples
from warpcli.io.atomic import replacing
from warpcli.io.image import ArrayStore, Image, Meaning, ReadOptions, WriteOptions
from warpcli.io.mapped import copied_out
from warpcli.io.reading import reading
from warpcli.io.samples import STORE_AXES
from warpcli.machine import budget, require_memory


class AmbiguousAxes(InputError):
    """An array of three axes, with nothing to tell a volume from a picture with channels."""


@dataclass(frozen=True)
class ArrayMeaning(Meaning):
    """Marks an image that came from an array, whose order of axes an `.npy` output keeps."""


def load_array(path: Path, *, may_be_empty: bool = False) -> Array:
    """Map an `.npy` file of numbers, read-only and as it is stored."""
    npy = np.lib.format
    with reading(path, "a NumPy array"), path.open("rb") as file:
        first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, fortran, stored = read_header(file)
        if 0 in shape and may_be_empty:
            return np.empty(shape, stored)
        _require_samples(str(path), shape, stored)
        return samples.mapped(path, file.tell(), stored, shape, fortran=fortran)


def save_array(path: Path, array: Array, overwrite: bool) -> None:
    """`np.save` can lose its last bytes on a full disk without a word."""
    with replacing(path, overwrite) as partial, partial.open("wb") as file:
        header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(samples.raw_bytes(array, array.dtype))


def read(path: Path, options: ReadOptions) -> Image:
    return from_array(load_array(path), options, str(path))


def from_array(source: Any, options: ReadOptions, name: str = "the array") -> Image:
    """Wrap an array, without a copy where it can be used as it is. A tensor is brought to the CPU."""
    array = as_numpy(source)
    _require_samples(name, array.shape, array.dtype)
    axes = _axes(name, array.shape, options)
    is_complex = array.dtype.kind == "c"
    if is_complex:
        if "t" in axes:
            raise InputError(
                f"{name} is complex and has both a batch axis and a channel axis.",
                hint="Remove one of them, or store the real and imaginary parts as channels.",
            )
        # The two parts are the channels, so the array's own channels travel as frames.
        array, axes = samples.unpacked(array), axes.replace("c", "t") + "c"
    stored = samples.reordered(array, axes, STORE_AXES)
    return Image(
        name=name,
        grid=Grid.of_samples([array.shape[axes.index(axis)] for axis in "xyz" if axis in axes]),
        dtype=samples.real_type(stored.dtype),
        store=samples.store_of(name, stored),
        axes=axes,
        frames=stored.shape[0],
        channels=stored.shape[-1],
        meaning=ArrayMeaning(complex=is_complex),
    )


def as_numpy(source: Any) -> Array:
    # A tensor can only exist once torch is loaded, and loading it takes seconds.
    torch = sys.modules.get("torch")
    try:
        if torch and isinstance(source, torch.Tensor):
            # NumPy has no bfloat16 or float8.
            narrow = source.is_floating_point() and source.element_size() < 4
            source = (source.float() if narrow else source).numpy(force=True)
        return np.asarray(source)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"This {type(source).__name__} cannot be used as an image: {str(error).rstrip('.')}.",
            hint="Give a path, a NumPy array, a dense tensor or a nibabel image.",
        ) from error


def _require_samples(name: str, shape: tuple[int, ...], stored: samples.DType) -> None:
    samples.require_numbers(name, stored)
    if 0 in shape:
        raise InputError(f"{name} is empty: its shape is {shape}.", hint="Check the step that made it.")


def _axes(name: str, shape: tuple[int, ...], options: ReadOptions) -> str:
    if len(shape) == 2:
        return "yx"
    if len(shape) == 3 and options.ndim is None and options.channels is None:
        raise AmbiguousAxes(
            f"{name} has shape {shape}, which could be a volume or a picture with channels.",
            hint="Pass --ndim 3 for [z, y, x], or --ndim 2 for [y, x, channel].",
        )
    space = "zyx"[-(options.ndim or (2 if len(shape) == 3 else 3)) :]
    extra = len(shape) - len(space)
    if extra == 0:
        return space
    if extra not in (1, 2):
        raise InputError(
            f"{name} has shape {shape}, which is not that of {'a 2D' if space == 'yx' else 'an'} image.",
            hint="Give two or three axes of space (--ndim), with at most a channel axis and a batch axis.",
        )
    if options.channels is None and min(shape[:extra]) <= 4 < shape[-1]:
        raise InputError(
            f"{name} has shape {shape}, which looks as if its channels come first.",
            hint=f"Pass --channels first, or --channels last if it does have {shape[-1]} channels.",
        )
    return "t" * (extra - 1) + ("c" + space if options.channels == "first" else space + "c")


def to_array(image: Image) -> Array:
    """Return the whole image in the order of `image.axes`; a complex image's `c` is joined again."""
    axes = image.axes
    if isinstance(image.store, ArrayStore):
        array = image.store.array
    else:
        require_memory(image.frames * image.frame_bytes, f"The array of {image.name}", samples.TOO_LARGE)
        array = image.read_all()
    if joined := samples.complex_type(image):
        if array.strides[-1] != array.itemsize:
            array = np.ascontiguousarray(array)
        array, axes = array.view(joined), axes.replace("c", "")
    return samples.reordered(array, STORE_AXES, axes)


def check(path: Path, image: Image) -> None:
    """An `.npy` file holds every image."""


def write(path: Path, image: Image, options: WriteOptions) -> None:
    axes = _output_axes(image, options)
    joined = samples.complex_type(image)
    sizes = dict(zip(STORE_AXES, (image.frames, *image.grid.shape[::-1], image.channels), strict=True))
    shape = tuple(sizes[axis] for axis in axes if not (joined and axis == "c"))
    header = {"descr": (joined or image.dtype).str, "fortran_order": False, "shape": shape}

    def lies_as(order: str) -> bool:
        return [a for a in axes if sizes[a] > 1] == [a for a in order if sizes[a] > 1]

    with replacing(path, options.overwrite) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        if lies_as(STORE_AXES):
            file.writelines(samples.raw_bytes(slab, image.dtype) for slab in image.slabs())
        elif lies_as("tczyx"):
            _write_planes(file, image)
        else:
            _write_reordered(file, image, axes, partial.parent)


def _output_axes(image: Image, options: WriteOptions) -> str:
    if isinstance(image.meaning, ArrayMeaning):
        return image.axes
    space = "zyx"[-image.grid.ndim :]
    parts = "c" if samples.complex_type(image) else ""
    extra = "".join(axis for axis in "tc" if axis in image.axes and axis != parts)
    return (extra + space if options.channels == "first" else extra[:-1] + space + extra[-1:]) + parts


def _write_planes(file: BinaryIO, image: Image) -> None:
    """Write `[frame, channel, z, y, x]`, each channel of a slab in its own place."""
    start, plane, done = file.tell(), image.frame_bytes // image.channels, 0
    for slab in image.slabs():
        frame, within = divmod(done, plane)
        for channel in range(image.channels):
            file.seek(start + frame * image.frame_bytes + channel * plane + within)
            file.write(samples.raw_bytes(slab[..., channel], image.dtype))
        done += math.prod(slab.shape[:-1]) * image.dtype.itemsize


def _write_reordered(file: BinaryIO, image: Image, axes: str, folder: Path) -> None:
    """Frames are made in turn, but lie side by side; what memory cannot hold waits in a nameless file."""
    if isinstance(image.store, ArrayStore):
        array = image.store.array
    elif image.frames * image.frame_bytes <= budget() // 4:
        array = image.read_all()
    else:
        with tempfile.TemporaryFile(dir=folder) as scratch:
            scratch.writelines(samples.raw_bytes(slab, image.dtype) for slab in image.slabs())
            scratch.flush()
            shape = (image.frames, *image.grid.shape[::-1], image.channels)
            array = np.asarray(np.memmap(scratch, image.dtype, "r", 0, shape))
    for piece in _pieces(samples.reordered(array, STORE_AXES, axes), image.slab_bytes):
        file.write(samples.raw_bytes(copied_out(piece), image.dtype))


def _pieces(array: Array, size: int) -> Iterator[Array]:
    """Views of at most `size` bytes that follow each other in C order."""
    if array.ndim > 1 and array[0].nbytes > size:
        for part in array:
            yield from _pieces(part, size)
    else:
        step = max(1, size // array[0].nbytes)
        yield from (array[start : start + step] for start in range(0, len(array), step))
