"""Interpolate one frame that is held in memory, with its kernel, padding, alpha and clipping."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from warpcli.engines.dtypes import cast, sum_type
from warpcli.engines.interface import KERNELS, Engine, EngineMap, Gatherer, Kernel, PaddedImage, Where
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.matrices import Array
from warpcli.resample.lowering import as_affine
from warpcli.resample.separable import are_axis_aligned, is_separable, resample_axes, resample_permuted_axes
from warpcli.resample.spline_prefilter import coefficients

# Splines mirror the image, as ITK's do, and ANTs' sinc reads zeros. The other kernels repeat the edge.
_UNDER_CUTOFF = {"bspline": "reflect", "omoms": "reflect", "lanczos-itk": "zeros"}


@dataclass(frozen=True, eq=False)
class Sampling:
    """How an image is to be interpolated, and the type of the result."""

    kernel: Kernel
    padding: str
    fill: Array
    dtype: np.dtype[Any]
    ties_even: bool = False
    antialias: bool = False
    clip: bool = False
    alpha: bool = False
    limits: Sequence[Array] | None = None
    """The whole frame's range, for clipping where a block is only a window of it."""
    margin: float = 0.5
    """As that of `PaddedImage`."""

    def padded(self, block: Array, grid: Grid) -> PaddedImage:
        padding = self.padding
        if padding == "cutoff":
            padding = _UNDER_CUTOFF.get(self.kernel.family, "border")
        cutoff = self.padding == "cutoff"
        return PaddedImage(
            block,
            grid.shape,
            grid.ndim,
            self.kernel,
            padding,
            self.fill,
            cutoff,
            self.ties_even,
            margin=self.margin,
        )


def premultiplied(colours: Array, dtype: np.dtype[Any]) -> Array:
    """Weigh colours by their opacity, so that those hidden under transparency do not bleed."""
    planes = np.moveaxis(colours, -1, 0).astype(dtype, order="C")
    planes[:-1] *= planes[-1]
    return np.moveaxis(planes, 0, -1)


def unmultiply(sums: Array) -> None:
    opacity = sums[..., -1:]
    with np.errstate(all="ignore"):
        sums[..., :-1] = np.where(opacity <= 0, 0, sums[..., :-1] / opacity)


class Interpolator:
    def __init__(
        self,
        engine: Engine,
        sampling: Sampling,
        padded: PaddedImage,
        prefiltered: tuple[PaddedImage, bool] | None = None,
    ) -> None:
        """`prefiltered` is what `coefficients` would give, if the caller has that already."""
        self._engine, self._sampling = engine, sampling
        self._sums = sum_type(padded.block.dtype)
        self._alpha = sampling.alpha and not padded.kernel.copies
        self._range = None
        self._spoilt: Gatherer | None = None
        if padded.kernel.copies:
            padded = replace(padded, block=cast(padded.block, sampling.dtype))
        elif sampling.clip:
            self._range = sampling.limits or [
                extreme.reduce(padded.block, axis=(0, 1, 2)) for extreme in (np.fmin, np.fmax)
            ]
        if self._alpha:
            block = premultiplied(padded.block, self._sums)
            padded = replace(padded, block=block, fill=premultiplied(padded.fill, self._sums))
        if padded.kernel.prefiltered:
            linear = replace(padded, kernel=KERNELS["linear"])
            solved, spoilt = prefiltered or coefficients(engine, padded)
            padded = replace(solved, fill=padded.fill)
            self._spoilt = engine.load(linear) if spoilt else None
        self._padded = padded

    @cached_property
    def _gather(self) -> Gatherer:
        return self._engine.load(self._padded)

    def sample(
        self, lowered: Sequence[EngineMap], where: Where, out: Array, widths: Array | None = None
    ) -> None:
        """Fill `out`, `[z, y, x, channel]`. Floats that are asked for are not rounded."""
        finish = self._alpha or self._range is not None or self._spoilt
        matrix = as_affine(lowered)
        if isinstance(where, Box) and matrix is not None and self._by_axes(matrix, widths):
            sums = resample_axes(self._engine, self._padded, matrix, where, widths)
        elif (
            isinstance(where, Box)
            and matrix is not None
            and widths is None
            and self._by_permuted_axes(matrix)
        ):
            sums = resample_permuted_axes(self._engine, self._padded, matrix, where)
        else:
            sums = np.empty(out.shape, self._sums) if finish else out
            self._gather(lowered, where, sums, widths)
        if self._spoilt:
            linear = np.empty_like(sums)
            self._spoilt(lowered, where, linear, widths)
            sums[~np.isfinite(linear)] = np.nan
        if self._alpha:
            unmultiply(sums)
        if self._range is not None:
            self._clip(sums, lowered, where, *self._range)
        if sums is not out:
            out[...] = cast(sums, out.dtype)

    def _by_axes(self, matrix: Array, widths: Array | None) -> bool:
        # With two taps, one gather costs less than a pass for each axis.
        many_taps = widths is not None or self._padded.kernel.taps > 2
        return many_taps and not self._padded.kernel.copies and is_separable(matrix)

    def _by_permuted_axes(self, matrix: Array) -> bool:
        # In 2D a gather has too few taps to pay for the transposing.
        return self._padded.ndim == 3 and self._padded.kernel.taps > 2 and bool(are_axis_aligned(matrix))

    def _clip(self, sums: Array, lowered: Sequence[EngineMap], where: Where, low: Array, high: Array) -> None:
        fill = self._sampling.fill
        if not ((low <= fill) & (fill <= high)).all():
            # The fill is no overshoot: outside the image, the range takes it in.
            positions = self._engine.locate(lowered, where)
            off_axis = ~np.isfinite(positions)
            if self._sampling.padding in ("zeros", "cutoff"):
                off_axis |= (positions < 0) | (positions > np.subtract(self._padded.size, 1))
            outside = off_axis.any(-1, keepdims=True)
            low, high = (
                np.where(outside, np.fmin(low, fill), low),
                np.where(outside, np.fmax(high, fill), high),
            )
        np.clip(sums, low, high, out=sums, casting="unsafe")
