"""Sum values onto a grid that is too large to hold, a window of it at a time."""

from collections.abc import Sequence

import numpy as np

from warpcli.engines.interface import KERNELS, Engine, EngineMap, PaddedImage, Where
from warpcli.geometry.grid import Box, Grid, as_shape
from warpcli.geometry.matrices import Array
from warpcli.io.scratch_volume import ScratchVolume
from warpcli.runtime.memory import Share, room_for

# A smaller window costs more in Python than in the kernels.
_SMALLEST_WINDOW = 1 << 15


class CellsOnDisk:
    """Takes values as a `Scatterer` with a linear kernel does, and keeps their sums in a scratch file."""

    def __init__(self, engine: Engine, grid: Grid, channels: int) -> None:
        self._engine, self._grid = engine, grid
        self.sums = ScratchVolume(grid.shape, channels + 1, np.dtype(float))
        """Each channel's sum, and then that of the weights."""
        self._most = max(
            _SMALLEST_WINDOW, room_for(Share.INPUT_WINDOWS) // (engine.workers * 8 * (channels + 1))
        )

    def add(self, maps: Sequence[EngineMap], where: Where, values: Array) -> None:
        points = self._engine.locate(maps, where).reshape(-1, 3).T.copy()
        points[self._grid.ndim :] = 0
        lands = ((points > -1) & (points < np.reshape(self._grid.shape, (3, 1)))).all(axis=0)
        if lands.any():
            self._add_at(points.compress(lands, 1), values.reshape(lands.size, -1).compress(lands, 0))

    def _add_at(self, points: Array, values: Array) -> None:
        """Add `[point, channel]` values at `[3, point]`, halving the space until its window fits."""
        low, high = points.min(axis=1), points.max(axis=1)
        first, end = np.floor(low).clip(0), np.minimum(np.floor(high) + 2, self._grid.shape)
        window = Box(as_shape(first), as_shape(end - first))
        if window.size > self._most:
            axis = np.argmax(high - low)
            lower = points[axis] < (low[axis] + high[axis]) / 2
            for half in (lower, ~lower):
                self._add_at(points.compress(half, 1), values.compress(half, 0))
            return
        block = np.zeros((*window.shape[::-1], values.shape[1] + 1))
        cells = self._engine.scatterer(
            PaddedImage(
                block, window.shape, self._grid.ndim, KERNELS["linear"], "zeros", np.zeros(block.shape[3])
            )
        )
        cells.add([], np.subtract(points.T, first, order="C")[None, None], values[None, None])
        self.sums.write(window, cells.sums(), add=True)
