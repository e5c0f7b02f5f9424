"""The thin-plate spline: the map through pairs of points that bends least, with the kernel r² log r."""

from dataclasses import dataclass

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import Map, MapLocator
from warpcli.geometry.matrices import Array, affine

# Pairs of a point and a centre that are worked on at once: what the processor's cache holds.
_PAIRS = 1 << 16
# A multiple of every vector width, so that no point falls in a loop's tail and is rounded otherwise.
_LANES = 64
_DOMAIN_NODES = {2: 128, 3: 32}


def _kernel(squares: Array) -> Array:
    """Twice r² log r, from r². `squares` is overwritten."""
    np.maximum(squares, 1e-300, out=squares)
    squares *= np.log(squares)
    return squares


@dataclass(frozen=True, eq=False)
class ThinPlate(Map):
    """Moves a point by an affine part and a weighted kernel about each centre. In 2D it leaves z alone."""

    centres: Array
    """`[centre, axis]`, with 2 or 3 axes."""
    weights: Array
    """`[term, axis]`: a row for each centre, then one for each axis, then the shift."""
    name: str

    @staticmethod
    def through(centres: Array, goals: Array, name: str) -> "ThinPlate":
        """The spline that takes each centre to its goal. The centres are distinct, and not flat."""
        count, ndim = centres.shape
        system = np.zeros((count + ndim + 1,) * 2)
        for along in centres.T:
            system[:count, :count] += np.subtract.outer(along, along) ** 2
        _kernel(system[:count, :count])
        system[:count, count:] = np.column_stack([centres, np.ones(count)])
        system[count:, :count] = system[:count, count:].T
        weights = np.linalg.solve(system, np.pad(goals - centres, [(0, ndim + 1), (0, 0)]))
        return ThinPlate(centres, weights, name)

    def move(self, points: Array, locator: MapLocator) -> Array:
        moved = points.reshape(-1, 3).copy()
        ndim = self.centres.shape[1]
        moved[:, :ndim] += self.displacements(moved[:, :ndim])
        return moved.reshape(points.shape)

    @np.errstate(all="ignore")
    def displacements(self, points: Array) -> Array:
        """Return how far `[point, axis]` moves. BLAS is avoided: its digits depend on the other points."""
        count, ndim = self.centres.shape
        width = _LANES * max(1, _PAIRS // (_LANES * count))
        # Its product with a point's (x, y[, z], 1, |p|²) is their squared distance.
        distances = np.column_stack([-2 * self.centres, (self.centres**2).sum(1), np.ones(count)])
        out, terms, squares = np.empty(points.shape), np.ones((ndim + 2, width)), np.empty((count, width))
        for start in range(0, len(points), width):
            part = points[start : start + width]
            terms[:ndim, : len(part)] = part.T
            np.einsum("ap,ap->p", terms[:ndim], terms[:ndim], out=terms[-1])
            np.einsum("ct,tp->cp", distances, terms, out=squares)
            sums = np.einsum("ca,cp->ap", self.weights[:count], _kernel(squares))
            sums += np.einsum("ta,tp->ap", self.weights[count:], terms[:-1])
            out[start : start + width] = sums.T[: len(part)]
        return out

    @property
    def kinks(self) -> Array:
        return np.pad(self.centres, [(0, 0), (0, 3 - self.centres.shape[1])])

    @property
    def domain(self) -> Grid:
        """The box of the centres."""
        ndim = self.centres.shape[1]
        nodes = _DOMAIN_NODES[ndim]
        steps = np.ptp(self.centres, axis=0) / (nodes - 1)
        return Grid.in_world((nodes,) * ndim, affine(steps, self.centres.min(0)))
