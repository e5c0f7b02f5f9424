"""Bind each link of a chain to the grids that it joins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, same_place
from warpcli.geometry.maps import Map, inverted
from warpcli.transforms.link import Ends, Link, Side
from warpcli.transforms.store_units import IN_STORE_UNITS, in_mm
from warpcli.transforms.syntax import Transform


class Unbound(NamedTuple):
    """A link, with the grids that its file or its options name for the image's way through it."""

    spec: Transform
    link: Link
    start: Grid | None
    end: Grid | None


class Bound(NamedTuple):
    spec: Transform
    link: Link
    start: Grid | None
    end: Grid | None
    maps: Sequence[Map]
    """From the world at its end to the world at its start."""


@dataclass(frozen=True)
class Chain:
    """Links in the order the image travels, and `maps` from the target's world to the source's."""

    links: Sequence[Bound]
    maps: Sequence[Map]
    source: Grid | None
    target: Grid | None

    @property
    def grids(self) -> list[Grid]:
        between = [grid for link in self.links for grid in (link.start, link.end)]
        return [grid for grid in (self.source, *between, self.target) if grid]

    @property
    def stated_ndim(self) -> int | None:
        """The dimension that a grid or a link insists on."""
        said = [grid.ndim for grid in self.grids] + [bound.link.ndim for bound in self.links]
        return next(filter(None, said), None)

    @property
    def ndim(self) -> int | None:
        return self.stated_ndim or likely_ndim([bound.link for bound in self.links])

    @property
    def onwards(self) -> list[Map]:
        """The maps from the source's world to the target's."""
        names = {id(step): link.spec.name for link in self.links for step in link.maps}
        return [
            back for step in self.maps[::-1] for back in inverted([step], names.get(id(step), "The chain"))
        ]

    @property
    def anatomical(self) -> bool:
        """With no grid to say, a 2D chain is for pictures and a 3D one for volumes."""
        grid = self.source or self.target
        return grid.anatomical if grid else self.ndim != 2


def likely_ndim(links: Sequence[Link]) -> int | None:
    said = [link.ndim for link in links] + [link.likely_ndim for link in links]
    return next(filter(None, said), None)


class _KnownGrids:
    """Headers hold float32, so one grid comes with slightly different numbers. The first stands for all."""

    def __init__(self) -> None:
        self._grids: list[Grid] = []

    def __call__(self, grid: Grid | None) -> Grid | None:
        if grid is None:
            return None
        for known in self._grids:
            if (known.kind, known.unplaced) == (grid.kind, grid.unplaced) and known.same_as(grid):
                return known
        self._grids.append(grid)
        return grid


def bind(
    links: Sequence[Unbound],
    source: Grid | None,
    reference: Grid | None,
    regrid: Callable[[Grid], Grid] = lambda grid: grid,
) -> Chain:
    """Join `source` to `regrid` of the reference, else of the last link's end, else of `source`."""
    _check_dimensions(links, source, reference)
    links, known = _in_mm(links, source, reference), _KnownGrids()
    given = _given_grids(links, source, reference)
    joint = before = first = known(given(source))
    base = reference or source
    base_twin = known(given(base))
    bound = []
    for at, (spec, link, own_start, own_end) in enumerate(links):
        last = at == len(links) - 1
        start = given(own_start) or joint
        end = given(own_end or (reference if last else links[at + 1].start))
        if link.place and (near := start or before or end):
            if spec.invert:
                start = link.place(near, None)
            else:
                end = link.place(near, end)
        if link.stays:
            end = end or start
        if last and end and not reference:
            base, base_twin = end, known(end)
        start, end = known(start), known(end)
        assumed_start = start or before
        assumed_end = end or (base_twin if last else assumed_start)
        if last and link.follows_shape and assumed_end and assumed_end is base_twin:
            assumed_end = regrid(assumed_end)
        if link.foreign:
            _refuse_unplaced(spec, assumed_start, assumed_end, base if last else None)
        sides: tuple[Side, Side] = ("target", "source") if spec.invert else ("source", "target")
        named = dict(zip(sides, (start, end), strict=True))
        assumed = dict(zip(sides, (assumed_start, assumed_end), strict=True))
        maps = link.maps(Ends(spec.name, named, assumed, sides[1] if last else None))
        maps = inverted(maps, spec.name) if spec.invert else maps
        bound.append(Bound(spec, link, start, assumed_end if end or last else None, maps))
        joint, before = end, assumed_end

    maps = [step for link in reversed(bound) for step in link.maps]
    if base and base_twin:
        if not links and first:
            maps = [same_place(first, base_twin)]
        if base_twin is not base:
            maps.insert(0, base_twin.world_from_index @ base.index_from_world)
    if source and first and first is not source:
        maps.append(source.world_from_index @ first.index_from_world)
    return Chain(bound, maps, source or (bound[0].start if bound else None), base and regrid(base))


def _in_mm(links: Sequence[Unbound], source: Grid | None, reference: Grid | None) -> list[Unbound]:
    """Bring ITK's links from the units of the stores that they join. Where no image says, a unit goes on."""
    # A link's own grid is in its own numbers, and so says nothing of their unit.
    starts = [None if start is link.target else start for _, link, start, _ in links]
    ends = [None if end is link.target else end for _, link, _, end in links]
    counted = [link.format in IN_STORE_UNITS for _, link, _, _ in links]
    first = next(filter(None, (source, *starts, *ends, reference)), None)
    units, result = first.units if first else (), list(links)
    for at, (spec, link, start, end) in enumerate(links):
        if not counted[at]:
            units = end.units if end else units
            continue
        before = named.units if (named := starts[at]) else units
        after = ends[at] or next(iter(starts[at + 1 :]), None) or (not any(counted[at + 1 :]) and reference)
        units = after.units if after else before
        if before or units:
            new = in_mm(link, *((units, before) if spec.invert else (before, units)))
            start, end = (new.target if grid is link.target else grid for grid in (start, end))
            result[at] = Unbound(spec, new, start, end)
    return result


def _given_grids(
    links: Sequence[Unbound], source: Grid | None, reference: Grid | None
) -> Callable[[Grid | None], Grid | None]:
    """A DPI places a picture only among other tools' transforms and volumes. Elsewhere it is in samples."""
    grids = [source, reference, *(grid for link in links for grid in (link.start, link.end))]
    if any(link.link.foreign for link in links) or any(grid and grid.anatomical for grid in grids):
        return lambda grid: grid
    fields = {link.link.target: link.link.format for link in links}
    # Of two with one size the reference wins, since a field lies on its target.
    images = {grid.sizes: grid for grid in grids if grid and grid not in fields}
    stacks = {sizes: grid for sizes, grid in images.items() if grid.kind == "calibrated"}
    calibrated = any(grid and grid.kind == "calibrated" for grid in grids)

    def given(grid: Grid | None) -> Grid | None:
        if grid and grid.units and images and not stacks and fields.get(grid, "world") != "world":
            # Among pictures, a store's field in samples is placed as they are.
            return Grid.of_samples(grid.sizes)
        if grid is None or grid.kind != "plain":
            return grid
        if calibrated and fields.get(grid) == "world":
            return replace(grid, kind="calibrated")
        # A field in samples lies on the stack of its size, whatever its own header says.
        return (stacks.get(grid.sizes) if grid in fields else None) or Grid.of_samples(grid.sizes)

    return given


def _check_dimensions(links: Sequence[Unbound], source: Grid | None, reference: Grid | None) -> None:
    parts = [("the image", source and source.ndim), ("the reference", reference and reference.ndim)]
    for spec, link, start, end in links:
        parts.append((spec.name, link.ndim))
        parts += [(f"a grid of {spec.name}", grid.ndim) for grid in (start, end) if grid]
    (first, ndim), *others = [(name, ndim) for name, ndim in parts if ndim] or [("", 0)]
    for name, other in others:
        if other != ndim:
            raise InputError(
                f"The dimensions differ: {first} is {ndim}D, but {name} is {other}D.",
                hint="A 2D image takes 2x3 or 3x3 matrices and two components; a volume, even of one slice, "
                "takes 3x4 or 4x4 and three. For an array, say which it is with --ndim.",
            )


def _refuse_unplaced(spec: Transform, *grids: Grid | None) -> None:
    if any(grid and grid.unplaced for grid in grids):
        raise InputError(
            f"{spec.name} works in world coordinates, but an image that it joins has neither an sform nor "
            "a qform, and each tool places such an image elsewhere.",
            hint="Give the image's header the orientation that the registration used.",
        )
