"""A chain: links in the order that the image travels, each with the grids that it joins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import MapLike, inverted
from warpcli.transforms.link import Link
from warpcli.transforms.syntax import Transform


class Unbound(NamedTuple):
    """A link, with the grids that its file or its options name.

    The image enters it on `start` and leaves it on `end`, so `invert` swaps its source and its target.
    """

    spec: Transform
    link: Link
    start: Grid | None
    end: Grid | None


class Bound(NamedTuple):
    """A link, with its grids in this job and its maps between them."""

    spec: Transform
    link: Link
    start: Grid | None
    end: Grid | None
    maps: Sequence[MapLike]
    """From the world at its end to the world at its start."""


@dataclass(frozen=True)
class Chain:
    """Links in the order the image travels, and `maps` from the target's world to the source's."""

    links: Sequence[Bound]
    maps: Sequence[MapLike]
    source: Grid | None
    target: Grid | None
    unresampled: Grid | None = None
    """The target before `--shape` or `--spacing`."""

    @property
    def grids(self) -> list[Grid]:
        """Every grid that is known, from the source to the target."""
        between = [grid for link in self.links for grid in (link.start, link.end)]
        return [grid for grid in (self.source, *between, self.target) if grid]

    @property
    def stated_ndim(self) -> int | None:
        """The dimension of a grid, or of a link that fits only one; None if there is neither."""
        said = [grid.ndim for grid in self.grids] + [bound.link.ndim for bound in self.links]
        return next(filter(None, said), None)

    @property
    def ndim(self) -> int | None:
        return self.stated_ndim or likely_ndim([bound.link for bound in self.links])

    @property
    def modulates(self) -> bool:
        """Whether any link has the option `modulate`."""
        return any(link.spec.modulate for link in self.links)

    @property
    def onwards(self) -> list[MapLike]:
        """The maps from the source's world to the target's."""
        names = {id(part): link.spec.name for link in self.links for part in link.maps}
        return [
            back for part in self.maps[::-1] for back in inverted([part], names.get(id(part), "The chain"))
        ]

    @property
    def anatomical(self) -> bool:
        """Whether it joins volumes, not pictures. With no grid, only a 2D chain is for pictures."""
        grid = self.source or self.target
        return grid.anatomical if grid else self.ndim != 2


def likely_ndim(links: Sequence[Link]) -> int | None:
    """Return the dimension that a link requires or, failing that, suggests."""
    said = [link.ndim for link in links] + [link.likely_ndim for link in links]
    return next(filter(None, said), None)
