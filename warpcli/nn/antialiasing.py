"""Gather with a kernel that is widened where the image shrinks, with derivatives in the widths too."""

import math

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from warpcli.engines.interface import PaddedImage
from warpcli.engines.weights import MOST_TAPS, taps
from warpcli.nn.by_taps import Reading, spans, values_only, weighed
from warpcli.nn.polynomials import smooth_kernel_at


def _span(samples: Tensor, x: Tensor, widths: Tensor, reading: Reading) -> Tensor:
    kernel, axes = reading.padded.kernel, []
    for along, width in zip(x.split(1, 1), widths.split(1, 1), strict=True):
        indices, _ = taps(torch, kernel, along.detach().flatten(), width.detach().flatten(), thinned=True)
        indices = indices.unflatten(0, (len(x), -1)).transpose(1, 2)
        weights = smooth_kernel_at(kernel, (along - indices) / width)
        axes.append((indices, {0: (weights / weights.sum(1, keepdim=True)).to(samples.dtype)}))
    return weighed(samples, axes, reading)[0]


def gather_widened(
    image: Tensor, x: Tensor, padded: PaddedImage, widths: Tensor, *, skips_zeros: bool = False
) -> Tensor:
    """As `by_taps.gather`. `widths` have the shape of `x`, and are 1 or more."""
    samples = (image if len(x) == len(image) else image.flatten(0, 1)[None]).flatten(2)
    shape, x, widths = x.shape[2:], x.flatten(2), widths.flatten(2)
    counts = (widths.detach().amax((0, 2)) * padded.kernel.taps).clamp(max=MOST_TAPS) + 1
    reading = values_only(padded, skips_zeros)
    # The backward pass works each span's taps out again, since all of them would not fit in memory.
    parts = [
        checkpoint(_span, samples, x[..., span], widths[..., span], reading, use_reentrant=False)
        for span in spans(x, samples.shape[1] * int(math.prod(counts.tolist())))
    ]
    return torch.cat(parts, 2).reshape(*image.shape[:2], *shape)
