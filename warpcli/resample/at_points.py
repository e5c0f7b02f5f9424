"""Move points through maps, and interpolate an image at them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from warpcli.engines.interface import Engine
from warpcli.engines.padding import covered
from warpcli.geometry.grid import Box, Grid, as_shape
from warpcli.geometry.maps import MapLike, frame_count, of_frame
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.io.long_arrays import POINT_BYTES, gathered, pieces, spans
from warpcli.io.memory_maps import copied_out
from warpcli.resample.input_windows import WindowInterpolator, fits_whole, voxel_bytes
from warpcli.resample.interpolation import Interpolator, Sampling
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_matrix, lower
from warpcli.resample.tiles import filled_by_tiles, for_each_tile
from warpcli.runtime.progress import Progress

# How far from its index a voxel's centre may land after its way through millimetres.
_ROUNDING = 1e-9
# About how many samples a point makes its window read.
_READ_FOR_A_POINT = 1000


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
    """Interpolate the image at `[point, 3]`, which `maps` take to its indices. Any array may be mapped."""
    count, progress = len(points), Progress(image.frames)
    inside = whole = np.broadcast_to(True, count)
    if not fits_whole(locator.engine, image, voxel_bytes(image, sampling)):
        image = image.for_any_order()

    def frame_after_frame() -> Iterator[Array]:
        nonlocal inside, whole
        for frame in range(image.frames if count else 0):
            if frame < frame_count(maps):
                moved = (located(locator, of_frame(maps, frame), part) for (part,) in pieces(points))
                indices = gathered(moved, points.shape)
                inside = gathered(
                    (was & within(at, image.grid) for was, at in pieces(inside, indices)), (count,), bool
                )
                whole = gathered(
                    (_still_whole(was, at, image.grid) for was, at in pieces(whole, indices)), (count,), bool
                )
            yield from _frame_values(image, frame, indices, sampling, locator.engine)
            progress.advance(1)

    values = gathered(frame_after_frame(), (image.frames, count, image.channels), sampling.dtype)
    shape = (count, image.frames * image.channels)
    if image.frames > 1:
        rows = (copied_out(values[:, span]).swapaxes(0, 1) for span in spans(count, 16 * shape[1]))
        values = gathered(rows, shape, sampling.dtype)
    return Samples(values.reshape(shape), inside, whole)


def _still_whole(whole: Array, indices: Array, grid: Grid) -> Array:
    for along in indices.T[: grid.ndim]:
        if whole.any():
            with np.errstate(invalid="ignore"):
                whole = whole & (np.abs(along - np.rint(along)) < _ROUNDING)
    return whole


def _frame_values(
    image: Image, frame: int, indices: Array, sampling: Sampling, engine: Engine
) -> Iterator[Array]:
    """Yield one frame's `[point, channel]` values, span by span."""
    size = voxel_bytes(image, sampling)
    needed = min(image.grid.box.size, len(indices) * _READ_FOR_A_POINT)
    block = image.read(frame) if fits_whole(engine, image, size) else None
    interpolator = (
        WindowInterpolator(engine, sampling, image, frame, needed)
        if block is None
        else Interpolator(engine, sampling, sampling.padded(block, image.grid))
    )

    def sampled(at: Array) -> Array:
        out = np.empty((len(at), image.channels), sampling.dtype)
        work = partial(_sample_tile, interpolator, at[None, None], out[None, None])
        for_each_tile(engine, Box((0, 0, 0), (len(at), 1, 1)), work)
        if sampling.alpha or sampling.kernel.prefiltered:
            # Premultiplying or a prefilter changes digits, so a sample on which a point lies is copied.
            exact = within(at, image.grid) & (at == np.floor(at)).all(axis=1)
            if exact.any():
                cells = at[exact].astype(np.int64) * (1, 1, image.grid.ndim == 3)
                out[exact] = (
                    _read_cells(image, frame, cells) if block is None else block[tuple(cells.T[::-1])]
                )
        return out

    # Each span reads the windows again, so it takes the room that the whole frame would have had.
    row_bytes = (POINT_BYTES + 16 * image.channels) // (4 if block is None else 1)
    for span in spans(len(indices), row_bytes):
        part = copied_out(indices[span])
        if isinstance(interpolator, Interpolator):
            yield sampled(part)
            continue
        values = np.empty((len(part), image.channels), sampling.dtype)
        for group in _neighbours(part, image.grid, interpolator.side):
            values[group] = sampled(part[group])
        yield values


def _neighbours(indices: Array, grid: Grid, side: float) -> list[Array]:
    """Group the points by cubes of this side, since those that follow each other may lie far apart."""
    cubes = (np.nan_to_num(indices).clip(0, np.subtract(grid.shape, 1)) // side).astype(np.int64)
    keys = np.ravel_multi_index(tuple(cubes.T[::-1]), tuple(cubes.max(axis=0)[::-1] + 1))
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _read_cells(image: Image, frame: int, cells: Array) -> Array:
    first = cells.min(axis=0)
    box = Box(as_shape(first.tolist()), as_shape((np.ptp(cells, axis=0) + 1).tolist()))
    return np.asarray(copied_out(image.read(frame, box))[tuple((cells - first).T[::-1])])


def _sample_tile(
    interpolator: Interpolator | WindowInterpolator, indices: Array, out: Array, tile: Box
) -> None:
    interpolator.sample([], indices[tile.slices], out[tile.slices])
