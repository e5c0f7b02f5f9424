"""A `warp` that is only `affine_grid` and `grid_sample`, where binding a chain would double its time."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from warpcli.nn.by_grid import grid_sample
from warpcli.nn.by_torch import is_thumbnail
from warpcli.nn.tensors import all_finite, sum_type
from warpcli.transforms.syntax import Transform

# The first of each is the default.
_PLAIN: dict[str, tuple[Any, ...]] = {
    "interp": ("linear", "bilinear", "cubic", "bicubic"),
    "padding": ("zeros", "border", "reflection"),
    "align_corners": (False, True),
}


def _theta_of(specs: Sequence[Transform], image: Tensor) -> Tensor | None:
    if len(specs) != 1 or specs[0].format != "theta" or specs[0].options:
        return None
    theta = specs[0].data
    if not (isinstance(theta, Tensor) and theta.layout == torch.strided and theta.is_floating_point()):
        return None
    if theta.shape not in ((2, 3), (1, 2, 3), (len(image), 2, 3)):
        return None
    theta = theta.reshape(-1, 2, 3).to(image.device, sum_type(image.dtype))
    return theta if all_finite(theta) else None


def _grid(theta: Tensor, image: Tensor, align_corners: bool) -> Tensor:
    """`affine_grid` with no matrix product, which autocast and TF32 would round."""
    y, x = (
        (torch.arange(1 - n, n, 2, dtype=theta.dtype, device=theta.device) / (n - align_corners))
        for n in image.shape[2:]
    )
    along_x, along_y, shift = theta[..., None, None].unbind(2)
    return (along_x * x + (along_y * y[:, None] + shift)).movedim(1, -1)


def by_lone_theta(image: Tensor, specs: Sequence[Transform], options: Mapping[str, Any]) -> Tensor | None:
    """Warp thumbnails by one theta tensor. None leaves any other call, or a wrong one, to the chain."""
    plain = all(
        isinstance(value, str | bool) and value in _PLAIN.get(name, ()) for name, value in options.items()
    )
    if not (plain and is_thumbnail(image) and 1 not in image.shape[2:]):
        return None
    if (theta := _theta_of(specs, image)) is None:
        return None
    mode, padding, align_corners = (options.get(name, choices[0]) for name, choices in _PLAIN.items())
    return grid_sample(image, _grid(theta, image, align_corners), mode, padding, align_corners)
