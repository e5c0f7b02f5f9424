"""Mutual information within small regions. Shading pulls its peak aside far less than a whole image's."""

import numpy as np

from warpcli.geometry.matrices import Array

_POINTS_TO_A_REGION, _BINS = 320, 10
# A region's bins span at least this share of the image's range, so that an empty one does not magnify noise.
_NARROWEST = 0.4


class RegionalInformation:
    """What samples share with `fixed`, both taken at `[point, 3]` positions. `moving` shows their range.

    A sample is split between two bins, so that a search sees no jump where it crosses from one to the next.
    """

    def __init__(self, points: Array, fixed: Array, moving: Array) -> None:
        self._regions = _regions(points)
        self._count = int(self._regions.max()) + 1
        low, scale = self._binning(fixed)
        self._rows = (self._regions * _BINS + np.rint((fixed - low) * scale).astype(np.intp)) * _BINS
        self._low, self._scale = self._binning(moving)

    def _binning(self, values: Array) -> tuple[Array, Array]:
        """For each point, its region's lowest value and its bins to a unit. `values` need contrast."""
        values = values.astype(float)
        low, high = np.full(self._count, np.inf), np.full(self._count, -np.inf)
        np.minimum.at(low, self._regions, values)
        np.maximum.at(high, self._regions, values)
        whole = np.ptp(np.percentile(values, (0.5, 99.5))) or np.ptp(values)
        return low[self._regions], (_BINS - 1) / np.maximum(high - low, _NARROWEST * whole)[self._regions]

    def __call__(self, values: Array) -> float:
        place = np.clip((values - self._low) * self._scale, 0, _BINS - 1.001)
        column = place.astype(np.intp)
        cells, size = self._rows + column, self._count * _BINS * _BINS
        upper = np.bincount(cells, place - column, size)
        counts = np.bincount(cells, minlength=size) - upper + np.roll(upper, 1)
        joint = counts.reshape(self._count, _BINS, _BINS) / len(values)
        apart = _entropy(joint.sum(axis=1)) + _entropy(joint.sum(axis=2))
        return apart - _entropy(joint) - _entropy(joint.sum(axis=(1, 2)))


def _regions(points: Array) -> Array:
    """Number each point's box, of a lattice of nearly cubic ones."""
    extent = np.ptp(points, axis=0)
    points, extent = points[:, extent > 0], extent[extent > 0]
    edge = (extent.prod() * _POINTS_TO_A_REGION / len(points)) ** (1 / len(extent))
    counts = np.maximum(np.rint(extent / edge), 1).astype(np.intp)
    boxes = np.minimum(((points - points.min(axis=0)) / extent * counts).astype(np.intp), counts - 1)
    return np.asarray(np.ravel_multi_index(tuple(boxes.T), tuple(counts)))


def _entropy(shares: Array) -> float:
    shares = shares[shares > 0]
    return float(-(shares * np.log(shares)).sum())
