from collections.abc import Sequence

from warpcli.engines.plan import Source, Step
from warpcli.geometry.grid import Shape
from warpcli.geometry.matrices import Array

def locate(steps: Sequence[Step], start: Shape, points: Array | None, out: Array, /) -> None: ...
def gather(
    source: Source,
    block: Array,
    fill: Array,
    steps: Sequence[Step],
    start: Shape,
    points: Array | None,
    widths: Array | None,
    out: Array,
    /,
) -> None: ...
def scatter(
    cells: Source, steps: Sequence[Step], start: Shape, points: Array | None, values: Array, /
) -> None: ...
def prefilter(lines: Array, reads: Array, poles: Sequence[float]) -> None: ...
def filter_axis(rows: Array, reads: Array, weights: Array, /) -> Array: ...
