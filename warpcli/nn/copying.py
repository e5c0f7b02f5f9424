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


def _each_tap(x: Tensor, padded: PaddedImage) -> list[Tensor]:
    """Return the flat indices, the weights, and which give the fill, each as `[tap, entry, 1, position]`."""
    columns = []
    for axis in range(padded.ndim):
        along = x[:, axis].detach().flatten()
        if padded.kernel.taps == 1:
            indices, weights = nearest_tap(torch, padded, axis, along)[:, None], along.new_ones(len(along), 1)
        else:
            indices, weights = taps(torch, padded.kernel, along)
        local, outside = block_taps(torch, padded, axis, indices)
        columns.append(list(zip(local.T * math.prod(padded.size[:axis]), weights.T, outside.T, strict=True)))
    parts = zip(*combine_taps(columns), strict=True)
    return [torch.stack(part).reshape(len(part), len(x), 1, x.shape[2]) for part in parts]


def pick(image: Tensor, x: Tensor, padded: PaddedImage, fill: Tensor) -> Tensor:
    """Return `[entry, channel, position]`. `fill` is `[channel, 1]`."""
    samples, picked = image.flatten(2), []
    for span in spans(x, image.shape[1] * padded.kernel.taps**padded.ndim):
        flat, weights, outside = _each_tap(x[..., span], padded)
        read = samples.gather(2, flat.movedim(0, 2).flatten(2).expand(*image.shape[:2], -1))
        values = torch.where(outside, fill, read.unflatten(2, (len(flat), flat.shape[3])).movedim(2, 0))
        picked.append(values[0] if len(values) == 1 else vote(values, weights))
    return torch.cat(picked, 2)


def add_to_nearest(values: Tensor, x: Tensor, padded: PaddedImage) -> Tensor:
    """Add `[entry, channel, position]` to the cells that `nearest` reads."""
    (flat,), _, (outside,) = _each_tap(x, padded)
    cells = values.new_zeros(*values.shape[:2], math.prod(padded.size))
    cells = cells.scatter_add(2, flat.expand_as(values), torch.where(outside, 0, values))
    return cells.reshape(*values.shape[:2], *padded.size[: padded.ndim][::-1])
