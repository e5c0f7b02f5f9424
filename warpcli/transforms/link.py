"""A transform that has been read, and waits for the grids that it joins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import Lookup, Map

Side = Literal["source", "target"]


@dataclass(frozen=True)
class Context:
    """What a reader may know of the job."""

    anatomical: bool = True
    """Whether the image is a NIfTI or MGZ, rather than a picture, stack or array."""
    ndim: int | None = None
    align_corners: bool = False


@dataclass(frozen=True)
class Ends:
    """The grids of a link. A format asks only for those that its maths needs, with the certainty it needs."""

    name: str
    named: dict[Side, Grid | None]
    """Stated by a file, an option, the input, the reference or a neighbour."""
    assumed: dict[Side, Grid | None]
    """The same, or else the grid before the link; at the chain's end, the output's."""
    output_side: Side | None = None
    """The side on which the chain ends, if this link is its last."""
    naming: str = "add ,{side}=IMAGE to the transform"

    def _require(self, grid: Grid | None, side: Side) -> Grid:
        if grid is None:
            image = "moving" if side == "source" else "fixed"
            raise InputError(
                f"{self.name} needs the grid of its {side}, which it does not hold.",
                hint=f"Name the {image} image that it was made for: {self.naming.format(side=side)}.",
            )
        return grid

    def known(self, side: Side) -> Grid | None:
        """The grid that something names, or the output's; never the one before the link."""
        return self.assumed[side] if side == self.output_side else self.named[side]

    def certain(self, side: Side) -> Grid:
        return self._require(self.named[side], side)

    @property
    def source(self) -> Grid:
        return self._require(self.assumed["source"], "source")

    @property
    def target(self) -> Grid:
        return self._require(self.assumed["target"], "target")


@dataclass(frozen=True)
class Link:
    format: str
    kind: str
    """What the file holds, in a few words: "matrix", "displacement field"."""
    maps: Callable[[Ends], Sequence[Map]]
    """From the target's world to the source's."""
    ndim: int | None
    """The dimension of the images that it fits, where it fits only one."""
    likely_ndim: int | None = None
    """What it suggests of an array's axes, where it fits both."""
    source: Grid | None = None
    target: Grid | None = None
    place: Callable[[Grid, Grid | None], Grid] | None = None
    """For a field with a size but no place: its grid, given the source and any named target."""
    stand_in: Grid | None = None
    """A grid that can play both images where the link is only to be described."""
    stays: bool = False
    """Where nothing names its target, that is its source."""
    follows_shape: bool = False
    """At the chain's end it refers to the grid of `--shape` or `--spacing`."""
    foreign: bool = False
    """It works in the world in which another tool placed the images."""
    options: frozenset[str] = frozenset()
    """Which of `absolute`, `outside`, `order`, `components` and `key` it heeded."""


@dataclass(frozen=True, eq=False)
class PaddedSpline(Lookup):
    """A spline to which its reader `added` knots on each side. A fold among those is not the file's."""

    added: int = 0


def fixed(maps: Sequence[Map]) -> Callable[[Ends], Sequence[Map]]:
    """For maps that need no grid."""
    return lambda _: maps
