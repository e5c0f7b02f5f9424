"""Warp small frames that each move their own way in one call of the kernels, with no Python for each."""

from typing import TYPE_CHECKING

import numpy as np

from warpcli.engines.interface import Engine, FrameGatherer
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import ArrayReader
from warpcli.resample.interpolation import Sampling
from warpcli.resample.separable import are_axis_aligned, are_separable
from warpcli.runtime.memory import Share, room_for

if TYPE_CHECKING:
    from warpcli.resample.warped_image import Warp

# A larger frame outweighs its Python, and is worth cutting into tiles.
_MOST_POSITIONS = 1 << 16


def frame_gatherer(engine: Engine, sampling: Sampling, blocks: Array, box: Box) -> FrameGatherer | None:
    """The engine, if it can take `[frame, z, y, x, channel]` onto `box` at once: one gather must be all."""
    plain = not (sampling.antialias or sampling.clip or sampling.alpha or sampling.kernel.prefiltered)
    # The engine may copy the frames, to convert them.
    small = box.size <= _MOST_POSITIONS and 8 * blocks.size <= room_for(Share.WHOLE_INPUT)
    suits = plain and small and len(blocks) > 1 and blocks.dtype == sampling.dtype
    return engine if suits and isinstance(engine, FrameGatherer) else None


def warped_at_once(warp: "Warp", affines: Array) -> Array | None:
    """Return `[frame, z, y, x, channel]`, given each frame's matrix on indices; None if that cannot be."""
    image, sampling, box = warp.image, warp.sampling, warp.grid.box
    if not isinstance(image.reader, ArrayReader):
        return None
    blocks = image.reader.array
    if not (engine := frame_gatherer(warp.locator.engine, sampling, blocks, box)):
        return None
    # Whole steps are copied, and wide kernels go axis by axis where they can. Both give other last digits.
    by_axes = are_separable(affines) | (are_axis_aligned(affines) & (image.grid.ndim == 3))
    apart = (affines == np.rint(affines)).all((1, 2)) | (by_axes & (sampling.kernel.taps > 2))
    apart &= not sampling.kernel.copies
    if apart.all():
        return None
    planar = image.axes.find("c") < image.axes.find("y")
    out = engine.gather_frames(sampling.padded(blocks[0], image.grid), blocks, affines, box.shape, planar)
    for frame in np.flatnonzero(apart).tolist():
        out[frame] = warp.read(frame, box)
    return out
