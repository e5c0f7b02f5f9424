"""Interpolation on torch, one tap at a time. Slower than `grid_sample`, but right for every case."""

from collections.abc import Iterator

import torch
from torch import Tensor

from warpcli.engines.dtypes import cast, sum_type
from warpcli.engines.interface import TIE, PaddedImage
from warpcli.engines.padding import block_taps, covered, nearest_tap
from warpcli.engines.torch.locate import combine_taps
from warpcli.engines.torch.samples import as_floats, goes_as_signed, upload_samples
from warpcli.engines.weights import taps
from warpcli.geometry.matrices import Array


def gives_fill(padded: PaddedImage, points: Tensor) -> Tensor:
    """Which positions give the fill: those that are not finite or, with `cutoff`, are off the image."""
    readable = points[:, : padded.ndim].isfinite().all(1)
    if padded.cutoff:
        for axis in range(padded.ndim):
            readable &= covered(points[:, axis], padded.size[axis], padded.margin)
    return ~readable


def vote(values: Tensor, weights: Tensor) -> Tensor:
    """The `label` kernel, for taps along the first axis: the heaviest label, and of equals the lowest."""
    votes = torch.stack(
        [(weights * ((values == label) | (values.isnan() & label.isnan()))).sum(0) for label in values]
    )
    leading = votes >= votes.amax(0) - TIE
    winner = values.gather(0, votes.argmax(0, keepdim=True))[0]
    for label, leads in zip(values, leading, strict=True):
        winner = torch.where(leads & ((label < winner) | winner.isnan()), label, winner)
    return winner


class TapGather:
    def __init__(self, padded: PaddedImage, device: torch.device) -> None:
        self.padded = padded
        self._dtype = padded.block.dtype if padded.kernel.copies else sum_type(padded.block.dtype)
        self.samples = upload_samples(padded.block, device).flatten(0, 2)
        self.fill = upload_samples(cast(padded.fill, self._dtype), device)

    def __call__(self, points: Tensor, widths: Tensor | None) -> Array:
        """Return the image's values at `[position, 3]` indices, as `[position, channel]`."""
        filled = gives_fill(self.padded, points)[:, None]
        points = torch.where(filled, 0, points)
        if self.padded.kernel.family == "nearest":
            axes = [self._nearest(axis, points[:, axis]) for axis in range(self.padded.ndim)]
            values, _ = next(self._each_tap(axes))
        else:
            axes = [
                taps(torch, self.padded.kernel, x, None if widths is None else widths[:, axis], thinned=True)
                for axis, x in enumerate(points.T[: self.padded.ndim])
            ]
            values = self._vote(axes) if self.padded.kernel.copies else self._weigh(axes)
        return torch.where(filled, self.fill, values).cpu().numpy().view(self._dtype.newbyteorder("="))

    def _nearest(self, axis: int, x: Tensor) -> tuple[Tensor, Tensor]:
        index = nearest_tap(torch, self.padded, axis, x)[:, None]
        return index, torch.ones_like(x)[:, None]

    def _each_tap(self, axes: list[tuple[Tensor, Tensor]]) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the samples `[position, channel]` and weights `[position, 1]` of each combination of taps."""
        columns, stride = [], 1
        for axis, (indices, weights) in enumerate(axes):
            local, outside = block_taps(torch, self.padded, axis, indices)
            columns.append(list(zip(local.T * stride, weights.T, outside.T, strict=True)))
            stride *= self.padded.block.shape[2 - axis]
        beyond = torch.zeros_like(self.fill) if self.padded.cutoff else self.fill
        for index, weight, outside in combine_taps(columns):
            values = self.samples[index]
            if not self.padded.kernel.copies:
                values = as_floats(values, self.padded.block.dtype, self.fill.dtype)
            yield torch.where(outside[:, None], beyond, values), weight[:, None]

    def _weigh(self, axes: list[tuple[Tensor, Tensor]]) -> Tensor:
        total = axes[0][1].new_zeros(len(axes[0][1]), len(self.fill))
        for values, weight in self._each_tap(axes):
            total += torch.where(weight != 0, weight * values, 0)
        return total.to(self.fill.dtype)

    def _vote(self, axes: list[tuple[Tensor, Tensor]]) -> Tensor:
        values, weights = map(torch.stack, zip(*self._each_tap(axes), strict=True))
        if not goes_as_signed(self._dtype):
            return vote(values, weights)
        # With the sign bit flipped, signed integers are in the order of the unsigned ones.
        sign = torch.iinfo(values.dtype).min
        return vote(values ^ sign, weights) ^ sign
