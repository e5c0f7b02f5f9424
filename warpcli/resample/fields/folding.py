"""Measure where a map folds or is blank, over a whole grid."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.maps import MapLike
from warpcli.resample.fields.finite_differences import determinants, index_jacobians
from warpcli.resample.tiles import for_each_tile

if TYPE_CHECKING:
    from warpcli.resample.locator import Locator


class Folding(NamedTuple):
    lowest: float
    highest: float
    """The determinant's range, per index of the grid."""
    folded: float
    """The share of voxels whose determinant does not have the sign that most have."""
    blank: float
    """The share of voxels that the map takes nowhere."""


def measure_folding(locator: "Locator", lowered: Sequence[MapLike], grid: Grid) -> Folding:
    """Examine the Jacobian determinant at every voxel of a grid. The maps start from the grid's indices."""
    tallies = []

    def look(tile: Box) -> None:
        values = determinants(index_jacobians(locator, lowered, grid, tile))
        values = values[np.isfinite(values)]
        extremes = values.min(initial=np.inf), values.max(initial=-np.inf)
        tallies.append((*extremes, len(values), (values > 0).sum(), (values < 0).sum()))

    for_each_tile(locator.engine, grid.box, look)
    lowest, highest, *counts = np.transpose(tallies)
    known, positive, negative = np.sum(counts, axis=1)
    folded = (known - max(positive, negative)) / max(known, 1)
    return Folding(float(lowest.min()), float(highest.max()), float(folded), float(1 - known / grid.box.size))
