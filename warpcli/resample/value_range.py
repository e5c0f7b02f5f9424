"""Find an image's extreme values, a block at a time."""

from collections.abc import Iterator

import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.io.memory_maps import copied_out
from warpcli.runtime.memory import Share, room_for


def _blocks(image: Image, frame: int) -> Iterator[Array]:
    side = max(
        1, int((room_for(Share.SLAB) / (image.channels * image.dtype.itemsize)) ** (1 / image.grid.ndim))
    )
    for box in image.grid.box.tiles((side, side, side)):
        yield copied_out(image.read(frame, box))


def value_range(image: Image, frame: int) -> tuple[Array, Array]:
    """Return the least and the greatest value of each channel of one frame, NaN aside."""
    extremes = []
    for block in _blocks(image, frame):
        extremes += [way.reduce(block, axis=(0, 1, 2)) for way in (np.fmin, np.fmax)]
    return np.fmin.reduce(extremes), np.fmax.reduce(extremes)


def _least_finite(values: Array) -> Array:
    least: Array = np.fmin.reduce(values, axis=None)
    # A mask is several times slower, and is seldom needed.
    return least if np.isfinite(least) else values.min(initial=np.inf, where=np.isfinite(values))


def least_values(image: Image) -> Array:
    """Return each channel's least finite value over all frames, or infinity if it has none."""
    least = None
    for frame in range(image.frames):
        for block in _blocks(image, frame):
            found = np.array([_least_finite(channel) for channel in np.moveaxis(block, -1, 0)])
            least = found if least is None else np.minimum(least, found)
    return np.full(image.channels, np.inf) if least is None else least
