"""What a job's map does, judged from about a thousand positions."""

from functools import cached_property

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import of_frame
from warpcli.geometry.matrices import Array, affine, inverse, is_singular, transform
from warpcli.resample.at_points import within
from warpcli.resample.fields.field_windows import is_large
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_affine, as_matrix, lower
from warpcli.transforms.chain import Chain

_ENOUGH_TO_FIT = 50


_SLIGHT_TURN = np.radians(1)
_NEGLIGIBLE = 1e-4


def _without_slides(linear: Array) -> Array:
    """Leave out the terms by which whole planes, or rows, slide along themselves.

    Where one output axis alone moves along an input axis, each of its steps reads one plane of the input.
    How far along that plane it starts does not change how densely it reads it.
    """
    linear = linear.copy()
    for _ in range(2):
        moves = np.abs(linear) > _NEGLIGIBLE * np.abs(linear).max(1, keepdims=True)
        alone = moves.sum(1) == 1
        across = moves[alone].any(0)
        within_planes = moves[:, ~across].any(1)
        linear[np.ix_(within_planes, across)] = 0
    return linear


def lattice(grid: Grid, *, few: bool = False) -> Array:
    """Some of a grid's indices, evenly spread, as `[1, 1, point, 3]`."""
    count = (5 if few else 11) if grid.ndim == 3 else (11 if few else 32)
    ticks = [np.floor((np.arange(min(n, count)) + 0.5) * n / min(n, count)) for n in grid.shape]
    return np.stack(np.meshgrid(*ticks), axis=-1).reshape(1, 1, -1, 3)


class MapSummary:
    """The first frame's map from the output's indices to the input's, seen at a few places."""

    def __init__(self, source: Grid, target: Grid, chain: Chain, locator: Locator) -> None:
        self.source, self.target = source, target
        steps = lower([target.world_from_index, *of_frame(chain.maps, 0), source.index_from_world])
        self._steps, self._locator = steps, locator
        # In a field that stays in its file each spot costs a chunk, so a few are tried first.
        for few in (any(map(is_large, steps)), False):
            spots = lattice(target, few=few)
            self.positions = locator.locate(steps, spots)[0, 0]
            self.inside = within(self.positions, source)
            if not few or self.inside.sum() > _ENOUGH_TO_FIT:
                break
        self.exact = as_matrix(steps)
        matrix = as_affine(steps)
        self.matrix = self._fitted(spots[0, 0]) if matrix is None else matrix

    def _fitted(self, spots: Array) -> Array:
        known = self.inside if self.inside.sum() > _ENOUGH_TO_FIT else np.isfinite(self.positions).all(1)
        if not known.any():
            return np.zeros((4, 4))
        spots, positions = spots[known], self.positions[known].clip(-1e15, 1e15)
        linear = np.linalg.lstsq(spots - spots.mean(0), positions - positions.mean(0))[0].T
        # An axis of one sample shows nothing of itself.
        for axis in np.flatnonzero(np.equal(self.target.shape, 1)):
            linear[:, axis] = (self.source.index_from_world @ self.target.world_from_index)[:3, axis]
        return affine(linear, positions.mean(0) - linear @ spots.mean(0))

    @property
    def overlap(self) -> float:
        """The share of the output in the input, or of the input in the output, whichever is larger."""
        matrix = self.matrix if self.exact is None else self.exact
        if is_singular(matrix):
            return float(self.inside.mean())
        landed = within(transform(inverse(matrix), lattice(self.source)), self.target)
        return float(max(self.inside.mean(), landed.mean()))

    @property
    def copies(self) -> bool:
        return self.exact is not None and bool((self.exact == np.round(self.exact)).all())

    @cached_property
    def extremes(self) -> Array:
        """`positions`, and those of the output's corners and faces, which the lattice stops short of."""
        # A matrix takes the corners furthest, and in a large field each spot costs a chunk.
        count = 2 if self.exact is not None or any(map(is_large, self._steps)) else 7
        ticks = [np.linspace(0, n - 1, min(n, count)).round() for n in self.target.shape]
        spots = np.stack(np.meshgrid(*ticks), axis=-1).reshape(1, 1, -1, 3)
        return np.concatenate([self.positions, self._locator.locate(self._steps, spots)[0, 0]])

    @property
    def shrinking(self) -> float:
        """The most input samples that one step of the output passes over, along an axis of the input."""
        rows, columns = np.greater(self.source.shape, 1), np.greater(self.target.shape, 1)
        linear = self.matrix[:3, :3][rows][:, columns]
        return float(np.linalg.norm(_without_slides(linear), axis=1).max()) if linear.size else 0.0

    @property
    def in_world(self) -> Array:
        """The 3x3 part of `source_from_target`, in RAS."""
        return np.asarray(self.source.world_from_index @ self.matrix @ self.target.index_from_world)[:3, :3]

    @staticmethod
    def is_turn(linear: Array) -> bool:
        u, _, vt = np.linalg.svd(linear)
        return bool(np.abs(u @ vt - np.eye(3)).max() > _SLIGHT_TURN)

    @property
    def turns_in_world(self) -> bool:
        return self.exact is None or self.is_turn(self.in_world)

    @property
    def turns(self) -> bool:
        """Whether directions change, counted along the voxels' axes or along the world's."""
        by_axes = self.source.spacing[:, None] * self.matrix[:3, :3] / self.target.spacing
        return self.turns_in_world or self.is_turn(by_axes)
