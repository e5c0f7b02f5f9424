"""A link: one transform that has been read, and is not yet bound to the grids that it joins."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import MapLike
from warpcli.geometry.matrices import Array
from warpcli.transforms.registry import FORMATS
from warpcli.transforms.tool import Tool

Side = Literal["source", "target"]


@dataclass(frozen=True)
class ReadContext:
    """What the reader of a transform may know of the job."""

    anatomical: bool = True
    """Whether the image is a NIfTI or MGZ, rather than a picture, stack or array."""
    ndim: int | None = None
    align_corners: bool = False


@dataclass(frozen=True)
class Ends:
    """The grids at the two ends of a link.

    A tool asks only for those that its maths needs, and is refused if one is not known as surely as it asks.
    """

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

    def require_mm(self) -> None:
        """For a tool that ignores a header's unit, whose numbers would be a thousand times off here."""
        for side in ("source", "target"):
            grid = self.known(side)
            if grid and grid.placement and grid.placement.unit not in ("mm", "unknown"):
                raise InputError(
                    f"The {side} of {self.name} is placed in {grid.placement.unit}s, "
                    "which the tool of that format takes for mm.",
                    hint="Set the unit in that image's header (xyzt_units) to mm; leave its numbers alone.",
                )

    def known(self, side: Side) -> Grid | None:
        """The grid that something names, or the output's; never the one before the link."""
        return self.assumed[side] if side == self.output_side else self.named[side]

    def certain(self, side: Side) -> Grid:
        """The grid that something names. For a map that an assumed grid could make silently wrong."""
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
    maps: Callable[[Ends], Sequence[MapLike]]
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
    options: Collection[str] = ()
    """Which of `absolute`, `outside`, `order`, `components` and `key` it heeded."""

    @property
    def tool(self) -> Tool:
        return FORMATS[self.format]

    def between(self, conversions: Callable[[Ends], tuple[Array, Array]]) -> "Link":
        """Turn a link whose maps are in its tool's own coordinates into one between worlds.

        `conversions` returns the matrices `own_from_target` and `source_from_own`.
        """

        def maps(ends: Ends) -> list[MapLike]:
            own_from_target, source_from_own = conversions(ends)
            return [own_from_target, *self.maps(ends), source_from_own]

        return replace(self, maps=maps)


def fixed(maps: Sequence[MapLike]) -> Callable[[Ends], Sequence[MapLike]]:
    """For maps that need no grid."""
    return lambda _: maps
