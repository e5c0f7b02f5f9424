"""Scatter on torch: add each position's values to the cells that a gather there would read."""

import torch
from torch import Tensor

from warpcli.engines.interface import FAR, TIE, PaddedImage
from warpcli.engines.padding import block_taps
from warpcli.engines.torch.locate import combine_taps
from warpcli.engines.weights import taps


def scatter(cells: PaddedImage, sums: Tensor, points: Tensor, values: Tensor) -> None:
    """Add `[position, channel]` values, and their weights after them, to `[cell, channel + 1]` sums."""
    placed = points[:, : cells.ndim].isfinite().all(1)
    points, values = points[placed], torch.nn.functional.pad(values[placed], (0, 1), value=1.0)
    columns, stride = [], 1
    for axis, x in enumerate(points.T[: cells.ndim]):
        if cells.kernel.taps == 1:
            indices = (x.clamp(-FAR, FAR) + 0.5 + TIE).floor().long()[:, None]
            weights = torch.ones_like(x)[:, None]
        else:
            indices, weights = taps(torch, cells.kernel, x)
        local, outside = block_taps(torch, cells, axis, indices)
        columns.append(list(zip(local.T * stride, torch.where(outside, 0, weights).T, strict=True)))
        stride *= cells.size[axis]
    parts = []
    for index, weight in combine_taps(columns):
        # A weight of 0 must not spread a NaN.
        parts.append((index, torch.where(weight[:, None] != 0, weight[:, None] * values, 0)))
    # Add only at the end: a tile that runs out of memory is redone in halves, and would count twice.
    for index, weighed in parts:
        sums.index_add_(0, index, weighed)
