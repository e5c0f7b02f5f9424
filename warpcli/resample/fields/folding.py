"""What a map does over a whole grid: how far it moves points, and whether it folds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpcli.engines.interface import Engine
from warpcli.geometry.grid import Box, Grid
from warpcli.resample.fields.finite_differences import Locates, determinants, index_jacobians
from warpcli.resample.tiles import for_each_tile


class Folding(NamedTuple):
    lowest: float
    highest: float
    """The determinant's range, per index of the grid."""
    folded: float
    """The share of voxels whose determinant does not have the sign that most have."""
    blank: float
    """The share of voxels that the map takes nowhere."""


def measure_folding(engine: Engine, locator: Locates, lowered: Sequence[Any], grid: Grid) -> Folding:
    """Examine the Jacobian determinant at every voxel of a grid. The maps start from the grid's indices."""
    tallies = []

    def look(tile: Box) -> None:
        values = determinants(index_jacobians(locator, lowered, grid, tile))
        values = values[np.isfinite(values)]
        extremes = values.min(initial=np.inf), values.max(initial=-np.inf)
        tallies.append((*extremes, len(values), (values > 0).sum(), (values < 0).sum()))

    for_each_tile(engine, grid.box, look)
    lowest, highest, *counts = np.transpose(tallies)
    known, positive, negative = np.sum(counts, axis=1)
    folded = (known - max(positive, negative)) / max(known, 1)
    return Folding(float(lowest.min()), float(highest.max()), float(folded), float(1 - known / grid.box.size))
