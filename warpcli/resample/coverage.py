"""Which of an output's voxels lie within the input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from warpcli.geometry.grid import Box
from warpcli.geometry.maps import frame_count, of_frame
from warpcli.geometry.matrices import Array
from warpcli.resample.at_points import within
from warpcli.resample.lowering import lower
from warpcli.resample.tiles import for_each_tile
from warpcli.resample.warped_image import Warp


@dataclass(frozen=True)
class Coverage:
    """The store of the mask that every frame covers."""

    warp: Warp

    def of_frames(self, frames: Sequence[int], box: Box) -> Array:
        inside = np.ones((*box.shape[::-1], 1), bool)
        plans = [lower(of_frame(self.warp.index_maps, frame)) for frame in frames]

        def fill(tile: Box) -> None:
            for lowered in plans:
                positions = self.warp.locator.locate(lowered, tile)
                inside[tile.within(box).slices] &= within(positions, self.warp.image.grid)[..., None]

        for_each_tile(self.warp.locator.engine, box, fill)
        return inside

    def read(self, frame: int, box: Box) -> Array:
        return self.of_frames(range(frame_count(self.warp.index_maps)), box).view(np.uint8)
