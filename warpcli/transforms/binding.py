"""Bind a chain's links to a job's grids: their units, the grids that meet, and the maps that follow."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, as_shape, same_place, show_shape
from warpcli.geometry.grid_steps import GridStep, after_steps
from warpcli.geometry.maps import MapLike, inverted
from warpcli.runtime.context import warn
from warpcli.transforms.chain import Bound, Chain, Unbound
from warpcli.transforms.link import Ends, Scan, Side
from warpcli.transforms.syntax import Transform
from warpcli.transforms.zarr_units import links_in_mm


def bind(
    links: Sequence[Unbound],
    source: Grid | None,
    reference: Grid | None,
    regrid: Sequence[GridStep] = (),
    images: tuple[Any, Any] = (None, None),
) -> Chain:
    """Join the links into a chain that starts on `source`.

    It ends on the reference, else on the last link's end, else on what a `size=` left, else on `source`.
    `regrid` then resamples that. `images` are what the job was given for the source and the reference.
    """
    _check_dimensions(links, source, reference)
    _warn_of_other_placing(links, source, reference)
    links = links_in_mm(links, source, reference)
    grids = _MeetingGrids(links, source, reference, regrid)
    bound = [_bound(link, its_grids) for link, its_grids in zip(links, grids.of_links, strict=True)]
    for at, link in enumerate(links):
        if link.link.for_scan:
            whole = link.link.for_scan(_scan_of(at, links, bound, grids, images))
            bound[at] = _bound(link._replace(link=whole), grids.of_links[at])
    maps = [part for link in reversed(bound) for part in link.maps]
    if not links and grids.first and grids.last:
        maps = [same_place(grids.first, grids.last)]
    # The links may have seen the images' grids a little otherwise: without a DPI, or with other rounding.
    if grids.output and grids.last and grids.last is not grids.output:
        maps.insert(0, grids.last.world_from_index @ grids.output.index_from_world)
    if source and grids.first and grids.first is not source:
        maps.append(source.world_from_index @ grids.first.index_from_world)
    target = grids.output and after_steps(grids.output, regrid)
    return Chain(bound, maps, source or (bound[0].start if bound else None), target, grids.output)


class _LinkGrids(NamedTuple):
    """The grids on which an image enters and leaves one link: as something names them, and as assumed."""

    start: Grid | None
    end: Grid | None
    assumed_start: Grid | None
    assumed_end: Grid | None
    is_last: bool
    output: Grid | None
    """For the last link, the output's grid before any resampling."""


class _MeetingGrids:
    """Works out the grid between each link and the next.

    `output` is the grid that the chain ends on. `first` and `last` are the source's and that one as the links
    see them.
    """

    def __init__(
        self,
        links: Sequence[Unbound],
        source: Grid | None,
        reference: Grid | None,
        regrid: Sequence[GridStep],
    ) -> None:
        placed, known = _placer(links, source, reference), _KnownGrids()
        self.of_links: list[_LinkGrids] = []
        self.first = named_before = assumed_before = known(placed(source))
        self.output = reference or source
        self.last = known(placed(self.output))
        # Each grid that comes of a `size=`, and the same with the source's DPI.
        sized: dict[Grid | None, Grid] = {}
        for link, following in zip(links, [*links[1:], None], strict=False):
            start = placed(link.start) or named_before
            end = placed(link.end or (following.start if following else reference))
            start, end = _with_own_grid(link, start, end, assumed_before)
            before = start or assumed_before
            if link.spec.size and (near := end or before):
                own = _of_size(link, sized.get(near) or (source if near is self.first else None) or near)
                end = known(placed(_of_size(link, near)))
                sized[end] = own
            if not (following or reference) and (last := end or (before if before in sized else None)):
                self.output, self.last = sized.get(last, last), known(last)
            start, end = known(start), known(end)
            assumed_start = start or assumed_before
            assumed_end = end or (assumed_start if following else self.last)
            follows_shape = link.link.follows_shape and not link.spec.size
            if not following and follows_shape and assumed_end and assumed_end is self.last:
                assumed_end = after_steps(assumed_end, regrid)
            output = None if following else self.output
            self.of_links.append(_LinkGrids(start, end, assumed_start, assumed_end, not following, output))
            named_before, assumed_before = end, assumed_end


def _of_size(unbound: Unbound, grid: Grid) -> Grid:
    """Return the grid of a link's result under `size=`, given the one that it would otherwise have."""
    spec, size = unbound.spec, unbound.spec.size or ()
    # A 2D matrix leaves a stack its slices.
    shape = as_shape((*size, *grid.shape[len(size) :]))
    if shape == grid.shape:
        return grid
    side = "source" if spec.invert else "target"
    if getattr(spec, side) is not None:
        raise InputError(
            f"{spec.name} has size={','.join(map(str, size))}, but its {side}= is {show_shape(grid.sizes)}.",
            hint="Both give the size of its result. Keep one of them.",
        )
    # From -1 to 1 is the whole image at any size, while a matrix in samples gets more or fewer of them.
    whole = unbound.link.tool.coordinates == "normalised"
    return grid.resized(shape) if whole else grid.regridded(shape, np.eye(4))


def _with_own_grid(
    unbound: Unbound, start: Grid | None, end: Grid | None, before: Grid | None
) -> tuple[Grid | None, Grid | None]:
    """Return the start and end, with a grid for a field that has none, and for motion correction."""
    link = unbound.link
    if link.place and (near := start or before or end):
        if unbound.spec.invert:
            start = link.place(near, None)
        else:
            end = link.place(near, end)
    return start, end or (start if link.stays else None)


def _bound(unbound: Unbound, its_grids: _LinkGrids) -> Bound:
    """Ask the link's tool for its maps between these grids."""
    spec, link = unbound.spec, unbound.link
    start, end, assumed_start, assumed_end, is_last, output = its_grids
    if link.tool.foreign and link.tool.placing not in ("as ITK", "by its voxels"):
        _refuse_unplaced(spec, assumed_start, assumed_end, output)
    sides: tuple[Side, Side] = ("target", "source") if spec.invert else ("source", "target")
    named = dict(zip(sides, (start, end), strict=True))
    assumed = dict(zip(sides, (assumed_start, assumed_end), strict=True))
    ends = Ends(spec.name, named, assumed, sides[1] if is_last else None)
    if link.tool.assumes_mm:
        ends.require_mm()
    maps = inverted(link.maps(ends), spec.name) if spec.invert else link.maps(ends)
    return Bound(spec, link, start, assumed_end if end or is_last else None, maps)


def _scan_of(
    at: int, links: Sequence[Unbound], bound: Sequence[Bound], grids: _MeetingGrids, images: tuple[Any, Any]
) -> Scan:
    """Find the scan of one link. It lies at the chain's start, or for an inverted link at its end.

    Only a named grid will do, since any other has other voxels and axes to shift along.
    """
    spec, (source, reference) = links[at].spec, images
    if spec.invert:
        between, outer = bound[at + 1 :], links[-1].spec
        maps: list[MapLike] = [part for link in between for part in inverted(link.maps, link.spec.name)]
        by_link = links[-1].end and grids.of_links[-1].end, outer.source if outer.invert else outer.target
        by_job = (grids.first, source) if reference is None and at == 0 else (grids.last, reference)
    else:
        between, outer = bound[:at], links[0].spec
        maps = [part for link in reversed(between) for part in link.maps]
        by_link = links[0].start and grids.of_links[0].start, outer.target if outer.invert else outer.source
        by_job = grids.first, source
    if other := next((link for link in between if link.link.for_scan), None):
        raise InputError(
            f"Only linear links may lie between {spec.name} and its scan, but {other.spec.name} does.",
            hint="Give only one of the two.",
        )
    link_wins = by_link[0] and (not between or (spec.invert and reference is None))
    grid, image = by_link if link_wins or by_job[1] is None else by_job
    if grid is None:
        raise InputError(
            f"{spec.name} needs the grid of the scan that it corrects.",
            hint=f"Name the scan with {'-r' if spec.invert else '--source'}"
            f"{'' if between else ', or add ,source=IMAGE to the transform'}.",
        )
    return Scan(grid, image, maps)


class _KnownGrids:
    """Replaces a grid by the first one seen that differs from it only by the float32 rounding of headers."""

    def __init__(self) -> None:
        self._grids: list[Grid] = []

    def __call__(self, grid: Grid | None) -> Grid | None:
        if grid is None:
            return None
        for known in self._grids:
            alike = (known.kind, known.unplaced) == (grid.kind, grid.unplaced) and known.same_as(grid)
            if alike and (known.right_handed, known.stated_unit) == (grid.right_handed, grid.stated_unit):
                if (known.stored_axes, known.converter) == (grid.stored_axes, grid.converter):
                    return known
                return replace(known, stored_axes=grid.stored_axes, converter=grid.converter)
        self._grids.append(grid)
        return grid


def _placer(
    links: Sequence[Unbound], source: Grid | None, reference: Grid | None
) -> Callable[[Grid | None], Grid | None]:
    """Return a function that puts a picture, or a field in samples, in its place in this chain's world.

    A picture's DPI counts only beside volumes and other tools' transforms. Elsewhere it lies in samples.
    Beside ITK's transforms, a NIfTI with no form lies where ITK puts it.
    """
    if any(link.link.tool.placing == "as ITK" for link in links):
        return lambda grid: grid and grid.at_origin()
    grids = [source, reference, *(grid for link in links for grid in (link.start, link.end))]
    if any(link.link.tool.foreign for link in links) or any(grid and grid.anatomical for grid in grids):
        return lambda grid: grid
    fields = {link.link.target: link.link.tool.coordinates for link in links}
    # Of two with one size the reference wins, since a field lies on its target.
    images = {grid.sizes: grid for grid in grids if grid and grid not in fields}
    stacks = {sizes: grid for sizes, grid in images.items() if grid.kind == "calibrated"}
    calibrated = any(grid and grid.kind == "calibrated" for grid in grids)

    def placed(grid: Grid | None) -> Grid | None:
        if grid and grid.units and images and not stacks and fields.get(grid, "world") != "world":
            # Among pictures, a store's field in samples is placed as they are.
            return _in_samples(grid)
        if grid is None or grid.kind != "plain":
            return grid
        if calibrated and fields.get(grid) == "world":
            return replace(grid, kind="calibrated")
        # A field in samples lies on the stack of its size, whatever its own header says.
        return (stacks.get(grid.sizes) if grid in fields else None) or _in_samples(grid)

    return placed


def _in_samples(grid: Grid) -> Grid:
    return replace(Grid.of_samples(grid.sizes), by_planes=grid.by_planes)


def _check_dimensions(links: Sequence[Unbound], source: Grid | None, reference: Grid | None) -> None:
    parts = [("the image", source and source.ndim), ("the reference", reference and reference.ndim)]
    for spec, link, start, end in links:
        parts.append((spec.name, link.ndim))
        parts += [(f"a grid of {spec.name}", grid.ndim) for grid in (start, end) if grid]
    has_solid_link = any(link.link.ndim == 3 for link in links)
    (first, ndim), *others = [(name, ndim) for name, ndim in parts if ndim] or [("", 0)]
    for name, other in others:
        if other != ndim:
            raise InputError(
                f"The dimensions differ: {first} is {ndim}D, but {name} is {other}D.",
                hint="To move each plane of a stack or volume by a 2D chain, add --ndim 2."
                if source and (ndim, other) == (3, 2) and not (source.by_planes or has_solid_link)
                else "A 2D image takes 2x3 or 3x3 matrices and two components; a 3D chain takes 3x4 or 4x4 "
                "and three. For an array, say which it is with --ndim.",
            )


def _warn_of_other_placing(links: Sequence[Unbound], source: Grid | None, reference: Grid | None) -> None:
    """Nothing tells whether a transform was found on such a file, or on a copy that lay as it does here."""
    grids = [source, reference, *(grid for link in links for grid in (link.start, link.end))]
    for spec, link, _, _ in links:
        for grid in grids:
            if grid and link.tool.overlooks_placement(grid):
                warn(
                    "placement",
                    f"warpcli heeds {grid.placed_by}, which {link.tool.placer} does not read. If {spec.name} "
                    "was found on that very file, warp a copy without it; if on a copy that lay as the file "
                    "does here, add --ignore placement.",
                )
                return


def _refuse_unplaced(spec: Transform, *grids: Grid | None) -> None:
    if any(grid and grid.unplaced for grid in grids):
        raise InputError(
            f"{spec.name} works in world coordinates, but an image that it joins has neither an sform nor "
            "a qform, and where its tool places such an image is not known.",
            hint="Give the image's header the orientation that the registration used.",
        )
