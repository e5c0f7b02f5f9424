"""The coordinates of `theta`, `grid`, `pixel` and `world`, for reading and writing alike."""

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array, affine, inverse
from warpcli.transforms.link import ReadContext


def space_from_index(name: str, grid: Grid, align_corners: bool) -> Array:
    """From a grid's indices to the coordinates in which a format's numbers are."""
    if name == "world":
        return grid.world_from_index
    if name == "pixel":
        return np.eye(4)
    n = np.array(grid.sizes)
    # With aligned corners an axis of one sample has no length: torch puts it at 0.
    scale = 2 / np.maximum(n - 1, 1) if align_corners else 2 / n
    return affine(scale, -scale * (n - 1) / 2)


def world_from_space(name: str, grid: Grid, align_corners: bool) -> Array:
    index_from_space = inverse(space_from_index(name, grid, align_corners))
    if name in ("theta", "grid") and align_corners:
        # Every position on such an axis reads its one sample.
        index_from_space[np.flatnonzero(np.array(grid.sizes) == 1)] = 0
    return np.asarray(grid.world_from_index @ index_from_space)


def reversed_axes(matrix: Array, ndim: int) -> Array:
    """The matrix for coordinates that come in the reverse order."""
    order = [*reversed(range(ndim)), *range(ndim, 4)]
    return matrix[np.ix_(order, order)]


def space_from_world(name: str, grid: Grid, align_corners: bool) -> Array:
    return np.asarray(space_from_index(name, grid, align_corners) @ grid.index_from_world)


def indexed_as_nibabel(name: str, context: ReadContext, order: str | None) -> bool:
    """Whether a field in an array is indexed `[x, y, z]`, as nibabel's volumes are, and not `[z, y, x]`."""
    # A `grid` is indexed as the tensor that it was made for.
    return context.anatomical and (name != "grid" or order == "zyx")
