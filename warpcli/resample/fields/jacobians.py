"""Compute a chain's Jacobian matrices and determinants, in mm, on an output grid."""

from collections.abc import Sequence

import numpy as np

from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.maps import MapLike, as_map, frame_count, of_frame
from warpcli.geometry.matrices import Array
from warpcli.resample.fields.finite_differences import determinants, index_jacobians
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_affine, lower
from warpcli.resample.tiles import filled_by_tiles


def volume_unit(grid: Grid | None) -> float:
    """The size of a unit of volume. A picture with no voxel size is measured in its own samples."""
    return float(grid.spacing.prod()) if grid and grid.kind == "plain" else 1.0


class Jacobians:
    """`maps` go from the world of `grid` to that of `source`."""

    def __init__(
        self, locator: Locator, grid: Grid, maps: Sequence[MapLike], source: Grid | None = None
    ) -> None:
        if 1 in grid.sizes:
            maps = [as_map(part).thickened() for part in maps]
        self._locator, self._grid, self._maps = locator, grid, [grid.world_from_index, *maps]
        self._scale = volume_unit(grid) / volume_unit(source or grid) / np.linalg.det(grid.world_from_index)

    @property
    def same_for_frames(self) -> bool:
        return frame_count(self._maps) == 1

    def _by_index(self, frame: int, box: Box, *, whole: bool) -> Array:
        lowered = lower(of_frame(self._maps, frame))
        if (matrix := as_affine(lowered)) is not None:
            return matrix[:3, :3] if whole else determinants(matrix[:3, :3])

        def of_tile(tile: Box) -> Array:
            found = index_jacobians(self._locator, lowered, self._grid, tile)
            return found if whole else determinants(found)

        return filled_by_tiles(self._locator.engine, box, np.empty(box.shape[::-1] + (3, 3) * whole), of_tile)

    def matrices(self, frame: int, box: Box) -> Array:
        """d(source RAS) / d(target RAS) as `[z, y, x, 3, 3]`, or as one matrix for a linear chain."""
        return np.asarray(self._by_index(frame, box, whole=True) @ self._grid.index_from_world[:3, :3])

    def determinants(self, frame: int, box: Box) -> Array:
        """As `[z, y, x]`: above 1 where the source is larger, NaN where blank."""
        return np.broadcast_to(self._by_index(frame, box, whole=False) * self._scale, box.shape[::-1])
