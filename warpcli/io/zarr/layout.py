"""How a store is cut: into the levels of a pyramid, into chunks, and into blocks that are made at once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid, Shape, as_shape, show_shape
from warpcli.io.image import Image

_CHUNK_VOXELS = 64**3
# All the channels of a chunk's voxels are made together.
_MOST_CHUNK_BYTES = 1 << 22
# A larger block is no faster, and an interruption loses more with it.
_MOST_BLOCK_BYTES = 1 << 25
# Twice the finest spacing, less the rounding of a float32 header.
_COARSE = 1.999
# Unless told, the pyramid ends at a level that a viewer can load at once.
_OVERVIEW_SIDE = 256


class Chunk(NamedTuple):
    """One file of a store. `x`, `y` and `z` count chunks."""

    level: int
    frame: int
    channel: int
    x: int
    y: int
    z: int


class Block(NamedTuple):
    """What is computed and written at once: whole chunks in each of `levels`. `box` is in level 0 voxels."""

    frame: int
    box: Box
    levels: range

    @property
    def source(self) -> int:
        """The level on whose grid its samples are read."""
        return max(0, self.levels[0] - 1)


def divided(shape: Shape, by: Shape) -> Shape:
    return as_shape([-(-n // step) for n, step in zip(shape, by, strict=True)])


def _times(shape: Shape, by: Shape) -> Shape:
    return as_shape([n * step for n, step in zip(shape, by, strict=True)])


def _grown(shape: Shape, within: Shape, most_voxels: int) -> Shape:
    """Double the shortest side that falls short of `within`, for as long as that is allowed."""
    while short := [axis for axis in range(3) if shape[axis] < within[axis]]:
        doubled = min(short, key=shape.__getitem__)
        larger = as_shape([n << (axis == doubled) for axis, n in enumerate(shape)])
        if math.prod(map(min, larger, within)) > most_voxels:
            break
        shape = larger
    return shape


def _factors(grid: Grid, levels: int | None) -> list[Shape]:
    """Return how many voxels of level 0 make one voxel of each level, along (x, y, z).

    Each level halves only the finer axes, so thick slices are kept until the other axes are as coarse.
    """
    factors: list[Shape] = [(1, 1, 1)]
    while len(factors) < levels if levels else max(divided(grid.shape, factors[-1])) > _OVERVIEW_SIDE:
        spacing = np.where(np.less(factors[-1], grid.shape), grid.spacing * factors[-1], np.inf)
        if np.isinf(spacing).all():
            raise InputError(
                f"An output of {show_shape(grid.sizes)} is a single voxel before it has {levels} levels.",
                hint=f"Give --levels {len(factors)} or fewer.",
            )
        factors.append(_times(factors[-1], as_shape(1 + (spacing < _COARSE * spacing.min()))))
    return factors


def _snake_order(box: Box, shape: Shape) -> Iterator[Box]:
    """Yield tiles so that each touches the one before, whose input is then still in the cache."""
    tiles, (nx, ny, nz) = list(box.tiles(shape)), divided(box.shape, shape)
    for row in range(ny * nz):
        z, y = divmod(row, ny)
        first = (z * ny + (ny - 1 - y if z % 2 else y)) * nx
        yield from tiles[first : first + nx][:: -1 if row % 2 else 1]


@dataclass(frozen=True)
class Layout:
    """The levels and chunks of an output. They do not depend on memory, so another machine can resume it."""

    shape: Shape
    frames: int
    channels: int
    dtype: np.dtype[np.generic]
    chunk: Shape
    """Powers of two, also where a level is smaller."""
    factors: tuple[Shape, ...]

    @staticmethod
    def of(image: Image, levels: int | None) -> "Layout":
        grid = image.grid
        voxels = min(_CHUNK_VOXELS, _MOST_CHUNK_BYTES // (image.channels * image.dtype.itemsize))
        chunk, factors = _grown((1, 1, 1), grid.shape, voxels), tuple(_factors(grid, levels))
        return Layout(grid.shape, image.frames, image.channels, image.dtype, chunk, factors)

    def level_shape(self, level: int) -> Shape:
        return divided(self.shape, self.factors[level])

    def chunk_shape(self, level: int) -> Shape:
        return as_shape(list(map(min, self.chunk, self.level_shape(level))))

    def step(self, level: int) -> Shape:
        """How many voxels of the level before make one of this."""
        return divided(self.factors[level], self.factors[max(0, level - 1)])

    def box_in(self, level: int, box: Box) -> Box:
        """Convert a box from the voxels of level 0 to those of `level`."""
        return Box(divided(box.start, self.factors[level]), divided(box.shape, self.factors[level]))

    def chunks_in(self, level: int, box: Box) -> tuple[slice, ...]:
        """The chunks of a block's box, as slices of a `[z, y, x]` array."""
        span = _times(self.chunk, self.factors[level])
        return Box(divided(box.start, span), divided(box.shape, span)).slices

    def chunk_counts(self, level: int) -> Shape:
        return divided(self.level_shape(level), self.chunk)

    def stages(self, slab_bytes: int) -> Iterator[list[Block]]:
        """Yield lists of blocks that together cover every level.

        The blocks of one stage can be made in any order. They are made from a level of the stage before.
        """
        voxels = min(slab_bytes, _MOST_BLOCK_BYTES) // (self.channels * self.dtype.itemsize)
        first = 0
        while first < len(self.factors):
            source = max(0, first - 1)
            shape = _grown(_times(self.chunk, self.step(first)), self.level_shape(source), voxels)
            span = _times(shape, self.factors[source])
            end = first + sum(self._holds_chunks(span, factors) for factors in self.factors[first:])
            boxes = list(_snake_order(Box((0, 0, 0), self.shape), span))
            yield [Block(frame, box, range(first, end)) for frame in range(self.frames) for box in boxes]
            first = end

    def _holds_chunks(self, span: Shape, factors: Shape) -> bool:
        """Whether a block of `span` voxels of level 0 is whole chunks in the level with these `factors`."""
        return bool((span >= np.minimum(_times(self.chunk, factors), self.shape)).all())
