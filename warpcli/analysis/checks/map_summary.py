"""What a job's map does, judged from about a thousand positions."""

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

    @property
    def shrinking(self) -> float:
        rows, columns = np.greater(self.source.shape, 1), np.greater(self.target.shape, 1)
        return float(np.linalg.norm(self.matrix[:3, :3][rows][:, columns], axis=1).max(initial=0))

    @property
    def turns(self) -> bool:
        """Whether directions change, counted along the voxels' axes or along the world's."""
        by_axes = self.source.spacing[:, None] * self.matrix[:3, :3] / self.target.spacing
        by_world = (self.source.world_from_index @ self.matrix @ self.target.index_from_world)[:3, :3]
        rotations = (u @ vt for u, _, vt in map(np.linalg.svd, (by_axes, by_world)))
        return self.exact is None or any(np.abs(turn - np.eye(3)).max() > _SLIGHT_TURN for turn in rotations)
