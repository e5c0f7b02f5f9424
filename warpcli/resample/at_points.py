"""Move points through maps, and interpolate an image at them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from warpcli.engines.padding import covered
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.maps import MapLike, frame_count, of_frame
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.resample.interpolation import Interpolator, Sampling
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_matrix, lower
from warpcli.resample.tiles import filled_by_tiles, for_each_tile
from warpcli.runtime.progress import Progress

# How far from its index a voxel's centre may land after its way through millimetres.
_ROUNDING = 1e-9


def within(indices: Array, grid: Grid) -> Array:
    """Whether `[..., 3]` positions lie on the grid."""
    inside: Array = covered(indices[..., 0], grid.shape[0])
    for axis in range(1, grid.ndim):
        inside &= covered(indices[..., axis], grid.shape[axis])
    return inside


def located(locator: Locator, maps: Sequence[MapLike], points: Array) -> Array:
    """Return where the maps take `[point, 3]` positions."""
    lowered, block = lower(maps), points[None, None]
    if not len(points) or np.array_equal(as_matrix(lowered), np.eye(4)):  # type: ignore[arg-type]
        return points
    row, moved = Box((0, 0, 0), (len(points), 1, 1)), np.empty(block.shape)
    filled_by_tiles(locator.engine, row, moved, lambda tile: locator.locate(lowered, block[tile.slices]))
    return moved.reshape(-1, 3)


class Samples(NamedTuple):
    values: Array
    """`[point, column]`: each frame's channels, frame after frame."""
    inside: Array
    """Which points lie within the image in every frame."""
    whole: Array
    """Which points lie on a whole index in every frame."""


def values_at_points(
    image: Image, maps: Sequence[MapLike], points: Array, sampling: Sampling, locator: Locator
) -> Samples:
    """Interpolate the image at `[point, 3]`, which `maps` take to its indices."""
    values = np.empty((image.frames, 1, 1, len(points), image.channels), sampling.dtype)
    inside, whole, progress = np.ones(len(points), bool), np.ones(len(points), bool), Progress(image.frames)
    row = Box((0, 0, 0), (len(points), 1, 1))
    for frame in range(image.frames if len(points) else 0):
        if frame < frame_count(maps):
            indices = located(locator, of_frame(maps, frame), points)[None, None]
            inside &= within(indices[0, 0], image.grid)
            for along in indices[0, 0].T[: image.grid.ndim]:
                if whole.any():
                    with np.errstate(invalid="ignore"):
                        whole &= np.abs(along - np.rint(along)) < _ROUNDING
        block = image.read(frame)
        interpolator = Interpolator(locator.engine, sampling, sampling.padded(block, image.grid))
        for_each_tile(locator.engine, row, partial(_sample_tile, interpolator, indices, values[frame]))
        if sampling.alpha or sampling.kernel.family == "bspline":
            _copy_whole(block, image.grid, indices[0, 0], values[frame, 0, 0])
        progress.advance(1)
    columns = values[:, 0, 0].swapaxes(0, 1).reshape(len(points), image.frames * image.channels)
    return Samples(columns, inside, whole)


def _copy_whole(block: Array, grid: Grid, indices: Array, out: Array) -> None:
    """Copy the samples on which points lie exactly, since premultiplying or a prefilter changes digits."""
    whole = within(indices, grid) & (indices == np.floor(indices)).all(axis=1)
    x, y, z = indices[whole].astype(np.int64).T
    out[whole] = block[z if grid.ndim == 3 else 0, y, x]


def _sample_tile(interpolator: Interpolator, indices: Array, out: Array, tile: Box) -> None:
    interpolator.sample([], indices[tile.slices], out[tile.slices])
