"""Find which of an output's voxels lie within the input."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.maps import entry_count, frame_count, of_frame
from warpcli.geometry.matrices import Array
from warpcli.io.image import Computed, Reader
from warpcli.resample.at_points import within
from warpcli.resample.lowering import lower
from warpcli.resample.tiles import filled_by_tiles
from warpcli.resample.warped_image import Warp


def covered_by_input(warp: Warp, frames: Iterable[int], box: Box) -> Array:
    """Return `[z, y, x, 1]`: whether each voxel of a block of the output reads the input in all `frames`."""
    channels = range(entry_count(warp.maps, "channel"))
    of_frames = [lower(of_frame(warp.index_maps, frame, channel)) for frame in frames for channel in channels]

    def inside(tile: Box) -> Array:
        masks = (within(warp.locator.locate(lowered, tile), warp.image.grid) for lowered in of_frames)
        return reduce(np.logical_and, masks)

    return filled_by_tiles(warp.locator.engine, box, np.empty(box.shape[::-1], bool), inside)[..., None]


def coverage_mask(warp: Warp) -> Reader:
    """The samples of `--coverage`: 1 where every frame reads the input."""
    return Computed(
        lambda _, box: covered_by_input(warp, range(frame_count(warp.index_maps)), box).view(np.uint8)
    )
