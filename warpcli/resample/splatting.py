"""Push values onto a grid and sum them there: the transpose of interpolation."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from warpcli.engines.dtypes import cast
from warpcli.engines.interface import KERNELS, Engine, PaddedImage, Scatterer
from warpcli.geometry.grid import Box, Grid, show_shape
from warpcli.geometry.maps import MapLike, of_frame
from warpcli.geometry.matrices import Array
from warpcli.io.image import SLAB_BYTES, Image
from warpcli.io.memory_maps import copied_out
from warpcli.io.scratch_files import goes_to_scratch
from warpcli.io.scratch_volume import MemoryVolume, ScratchVolume, Volume
from warpcli.resample.cells_on_disk import CellsOnDisk
from warpcli.resample.fields.field_windows import need_windows
from warpcli.resample.interpolation import premultiplied, unmultiply
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import lower
from warpcli.resample.tiles import POSITION_BYTES, for_each_tile
from warpcli.resample.warped_image import with_shared_positions
from warpcli.runtime.context import warn
from warpcli.runtime.memory import Share, require_memory, room_for
from warpcli.runtime.progress import Progress

# A cell that has received no more weight than this is a hole.
_HOLE = 1e-6


def _empty_cells(engine: Engine, grid: Grid, channels: int) -> Scatterer:
    shape = (*grid.shape[::-1], channels + 1)
    cells = PaddedImage(
        np.zeros(shape), grid.shape, grid.ndim, KERNELS["linear"], "zeros", np.zeros(shape[3])
    )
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

    def __post_init__(self) -> None:
        size = self.grid.box.size * (self.image.channels + 1) * 8
        self._on_disk = goes_to_scratch(size, Share.SUMS)
        if not self._on_disk:
            what = f"Summing onto a grid of {show_shape(self.grid.sizes)}"
            require_memory(size, what, hint="Ask for a smaller grid.")
        self._progress = Progress(self.image.grid.box.size * self.image.frames)
        self._alpha = self.mean and self.image.meaning.alpha
        self._frame = -1
        self._sums: Callable[[Box], Array] | None = None

    @cached_property
    def _holes(self) -> Volume:
        return (ScratchVolume if self._on_disk else MemoryVolume)(self.grid.shape, 1, np.dtype(bool))

    def reached(self, box: Box) -> Array:
        """Where every frame so far has left a value."""
        return ~self._holes.read(box)

    def _push(self, frame: int) -> Callable[[Box], Array]:
        """Return what gives the frame's sums in a box."""
        image, engine = self.image, self.locator.engine
        if self._frame < 0 and image.frames > 1:
            self.maps = with_shared_positions(self.maps, image.grid, self.locator)
        cells = (
            CellsOnDisk(engine, self.grid, image.channels)
            if self._on_disk
            else _empty_cells(engine, self.grid, image.channels)
        )
        lowered = lower(of_frame(self.maps, frame))
        samples = image.read(frame) if image.frame_bytes <= room_for(Share.PREFETCH) else None
        image = image.for_any_order() if samples is None else image

        def push(tile: Box) -> None:
            values = copied_out(image.read(frame, tile)) if samples is None else samples[tile.slices]
            values = premultiplied(values, np.dtype(float)) if self._alpha else values.astype(float)
            cells.add(*self.locator.for_engine(lowered, tile), values)
            self._progress.advance(tile.size)

        in_windows = self._on_disk or samples is None or any(need_windows(engine, lowered))
        each = 2 * POSITION_BYTES + 16 * image.channels
        for_each_tile(engine, image.grid.box, push, windows=each if in_windows else 0)
        if isinstance(cells, CellsOnDisk):
            return cells.sums.read
        sums = cells.sums()
        return lambda box: sums[box.slices]

    def _parts(self, box: Box) -> Iterator[Box]:
        """Cut a box so that its sums, and the few arrays that are made from them, fit in a slab."""
        size = max(SLAB_BYTES, room_for(Share.SLAB)) // (32 * (self.image.channels + 1))
        side = math.isqrt(size // box.shape[2]) // 16 * 16 or 16
        return box.tiles((side, side, max(1, size // side**2)))

    def read(self, frame: int, box: Box) -> Array:
        if frame != self._frame or self._sums is None:
            self._sums = None
            self._frame, self._sums = frame, self._push(frame)
            if frame == 0 and not any(self._sums(part).any() for part in self._parts(self.grid.box)):
                warn(
                    "overlap",
                    f"No sample of {self.image.name} lands on the output. Check -r, and each transform's "
                    "direction and format (warpcli identify); or add --fit.",
                )
        out = np.empty((*box.shape[::-1], self.image.channels), self.dtype)
        for part in self._parts(box):
            values, holes = reduced(self._sums(part), self.mean)
            if self._alpha:
                unmultiply(values)
            if holes.any():
                self._holes.write(part, self._holes.read(part) | holes)
            out[part.within(box).slices] = cast(np.where(holes, self.fill, values), self.dtype)
        return out
