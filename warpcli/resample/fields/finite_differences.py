"""Measure how a warp stretches space, by finite differences between neighbouring positions."""

from collections.abc import Sequence

import numpy as np

from warpcli.geometry.grid import Box, Grid, as_shape
from warpcli.geometry.maps import MapLike, MapLocator
from warpcli.geometry.matrices import Array


def _differences(
    locator: MapLocator, lowered: Sequence[MapLike], grid: Grid, tile: Box
) -> list[tuple[Array, Array]]:
    """For each axis, the step to the position before and to the one after, `[z, y, x, 3]` each.

    At the grid's edge both are the one that lies inside.
    """
    start, shape = list(tile.start), list(tile.shape)
    for axis, first, n in zip(range(grid.ndim), *grid.with_neighbours, strict=False):
        start[axis] = max(first, tile.start[axis] - 1)
        # An axis of one sample has no difference of its own, so it borrows a second position.
        shape[axis] = min(first + max(n, 2), tile.start[axis] + tile.shape[axis] + 1) - start[axis]
    grown = Box(as_shape(start), as_shape(shape))
    positions = locator.locate(lowered, grown)
    if not (finite := np.isfinite(positions)).all():
        # An infinite position is as blank as a NaN. A step to it is no stretch.
        positions = np.where(finite.all(-1, keepdims=True), positions, np.nan)
    pairs = []
    for axis in range(grid.ndim):
        inner = list(tile.within(grown).slices)
        at = np.arange(grown.shape[axis])[inner[2 - axis]]
        inner[2 - axis] = slice(None)
        with np.errstate(invalid="ignore"):
            change = np.diff(positions[tuple(inner)], axis=2 - axis)
        pairs.append((change.take(at - 1, 2 - axis, mode="clip"), change.take(at, 2 - axis, mode="clip")))
    return pairs


def coverage_widths(locator: MapLocator, lowered: Sequence[MapLike], grid: Grid, tile: Box) -> Array:
    """How many input samples one output step covers along each input axis, `[z, y, x, 3]`."""
    # The smaller of the two steps, so that a jump at a field's boundary is not taken for a stretch.
    with np.errstate(over="ignore"):
        squares = sum(np.fmin(a * a, b * b) for a, b in _differences(locator, lowered, grid, tile))
    return np.asarray(np.sqrt(np.nan_to_num(squares)))


def index_jacobians(locator: MapLocator, lowered: Sequence[MapLike], grid: Grid, tile: Box) -> Array:
    """d(position) / d(index) as `[z, y, x, 3, 3]`: central, but one-sided at an edge or beside a blank."""
    columns = np.zeros((3, *tile.shape[::-1], 3))
    columns[2, ..., 2] = 1
    for column, (before, after) in zip(columns, _differences(locator, lowered, grid, tile), strict=False):
        with np.errstate(invalid="ignore"):
            np.add(before, after, out=column)
        column /= 2
        if (blank := np.isnan(column)).any():
            column[blank] = np.fmin(before[blank], after[blank])
    return np.moveaxis(columns, 0, -1)


def determinants(matrices: Array) -> Array:
    """The determinants of `[..., 3, 3]`. Written out, since NumPy would call LAPACK once for each."""
    (a, b, c), (d, e, f), (g, h, i) = np.moveaxis(matrices, (-2, -1), (0, 1))
    with np.errstate(all="ignore"):
        return np.asarray(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))
