"""Lower a sequence of maps to the fewest steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warpcli.geometry.maps import Lookup, Map, frame_count, of_frame
from warpcli.geometry.matrices import Array, embed, is_affine


def _snapped(matrix: Array) -> Array:
    """Whole and half steps are exact, however many worlds the matrix has been through."""
    halves = np.round(matrix * 2) / 2
    return np.where(np.abs(matrix - halves) <= 1e-9, halves, matrix)


def _merged(first: Map, second: Map) -> Map | None:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return second @ first
    if isinstance(first, np.ndarray) and isinstance(second, Lookup) and is_affine(first):
        return second.after(first)
    if isinstance(first, Lookup) and isinstance(second, np.ndarray) and is_affine(second):
        return first.then(second)
    return None


def _exact(step: Map) -> Map:
    if isinstance(step, Lookup):
        return replace(step, matrix=_snapped(step.matrix), from_vector=_snapped(step.from_vector))
    if not isinstance(step, np.ndarray):
        return step
    # A homography means the same at any scale, and is affine if only rounding tilts it.
    if not step[3, 3] or np.abs(step[3, :3] / step[3, 3]).max() > 1e-15:
        return step
    return embed(_snapped(step[:3] / step[3, 3]), 3)


def lower(maps: Sequence[Map]) -> list[Map]:
    """Merge each matrix into its neighbour, in float64."""
    lowered: list[Map] = []
    with np.errstate(all="ignore"):
        for step in maps:
            if lowered and (merged := _merged(lowered[-1], step)) is not None:
                lowered[-1] = merged
            else:
                lowered.append(step)
        return [_exact(step) for step in lowered]


def as_matrix(lowered: Sequence[Map]) -> Array | None:
    """The one matrix that lowered steps come to, if they do."""
    return lowered[0] if len(lowered) == 1 and isinstance(lowered[0], np.ndarray) else None


def frame_matrices(maps: Sequence[Map]) -> list[Array] | None:
    """The one matrix of each frame that the maps tell apart, if they hold no field."""
    found = [as_matrix(lower([np.eye(4), *of_frame(maps, frame)])) for frame in range(frame_count(maps))]
    matrices = [matrix for matrix in found if matrix is not None]
    return matrices if len(matrices) == len(found) else None


def as_affine(lowered: Sequence[Map]) -> Array | None:
    matrix = as_matrix(lowered)
    return matrix if matrix is not None and is_affine(matrix) else None
