"""What an engine is asked to do.

Where to read (a list of `EngineMap`) is separate from how to read (a `PaddedImage`). To gather is to
interpolate an image at positions; to scatter is the reverse, adding values into an image at positions. A tap
is one of the samples that a kernel reads for a position.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box, Shape
from warpcli.geometry.matrices import Array

EngineMap: TypeAlias = Array | Lookup
"""A map in the form that engines run: a 4x4 matrix, maybe projective, or a lookup in a field."""

Where: TypeAlias = Box | Array
"""The positions that enter the first map: a block of indices, or float64 points as `[z, y, x, 3]`."""

# The same as in fused/kernels/position_runs.h and fused/kernels/locate.h.
FAR = 1e15
TIE = 1e-9
NODE_TOLERANCE = 1e-4


def block_shape(where: Where) -> tuple[int, ...]:
    """Return the `[z, y, x]` shape of the positions."""
    return where.shape[::-1] if isinstance(where, Box) else where.shape[:3]


class Kernel(NamedTuple):
    """An interpolation kernel: its formula, and how many samples it reads along each axis."""

    family: str
    taps: int

    @property
    def copies(self) -> bool:
        """Whether it picks one of the samples rather than weighing them."""
        return self.family in ("nearest", "label")

    @property
    def prefiltered(self) -> bool:
        """Whether it is a spline, which weighs coefficients that a filter makes from the samples."""
        return self.family in ("bspline", "omoms")


KERNELS = {
    "nearest": Kernel("nearest", 1),
    "label": Kernel("label", 2),
    "linear": Kernel("linear", 2),
    "cubic": Kernel("cubic", 4),
    "catmull-rom": Kernel("catmull-rom", 4),
    "lanczos": Kernel("lanczos", 6),
    "lanczos-itk": Kernel("lanczos-itk", 6),
    **{f"bspline{degree}": Kernel("bspline", degree + 1) for degree in range(2, 6)},
    **{f"omoms{degree}": Kernel("omoms", degree + 1) for degree in (3, 5, 7)},
}


@dataclass(frozen=True, eq=False)
class PaddedImage:
    """An image, with how to interpolate it and what lies beyond its edges.

    `block` holds samples as `[z, y, x, channel]`, or for a spline its coefficients. It is the part of an
    image of `size` that starts at index `origin`. `padding` is `zeros`, `border`, `symmetric`, `reflect` or
    `periodic`, or `held` where the block already includes all the padding that will be read. With `cutoff`,
    a position over `margin` past the outermost sample gives `fill`, and under `zeros` a tap beyond the edge
    reads 0 and not `fill`. With `ties_even`, `nearest` rounds halves to the even index, as torch does.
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
    margin: float = 0.5
    """Where the cutoff lies, in samples: at most a half."""


class AxisTaps(NamedTuple):
    """Resampling along one axis of a block: `[outputs, taps]` of indices into it, and of their weights."""

    axis: int
    reads: Array
    weights: Array


class NoRoomForImage(MemoryError):
    """The device cannot hold the image that was loaded, so smaller tiles would not help but windows would."""


class Gatherer(Protocol):
    """An image that an engine has loaded, ready to be interpolated."""

    def __call__(
        self, maps: Sequence[EngineMap], where: Where, out: Array, widths: Array | None = None
    ) -> None:
        """Move the positions through `maps`, and interpolate the image there into `out`.

        `out` is `[z, y, x, channel]`, and values are rounded to its type; for a kernel that copies, that must
        be the image's type. `widths`, three for each position or for all, widen the kernel along the image's
        axes, to antialias.
        """


class Scatterer(Protocol):
    """Running sums on a grid of cells, to which values are added at positions."""

    def add(self, maps: Sequence[EngineMap], where: Where, values: Array) -> None:
        """Share float64 `[z, y, x, channel]` among the cells that a gather would read, from any thread."""

    def sums(self) -> Array:
        """Return `[z, y, x, channel]`, with the sum of the weights as one more channel."""


@runtime_checkable
class FrameGatherer(Protocol):
    """An engine that can interpolate many small frames in one call."""

    def gather_frames(
        self,
        padded: PaddedImage,
        blocks: Array,
        moves: Array,
        shape: Shape,
        planar: bool,
        lookup: Lookup | None = None,
    ) -> Array:
        """Interpolate `[frame, z, y, x, channel]`, each padded alike, onto `shape` and in their own type.

        `moves` has a matrix for each frame, or else a field for `lookup` to read. If `planar`, the result has
        a plane for each channel in memory.
        """


class Engine(Protocol):
    """The inner loops of resampling, which the fused engine and the torch engine each provide."""

    name: str
    device: str
    workers: int
    """How many tiles to work on at once."""
    tile_size: int
    """How many positions a tile should have."""
    copies_fields: bool
    """Whether it reads a copy of a field, which takes room, rather than the field where it lies."""

    def room(self, share: float) -> int:
        """Return the bytes in one `Share` of the budget, or of the device's memory if that is less."""

    def locate(self, maps: Sequence[EngineMap], where: Where) -> Array:
        """Return where the maps take the positions, as float64 `[z, y, x, 3]`."""

    def load(self, padded: PaddedImage) -> Gatherer:
        """Put an image on the engine's device, in the layout that it reads fastest."""

    def scatterer(self, cells: PaddedImage) -> Scatterer:
        """Start sums in `cells`, whose block is float64 zeros and whose kernel is `nearest` or `linear`."""

    def unique(self, keys: Array) -> Array:
        """Return the distinct int64 keys, sorted. `keys` may be overwritten."""

    def prefilter(self, planes: Array, axis: int, reads: Array, poles: Sequence[float]) -> None:
        """Turn `[channel, z, y, x]` floats into a spline's coefficients along an axis, in place.

        `reads` lists a line's samples as the padding extends it, equally at both ends.
        """

    def filter_axes(self, block: Array, passes: Sequence[AxisTaps]) -> Array:
        """Resample `[z, y, x, channel]` along one axis after another, and return it as floats."""
