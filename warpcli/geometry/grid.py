"""Where an image's samples lie."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from warpcli.geometry.matrices import (
    RAS_FROM_LPS,
    Array,
    affine,
    embed,
    extract,
    inverse,
    shear_of,
    transform,
    voxel_sizes,
)
from warpcli.runtime.limits import LONGEST_SIDE

Shape: TypeAlias = tuple[int, int, int]

HEADER_ROUNDING = 1e-4
"""The share of a voxel that float32 headers may leave between grids that are the same."""
SCANNER = 1
"""NIfTI's code for a form in the scanner's own space."""


def are_sizes(numbers: Array, longest: int = LONGEST_SIDE) -> bool:
    """Whether numbers from a file can be a grid's sizes: whole, and from 1 to `longest`."""
    return bool(((numbers >= 1) & (numbers <= longest) & (numbers % 1 == 0)).all())


def as_shape(sizes: Sequence[int] | Array) -> Shape:
    """Return two or three sizes as (x, y, z): a picture is a one-slice volume."""
    x, y, z = (*sizes, 1)[:3]
    return int(x), int(y), int(z)


def show_shape(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


class Box(NamedTuple):
    """A block of a grid's indices; `start` and `shape` are (x, y, z)."""

    start: Shape
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        """The block's place in a `[z, y, x]` array."""
        return tuple(slice(a, a + n) for a, n in zip(self.start[::-1], self.shape[::-1], strict=True))

    def within(self, outer: "Box") -> "Box":
        """The same block, counted from the start of `outer`."""
        return Box(as_shape([a - b for a, b in zip(self.start, outer.start, strict=True)]), self.shape)

    def tiles(self, shape: Shape) -> Iterator["Box"]:
        """Cut into blocks of at most `shape`, x fastest."""
        cuts = [
            [(start + at, min(side, size - at)) for at in range(0, size, side)]
            for start, size, side in zip(self.start, self.shape, shape, strict=True)
        ]
        for z, y, x in itertools.product(*cuts[::-1]):
            yield Box((x[0], y[0], z[0]), (x[1], y[1], z[1]))

    def halves(self) -> Iterator["Box"]:
        """Cut across the longest axis."""
        shape = list(self.shape)
        shape[shape.index(max(shape))] = -(-max(shape) // 2)
        return self.tiles(as_shape(shape))

    def indices(self) -> Array:
        """Every index of the block, as a float `[z, y, x, 3]` array of (x, y, z)."""
        return np.stack(list(np.mgrid[self.slices][::-1]), axis=-1, dtype=float)


@dataclass(frozen=True, eq=False)
class Placement:
    """How a header places a grid, in NIfTI's terms, kept so that an output can say the same.

    Both matrices are voxel to RAS mm, in 3D even for a 2D image. `matrix` is the one in force: the
    sform if its code is set, else the qform, else nibabel's stand-in.
    """

    matrix: Array
    qform: Array
    sform_code: int
    qform_code: int
    unit: str = "mm"
    pixdim_signs: tuple[int, ...] = (1, 1, 1)
    """Where there is no form, ITK reverses an axis whose `pixdim` is negative."""


def in_scanner(matrix: Array) -> Placement:
    """Return the placement whose sform and qform are both `matrix`, in scanner space."""
    return Placement(matrix, matrix, SCANNER, SCANNER)


class Unit(NamedTuple):
    """A length in which an OME-Zarr store counts one axis. With no name, its numbers pass for mm."""

    name: str | None
    mm: float


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of samples in the world, which is RAS mm.

    Pictures, stacks and arrays lie where SimpleITK puts them (LPS, origin 0), so that one world serves
    every family. `kind` says how much that world means: `anatomical` (a volume in a scanner's space, such as
    NIfTI, NRRD or DICOM), `calibrated` (a stack with a voxel size, or an OME-Zarr store, which has an origin
    too) or `plain` (spacing 1, or 25.4 / DPI, which only ITK's transforms heed).
    """

    shape: Shape
    world_from_index: Array
    ndim: int
    kind: Literal["anatomical", "calibrated", "plain"]
    placement: Placement | None = None
    units: tuple[Unit, ...] = ()
    """A Zarr store's units along (x, y[, z]), in which its outputs and ITK's transforms count."""
    placed_by: str = ""
    """What places it, if ITK and most other tools do not read that: "the EXIF orientation of a.jpg"."""
    stated_origin: tuple[float, float, float] | None = None
    """What ImageJ or OME adds to a TIFF's LPS mm. Transforms do not heed it, and a TIFF output repeats it."""
    stated_unit: str | None = None
    """The unit in which a TIFF gives its voxel size, and Fiji its coordinates: a key of `LONG_NAMES`."""
    by_planes: bool = False
    """Whether this job moves each plane within itself, so that options with two numbers leave z alone."""
    stored_axes: tuple[tuple[int, bool], ...] = ()
    """In a `.mif`, the axes from the fastest in the file, and whether each is stored from its far end."""
    converter: str = ""
    """For DICOM and MINC, the program that makes a NIfTI of it. It gives the axes another order or sense."""
    window_shift: tuple[float, float, float] | None = None
    """How far a crop or a margin has moved the first sample, in RAS mm. `world_from_index` includes it."""
    uncropped: Box | None = None
    """After a crop, the samples that there were before it, in this grid's indices."""

    @staticmethod
    def of_samples(
        sizes: Sequence[int], spacing: Sequence[float] | None = None, *, calibrated: bool = False
    ) -> "Grid":
        """The grid of a picture, stack or array; `sizes` and `spacing` (mm) are (x, y[, z])."""
        matrix = RAS_FROM_LPS @ affine(1.0 if spacing is None else spacing)
        return Grid(as_shape(sizes), matrix, len(sizes), "calibrated" if calibrated else "plain")

    @staticmethod
    def in_world(sizes: Sequence[int], world_from_index: Array) -> "Grid":
        """An anatomical grid that no NIfTI header describes, such as one inside a transform file."""
        return Grid(as_shape(sizes), world_from_index, len(sizes), "anatomical")

    @cached_property
    def index_from_world(self) -> Array:
        return inverse(self.world_from_index, "The grid's voxel-to-world matrix")

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.shape[: self.ndim]

    @property
    def box(self) -> Box:
        return Box((0, 0, 0), self.shape)

    @property
    def spacing(self) -> Array:
        return voxel_sizes(self.world_from_index)

    @property
    def centre(self) -> Array:
        """The middle of the grid, as an index."""
        return np.array([(n - 1) / 2 for n in self.shape])

    @property
    def anatomical(self) -> bool:
        return self.kind == "anatomical"

    @property
    def axes(self) -> str:
        """The order in which an array on this grid is indexed."""
        return "xyz"[: self.ndim] if self.anatomical else "zyx"[-self.ndim :]

    @property
    def unplaced(self) -> bool:
        """Whether this is a NIfTI with neither an sform nor a qform."""
        return self.placement is not None and not (self.placement.sform_code or self.placement.qform_code)

    @property
    def right_handed(self) -> bool:
        """Whether its axes are right-handed by every form that its header sets; not if it sets none."""
        by_qform = (
            not (self.placement and self.placement.qform_code) or np.linalg.det(self.placement.qform) > 0
        )
        return bool(by_qform and not self.unplaced and np.linalg.det(self.world_from_index) > 0)

    @property
    def sheared(self) -> bool:
        """Whether its axes are so far from right angles that ITK would refuse a NIfTI on it."""
        # Under a slight shear the qform is still written, and ITK falls back on that.
        most = 1e-4 if self.placement and not self.placement.qform_code else 1e-3
        return shear_of(self.placement.matrix if self.placement else self.world_from_index) > most

    @property
    def oblique(self) -> bool:
        """Whether its axes do not run along the world's, by more than a float32 header's rounding."""
        directions = self.world_from_index[: self.ndim, : self.ndim] / self.spacing[: self.ndim]
        # In voxels at the far corner.
        return bool(np.abs(directions - directions.round()).max() > max(1e-6, 1e-3 / max(self.shape)))

    def corners(self, margin: float = 0.0) -> Array:
        """The indices of the corner samples, moved outwards by `margin`."""
        ends = [(-margin, n - 1 + margin) if a < self.ndim else (0, 0) for a, n in enumerate(self.shape)]
        return np.array(list(itertools.product(*ends)), float)

    def same_as(self, other: "Grid") -> bool:
        """Whether the voxels coincide, to within `HEADER_ROUNDING`."""
        if (self.shape, self.ndim) != (other.shape, other.ndim):
            return False
        corners = self.corners(0.5)
        moved = transform(self.index_from_world @ other.world_from_index, corners)
        return bool(np.abs(moved - corners).max() <= HEADER_ROUNDING)

    def regridded(self, shape: Shape, old_from_new: Array) -> "Grid":
        """A grid in the same space, whose index `j` lies at this grid's `old_from_new j`."""
        placement = self.placement and replace(
            self.placement,
            matrix=self.placement.matrix @ old_from_new,
            qform=self.placement.qform @ old_from_new,
        )
        matrix = self.world_from_index @ old_from_new
        return replace(
            self, shape=shape, world_from_index=matrix, placement=placement, stored_axes=(), uncropped=None
        )

    @property
    def index_from_stored(self) -> Array:
        """From the indices of `as_stored` to this grid's."""
        matrix = np.eye(4)
        for at, (axis, backwards) in enumerate(self.stored_axes):
            matrix[axis] = 0
            matrix[axis, at], matrix[axis, 3] = (-1, self.shape[axis] - 1) if backwards else (1, 0)
        return matrix

    def as_stored(self) -> "Grid":
        """The grid of the NIfTI that `mrconvert` makes of a `.mif`, which is the one that FSL has seen."""
        if not self.stored_axes:
            return self
        return self.regridded(
            as_shape([self.shape[axis] for axis, _ in self.stored_axes]), self.index_from_stored
        )

    def centred(self, shape: Shape, step: Array, centre: Array) -> "Grid":
        """A grid of `shape` around the index `centre`, with `step` of these samples between its own."""
        return self.regridded(shape, affine(step, centre - step * (np.array(shape) - 1) / 2))

    def resized(self, shape: Shape) -> "Grid":
        """A grid with the same field of view, and `shape` samples."""
        return self.centred(shape, np.divide(self.shape, shape), self.centre)

    def window(self, box: Box) -> "Grid":
        """The grid of a block of these samples, which may reach past them."""
        grid = self.regridded(box.shape, affine(shift=box.start))
        x, y, z = (self.world_from_index[:3, :3] @ box.start + (self.window_shift or 0)).tolist()
        uncropped = (self.uncropped or self.box).within(box)
        return replace(grid, window_shift=(x, y, z) if x or y or z else None, uncropped=uncropped)

    @cached_property
    def with_neighbours(self) -> Box:
        """`box`, and the next sample wherever a crop cut one off. A derivative there stays as it was."""
        start, shape = self.uncropped or self.box
        low = np.clip(start, -1, 0)
        high = np.clip(np.add(start, shape), self.shape, np.add(self.shape, 1))
        return Box(as_shape(low), as_shape(high - low))

    def at_origin(self) -> "Grid":
        """The grid as ITK places it: a NIfTI with no form starts at the origin, and runs along LPS."""
        if not (self.placement and self.unplaced):
            return self
        steps = self.spacing * self.placement.pixdim_signs
        matrix = RAS_FROM_LPS @ affine(steps[: self.ndim])
        return (
            self if np.array_equal(matrix, self.world_from_index) else replace(self, world_from_index=matrix)
        )

    def flattened(self) -> "Grid":
        """The 2D grid of a one-slice volume: the first two axes of its world."""
        matrix = embed(extract(self.world_from_index, 2), 2)
        return replace(self, shape=as_shape(self.shape[:2]), world_from_index=matrix, ndim=2)


def same_place(source: Grid, target: Grid) -> Array:
    """Return the `source_from_target` that moves nothing. Pictures with no real size are matched by index."""
    kinds = {source.kind, target.kind}
    if "plain" in kinds and "anatomical" not in kinds:
        return source.world_from_index @ target.index_from_world
    return np.eye(4)
