"""What a map does over a whole grid: how far it moves points, and whether it folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warpcli.engines.interface import Engine, EngineMap
from warpcli.geometry.grid import Box, Grid
from warpcli.resample.fields.finite_differences import determinants, index_jacobians
from warpcli.resample.tiles import for_each_tile


class Survey(NamedTuple):
    lowest: float
    highest: float
    """The determinant's range, per index of the grid."""
    folded: float
    """The share of voxels whose determinant does not have the sign that most have."""
    blank: float


def survey(engine: Engine, lowered: Sequence[EngineMap], grid: Grid) -> Survey:
    """`steps` start from the grid's indices."""
    tallies = []

    def look(tile: Box) -> None:
        values = determinants(index_jacobians(engine, lowered, grid, tile))
        values = values[np.isfinite(values)]
        extremes = values.min(initial=np.inf), values.max(initial=-np.inf)
        tallies.append((*extremes, len(values), (values > 0).sum(), (values < 0).sum()))

    for_each_tile(engine, grid.box, look)
    lowest, highest, *counts = np.transpose(tallies)
    known, positive, negative = np.sum(counts, axis=1)
    folded = (known - max(positive, negative)) / max(known, 1)
    return Survey(float(lowest.min()), float(highest.max()), float(folded), float(1 - known / grid.box.size))
