"""Copy from memory-mapped files and release their pages, which would count as the process's memory."""

import mmap
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from warpcli.geometry.matrices import Array


def mapping_of(array: Array) -> mmap.mmap | None:
    """Return the read-only mapping behind a view, if any. Releasing a writable one could lose changes."""
    base: Any = array
    while isinstance(base, np.ndarray):
        if isinstance(base, np.memmap) and base.mode != "r":
            return None
        base = base.base
    return base if isinstance(base, mmap.mmap) and memoryview(base).readonly else None


def copied_out(view: Array) -> Array:
    """Copy a view of a mapped file, and release the pages that were read. Return other arrays as is."""
    if (mapping := mapping_of(view)) is None or not hasattr(mapping, "madvise"):
        return view
    out, start = np.empty_like(view), np.frombuffer(mapping, np.uint8).ctypes.data
    _copy(view, out, mapping, start)
    return out


# The system maps a touched page's neighbours too, up to a huge page.
_HUGE_PAGE, _SPAN = 1 << 21, 1 << 24


def _copy(view: Array, out: Array, mapping: mmap.mmap, start: int) -> None:
    low, high = (address - start for address in byte_bounds(view))
    if high - low > _SPAN:
        axis = int(np.argmax(np.abs(view.strides) * np.subtract(view.shape, 1)))
        for half, into in zip(np.array_split(view, 2, axis), np.array_split(out, 2, axis), strict=True):
            _copy(half, into, mapping, start)
        return
    out[...] = view
    low = max(0, low // _HUGE_PAGE - 1) * _HUGE_PAGE
    mapping.madvise(mmap.MADV_DONTNEED, low, high + _HUGE_PAGE - low)
