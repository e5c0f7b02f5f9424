"""The types in which samples are summed, and conversion to the output's type."""

from typing import Any

import numpy as np

from warpcli.geometry.matrices import Array


def sum_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type to sum in: float32 for itself and for integers of up to 16 bits, else float64."""
    return np.promote_types(dtype, np.float32)


def cast(values: Array, dtype: np.dtype[Any]) -> Array:
    """Convert; to integers by rounding halves to even and saturating, with NaN as 0."""
    if dtype.kind == "f" or np.can_cast(values.dtype, dtype):
        with np.errstate(over="ignore"):
            return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    if values.dtype.kind != "f":
        held = np.iinfo(values.dtype)
        return values.clip(max(limits.min, held.min), min(limits.max, held.max)).astype(dtype)
    rounded = np.rint(values)
    rounded[np.isnan(rounded)] = 0
    with np.errstate(invalid="ignore"):
        result: Array = rounded.clip(limits.min, limits.max, out=rounded).astype(dtype)
    if dtype.itemsize >= values.itemsize:
        # The largest integer became a float just above it, which overflowed.
        result[rounded >= float(limits.max)] = limits.max
    return result
