"""Resample one axis at a time, which is faster where a warp only stretches and shifts each axis."""

import numpy as np

from warpcli.engines.interface import AxisTaps, Engine, PaddedImage
from warpcli.engines.padding import block_taps, covered
from warpcli.engines.weights import taps
from warpcli.geometry.grid import Box, as_shape
from warpcli.geometry.matrices import Array

# Past this a table of taps would not fit in memory.
_WIDEST = 1e6


def are_separable(matrices: Array) -> Array:
    """For each of `[..., 4, 4]`, whether it moves each axis by itself."""
    sizes = np.abs(matrices[..., :3, :3])
    return np.asarray(np.where(np.eye(3, dtype=bool), sizes < _WIDEST, sizes == 0).all((-2, -1)))


def is_separable(matrix: Array) -> bool:
    return bool(are_separable(matrix))


def are_axis_aligned(matrices: Array) -> Array:
    """For each of `[..., 4, 4]`, whether it is separable but for the order of its axes, as in conforming."""
    sizes = np.abs(matrices[..., :3, :3])
    moves = sizes != 0
    return np.asarray(((moves.sum(-1) == 1) & (moves.sum(-2) == 1) & (sizes < _WIDEST).all(-1)).all(-1))


def resample_permuted_axes(engine: Engine, padded: PaddedImage, matrix: Array, tile: Box) -> Array:
    """Return a tile's sums, made along the input's axes and then put in the output's order."""
    order = np.abs(matrix[:3, :3]).argmax(1).tolist()
    along_input = Box(*(as_shape(np.take(part, order)) for part in tile))
    sums = resample_axes(engine, padded, matrix[:, [*order, 3]], along_input, None)
    return sums.transpose(*(2 - order.index(axis) for axis in (2, 1, 0)), 3)


def resample_axes(
    engine: Engine, padded: PaddedImage, matrix: Array, tile: Box, widths: Array | None
) -> Array:
    """Return a tile's sums as `[z, y, x, channel]`."""
    passes, window = [], [slice(None)] * 3
    inside, total, lost = np.ones((1, 1, 1, 1)), np.ones((1, 1, 1, 1)), np.zeros((1, 1, 1, 1), bool)
    for axis in range(padded.ndim):
        x = matrix[axis, axis] * (tile.start[axis] + np.arange(tile.shape[axis])) + matrix[axis, 3]
        indices, weights = taps(np, padded.kernel, x, None if widths is None else widths[axis, None])
        reads, outside = block_taps(np, padded, axis, indices)
        along = [-1 if a == 2 - axis else 1 for a in range(4)]
        if padded.kernel.family == "lanczos-itk":
            # Its weights do not sum to 1.
            summed = weights.sum(1)
            total, weights_of_one = total * summed.reshape(along), weights / summed[:, None]
        else:
            weights_of_one = weights
        if (outside := outside & (weights != 0)).any():
            inside = inside * (1 - (weights_of_one * outside).sum(1)).reshape(along)
            weights[outside] = 0
        if padded.cutoff:
            lost = lost | ~covered(x, padded.size[axis], padded.margin).reshape(along)
        window[2 - axis] = slice(reads.min(), reads.max() + 1)
        passes.append(AxisTaps(axis, reads - reads.min(), weights))
    # Whole rows filter fastest, so x comes when there are fewest rows: after what shrinks, before what grows.
    passes.sort(
        key=lambda step: (step.axis and (-1 if abs(matrix[step.axis, step.axis]) >= 1 else 1), -step.axis)
    )
    sums = engine.filter_axes(padded.block[tuple(window)], passes)
    if (inside != 1).any() and padded.fill.any() and not padded.cutoff:
        with np.errstate(invalid="ignore"):
            sums += np.where(inside != 1, (1 - inside) * total * padded.fill, 0)
    if lost.any():
        np.copyto(sums, padded.fill, where=lost)
    return sums
