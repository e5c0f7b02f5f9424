"""From the options' spelling to the numbers that a sampler takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from warpcli.commands import EngineOptions, InputOptions, KernelOptions, ResampleOptions
from warpcli.engines.choose import choose_engine
from warpcli.engines.interface import KERNELS
from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image, ReadOptions
from warpcli.operations.common.inputs import Inputs
from warpcli.resample.interpolation import Sampling
from warpcli.resample.locator import Locator
from warpcli.transforms.chain import Unbound


def locator_for(options: EngineOptions) -> Locator:
    return Locator(choose_engine(options["engine"], options["device"], options["threads"]))


def read_options(options: InputOptions, interp: str = "linear") -> ReadOptions:
    return ReadOptions(options["ndim"], options["channels"], KERNELS[interp].copies, options["level"])


def axes_counted(*per_axis: Any) -> int | None:
    """The dimension that options with a number for each axis imply."""
    return next(
        (len(values) for values in per_axis if isinstance(values, Sequence) and len(values) > 1), None
    )


def fill_for(values: Any, image: Image, dtype: np.dtype[Any]) -> Array:
    """One fill for each channel."""
    fill = np.array(values)
    if dtype.kind != "f" and not np.isfinite(fill).all():
        raise InputError(
            f"--fill {','.join(map(str, values))} needs a float output, but this one is {dtype}.",
            hint="Add --dtype float32.",
        )
    if len(fill) == 1:
        return np.append(fill, 0) if image.meaning.complex else fill.repeat(image.channels)
    if len(fill) != image.channels:
        indices = " of palette indices" * (image.meaning.palette is not None)
        raise InputError(
            f"--fill has {len(fill)} values, but {image.name} has {image.channels} channel(s){indices}.",
            hint="Give one value, or one for each channel, opacity included.",
        )
    return fill


def sampling_for(
    options: KernelOptions, image: Image, links: Sequence[Unbound], dtype: np.dtype[Any], align_corners: bool
) -> Sampling:
    padding, ties = options["padding"], options["ties"]
    if padding == "reflection":
        padding = "reflect" if align_corners else "symmetric"
    in_torch_terms = bool(links) and all(link.link.format in ("theta", "grid") for link in links)
    return Sampling(
        KERNELS[options["interp"]],
        padding,
        fill_for(options["fill"], image, dtype),
        dtype,
        ties_even=ties == "even" or (ties == "auto" and in_torch_terms),
        alpha=image.meaning.alpha,
    )


def resampling_for(options: ResampleOptions, inputs: Inputs, align_corners: bool = False) -> Sampling:
    dtype = np.dtype(options["dtype"] or inputs.image.dtype)
    sampling = sampling_for(options, inputs.image, inputs.links, dtype, align_corners)
    return replace(sampling, antialias=options["antialias"], clip=options["clip"])
