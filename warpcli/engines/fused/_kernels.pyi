# The functions of kernels/module.cpp. The positions are `points`, or else a block of indices from `start`.

from collections.abc import Sequence

from warpcli.engines.interface import EngineMap, PaddedImage
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Shape
from warpcli.geometry.matrices import Array

def locate(maps: Sequence[EngineMap], start: Shape, points: Array | None, out: Array, /) -> None: ...
def gather(
    padded: PaddedImage,
    block: Array,
    fill: Array,
    maps: Sequence[EngineMap],
    start: Shape,
    points: Array | None,
    widths: Array | None,
    out: Array,
    /,
) -> None: ...
def gather_frames(
    padded: PaddedImage, blocks: Array, fill: Array, moves: Array, lookup: Lookup | None, out: Array, /
) -> None: ...
def scatter(
    cells: PaddedImage, maps: Sequence[EngineMap], start: Shape, points: Array | None, values: Array, /
) -> None: ...
def prefilter(lines: Array, reads: Array, poles: Sequence[float]) -> None: ...
def filter_axis(rows: Array, reads: Array, weights: Array, /) -> Array: ...
