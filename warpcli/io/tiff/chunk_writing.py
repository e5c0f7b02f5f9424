"""Encode an image as a TIFF's strips or tiles ("chunks"), in the file's order and a slab at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PREDICTOR, TIFF

from warpcli.geometry.grid import Box, Shape
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.io.picture_metadata import check_indices
from warpcli.io.scratch_files import ScratchFile
from warpcli.io.stored_values import part_type
from warpcli.runtime.threads import run_all

TILE = 256
_STRIP_BYTES = 1 << 18


@dataclass(frozen=True)
class Encoding:
    dtype: np.dtype[Any]
    planes: bool
    """Each channel has a page of its own."""
    tiled: bool
    chunk: tuple[int, int]
    """The height and width of a strip or tile."""
    level: int | None
    predictor: bool

    def encode(self, chunk: Array) -> bytes:
        if self.tiled and chunk.shape[:2] != self.chunk:
            chunk = np.pad(chunk, [(0, TILE - chunk.shape[0]), (0, TILE - chunk.shape[1]), (0, 0)])
        if not self.level:
            return chunk.tobytes()
        chunk = np.ascontiguousarray(chunk)
        if self.predictor:
            chunk = TIFF.PREDICTORS[PREDICTOR.HORIZONTAL](chunk, axis=-2)
        return bytes(TIFF.COMPRESSORS[COMPRESSION.ADOBE_DEFLATE](chunk, level=self.level))


def strip_rows(image: Image, planes: int) -> int:
    width, height, _ = image.grid.shape
    row_bytes = width * image.channels * image.dtype.itemsize
    return min(height, max(1, min(_STRIP_BYTES * planes, image.slab_bytes) // row_bytes))


# Given arrays, tifffile compresses strips only from whole pages, which may be larger than --memory.
def encoded_chunks(path: Path, image: Image, encoding: Encoding, threads: int) -> Iterator[bytes]:
    """Yield the bytes of every strip or tile of the output `path`, page after page."""
    width, height, _ = image.grid.shape
    # A slab has all channels, but a page must be complete before that of the next channel begins.
    scratch, waiting = None, list[tuple[int, int, int]]()
    for box, pages in _slabs(path, image, encoding):
        if box.shape[:2] == (width, height) or not encoding.planes:
            yield from _encoded(pages, encoding, threads)
            continue
        yield from _encoded(pages[:1], encoding, threads)
        scratch = scratch or ScratchFile(beside=path)
        for channel, page in enumerate(pages[1:]):
            waiting += [(channel, scratch.write(c), len(c)) for c in _encoded([page], encoding, threads)]
        if (box.slices[2].stop, box.slices[1].stop) == (width, height):
            for _, offset, length in sorted(waiting):
                yield scratch.read(offset, length)
            scratch, waiting = None, []


def _slab_shape(image: Image, chunk: tuple[int, int]) -> Shape:
    """Whole slices, whole rows of chunks, or some chunks of one row."""
    width, height, _ = image.grid.shape
    pixels = image.slab_bytes // (image.channels * image.dtype.itemsize)
    if pixels >= width * height:
        return width, height, pixels // (width * height)
    if rows := pixels // (width * chunk[0]):
        return width, rows * chunk[0], 1
    return max(1, pixels // (chunk[0] * chunk[1])) * chunk[1], chunk[0], 1


def _slabs(path: Path, image: Image, encoding: Encoding) -> Iterator[tuple[Box, list[Array]]]:
    """Yield each slab's box, and its part of each page as `[y, x, sample]`.

    Unlike `Image.slabs`, this cuts between chunks: one row of a wide page's tiles can exceed the budget.
    """
    for frame in range(image.frames):
        for box in image.grid.box.tiles(_slab_shape(image, encoding.chunk)):
            slab = image.read(frame, box)
            if image.meaning.palette is not None:
                check_indices(path, slab, image.meaning.palette)
            if image.meaning.complex:
                slab = np.ascontiguousarray(slab, part_type(encoding.dtype)).view(encoding.dtype)
            if encoding.planes:
                yield box, [page[..., None] for section in slab for page in np.moveaxis(section, -1, 0)]
            else:
                yield box, list(slab)


def _encoded(pages: Iterable[Array], encoding: Encoding, threads: int) -> Iterator[bytes]:
    height, width = encoding.chunk
    chunks = [
        page[y : y + height, x : x + width]
        for page in pages
        for y in range(0, page.shape[0], height)
        for x in range(0, page.shape[1], width)
    ]
    if not encoding.level:
        return map(encoding.encode, chunks)
    done: dict[int, bytes] = {}
    run_all(lambda index: done.setdefault(index, encoding.encode(chunks[index])), range(len(chunks)), threads)
    return map(done.pop, range(len(chunks)))
