"""A spline's prefilter and its adjoint, for autograd.

The engines' recursive filter would put an operation for every sample of a line into the graph. This divides
the padded line's spectrum by the kernel's instead, which neither autocast nor TF32 touches.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from warpcli.engines.interface import PaddedImage
from warpcli.engines.padding import fold
from warpcli.engines.weights import taps
from warpcli.geometry.grid import as_shape
from warpcli.nn.tensors import numpy_type, per_row
from warpcli.resample.spline_prefilter import spline_growth, spline_margin

# Lengths with a large prime factor are slow to transform.
_LENGTH_STEP = 16


def resized(padded: PaddedImage, sizes: list[int]) -> PaddedImage:
    """The description of an image of other sizes, x first. Its block holds no samples."""
    size = as_shape(sizes)
    return replace(padded, size=size, block=np.broadcast_to(np.float32(0), (*size[::-1], 1)))


class Prefilter:
    """Between an image and the coefficients that finite positions `x`, `[entry, axis, ...]`, read."""

    def __init__(self, padded: PaddedImage, x: Tensor, dtype: torch.dtype, width: float = 1) -> None:
        self._padded, self._margin = padded, spline_margin(padded.kernel, numpy_type(dtype))
        self._spans = [(0, n) for n in padded.size[: padded.ndim]]
        if (growth := spline_growth(padded, numpy_type(dtype))) and x.numel():
            # Coefficients go on changing beyond the edge, but are needed only as far as the taps reach.
            others, reach = [0, *range(2, x.ndim)], math.ceil(padded.kernel.taps * width)
            lows, highs = torch.stack([x.detach().amin(others), x.detach().amax(others)]).tolist()
            self._spans = [
                (
                    min(max(math.floor(low) - reach, -growth), 0),
                    max(min(math.ceil(high) + reach, n + growth), n),
                )
                for low, high, (_, n) in zip(lows, highs, self._spans, strict=True)
            ]
        self.padded = resized(padded, [stop - start for start, stop in self._spans])
        """The coefficients' description."""
        self.x = x - per_row(x, [start for start, _ in self._spans])
        """The positions among them."""

    def _line(self, axis: int, like: Tensor) -> tuple[Tensor, Tensor]:
        """Return the samples that the padded line reads, and which of its places hold zeros instead."""
        (start, stop), n = self._spans[axis], self._padded.size[axis]
        length = -(-(stop - start + 2 * self._margin) // _LENGTH_STEP) * _LENGTH_STEP
        k = torch.arange(length, device=like.device) + (start - self._margin)
        padding = self._padded.padding
        return fold(torch, k, n, padding), ((k < 0) | (k >= n)) & (padding == "zeros")

    def _sharpened(self, lines: Tensor) -> Tensor:
        length = lines.shape[-1]
        (offsets,), (weights,) = taps(np, self._padded.kernel, np.zeros(1))
        response = np.cos(2 * np.pi * np.outer(np.fft.rfftfreq(length), offsets)) @ weights
        sharpened: Tensor = torch.fft.irfft(torch.fft.rfft(lines) * lines.new_tensor(1 / response), length)
        return sharpened

    def coefficients(self, image: Tensor) -> Tensor:
        for axis, (start, stop) in enumerate(self._spans):
            reads, zeros = self._line(axis, image)
            lines = image.movedim(-1 - axis, -1)
            lines = lines.gather(-1, reads.expand(*lines.shape[:-1], -1)).masked_fill(zeros, 0)
            image = self._sharpened(lines).narrow(-1, self._margin, stop - start).movedim(-1, -1 - axis)
        return image.contiguous()

    def adjoint(self, sums: Tensor) -> Tensor:
        for axis, (start, stop) in enumerate(self._spans):
            reads, zeros = self._line(axis, sums)
            ends = self._margin, len(reads) - self._margin - (stop - start)
            lines = self._sharpened(torch.nn.functional.pad(sums.movedim(-1 - axis, -1), ends))
            sums = lines.new_zeros(*lines.shape[:-1], self._padded.size[axis])
            sums = sums.scatter_add(-1, reads.expand_as(lines), lines.masked_fill(zeros, 0))
            sums = sums.movedim(-1, -1 - axis)
        return sums.contiguous()
