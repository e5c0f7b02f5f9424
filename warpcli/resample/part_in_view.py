"""Find the part of a chunked input that a small output reads, so that the rest need not be decoded."""

from collections.abc import Sequence

import numpy as np

from warpcli.geometry.grid import Box, Grid, as_shape
from warpcli.geometry.maps import MapLike, of_frame
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.resample.fields.field_windows import is_large
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_affine, lower
from warpcli.resample.whole_voxels import WholeMove

# To interpolate in windows is slower than in a frame that is held, which pays if most of that is needed.
_MOST_IN_WINDOWS = 0.5


def box_around(positions: Array, grid: Grid) -> Box | None:
    """The box of `grid` that holds these `[point, 3]` indices, as far as it can. None if all are blank."""
    if not len(positions := positions[np.isfinite(positions).all(1)]):
        return None
    last = np.subtract(grid.shape, 1)
    low, high = np.floor(positions.min(0)).clip(0, last), np.ceil(positions.max(0)).clip(0, last)
    return Box(as_shape(low), as_shape(high - low + 1))


def part_in_view(image: Image, grid: Grid, maps: Sequence[MapLike], locator: Locator) -> Box | None:
    """Return the box of `image` that `grid` shows through `maps`, or None if it may as well be read whole.

    It is judged from a few positions of the first frame, so no value of the output may depend on it.
    """
    if not image.is_chunked:
        return None
    lowered = lower([grid.world_from_index, *of_frame(maps, 0), image.grid.index_from_world])
    matrix = as_affine(lowered)
    # A matrix takes the corners furthest, and in a large field each spot costs a chunk.
    count = 2 if matrix is not None or any(map(is_large, lowered)) else 7
    ticks = [np.linspace(0, n - 1, min(n, count)).round() for n in grid.shape]
    positions = locator.locate(lowered, np.stack(np.meshgrid(*ticks), axis=-1).reshape(1, 1, -1, 3))[0, 0]
    box = box_around(positions, image.grid)
    most = 1 if WholeMove.of_matrix(matrix) else _MOST_IN_WINDOWS
    return box if box and box.size < most * image.grid.box.size else None
