"""Give back the digits of 64-bit integers that `sample` read as floats, which hold 53 bits."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from warpcli.engines.dtypes import cast
from warpcli.engines.interface import KERNELS
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.resample.interpolation import Sampling
from warpcli.runtime.context import warn

_EXACT = 2.0**53


def _is_wide(image: Image) -> bool:
    return image.dtype.kind in "iu" and image.dtype.itemsize == 8


def with_own_digits(
    values: Array, image: Image, sampling: Sampling, read: Callable[[Sampling], Array], whole: Array
) -> Array:
    """Return the `[point, column]` values, with the image's own integer wherever one was copied.

    They are integers if all were, and else objects. `read` samples again; `whole` marks points on a sample.
    """
    if not _is_wide(image) or values.dtype.kind != "f" or not (np.abs(values) >= _EXACT).any():
        return values
    copies, highest = sampling.kernel.copies, np.iinfo(image.dtype).max
    # The type's last value stands in for a fill that it cannot hold.
    held = (cast(sampling.fill, image.dtype) == sampling.fill).all()
    fill = sampling.fill if held else np.full(image.channels, float(highest))
    kernel = sampling.kernel if copies else KERNELS["nearest"]
    own = read(replace(sampling, kernel=kernel, dtype=image.dtype, fill=fill))
    filled = (own == highest) & (values != float(highest)) & ~held
    copied = ~filled & (copies | whole[:, None])
    if copied.all():
        return own
    fills = np.resize(sampling.fill, values.shape)
    return np.where(copied, own.astype(object), np.where(filled & copies, fills, values).astype(object))


def warn_of_rounding(delivered: Array, exact: Array, image: Image, *, blends: bool) -> None:
    """Warn if `delivered` has lost digits of `exact`, or holds blends too large for every digit to count."""
    if not _is_wide(image) or delivered.dtype.kind in "iu":
        return
    large = np.abs(delivered.astype(float)) >= _EXACT
    pairs = zip(delivered[large].tolist(), exact[large].tolist(), strict=True)
    if count := sum(given != own or (blends and isinstance(own, float)) for given, own in pairs):
        warn(
            "lost-labels",
            f"{count} values of {image.name} are rounded, since floats do not hold every digit above 2^53. "
            "Use -i nearest or -i label, and write a .csv.",
        )
