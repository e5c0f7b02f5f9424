"""Turn samples into the coefficients of the spline that passes through them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warpcli.engines.dtypes import sum_type
from warpcli.engines.interface import Engine, Kernel, PaddedImage
from warpcli.engines.padding import fold
from warpcli.engines.weights import spline_poles
from warpcli.geometry.grid import as_shape
from warpcli.geometry.matrices import Array
from warpcli.runtime.threads import run_all

_CACHED_SAMPLES = 1 << 19


def spline_margin(kernel: Kernel, dtype: np.dtype[np.generic]) -> int:
    """How many samples it takes for an edge's effect to fall below the rounding of the sums."""
    return math.ceil(math.log(np.finfo(sum_type(dtype)).eps) / math.log(-spline_poles(kernel)[0]))


def spline_growth(padded: PaddedImage, dtype: np.dtype[np.generic]) -> int:
    """How far beyond each edge the coefficients are stored: under two paddings they go on changing there."""
    return spline_margin(padded.kernel, dtype) if padded.padding in ("zeros", "border") else 0


def mend(planes: Array) -> None:
    """Give each NaN or infinite sample a finite neighbour's value, so that the prefilter hardly rings."""
    for axis in (3, 2, 1):
        for lines in (np.moveaxis(planes, axis, 0), np.moveaxis(planes, axis, 0)[::-1]):
            for at in range(1, len(lines)):
                np.copyto(lines[at], lines[at - 1], where=~np.isfinite(lines[at]))
    planes[~np.isfinite(planes)] = 0


def _copy_finite(samples: Array, planes: Array, threads: int) -> bool:
    """Copy `[channel, z, y, x]`, and return whether all are finite. A piece is checked while it is cached."""
    axis = 1 if samples.shape[1] > 1 else 2
    count = min(samples.shape[axis], 1 + samples.size // _CACHED_SAMPLES)
    finite = []

    def copy(pair: tuple[Array, Array]) -> None:
        np.copyto(*pair)
        finite.append(samples.dtype.kind != "f" or np.isfinite(pair[0]).all())

    pairs = zip(np.array_split(planes, count, axis), np.array_split(samples, count, axis), strict=True)
    run_all(copy, list(pairs), threads)
    return all(finite)


def coefficients(engine: Engine, padded: PaddedImage, axes: Sequence[int] = ()) -> tuple[PaddedImage, bool]:
    """Return the coefficients to gather from, and whether they stand in for values that are not finite.

    With `axes`, only those are filtered.
    """
    margin, axes = spline_margin(padded.kernel, padded.block.dtype), axes or range(padded.ndim)
    grown = spline_growth(padded, padded.block.dtype)
    samples = np.moveaxis(padded.block, 3, 0)
    growth = [grown * (axis in axes) for axis in (3, 2, 1, 0)]
    planes = np.empty(np.add(samples.shape, np.multiply(growth, 2)), sum_type(samples.dtype))
    within = planes[tuple(slice(g, g + n) for g, n in zip(growth, samples.shape, strict=True))]
    finite = _copy_finite(samples, within, engine.workers)
    for axis in reversed(axes) if grown else ():
        lines = np.moveaxis(planes, 3 - axis, 0)
        fill = padded.fill.reshape(-1, 1, 1)
        lines[:grown] = fill if padded.padding == "zeros" else lines[grown]
        lines[-grown:] = fill if padded.padding == "zeros" else lines[-grown - 1]

    if spoilt := not finite or (padded.padding == "zeros" and not np.isfinite(padded.fill).all()):
        mend(planes)
    for axis in axes:
        n = planes.shape[3 - axis]
        extra = 0 if grown or padded.padding == "held" else margin
        reads = fold(np, np.arange(-extra, n + extra), n, padded.padding)
        engine.prefilter(planes, axis, reads, spline_poles(padded.kernel))
    origin = as_shape(np.subtract(padded.origin, growth[:0:-1]))
    padding = "held" if grown else padded.padding
    return replace(padded, block=np.moveaxis(planes, 0, 3), origin=origin, padding=padding), spoilt
