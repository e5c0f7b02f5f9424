"""An image's values at points."""

from collections.abc import Sequence

import numpy as np

from warpcli.engines.padding import covered
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.maps import MapLike, frame_count, of_frame
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.resample.interpolation import Interpolator, Sampling
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_matrix, lower
from warpcli.resample.tiles import for_each_tile
from warpcli.runtime.progress import Progress


def within(indices: Array, grid: Grid) -> Array:
    """Whether `[..., 3]` positions lie on the grid."""
    inside: Array = covered(indices[..., 0], grid.shape[0])
    for axis in range(1, grid.ndim):
        inside &= covered(indices[..., axis], grid.shape[axis])
    return inside


def located(locator: Locator, maps: Sequence[MapLike], points: Array) -> Array:
    """Take `[point, 3]` through the maps."""
    lowered, block = lower(maps), points[None, None]
    if not len(points) or np.array_equal(as_matrix(lowered), np.eye(4)):  # type: ignore[arg-type]
        return points
    moved = np.empty(block.shape)

    def move(tile: Box) -> None:
        moved[tile.slices] = locator.locate(lowered, block[tile.slices])

    for_each_tile(locator.engine, Box((0, 0, 0), (len(points), 1, 1)), move)
    return moved.reshape(-1, 3)


def probe(
    image: Image, maps: Sequence[MapLike], points: Array, sampling: Sampling, locator: Locator
) -> tuple[Array, Array]:
    """Return the values as `[point, frame, channel]`, and which points lie within the image in every frame.

    `maps` take the `[point, 3]` to the image's indices.
    """
    values = np.empty((image.frames, 1, 1, len(points), image.channels), sampling.dtype)
    inside, progress = np.ones(len(points), bool), Progress(image.frames)
    for frame in range(image.frames if len(points) else 0):
        if frame < frame_count(maps):
            indices = located(locator, of_frame(maps, frame), points)[None, None]
        block = image.read(frame)
        interpolator = Interpolator(locator.engine, sampling, sampling.padded(block, image.grid))
        _read(locator, interpolator, image.grid, indices, values[frame], inside)
        if sampling.alpha or sampling.kernel.family == "bspline":
            _copy_whole(block, image.grid, indices[0, 0], values[frame, 0, 0])
        progress.advance(1)
    return values[:, 0, 0].swapaxes(0, 1), inside


def _copy_whole(block: Array, grid: Grid, indices: Array, out: Array) -> None:
    """A point on a sample is that sample, which premultiplying or a prefilter would give back changed."""
    whole = within(indices, grid) & (indices == np.floor(indices)).all(axis=1)
    x, y, z = indices[whole].astype(np.int64).T
    out[whole] = block[z if grid.ndim == 3 else 0, y, x]


def _read(
    locator: Locator, interpolator: Interpolator, grid: Grid, indices: Array, out: Array, inside: Array
) -> None:
    def read(tile: Box) -> None:
        interpolator.sample([], indices[tile.slices], out[tile.slices])
        inside[tile.slices[2]] &= within(indices[tile.slices][0, 0], grid)

    for_each_tile(locator.engine, Box((0, 0, 0), (len(inside), 1, 1)), read)
