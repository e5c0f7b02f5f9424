"""A link: one transform that has been read, and is not yet bound to the grids that it joins."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import MapLike
from warpcli.geometry.matrices import Array
from warpcli.transforms.registry import FORMATS
from warpcli.transforms.tool import Tool

Side = Literal["source", "target"]


@dataclass(frozen=True)
class ReadContext:
    """The facts about the job that can change how a transform is read."""

    anatomical: bool = True
    """Whether the image is a volume in a scanner's space, rather than a picture, stack or array."""
    ndim: int | None = None
    align_corners: bool = False


@dataclass(frozen=True)
class Ends:
    """The grids of a link's source (the moving image) and target (the fixed one), as far as they are known.

    A tool asks only for those that its maths needs. `certain` accepts only a named grid, `source` and
    `target` accept an assumed one too, and all three refuse the job if there is none.
    """

    name: str
    named: dict[Side, Grid | None]
    """The grids that a file, an option, the input, the reference or a neighbouring link states."""
    assumed: dict[Side, Grid | None]
    """The named grids, with a gap filled by the grid before the link or, at the chain's end, the output's."""
    output_side: Side | None = None
    """The side on which the chain ends, if this link is its last."""
    naming: str = "add ,{side}=IMAGE to the transform"
    """For a refusal's hint: how the user can name a missing grid."""

    def _require(self, grid: Grid | None, side: Side) -> Grid:
        if grid is None:
            image = "moving" if side == "source" else "fixed"
            raise InputError(
                f"{self.name} needs the grid of its {side}, which it does not hold.",
                hint=f"Name the {image} image that it was made for: {self.naming.format(side=side)}.",
            )
        return grid

    def require_mm(self) -> None:
        """Refuse images that are not in mm, for a tool that ignores a header's unit."""
        for side in ("source", "target"):
            grid = self.known(side)
            if grid and grid.placement and grid.placement.unit not in ("mm", "unknown"):
                raise InputError(
                    f"The {side} of {self.name} is placed in {grid.placement.unit}s, "
                    "which the tool of that format takes for mm.",
                    hint="Set the unit in that image's header (xyzt_units) to mm; leave its numbers alone.",
                )

    def known(self, side: Side) -> Grid | None:
        """Return the named grid, or the output's at the chain's end; else None."""
        return self.assumed[side] if side == self.output_side else self.named[side]

    def certain(self, side: Side) -> Grid:
        """Return the named grid, or refuse. For a map that an assumed grid could make silently wrong."""
        return self._require(self.named[side], side)

    @property
    def source(self) -> Grid:
        return self._require(self.assumed["source"], "source")

    @property
    def target(self) -> Grid:
        return self._require(self.assumed["target"], "target")


class Scan(NamedTuple):
    """The image as it was acquired: the chain's input or, for an inverted link, its reference."""

    grid: Grid
    image: Any
    """Its path, or whatever else the job was given for it; None if only its grid is known."""
    maps: Sequence[MapLike]
    """From the world at the link's source to the scan's."""


class Stage(NamedTuple):
    """A file's place among those of one registration, as its name tells it."""

    run: str
    """The same for all the files of that registration."""
    number: int
    """The moving image passes the stages in rising order."""
    kind: str
    is_field: bool = False
    backwards: bool = False
    """Whether the file holds its stage's inverse."""
    twin: Path | None = None
    """The name that the tool gives to the file for the other way."""


@dataclass(frozen=True)
class Link:
    """What a tool's reader returns. Many transforms become maps only once their images' grids are known."""

    format: str
    kind: str
    """What the file holds, in a few words: "matrix", "displacement field"."""
    maps: Callable[[Ends], Sequence[MapLike]]
    """Given the grids at its ends, returns the maps from the target's world to the source's, in RAS mm."""
    ndim: int | None
    """2 or 3 if it fits only images of that dimension; None if it fits both."""
    likely_ndim: int | None = None
    """If it fits both: the dimension to assume for an input array whose axes nothing else settles."""
    source: Grid | None = None
    """The moving image's grid, if the file states it."""
    target: Grid | None = None
    """The fixed image's grid, if the file states it."""
    place: Callable[[Grid, Grid | None], Grid] | None = None
    """For a field that does not say where it lies: returns its grid, given the source's and the target's."""
    stand_in: Grid | None = None
    """A made-up grid for both ends, with which `info` can describe the link when no image is given."""
    stays: bool = False
    """Whether the image keeps its own grid if nothing names a target, as in motion correction."""
    follows_shape: bool = False
    """Whether, as the last link, its numbers refer to the output grid after `--shape` or `--spacing`.

    Such a link takes `size=`, and then refers to that instead.
    """
    stage: Stage | None = None
    includes: Sequence[Path] = ()
    """The files of other transforms that it applies as part of itself."""
    doubt_of_reference: Callable[[Grid], str | None] | None = None
    """Returns a warning if its own tool would give another image on this reference than warpcli does."""
    options: Collection[str] = ()
    """The options of `-t` that it takes, besides its tool's own and those of every link."""
    fill: tuple[str, float] | None = None
    """The name and the value of the setting in its file for what its tool writes outside the image."""
    needs_no_size: bool = False
    """Whether it can move points with no image named, although it is more than a matrix."""
    facts: Mapping[str, Any] | None = None
    """What `info` says of it, besides how it moves the image."""
    array_axes: str | None = None
    """For a field that is a bare array: how its axes were read, as in "tzyxc"."""
    for_scan: "Callable[[Scan], Link] | None" = None
    """For a link that depends on the scan and on the links between the two: returns it with its `maps`."""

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


def constant_maps(maps: Sequence[MapLike]) -> Callable[[Ends], Sequence[MapLike]]:
    """Return a `Link.maps` for maps that are the same whatever the grids."""
    return lambda _: maps
