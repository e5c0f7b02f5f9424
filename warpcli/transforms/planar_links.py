"""Make a 2D chain fit a stack or volume, so that it moves each plane within itself."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import MapLike
from warpcli.geometry.planes import keeping_z, plane_of, stacked
from warpcli.transforms.chain import Unbound
from warpcli.transforms.link import Ends, Link


def is_solid(link: Link) -> bool:
    """Whether a link was given in 3D, even if it would fit a 2D image too."""
    return 3 in (link.ndim, link.likely_ndim)


def moves_planes(links: Sequence[Unbound], source: Grid, reference: Grid | None, ndim: int | None) -> bool:
    """Whether the job is on the planes of a 3D `source`, by `--ndim` or by what the links are."""
    sliced = [spec for spec, *_ in links if spec.per == "slice"]
    if solid := [spec for spec, link, *_ in links if is_solid(link)]:
        if sliced:
            raise InputError(
                f"per=slice moves each plane by a 2D transform, but {solid[0].name} is 3D.",
                hint="Give 2x3 or 3x3 matrices, or shifts of x and y. Apply a 3D link in a second command.",
            )
        return False
    if source.ndim == 2:
        return False
    only_2d = any(link.ndim == 2 for _, link, *_ in links)
    if sliced or (only_2d and (ndim == 2 or source.shape[2] == 1)):
        return True
    # A reference with other slices asks for z to be resampled.
    return ndim == 2 and (reference is None or reference.shape[2] in (1, source.shape[2]))


def with_slices_of(stack: Grid, grid: Grid) -> Grid:
    """A grid that the job names, with as many slices as the input has."""
    if grid.ndim == 2:
        return stacked(grid, stack)
    if grid.shape[2] == stack.shape[2] or grid.anatomical:
        return replace(grid, shape=(*grid.shape[:2], stack.shape[2]), by_planes=True)
    return stacked(plane_of(grid), stack)


def on_planes(unbound: Unbound, stack: Grid) -> Unbound:
    """Return the 3D link that does what a 2D one does, to each plane of `stack`."""
    spec, link, start, end = unbound
    # Cached, since binding tells grids apart by identity.
    solid = cache(partial(with_slices_of, stack))
    flat = cache(partial(plane_of, true_lengths=link.tool.coordinates not in ("tool", "world")))

    def maps(ends: Ends) -> list[MapLike]:
        source, target = ends.assumed["source"] or stack, ends.assumed["target"] or stack
        if source.shape[2] != target.shape[2]:
            raise InputError(
                f"{spec.name} is 2D and leaves z alone, but the output is to have another number of slices.",
                hint="Give --shape or --spacing two numbers, and resample z in a second command.",
            )
        named, assumed = ({s: g and flat(g) for s, g in each.items()} for each in (ends.named, ends.assumed))
        own = link.maps(replace(ends, named=named, assumed=assumed))
        return [
            flat(target).world_from_index @ target.index_from_world,
            *(keeping_z(part, spec.name) for part in own),
            source.world_from_index @ flat(source).index_from_world,
        ]

    lifted = replace(
        link,
        maps=maps,
        ndim=3,
        source=link.source and solid(link.source),
        target=link.target and solid(link.target),
        place=link.place and partial(_placed, link.place, flat),
        doubt_of_reference=link.doubt_of_reference and partial(_doubt, link.doubt_of_reference, flat),
    )
    return Unbound(spec, lifted, start and solid(start), end and solid(end))


def _placed(
    place: Callable[[Grid, Grid | None], Grid],
    flat: Callable[[Grid], Grid],
    source: Grid,
    target: Grid | None,
) -> Grid:
    found = place(flat(source), target and flat(target))
    for grid in filter(None, (target, source)):
        if found is flat(grid):
            return grid
    return stacked(found, target or source, flat(target or source))


def _doubt(doubt: Callable[[Grid], str | None], flat: Callable[[Grid], Grid], reference: Grid) -> str | None:
    return doubt(flat(reference))
