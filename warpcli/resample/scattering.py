"""Put points' values into the nearest cells of a grid, a block of the grid at a time."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from warpcli.engines.dtypes import cast
from warpcli.engines.interface import KERNELS, TIE, Engine, PaddedImage
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.matrices import Array
from warpcli.io.image import ArrayReader, Image
from warpcli.io.long_arrays import spans
from warpcli.io.memory_maps import copied_out
from warpcli.resample.at_points import within
from warpcli.resample.splatting import reduced
from warpcli.resample.tiles import tile_shape
from warpcli.runtime.memory import Share, room_for

DROPPED = -1
# A sum, with the copies that are made as it is finished.
_SUM_BYTES = 24
_SMALLEST_TILE = 1 << 14


def nearest_cells(indices: Array, grid: Grid) -> Array:
    """Number the cell of each `[point, 3]` index, in a file's order; `DROPPED` if it is not on the grid."""
    kept, cells = within(indices, grid), np.full(len(indices), DROPPED, np.int64)
    nearest = np.floor(indices[kept, : grid.ndim] + 0.5 + TIE).astype(np.int64)
    cells[kept] = np.ravel_multi_index(tuple(nearest.T[::-1]), grid.sizes[::-1], mode="clip")
    return cells


@dataclass
class Scattered:
    """The reader of `image`, whose `cells` receive `[point, column]` values. Either array may be mapped."""

    image: Image
    cells: Array
    values: Array
    reduce: str
    under: Image | Array
    """What a cell with no point holds: this image's value, or a fill for each column."""
    engine: Engine
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def as_image(self) -> Image:
        image, room = self.image, room_for(Share.CELLS)
        if image.grid.box.size * (self.values.shape[1] + 1) * _SUM_BYTES <= room:
            made = self._block(range(image.frames), image.grid.box)
            stored = made.reshape(*made.shape[:3], image.frames, image.channels)
            return replace(image, reader=ArrayReader(np.moveaxis(stored, 3, 0)))
        if isinstance(self.under, Image) and self.under.frame_bytes * image.frames > room:
            self.under = self.under.for_any_order()
        return replace(image, reader=self, slab_bytes=room_for(Share.SLAB))

    def read(self, frame: int, box: Box) -> Array:
        channels = self.image.channels
        out = np.empty((*box.shape[::-1], channels), self.image.dtype)
        size = max(_SMALLEST_TILE, room_for(Share.CELLS) // ((channels + 1) * _SUM_BYTES))
        # A writer's threads would otherwise each hold a tile's sums.
        with self._lock:
            for tile in box.tiles(tile_shape(box, size)):
                out[tile.within(box).slices] = self._block(range(frame, frame + 1), tile)
        return out

    def _block(self, frames: range, box: Box) -> Array:
        """Return `[z, y, x, column]`, with each frame's channels, frame after frame."""
        columns = slice(frames.start * self.image.channels, frames.stop * self.image.channels)
        found, holes = reduced(self._sums(box, columns), self.reduce == "mean")
        if isinstance(self.under, Image):
            under = np.concatenate([copied_out(self.under.read(frame, box)) for frame in frames], axis=3)
            if self.reduce == "add":
                found = found + under
        else:
            under = np.broadcast_to(self.under, self.values.shape[1])[columns]
        return cast(np.where(holes, under, found), self.image.dtype)

    def _sums(self, box: Box, columns: slice) -> Array:
        """Each cell's sums, and then its number of points."""
        sums = np.zeros((*box.shape[::-1], columns.stop - columns.start + 1))
        if self.reduce == "replace":
            for places, values in self._points_in(box, columns):
                # numpy does not say which of several values for one cell it keeps.
                _, last = np.unique(np.ravel_multi_index(tuple(places[::-1].T), box.shape), return_index=True)
                x, y, z = places[::-1][last].T
                sums[z, y, x, :-1], sums[z, y, x, -1] = values[::-1][last] + 0.0, 1
            return sums
        ndim, nothing = self.image.grid.ndim, np.zeros(sums.shape[3])
        adder = self.engine.scatterer(
            PaddedImage(sums, box.shape, ndim, KERNELS["nearest"], "zeros", nothing)
        )
        for places, values in self._points_in(box, columns):
            # In the file's order, so that the sums are the same however the rows are cut.
            for start in range(0, len(places), self.engine.tile_size):
                tile = slice(start, start + self.engine.tile_size)
                adder.add([], places[None, None, tile].astype(float), values[None, None, tile])
        return adder.sums()

    def _points_in(self, box: Box, columns: slice) -> Iterator[tuple[Array, Array]]:
        """Yield spans of the points in `box`: their (x, y, z) within it, and their values."""
        sizes, first = self.image.grid.shape[::-1], np.array(box.start)
        low, high = (np.ravel_multi_index(tuple(at[::-1]), sizes) for at in (first, first + box.shape - 1))
        for span in spans(len(self.cells), 64 + 16 * (columns.stop - columns.start)):
            cells = copied_out(self.cells[span])
            rows = np.flatnonzero((cells >= low) & (cells <= high))
            places = np.stack(np.unravel_index(cells[rows], sizes)[::-1], axis=1) - first
            if (inside := ((places >= 0) & (places < box.shape)).all(axis=1)).any():
                yield places[inside], copied_out(self.values[span, columns])[rows[inside]]
