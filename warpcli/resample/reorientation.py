"""Turn the vectors or tensors in each voxel by the rotation that the warp makes there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations, combinations_with_replacement
from typing import TypeAlias

import numpy as np

from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.matrices import RAS_FROM_LPS, Array
from warpcli.io.image import Computed, Image, row_bands
from warpcli.io.scratch_files import goes_to_scratch
from warpcli.io.scratch_volume import MemoryVolume, ScratchVolume, Volume
from warpcli.resample.tiles import tile_shape
from warpcli.runtime.memory import Share, require_memory
from warpcli.transforms.tool import DirectionLayout

JacobiansOf: TypeAlias = Callable[[int, Box], Array]
"""d(source RAS) / d(target RAS) in a block of a frame: `[z, y, x, 3, 3]`, or one matrix for it all."""

# The matrices of this many voxels stay in the cache.
_TILE = 1 << 14
# As many, in whole columns of a scratch volume.
_TILES = {2: (128, 128, 1), 3: (32, 32, 16)}
_NEWTON_STEPS = 8
# Each step squares the error, so after a step this small there is none that float32 could show.
_SETTLED = 1e-5


def nearest_rotations(matrices: Array) -> Array:
    """The orthogonal factor of each `[..., 3, 3]` matrix: it mirrors if that does. NaN gives the identity."""
    known = np.isfinite(matrices).all((-2, -1), keepdims=True)
    flat = np.where(known, matrices, np.eye(3)).reshape(-1, 3, 3)
    # Newton's iteration, on one array for each entry, is many times faster than an SVD for each voxel.
    guess = np.ascontiguousarray(flat.transpose(1, 2, 0))
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            cofactors = np.array([np.cross(guess[i - 2], guess[i - 1], axis=0) for i in range(3)])
            volume = (guess[0] * cofactors[0]).sum(0)
            scale = np.cbrt(np.abs(volume))
            before, guess = guess, guess * (0.5 / scale) + cofactors * (0.5 * scale / volume)
            settled = np.abs(guess - before).max((0, 1)) < _SETTLED
            if settled.all():
                break
    rotations = guess.transpose(2, 0, 1)
    left, _, right = np.linalg.svd(flat[~settled])
    rotations[~settled] = left @ right
    return rotations.reshape(matrices.shape)


def _world_from_components(grid: Grid, layout: DirectionLayout) -> Array:
    """The axes along which a layout measures its components, as columns in RAS."""
    if layout.axes in ("ras", "lps"):
        return np.eye(3) if layout.axes == "ras" else RAS_FROM_LPS[:3, :3]
    axes = nearest_rotations(grid.world_from_index[:3, :3] / grid.spacing)
    return axes * (-1, 1, 1) if layout.axes == "left-handed voxel" and grid.right_handed else axes


def tensor_entries(layout: DirectionLayout, ndim: int) -> list[tuple[int, int]]:
    """The row and column of each of a tensor's components."""
    if layout.tensor_order == "upper triangle":
        return list(combinations_with_replacement(range(ndim), 2))
    if layout.tensor_order == "diagonal first":
        return [*((axis, axis) for axis in range(ndim)), *combinations(range(ndim), 2)]
    return [(row, column) for row in range(ndim) for column in range(row + 1)]


def _along_principal_direction(tensors: Array, source_from_target: Array) -> Array:
    """Turn tensors so that the first eigenvector, and the plane of the first two, follow the map."""
    turned = np.array(tensors)
    matrices = np.broadcast_to(source_from_target, tensors.shape)
    with np.errstate(invalid="ignore"):
        # The background is most of a volume, and has no direction.
        known = (
            np.isfinite(tensors).all((-2, -1)) & tensors.any((-2, -1)) & (np.abs(np.linalg.det(matrices)) > 0)
        )
    sizes, axes = np.linalg.eigh(tensors[known])
    # QR is Gram and Schmidt's process, here from the largest eigenvalue down.
    moved = np.linalg.qr(np.linalg.solve(matrices[known], axes[..., ::-1])).Q
    turned[known] = moved * sizes[:, None, ::-1] @ moved.mT
    return turned


@dataclass(frozen=True)
class Turn:
    """Takes a direction's components, as `layout` has them, from one grid to another."""

    kind: str
    """A choice of `--reorient`. All but `tensor-ppd` turn by the Jacobian's nearest rotation."""
    layout: DirectionLayout
    source: Grid
    target: Grid
    frame: tuple[float, ...] = ()
    """An NRRD's measurement frame, which input and output share. It replaces the layout's axes."""

    @cached_property
    def _axes(self) -> list[Array]:
        if self.frame:
            return [nearest_rotations(np.reshape(self.frame, (3, 3)))] * 2
        return [_world_from_components(grid, self.layout) for grid in (self.source.as_stored(), self.target)]

    def __call__(self, values: Array, jacobians: Array) -> Array:
        """Turn `[..., component]` values; `jacobians` is one matrix, or one for each."""
        source_axes, target_axes = self._axes
        ndim = self.target.ndim
        in_world = jacobians if self.kind == "tensor-ppd" else nearest_rotations(jacobians)
        source_from_target = source_axes.T @ in_world @ target_axes
        source_from_target = source_from_target[..., :ndim, :ndim]
        if self.kind == "vector":
            return np.asarray(np.einsum("...ji,...j->...i", source_from_target, values))
        rows, columns = np.transpose(tensor_entries(self.layout, ndim))
        tensors = np.empty((*values.shape[:-1], ndim, ndim))
        tensors[..., rows, columns] = tensors[..., columns, rows] = values
        if self.kind == "tensor-ppd":
            return _along_principal_direction(tensors, source_from_target)[..., rows, columns]
        with np.errstate(invalid="ignore"):
            turned: Array = source_from_target.mT @ tensors @ source_from_target
        return turned[..., rows, columns]


def with_turned_channels(warped: Image, turn: Turn, jacobians: JacobiansOf) -> Image:
    """Turn a warped image whose channels are the components, as it is read."""

    def read(frame: int, box: Box) -> Array:
        values = warped.read(frame, box)
        out = np.empty(values.shape, values.dtype)
        for tile in box.tiles(tile_shape(box, _TILE)):
            place = tile.within(box).slices
            out[place] = turn(values[place], jacobians(frame, tile))
        return out

    return replace(warped, reader=Computed(read))


def with_turned_frames(warped: Image, turn: Turn, jacobians: JacobiansOf) -> Image:
    """Turn a warped image whose frames are the components. Each needs all the others, so all are kept."""
    grid, frames, size = warped.grid, range(warped.frames), warped.frames * warped.frame_bytes
    if not (on_disk := goes_to_scratch(size, Share.WAITING_COMPONENTS)):
        require_memory(size, f"Reorienting {warped.name}", "Ask for a smaller grid.")

    @cache
    def components() -> list[Volume]:
        kind = ScratchVolume if on_disk else MemoryVolume
        kept: list[Volume] = [kind(grid.shape, 1, warped.dtype) for _ in frames]
        for frame in frames:
            for box in row_bands(grid.shape, warped.slab_bytes // (grid.shape[0] * warped.dtype.itemsize)):
                kept[frame].write(box, warped.read(frame, box))
        for tile in grid.box.tiles(_TILES[grid.ndim]):
            turned = turn(np.concatenate([one.read(tile) for one in kept], axis=-1), jacobians(0, tile))
            for frame in frames:
                kept[frame].write(tile, turned[..., frame, None])
        return kept

    return replace(warped, reader=Computed(lambda frame, box: components()[frame].read(box)))
