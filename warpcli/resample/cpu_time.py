"""Estimate the seconds that one core takes for a job on the fused engine, which `--device fastest` weighs.

Reading and writing files is left out, since a GPU does not shorten it. `benchmarks/cpu_time.py` prints these
estimates beside measured times.
"""

from collections.abc import Sequence

from warpcli.engines.interface import Kernel
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import MapLike, as_map, frame_count, of_frame
from warpcli.io.image import Image

_POSITION = 11e-9
_TAP = 0.4e-9
_LOOKUP = 30e-9
# The engine's lookups. The other nine tenths of an inversion run in numpy, on any device.
_INVERSE = 200e-9
_RESIZE_READ, _RESIZE_WRITE = 4e-9, 8e-9
_SPLAT = 70e-9
_DETERMINANT = 90e-9
_SCATTER = 200e-9
_CHILD = 120e-9
# A position's weights serve all of its channels.
_CHANNELS_AT_ONCE = 3


def _planes(image: Image) -> float:
    return image.frames * max(1, image.channels / _CHANNELS_AT_ONCE)


def to_move(positions: int, maps: Sequence[MapLike]) -> float:
    """Matrices merge and cost next to nothing. A kind that is not inverted numerically counts as a field."""
    parts = [part for part in map(as_map, of_frame(maps, 0)) if part.as_matrix is None]
    return positions * frame_count(maps) * sum(_INVERSE if part.undoes else _LOOKUP for part in parts)


def to_gather(image: Image, positions: int, maps: Sequence[MapLike], kernel: Kernel) -> float:
    each: float = _POSITION + _TAP * kernel.taps**image.grid.ndim
    return to_move(positions, maps) + positions * _planes(image) * each


def to_resize(image: Image, grid: Grid) -> float:
    return _planes(image) * (image.grid.box.size * _RESIZE_READ + grid.box.size * _RESIZE_WRITE)


def to_splat(image: Image, maps: Sequence[MapLike]) -> float:
    return to_move(image.grid.box.size, maps) + image.grid.box.size * _planes(image) * _SPLAT


def to_differentiate(grid: Grid, maps: Sequence[MapLike]) -> float:
    return to_move(grid.box.size, maps) + grid.box.size * frame_count(maps) * _DETERMINANT


def to_scatter(points: int) -> float:
    return points * _SCATTER


def to_upsample(children: int) -> float:
    return children * _CHILD
