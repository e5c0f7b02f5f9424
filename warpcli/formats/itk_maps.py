"""What ITK's transform types mean. All pull, in LPS mm; elastix uses the same ones."""

import re

import numpy as np

from warpcli.errors import InputError
from warpcli.formats.itk_files import Entry
from warpcli.geometry.matrices import Array, about, affine, rotation

# The number of parameters of each linear type, in 2D and 3D.
_LINEAR = {
    "AffineTransform": {2: 6, 3: 12},
    "MatrixOffsetTransformBase": {2: 6, 3: 12},
    "TranslationTransform": {2: 2, 3: 3},
    "IdentityTransform": {2: 0, 3: 0},
    "ScaleTransform": {2: 2, 3: 3},
    "Euler2DTransform": {2: 3},
    "Rigid2DTransform": {2: 3},
    "Similarity2DTransform": {2: 4},
    "Euler3DTransform": {3: 6},
    "VersorTransform": {3: 3},
    "VersorRigid3DTransform": {3: 6},
    "Similarity3DTransform": {3: 7},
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
    if len(values) not in counts or not np.isfinite(values).all():
        raise InputError(
            f"{name} has {len(values)} numbers for {what}; it needs {counts[0]}, all finite.",
            hint="If the file is cut short or was edited, copy or make it again.",
        )


def _versor(vector: Array, name: str) -> Array:
    """The rotation of a unit quaternion, given without its positive real part."""
    if (length := np.linalg.norm(vector)) > 1 + 1e-6:
        raise InputError(
            f"{name} has a versor of length {length:.4g}.", "Its Parameters must give at most 1."
        )
    x, y, z = vector
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    turn: Array = np.eye(3) + 2 * np.sqrt(max(0.0, 1 - length**2)) * cross + 2 * cross @ cross
    return turn


def linear_map(kind: str, ndim: int, p: Array, fixed: Array, name: str) -> Array:
    if ndim not in _LINEAR.get(kind, {}):
        raise InputError(
            f"{name} holds a {ndim}D {kind}, which warpcli does not implement.",
            hint="Have its tool write it as an affine transform or a displacement field.",
        )
    require_count(p, (_LINEAR[kind][ndim],), f"the Parameters of its {kind}", name)
    if kind in ("TranslationTransform", "IdentityTransform"):
        return affine(shift=p)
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
    if kind.startswith(("Versor", "Similarity")):
        return about(centre, _versor(p[:3], name) * (p[6] if len(p) > 6 else 1), p[3:6])
    return about(centre, p[: ndim * ndim].reshape(ndim, ndim), p[ndim * ndim :])
