"""The maps that every transform is made of. Each pulls: it takes a target's point to the source's.

A sequence of maps is in the order in which a point meets them. In one, a bare 4x4 array is a `Matrix`.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

import numpy as np

from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.matrices import Array, embed, inverse, is_affine, transform

if TYPE_CHECKING:
    from warpcli.geometry.field_lookup import Lookup

EntryAxis: TypeAlias = Literal["frame", "slice", "channel"]


class MapLocator(Protocol):
    """What a map may ask of the job that it is in: `resample.locator.Locator`."""

    def locate(self, maps: Sequence["MapLike"], where: Box | Array) -> Array: ...

    def solve(self, inverse: "Inverse", points: Array) -> Array: ...

    def filled(self, box: Box, out: Array, compute: Callable[[Box], Array]) -> Array: ...


class Map(Protocol):
    """A function from points to points. A new kind inherits this, and has to define only `move`.

    The defaults then give it both engines, input windows, derivatives and a numerical inverse. The other
    members are there to be overridden by a kind that can do better.
    """

    name: str = "The transform"
    """What messages call it."""

    @abstractmethod
    def move(self, points: Array, locator: MapLocator) -> Array:
        """Return where float64 `[z, y, x, 3]` points go, as a new array; NaN for one that goes nowhere.

        Several threads call it at once, and a point's result must not depend on the other points.
        """

    def inverted(self, name: str) -> "Map":
        """The map that undoes it; `name` is for messages."""
        return Inverse(self, name)

    @property
    def undoes(self) -> "Map | None":
        """For an `Inverse`, the map that it inverts. None for any other kind."""
        return None

    @property
    def as_matrix(self) -> Array | None:
        """Its 4x4, if it is affine or projective. Engines run a matrix themselves, without `move`."""
        return None

    @property
    def as_lookup(self) -> "Lookup | None":
        """Its field of vectors, if it is one. Engines run a lookup themselves, without `move`."""
        return None

    def worked_out(self, locator: MapLocator) -> "Map":
        """The same map as a lookup, if it is a field that has first to be computed on the job's engine."""
        return self

    @property
    def kinks(self) -> Array | None:
        """If it is smooth but at a few points, those, as `[point, 3]`. It is then worth tabulating."""
        return None

    def on_box(self, box: Box) -> "Lookup | None":
        """The same map for a block of indices alone, if engines can run that."""
        return None

    @property
    def domain(self) -> Grid | None:
        """A grid of points that covers the region in which it does something, if it has such a region."""
        return None

    def after(self, matrix: Array) -> "Map | None":
        """One map for an affine `matrix` and then this, if its kind can take a matrix in."""
        return None

    def then(self, matrix: Array) -> "Map | None":
        """One map for this and then an affine `matrix`, if its kind can take a matrix in."""
        return None

    def snapped(self) -> "Map":
        """The same map, with numbers that are whole or half but for rounding made exactly so."""
        return self

    def thickened(self) -> "Map":
        """The same map, continued across an axis on which it has one sample, so that it has a derivative."""
        return self

    def entry_matrices(self, axis: EntryAxis) -> Array | None:
        """Its 4x4, or a stack with one for each frame, slice or channel, if it holds nothing else."""
        return self.as_matrix

    def entry_count(self, axis: EntryAxis) -> int:
        """How many frames, slices or channels it tells apart."""
        return 1

    def entry(self, axis: EntryAxis, index: int) -> Sequence["MapLike"]:
        """The maps that it is for one frame, slice or channel."""
        return [self]


MapLike: TypeAlias = Map | Array


def snap(matrix: Array) -> Array:
    """Make whole and half numbers exact, however many worlds the matrix has been through."""
    halves = np.round(matrix * 2) / 2
    return np.where(np.abs(matrix - halves) <= 1e-9, halves, matrix)


@dataclass(frozen=True, eq=False)
class Matrix(Map):
    """An affine or projective map."""

    matrix: Array

    def move(self, points: Array, locator: MapLocator) -> Array:
        return transform(self.matrix, points)

    def inverted(self, name: str) -> "Matrix":
        return Matrix(inverse(self.matrix, name))

    @property
    def as_matrix(self) -> Array:
        return self.matrix

    def snapped(self) -> "Matrix":
        # A homography means the same at any scale, and is affine if only rounding tilts it.
        scale = self.matrix[3, 3]
        if not scale or np.abs(self.matrix[3, :3] / scale).max() > 1e-15:
            return self
        return Matrix(embed(snap(self.matrix[:3] / scale), 3))


@dataclass(frozen=True, eq=False)
class Inverse(Map):
    """A map the other way. It is solved only when points are moved, so that two inversions cancel."""

    forward: Map
    name: str

    def move(self, points: Array, locator: MapLocator) -> Array:
        return locator.solve(self, points)

    def inverted(self, name: str) -> Map:
        return self.forward

    @property
    def undoes(self) -> Map:
        return self.forward

    @property
    def kinks(self) -> Array | None:
        # Where they lie on this side is not known without moving them.
        return None if self.forward.kinks is None else np.empty((0, 3))

    def thickened(self) -> "Inverse":
        return replace(self, forward=self.forward.thickened())


@dataclass(frozen=True, eq=False)
class PerEntry(Map):
    """Other maps for each frame, slice or channel of an image."""

    entries: Sequence[Sequence[MapLike]]
    name: str
    axis: EntryAxis = "frame"

    def move(self, points: Array, locator: MapLocator) -> Array:
        raise TypeError(f"{self.name} differs by {self.axis}, so one entry has to be chosen first")

    def inverted(self, name: str) -> "PerEntry":
        return replace(self, entries=[inverted(entry, name) for entry in self.entries])

    def entry_matrices(self, axis: EntryAxis) -> Array | None:
        bare = all(len(entry) == 1 and isinstance(entry[0], np.ndarray) for entry in self.entries)
        return np.array([entry[0] for entry in self.entries]) if bare and axis == self.axis else None

    def entry_count(self, axis: EntryAxis) -> int:
        return len(self.entries) if axis == self.axis else 1

    def entry(self, axis: EntryAxis, index: int) -> Sequence[MapLike]:
        return self.entries[index] if axis == self.axis else [self]


def as_map(given: MapLike) -> Map:
    return Matrix(given) if isinstance(given, np.ndarray) else given


def inverted(maps: Sequence[MapLike], name: str) -> list[Map]:
    """The maps that undo these; `name` is for messages."""
    return [as_map(part).inverted(name) for part in reversed(maps)]


def _as_one(first: Map, second: Map) -> Map | None:
    """Return one map that does `first` and then `second`, if they can be merged."""
    before, after = first.as_matrix, second.as_matrix
    if before is not None and after is not None:
        return Matrix(after @ before)
    if before is not None and is_affine(before):
        return second.after(before)
    return first.then(after) if after is not None and is_affine(after) else None


def merged(maps: Sequence[MapLike]) -> list[Map]:
    """The same sequence, with each matrix merged into a neighbour that can take it in."""
    fewer: list[Map] = []
    for part in map(as_map, maps):
        if fewer and (both := _as_one(fewer[-1], part)):
            fewer[-1] = both
        else:
            fewer.append(part)
    return fewer


def for_frames(entries: Sequence[Sequence[MapLike]], name: str) -> list[MapLike]:
    """Return maps that use `entries[n]` for frame `n`. A single entry serves every frame."""
    return list(entries[0]) if len(entries) == 1 else [PerEntry(entries, name)]


def entry_count(maps: Sequence[MapLike], axis: EntryAxis) -> int:
    """How many frames, slices or channels the maps tell apart."""
    return max((as_map(part).entry_count(axis) for part in maps), default=1)


def frame_count(maps: Sequence[MapLike]) -> int:
    return entry_count(maps, "frame")


def of_entry(maps: Sequence[MapLike], axis: EntryAxis, index: int) -> list[MapLike]:
    """The maps that one frame, slice or channel goes through."""
    return [chosen for part in maps for chosen in as_map(part).entry(axis, index)]


def entries_along(axis: EntryAxis, maps: Sequence[MapLike]) -> list[MapLike]:
    """The same maps, with the entries that a reader took for frames going along `axis`."""
    return [replace(part, axis=axis) if isinstance(part, PerEntry) else part for part in maps]


def of_frame(maps: Sequence[MapLike], frame: int, channel: int = 0) -> list[MapLike]:
    """The maps that one frame goes through; if its channels move apart, those of one channel."""
    return of_entry(of_entry(maps, "frame", frame), "channel", channel)
