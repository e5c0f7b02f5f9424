"""Read some rows of an image's first frame, from where it has something to show."""

from collections.abc import Iterator

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image, row_bands
from warpcli.io.memory_maps import copied_out
from warpcli.runtime.memory import Share, room_for

_SIDE = 1024
_MIDDLES = 1 << 13
_ENOUGH = 200
QUICKLY_READ = 1 << 26


def may_be_scanned(image: Image) -> bool:
    """Whether a pass over the first frame adds little: it is small, or the job holds all of it anyway."""
    return image.frame_bytes <= max(QUICKLY_READ, room_for(Share.WHOLE_INPUT))


def scanned(image: Image) -> Iterator[tuple[Box, Array]]:
    """Yield the first frame in blocks of whole rows, which leave room for an index to each sample."""
    rows = min(1 << 20, room_for(Share.SLAB) // 8) // (image.grid.shape[0] * image.channels)
    for box in row_bands(image.grid.shape, rows):
        yield box, image.read(0, box)


def background_of(bands: Array) -> Array:
    """The commonest value."""
    values, counts = np.unique(bands[:, 1, :: 1 + 6 * (bands.size > 5000)], return_counts=True)
    commonest: Array = values[counts.argmax()]
    return commonest


def sampled_bands(image: Image) -> Array:
    """Rows between their two neighbours, as `[band, 3, x]`. Colours are one number, and NaN is 0.

    They come from the middle of three slices. If those are nearly empty, the frame is searched for others.
    """
    nx, ny, nz = image.grid.shape
    side = _SIDE if nz == 1 else _SIDE // 4
    width, height = min(nx, side), min(ny, side)
    slices = sorted({nz * tenths // 10 for tenths in (3, 5, 7)})
    rows = _with_neighbours(_spread(height, _MIDDLES // (width * len(slices))), height)
    boxes = (Box(((nx - width) // 2, (ny - height) // 2, z), (width, height, 1)) for z in slices)
    bands = _numbers(np.concatenate([copied_out(image.read(0, box))[0, rows] for box in boxes]))
    background = background_of(bands)
    if np.count_nonzero(bands[:, 1] != background) >= _ENOUGH or not may_be_scanned(image):
        return bands
    occupied = _occupied_rows(image, background)
    found = []
    for z, y in occupied[_spread(len(occupied), max(8, min(64, 4 * _MIDDLES // nx)))].tolist():
        rows = _with_neighbours(np.array([y]), ny)
        box = Box((0, int(rows.min()), z), (nx, int(np.ptp(rows)) + 1, 1))
        found.append(copied_out(image.read(0, box))[0, rows - rows.min()])
    if not found:
        return bands
    # Empty bands keep the background the commonest value, as it is in the image.
    bands = _numbers(np.concatenate(found))
    return np.concatenate([bands, np.full_like(bands, background)])


def _spread(length: int, most: int) -> Array:
    count = min(length, most)
    return (2 * np.arange(count) + 1) * length // max(1, 2 * count)


def _with_neighbours(rows: Array, height: int) -> Array:
    """An outermost row has its one neighbour on both sides, since it would match itself."""
    last = height - 1
    mirrored: Array = last - np.abs(last - np.abs(rows[:, None] + [-1, 0, 1]))
    return mirrored.clip(0)


def _numbers(samples: Array) -> Array:
    if samples.shape[-1] > 1:
        packed: Array = samples @ 256 ** np.arange(samples.shape[-1], dtype=np.int64)
        return packed
    values = samples[..., 0]
    return np.where(np.isfinite(values), values, 0) if values.dtype.kind == "f" else values


def _occupied_rows(image: Image, background: Array) -> Array:
    """The `(z, y)` of each row that holds anything but the background."""
    found = []
    for box, block in scanned(image):
        occupied = (_numbers(copied_out(block)) != background).any(axis=2)
        found.append(np.argwhere(occupied) + box.start[:0:-1])
    return np.concatenate(found)
