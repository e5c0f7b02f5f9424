"""Fill a field's NaN regions from their rims, so that inversion can search through them."""

from typing import TYPE_CHECKING

import numpy as np

from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.resample.tiles import filled_by_tiles

if TYPE_CHECKING:
    from warpcli.resample.locator import Locator


def without_holes(locator: "Locator", by_index: Lookup) -> Lookup:
    """Return a field, given as a map of its own indices, with its blanks filled from their rims."""
    box = Box((0, 0, 0), by_index.shape)
    moves = np.empty((*box.shape[::-1], 3), np.float32)
    filled_by_tiles(
        locator.engine, box, moves, lambda tile: locator.locate([by_index], tile) - tile.indices()
    )
    return Lookup.of(_grown(moves), np.eye(4), outside="edge")


def _grown(vectors: Array) -> Array:
    """Layer by layer, give each blank node the mean of its known neighbours."""
    known = np.isfinite(vectors).all(axis=-1)
    vectors[~known] = 0
    # With a frame that is neither known nor blank, every node has six neighbours.
    padded = np.ascontiguousarray(np.pad(vectors, [(1, 1)] * 3 + [(0, 0)]))
    values, blank, known = padded.reshape(-1, 3), np.pad(~known, 1).ravel(), np.pad(known, 1).ravel()
    strides = np.cumprod([1, *padded.shape[2:0:-1]])
    steps = [*strides, *-strides]
    layer = np.flatnonzero(blank & np.any([np.roll(known, step) for step in steps], axis=0))
    while len(layer):
        counts = np.sum([known[layer + step] for step in steps], axis=0)
        values[layer] = sum(values.take(layer + step, 0) for step in steps) / counts[:, None]
        known[layer], blank[layer] = True, False
        around = np.add.outer(steps, layer).ravel()
        layer = np.unique(around[blank[around]])
    return padded[1:-1, 1:-1, 1:-1].copy()
