"""A warped image, computed block by block as it is read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warpcli.engines.plan import KERNELS
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.maps import Map, of_frame
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.progress import Progress
from warpcli.resample.derivatives import coverage_widths
from warpcli.resample.locate import Locator
from warpcli.resample.lower import as_affine, lower
from warpcli.resample.sampler import Sampler, Sampling
from warpcli.resample.tiles import for_each_tile

# A rotation's rows have length 1 only up to the rounding of a float32 header.
_NO_SHRINKING = 1 + 1e-5


class _Frame:
    """What the tiles of one frame share."""

    def __init__(self, warp: "Warp", index: int) -> None:
        self.index, self._warp = index, warp
        self._steps = lower(of_frame(warp.maps, index))
        sampling, self._widths = warp.sampling, None
        self._antialias = sampling.antialias and not sampling.kernel.copies
        if (matrix := as_affine(self._steps)) is not None:
            if self._antialias:
                self._widths = _real_widths(np.linalg.norm(matrix[:3, :3], axis=1))
            self._antialias = False
            if self._widths is None and (matrix == np.round(matrix)).all():
                # Every position is a sample, which any kernel gives back as it is.
                sampling = replace(sampling, kernel=KERNELS["nearest"])
        source = sampling.source(warp.image.read(index), warp.image.grid)
        self._sampler = Sampler(warp.locator.engine, sampling, source)

    def fill(self, tile: Box, out: Array) -> None:
        locator, widths = self._warp.locator, self._widths
        if self._antialias:
            widths = _real_widths(coverage_widths(locator, self._steps, self._warp.grid, tile))
        self._sampler.sample(*locator.for_engine(self._steps, tile), out, widths)


def _real_widths(widths: Array) -> Array | None:
    shrinks = widths > _NO_SHRINKING
    return np.where(shrinks, widths, 1) if shrinks.any() else None


class Warp:
    """The store of `image` warped onto `grid`; `maps` go from that grid's world to the image's."""

    def __init__(
        self, image: Image, grid: Grid, maps: Sequence[Map], sampling: Sampling, locator: Locator
    ) -> None:
        self.image, self.grid, self.sampling, self.locator = image, grid, sampling, locator
        self.maps = [grid.world_from_index, *maps, image.grid.index_from_world]
        self._progress = Progress(grid.box.size * image.frames)
        self._frame: _Frame | None = None

    def as_image(self) -> Image:
        return replace(self.image, grid=self.grid, dtype=self.sampling.dtype, store=self)

    def read(self, frame: int, box: Box) -> Array:
        if self._frame is None or self._frame.index != frame:
            # Let go of the last frame before the next is read.
            self._frame = None
            self._frame = _Frame(self, frame)
        current = self._frame
        out = np.empty((*box.shape[::-1], self.image.channels), self.sampling.dtype)

        def fill(tile: Box) -> None:
            current.fill(tile, out[tile.within(box).slices])
            self._progress.advance(tile.size)

        for_each_tile(self.locator.engine, box, fill)
        return out
