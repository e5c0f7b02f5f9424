"""Put a series' slices in order along their normal, and find the one grid on which they all lie."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import RAS_FROM_LPS, Array, affine
from warpcli.io.dicom.headers import CONVERT, Attributes, unreadable
from warpcli.runtime.context import warn

# Directions and positions are decimal text, which some scanners round to a few digits.
_SAME_DIRECTION, _RIGHT_ANGLE, _ROUNDING_MM = 2e-4, 2e-3, 0.0125
_SMALLEST_MM, _LARGEST_MM = 1e-7, 1e6


class Slice(NamedTuple):
    name: str
    attributes: Attributes
    offset: float = 0.0
    """Millimetres along the normal from the position that its attributes give, as in a dose grid."""


def _tolerance(voxel_size: Array) -> Array:
    """How far a slice may lie from its place in the grid."""
    return np.asarray(np.clip(_ROUNDING_MM, 0.02 * voxel_size, 0.1 * voxel_size))


def _pixel_size(attributes: Attributes, keyword: str = "PixelSpacing") -> tuple[float, ...] | None:
    """As (x, y): the file gives the distance between rows first."""
    if (sizes := attributes.numbers(keyword, 2)) and not _SMALLEST_MM < min(sizes) <= max(
        sizes
    ) < _LARGEST_MM:
        raise unreadable(attributes.path, "its pixel spacing is no length")
    return sizes and sizes[::-1]


def _lone_depth(attributes: Attributes) -> float:
    stated = (abs(attributes.number(keyword) or 0) for keyword in ("SpacingBetweenSlices", "SliceThickness"))
    return next((depth for depth in stated if _SMALLEST_MM < depth < _LARGEST_MM), 1.0)


def _unplaced(path: Path, lone: Attributes) -> Array:
    """An X-ray or a screenshot lies where ITK puts it."""
    warn("placement", f"{path} has no position or orientation, so it is taken as LPS, from the origin.")
    size = _pixel_size(lone) or _pixel_size(lone, "ImagerPixelSpacing") or (1.0, 1.0)
    return affine([*size, _lone_depth(lone)])


def place(path: Path, slices: Sequence[Slice]) -> tuple[list[int], Array]:
    """Return the slices' order, and the voxel-to-world matrix in RAS mm."""
    rows = []
    for name, attributes, _ in slices:
        position = attributes.numbers("ImagePositionPatient", 3)
        orientation, size = attributes.numbers("ImageOrientationPatient", 6), _pixel_size(attributes)
        if len(slices) == 1 and not (position or orientation):
            return [0], RAS_FROM_LPS @ _unplaced(path, attributes)
        if not (position and orientation and size):
            lacking = (
                "pixel spacing" if position and orientation else "orientation" if position else "position"
            )
            raise InputError(f"{path} cannot be placed: {name} has no {lacking}.", CONVERT)
        rows.append((*position, *orientation, *size))
    positions, orientations, sizes = np.split(np.array(rows), [3, 9], axis=1)
    for what, values in (("orientation", orientations), ("pixel spacing", sizes / sizes[0])):
        if (other := np.abs(values - np.median(values, axis=0)).max(axis=1) > _SAME_DIRECTION).any():
            raise InputError(
                f"{path} is not one volume: {slices[other.argmax()].name} has another {what} than the rest.",
                hint=f"If that is a localizer, move it away. {CONVERT}",
            )
    in_plane = orientations[0].reshape(2, 3)
    if np.abs(in_plane @ in_plane.T - np.eye(2)).max() > _RIGHT_ANGLE:
        raise unreadable(slices[0].attributes.path, "its orientation is not two directions at a right angle")
    axes = np.array([*in_plane, np.cross(*in_plane)])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    positions = positions + np.outer([one.offset for one in slices], axes[2])
    if np.abs(positions).max() > _LARGEST_MM:
        raise InputError(f"{path} has a slice that lies over a kilometre from the scanner.", CONVERT)
    order = np.argsort(positions @ axes[2], kind="stable").tolist()
    if len(slices) == 1:
        step = axes[2] * _lone_depth(slices[0].attributes)
    else:
        step = _step(path, [slices[at] for at in order], positions[order], axes, sizes[0])
    lps_from_index = affine(np.column_stack([*(axes[:2] * sizes[0, :, None]), step]), positions[order[0]])
    return order, RAS_FROM_LPS @ lps_from_index


def _step(path: Path, slices: Sequence[Slice], positions: Array, axes: Array, pixel_size: Array) -> Array:
    """Return the move from each slice to the next. Under a tilted gantry it is not along the normal."""
    moved = (positions - positions[0]) @ np.linalg.inv(axes)
    gaps, step = np.diff(moved[:, 2]), moved[-1] / (len(slices) - 1)
    tolerance = _tolerance(np.array([*pixel_size, step[2]]))

    def pair(at: int) -> str:
        return f"{slices[at].name} and {slices[at + 1].name}"

    if (same := gaps <= max(_SMALLEST_MM, min(_ROUNDING_MM, 0.01 * gaps.max()))).any():
        raise InputError(
            f"{path} has several slices at one position, such as {pair(int(same.argmax()))}: a time series, "
            "several echoes, or copies.",
            CONVERT,
        )
    # Mere rounding must not shear the grid.
    step[:2] *= np.abs(moved[:, :2]).max(axis=0) > tolerance[:2]
    astray = np.abs(moved - np.outer(np.arange(len(slices)), step)) / tolerance
    if astray[:, 2].max() > 1:
        usual = np.sort(gaps)[(len(gaps) - 1) // 2]
        ratio = gaps[at := int(np.abs(gaps - usual).argmax())] / usual
        missing = round(ratio) - 1 if abs(ratio - round(ratio)) < 0.1 else 0
        fault = "a missing slice" if missing == 1 else f"{missing} missing slices" if missing > 1 else ""
        raise InputError(
            f"{path} has {fault or 'uneven spacing'}: {pair(at)} are {gaps[at]:.4g} mm apart, and others "
            f"{usual:.4g} mm.",
            hint=f"Copy the whole series again. If it was scanned so, {CONVERT[0].lower()}{CONVERT[1:]}",
        )
    if astray.max() > 1:
        name = slices[int(astray.max(axis=1).argmax())].name
        raise InputError(f"{path} is not one volume: {name} lies to the side of the other slices.", CONVERT)
    _warn_if_thinned(path, slices, float(step[2]))
    return np.asarray(step @ axes)


def _warn_if_thinned(path: Path, slices: Sequence[Slice], gap: float) -> None:
    """With every second slice gone the rest are even, and only their numbers and stated spacing tell."""
    first, second = (one.attributes.label("InstanceNumber") for one in slices[:2])
    skipped = 0 if first is None or second is None else abs(second - first)
    if skipped > 1 and abs(gap / _lone_depth(slices[0].attributes) - skipped) < 0.05:
        warn(
            "missing",
            f"{path} seems to hold only one slice in {skipped}, by their numbers and their stated spacing. "
            "Those are rightly placed. Copy the whole series again.",
        )
