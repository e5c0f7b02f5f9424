"""Read a little of an image, from edge to edge, for a check that has to guess what it holds."""

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import ArrayReader, Image, SequentialReader
from warpcli.io.memory_maps import copied_out
from warpcli.io.stored_values import ConvertingReader

_PATCH = 48


def _spans(start: int, size: int, count: int) -> list[tuple[int, int]]:
    """The start and length of `count` stretches from end to end of an axis, or of all of a short one."""
    if size <= (count + 1) * _PATCH:
        return [(start, size)]
    return [(start + (size - _PATCH) * at // (count - 1), _PATCH) for at in range(count)]


def sample_slices(image: Image, frame: int = 0, region: Box | None = None, *, ends: bool = False) -> Array:
    """Return a few slices of `region` as `[slice, y, x, channel]`; with `ends`, its first and last too.

    A large slice is a mosaic of patches, whose rim lies on the region's rim.
    """
    (x0, y0, z0), (nx, ny, nz) = region or image.grid.box
    # In any other reader each patch may cost a chunk.
    cheap = isinstance(image.reader, ArrayReader | ConvertingReader | SequentialReader)
    tenths = (3, 5, 7, *(0, 10) * ends) if cheap else (5,)
    columns, rows = (_spans(start, size, 5 if cheap else 3) for start, size in ((x0, nx), (y0, ny)))

    def plane(z: int) -> Array:
        def row(y: int, height: int) -> Array:
            boxes = (Box((x, y, z), (width, height, 1)) for x, width in columns)
            return np.concatenate([copied_out(image.read(frame, box)) for box in boxes], axis=2)

        return np.concatenate([row(*span) for span in rows], axis=1)

    return np.concatenate([plane(z) for z in sorted({z0 + min(nz * at // 10, nz - 1) for at in tenths})])
