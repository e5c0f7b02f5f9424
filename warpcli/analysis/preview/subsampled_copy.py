"""A subsampled copy of an image's first frame, from which previews are drawn."""

from dataclasses import replace

import numpy as np

from warpcli.geometry.grid import Box, Shape, as_shape
from warpcli.geometry.matrices import Array, affine
from warpcli.io.image import SLAB_BYTES, ArrayReader, Image

_LONGEST = {2: 2048, 3: 256}


class Subsampling:
    """Every n-th sample of an image, at most `longest` along x, y and z, and the channels that are shown."""

    def __init__(self, image: Image, longest: Shape) -> None:
        grid, alpha = image.grid, image.meaning.alpha
        self.steps = [-(-n // most) for n, most in zip(grid.shape, longest, strict=True)]
        self.starts = [(step - 1) // 2 for step in self.steps]
        shape = as_shape([n // step for n, step in zip(grid.shape, self.steps, strict=True)])
        self.grid = grid.regridded(shape, affine(np.array(self.steps, float), np.array(self.starts, float)))
        shown = image.channels - alpha if image.channels - alpha == 3 or image.meaning.complex else 1
        self.channels = [*range(shown), *[image.channels - 1] * alpha]

    def within(self, box: Box) -> tuple[Box, tuple[slice, ...]] | None:
        """Return where a block's samples lie on `grid`, and where in its array; None if it has none."""
        firsts, counts, given = [], [], []
        axes = zip(self.starts, self.steps, self.grid.shape, box.start, box.shape, strict=True)
        for start, step, count, at, size in axes:
            first, end = (min(count, max(0, -((start - edge) // step))) for edge in (at, at + size))
            if first == end:
                return None
            firsts.append(first)
            counts.append(end - first)
            given.append(slice(start + first * step - at, start + (end - 1) * step - at + 1, step))
        return Box(as_shape(firsts), as_shape(counts)), tuple(given[::-1])


class Miniature:
    """A reader that passes an image's samples through, and keeps every n-th of them in `self.image`.

    Writing an output through it collects the preview's samples, so that no warp is computed twice.
    """

    def __init__(self, image: Image) -> None:
        longest = _LONGEST[image.grid.ndim]
        self._full, self._kept = image, Subsampling(image, (longest, longest, longest))
        grid, channels = self._kept.grid, len(self._kept.channels)
        self._samples = np.zeros((*grid.shape[::-1], channels), image.dtype)
        reader = ArrayReader(self._samples[None])
        self.image = replace(image, grid=grid, reader=reader, frames=1, channels=channels)

    def read(self, frame: int, box: Box) -> Array:
        block = self._full.read(frame, box)
        if frame == 0 and (found := self._kept.within(box)):
            place, given = found
            for to, channel in enumerate(self._kept.channels):
                self._samples[..., to][place.slices] = block[..., channel][given]
        return block

    def filled(self) -> Image:
        """Return the miniature of an image that nothing else reads, by reading the slices that it keeps."""
        nx, ny, nz = self._full.grid.shape
        rows = max(1, SLAB_BYTES * ny * nz // self._full.frame_bytes)
        for z in range(self._kept.starts[2], nz, self._kept.steps[2]):
            for box in Box((0, 0, z), (nx, ny, 1)).tiles((nx, rows, 1)):
                self.read(0, box)
        return self.image


def sparse_samples(image: Image) -> tuple[Array, int]:
    """Return every n-th intensity of a miniature, for statistics, as `[z, y, x, channel]` floats, and n."""
    step = -(-max(image.grid.shape) // (64 if image.grid.ndim == 3 else 256))
    return intensities(image, image.read()[::step, ::step, ::step].astype(float)), step


def intensities(image: Image, values: Array) -> Array:
    """Return `[..., channel]` values without their alpha channel, or a complex number's magnitude."""
    if image.meaning.complex:
        return np.asarray(np.hypot(values[..., :1], values[..., 1:]))
    return values[..., :-1] if image.meaning.alpha else values
