"""Copy from memory-mapped files and release their pages, which would count as the process's memory."""

import mmap
from collections.abc import Iterator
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
    if not hasattr(mapping_of(view), "madvise"):
        return view
    copy_out(view, out := np.empty_like(view))
    return out


def copy_out(view: Array, out: Array) -> None:
    """Copy into `out`, and release the pages that were read if they are a mapped file's."""
    if (mapping := mapping_of(view)) is None or not hasattr(mapping, "madvise"):
        out[...] = view
    else:
        _copy(view, out, mapping, np.frombuffer(mapping, np.uint8).ctypes.data)


def pieces_of(array: Array, size: int) -> Iterator[Array]:
    """Yield parts of at most `size` bytes that follow each other in C order, each `copied_out`."""
    if array.nbytes <= size:
        yield copied_out(array)
    elif array.ndim > 1 and array[0].nbytes > size:
        for part in array:
            yield from pieces_of(part, size)
    else:
        step = max(1, size // array[0].nbytes)
        yield from (copied_out(array[start : start + step]) for start in range(0, len(array), step))


def release(view: Array) -> None:
    """Release every page of the mapped file behind a view, if any. They come back when they are read."""
    if (mapping := mapping_of(view)) is not None and hasattr(mapping, "madvise"):
        mapping.madvise(mmap.MADV_DONTNEED)


class FrameRelease:
    """Releases a mapped `[frame, z, y, x, channel]` series as its reader goes from frame to frame."""

    def __init__(self, series: Array) -> None:
        self._series, self._frame, self._passed = series, 0, 0
        # Interleaved frames share their pages, which each frame would have to fetch again.
        self._apart = all(
            n == 1 or abs(stride) <= abs(series.strides[0])
            for n, stride in zip(series.shape[1:4], series.strides[1:4], strict=True)
        )

    def __call__(self, frame: int) -> None:
        if self._apart and frame != self._frame:
            self._frame, self._passed = frame, self._passed + self._series[0].nbytes
            if self._passed >= _HUGE_PAGE:
                self._passed = 0
                release(self._series)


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
