"""torch's own `grid_sample`, where it has the kernel and the padding. Higher derivatives go by taps."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from warpcli.engines.interface import KERNELS, PaddedImage
from warpcli.geometry.matrices import Array
from warpcli.nn.by_taps import Splat, position_gradient, values_only
from warpcli.nn.tensors import per_row

# torch's name for each, and the number by which its backward pass knows it.
_MODES = {KERNELS["linear"]: ("bilinear", 0), KERNELS["cubic"]: ("bicubic", 2)}
_PADDINGS = {"zeros": ("zeros", 0), "border": ("border", 1)} | dict.fromkeys(
    ("symmetric", "reflect"), ("reflection", 2)
)

FARTHEST = 1e3
"""Beyond this, normalised positions could overflow the 32-bit integers that torch makes of them."""

# On a longer side, float32 positions are too coarse to prefer them to the fused kernels' float64.
_THUMBNAIL_SIDE = 256


def is_thumbnail(images: Tensor) -> bool:
    """Whether torch's kernel outruns the fused ones on these images, whose rows are short and mostly edge."""
    narrow_floats = images.is_floating_point() and images.element_size() <= 4
    return narrow_floats and images.ndim == 4 and max(images.shape[2:]) <= _THUMBNAIL_SIDE


def torch_has(padded: PaddedImage, align_corners: bool) -> bool:
    """Whether torch's `grid_sample` has this kernel and padding, for a grid with this rule for corners."""
    return (
        padded.kernel in _MODES
        and (padded.kernel.taps == 2 or padded.ndim == 2)
        and padded.padding in ("zeros", "border", "reflect" if align_corners else "symmetric")
        and (padded.padding != "zeros" or not padded.fill.any())
    )


def index_scale(padded: PaddedImage, align_corners: bool) -> tuple[Array, Array]:
    """Return the scale and then the shift that take normalised positions to indices."""
    n = np.array(padded.size[: padded.ndim], float)
    return (n - align_corners) / 2, (n - 1) / 2


def as_indices(grid: Tensor, padded: PaddedImage, align_corners: bool) -> Tensor:
    """Turn normalised `[entry, axis, ...]` into float64 indices."""
    scale, shift = index_scale(padded, align_corners)
    grid = grid.double()
    return grid * per_row(grid, scale) + per_row(grid, shift)


class _GridSample(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(image: Tensor, grid: Tensor, padded: PaddedImage, align_corners: bool) -> Tensor:
        mode, padding = _MODES[padded.kernel][0], _PADDINGS[padded.padding][0]
        return torch.nn.functional.grid_sample(image, grid, mode, padding, align_corners)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.padded, ctx.align_corners = inputs[2:]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (image, grid), padded, wanted = ctx.saved_tensors, ctx.padded, ctx.needs_input_grad[:2]
        backward = getattr(torch.ops.aten, f"grid_sampler_{padded.ndim}d_backward")
        rules = _MODES[padded.kernel][1], _PADDINGS[padded.padding][1], ctx.align_corners
        for_image, for_grid = backward(gradient.detach(), image.detach(), grid.detach(), *rules, wanted)
        if torch.is_grad_enabled():
            # The values stay torch's, and the taps lend them their derivatives.
            x = as_indices(grid.movedim(-1, 1), padded, ctx.align_corners).flatten(2)
            values, reading = gradient.flatten(2)[None], values_only(padded)
            if wanted[0]:
                for_image = with_derivatives(for_image, Splat.apply(values, x, reading))
            if wanted[1]:
                slopes = position_gradient(image, x, reading, values)
                slopes = slopes * per_row(slopes, index_scale(padded, ctx.align_corners)[0])
                for_grid = with_derivatives(for_grid, slopes.movedim(1, -1).reshape(grid.shape))
        return for_image if wanted[0] else None, for_grid if wanted[1] else None, None, None


def with_derivatives(values: Tensor, of: Tensor) -> Tensor:
    """Return `values`, with the derivatives of another finite tensor."""
    return values + (of - of.detach()).to(values.dtype)


def sample(image: Tensor, grid: Tensor, padded: PaddedImage, align_corners: bool) -> Tensor:
    """Interpolate a finite image at normalised `[entry, axis, *shape]`, no farther than `FARTHEST`."""
    grid = grid.to(image.dtype).movedim(1, -1).expand(len(image), *[-1] * (grid.ndim - 1))
    values: Tensor = _GridSample.apply(image, grid, padded, align_corners)
    return values
