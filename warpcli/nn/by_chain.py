"""`warp`: a chain of transforms on a batch of tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from warpcli.commands import AXES, CHAIN, GRID, RUNNING, ApplyOptions, Transforms
from warpcli.commands.parsing import LEAST_FILL, declared, settle
from warpcli.engines.interface import PaddedImage
from warpcli.engines.padding import covered
from warpcli.errors import InputError
from warpcli.geometry.maps import entry_count
from warpcli.geometry.matrices import affine
from warpcli.io.arrays.in_memory import as_numpy
from warpcli.nn.by_torch import index_scale
from warpcli.nn.copying import with_zero_gradient
from warpcli.nn.interpolation import clipped, described, interpolate, suits_torch
from warpcli.nn.lone_theta import by_lone_theta
from warpcli.nn.on_fused import as_samples
from warpcli.nn.positions import Positions
from warpcli.nn.stretching import kernel_widths, modulation
from warpcli.nn.tensor_links import TensorLinks, for_reading, stand_in
from warpcli.nn.tensors import (
    NotFollowedError,
    cast,
    least_finite,
    may_leave_torch,
    needs_gradient,
    never_compiled,
    numpy_type,
    per_row,
    require_floats_for_gradient,
    require_images,
    sum_type,
)
from warpcli.operations.apply import apply
from warpcli.operations.common.inputs import as_specs
from warpcli.operations.common.sampling_options import modulates, sampling_for
from warpcli.operations.common.set_up import ImageJob, open_job
from warpcli.runtime.context import job_context
from warpcli.transforms.syntax import Transform

# The options that hold under autograd: those that `open_job` settles, and these. Any other, a new one too, is
# left to `apply` or refused, and never ignored.
_SETTLED_GROUPS = (CHAIN, GRID, AXES, RUNNING)
_FOLLOWED = {"interp", "padding", "ties", "fill", "dtype", "antialias", "clip", "modulate"}


@never_compiled
def warp(input: Tensor, transforms: Transforms = (), **options: Unpack[ApplyOptions]) -> Tensor:
    """Warp a batch through a chain of transforms, interpolating once: `apply` for torch.

    Parameters
    ----------
    input : tensor
        `(N, C, H, W)` or `(N, C, D, H, W)`.
    transforms : str, path or Transform, or a list of them
        In the order that the image travels. The data of a `theta`, `grid`, `pixel` or `world` transform may
        be a tensor, with one entry or one for each of the N, and gradients reach it.
    **options
        Those of `warpcli.apply`.

    Returns
    -------
    tensor
        On the input's device, and in its type unless `dtype` gives another.

    Examples
    --------
    >>> import torch
    >>> theta = torch.tensor([[[1.0, 0, 0.25], [0, 1, 0]]], requires_grad=True)
    >>> moved = warpcli.nn.warp(torch.tensor([[[[0.0, 2, 4, 6]]]]), warpcli.Transform("theta", theta))
    >>> moved.tolist(), moved.requires_grad
    ([[[[1.0, 3.0, 5.0, 3.0]]]], True)
    """
    require_images("input", input)
    if not input.numel():
        raise InputError(f"input has the shape {tuple(input.shape)}.", "Give at least one entry and channel.")
    specs = as_specs(transforms)
    if (values := by_lone_theta(input, specs, options)) is not None:
        return values
    dtype, given = _for_this_input(input, options)
    settled = settle(ApplyOptions, given, {})
    tensors = [spec.data for spec in specs if isinstance(spec.data, Tensor)]
    learning = any(map(needs_gradient, [input, *tensors]))
    if learning or not may_leave_torch(input):
        try:
            return _under_autograd(input, specs, settled, set(given), dtype)
        except NotFollowedError as error:
            if learning:
                raise InputError(
                    f"No gradient passes through {error}.",
                    hint="Leave it out, or call warp under torch.no_grad().",
                ) from None
    arrays = [
        replace(spec, data=as_numpy(spec.data)) if isinstance(spec.data, Tensor) else spec for spec in specs
    ]
    result = torch.from_numpy(apply(as_samples(input), arrays, **given).data)
    return result.to(input.device, dtype).contiguous()


def _for_this_input(input: Tensor, options: Mapping[str, Any]) -> tuple[torch.dtype, dict[str, Any]]:
    """Return the result's type, and the options for `apply` with those that the tensor settles."""
    given = {name: value for name, value in options.items() if value is not None}
    fixed = {"channels": "first", "ndim": input.ndim - 2, "device": str(input.device), "dry_run": False}
    for name, value in fixed.items():
        others = ("auto", "fastest", input.device.type) if name == "device" else ()
        if str(given.get(name, value)) not in (str(value), *others):
            raise InputError(
                f"warp cannot take {name}={given[name]!r}: it returns (N, C, ...) on {input.device}.",
                hint="Leave that option out, or use warpcli.apply.",
            )
    if input.device.type != "cuda":
        fixed["device"] = "cpu"
    if "output" in given:
        raise InputError("warp writes no file.", hint="Use warpcli.apply.")
    wanted = given.pop("dtype", input.dtype)
    if not isinstance(wanted, torch.dtype):
        wanted = getattr(torch, declared(ApplyOptions)["dtype"].read("dtype", wanted))
    if numpy_type(wanted) != numpy_type(input.dtype):
        given["dtype"] = numpy_type(wanted).name
    if "reference" in given:
        given["reference"] = stand_in(given["reference"])
    # A `DataLoader` limits each of its workers through torch.
    return wanted, {"threads": torch.get_num_threads()} | given | fixed


def _under_autograd(
    input: Tensor, specs: Sequence[Transform], options: dict[str, Any], given: set[str], dtype: torch.dtype
) -> Tensor:
    for name, option in declared(ApplyOptions).items():
        if option.group not in _SETTLED_GROUPS and name not in _FOLLOWED and options[name] != option.default:
            raise NotFollowedError(f"the option {name}")
    read = [for_reading(spec, input.ndim - 2, options["fit"]) for spec in specs]
    # The engine only serves maps that move NumPy's points, and `fit`.
    on_host = options | {"device": "cpu"}
    context = {"strict": options["strict"], "ignored": options["ignore"], "memory": options["memory"]}
    with job_context(**context, options_given=given, job_cache={}):
        job = open_job(stand_in(input), read, on_host)
        if job.image.grid.by_planes or entry_count(job.chain.maps, "channel") > 1:
            raise NotFollowedError("a chain that moves each slice or channel by itself")
        least = least_finite(input) if options["fill"] == LEAST_FILL else None
        if least is not None:
            options = options | {"fill": least.tolist()}
        padded = described(sampling_for(options, job.image, job.chain, numpy_type(dtype)), input.shape[2:])
        tensors = [spec.data for spec in specs if isinstance(spec.data, Tensor)]
        require_floats_for_gradient(dtype, padded.kernel.copies, *tensors)
        if dtype.is_floating_point and not input.is_floating_point():
            input = input.to(torch.promote_types(sum_type(input.dtype), dtype))
        links = TensorLinks(specs, job.chain, input)
        values = _resampled(input, job, links, padded, options)
        if least is not None and needs_gradient(least):
            if options["clip"] or padded.kernel.family == "label":
                raise NotFollowedError("fill='min' with clip or label")
            # The fill is a sample too, and gets its share of each value's gradient.
            blank, of_ones = torch.zeros_like(input[:, :1]), replace(padded, fill=np.ones(1))
            shares = _resampled(blank, job, links, of_ones, options)
            values = values + shares * (least - least.detach()).reshape(-1, *[1] * padded.ndim)
        return cast(with_zero_gradient(values, *tensors) if padded.kernel.copies else values, dtype)


def _resampled(
    input: Tensor, job: ImageJob, links: TensorLinks, padded: PaddedImage, options: Mapping[str, Any]
) -> Tensor:
    image, chain, grid, locator = job
    maps, modulate = [*chain.maps, image.grid.index_from_world], modulates(options, image, chain)
    antialias, clip = (options[name] and not padded.kernel.copies for name in ("antialias", "clip"))
    if (modulate or antialias) and (wider := grid.with_neighbours) != grid.box:
        # Both take differences, which a crop must not make one-sided.
        job = job._replace(grid=grid.regridded(wider.shape, affine(shift=wider.start)))
        inner = (slice(None), slice(None), *grid.box.within(wider).slices[-grid.ndim :])
        return _resampled(input, job, links, padded, options)[inner]
    corners = padded.padding == "reflect"
    if not (modulate or antialias or clip) and suits_torch(input, padded, corners):
        scale, shift = index_scale(padded, corners)
        maps.append(affine(1 / scale.clip(0.5), -shift / scale.clip(0.5)))
        # torch's kernel takes positions in the image's type. A file's may lie far from its world's origin.
        wide = any(link.spec.path for link in chain.links)
        like = input.new_empty(0, dtype=torch.float64 if wide else sum_type(input.dtype))
        return interpolate(input, Positions(grid, links, locator, like).through(maps), padded, corners)

    positions = Positions(grid, links, locator, input.new_empty(0, dtype=torch.float64))
    with torch.set_grad_enabled(torch.is_grad_enabled() and not padded.kernel.copies):
        x = positions.through(maps)
    values = interpolate(input, x, padded, widths=kernel_widths(x) if antialias else None)
    if clip:
        values = clipped(values, input, x, padded)
    if modulate:
        # The fill is no part of the image's total.
        fades = (padded.cutoff or padded.padding == "zeros") and padded.fill.any()
        counted = covered(x, per_row(x, image.grid.sizes)) if fades else x.isfinite()
        factors = modulation(positions, chain, grid, options["modulate"])
        values = values * torch.where(counted.all(1, keepdim=True), factors, 1)
    return values
