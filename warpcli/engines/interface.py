"""What an engine is asked to do. Where to read (steps) is separate from how to read (a source)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from warpcli.geometry.grid import Box, Shape
from warpcli.geometry.maps import Lookup
from warpcli.geometry.matrices import Array

EngineMap: TypeAlias = Array | Lookup
"""A 4x4 matrix, maybe projective, or a lookup."""

Where: TypeAlias = Box | Array
"""The positions that enter the steps: a block of indices, or float64 points as `[z, y, x, 3]`."""

# The same as in fused/kernels/position_runs.h and fused/kernels/locate.h.
FAR = 1e15
TIE = 1e-9
NODE_TOLERANCE = 1e-4


def block_shape(where: Where) -> tuple[int, ...]:
    return where.shape[::-1] if isinstance(where, Box) else where.shape[:3]


class Kernel(NamedTuple):
    family: str
    taps: int

    @property
    def copies(self) -> bool:
        """Whether it picks one of the samples rather than weighing them."""
        return self.family in ("nearest", "label")


KERNELS = {
    "nearest": Kernel("nearest", 1),
    "label": Kernel("label", 2),
    "linear": Kernel("linear", 2),
    "cubic": Kernel("cubic", 4),
    "lanczos": Kernel("lanczos", 6),
    **{f"bspline{degree}": Kernel("bspline", degree + 1) for degree in range(2, 6)},
}


@dataclass(frozen=True, eq=False)
class PaddedImage:
    """Samples to gather from, as `[z, y, x, channel]`; for a B-spline, its coefficients.

    `block` is the part of an image of `size` that starts at index `origin`. `padding` is `zeros`, `border`,
    `symmetric`, `reflect` or `periodic`, or `held` where the block already holds all the padding that
    matters. With `cutoff`, a position over half a sample outside the image gives the fill.
    """

    block: Array
    size: Shape
    ndim: int
    kernel: Kernel
    padding: str
    fill: Array
    cutoff: bool = False
    ties_even: bool = False
    origin: Shape = (0, 0, 0)


class AxisTaps(NamedTuple):
    """Resampling along one axis of a block: `[outputs, taps]` of indices into it, and of their weights."""

    axis: int
    reads: Array
    weights: Array


class Gatherer(Protocol):
    def __call__(
        self, maps: Sequence[EngineMap], where: Where, out: Array, widths: Array | None = None
    ) -> None:
        """Sample into `out`, `[z, y, x, channel]`, rounding to its type; a copying kernel keeps the source's.

        `widths`, three for each position or for all, widen the kernel along the source's axes.
        """


class Scatterer(Protocol):
    def add(self, maps: Sequence[EngineMap], where: Where, values: Array) -> None:
        """Share float64 `[z, y, x, channel]` among the cells that a gather would read, from any thread."""

    def sums(self) -> Array:
        """`[z, y, x, channel]`, with the sum of the weights as one more channel."""


class Engine(Protocol):
    name: str
    device: str
    workers: int
    """How many tiles to work on at once."""
    tile_size: int
    """How many positions a tile should have."""

    def locate(self, maps: Sequence[EngineMap], where: Where) -> Array:
        """Return where the steps take the positions, as float64 `[z, y, x, 3]`."""

    def load(self, padded: PaddedImage) -> Gatherer:
        """Put a source where, and as, the engine reads it best."""

    def scatterer(self, cells: PaddedImage) -> Scatterer:
        """`cells` has a block of float64 zeros, and the kernel `nearest` or `linear`."""

    def unique(self, keys: Array) -> Array:
        """Return int64 keys sorted, and each once. They may be overwritten."""

    def prefilter(self, planes: Array, axis: int, reads: Array, poles: Sequence[float]) -> None:
        """Turn `[channel, z, y, x]` floats into B-spline coefficients along an axis, in place.

        `reads` lists a line's samples as the padding extends it, equally at both ends.
        """

    def filter_axes(self, block: Array, passes: Sequence[AxisTaps]) -> Array:
        """Return the sums of one pass after another over `[z, y, x, channel]`."""
