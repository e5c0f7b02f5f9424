"""Copy an image where only whole voxels move: its axes are permuted, flipped and shifted by whole steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from warpcli.engines.dtypes import cast
from warpcli.geometry.grid import HEADER_ROUNDING, Box, Grid, Shape, as_shape
from warpcli.geometry.maps import MapLike, frame_count
from warpcli.geometry.matrices import Array, transform
from warpcli.resample.lowering import as_affine, lower


@dataclass(frozen=True)
class WholeMove:
    """The output's index `i` along axis `a` reads the input's `starts[a] + signs[a] * i` along `axes[a]`."""

    axes: Shape
    signs: Shape
    starts: Shape

    @staticmethod
    def of_matrix(input_from_output: Array | None) -> "WholeMove | None":
        """The move that an affine matrix between indices makes, if it makes one."""
        if input_from_output is None:
            return None
        linear, shift = input_from_output[:3, :3], input_from_output[:3, 3]
        axes = np.abs(linear).argmax(0)
        permutes = len(set(axes.tolist())) == 3 and (np.abs(linear) == np.eye(3)[:, axes]).all()
        if not (permutes and all(map(float.is_integer, shift.tolist()))):
            return None
        return WholeMove(as_shape(axes), as_shape(linear.sum(0)), as_shape(shift[axes]))

    @staticmethod
    def between(source: Grid, target: Grid, maps: Sequence[MapLike]) -> "WholeMove | None":
        """The one move of all frames, if there is one. `maps` go from the target's world to the source's."""
        if frame_count(maps) > 1:
            return None
        lowered = lower([target.world_from_index, *maps, source.index_from_world])
        return WholeMove.of_matrix(as_affine(lowered))

    def covered(self, box: Box, shape: Shape) -> Box | None:
        """The part of a block of the output that lies in an input of this `shape`."""
        lows, highs = [], []
        for axis, sign, start, at, count in zip(self.axes, self.signs, self.starts, *box, strict=True):
            first = -start if sign > 0 else start + 1 - shape[axis]
            lows.append(max(at, first))
            highs.append(min(at + count, first + shape[axis]))
        sizes = [high - low for low, high in zip(lows, highs, strict=True)]
        return Box(as_shape(lows), as_shape(sizes)) if min(sizes) > 0 else None

    def source_of(self, box: Box) -> Box:
        """The block of the input that a block of the output reads."""
        starts, sizes = [0] * 3, [0] * 3
        for axis, sign, start, at, count in zip(self.axes, self.signs, self.starts, *box, strict=True):
            starts[axis], sizes[axis] = start + at if sign > 0 else start - (at + count - 1), count
        return Box(as_shape(starts), as_shape(sizes))

    def turned(self, block: Array) -> Array:
        """View a `[z, y, x, channel]` block of the input along the output's axes."""
        permuted = block.transpose(*(2 - axis for axis in self.axes[::-1]), 3)
        return permuted[tuple(slice(None, None, sign) for sign in self.signs[::-1])]


@dataclass(frozen=True, eq=False)
class Copier:
    """Fills blocks of the output from one frame of `shape`, of which `read` gives any block."""

    move: WholeMove
    shape: Shape
    read: Callable[[Box], Array]
    outside: Array
    """The fill of each channel."""

    def fill(self, box: Box, out: Array) -> None:
        covered = self.move.covered(box, self.shape)
        if covered != box:
            out[...] = cast(self.outside, out.dtype)
        if not covered:
            return
        values = self.move.turned(cast(self.read(self.move.source_of(covered)), out.dtype))
        place, channels = out[covered.within(box).slices], out.shape[-1]
        # NumPy's innermost loop would otherwise go over a few channels at a time.
        apart = channels <= 4 and values.strides[2] != channels * values.strides[3]
        for channel in range(channels) if apart else [slice(None)]:
            place[..., channel] = values[..., channel]


def without_header_rounding(source: Grid, target: Grid, maps: Sequence[MapLike]) -> Sequence[MapLike]:
    """Return `maps`, made exact if only the float32 of two headers keeps them from moving whole voxels.

    So it is where the reference is a cropped or reoriented copy of an oblique input.
    """
    if not (source.anatomical and target.anatomical) or WholeMove.between(source, target, maps):
        return maps
    stated, corners = source.index_from_world @ target.world_from_index, target.corners(0.5)
    if np.abs(transform(stated, corners) - transform(stated.round(), corners)).max() > HEADER_ROUNDING:
        return maps
    exact = [source.world_from_index @ stated.round() @ target.index_from_world, *maps]
    return exact if WholeMove.between(source, target, exact) else maps
