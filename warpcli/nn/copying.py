"""The kernels that pick one sample, `nearest` and `label`, and the adjoint of `nearest`.

Images are `[entry, channel, *size]`, and positions are finite float64 indices, `[entry, axis, position]`.
"""

import math

import torch
from torch import Tensor

from warpcli.engines.interface import PaddedImage
from warpcli.engines.padding import block_taps, nearest_tap
from warpcli.engines.torch.gather_taps import vote
from warpcli.engines.torch.locate import combine_taps
from warpcli.engines.weights import taps
from warpcli.nn.by_taps import spans
from warpcli.nn.tensors import needs_gradient


def _nearest(x: Tensor, padded: PaddedImage) -> tuple[Tensor, Tensor]:
    """Return the flat index that `nearest` reads, and if it gives the fill, as `[entry, 1, position]`."""
    (flat, outside), *others = (
        block_taps(torch, padded, axis, nearest_tap(torch, padded, axis, along))
        for axis, along in enumerate(x.detach().split(1, 1))
    )
    for axis, (local, beyond) in enumerate(others, 1):
        flat.add_(local, alpha=math.prod(padded.size[:axis]))
        outside |= beyond
    return flat, outside


def _each_tap(x: Tensor, padded: PaddedImage) -> list[Tensor]:
    """Return the flat indices, the weights, and which give the fill, each as `[tap, entry, 1, position]`."""
    columns = []
    for axis in range(padded.ndim):
        indices, weights = taps(torch, padded.kernel, x[:, axis].detach().flatten())
        local, outside = block_taps(torch, padded, axis, indices)
        columns.append(list(zip(local.T * math.prod(padded.size[:axis]), weights.T, outside.T, strict=True)))
    parts = zip(*combine_taps(columns), strict=True)
    return [torch.stack(part).reshape(len(part), len(x), 1, x.shape[2]) for part in parts]


def pick(image: Tensor, x: Tensor, padded: PaddedImage, fill: Tensor) -> Tensor:
    """Return `[entry, channel, position]`. `fill` is `[channel, 1]`."""
    samples, picked = image.flatten(2), []
    if padded.kernel.taps == 1:
        flat, outside = _nearest(x, padded)
        return torch.where(outside, fill, samples.gather(2, flat.expand(*image.shape[:2], -1)))
    for span in spans(x, image.shape[1] * padded.kernel.taps**padded.ndim):
        flat, weights, outside = _each_tap(x[..., span], padded)
        read = samples.gather(2, flat.movedim(0, 2).flatten(2).expand(*image.shape[:2], -1))
        values = torch.where(outside, fill, read.unflatten(2, (len(flat), flat.shape[3])).movedim(2, 0))
        picked.append(vote(values, weights))
    return torch.cat(picked, 2)


def with_zero_gradient(values: Tensor, *moving: Tensor) -> Tensor:
    """As in torch, give what moves the positions a gradient of zero, rather than none."""
    nothing = [each.flatten()[:0].sum().to(values) for each in moving if needs_gradient(each)]
    # Subtracting leaves a negative zero as it is.
    return values - torch.stack(nothing).sum() if nothing and values.is_floating_point() else values


def add_to_nearest(values: Tensor, x: Tensor, padded: PaddedImage) -> Tensor:
    """Add `[entry, channel, position]` to the cells that `nearest` reads."""
    flat, outside = _nearest(x, padded)
    cells = values.new_zeros(*values.shape[:2], math.prod(padded.size))
    cells = cells.scatter_add(2, flat.expand_as(values), torch.where(outside, 0, values))
    return cells.reshape(*values.shape[:2], *padded.size[: padded.ndim][::-1])
