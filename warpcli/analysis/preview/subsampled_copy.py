"""A subsampled copy of an image's first frame, from which previews are drawn."""

from dataclasses import replace

import numpy as np

from warpcli.geometry.grid import Box, as_shape
from warpcli.geometry.matrices import Array, affine
from warpcli.io.image import SLAB_BYTES, ArrayReader, Image

_LONGEST = {2: 2048, 3: 256}


class Miniature:
    """A reader that passes an image's samples through, and keeps every n-th of them in `self.image`.

    Writing an output through it collects the preview's samples, so that no warp is computed twice.
    """

    def __init__(self, image: Image) -> None:
        self._full, grid, alpha = image, image.grid, image.meaning.alpha
        self._steps = [-(-n // _LONGEST[grid.ndim]) for n in grid.shape]
        shape = as_shape([n // step for n, step in zip(grid.shape, self._steps, strict=True)])
        self._starts = [(step - 1) // 2 for step in self._steps]
        shown = image.channels - alpha if image.channels - alpha == 3 or image.meaning.complex else 1
        self._channels = [*range(shown), *[image.channels - 1] * alpha]
        self._samples = np.zeros((*shape[::-1], len(self._channels)), image.dtype)
        self.image = replace(
            image,
            grid=grid.regridded(shape, affine(np.array(self._steps, float), np.array(self._starts, float))),
            reader=ArrayReader(self._samples[None]),
            frames=1,
            channels=len(self._channels),
        )

    def read(self, frame: int, box: Box) -> Array:
        block = self._full.read(frame, box)
        if frame == 0:
            self._keep(box, block)
        return block

    def _keep(self, box: Box, block: Array) -> None:
        """Copy the samples of `block` that lie on the miniature's grid."""
        kept, given = [], []
        axes = zip(self._starts, self._steps, self.image.grid.shape, box.start, box.shape, strict=True)
        for start, step, count, at, size in axes:
            first, end = (min(count, max(0, -((start - edge) // step))) for edge in (at, at + size))
            if first == end:
                return
            kept.append(slice(first, end))
            given.append(slice(start + first * step - at, start + (end - 1) * step - at + 1, step))
        for to, channel in enumerate(self._channels):
            self._samples[..., to][tuple(kept[::-1])] = block[..., channel][tuple(given[::-1])]

    def filled(self) -> Image:
        """Return the miniature of an image that nothing else reads, by reading the slices that it keeps."""
        nx, ny, nz = self._full.grid.shape
        rows = max(1, SLAB_BYTES * ny * nz // self._full.frame_bytes)
        for z in range(self._starts[2], nz, self._steps[2]):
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
