"""Interpolate an input that is too large to hold. Each tile reads only the window that it needs."""

import itertools
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from warpcli.engines.dtypes import sum_type
from warpcli.engines.interface import Engine, EngineMap, PaddedImage, Where, block_shape
from warpcli.engines.padding import fold
from warpcli.geometry.grid import Box, as_shape
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.io.memory_maps import copied_out
from warpcli.resample.fields.field_windows import bounds
from warpcli.resample.interpolation import Interpolator, Sampling
from warpcli.resample.lowering import as_affine
from warpcli.resample.spline_on_disk import SplineOnDisk, is_cheaper_on_disk
from warpcli.resample.spline_prefilter import spline_margin
from warpcli.resample.value_range import value_range
from warpcli.runtime.memory import Share, room_for

# A smaller window costs more in Python than in the kernels.
_SMALLEST_WINDOW = 1 << 15
# An engine's positions lie no further than this from the bounds that are worked out here.
_ROUNDING = 0.01


def voxel_bytes(image: Image, sampling: Sampling) -> int:
    """The bytes that an interpolator holds for each voxel of its input."""
    # Sums for a spline's coefficients or weighed colours; else perhaps a copy in the type that is read.
    in_sums = sampling.kernel.prefiltered or sampling.alpha
    converted = sampling.dtype != image.dtype or image.dtype.name not in (
        "uint8",
        "int16",
        "uint16",
        "float32",
    )
    extra = max(sum_type(image.dtype).itemsize, sampling.dtype.itemsize) if in_sums or converted else 0
    return image.channels * (image.dtype.itemsize + extra)


def fits_whole(engine: Engine, image: Image, bytes_a_voxel: int) -> bool:
    size = image.grid.box.size * bytes_a_voxel
    # A series also holds the frame that is being decoded, though not on the engine's device.
    on_host = size + image.frame_bytes * (image.frames > 1)
    return on_host <= room_for(Share.WHOLE_INPUT) and size <= engine.room(Share.WHOLE_INPUT)


def _runs(first: int, count: int, n: int) -> list[tuple[int, int, int]]:
    """A stretch that may cross a periodic seam, as (start in the image, start in the window, length)."""
    head = min(count, n - first)
    return [(first, 0, head), (0, head, count - head)][: 1 + (head < count)]


class WindowInterpolator:
    """Gives the same bits as `Interpolator`: positions and padding stay those of the whole image."""

    def __init__(
        self, engine: Engine, sampling: Sampling, image: Image, frame: int, needed: float = 0
    ) -> None:
        """`needed` is about how many of the frame's samples will be read."""
        self._engine, self._image, self._frame = engine, image.for_any_order(), frame
        limits = value_range(self._image, frame) if sampling.clip else None
        self._sampling = replace(sampling, limits=limits)
        self._whole = sampling.padded(np.empty(0), image.grid)
        room = engine.room(Share.INPUT_WINDOWS) // voxel_bytes(image, sampling)
        on_disk = is_cheaper_on_disk(image, sampling, room // engine.workers, needed)
        self._spline = SplineOnDisk(engine, sampling, self._image, frame) if on_disk else None
        # A prefilter in each window needs this much of the padded image beyond the taps.
        in_windows = sampling.kernel.prefiltered and not on_disk
        self._margin = spline_margin(sampling.kernel, image.dtype) if in_windows else 0
        self._beyond = self._spline.growth if self._spline else self._margin
        # Below this size, halving a tile hardly shrinks its window. Fewer threads then hold one at a time.
        least = max(_SMALLEST_WINDOW, (3 * self._margin) ** image.grid.ndim)
        self._most = max(least, room // engine.workers)
        self._turns = threading.Semaphore(max(1, room // self._most))

    @property
    def side(self) -> float:
        """The side of a cube of positions that one window serves."""
        reach = self._whole.kernel.taps + 2 * self._margin + 3
        return max(1.0, float(self._most ** (1 / self._whole.ndim)) - reach)

    def sample(
        self, lowered: Sequence[EngineMap], where: Where, out: Array, widths: Array | None = None
    ) -> None:
        matrix = as_affine(lowered) if isinstance(where, Box) else None
        if matrix is None and (lowered or isinstance(where, Box)):
            lowered, where = [], self._engine.locate(lowered, where)
        spans = self._spans(np.nan_to_num(bounds(where, matrix)), widths)
        tile = where if isinstance(where, Box) else Box((0, 0, 0), as_shape(block_shape(where)[::-1]))
        windows = [self._window(span, n) for span, n in zip(spans, self._whole.size, strict=True)]
        held = math.prod(map(len, spans)) if self._beyond else math.prod(count for _, count in windows)
        if held <= self._most or tile.size == 1:
            with self._turns:
                self._interpolator(spans, windows).sample(lowered, where, out, widths)
            return
        for half in tile.halves():
            part = half.within(tile).slices
            own_widths = widths[part] if widths is not None and widths.ndim > 1 else widths
            self.sample(lowered, half if isinstance(where, Box) else where[part], out[part], own_widths)

    def _spans(self, ends: Array, widths: Array | None) -> list[range]:
        """The taps that each axis needs, before any padding."""
        whole, spans = self._whole, [range(1)] * 3
        for axis, n in enumerate(whole.size[: whole.ndim]):
            width = 1.0 if widths is None else min(float(widths[..., axis].max()), 1e9)
            reach = math.ceil(whole.kernel.taps / 2 * width)
            low, high = ends[:, axis].clip(-1, n) if whole.cutoff else ends[:, axis]
            first, last = math.floor(low) - reach - self._margin, math.ceil(high) + reach + self._margin
            if widths is None and not whole.kernel.prefiltered:
                # No sample to spare, as each may cost a layer of chunks.
                first, last = math.floor(low - _ROUNDING) - reach + 1, math.floor(high + _ROUNDING) + reach
            if whole.padding in ("zeros", "border"):
                # Further out nothing changes any more.
                inner, outer = -self._beyond, n - 1 + self._beyond
                first, last = min(max(first, inner), outer), min(max(last, inner), outer)
            spans[axis] = range(first, last + 1)
        return spans

    def _window(self, span: range, n: int) -> tuple[int, int]:
        """The first of the image's samples that the taps read, and their number."""
        padding = self._whole.padding
        if span.start >= 0 and span.stop <= n:
            return span.start, len(span)
        if padding == "periodic":
            return (span.start % n, len(span)) if len(span) < n else (0, n)
        if len(span) >= 2 * n and padding in ("symmetric", "reflect"):
            return 0, n
        reads = fold(np, np.arange(span.start, span.stop), n, padding)
        return int(reads.min()), int(np.ptp(reads)) + 1

    def _samples(self, box: Box) -> Array:
        return copied_out(self._image.read(self._frame, box))

    def _read(self, windows: Sequence[tuple[int, int]], read: Callable[[Box], Array]) -> Array:
        runs = (_runs(*window, n) for window, n in zip(windows, self._whole.size, strict=True))
        pieces = [list(map(as_shape, zip(*piece, strict=True))) for piece in itertools.product(*runs)]
        parts = (read(Box(start, shape)) for start, _, shape in pieces)
        head = next(parts)
        if len(pieces) == 1:
            return head
        block = np.empty((*(count for _, count in windows[::-1]), self._image.channels), head.dtype)
        for (_, place, shape), part in zip(pieces, itertools.chain([head], parts), strict=True):
            block[Box(place, shape).slices] = part
        return block

    def _interpolator(self, spans: Sequence[range], windows: Sequence[tuple[int, int]]) -> Interpolator:
        if not (spline := self._spline):
            return Interpolator(self._engine, self._sampling, self._padded(spans, windows))
        if spline.growth:
            box = Box(as_shape([span.start for span in spans]), as_shape(list(map(len, spans))))
            solved = replace(self._whole, block=spline.read(box), origin=box.start, padding="held")
        else:
            origin = as_shape([first for first, _ in windows])
            solved = replace(self._whole, block=self._read(windows, spline.read), origin=origin)
        # The samples themselves only tell where the result is NaN.
        samples = self._padded(spans, windows) if spline.spoilt else replace(solved, block=solved.block[:0])
        return Interpolator(self._engine, self._sampling, samples, (solved, spline.spoilt))

    def _padded(self, spans: Sequence[range], windows: Sequence[tuple[int, int]]) -> PaddedImage:
        whole, block = self._whole, self._read(windows, self._samples)
        if not self._margin:
            return replace(whole, block=block, origin=as_shape([first for first, _ in windows]))
        # A spline's coefficients depend on the padding too, so the window holds that.
        block = block.astype(sum_type(block.dtype), copy=False)
        for axis, (span, (first, count), n) in enumerate(zip(spans, windows, whole.size, strict=True)):
            if (span.start, len(span)) != (first, count):
                taps = np.arange(span.start, span.stop)
                block = block.take((fold(np, taps, n, whole.padding) - first) % n, 2 - axis)
                if whole.padding == "zeros":
                    np.moveaxis(block, 2 - axis, 0)[(taps < 0) | (taps >= n)] = whole.fill
        return replace(whole, block=block, origin=as_shape([span.start for span in spans]), padding="held")
