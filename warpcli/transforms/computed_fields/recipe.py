"""A field that is computed from a given one: a velocity integrated, a flow resized, or both in that order.

The work waits until points are moved, so it runs on the job's engine, and only in the direction that is used.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box, Grid, Shape
from warpcli.geometry.maps import Inverse, Map, MapLike, MapLocator, PerEntry, as_map
from warpcli.geometry.matrices import Array, affine, inverse
from warpcli.io.field_arrays import as_field
from warpcli.io.image import Computed, Image, row_bands
from warpcli.io.long_arrays import gathered
from warpcli.runtime.memory import Share, room_for

_NO_POSITION = np.diag([0.0, 0, 0, 1])


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to compute displacements that count in the indices of their own nodes."""

    vectors: Lookup
    """Takes the index of a node to the vector that is given there, and not to a position."""
    nodes: Grid
    steps: int | None = None
    """How often a velocity is squared. None if the vectors are displacements already."""
    backwards: bool = False
    resized_to: Shape | None = None
    _done: list[Array] = field(default_factory=list, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    @property
    def scale(self) -> float:
        """What the vectors are multiplied by before the first squaring."""
        return (-1 if self.backwards else 1) * 0.5 ** (self.steps or 0)

    @cached_property
    def negated(self) -> "Recipe":
        other = replace(self, backwards=not self.backwards)
        # So that two inversions share one result.
        vars(other)["negated"] = self
        return other

    def displacements(self, locator: MapLocator) -> Array:
        """Return `[z, y, x, component]`. It is computed once, and lies in a scratch file if it is large."""
        with self._lock:
            if not self._done:
                moves = self._on_nodes(
                    locator, partial(locator.locate, [self.vectors.then(affine(self.scale))])
                )
                for _ in range(self.steps or 0):
                    moves = self._on_nodes(locator, partial(_twice, locator, moves))
                self._done.append(
                    self._resized(locator, moves, self.resized_to) if self.resized_to else moves
                )
        return self._done[0]

    def _block(self, locator: MapLocator, compute: Callable[[Box], Array], box: Box) -> Array:
        ndim = self.nodes.ndim
        out = np.empty((*box.shape[::-1], ndim), np.float32)
        return locator.filled(box, out, lambda tile: compute(tile)[..., :ndim])

    def _on_nodes(self, locator: MapLocator, compute: Callable[[Box], Array]) -> Array:
        (nx, ny, nz), ndim = self.nodes.shape, self.nodes.ndim
        slabs = row_bands(self.nodes.shape, room_for(Share.SLAB) // (4 * ndim * nx))
        return gathered(
            (self._block(locator, compute, slab) for slab in slabs), (nz, ny, nx, ndim), np.float32
        )

    def _resized(self, locator: MapLocator, moves: Array, shape: Shape) -> Array:
        """As `F.interpolate` without `align_corners`. A result too large to hold is made in windows."""
        grid = self.nodes.resized(shape)
        lookup = replace(Lookup.of(moves, grid.world_from_index, outside="edge"), matrix=_NO_POSITION)
        compute = partial(locator.locate, [lookup.then(affine(np.divide(shape, self.nodes.shape)))])
        reader = Computed(lambda _, box: self._block(locator, compute, box))
        return as_field(
            Image("the resized flow", grid, np.dtype("float32"), reader, "zyxc", channels=grid.ndim)
        )


def _twice(locator: MapLocator, moves: Array, tile: Box) -> Array:
    """One squaring: the displacements of going through `moves`, and through them again."""
    once = Lookup.of(moves, np.eye(4), outside="edge")
    moved = locator.locate([once, once], tile)
    for axis, indices in enumerate(np.ogrid[tile.slices][::-1]):
        moved[..., axis] -= indices
    return moved


def recipe_for(positions: Lookup, grid: Grid, at_rest: Array | None = None) -> Recipe:
    """The recipe for the vectors by which `positions` moves a grid's points, or moves them from `at_rest`."""
    rest = np.eye(4) if at_rest is None else at_rest
    vectors = replace(positions.unbounded(), matrix=positions.matrix - rest + _NO_POSITION)
    by_index = vectors.after(grid.world_from_index).then(affine(grid.index_from_world[:3, :3]))
    return Recipe(by_index, Grid.in_world(grid.sizes, np.eye(4)))


def shape_only(grid: Grid) -> Array:
    """What stands in a lookup for a field on this grid, until it is computed."""
    return np.broadcast_to(np.float32(0), (*grid.shape[::-1], grid.ndim))


@dataclass(frozen=True, eq=False)
class ComputedField(Map):
    """The matrix `first`, then a lookup in the field of a recipe, then the matrix `last`."""

    recipe: Recipe
    lookup: Lookup
    """Its field has only the right shape."""
    name: str
    first: Array = field(default_factory=partial(np.eye, 4))
    last: Array = field(default_factory=partial(np.eye, 4))

    @staticmethod
    def of(recipe: Recipe, lookup: Lookup, name: str) -> "ComputedField":
        """`lookup` places the recipe's nodes, and has the rule for beyond them."""
        in_space = inverse(lookup.index_from_point, f"The grid of {name}")[:3, :3]
        return ComputedField(recipe, replace(lookup, from_vector=in_space), name)

    @cached_property
    def outline(self) -> Lookup:
        """The whole map as one lookup, but for the values of its field."""
        return self.lookup.after(self.first).then(self.last).snapped()

    def worked_out(self, locator: MapLocator) -> Lookup:
        return replace(self.outline, field=self.recipe.displacements(locator))

    def move(self, points: Array, locator: MapLocator) -> Array:
        return locator.locate([self.worked_out(locator)], points)

    def inverted(self, name: str) -> Map:
        # A matrix that is added to a flow, and not composed with it, is not undone by flowing back.
        if self.recipe.steps is None or not np.array_equal(self.lookup.matrix, np.eye(4)):
            return Inverse(self, name)
        first, last = inverse(self.last, name), inverse(self.first, name)
        return replace(self, recipe=self.recipe.negated, first=first, last=last)

    @property
    def domain(self) -> Grid:
        return self.outline.domain

    def after(self, matrix: Array) -> "ComputedField":
        return replace(self, first=self.first @ matrix)

    def then(self, matrix: Array) -> "ComputedField":
        return replace(self, last=matrix @ self.last)

    def thickened(self) -> "ComputedField":
        return replace(self, lookup=self.lookup.thickened())


def with_fields_changed(maps: Sequence[MapLike], change: Callable[[Map], Map]) -> list[MapLike]:
    """Return a link's maps, with `change` made to each that is no matrix, in every frame."""

    def changed(part: MapLike) -> MapLike:
        if isinstance(part, PerEntry):
            return replace(part, entries=[with_fields_changed(entry, change) for entry in part.entries])
        return change(as_map(part)) if as_map(part).as_matrix is None else part

    return [changed(part) for part in maps]
