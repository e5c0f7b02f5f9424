"""4x4 matrices in float64. A 2D map is one that leaves z alone."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from warpcli.errors import InputError

Array: TypeAlias = NDArray[Any]

RAS_FROM_LPS: Array = np.diag([-1.0, -1.0, 1.0, 1.0])
LPS_FROM_RAS = RAS_FROM_LPS


def affine(linear: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> Array:
    """Return `p -> linear p + shift`. `linear` is a number, a diagonal or a matrix, in 2D or 3D."""
    block, offset = np.asarray(linear, float), np.asarray(shift, float)
    if block.ndim < 2:
        block = np.diag(block if block.ndim else np.full(3, block))
    matrix = np.eye(4)
    matrix[: len(block), : len(block)] = block
    matrix[: offset.size if offset.ndim else 3, 3] = offset
    return matrix


def about(centre: ArrayLike, linear: ArrayLike, shift: ArrayLike = 0.0) -> Array:
    """Return `p -> centre + linear (p - centre) + shift`."""
    point = np.asarray(centre, float)
    matrix: Array = affine(shift=shift) @ affine(shift=point) @ affine(linear) @ affine(shift=-point)
    return matrix


def rotation(axis: int, radians: float) -> Array:
    """Return the right-handed 3x3 rotation about x (0), y (1) or z (2)."""
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[a, a] = matrix[b, b] = np.cos(radians)
    matrix[b, a] = np.sin(radians)
    matrix[a, b] = -matrix[b, a]
    return matrix


def embed(matrix: Array, ndim: int) -> Array:
    """Return the 4x4 of an `ndim`-dimensional matrix, with or without its last row; or of each in a stack."""
    full = np.empty((*matrix.shape[:-2], 4, 4))
    full[...] = np.eye(4)
    kept = np.array([*range(ndim), 3])
    full[..., kept[: matrix.shape[-2], None], kept] = matrix
    return full


def extract(matrix: Array, ndim: int) -> Array:
    """Return the square homogeneous matrix of `ndim` dimensions that a 4x4 holds."""
    kept = [*range(ndim), 3]
    return matrix[np.ix_(kept, kept)]


def is_affine(matrix: Array) -> bool:
    return bool(matrix[3].tolist() == [0, 0, 0, 1])


def voxel_sizes(world_from_index: Array) -> Array:
    sizes: Array = np.linalg.norm(world_from_index[:3, :3], axis=0)
    return sizes


def shear_of(world_from_index: Array) -> float:
    """The largest cosine between two of a grid's axes: 0 if they are at right angles."""
    directions = world_from_index[:3, :3] / voxel_sizes(world_from_index)
    return float(np.abs(directions.T @ directions - np.eye(3)).max())


def leaves_z(matrix: Array) -> bool:
    """Whether a 4x4 is a 2D map, to the digits that text files keep."""
    return np.allclose(embed(extract(matrix, 2), 2), matrix, rtol=0, atol=1e-6)


def is_singular(matrix: Array) -> bool:
    if not np.isfinite(matrix).all():
        return True
    block = matrix[:3, :3] if is_affine(matrix) else matrix
    # Rows and columns are brought to one size first, so that units (microns, long shifts) do not count.
    for axis in (1, 0):
        largest = np.abs(block).max(axis, keepdims=True)
        if not largest.all():
            return True
        block = block / largest
    return bool(np.linalg.cond(block) > 1e12)


def inverse(matrix: Array, what: str = "The matrix") -> Array:
    """Invert a matrix; `what` names it in the refusal of a singular one."""
    if is_singular(matrix):
        raise InputError(
            f"{what} is singular: it flattens space, so it has no inverse.",
            hint="Check its numbers for a zero scale or a repeated row.",
        )
    if not is_affine(matrix):
        return np.linalg.inv(matrix)
    linear = np.linalg.inv(matrix[:3, :3])
    return affine(linear, -linear @ matrix[:3, 3])


def inverses(matrices: Sequence[Array], what: str) -> list[Array]:
    """Invert many matrices, as `inverse` would one by one."""
    stack = np.array(matrices)
    linear = stack[:, :3, :3]
    # This bounds the condition number far below that of a singular matrix, however it is scaled.
    plain = np.abs(np.linalg.det(linear)) > 1e-3 * np.abs(linear).max((1, 2)) ** 3
    if not (plain.all() and (stack[:, 3] == (0, 0, 0, 1)).all()):
        return [inverse(matrix, what) for matrix in matrices]
    stack[:, :3, :3] = np.linalg.inv(linear)
    stack[:, :3, 3:] = -stack[:, :3, :3] @ stack[:, :3, 3:]
    return list(stack)


def transform(matrix: Array, points: ArrayLike) -> Array:
    """Apply a matrix, projective or not, to points of shape (..., 3)."""
    positions = np.asarray(points, float)
    with np.errstate(all="ignore"):
        moved: Array = positions @ matrix[:3, :3].T + matrix[:3, 3]
        if not is_affine(matrix):
            moved /= (positions @ matrix[3, :3] + matrix[3, 3])[..., None]
    return moved
