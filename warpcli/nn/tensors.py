"""Check the tensors that a caller gives, and convert their types."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from warpcli.errors import InputError

# torch can convert these, but neither gather nor compare them.
_BARELY_SUPPORTED = (torch.bool, torch.uint16, torch.uint32, torch.uint64)


P = ParamSpec("P")


class NotFollowedError(Exception):
    """A call asks for something that only `apply` can do. The message names it."""


def never_compiled(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Have `torch.compile` call the function as it is, since it cannot trace NumPy's part in it."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        # Only now: `disable` imports the compiler, which takes seconds.
        own = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        result: Tensor = own(*args, **kwargs)
        return result

    return call


def require_tensor(name: str, given: Any) -> None:
    if not isinstance(given, Tensor):
        raise InputError(
            f"{name} is a {type(given).__name__}, not a tensor.",
            hint="Convert an array with torch.as_tensor, or use warpcli.apply, which takes arrays and files.",
        )
    if given.layout != torch.strided:
        raise InputError(f"{name} is a sparse tensor.", hint="Call .to_dense() on it.")
    if given.is_complex():
        raise InputError(f"{name} is complex.", hint="Give its real and imaginary parts as channels.")


def require_images(name: str, given: Any) -> None:
    require_tensor(name, given)
    if given.ndim not in (4, 5):
        raise InputError(
            f"{name} has the shape {tuple(given.shape)}, which is neither (N, C, H, W) nor (N, C, D, H, W).",
            hint="Add the axes that it lacks, as in image[None, None].",
        )
    if 0 in given.shape[2:]:
        raise InputError(f"{name} has the shape {tuple(given.shape)}.", "Give at least one sample a side.")


def require_same_device(name: str, given: Tensor, image: Tensor) -> None:
    if given.device != image.device:
        raise InputError(
            f"{name} is on {given.device}, but the image is on {image.device}.",
            hint=f"Move it with .to('{image.device}').",
        )


def require_floats_for_gradient(dtype: torch.dtype, copies: bool, *moving: Tensor) -> None:
    """Refuse to round a result whose gradient in `moving` is wanted: that would cut it off in silence."""
    if not (dtype.is_floating_point or copies) and any(map(needs_gradient, moving)):
        raise InputError(
            f"A result of {dtype} has no gradient, but a grid or a transform requires one.",
            hint="Convert the image with .float(), or .detach() the other.",
        )


def needs_gradient(tensor: Tensor) -> bool:
    return (tensor.requires_grad and torch.is_grad_enabled()) or unpack_dual(tensor).tangent is not None


def may_leave_torch(*tensors: Tensor) -> bool:
    """Whether the work can be done on NumPy's views of these, which neither autograd nor a trace sees."""
    tracing = torch.jit.is_tracing()  # type: ignore[attr-defined]
    return not tracing and all(each.device.type == "cpu" and not needs_gradient(each) for each in tensors)


def all_finite(tensor: Tensor) -> bool:
    # A sum is one quick pass. If it overflows, the slower way that is then taken is still right.
    return bool(tensor.detach().sum().isfinite())


def least_finite(images: Tensor) -> Tensor:
    """Return each channel's least finite value over all entries."""
    values = images.to(copy_type(images.dtype))
    if values.is_floating_point() and not all_finite(values):
        values = values.masked_fill(~values.isfinite(), np.inf)
    least = values.amin([0, *range(2, images.ndim)])
    if not least.isfinite().all():
        raise InputError(
            "fill='min' has nothing to take: a channel of input holds no finite value.",
            hint="Give the fill as a number, or as nan.",
        )
    return least


def sum_type(dtype: torch.dtype) -> torch.dtype:
    """Return the type to sum in: float32 for the narrower floats and integers, else float64."""
    return torch.float32 if dtype.itemsize <= 2 or dtype == torch.float32 else torch.float64


def copy_type(dtype: torch.dtype) -> torch.dtype:
    """Return a type in which values can be picked and compared, unchanged."""
    if dtype.is_floating_point:
        return sum_type(dtype)
    return torch.int64 if dtype in _BARELY_SUPPORTED else dtype


def numpy_type(dtype: torch.dtype) -> np.dtype[Any]:
    """Return the type in which warpcli takes such a tensor's values."""
    held = torch.uint8 if dtype == torch.bool else sum_type(dtype) if dtype.is_floating_point else dtype
    return np.dtype(str(held).removeprefix("torch."))


def cast(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert; floats to integers by rounding halves to even and saturating, with NaN as 0."""
    if dtype.is_floating_point or not values.is_floating_point():
        return values.to(dtype)
    limits = torch.iinfo(torch.uint8 if dtype == torch.bool else dtype)
    # The largest 64-bit integer becomes a float just above it, which would overflow.
    highest = min(limits.max, float(np.nextafter(limits.max + 1.0, 0)))
    wide = values.to(torch.promote_types(values.dtype, sum_type(dtype)))
    return wide.nan_to_num().round().clamp(float(limits.min), float(highest)).to(dtype)


def per_row(like: Tensor, numbers: Any) -> Tensor:
    """Return a number for each row of `like`'s second axis, shaped to broadcast against it."""
    return like.new_tensor(np.array(numbers)).reshape(-1, *[1] * (like.ndim - 2))
