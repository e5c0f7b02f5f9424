"""Give back the digits of 64-bit integers that `sample` read as floats, which hold 53 bits."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from warpcli.engines.dtypes import cast
from warpcli.engines.interface import KERNELS
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.io.long_arrays import POINT_BYTES, gathered, pieces, spans, tally
from warpcli.io.memory_maps import copied_out
from warpcli.resample.interpolation import Sampling
from warpcli.runtime.context import warn

_EXACT = 2.0**53


def _is_wide(image: Image) -> bool:
    return image.dtype.kind in "iu" and image.dtype.itemsize == 8


def _spans(values: Array) -> Iterator[slice]:
    return spans(len(values), POINT_BYTES * values.shape[1])


def with_own_digits(
    values: Array, image: Image, sampling: Sampling, read: Callable[[Sampling], Array], whole: Array
) -> tuple[Array, Callable[[slice], Array]]:
    """Return the `[point, column]` values, as the image's own integers if all were copied.

    Also return a function that gives a span of them exactly: as objects, if only some were copied.
    `read` samples again; `whole` marks points on a sample.
    """
    floats = _is_wide(image) and values.dtype.kind == "f"
    if not floats or not tally(lambda part: (np.abs(part) >= _EXACT).any(axis=1), values).rows:
        return values, lambda span: copied_out(values[span])
    copies, highest = sampling.kernel.copies, np.iinfo(image.dtype).max
    # The type's last value stands in for a fill that it cannot hold.
    held = (cast(sampling.fill, image.dtype) == sampling.fill).all()
    fill = sampling.fill if held else np.full(image.channels, float(highest))
    kernel = sampling.kernel if copies else KERNELS["nearest"]
    own = read(replace(sampling, kernel=kernel, dtype=image.dtype, fill=fill))

    def sorted_out(rounded: Array, digits: Array, on_sample: Array) -> tuple[Array, Array]:
        filled = (digits == highest) & (rounded != float(highest)) & ~held
        return filled, ~filled & (copies | on_sample[:, None])

    if all(sorted_out(*parts)[1].all() for parts in pieces(values, own, whole)):
        return own, lambda span: copied_out(own[span])

    def exact(span: slice) -> Array:
        rounded, digits, on_sample = (copied_out(array[span]) for array in (values, own, whole))
        filled, copied = sorted_out(rounded, digits, on_sample)
        others = np.where(filled & copies, np.resize(sampling.fill, rounded.shape), rounded)
        return np.where(copied, digits.astype(object), others.astype(object))

    return gathered(map(exact, _spans(values)), values.shape, values.dtype), exact


def warn_of_rounding(
    values: Array, exact: Callable[[slice], Array], image: Image, *, as_text: bool, blends: bool
) -> None:
    """Warn if `values` have lost digits of `exact`, or are blends too large for every digit to count.

    Only text has room for integers beside fractions and NaN.
    """
    if not _is_wide(image) or values.dtype.kind in "iu":
        return
    count = 0
    for span in _spans(values):
        wanted = exact(span)
        delivered = wanted if as_text else copied_out(values[span])
        large = np.abs(delivered.astype(float)) >= _EXACT
        pairs = zip(delivered[large].tolist(), wanted[large].tolist(), strict=True)
        count += sum(given != own or (blends and isinstance(own, float)) for given, own in pairs)
    if count:
        warn(
            "lost-labels",
            f"{count} values of {image.name} are rounded, since floats do not hold every digit above 2^53. "
            "Use -i nearest or -i label, and write a .csv.",
        )
