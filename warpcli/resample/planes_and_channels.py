"""Warp an image in parts that move differently, or must not mix: plane by plane, or channel by channel."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from warpcli.geometry.grid import Box, Grid, as_shape
from warpcli.geometry.maps import MapLike, entry_count, of_entry, of_frame
from warpcli.geometry.matrices import Array, affine
from warpcli.geometry.planes import slice_read
from warpcli.io.image import Computed, Image
from warpcli.resample.interpolation import Sampling
from warpcli.resample.value_range import value_range

if TYPE_CHECKING:
    from warpcli.resample.warped_image import Warp

Fill: TypeAlias = Callable[[int, Box, Array], None]
"""Computes a block of a frame into an array."""


def in_parts(warp: "Warp") -> Fill | None:
    """Return how to compute a warp by its channels or its planes, if it needs that."""
    if entry_count(warp.maps, "channel") > 1:
        return _ByChannels(warp).fill
    if not (warp.image.grid.by_planes and warp.grid.ndim == 3):
        return None
    row = slice_read(warp.unshared_maps)
    if row is None or row[:2].any():
        return None
    slices = row[2] * np.arange(warp.grid.shape[2]) + row[3]
    within = slices.min() >= 0 and slices.max() < warp.image.grid.shape[2]
    return _ByPlanes(warp, slices.tolist()).fill if within else None


class _ByChannels:
    def __init__(self, warp: "Warp") -> None:
        # A gzipped file cannot go back to a frame for the second channel once it has read ahead.
        image, sampling = warp.image.for_any_order() if warp.image.frames > 1 else warp.image, warp.sampling
        self._warps = [
            warp.part(
                replace(image, channels=1, reader=Computed(partial(_channel, image, channel))),
                warp.grid,
                of_entry(warp.maps, "channel", channel),
                replace(sampling, fill=sampling.fill[[channel]], alpha=False),
            )
            for channel in range(image.channels)
        ]
        for part in self._warps:
            # They are all held at once.
            part.fits = warp.fits

    def fill(self, frame: int, box: Box, out: Array) -> None:
        for channel, warp in enumerate(self._warps):
            out[..., channel] = warp.read(frame, box)[..., 0]


def _channel(image: Image, channel: int, frame: int, box: Box) -> Array:
    return image.read(frame, box)[..., channel : channel + 1]


def _plane(image: Image, frame: int, z: int, _: int, box: Box) -> Array:
    return image.read(frame, Box((*box.start[:2], z), box.shape))


def _of_indices(grid: Grid) -> Grid:
    return Grid(as_shape(grid.shape[:2]), np.eye(4), 2, "plain")


class _ByPlanes:
    """Each plane of the output is a 2D warp of the input's plane `slices[z]`."""

    def __init__(self, warp: "Warp", slices: Sequence[int]) -> None:
        self._warp, self._slices = warp, slices
        self._grids = _of_indices(warp.image.grid), _of_indices(warp.grid)
        self._frame: tuple[int, Sampling, Sequence[MapLike]] | None = None
        self._kept: dict[tuple[int, int], Warp] = {}
        self._lock = threading.Lock()

    def _of_frame(self, frame: int) -> tuple[Sampling, Sequence[MapLike]]:
        with self._lock:
            if self._frame is None or self._frame[0] != frame:
                warp, sampling = self._warp, self._warp.sampling
                if sampling.clip and not sampling.kernel.copies:
                    sampling = replace(sampling, limits=value_range(warp.image, frame))
                self._frame = frame, sampling, of_frame(warp.unshared_maps, frame)
            return self._frame[1:]

    def _plane_warp(self, frame: int, z: int) -> "Warp":
        (sampling, maps), read, image = self._of_frame(frame), self._slices[z], self._warp.image
        plane = replace(
            image, grid=self._grids[0], frames=1, reader=Computed(partial(_plane, image, frame, read))
        )
        within = [affine(shift=(0, 0, z)), *of_entry(maps, "slice", read), affine(shift=(0, 0, -read))]
        return self._warp.part(plane, self._grids[1], within, sampling)

    def fill(self, frame: int, box: Box, out: Array) -> None:
        keys = [(frame, z) for z in range(box.start[2], box.start[2] + box.shape[2])]
        whole = box.shape[:2] == self._warp.grid.shape[:2]
        # Blocks that lie side by side share their planes, which a B-spline would otherwise filter for each.
        self._kept = kept = {key: self._kept[key] for key in self._kept.keys() & keys}
        flat = Box((*box.start[:2], 0), (*box.shape[:2], 1))
        for at, key in enumerate(keys):
            warp = kept.get(key) or self._plane_warp(*key)
            if not whole:
                kept[key] = warp
                warp.fits = warp.fits and (self._warp.fits or len(keys) == 1)
            warp.fill(0, flat, out[at : at + 1])
