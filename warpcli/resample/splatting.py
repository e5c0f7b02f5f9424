"""Push values onto a grid and sum them there: the transpose of interpolation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from warpcli.engines.dtypes import cast
from warpcli.engines.interface import KERNELS, Engine, PaddedImage, Scatterer
from warpcli.geometry.grid import Box, Grid, show_shape
from warpcli.geometry.maps import MapLike, of_frame
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.resample.interpolation import premultiplied, unmultiply
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import lower
from warpcli.resample.tiles import for_each_tile
from warpcli.resample.warped_image import shared_once
from warpcli.runtime.context import warn
from warpcli.runtime.memory import require_memory
from warpcli.runtime.progress import Progress

# A cell that has received no more weight than this is a hole.
_HOLE = 1e-6


def _require_room(grid: Grid, channels: int) -> None:
    what = f"Summing onto a grid of {show_shape(grid.sizes)}"
    require_memory(grid.box.size * (channels + 1) * 8, what, hint="Ask for a smaller grid.")


def empty_cells(engine: Engine, grid: Grid, channels: int, kernel: str) -> Scatterer:
    _require_room(grid, channels)
    shape = (*grid.shape[::-1], channels + 1)
    cells = PaddedImage(np.zeros(shape), grid.shape, grid.ndim, KERNELS[kernel], "zeros", np.zeros(shape[3]))
    return engine.scatterer(cells)


def reduced(sums: Array, mean: bool) -> tuple[Array, Array]:
    """Return each cell's sum or mean, and whether it is a hole."""
    values, weights = sums[..., :-1], sums[..., -1:]
    holes = weights <= _HOLE
    return values / np.where(holes, 1, weights) if mean else values, holes


@dataclass
class Splat:
    """The reader of `image` pushed onto `grid`; `maps` go from the image's indices to the grid's."""

    image: Image
    grid: Grid
    maps: Sequence[MapLike]
    locator: Locator
    mean: bool
    fill: Array
    dtype: np.dtype[Any]
    reached: Array = field(init=False)
    """Where every frame so far has left a value."""

    def __post_init__(self) -> None:
        _require_room(self.grid, self.image.channels)
        self.reached = np.ones((*self.grid.shape[::-1], 1), bool)
        self._progress = Progress(self.image.grid.box.size * self.image.frames)
        self._alpha = self.mean and self.image.meaning.alpha
        self._frame, self._sums = -1, np.empty(0)

    def _push(self, frame: int) -> Array:
        image, engine = self.image, self.locator.engine
        if self._frame < 0 and image.frames > 1:
            self.maps = shared_once(self.maps, image.grid, self.locator)
        cells = empty_cells(engine, self.grid, image.channels, "linear")
        lowered, samples = lower(of_frame(self.maps, frame)), image.read(frame)

        def push(tile: Box) -> None:
            values = samples[tile.slices]
            values = premultiplied(values, np.dtype(float)) if self._alpha else values.astype(float)
            cells.add(*self.locator.for_engine(lowered, tile), values)
            self._progress.advance(tile.size)

        for_each_tile(engine, image.grid.box, push)
        return cells.sums()

    def read(self, frame: int, box: Box) -> Array:
        if frame != self._frame:
            self._sums = np.empty(0)
            self._frame, self._sums = frame, self._push(frame)
            if frame == 0 and not self._sums.any():
                warn(
                    "overlap",
                    f"No sample of {self.image.name} lands on the output. Check -r, and each transform's "
                    "direction and format (warpcli identify); or add --fit.",
                )
        values, holes = reduced(self._sums[box.slices], self.mean)
        if self._alpha:
            unmultiply(values)
        self.reached[box.slices] &= ~holes
        return cast(np.where(holes, self.fill, values), self.dtype)
