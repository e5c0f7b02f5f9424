"""Work out a smooth and costly map on coarse lattices, and exactly only where interpolating would miss.

Each lattice is interpolated from a coarser one by cubics through four nodes. Their error is 3/128 of the
nodes' fourth difference, and a cell in which that is too much has its finer nodes computed. Lattices lie on
the grid's own indices, so tiles, threads and what the cache has dropped change no value.
"""

import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from warpcli.engines.interface import AxisTaps
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box, Grid, as_shape
from warpcli.geometry.maps import Map, MapLike, MapLocator, merged
from warpcli.geometry.matrices import Array, affine, inverse, is_singular, transform
from warpcli.io.chunk_cache import ChunkCache, chunks_along
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import lower
from warpcli.runtime.context import dropping_warnings
from warpcli.runtime.memory import Share, room_for

# A smaller grid is computed exactly, which is quick enough.
_FEWEST_POSITIONS = 1 << 18
# By the number of axes that are long enough to thin out: the samples between the nodes of each lattice, the
# side of the blocks of nodes that are kept, and the estimated error, in voxels, at which a cell is computed.
_STEPS = {1: (1, 16, 64), 2: (1, 16, 64), 3: (1, 2, 4, 8)}
_BLOCK_SIDE = {1: 4096, 2: 192, 3: 40}
_TOLERANCE = {1: 1e-3, 2: 1e-3, 3: 4e-3}
_SHORTEST_AXIS = 9
_ERROR_OF_DIFFERENCE = 3 / 128
# Central differences look this far past the grid.
_MARGIN = 2
# Up to this many voxels, float32 rounds a displacement by far less than the tolerance.
_MOST_IN_FLOAT32 = 500
# Not the module's own generator, which the caller may have seeded.
_ORDER = random.Random()


def tabulated(maps: Sequence[MapLike], grid: Grid, locator: Locator) -> Sequence[MapLike]:
    """Replace the smooth maps that start a chain by their table. `maps` start from the grid's indices."""
    if grid.box.size < _FEWEST_POSITIONS:
        return maps
    parts = merged(maps)
    smooth = list(
        itertools.takewhile(lambda part: part.as_matrix is not None or part.kinks is not None, parts)
    )
    if all(part.kinks is None for part in smooth):
        return maps
    rest = parts[len(smooth) :]
    return [Tabulated(lower(smooth), grid, locator, ends_in_voxels=not rest), *rest]


@lru_cache(maxsize=16)
def _cubic_taps(phase: int, count: int, ratio: int) -> tuple[Array, Array]:
    """Lagrange's reads and weights for `count` nodes. The first lies `phase` nodes past the coarse node 1."""
    cells, within = np.divmod(phase + np.arange(count), ratio)
    a, b, c, d = (within / ratio - node for node in (-1, 0, 1, 2))
    weights = np.column_stack([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6])
    return cells[:, None] + np.arange(4), weights


def _grown(box: Box, before: Array, after: Array) -> Box:
    return Box(as_shape(box.start - before), as_shape(box.shape + before + after))


def _cells_of(box: Box, ratio: Array) -> Box:
    """The cells of a lattice that is `ratio` times coarser, in which these nodes lie."""
    first, last = box.start // ratio, (np.add(box.start, box.shape) - 1) // ratio
    return Box(as_shape(first), as_shape(last - first + 1))


def _inside(indices: Array, box: Box) -> Array:
    """Those of `[index, (x, y, z)]` that lie in a box, counted from its start."""
    local = indices - box.start
    return np.asarray(local[((local >= 0) & (local < box.shape)).all(1)])


def _along(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    """A stretch of x, y or z, as an index of `[z, y, x]`."""
    return (*[slice(None)] * (2 - axis), slice(start, stop))


class Tabulated(Map):
    """Smooth maps from a grid's indices. A block of those is looked up in the table, and points move exactly.

    Level 0 is the grid itself. Nodes are `[component, z, y, x]`, less the affine that fits the maps best.
    """

    def __init__(self, maps: Sequence[Map], grid: Grid, locator: Locator, *, ends_in_voxels: bool) -> None:
        self._maps, self._locator = maps, locator
        # Nodes lie past the grid too, where an inverse that fails is no fault of the job's.
        self._aside = Locator(locator.engine)
        self._long = np.greater_equal(grid.shape, _SHORTEST_AXIS).astype(int)
        axes = int(self._long.sum())
        self._steps = [step**self._long for step in _STEPS[axes]]
        self._side = _BLOCK_SIDE[axes]
        self._cache = ChunkCache(room_for(Share.TABULATED))
        self._matrix, largest, self._components = self._best_affine(grid)
        voxel = np.linalg.svdvals(self._matrix[:3, :3][:, np.greater(grid.shape, 1)]).min()
        voxel = min(voxel, 1) if ends_in_voxels else voxel
        self._most_difference = _TOLERANCE[axes] * voxel / _ERROR_OF_DIFFERENCE
        self._dtype = np.float32 if largest <= _MOST_IN_FLOAT32 * voxel else np.float64
        self._kinks = self._kinks_as_indices()
        margin = _MARGIN * np.greater(grid.shape, 1)
        self._nodes, self._cells = [_grown(grid.box, margin, margin)], [grid.box]
        for fine, coarse in itertools.pairwise(self._steps):
            self._cells.append(_cells_of(self._nodes[-1], coarse // fine))
            self._nodes.append(_grown(self._cells[-1], 2 * self._long, 3 * self._long))

    def move(self, points: Array, locator: MapLocator) -> Array:
        return locator.locate(self._maps, points)

    def on_box(self, box: Box) -> Lookup | None:
        ends = np.array([box.start, np.add(box.start, box.shape) - 1])
        if not box.size or len(_inside(ends, self._nodes[0])) < 2:
            return None
        lookup = Lookup.of(np.moveaxis(self._computed(0, box), 0, -1), np.eye(4), outside="edge")
        return replace(lookup, matrix=self._matrix, origin=box.start)

    def _located(self, indices: Array, *, aside: bool) -> Array:
        points = indices.astype(float).reshape(1, 1, -1, 3)
        if not aside:
            return np.asarray(self._locator.locate(self._maps, points)[0, 0])
        with dropping_warnings():
            return np.asarray(self._aside.locate(self._maps, points)[0, 0])

    def _best_affine(self, grid: Grid) -> tuple[Array, float, int]:
        """Return the affine that fits the maps best, how far they stray from it, and along how many axes."""
        ticks = [np.linspace(0, n - 1, min(n, 7)) for n in grid.shape]
        indices = np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, 3)
        moved = self._located(indices, aside=True)
        known = np.isfinite(moved).all(1)
        design = np.column_stack([indices, np.ones(len(indices))])[known]
        fit = np.linalg.lstsq(design, moved[known])[0]
        # A plane's z must stay exactly what it is.
        if planar := grid.ndim == 2 and len(heights := np.unique(moved[known, 2])) == 1:
            fit[:, 2] = 0, 0, 0, heights[0]
        largest = float(np.abs(design @ fit - moved[known]).max(initial=0))
        return affine(fit[:3].T, fit[3]), largest, 2 if planar else 3

    def _kinks_as_indices(self) -> Array:
        """The kinks of the first map that bends. A tight cluster could lie unseen between the nodes."""
        matrix = np.eye(4)
        for part in self._maps:
            if (own := part.as_matrix) is None:
                break
            matrix = own @ matrix
        if part.kinks is None or is_singular(matrix):
            return np.empty((0, 3))
        return np.nan_to_num(transform(inverse(matrix), part.kinks)).clip(-1e9, 1e9)

    def _exact(self, level: int, nodes: Array) -> Array:
        """Return `[component, node]` for `[node, (x, y, z)]`."""
        indices = nodes * self._steps[level]
        fitted = self._locator.locate([self._matrix], indices.astype(float)[None, None])[0, 0]
        return np.asarray(
            (self._located(indices, aside=level > 0) - fitted).T[: self._components], self._dtype
        )

    def _kept(self, compute: Callable[[int, Box], Array], level: int, whole: Box, box: Box) -> Array:
        """Put a box of a level's nodes or cells together, from blocks that are computed once."""
        out = None
        spans = box.within(whole).slices
        blocks = list(itertools.product(*(chunks_along(span, self._side) for span in spans)))
        # Neighbouring tiles need the same blocks. In one order, each thread would wait for the first.
        _ORDER.shuffle(blocks)
        for z, y, x in blocks:
            first = np.array([x[0], y[0], z[0]]) * self._side
            block = Box(as_shape(whole.start + first), as_shape(np.minimum(self._side, whole.shape - first)))
            values = self._cache.get((compute, level, block), partial(compute, level, block))
            if out is None:
                out = np.empty((*values.shape[:-3], *box.shape[::-1]), values.dtype)
            out[..., z[2], y[2], x[2]] = values[..., z[1], y[1], x[1]]
        assert out is not None
        return out

    def _computed(self, level: int, box: Box) -> Array:
        """The nodes of a box: interpolated from the next level's, and exact in its rough cells."""
        if level == len(self._steps) - 1:
            return self._exact(level, box.indices().reshape(-1, 3)).reshape(-1, *box.shape[::-1])
        ratio = self._steps[level + 1] // self._steps[level]
        cells = _cells_of(box, ratio)
        values = self._interpolated(level, box, _grown(cells, self._long, 2 * self._long))
        rough = self._kept(self._rough, level + 1, self._cells[level + 1], cells)
        if rough.any():
            corners = (np.argwhere(rough)[:, ::-1] + cells.start) * ratio
            within = np.indices(tuple(ratio)).reshape(3, -1).T
            nodes = _inside((corners[:, None] + within).reshape(-1, 3), box)
            values[:, nodes[:, 2], nodes[:, 1], nodes[:, 0]] = self._exact(level, nodes + box.start)
        return values

    def _interpolated(self, level: int, box: Box, around: Box) -> Array:
        coarse = self._kept(self._computed, level + 1, self._nodes[level + 1], around)
        ratio, passes = self._steps[level + 1] // self._steps[level], []
        for axis in np.flatnonzero(self._long).tolist():
            reads, weights = _cubic_taps(box.start[axis] % ratio[axis], box.shape[axis], ratio[axis])
            if axis == 2:
                # The components lie one after the other along z.
                reads = np.concatenate([reads + at * around.shape[2] for at in range(len(coarse))])
                weights = np.tile(weights, (len(coarse), 1))
            passes.append(AxisTaps(axis, reads, weights))
        block = coarse.reshape(-1, *coarse.shape[2:], 1)
        return self._locator.engine.filter_axes(block, passes).reshape(-1, *box.shape[::-1])

    @np.errstate(all="ignore")
    def _rough(self, level: int, cells: Box) -> Array:
        """Which cells cannot be interpolated: they bend too sharply, or lie by a blank or a kink."""
        around = _grown(cells, 2 * self._long, 3 * self._long)
        nodes = self._kept(self._computed, level, self._nodes[level], around)
        axes = np.flatnonzero(self._long).tolist()
        differences = np.zeros(np.add(cells.shape, self._long)[::-1], self._dtype)
        for axis in axes:
            lines = nodes
            for other in set(axes) - {axis}:
                lines = lines[:, *_along(other, 2, -2)]
            fourth = np.diff(lines, 4, axis=3 - axis)
            differences += np.sqrt((fourth * fourth).sum(0))
        rough: Array = ~(differences <= self._most_difference)
        for axis in axes:
            rough = rough[_along(axis, None, -1)] | rough[_along(axis, 1, None)]
        # Beside a kink, differences understate the error: so every cell that meets at its nearest node.
        nearest = np.rint(self._kinks / self._steps[level]).astype(int)
        meeting = np.indices(tuple(self._long + 1)).reshape(3, -1).T
        kinks = _inside((nearest[:, None] - meeting).reshape(-1, 3), cells)
        rough[kinks[:, 2], kinks[:, 1], kinks[:, 0]] = True
        return rough
