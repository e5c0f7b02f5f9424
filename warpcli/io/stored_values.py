"""Convert between samples as a file holds them and the values that the engines take.

Stored samples may have any byte order, be scaled, or pack several parts (complex, RGB) in one value.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.cut_mappings import guarded
from warpcli.io.image import ArrayReader, Image, Reader
from warpcli.io.memory_maps import FrameRelease, copied_out
from warpcli.runtime.memory import require_memory, show_size

DType: TypeAlias = np.dtype[Any]
Scaling: TypeAlias = tuple[float, float] | None
"""A slope and an intercept."""

READER_AXES = "tzyxc"
TOO_LARGE = "Use a machine with more memory, or split the image."


class Unscaled(NamedTuple):
    """An image's values as they are stored, and the slope and intercept that make them real."""

    reader: Reader
    dtype: DType
    scaling: tuple[float, float]


@runtime_checkable
class ScaledReader(Protocol):
    """A reader that applies a file's slope and intercept, if that has any."""

    def unscaled(self) -> Unscaled | None: ...


def require_numbers(name: str, stored: DType) -> None:
    if stored.kind not in "biufc" or stored.itemsize > (16 if stored.kind == "c" else 8):
        raise InputError(
            f"{name} holds values of type {stored}, which cannot be warped.",
            hint="Store it as integers, or as floats of at most 64 bits.",
        )


def require_samples(name: str, shape: tuple[int, ...], stored: DType) -> None:
    require_numbers(name, stored)
    if 0 in shape:
        raise InputError(f"{name} is empty: its shape is {shape}.", hint="Check the step that made it.")


def part_type(stored: DType) -> DType:
    """Return the type of one part of a complex or RGB value; a plain value is its own part."""
    return stored[0] if stored.names else np.empty(0, stored).real.dtype


def unpacked(array: Array) -> Array:
    """View complex or RGB values as a last axis of parts; a plain value is one part."""
    return array[..., None].view(part_type(array.dtype))


def real_type(stored: DType, scaling: Scaling = None) -> DType:
    """Return the type in which the engines get these values, or their parts."""
    if stored.kind in "cV":
        stored = part_type(stored)
    if scaling or (stored.kind, stored.itemsize) == ("f", 2):
        return np.dtype(np.float32)
    return np.dtype(np.uint8 if stored.kind == "b" else f"={stored.kind}{stored.itemsize}")


def real_values(name: str, stored: Array, scaling: Scaling = None) -> Array:
    """Return unpacked values scaled, aligned and in native order; a copy keeps the order in memory."""
    dtype = real_type(stored.dtype, scaling)
    if not scaling and stored.dtype == dtype and stored.flags.aligned:
        return stored
    require_memory(stored.size * dtype.itemsize, f"Reading {name}", TOO_LARGE)
    if not scaling:
        return stored.astype(dtype)
    slope, intercept = scaling
    values = np.empty_like(stored, dtype)
    # In float64, so that an intercept cannot cancel the digits; slice by slice, to keep that small.
    with np.errstate(over="ignore", invalid="ignore"):
        for index in np.ndindex(stored.shape[:-3]):
            values[index] = stored[index] * np.float64(slope) + intercept
    return values


@dataclass(frozen=True)
class _SeriesReader(ArrayReader):
    """Frames that need no converting, of which a mapped file keeps only the latest in memory."""

    on_frame: Callable[[int], None]

    def read(self, frame: int, box: Box) -> Array:
        self.on_frame(frame)
        return super().read(frame, box)


@dataclass(frozen=True)
class ConvertingReader:
    """Stored samples as `[frame, z, y, x, channel]`, of which only the block asked for is converted."""

    name: str
    stored: Array
    scaling: Scaling
    on_frame: Callable[[int], None]

    def read(self, frame: int, box: Box) -> Array:
        self.on_frame(frame)
        view = self.stored[frame][box.slices]
        whole = view.shape == self.stored.shape[1:]
        return real_values(self.name, view if whole else copied_out(view), self.scaling)

    def unscaled(self) -> Unscaled | None:
        return self.scaling and Unscaled(
            reader_of(self.name, self.stored), real_type(self.stored.dtype), self.scaling
        )


def reader_of(name: str, stored: Array, scaling: Scaling = None) -> Reader:
    """Return a reader of unpacked `[frame, z, y, x, channel]` samples that are in memory or mapped."""
    if not scaling and stored.dtype == real_type(stored.dtype) and stored.flags.aligned:
        return _SeriesReader(stored, FrameRelease(stored)) if len(stored) > 1 else ArrayReader(stored)
    return ConvertingReader(name, stored, scaling, FrameRelease(stored))


def reordered(array: Array, axes: str, wanted: str) -> Array:
    """View an array in another order of axes; those that come or go have length 1."""
    added = "".join(axis for axis in wanted if axis not in axes)
    dropped = "".join(axis for axis in axes if axis not in wanted)
    order = [(axes + added).index(axis) for axis in dropped + wanted]
    return array[(..., *[None] * len(added))].transpose(order).squeeze(tuple(range(len(dropped))))


def axis_sizes(image: Image) -> dict[str, int]:
    return dict(zip(READER_AXES, (image.frames, *image.grid.shape[::-1], image.channels), strict=True))


def complex_type(image: Image) -> DType | None:
    """Return the type that joins a complex image's two channels; None if it is real, or now integers."""
    if image.meaning.complex and image.channels == 2 and image.dtype in (np.float32, np.float64):
        return np.dtype(f"c{2 * image.dtype.itemsize}")
    return None


def raw_bytes(array: Array, dtype: DType) -> memoryview:
    """Return the values' bytes in C order, copied only if they do not lie so already."""
    return np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data


def interleaved_bytes(image: Image, stored: DType) -> Iterator[memoryview]:
    """Yield the image's bytes slab by slab, with each voxel's channels side by side."""
    return (raw_bytes(slab, stored) for slab in image.slabs())


def cut_short(path: Path, needed: int) -> InputError:
    """Return the refusal of a file that is too small for the `needed` bytes of samples."""
    return InputError(
        f"{path} is cut short or its header is wrong: it promises {show_size(needed)} of samples, "
        f"more than this file of {show_size(path.stat().st_size)} holds.",
        hint="Copy or make it again.",
    )


def mapped(path: Path, offset: int, stored: DType, shape: tuple[int, ...], *, fortran: bool) -> Array:
    """Memory-map an array in a file, read-only."""
    needed = math.prod(shape) * stored.itemsize
    if offset + needed > path.stat().st_size:
        raise cut_short(path, needed)
    return guarded(np.memmap(path, stored, "r", offset, shape, "F" if fortran else "C"), path)
