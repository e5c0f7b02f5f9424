"""Lower a sequence of maps to the fewest that give the same positions."""

from collections.abc import Sequence

import numpy as np

from warpcli.geometry.maps import Map, MapLike, as_map, entry_count, frame_count, merged, of_frame, snap
from warpcli.geometry.matrices import Array, is_affine


@np.errstate(all="ignore")
def lower(maps: Sequence[MapLike]) -> list[Map]:
    """Merge each matrix into its neighbour, in float64, and remove the rounding from whole steps."""
    return [part.snapped() for part in merged(maps)]


def as_matrix(lowered: Sequence[MapLike]) -> Array | None:
    """The one matrix that lowered maps come to, if they do."""
    return as_map(lowered[0]).as_matrix if len(lowered) == 1 else None


@np.errstate(all="ignore")
def frame_affines(maps: Sequence[MapLike]) -> Array | None:
    """Lower all the frames at once, to `[frame, 4, 4]`, if the maps are plain affine matrices."""
    product = np.eye(4)[None]
    for part in maps:
        if (matrices := as_map(part).entry_matrices("frame")) is None:
            return None
        product = matrices @ product
    return snap(product) if (product[:, 3] == (0, 0, 0, 1)).all() else None


def frame_matrices(maps: Sequence[MapLike]) -> list[Array] | None:
    """The one matrix of each frame that the maps tell apart, if they hold no field."""
    if (affines := frame_affines(maps)) is not None:
        return list(affines)
    if entry_count(maps, "channel") > 1:
        return None
    found = [as_matrix(lower([np.eye(4), *of_frame(maps, frame)])) for frame in range(frame_count(maps))]
    matrices = [matrix for matrix in found if matrix is not None]
    return matrices if len(matrices) == len(found) else None


def as_affine(lowered: Sequence[MapLike]) -> Array | None:
    matrix = as_matrix(lowered)
    return matrix if matrix is not None and is_affine(matrix) else None
