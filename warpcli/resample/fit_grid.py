"""`--fit`: grow or shrink the output grid to hold the whole warped image."""

from collections.abc import Sequence

import numpy as np

from warpcli.engines.padding import covered
from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid, as_shape, show_shape
from warpcli.geometry.grid_steps import whole_sizes
from warpcli.geometry.maps import Map, MapLike, entry_count, frame_count, inverted, of_frame
from warpcli.geometry.matrices import Array, affine, is_affine, transform
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_matrix, lower
from warpcli.resample.tiles import for_each_tile


def _faces(grid: Grid) -> Array:
    """Points on the outline, a sample apart, as `[1, 1, point, 3]`."""
    faces, ndim = [], 2 if grid.by_planes else grid.ndim
    lattice = as_shape([n + (axis < ndim) for axis, n in enumerate(grid.shape)])
    for axis in range(ndim):
        for at in (0, grid.shape[axis]):
            start, shape = [0, 0, 0], list(lattice)
            start[axis], shape[axis] = at, 1
            faces.append(Box(as_shape(start), as_shape(shape)).indices().reshape(-1, 3))
    return transform(affine(shift=[-0.5] * ndim), np.concatenate(faces))[None, None]


def _reach_of_fields(source: Grid, push: Sequence[Map], locator: Locator) -> list[Array]:
    """Bounds in the target of the fields' nodes that lie on the source.

    Where a field ends in a blank within the image, its end is the warped image's outline.
    """
    bounds = []
    half = np.outer([-0.5, 0.5], np.arange(3) < source.ndim)

    def look(nodes: Grid, at: int) -> None:
        back = lower([nodes.world_from_index, *inverted(push[:at], "With --fit, the chain")])
        onwards = lower([nodes.world_from_index, *push[at:]])

        def bound(tile: Box) -> None:
            read, landed = locator.locate(back, tile), locator.locate(onwards, tile)
            inside = [covered(read[..., axis], size) for axis, size in enumerate(source.sizes)]
            if len(points := landed[np.all(inside, axis=0) & np.isfinite(landed).all(-1)]):
                bounds.append(np.array([points.min(0), points.max(0)]) + half)

        for_each_tile(locator.engine, nodes.box, bound)

    for at, part in enumerate(push):
        # An inverse's field lies on the far side of it.
        if nodes := (part.undoes or part).domain:
            look(nodes, at + bool(part.undoes))
    return bounds


def fitted(source: Grid, maps: Sequence[MapLike], locator: Locator, target: Grid) -> Grid:
    """`target`, grown or shrunk to hold the source's whole outline in every frame."""
    push: list[MapLike] = [
        source.world_from_index,
        *inverted(maps, "With --fit, the chain"),
        target.index_from_world,
    ]
    outlines = []
    for frame, channel in np.ndindex(frame_count(push), entry_count(push, "channel")):
        lowered = lower(of_frame(push, frame, channel))
        if (matrix := as_matrix(lowered)) is None:
            outline = locator.locate(lowered, _faces(source)).reshape(-1, 3)
            if not np.isfinite(outline).all():
                outline = np.concatenate([outline, *_reach_of_fields(source, lowered, locator)])
        else:
            corners = source.corners(0.5)
            depths = corners @ matrix[3, :3] + matrix[3, 3]
            if not is_affine(matrix) and depths.min() * depths.max() <= 0:
                raise InputError(
                    "The homography's horizon crosses the picture, so its warped outline has no end.",
                    hint="Use --shape in place of --fit.",
                )
            outline = transform(matrix, corners)
        outlines.append(outline[np.isfinite(outline).all(1)])
    points = np.concatenate(outlines)
    if not len(points):
        raise InputError(
            f"No part of the {show_shape(source.sizes)} image has a place in the output.",
            hint="Use -r in place of --fit.",
        )
    low, high = points.min(0), points.max(0)
    if target.by_planes:
        low[2], high[2] = -0.5, target.shape[2] - 0.5
    return target.centred(whole_sizes(np.ceil(high - low - 1e-6)), np.ones(3), (low + high) / 2)
