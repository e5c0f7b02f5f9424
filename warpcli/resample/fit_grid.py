"""New grids: `--shape`, `--spacing`, `--factor` and `--fit`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpcli.engines.padding import covered
from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid, Shape, as_shape, show_shape
from warpcli.geometry.maps import Inverse, Lookup, Map, frame_count, inverted, of_frame
from warpcli.geometry.matrices import Array, affine, inverse, is_affine, transform
from warpcli.resample.fields.inversion import node_grid
from warpcli.resample.locator import Locator
from warpcli.resample.lowering import as_matrix, lower
from warpcli.resample.tiles import for_each_tile
from warpcli.runtime.context import warn

# Micrometres that are taken for millimetres make a voxel a thousand times as wide as was meant.
_UNLIKELY_STEP = 100


def _per_axis(values: Sequence[float], grid: Grid, option: str) -> Array:
    if len(values) not in (1, grid.ndim):
        raise InputError(
            f"{option} has {len(values)} numbers, but the image is {grid.ndim}D.",
            hint=f"Give {grid.ndim}, x first.",
        )
    return np.broadcast_to(np.array(values, float), grid.ndim)


def _sizes(counts: Array) -> Shape:
    if not counts.prod() < 2**62:
        raise InputError(
            f"A grid of {' x '.join(f'{n:.3g}' for n in counts)} is too large.", "Check the units."
        )
    # The tolerance keeps a float32 header from turning an exact half downwards.
    return as_shape(
        np.maximum(np.floor(counts * (1 + 2e-7) + 0.5), 1) if (counts % 1).any() else counts.clip(1)
    )


def resampled(grid: Grid, shape: Any = None, spacing: Any = None, factor: Any = None) -> Grid:
    """The same field of view, sampled as the one option that is given asks."""
    if sum(option is not None for option in (shape, spacing, factor)) > 1:
        raise InputError("--shape, --spacing and --factor exclude each other.", hint="Give only one.")
    if shape:
        return grid.resized(_sizes(_per_axis(shape, grid, "--shape")))
    if factor:
        return grid.resized(_sizes(_per_axis(factor, grid, "--factor") * grid.sizes))
    if spacing:
        step = np.ones(3)
        # A DPI says how to print a picture; its spacing is in samples.
        old = 1 if grid.kind == "plain" else grid.spacing[: grid.ndim]
        step[: grid.ndim] = _per_axis(spacing, grid, "--spacing") / old
        if grid.kind == "calibrated" and (finest := step[: grid.ndim].min()) >= _UNLIKELY_STEP:
            warn(
                f"--spacing is in mm, and makes each voxel at least {finest:.0f} times as wide as it was. "
                "For 1 micrometre, give 0.001; to shrink this much, use --shape."
            )
        return grid.centred(_sizes(np.divide(grid.shape, step)), step, grid.centre)
    return grid


def _faces(grid: Grid) -> Array:
    """Points on the outline, a sample apart, as `[1, 1, point, 3]`."""
    faces = []
    lattice = as_shape([n + 1 for n in grid.sizes])
    for axis in range(grid.ndim):
        for at in (0, grid.shape[axis]):
            start, shape = [0, 0, 0], list(lattice)
            start[axis], shape[axis] = at, 1
            faces.append(Box(as_shape(start), as_shape(shape)).indices().reshape(-1, 3))
    return transform(affine(shift=[-0.5] * grid.ndim), np.concatenate(faces))[None, None]


def _reach_of_fields(source: Grid, push: Sequence[Map], locator: Locator) -> list[Array]:
    """Bounds in the target of the fields' nodes that lie on the source.

    Where a field ends in a blank within the image, its end is the warped image's outline.
    """
    bounds = []
    half = np.outer([-0.5, 0.5], np.arange(3) < source.ndim)

    def look(lookup: Lookup, at: int) -> None:
        nodes = node_grid(lookup)
        point_from_node = inverse(lookup.index_from_point) @ nodes.world_from_index
        back = lower([point_from_node, *inverted(push[:at], "With --fit, the chain")])
        onwards = lower([point_from_node, *push[at:]])

        def bound(tile: Box) -> None:
            read, landed = locator.locate(back, tile), locator.locate(onwards, tile)
            inside = [covered(read[..., axis], size) for axis, size in enumerate(source.sizes)]
            if len(points := landed[np.all(inside, axis=0) & np.isfinite(landed).all(-1)]):
                bounds.append(np.array([points.min(0), points.max(0)]) + half)

        for_each_tile(locator.engine, nodes.box, bound)

    for at, step in enumerate(push):
        if isinstance(step, Inverse):
            look(step.lookup, at + 1)
        elif isinstance(step, Lookup):
            look(step, at)
    return bounds


def fitted(source: Grid, target: Grid, maps: Sequence[Map], locator: Locator) -> Grid:
    """`target`, grown or shrunk to hold the source's whole outline in every frame."""
    push = [source.world_from_index, *inverted(maps, "With --fit, the chain"), target.index_from_world]
    outlines = []
    for frame in range(frame_count(push)):
        lowered = lower(of_frame(push, frame))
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
    return target.centred(_sizes(np.ceil(high - low - 1e-6)), np.ones(3), (low + high) / 2)
