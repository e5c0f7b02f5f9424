"""What ITK's transform types mean. All pull, in LPS mm; elastix uses the same ones."""

import math
import re
from dataclasses import replace

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Grid, are_sizes, show_shape
from warpcli.geometry.matrices import (
    LPS_FROM_RAS,
    RAS_FROM_LPS,
    Array,
    about,
    affine,
    inverse,
    is_singular,
    rotation,
)
from warpcli.runtime.limits import LONGEST_SIDE
from warpcli.transforms.link import ReadContext
from warpcli.transforms.tools.itk.file_formats import Entry

DENSE, SPLINE = "DisplacementFieldTransform", "BSplineTransform"
OLD_SPLINE = "BSplineDeformableTransform"

# The number of parameters of each linear type, in 2D and 3D.
_LINEAR = {
    "AffineTransform": {2: 6, 3: 12},
    "MatrixOffsetTransformBase": {2: 6, 3: 12},
    "CenteredAffineTransform": {2: 8, 3: 15},
    "TranslationTransform": {2: 2, 3: 3},
    "IdentityTransform": {2: 0, 3: 0},
    "ScaleTransform": {2: 2, 3: 3},
    "Euler2DTransform": {2: 3},
    "Rigid2DTransform": {2: 3},
    "Similarity2DTransform": {2: 4},
    "CenteredRigid2DTransform": {2: 5},
    "CenteredSimilarity2DTransform": {2: 6},
    "Euler3DTransform": {3: 6},
    "CenteredEuler3DTransform": {3: 9},
    "QuaternionRigidTransform": {3: 7},
    "VersorTransform": {3: 3},
    "VersorRigid3DTransform": {3: 6},
    "Similarity3DTransform": {3: 7},
    "ScaleVersor3DTransform": {3: 9},
    "ScaleSkewVersor3DTransform": {3: 15},
    "ComposeScaleSkewVersor3DTransform": {3: 12},
}


def split_type(entry: Entry, name: str) -> tuple[str, int]:
    """`AffineTransform_double_3_3` is an `AffineTransform` in 3 dimensions."""
    match = re.fullmatch(r"(\w+?)_(?:double|float)_([23])_\2", entry.type)
    if not match:
        raise InputError(
            f"{name} holds a transform of the type '{entry.type[:60]}'.",
            hint="Expected a 2D or 3D type such as AffineTransform_double_3_3.",
        )
    return match[1], int(match[2])


def require_count(values: Array, counts: tuple[int, ...], what: str, name: str) -> None:
    """Refuse values that are not all finite, or whose number is not one of `counts`."""
    if len(values) not in counts or not np.isfinite(values).all():
        raise InputError(
            f"{name} has {len(values)} numbers for {what}; it needs {counts[0]}, all finite.",
            hint="If the file is cut short or was edited, copy or make it again.",
        )


def _quaternion(x: float, y: float, z: float, w: float) -> Array:
    """The rotation of a unit quaternion. Like ITK, let any other scale by its squared length."""
    vector, cross = np.array([x, y, z]), np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    turn: Array = (w * w - vector @ vector) * np.eye(3) + 2 * np.outer(vector, vector) + 2 * w * cross
    return turn


def _versor(vector: Array, name: str) -> Array:
    """The rotation of a unit quaternion, given without its positive real part."""
    if (length := float(np.linalg.norm(vector))) > 1 + 1e-6:
        raise InputError(
            f"{name} has a versor of length {length:.4g}.", "Its Parameters must give at most 1."
        )
    x, y, z = vector
    return _quaternion(x, y, z, math.sqrt(max(0.0, 1 - length**2)))


def _scaled(kind: str, turn: Array, extra: Array) -> Array:
    """A versor's rotation, with the scales and skews that follow the translation in its parameters."""
    if kind == "Similarity3DTransform":
        return np.asarray(turn * extra[0])
    if kind == "ComposeScaleSkewVersor3DTransform":
        skew = np.eye(3)
        skew[np.triu_indices(3, 1)] = extra[3:]
        return np.asarray(turn @ np.diag(extra[:3]) @ skew)
    # The older types add their scales and skews to the rotation's entries.
    if kind.startswith("Scale"):
        turn = turn + np.diag(extra[:3] - 1)
    if kind == "ScaleSkewVersor3DTransform":
        turn[~np.eye(3, dtype=bool)] += extra[3:]
    return turn


def _linear(kind: str, ndim: int, p: Array, fixed: Array, name: str) -> Array:
    if kind in ("TranslationTransform", "IdentityTransform"):
        return affine(shift=p)
    if kind.startswith("Centered"):
        # The centre is a parameter, just before the translation.
        kind, fixed = kind.removeprefix("Centered"), np.r_[p[-2 * ndim : -ndim], fixed[ndim:]]
        p = np.r_[p[: -2 * ndim], p[-ndim:]]
    require_count(fixed, (ndim, 4) if kind == "Euler3DTransform" else (ndim,), "its FixedParameters", name)
    centre = fixed[:ndim]
    if kind in ("Euler2DTransform", "Rigid2DTransform"):
        return about(centre, rotation(2, p[0]), p[1:])
    if kind == "Similarity2DTransform":
        return about(centre, p[0] * rotation(2, p[1])[:2, :2], p[2:])
    if kind == "Euler3DTransform":
        x, y, z = (rotation(axis, p[axis]) for axis in range(3))
        return about(centre, z @ y @ x if fixed[3:].any() else z @ x @ y, p[3:])
    if kind == "ScaleTransform":
        return about(centre, p)
    if kind == "QuaternionRigidTransform":
        return about(centre, _quaternion(*p[:4]), p[4:])
    if "Versor" in kind or kind == "Similarity3DTransform":
        return about(centre, _scaled(kind, _versor(p[:3], name), p[6:]), p[3:6])
    return about(centre, p[: ndim * ndim].reshape(ndim, ndim), p[ndim * ndim :])


def linear_map(kind: str, ndim: int, p: Array, fixed: Array, name: str) -> Array:
    """Return the 4x4, in LPS, of a linear type with the Parameters `p` and these FixedParameters."""
    if ndim not in _LINEAR.get(kind, {}):
        raise InputError(
            f"{name} holds a {ndim}D {kind}, which warpcli does not implement.",
            hint="Have its tool write it as an affine transform or a displacement field.",
        )
    require_count(p, (_LINEAR[kind][ndim],), f"the Parameters of its {kind}", name)
    with np.errstate(all="ignore"):
        matrix = _linear(kind, ndim, p.astype(float), fixed.astype(float), name)
        # Only a failed registration leaves one that has no inverse.
        inverse(matrix, f"The {kind} of {name}")
    return matrix


def grid_of(numbers: Array, ndim: int, context: ReadContext, what: str) -> Grid:
    """Return the grid that ITK lists as its size, origin, spacing and direction (by rows), in LPS."""
    sizes, origin, spacing, direction = np.split(numbers.astype(float), [ndim, 2 * ndim, 3 * ndim])
    with np.errstate(all="ignore"):
        matrix = RAS_FROM_LPS @ affine(direction.reshape(ndim, ndim) * spacing, origin)
    if not are_sizes(sizes) or spacing.min() <= 0:
        raise InputError(
            f"{what} has the size {' '.join(f'{n:g}' for n in sizes)} "
            f"and the spacing {' '.join(f'{step:g}' for step in spacing)}.",
            hint=f"Expected whole sizes from 1 to {LONGEST_SIDE}, and a positive spacing.",
        )
    if is_singular(matrix):
        raise InputError(
            f"{what} is singular or not finite.", "Its direction needs a unit vector for each axis."
        )
    grid = Grid.in_world([int(n) for n in sizes], matrix)
    return grid if context.anatomical else replace(grid, kind="plain")


def numbers_of(grid: Grid) -> Array:
    """List a grid as ITK does: the inverse of `grid_of`."""
    ndim, lps_from_index = grid.ndim, LPS_FROM_RAS @ grid.world_from_index
    spacing = grid.spacing[:ndim]
    direction = lps_from_index[:ndim, :ndim] / spacing
    return np.concatenate([grid.sizes, lps_from_index[:ndim, 3], spacing, direction.ravel()])


def dense_map(field: Array, grid: Grid, outside: str | None, *, absolute: bool = False) -> Lookup:
    """The map of `[z, y, x, component]` vectors. By default it ends half a voxel past the outermost."""
    return Lookup.of(field, grid.index_from_world @ RAS_FROM_LPS, outside=outside, absolute=absolute)


def spline_map(p: Array, grid: Grid, outside: str | None, name: str) -> Lookup:
    """The map of cubic coefficients, `[component][z][y][x]`. It ends where a point lacks four knots."""
    if min(grid.sizes) < 4:
        raise InputError(
            f"{name} has a B-spline grid of {show_shape(grid.sizes)}.",
            hint="A cubic B-spline has at least 4 knots along each axis.",
        )
    require_count(p, (grid.ndim * grid.box.size,), "the Parameters of its B-spline", name)
    field = np.moveaxis(p.reshape(grid.ndim, *grid.shape[::-1]), 0, -1)
    return Lookup.of(field, grid.index_from_world @ RAS_FROM_LPS, outside=outside, margin=-1, spline=True)
