"""2D maps on a stack or volume, whose planes then move each within itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import HEADER_ROUNDING, Grid, as_shape
from warpcli.geometry.maps import EntryAxis, Map, MapLike, MapLocator, PerEntry, as_map, inverted, of_frame
from warpcli.geometry.matrices import Array, affine, embed, is_affine


@dataclass(frozen=True, eq=False)
class InPlanes(Map):
    """2D maps for points whose z is the number of their slice, and stays so.

    There is an entry for each slice, or one for them all.
    """

    entries: Sequence[Sequence[MapLike]]
    name: str

    def move(self, points: Array, locator: MapLocator) -> Array:
        slices = np.rint(np.nan_to_num(points[..., 2])).clip(0, len(self.entries) - 1).astype(int)
        moved = np.empty_like(points)
        for index in np.unique(slices):
            chosen = slices == index
            moved[chosen] = locator.locate(self.entries[index], points[chosen][None, None] * (1, 1, 0))[0, 0]
        moved[..., 2] = np.where(np.isfinite(moved[..., :2]).all(-1), points[..., 2], np.nan)
        return moved

    def inverted(self, name: str) -> "InPlanes":
        return replace(self, entries=[inverted(entry, name) for entry in self.entries])

    @property
    def as_lookup(self) -> Lookup | None:
        # A field of two components leaves z alone by itself.
        alone = len(self.entries) == len(self.entries[0]) == 1
        return as_map(self.entries[0][0]).as_lookup if alone else None

    def worked_out(self, locator: MapLocator) -> "InPlanes":
        if len(self.entries) > 1:
            return self
        return replace(self, entries=[[as_map(part).worked_out(locator) for part in self.entries[0]]])

    def entry_count(self, axis: EntryAxis) -> int:
        return len(self.entries) if axis == "slice" else 1

    def entry(self, axis: EntryAxis, index: int) -> Sequence[MapLike]:
        if axis != "slice":
            return [self]
        own = self.entries[min(index, len(self.entries) - 1)]
        # A homography would divide any other z than 0.
        return [affine(shift=(0, 0, -index)), *own, affine(shift=(0, 0, index))]


def keeping_z(part: MapLike, name: str) -> MapLike:
    """Return a 2D map in a form that leaves any z as it is."""
    if isinstance(part, PerEntry):
        if part.axis == "slice":
            return InPlanes(part.entries, part.name)
        return replace(part, entries=[[keeping_z(each, name) for each in entry] for entry in part.entries])
    matrix = as_map(part).as_matrix
    return part if matrix is not None and is_affine(matrix) else InPlanes([[part]], name)


def plane_of(grid: Grid, *, true_lengths: bool = False) -> Grid:
    """The 2D grid of each plane: the first two axes of its world, as for a 2D image with that header.

    With `true_lengths`, a tilted plane is first turned to face its nearest world axis, and is given in the
    other two. So a rotation in it is rigid, and a sagittal slice has a plane at all.
    """
    flat = replace(grid.flattened(), units=grid.units[:2], by_planes=False)
    normal = np.cross(*grid.world_from_index[:3, :2].T)
    if not (true_lengths and normal[:2].any()):
        return flat
    facing = int(np.abs(normal).argmax())
    normal *= np.sign(normal[facing]) / np.linalg.norm(normal)
    # The least rotation that takes the normal to that axis, by Rodrigues' formula.
    skew = np.outer(np.eye(3)[facing], normal) - np.outer(normal, np.eye(3)[facing])
    turn = np.eye(3) + skew + skew @ skew / (1 + normal[facing])
    rows = np.delete(turn @ grid.world_from_index[:3, [0, 1, 3]], facing, axis=0)
    return replace(flat, world_from_index=embed(rows, 2))


def stacked(plane: Grid, stack: Grid, own: Grid | None = None) -> Grid:
    """The grid with the x and y of `plane` and the slices of `stack`. `own` is the plane of `stack`."""
    shape = as_shape((*plane.sizes, stack.shape[2]))
    if plane.kind == stack.kind or plane.anatomical:
        return stack.regridded(shape, (own or plane_of(stack)).index_from_world @ plane.world_from_index)
    return replace(plane, shape=shape, ndim=3, units=(), by_planes=True)


def slice_read(index_maps: Sequence[MapLike]) -> Array | None:
    """The whole numbers (a, b, c, d) with which the index (x, y, z) reads the slice ax + by + cz + d.

    None if the maps lead between slices.
    """
    row = np.array([0.0, 0, 1, 0])
    for part in map(as_map, reversed(of_frame(index_maps, 0))):
        if (matrix := part.as_matrix) is not None and is_affine(matrix):
            row = row @ matrix
        elif not isinstance(part, InPlanes) or np.abs(row[:2]).max() > 1e-9:
            return None
    whole = np.rint(row)
    return whole.astype(int) if (np.abs(row - whole) <= (1e-6, 1e-6, 1e-6, HEADER_ROUNDING)).all() else None
