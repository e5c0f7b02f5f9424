"""`grid_sample` and `grid_splat`: positions that are given as torch's normalised grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from warpcli.commands import KernelOptions
from warpcli.commands.parsing import declared, several, whole
from warpcli.engines.choose import has_kernels
from warpcli.engines.interface import KERNELS
from warpcli.errors import InputError
from warpcli.nn import on_fused
from warpcli.nn.by_torch import as_indices, is_thumbnail, torch_has
from warpcli.nn.interpolation import described, interpolate, spread
from warpcli.nn.tensors import (
    cast,
    may_leave_torch,
    never_compiled,
    numpy_type,
    require_floats_for_gradient,
    require_images,
    require_same_device,
    require_tensor,
)
from warpcli.operations.common.sampling_options import padding_for
from warpcli.resample.interpolation import Sampling


@never_compiled
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = False,
) -> Tensor:
    """torch's `grid_sample`, with all of warpcli's kernels and paddings, and second derivatives.

    Parameters
    ----------
    input : tensor
        `(N, C, H, W)` or `(N, C, D, H, W)`.
    grid : tensor
        `(N, h, w, 2)` or `(N, d, h, w, 3)`: where to read, x first, from -1 to 1. One entry may serve all N.
    mode : str
        torch's names, or any kernel of `--interp`.
    padding_mode : str
        torch's names, or any mode of `--padding`.
    align_corners : bool
        Whether -1 and 1 are the centres of the corner samples, not their outer edges.

    Returns
    -------
    tensor
        `(N, C, h, w)` or `(N, C, d, h, w)`, on the input's device and in its type.

    Examples
    --------
    >>> import torch
    >>> row, past_the_end = torch.tensor([[[[1.0, 2, 3, 4]]]]), torch.tensor([[[[1.25, 0]]]])
    >>> warpcli.nn.grid_sample(row, past_the_end, padding_mode="periodic").item()
    1.0
    """
    align_corners = bool(align_corners)
    _check("input", input, grid)
    sampling = _sampling(input, mode, padding_mode, align_corners)
    require_floats_for_gradient(input.dtype, sampling.kernel.copies, grid)
    if not (input.numel() and grid.numel()):
        return _nothing(input, grid, grid.shape[1:-1])
    padded = described(sampling, input.shape[2:])
    torch_is_quicker = is_thumbnail(input) and torch_has(padded, align_corners) and not padded.cutoff
    if may_leave_torch(input, grid) and has_kernels() and not torch_is_quicker:
        return on_fused.gather(input, grid, sampling, align_corners)
    return cast(interpolate(input, grid.movedim(-1, 1), padded, align_corners), input.dtype)


@never_compiled
def grid_splat(
    values: Tensor,
    grid: Tensor,
    size: Sequence[int],
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = False,
) -> Tensor:
    """The adjoint of `grid_sample` in its input: add each value to the samples that its position reads.

    Parameters
    ----------
    values : tensor
        `(N, C, h, w)` or `(N, C, d, h, w)`: one for each position of the grid.
    size : tuple of int
        The result's `(H, W)` or `(D, H, W)`.
    grid, mode, padding_mode, align_corners
        As for `grid_sample`. `label` is not linear, so it has no adjoint.

    Returns
    -------
    tensor
        `(N, C, *size)`, on the values' device and in their type.

    Examples
    --------
    >>> import torch
    >>> warpcli.nn.grid_splat(torch.ones(1, 1, 1, 1), torch.zeros(1, 1, 1, 2), (1, 4)).tolist()
    [[[[0.0, 0.5, 0.5, 0.0]]]]
    """
    align_corners = bool(align_corners)
    _check("values", values, grid)
    if values.shape[2:] != grid.shape[1:-1]:
        raise InputError(
            f"values has the shape {tuple(values.shape)}, but grid has {tuple(grid.shape)}.",
            hint="Give one value for each position of the grid; `size` is the result's.",
        )
    size = _read("size", several(whole(1), values.ndim - 2), size)
    sampling = _sampling(values, mode, padding_mode, align_corners)
    if sampling.kernel.family == "label":
        raise InputError("The mode label is not linear, so it has no adjoint.", hint="Use nearest or linear.")
    require_floats_for_gradient(values.dtype, sampling.kernel.copies, grid)
    if not values.numel():
        return _nothing(values, grid, size)
    padded = described(sampling, tuple(size))
    if may_leave_torch(values, grid) and has_kernels() and on_fused.can_scatter(padded):
        return cast(on_fused.scatter(values, grid, padded, align_corners), values.dtype)
    return cast(spread(values, as_indices(grid.movedim(-1, 1), padded, align_corners), padded), values.dtype)


def _check(name: str, images: Tensor, grid: Tensor) -> None:
    require_images(name, images)
    require_tensor("grid", grid)
    ndim = images.ndim - 2
    if grid.ndim != images.ndim or grid.shape[-1] != ndim or len(grid) not in (1, len(images)):
        wanted = f"({len(images)}, {'h, w, 2' if ndim == 2 else 'd, h, w, 3'})"
        first = grid.ndim == images.ndim and grid.shape[1] == ndim != grid.shape[-1]
        raise InputError(
            f"grid has the shape {tuple(grid.shape)}, but {name} of {tuple(images.shape)} needs {wanted}.",
            hint="Put its components last, with grid.movedim(1, -1)."
            if first
            else "Give a grid for each entry, or one for them all.",
        )
    if not grid.is_floating_point():
        raise InputError(
            f"grid holds {grid.dtype}, but its positions run from -1 to 1.",
            hint="Give floats. For indices, use warp with Transform('pixel', indices, absolute=True).",
        )
    require_same_device("grid", grid, images)


def _read(name: str, parse: Any, value: Any) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise InputError(f"{name} cannot be {value!r}.", hint=str(error)) from None


def _sampling(images: Tensor, mode: str, padding_mode: str, align_corners: bool) -> Sampling:
    options = declared(KernelOptions)
    kernel = KERNELS[_read("mode", options["interp"].parse, mode)]
    padding = padding_for(_read("padding_mode", options["padding"].parse, padding_mode), align_corners)
    return Sampling(kernel, padding, np.zeros(images.shape[1]), numpy_type(images.dtype), ties_even=True)


def _nothing(images: Tensor, grid: Tensor, size: Sequence[int]) -> Tensor:
    """The result for no entries, channels or positions. It stays in the graph, as torch's does."""
    return images.new_zeros(*images.shape[:2], *size) + (images.sum() + grid.sum()).to(images.dtype)
