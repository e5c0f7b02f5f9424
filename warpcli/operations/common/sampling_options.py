"""Turn a command's options into its engine, its way of reading the input, and its way of interpolating."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from warpcli.commands.parsing import LEAST_FILL
from warpcli.engines.choose import choose_engine
from warpcli.engines.interface import KERNELS
from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image, ReadOptions
from warpcli.resample.interpolation import Sampling
from warpcli.resample.locator import Locator
from warpcli.resample.value_range import least_values
from warpcli.runtime.context import current_job
from warpcli.transforms.chain import Chain


def locator_for(options: Mapping[str, Any], core_seconds: float = 0.0) -> Locator:
    """`core_seconds` is the job's estimate from `resample/cpu_time.py`. Without it, `fastest` is the CPU."""
    return Locator(choose_engine(options["engine"], options["device"], options["threads"], core_seconds))


def read_options(options: Mapping[str, Any]) -> ReadOptions:
    keep_indices = KERNELS[options.get("interp", "linear")].copies
    return ReadOptions(
        options["ndim"], options["channels"], keep_indices, options["level"], series=options["series"]
    )


def _least_fill(image: Image, dry_run: bool) -> Array:
    if image.meaning.complex:
        raise InputError(
            f"--fill min needs real values, but {image.name} is complex.", hint="Give the fill as a number."
        )
    least = np.zeros(image.channels) if dry_run else least_values(image)
    if not (found := np.isfinite(least)).all():
        where = f"channel {found.argmin()} of " * (image.channels > 1)
        raise InputError(
            f"--fill min has nothing to take: {where}{image.name} holds no finite value.",
            hint="Give the fill as a number, or as nan.",
        )
    # In the types that typed numbers have.
    return least if least.dtype == np.uint64 else np.array(least.tolist())


def fill_for(values: Any, image: Image, dtype: np.dtype[Any], *, dry_run: bool = False) -> Array:
    """One fill for each channel. `min` reads the whole image, except in a dry run."""
    if values == LEAST_FILL:
        return _least_fill(image, dry_run)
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


def modulates(options: Mapping[str, Any], image: Image, chain: Chain) -> bool:
    """Whether values are to be scaled by the change of volume, which labels are refused."""
    modulate = bool(options["modulate"] or chain.modulates)
    if modulate and (options["interp"] == "label" or image.meaning.palette is not None):
        raise InputError("Labels cannot be modulated: they are no amounts.", hint="Use -i linear.")
    return modulate


def padding_for(name: str, align_corners: bool) -> str:
    """torch's `reflection` is one of the two mirrors, by its rule for corners."""
    return name if name != "reflection" else "reflect" if align_corners else "symmetric"


def sampling_for(options: Mapping[str, Any], image: Image, chain: Chain, dtype: np.dtype[Any]) -> Sampling:
    padding, ties = padding_for(options["padding"], options.get("align_corners", False)), options["ties"]
    in_torch_terms = bool(chain.links) and all(
        link.link.tool.coordinates == "normalised" for link in chain.links
    )
    kernel, fill, given = KERNELS[options["interp"]], options["fill"], current_job().options_given
    if "fill" not in given and not any(fill) and (mark := image.own_fill(dtype)):
        # An edge that faded into a mark such as -9999 would be neither measured nor marked.
        fades = padding == "zeros" and not kernel.copies
        if not (fades and "padding" in given):
            fill, padding = (mark,), "cutoff" if fades else padding
    return Sampling(
        kernel,
        padding,
        fill_for(fill, image, dtype, dry_run=options["dry_run"]),
        dtype,
        ties_even=ties == "even" or (ties == "auto" and in_torch_terms),
        antialias=options.get("antialias", False),
        clip=options.get("clip", False),
        alpha=image.meaning.alpha,
    )
