"""Give a displacement field as an array, but leave one that exceeds its share of memory in its file."""

import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from warpcli.geometry.grid import Box, Grid, as_shape
from warpcli.geometry.matrices import Array
from warpcli.io.image import ArrayReader, Image
from warpcli.io.memory_maps import copied_out, mapping_of
from warpcli.runtime.memory import Share, require_memory, room_for

# Beyond any length, and below what interpolation leaves of FLT_MAX.
_HUGE = 1e20


@dataclass(frozen=True, eq=False)
class _FieldInFile:
    """Stands in for a `[z, y, x, component]` array.

    Slicing a box reads only that box, and reversing the components reads nothing. Any other use reads it all.
    """

    image: Image
    step: int = 1
    blanks: bool = False
    """Whether huge numbers are read as NaN."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.image.grid.shape[::-1], self.image.frames * self.image.channels)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.promote_types(self.image.dtype, np.float32)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def _read(self, box: Box) -> Array:
        parts = [copied_out(self.image.read(frame, box)) for frame in range(self.image.frames)]
        vectors = (
            parts[0] if len(parts) == 1 else np.moveaxis(np.stack([part[..., 0] for part in parts]), 0, -1)
        )
        vectors = vectors.astype(self.dtype, copy=False)[..., :: self.step]
        return _blanked(vectors) if self.blanks else vectors

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        require_memory(self.nbytes, f"Reading {self.image.name}", hint="Use a coarser field.")
        return self._read(self.image.grid.box)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and all(isinstance(part, slice) or part is ... for part in key):
            if key == (..., slice(None, None, -1)):
                return replace(self, step=-self.step)
            if len(key) == 3 and all(part is not ... and part.step is None for part in key):
                spans = [range(n)[part] for n, part in zip(self.shape, key, strict=False)][::-1]
                return self._read(
                    Box(as_shape([span.start for span in spans]), as_shape(list(map(len, spans))))
                )
        return np.asarray(self)[key]


def as_field(image: Image) -> Array:
    """Return an image's frames or channels as the components of `[z, y, x, component]`."""
    if isinstance(image.reader, ArrayReader) and image.dtype.kind == "f":
        array = image.reader.array
        return np.moveaxis(array[..., 0], 0, -1) if image.frames > 1 else array[0]
    if image.frames * image.frame_bytes > room_for(Share.FIELD):
        return cast(Array, _FieldInFile(image.for_any_order()))
    return image.read() if image.frames == 1 else np.moveaxis(image.read_all()[..., 0], 0, -1)


def with_blanks(field: Array) -> Array:
    """Return the field with NaN for FLT_MAX and the like, by which ANTs says that it has no value."""
    if isinstance(field, _FieldInFile):
        return cast(Array, replace(field, blanks=True))
    if not is_read_in_windows(field):
        return _blanked(field)
    grid, reader = Grid.of_samples(field.shape[2::-1]), ArrayReader(field[None])
    image = Image("the field", grid, field.dtype, reader, "zyxc", channels=field.shape[-1])
    return cast(Array, _FieldInFile(image, blanks=True))


def _blanked(vectors: Array) -> Array:
    # One quick pass clears the usual field, which then stays mapped.
    if vectors.dtype.kind != "f" or not vectors.size or float(vectors.max()) < _HUGE:
        return vectors
    huge = (vectors >= _HUGE).any(axis=-1, keepdims=True)
    return np.where(huge, np.nan, vectors) if huge.any() else vectors


def is_read_in_windows(field: Array) -> bool:
    """Whether a field is too large to hold, so that each tile should slice out only what it needs."""
    return isinstance(field, _FieldInFile) or (
        field.nbytes > room_for(Share.FIELD) and mapping_of(field) is not None
    )
