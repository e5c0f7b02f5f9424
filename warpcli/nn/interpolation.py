"""Interpolate images at positions under autograd, and the adjoint: padding, fill, blanks and prefilter.

Images are `[entry, channel, *size]`. Positions are `[entry, axis, *shape]`, x first, and one entry of them
may serve every image. They are float64 indices or, where a rule for corners is given, normalised.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from warpcli.engines.dtypes import cast as cast_array
from warpcli.engines.interface import KERNELS, PaddedImage
from warpcli.engines.padding import covered
from warpcli.geometry.grid import Grid
from warpcli.nn import by_taps, by_torch
from warpcli.nn.antialiasing import gather_widened
from warpcli.nn.copying import add_to_nearest, pick, with_zero_gradient
from warpcli.nn.prefilter import Prefilter, resized
from warpcli.nn.tensors import all_finite, copy_type, numpy_type, per_row, sum_type
from warpcli.resample.interpolation import Sampling
from warpcli.resample.spline_prefilter import mend


def described(sampling: Sampling, size: tuple[int, ...]) -> PaddedImage:
    """How an image of `size`, x last, is padded. The block holds no samples."""
    sizes = list(size[::-1])
    return resized(sampling.padded(np.empty(0), Grid.of_samples(sizes)), sizes)


def _farthest(points: Tensor) -> float:
    """The largest coordinate's size; NaN if there is one."""
    return float(torch.maximum(points.detach().amax(), -points.detach().amin()))


def _without_blanks(x: Tensor, padded: PaddedImage) -> tuple[Tensor, Tensor | None]:
    """Return finite positions, and which of them give the fill, if any may."""
    if not padded.cutoff and all_finite(x):
        return x, None
    readable = covered(x, per_row(x, padded.size[: padded.ndim])) if padded.cutoff else x.isfinite()
    blank = ~readable.all(1, keepdim=True)
    return x.masked_fill(blank, 0), blank


def weigh(image: Tensor, x: Tensor, padded: PaddedImage) -> Tensor:
    """Blend finite samples or coefficients at finite indices, by torch's own kernel if it has this one."""
    align_corners = padded.padding == "reflect"
    if by_torch.torch_has(padded, align_corners):
        scale, shift = by_torch.index_scale(padded, align_corners)
        grid = (x - per_row(x, shift)) / per_row(x, scale.clip(0.5))
        if _farthest(grid) < by_torch.FARTHEST:
            return by_torch.sample(image, grid, padded, align_corners)
    return by_taps.gather(image, x, padded)


def _framed(image: Tensor, x: Tensor, padded: PaddedImage) -> tuple[Tensor, Tensor, PaddedImage]:
    """Put one sample of the fill around the image, for `border` to repeat."""
    ends, fill = [1] * (2 * padded.ndim), per_row(image, padded.fill)
    inside = torch.nn.functional.pad(torch.ones_like(image[:1, :1], dtype=torch.bool), ends)
    framed = torch.where(inside, torch.nn.functional.pad(image, ends), fill)
    return framed, x + 1, replace(resized(padded, list(framed.shape[:1:-1])), padding="border")


def _mended(image: Tensor) -> Tensor:
    """Give each sample that is not finite a neighbour's value, as the engines do before a prefilter."""
    finite = image.isfinite()
    # Counted from 1, since `mend` leaves 0 where there is no neighbour.
    donors = np.where(finite.cpu().numpy(), np.arange(1.0, image.numel() + 1).reshape(image.shape), np.nan)
    mend(donors.reshape(-1, *(1, *image.shape[2:])[-3:]))
    samples = torch.nn.functional.pad(image.flatten(), (1, 0))
    return samples[torch.from_numpy(donors).long().to(image.device)]


def _blend(image: Tensor, x: Tensor, padded: PaddedImage, widths: Tensor | None) -> Tensor:
    gather = by_taps.gather if widths is None else partial(gather_widened, widths=widths)
    if padded.padding == "zeros" and padded.fill.any() and not padded.cutoff:
        image, x, padded = _framed(image, x, padded)
    spline, spoilt = padded.kernel.prefiltered, None
    if not all_finite(image):
        # Such a sample reaches only the values that weigh it, and is kept out of every gradient.
        met = replace(padded, kernel=KERNELS["linear"]) if spline else padded
        spoilt = gather(image.detach(), x.detach(), met, skips_zeros=True).detach()
        image = _mended(image) if spline else image.masked_fill(~image.isfinite(), 0)
    if spline:
        prefilter = Prefilter(padded, x, image.dtype, 1 if widths is None else _farthest(widths))
        image, x, padded = prefilter.coefficients(image), prefilter.x, prefilter.padded
    values = (weigh if widths is None else gather)(image, x, padded)
    return values if spoilt is None else torch.where(spoilt.isfinite(), values, np.nan if spline else spoilt)


def suits_torch(image: Tensor, padded: PaddedImage, align_corners: bool) -> bool:
    """Whether normalised positions can go straight to torch's `grid_sample`."""
    return (
        by_torch.torch_has(padded, align_corners)
        and not padded.cutoff
        and image.is_floating_point()
        and all_finite(image.to(sum_type(image.dtype)))
    )


def interpolate(
    image: Tensor,
    points: Tensor,
    padded: PaddedImage,
    align_corners: bool | None = None,
    widths: Tensor | None = None,
) -> Tensor:
    """Return `[entry, channel, *shape]`, unrounded, and in no less than float32 if the image is of floats.

    `widths` widen the kernel at each of the indices, to antialias.
    """
    given, floats, copies = points, image.is_floating_point(), padded.kernel.copies
    image = image.to(copy_type(image.dtype) if copies else sum_type(image.dtype))
    if align_corners is not None:
        if suits_torch(image, padded, align_corners) and floats and _farthest(points) < by_torch.FARTHEST:
            return by_torch.sample(image, points, padded, align_corners)
        points = by_torch.as_indices(points, padded, align_corners)
    x, blank = _without_blanks(points, padded)
    fill = per_row(image, cast_array(padded.fill, numpy_type(image.dtype)))
    if copies:
        values = pick(image, x.detach().flatten(2), padded, fill.reshape(-1, 1)).unflatten(2, x.shape[2:])
        values = with_zero_gradient(values, given)
    elif floats:
        values = _blend(image, x, padded, widths)
    else:
        # Normalised positions would blur an exact half, which decides the rounding.
        values = _blend(image.double(), x, padded, widths).to(image.dtype)
    return values if blank is None else torch.where(blank, fill, values)


def clipped(values: Tensor, image: Tensor, x: Tensor, padded: PaddedImage) -> Tensor:
    """Keep values within their channel's range. Outside the image, that range takes in the fill."""
    samples, space = image.to(values.dtype), tuple(range(2, image.ndim))
    low = samples.masked_fill(samples.isnan(), np.inf).amin(space, keepdim=True)
    high = samples.masked_fill(samples.isnan(), -np.inf).amax(space, keepdim=True)
    off_axis = ~x.isfinite()
    if padded.cutoff or padded.padding == "zeros":
        off_axis = off_axis | (x < 0) | (x > per_row(x, padded.size[: padded.ndim]) - 1)
    fill = torch.where(off_axis.any(1, keepdim=True), per_row(values, padded.fill), np.nan)
    low, high = torch.fmin(low, fill), torch.fmax(high, fill)
    return torch.where(values < low, low, torch.where(values > high, high, values))


def spread(values: Tensor, x: Tensor, padded: PaddedImage) -> Tensor:
    """The adjoint of `interpolate` in its image, for indices and a fill of 0."""
    x, blank = _without_blanks(x, padded)
    values = values.to(sum_type(values.dtype))
    values = values if blank is None else values.masked_fill(blank, 0)
    if padded.kernel.copies:
        return add_to_nearest(values.flatten(2), x.flatten(2), padded)
    skips_zeros = not all_finite(values)
    if not padded.kernel.prefiltered:
        return by_taps.splat(values, x, padded, skips_zeros=skips_zeros)
    prefilter = Prefilter(padded, x, values.dtype)
    return prefilter.adjoint(by_taps.splat(values, prefilter.x, prefilter.padded, skips_zeros=skips_zeros))
