"""Convert between mm and the unit of a Zarr store, for tools that take a store's scale as it stands.

ITK is one: a transform that it made between stores in micrometres is in micrometres.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warpcli.geometry.grid import Grid, Unit
from warpcli.geometry.maps import MapLike
from warpcli.geometry.matrices import Array, affine, inverse
from warpcli.transforms.chain import Chain, Unbound
from warpcli.transforms.link import Ends, Link, Side


def _mm_from_units(units: Sequence[Unit]) -> Array:
    return affine([unit.mm for unit in units]) if units else np.eye(4)


def _moved(grid: Grid, new_from_old: Array, units: tuple[Unit, ...]) -> Grid:
    kind = "calibrated" if grid.kind == "plain" else grid.kind
    matrix = new_from_old @ grid.world_from_index
    return replace(grid, world_from_index=matrix, kind=kind, placement=None, units=units)


def _in_own_units(grid: Grid | None) -> Grid | None:
    return _moved(grid, inverse(_mm_from_units(grid.units)), ()) if grid and grid.units else grid


def _link_in_mm(link: Link, source: tuple[Unit, ...], target: tuple[Unit, ...]) -> Link:
    """Convert to mm a link that counts in the units `source` and `target`; its own grid is in the latter."""

    def seen(grids: dict[Side, Grid | None]) -> dict[Side, Grid | None]:
        return {side: _in_own_units(grid) for side, grid in grids.items()}

    def maps(ends: Ends) -> list[MapLike]:
        own = link.maps(replace(ends, named=seen(ends.named), assumed=seen(ends.assumed)))
        return [inverse(_mm_from_units(target)), *own, _mm_from_units(source)]

    grid = _moved(link.target, _mm_from_units(target), target) if link.target and target else link.target
    return replace(link, maps=maps, target=grid)


def links_in_mm(links: Sequence[Unbound], source: Grid | None, reference: Grid | None) -> list[Unbound]:
    """Convert to mm the links that count in their stores' units.

    Where no image says which unit a link ends in, it is the one that it starts in.
    """
    # A link's own grid is in its own numbers, and so says nothing of their unit.
    starts = [None if start is link.target else start for _, link, start, _ in links]
    ends = [None if end is link.target else end for _, link, _, end in links]
    counted = [link.tool.in_store_units for _, link, _, _ in links]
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
            new = _link_in_mm(link, *((units, before) if spec.invert else (before, units)))
            start, end = (new.target if grid is link.target else grid for grid in (start, end))
            result[at] = Unbound(spec, new, start, end)
    return result


def chain_in_store_units(chain: Chain) -> Chain:
    """The same chain in the units of the stores at its ends, for a tool that counts in those."""
    start, end = chain.source or chain.target, chain.target or chain.source
    if not (start and end and (start.units or end.units)):
        return chain
    maps = [_mm_from_units(end.units), *chain.maps, inverse(_mm_from_units(start.units))]
    source = _in_own_units(chain.source)
    target = source if chain.target is chain.source else _in_own_units(chain.target)
    return replace(chain, maps=maps, source=source, target=target)
