"""Encode an image as a TIFF's strips or tiles ("chunks"), in the file's order and a slab at a time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product, starmap
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PREDICTOR, TIFF

from warpcli.geometry.grid import Box, Shape
from warpcli.geometry.matrices import Array
from warpcli.io.image import SLAB_BYTES, Image
from warpcli.io.picture_metadata import check_indices
from warpcli.io.scratch_files import ScratchFile
from warpcli.io.stored_values import part_type
from warpcli.runtime.threads import made_ahead, run_all

TILE = 256
_STRIP_BYTES = 1 << 18
_WORTH_A_THREAD = 1 << 19


@dataclass(frozen=True)
class Encoding:
    dtype: np.dtype[Any]
    sizes: Mapping[str, int]
    """Along tifffile's letters, in the order of storage."""
    tiled: bool
    chunk: tuple[int, int]
    """The height and width of a strip or tile."""
    level: int | None
    predictor: bool

    @property
    def planes(self) -> bool:
        """Whether each channel has a page of its own."""
        return "C" in self.sizes

    def page_number(self, **index: int) -> int:
        number = 0
        for axis in filter(index.__contains__, self.sizes):
            number = number * self.sizes[axis] + index[axis]
        return number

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
    # A slab has all channels and one frame, so some of its pages come before their turn. They wait on disk.
    scratch, end, waiting = None, 0, dict[int, list[tuple[int, int]]]()
    due, whole = 0, set[int]()
    slabs = _slabs(path, image, encoding)
    # Only the main thread hears Ctrl-C, and it would have to wait for a large slab.
    ahead = threads > 1 and _WORTH_A_THREAD <= min(image.slab_bytes, image.frame_bytes) <= SLAB_BYTES
    for frame, box, pages in made_ahead(slabs) if ahead else slabs:
        z, y, x = box.slices
        chunks, count = _encoded(pages, encoding, threads), len(_chunks_of(pages[0], encoding))
        for depth, channel in product(range(z.start, z.stop), range(encoding.sizes.get("C", 1))):
            if (number := encoding.page_number(T=frame, Z=depth, C=channel)) == due:
                yield from islice(chunks, count)
            else:
                scratch = scratch or ScratchFile(beside=path)
                for chunk in islice(chunks, count):
                    waiting.setdefault(number, []).append((scratch.write(chunk, end), len(chunk)))
                    end += len(chunk)
            if (x.stop, y.stop) == (width, height):
                whole.add(number)
            while due in whole:
                whole.remove(due)
                due += 1
                if scratch:
                    yield from starmap(scratch.read, waiting.pop(due, ()))
        if not waiting:
            end = 0


def _slab_shape(image: Image, chunk: tuple[int, int]) -> Shape:
    """Whole slices, whole rows of chunks, or some chunks of one row."""
    width, height, _ = image.grid.shape
    pixels = image.slab_bytes // (image.channels * image.dtype.itemsize)
    if pixels >= width * height:
        return width, height, pixels // (width * height)
    if rows := pixels // (width * chunk[0]):
        return width, rows * chunk[0], 1
    return max(1, pixels // (chunk[0] * chunk[1])) * chunk[1], chunk[0], 1


def _slabs(path: Path, image: Image, encoding: Encoding) -> Iterator[tuple[int, Box, list[Array]]]:
    """Yield each slab's frame and box, and its part of each page as `[y, x, sample]`.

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
                yield (
                    frame,
                    box,
                    [page[..., None] for section in slab for page in np.moveaxis(section, -1, 0)],
                )
            else:
                yield frame, box, list(slab)


def _chunks_of(page: Array, encoding: Encoding) -> list[Array]:
    height, width = encoding.chunk
    return [
        page[y : y + height, x : x + width]
        for y in range(0, page.shape[0], height)
        for x in range(0, page.shape[1], width)
    ]


def _encoded(pages: Iterable[Array], encoding: Encoding, threads: int) -> Iterator[bytes]:
    chunks = [chunk for page in pages for chunk in _chunks_of(page, encoding)]
    if not encoding.level:
        return map(encoding.encode, chunks)
    done: dict[int, bytes] = {}
    run_all(lambda index: done.setdefault(index, encoding.encode(chunks[index])), range(len(chunks)), threads)
    return map(done.pop, range(len(chunks)))
