"""Arrays and tensors as images, and back. An array does not name its axes, so the job has to settle them."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array
from warpcli.io import stored_values
from warpcli.io.image import ArrayReader, Image, Meaning, Reader, ReadOptions
from warpcli.io.stored_values import READER_AXES
from warpcli.runtime.context import warn
from warpcli.runtime.memory import require_memory

# As many as RGBA has. A longer axis is likelier to be one of space.
MOST_PICTURE_CHANNELS = 4


@dataclass(frozen=True)
class ArrayMeaning(Meaning):
    """Marks an image that came from an array, whose order of axes an `.npy` output keeps."""


@dataclass(frozen=True, eq=False)
class BareArray:
    """An array that has been opened, but of which it is not yet known which axes are space."""

    name: str
    array: Array
    reader_for: Callable[[str], Reader] | None = None
    """Given the array's axes, returns its reader. With this, `array` is used only for its shape and type."""

    def unclear_axes(self, options: ReadOptions) -> InputError | None:
        if self.array.ndim != 3 or options.ndim or options.channels:
            return None
        return InputError(
            f"{self.name} has shape {self.array.shape}, which could be a volume or a picture with channels.",
            hint="Pass --ndim 3 for [z, y, x], or --ndim 2 for [y, x, channel].",
        )

    def with_axes(self, options: ReadOptions) -> Image:
        name, array = self.name, self.array
        stored_values.require_samples(name, array.shape, array.dtype)
        if refusal := self.unclear_axes(options):
            raise refusal
        axes = _axes(name, array.shape, options)
        is_complex = array.dtype.kind == "c"
        if is_complex:
            if "t" in axes:
                raise InputError(
                    f"{name} is complex and has both a batch axis and a channel axis.",
                    hint="Remove one of them, or store the real and imaginary parts as channels.",
                )
            # The two parts are the channels, so the array's own channels travel as frames.
            array, axes = stored_values.unpacked(array), axes.replace("c", "t") + "c"
        stored = stored_values.reordered(array, axes, READER_AXES)
        return Image(
            name=name,
            grid=Grid.of_samples([array.shape[axes.index(axis)] for axis in "xyz" if axis in axes]),
            dtype=stored_values.real_type(stored.dtype),
            reader=self.reader_for(axes[: self.array.ndim])
            if self.reader_for
            else stored_values.reader_of(name, stored),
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


def _looks_like_torch(shape: tuple[int, ...]) -> bool:
    """Whether few channels, or square planes, follow a batch axis."""
    return len(shape) > 3 and (shape[1] <= MOST_PICTURE_CHANNELS or shape[-3] != shape[-2] == shape[-1])


def _axes(name: str, shape: tuple[int, ...], options: ReadOptions) -> str:
    if len(shape) == 2:
        return "yx"
    space = "zyx"[-(options.ndim or (2 if len(shape) == 3 else 3)) :]
    extra = len(shape) - len(space)
    if extra == 0:
        return space
    if extra not in (1, 2):
        raise InputError(
            f"{name} has shape {shape}, which is not that of {'a 2D' if space == 'yx' else 'an'} image.",
            hint="Give two or three axes of space (--ndim), with at most a channel axis and a batch axis.",
        )
    if options.channels is None and min(shape[:extra]) <= MOST_PICTURE_CHANNELS < shape[-1]:
        raise InputError(
            f"{name} has shape {shape}, which looks as if its channels come first.",
            hint=f"Pass --channels first, or --channels last if it does have {shape[-1]} channels.",
        )
    if options.channels is None and shape[-1] > MOST_PICTURE_CHANNELS and _looks_like_torch(shape):
        torch_way = "--channels first" + (" --ndim 2" if len(shape) == 4 else "")
        warn(
            "axes",
            f"{name} has shape {shape}, and is read with {shape[-1]} channels last, but looks like a batch "
            f"in torch's layout. If it is, pass {torch_way}; if not, --channels last.",
        )
    return "t" * (extra - 1) + ("c" + space if options.channels == "first" else space + "c")


def to_array(image: Image) -> Array:
    """Return the whole image in the order of `image.axes`; a complex image's `c` is joined again."""
    axes = image.axes
    if isinstance(image.reader, ArrayReader):
        array = image.reader.array
    else:
        require_memory(
            image.frames * image.frame_bytes, f"The array of {image.name}", stored_values.TOO_LARGE
        )
        array = image.read_all()
    if joined := stored_values.complex_type(image):
        if array.strides[-1] != array.itemsize:
            array = np.ascontiguousarray(array)
        array, axes = array.view(joined), axes.replace("c", "")
    return stored_values.reordered(array, READER_AXES, axes)


def with_array(image: Image, array: Array) -> Image | None:
    """Undo `to_array`: the image with these samples. None if they do not have its shape."""
    axes = image.axes
    if array.dtype.kind == "c":
        array, axes = stored_values.unpacked(array), axes.replace("c", "") + "c"
    sizes = stored_values.axis_sizes(image)
    if array.shape != tuple(sizes[axis] for axis in axes):
        return None
    reader = stored_values.reader_of(image.name, stored_values.reordered(array, axes, READER_AXES))
    return replace(image, dtype=stored_values.real_type(array.dtype), reader=reader)
