"""Warp frames that move alike as the channels of one, so that they share their positions and weights."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.matrices import Array
from warpcli.io.image import ArrayReader, Image
from warpcli.runtime.memory import Share, room_for

# In a group of small frames, for which the set-up is the cost. More would leave the processor's cache.
_CACHED_VALUES = 1 << 18
_MOST_VALUES = 1 << 23
# A value in the input, in the sums and in the output.
_VALUE_BYTES = 32
_FEWEST_FRAMES = 4
# More large frames than this would save little more.
_MOST_LARGE_FRAMES = 6


class FrameGroups:
    """Frames that all move alike onto `grid`, of which the latest group is kept."""

    def __init__(self, image: Image, grid: Grid, *, costly_positions: bool) -> None:
        room, each = (
            room_for(Share.SLAB) // _VALUE_BYTES,
            max(image.grid.box.size, grid.box.size) * image.channels,
        )
        self._small = _FEWEST_FRAMES * each <= _CACHED_VALUES
        most = (
            _CACHED_VALUES if self._small else min(_MOST_VALUES, _MOST_LARGE_FRAMES * each) * costly_positions
        )
        self._size = min(image.frames, min(room, most) // each)
        self._image, self._positions = image, grid.box.size
        self._frames, self._latest = range(0), np.empty(0)
        self._asked = Counter[int]()
        self._lock = threading.Lock()

    def _group_of(self, frame: int) -> range:
        """Large frames go together only once whole ones are read in turn, since a group is made whole."""
        if self._small:
            first = frame - frame % self._size
        elif self._asked[frame - 1] == self._positions and not self._asked[frame]:
            first = frame
        else:
            return range(0)
        return range(first, min(first + self._size, self._image.frames))

    def read(
        self, frame: int, box: Box, samples: Callable[[int], Array], warp: Callable[[Image], Array]
    ) -> Array | None:
        """Return a block of a frame, or None if it is better warped alone.

        `samples` reads a frame. `warp` gives the whole `[channel, z, y, x]` for an image of one frame.
        """
        if self._size < _FEWEST_FRAMES:
            return None
        with self._lock:
            if frame not in self._frames and (frames := self._group_of(frame)):
                self._frames, self._latest = range(0), np.empty(0)
                planes = np.concatenate([samples(each).transpose(3, 0, 1, 2) for each in frames])
                reader = ArrayReader(np.moveaxis(planes, 0, 3)[None])
                planes = warp(replace(self._image, reader=reader, frames=1, channels=len(planes)))
                self._latest = np.moveaxis(planes.reshape(len(frames), -1, *planes.shape[1:]), 1, 4)
                self._frames = frames
            self._asked[frame] += box.size
            if frame not in self._frames:
                return None
            return np.array(self._latest[frame - self._frames.start][box.slices], order="C")
