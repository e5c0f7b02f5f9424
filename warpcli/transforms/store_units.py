"""ITK knows no units: it takes a store's scale and translation as they stand.

So a transform that was made between stores in micrometres is in micrometres, while the world is in mm.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warpcli.geometry.grid import Grid, Unit
from warpcli.geometry.maps import Map
from warpcli.geometry.matrices import Array, affine, inverse
from warpcli.transforms.link import Ends, Link, Side

IN_STORE_UNITS = ("itk", "elastix")


def mm_from_units(units: Sequence[Unit]) -> Array:
    return affine([unit.mm for unit in units]) if units else np.eye(4)


def _moved(grid: Grid, new_from_old: Array, units: tuple[Unit, ...]) -> Grid:
    kind = "calibrated" if grid.kind == "plain" else grid.kind
    matrix = new_from_old @ grid.world_from_index
    return replace(grid, world_from_index=matrix, kind=kind, placement=None, units=units)


def as_itk_sees(grid: Grid | None) -> Grid | None:
    return _moved(grid, inverse(mm_from_units(grid.units)), ()) if grid and grid.units else grid


def in_mm(link: Link, source: tuple[Unit, ...], target: tuple[Unit, ...]) -> Link:
    """A link whose numbers are in the units of its two sides, and its own grid in those of its target."""

    def seen(grids: dict[Side, Grid | None]) -> dict[Side, Grid | None]:
        return {side: as_itk_sees(grid) for side, grid in grids.items()}

    def maps(ends: Ends) -> list[Map]:
        own = link.maps(replace(ends, named=seen(ends.named), assumed=seen(ends.assumed)))
        return [inverse(mm_from_units(target)), *own, mm_from_units(source)]

    grid = _moved(link.target, mm_from_units(target), target) if link.target and target else link.target
    return replace(link, maps=maps, target=grid)
