"""The origin that ImageJ or OME gives a TIFF. It is carried to the output, and does not move the grid."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import LPS_FROM_RAS, Array
from warpcli.io.tiff.calibration import MM_PER_UNIT, OME_UNITS, number, unit_name

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def _stating(grid: Grid, mm: Array) -> Grid:
    x, y, z = np.nan_to_num(mm, posinf=0, neginf=0).tolist()
    return replace(grid, stated_origin=(x, y, z)) if x or y or z else grid


def with_imagej_origin(grid: Grid, entries: Mapping[str, Any]) -> Grid:
    """ImageJ gives the index at which coordinates are 0."""
    return _stating(grid, -grid.spacing * [number(entries.get(f"{axis}origin", 0)) for axis in "xyz"])


def with_ome_origin(grid: Grid, pixels: "Element") -> Grid | None:
    """OME gives each plane's position. Return None if the first one's cannot be set against the pixels."""
    planes = (p for p in pixels.iterfind("{*}Plane") if all(p.get(f"The{a}", "0") == "0" for a in "ZCT"))
    entries = next((plane.attrib for plane in planes), {})
    mm = [
        length and length * MM_PER_UNIT.get(unit_name(entries.get(f"Position{axis}Unit", "")), math.nan)
        for axis in "XYZ"
        for length in [number(entries.get(f"Position{axis}", 0))]
    ]
    usable = np.isfinite(mm).all() and (grid.kind == "calibrated" or not any(mm))
    return _stating(grid, np.array(mm)) if usable else None


def has_origin(grid: Grid) -> bool:
    """Whether an output is to state one: its input did, or a crop or a margin has moved its first voxel."""
    return bool(grid.stated_origin or (grid.window_shift and grid.kind == "calibrated"))


def _first_voxel(grid: Grid) -> Array:
    """Its stated position, in mm."""
    position: Array = (LPS_FROM_RAS @ grid.world_from_index)[:3, 3] + (grid.stated_origin or 0)
    return position


def _tidy(value: float) -> float:
    return float(f"{value:.12g}") + 0.0


def imagej_entries(grid: Grid) -> dict[str, float]:
    if not has_origin(grid):
        return {}
    indices = -_first_voxel(grid) / grid.spacing
    return {f"{axis}origin": _tidy(index) for axis, index in zip("xyz", indices, strict=True) if index}


def ome_planes(grid: Grid, sizes: Mapping[str, int], unit: str) -> list[dict[str, Any]]:
    """Return the attributes of each Plane element. `sizes` are in the order of storage."""
    across: dict[str, Any] = {}
    for axis, mm in zip("XYZ", _first_voxel(grid), strict=True):
        across[f"Position{axis}"] = _tidy(mm / MM_PER_UNIT[unit])
        across[f"Position{axis}Unit"] = OME_UNITS.get(unit, unit)
    # The input does not say whether its stage went up or down, so only the first slice has a z.
    later = {key: value for key, value in across.items() if "Z" not in key}
    outer = [axis for axis in sizes if axis in "TZC"]
    indices = (dict(zip(outer, index, strict=True)) for index in np.ndindex(*(sizes[a] for a in outer)))
    return [later if index.get("Z") else across for index in indices]
