"""Warp many small frames at once, as the channels of one, where setting each up would outweigh its work."""

import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.matrices import Array
from warpcli.io.image import ArrayReader, Image
from warpcli.runtime.memory import Share, room_for

# More would leave the processor's cache.
_MOST_VALUES = 1 << 18
# A value in the input, in the sums and in the output.
_VALUE_BYTES = 32
_FEWEST_FRAMES = 4


def group_size(image: Image, grid: Grid) -> int:
    """How many frames to warp onto `grid` at once; 0 if they are too few or too large to gain by it."""
    room = min(_MOST_VALUES, room_for(Share.SLAB) // _VALUE_BYTES)
    size = min(image.frames, room // (max(image.grid.box.size, grid.box.size) * image.channels))
    return size if size >= _FEWEST_FRAMES else 0


class FrameGroups:
    """Frames that all move alike, of which the latest group is kept."""

    def __init__(self, image: Image, size: int) -> None:
        self._image, self._size = image, size
        self._latest: tuple[int, Array] | None = None
        self._lock = threading.Lock()

    def _warped(self, first: int, warp: Callable[[Image], Array]) -> Array:
        """Return `[frame, z, y, x, channel]` for the group that starts at frame `first`."""
        frames = range(first, min(first + self._size, self._image.frames))
        planes = np.concatenate([self._image.read(frame).transpose(3, 0, 1, 2) for frame in frames])
        reader = ArrayReader(np.moveaxis(planes, 0, 3)[None])
        block = warp(replace(self._image, reader=reader, frames=1, channels=len(planes)))
        return np.moveaxis(block.reshape(*block.shape[:3], len(frames), -1), 3, 0)

    def read(self, frame: int, box: Box, warp: Callable[[Image], Array]) -> Array:
        """Return a block of a frame. `warp` gives the whole result for an image of one frame."""
        first = frame - frame % self._size
        with self._lock:
            if self._latest is None or self._latest[0] != first:
                self._latest = first, self._warped(first, warp)
            return np.array(self._latest[1][frame - first][box.slices], order="C")
