"""Gather and splat tap by tap, with any blending kernel and padding, and derivatives of any order.

Each of the two is the other's derivative in the image, and a derivative in the positions is a gather with the
kernel's slope. So autograd keeps only the image and the positions, and taps exist for one span at a time.

Images are `[entry, channel, *size]`, and positions are finite indices, `[entry, axis, position]`, x first.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from warpcli.engines.interface import PaddedImage
from warpcli.engines.padding import block_taps
from warpcli.nn.polynomials import first_tap, weights_at

Orders: TypeAlias = tuple[int, ...]
"""How often the kernel is differentiated along each axis."""

_Taps: TypeAlias = tuple[Tensor, dict[int, Tensor]]
"""Along one axis: indices `[entry, tap, position]`, and their weights for each order."""

# Taps at a time: what stays in a CPU's cache, and what keeps a GPU busy.
_CPU_SPAN, _GPU_SPAN = 1 << 20, 1 << 25


class Reading(NamedTuple):
    """How positions read an image. There is a result for each of `orders`."""

    padded: PaddedImage
    orders: tuple[Orders, ...]
    skips_zeros: bool = False
    """Whether to leave out taps of weight 0, which would spread a value that is not finite."""

    def times(self, weights: Tensor, values: Tensor) -> Tensor:
        return torch.where(weights != 0, weights * values, 0) if self.skips_zeros else weights * values


def spans(x: Tensor, each: int) -> Iterator[slice]:
    """Cut positions that need `each` numbers apiece into spans."""
    length = max(1, (_CPU_SPAN if x.device.type == "cpu" else _GPU_SPAN) // max(1, each * len(x)))
    return (slice(start, start + length) for start in range(0, max(1, x.shape[2]), length))


def _flattened(padded: PaddedImage, axes: Iterable[_Taps]) -> tuple[Tensor, list[dict[int, Tensor]]]:
    """Pad the taps. Return flat indices `[entry, 1, *taps, position]`, and each axis's weights by order."""
    flat, weights = None, []
    for axis, (indices, by_order) in reversed(list(enumerate(axes))):
        local, outside = block_taps(torch, padded, axis, indices)
        local = local.reshape(len(local), *[1] * (padded.ndim - axis), *local.shape[1:])
        flat = local if flat is None else (flat * padded.size[axis]).unsqueeze(-2) + local
        weights.append({order: torch.where(outside, 0, each) for order, each in by_order.items()})
    assert flat is not None
    return flat, weights[::-1]


def _taps(reading: Reading, x: Tensor, dtype: torch.dtype) -> Iterator[_Taps]:
    kernel = reading.padded.kernel
    steps = torch.arange(kernel.taps, device=x.device)[:, None]
    for axis in range(reading.padded.ndim):
        first, fraction = first_tap(kernel, x[:, axis, None])
        wanted = {orders[axis] for orders in reading.orders}
        yield first + steps, {order: weights_at(kernel, fraction.to(dtype), order) for order in wanted}


def _against(weights: Tensor, values: Tensor) -> Tensor:
    """Shape `[entry, tap, position]` to weigh the first taps of `[entry, channel, *taps, position]`."""
    return weights.reshape(len(weights), 1, weights.shape[1], *[1] * (values.ndim - 4), weights.shape[2])


def weighed(image: Tensor, axes: Iterable[_Taps], reading: Reading) -> Tensor:
    """Sum the taps of `[entry, channel, sample]`, as `[orders, entry, channel, position]`."""
    flat, weights = _flattened(reading.padded, axes)
    read = image.gather(2, flat.flatten(2).expand(-1, image.shape[1], -1))
    # By the orders along the axes that are summed so far, since several results share the first sums.
    sums: dict[Orders, Tensor] = {(): read.unflatten(2, flat.shape[2:])}
    for axis in reversed(range(len(weights))):
        sums = {
            tail: reading.times(_against(weights[axis][tail[0]], sums[tail[1:]]), sums[tail[1:]]).sum(2)
            for tail in {orders[axis:] for orders in reading.orders}
        }
    return torch.stack([sums[orders] for orders in reading.orders])


def _shares(values: Tensor, orders: Orders, weights: list[dict[int, Tensor]], reading: Reading) -> Tensor:
    """Share `[entry, channel, position]` among its taps."""
    for by_order, order in zip(weights, orders, strict=True):
        values = values.unsqueeze(2)
        values = reading.times(_against(by_order[order], values), values)
    return values


def position_gradient(image: Tensor, x: Tensor, reading: Reading, values: Tensor) -> Tensor:
    """The derivative in `x` of the dot product of a gather with `values`."""
    axes = range(reading.padded.ndim)
    steeper = tuple(tuple(n + (a == axis) for a, n in enumerate(o)) for axis in axes for o in reading.orders)
    slopes = Gather.apply(image, x, reading._replace(orders=steeper)).unflatten(0, (len(axes), -1))
    return torch.stack([(slope * values).sum((0, 2)) for slope in slopes], 1).to(x.dtype)


class _OnTaps(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.reading = inputs[2]


class Gather(_OnTaps):
    """Returns `[orders, entry, channel, position]`."""

    @staticmethod
    def forward(image: Tensor, x: Tensor, reading: Reading) -> Tensor:
        each = image.shape[1] * reading.padded.kernel.taps**reading.padded.ndim
        flat = image.flatten(2)
        taps = (_taps(reading, x[..., span], image.dtype) for span in spans(x, each))
        return torch.cat([weighed(flat, axes, reading) for axes in taps], -1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (image, x), (for_image, for_x, _) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            Splat.apply(gradient, x, ctx.reading) if for_image else None,
            position_gradient(image, x, ctx.reading, gradient) if for_x else None,
            None,
        )


class Splat(_OnTaps):
    """The adjoint of `Gather` in its image."""

    @staticmethod
    def forward(values: Tensor, x: Tensor, reading: Reading) -> Tensor:
        padded, channels = reading.padded, values.shape[2]
        image = values.new_zeros(len(x), channels, *padded.size[: padded.ndim][::-1])
        for span in spans(x, channels * padded.kernel.taps**padded.ndim):
            flat, weights = _flattened(padded, _taps(reading, x[..., span], values.dtype))
            parts = zip(values[..., span], reading.orders, strict=True)
            first, *others = (_shares(part, orders, weights, reading) for part, orders in parts)
            indices = flat.flatten(2).expand(-1, channels, -1)
            image.flatten(2).scatter_add_(2, indices, sum(others, first).flatten(2))
        return image

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (values, x), (for_values, for_x, _) = ctx.saved_tensors, ctx.needs_input_grad
        reading = ctx.reading._replace(skips_zeros=False)
        return (
            Gather.apply(gradient, x, reading) if for_values else None,
            position_gradient(gradient, x, reading, values) if for_x else None,
            None,
        )


def values_only(padded: PaddedImage, skips_zeros: bool = False) -> Reading:
    return Reading(padded, ((0,) * padded.ndim,), skips_zeros)


def gather(image: Tensor, x: Tensor, padded: PaddedImage, *, skips_zeros: bool = False) -> Tensor:
    """Return the image's values at `[entry, axis, *shape]`. One entry of positions may serve all."""
    # Entries that share their positions share their weights too, as channels do.
    entries = image if len(x) == len(image) else image.flatten(0, 1)[None]
    values: Tensor = Gather.apply(entries, x.flatten(2), values_only(padded, skips_zeros))
    return values.reshape(*image.shape[:2], *x.shape[2:])


def splat(values: Tensor, x: Tensor, padded: PaddedImage, *, skips_zeros: bool = False) -> Tensor:
    """The adjoint of `gather`."""
    entries = values if len(x) == len(values) else values.flatten(0, 1)[None]
    image: Tensor = Splat.apply(entries.flatten(2)[None], x.flatten(2), values_only(padded, skips_zeros))
    return image.reshape(*values.shape[:2], *image.shape[2:])
