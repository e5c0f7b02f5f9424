"""`--crop-to`: the box around a mask, which is read a slab at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid, as_shape, same_place
from warpcli.geometry.grid_steps import whole_sizes
from warpcli.geometry.matrices import RAS_FROM_LPS, Array, affine, transform
from warpcli.io.arrays.in_memory import BareArray
from warpcli.io.image import Image, ReadOptions, row_bands
from warpcli.io.image_files import open_header
from warpcli.operations.common.inputs import open_reference
from warpcli.runtime.context import warn
from warpcli.transforms.planar_links import with_slices_of

# Halves go up, even where a float32 header has left them a little short.
_HALF = 0.5 + 1e-4
# Each row's two ends take about a hundred bytes, however short the row is.
_MOST_ROWS = 1 << 14


def cropped_to_mask(given: Any, channels: str | None, first: Grid, grid: Grid) -> Grid:
    """The smallest window of `grid` that holds the mask. `first` is the grid before any grid step."""
    opened = open_header(given, ReadOptions())
    is_flat = isinstance(opened, BareArray) and opened.array.ndim == 2
    mask = open_reference(given, ReadOptions(2 if is_flat else grid.ndim, channels))
    for_every_slice = grid.by_planes and mask.grid.shape[2] == 1
    own = with_slices_of(first, mask.grid) if for_every_slice else mask.grid
    index_from_mask = _index_from_mask(mask.name, own, first, grid)
    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    for ends in _ends_of_rows(mask):
        nearest = np.floor(transform(index_from_mask, ends) + _HALF)
        low, high = np.minimum(low, nearest.min(0)), np.maximum(high, nearest.max(0))
    if (low > high).any():
        raise InputError(
            f"--crop-to: {mask.name} is empty: it has no non-zero voxel.", hint="Check the mask."
        )
    if for_every_slice or grid.ndim == 2:
        low[2], high[2] = 0, grid.shape[2] - 1
    if (high < 0).any() or (low >= grid.shape).any():
        raise InputError(
            f"--crop-to: the non-zero voxels of {mask.name} all lie outside the output's grid.",
            hint="Give a mask in the output's space. One in the input's space must be warped first.",
        )
    return grid.window(Box(as_shape(low), whole_sizes(high - low + 1)))


def _index_from_mask(name: str, mask: Grid, first: Grid, grid: Grid) -> Array:
    if mask.ndim != grid.ndim:
        or_planes = ", or add --ndim 2 to crop every slice alike" * (mask.ndim == 2)
        raise InputError(
            f"--crop-to: {name} is {mask.ndim}D, but the output is {grid.ndim}D.",
            hint=f"Give a {grid.ndim}D mask{or_planes}.",
        )
    if first.unplaced and first.at_origin() is first:
        mask = mask.at_origin()
    if (
        first.anatomical
        and (mask.kind == "plain" or mask.unplaced != first.unplaced)
        and not mask.same_as(first)
    ):
        raise InputError(
            f"--crop-to: only one of {name} and the output says where it lies in the scanner.",
            hint="Save the mask as a NIfTI, with the header of the image that it was drawn on.",
        )
    # A picture has no place of its own. One with the size of the grid so far was drawn on that.
    drawn_on = grid if mask.sizes == grid.sizes != first.sizes else first
    world_from_mask = _between_origins(name, mask, first) @ same_place(drawn_on, mask) @ mask.world_from_index
    index_from_mask: Array = grid.index_from_world @ world_from_mask
    return index_from_mask


def _between_origins(name: str, mask: Grid, first: Grid) -> Array:
    """The shift between two TIFFs that state origins, as one that was cropped from the other does."""
    if "plain" in (mask.kind, first.kind) or mask.sizes == first.sizes:
        return np.eye(4)
    if mask.stated_origin:
        shift = np.subtract(mask.stated_origin, first.stated_origin or 0)
        return affine(shift=transform(RAS_FROM_LPS, shift))
    same_view = np.allclose(mask.spacing * mask.shape, first.spacing * first.shape, rtol=0.05, atol=0)
    if first.stated_origin and not same_view:
        warn(
            "placement",
            f"The output's grid has an origin, but {name} has none and covers another field of view. Its "
            "first voxel is taken to lie on that grid's first. If it does not, give --crop.",
        )
    return np.eye(4)


def _ends_of_rows(mask: Image) -> Iterator[Array]:
    """Yield the (x, y, z) of each row's first and last non-zero voxel. On any grid, no other is outermost."""
    width = mask.grid.shape[0]
    # A quarter of a slab, since its comparisons take three times as much again.
    rows = min(mask.slab_bytes // (4 * width * mask.channels * mask.dtype.itemsize), _MOST_ROWS)
    for frame in range(mask.frames):
        for box in row_bands(mask.grid.shape, rows):
            marked = _marked(mask.read(frame, box), mask.meaning.alpha)
            z, y = np.nonzero(marked.any(2))
            if len(z):
                used = marked[z, y]
                for x in (used.argmax(1), width - 1 - used[:, ::-1].argmax(1)):
                    yield np.stack([x, y, z], axis=1) + box.start


def _marked(block: Array, alpha: bool) -> Array:
    """NaN is outside, as in SPM's masks, and so is what is transparent."""
    non_zero = (block > 0) | (block < 0)
    return np.asarray(non_zero[..., :-1].any(-1) & non_zero[..., -1] if alpha else non_zero.any(-1))
