"""Prefilter a frame once into a scratch file, where windows would spend their time on the filter's margin."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpcli.engines.dtypes import sum_type
from warpcli.engines.interface import Engine
from warpcli.geometry.grid import Box, as_shape
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.io.memory_maps import copied_out
from warpcli.io.scratch_files import scratch_shortage
from warpcli.io.scratch_volume import ScratchVolume
from warpcli.resample.interpolation import Sampling, premultiplied
from warpcli.resample.spline_prefilter import coefficients, spline_growth, spline_margin
from warpcli.runtime.memory import Share, room_for

# Windows may filter each sample this many times before a scratch file is the cheaper way.
_REPEATS = 8
_FEWEST_LINES = 16


def is_cheaper_on_disk(image: Image, sampling: Sampling, window: int, needed: float) -> bool:
    """Whether to prefilter the whole frame, if `needed` of its samples are read in windows of `window`."""
    if not sampling.kernel.prefiltered:
        return False
    sizes, margins = image.grid.sizes, 2 * spline_margin(sampling.kernel, image.dtype)
    grown = math.prod(n + margins for n in sizes)
    core = max(1.0, window ** (1 / len(sizes)) - margins)
    # A writer asks for slabs, and no tile is deeper than its slab.
    depth = max(1.0, room_for(Share.SLAB) * sizes[-1] / image.frame_bytes)
    repeats = (1 + margins / core) ** (len(sizes) - 1) * (1 + margins / min(core, depth))
    size = grown * image.channels * sum_type(image.dtype).itemsize
    return repeats > _REPEATS and needed * repeats > grown and not scratch_shortage(size)


class SplineOnDisk:
    """A frame's coefficients, made axis by axis from whole lines, so that no sample is filtered twice."""

    def __init__(self, engine: Engine, sampling: Sampling, image: Image, frame: int) -> None:
        whole, sums = sampling.padded(np.empty(0), image.grid), sum_type(image.dtype)
        if sampling.alpha:
            whole = replace(whole, fill=premultiplied(whole.fill, sums))
        self.growth = spline_growth(whole, sums)
        """How far the coefficients reach beyond each edge."""
        self.spoilt = False
        """Whether they stand in for values that are not finite."""
        growth = [self.growth * (axis < whole.ndim) for axis in range(3)]
        self._held = Box(as_shape(np.negative(growth)), as_shape(np.add(whole.size, np.multiply(growth, 2))))
        self._volume = ScratchVolume(self._held.shape, image.channels, sums)
        # The lines as read, as filtered, and as the file holds them.
        most = room_for(Share.INPUT_WINDOWS) // (4 * image.channels * sums.itemsize)
        done = image.grid.box
        for axis in range(whole.ndim):
            for box in _bundles(done, axis, most):
                block = self.read(box) if axis else copied_out(image.read(frame, box))
                if sampling.alpha and not axis:
                    block = premultiplied(block, sums)
                lines, spoilt = coefficients(engine, replace(whole, block=block, origin=box.start), [axis])
                self.spoilt |= spoilt
                self._volume.write(self._along(box, axis).within(self._held), lines.block)
            done = self._along(done, axis)

    def _along(self, box: Box, axis: int) -> Box:
        """The box with all that is held along one axis."""
        start, shape = list(box.start), list(box.shape)
        start[axis], shape[axis] = self._held.start[axis], self._held.shape[axis]
        return Box(as_shape(start), as_shape(shape))

    def read(self, box: Box) -> Array:
        """Return the coefficients in a box of the image's indices, which may reach `growth` beyond it."""
        return self._volume.read(box.within(self._held))


def _bundles(box: Box, axis: int, most: int) -> Iterator[Box]:
    """Cut a box into bundles of whole lines along an axis, of about `most` samples."""
    lines = most // box.shape[axis]
    side = max(_FEWEST_LINES, lines if box.shape[2] == 1 else math.isqrt(lines))
    shape = [side - side % _FEWEST_LINES] * 3
    shape[axis] = box.shape[axis]
    return box.tiles(as_shape(shape))
