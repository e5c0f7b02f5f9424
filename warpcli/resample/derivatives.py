"""How a warp stretches space, from the differences between neighbouring positions."""

from collections.abc import Sequence

import numpy as np

from warpcli.geometry.grid import Box, Grid, as_shape
from warpcli.geometry.maps import Map
from warpcli.geometry.matrices import Array
from warpcli.resample.locate import Locator


def _differences(locator: Locator, steps: Sequence[Map], grid: Grid, tile: Box) -> list[tuple[Array, Array]]:
    """For each axis, the step to the position before and to the one after, `[z, y, x, 3]` each.

    At the grid's edge both are the one that lies inside.
    """
    start, shape = list(tile.start), list(tile.shape)
    for axis, n in enumerate(grid.sizes):
        start[axis] = max(0, tile.start[axis] - 1)
        # An axis of one sample has no difference of its own, so it borrows a second position.
        shape[axis] = min(max(n, 2), tile.start[axis] + tile.shape[axis] + 1) - start[axis]
    grown = Box(as_shape(start), as_shape(shape))
    positions = locator.locate(steps, grown)
    pairs = []
    for axis in range(grid.ndim):
        inner = list(tile.within(grown).slices)
        at = np.arange(grown.shape[axis])[inner[2 - axis]]
        inner[2 - axis] = slice(None)
        with np.errstate(invalid="ignore"):
            change = np.diff(positions[tuple(inner)], axis=2 - axis)
        pairs.append((change.take(at - 1, 2 - axis, mode="clip"), change.take(at, 2 - axis, mode="clip")))
    return pairs


def coverage_widths(locator: Locator, steps: Sequence[Map], grid: Grid, tile: Box) -> Array:
    """How many input samples one output step covers along each input axis, `[z, y, x, 3]`."""
    # The smaller of the two steps, so that a jump at a field's boundary is not taken for a stretch.
    with np.errstate(over="ignore"):
        squares = sum(np.fmin(a * a, b * b) for a, b in _differences(locator, steps, grid, tile))
    return np.asarray(np.sqrt(np.nan_to_num(squares)))
