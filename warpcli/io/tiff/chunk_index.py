"""Find where a TIFF's strips and tiles ("chunks") lie, and decode one."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, FILLORDER, PREDICTOR, SAMPLEFORMAT, TiffFrame, TiffPage, TiffPageSeries

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.read_errors import damaged
from warpcli.io.tiff.fax import FAX_COMPRESSIONS, decode_fax
from warpcli.io.tiff.short_chunks import decoded_whole
from warpcli.runtime.files_read import note_read


@dataclass(frozen=True, eq=False)
class PageRun:
    """Consecutive pages of one file that are stored alike. Chunks are numbered across all its pages."""

    path: Path
    key: TiffPage
    """The page whose tags hold for all of them; tifffile calls it the key frame."""
    shape: tuple[int, int, int, int]
    """A chunk's depth, height, width and samples."""
    raw: bool
    """The samples need no decoding, so they can be memory-mapped."""
    offsets: Array
    lengths: Array
    page_numbers: Sequence[int]
    jpeg_tables: Sequence[bytes | None] = ()
    whole_planes: bool = False
    """The strips are raw and contiguous, so each plane is treated as one chunk."""

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """A page's chunks along its separate samples, depth, height and width."""
        return _counts(self.key, self.shape)

    @property
    def planes(self) -> int:
        return len(self.page_numbers) * math.prod(self.key.shaped[:2])

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.key.dtype).newbyteorder(self.key.parent.byteorder if self.raw else "=")

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def locate(self, planes: Array) -> tuple[Array, Array]:
        """Each plane's first chunk, and its depth within that."""
        volume, depth = np.divmod(planes, self.key.imagedepth)
        layer, within = np.divmod(depth, self.shape[0])
        return (volume * self.counts[1] + layer) * math.prod(self.counts[2:]), within

    def decode(self, chunk: int) -> Array:
        """Return `[depth, y, x, sample]`; a chunk at an edge may end with the page."""
        offset, length = int(self.offsets[chunk]), int(self.lengths[chunk])
        if not (offset or length):
            # A sparse file leaves out what is blank.
            return np.full(self.shape, self.key.nodata, self.dtype)
        try:
            with self.path.open("rb", buffering=0) as file:
                file.seek(offset)
                data = file.read(length)
            if not offset or not 0 < len(data) == length:
                raise ValueError("its bytes are missing")
            return decoded_whole(partial(self._samples, chunk), data, self.key)
        except MemoryError:
            raise
        except Exception as error:
            raise self.unreadable(chunk, error) from error

    def _samples(self, chunk: int, data: bytes) -> Array:
        page, index = divmod(chunk, math.prod(self.counts))
        if self.key.compression in FAX_COMPRESSIONS:
            _, height, width, _ = self.shape
            if not self.key.is_tiled:
                height = min(height, self.key.imagelength - index % self.counts[2] * height)
            return decode_fax(data, self.key, height, width)[None, ..., None]
        tables, header = self.jpeg_tables[page], self.key.jpegheader
        return np.asarray(self.key.decode(data, index, jpegtables=tables, jpegheader=header)[0])

    def unreadable(self, chunk: int, cause: Exception | str) -> InputError:
        page, index = divmod(chunk, math.prod(self.counts))
        name = f"page {self.page_numbers[page] + 1}"
        if not self.whole_planes:
            name = f"{'tile' if self.key.is_tiled else 'strip'} {index + 1} of {name}"
        return damaged(f"{self.path} cannot be read as a TIFF at {name}", cause)


def find_runs(path: Path, pages: TiffPageSeries | list[TiffPage]) -> list[PageRun]:
    """Index the pages of an open file, and refuse it if any of their chunks lies beyond its end."""
    listed = [page for page in pages if page is not None]
    if len(listed) < len(pages):
        raise ValueError("some of the planes that it lists are missing")
    if isinstance(pages, TiffPageSeries) and pages.dataoffset is not None:
        # Past 4 GB, ImageJ lists only the first page.
        key = pages.keyframe
        count = pages.size // key.size
        starts = pages.dataoffset + np.arange(count) * key.nbytes
        runs = [_whole_planes(_file_of(path, key), key, starts, range(key.index, key.index + count))]
    else:
        runs = [_run(path, list(group)) for _, group in itertools.groupby(listed, _how_stored)]
    for run in runs:
        # JPEG's codec would fill in a strip that is cut short.
        if (beyond := run.offsets + run.lengths > run.path.stat().st_size).any():
            raise run.unreadable(int(beyond.argmax()), "the file is truncated")
    return runs


def _file_of(path: Path, page: TiffPage | TiffFrame) -> Path:
    """An OME-TIFF's planes may lie in other files."""
    own = Path(page.parent.filehandle.path)
    if own.samefile(path):
        return path
    note_read(own)
    return own


def _key(page: TiffPage | TiffFrame) -> TiffPage:
    return page.keyframe or page.aspage()


def _how_stored(page: TiffPage | TiffFrame) -> tuple[str, int, bool]:
    return page.parent.filehandle.path, _key(page).hash, _is_contiguous(page)


def _is_contiguous(page: TiffPage | TiffFrame) -> bool:
    # A frame would answer for its key page, whose strips may lie otherwise.
    steps = zip(itertools.pairwise(page.dataoffsets), page.databytecounts, strict=False)
    joined = all(start + length == end for (start, end), length in steps)
    return _key(page).is_final and joined and min(page.dataoffsets, default=0) > 0


def _counts(key: TiffPage, shape: Sequence[int]) -> tuple[int, ...]:
    return key.shaped[0], *(-(-size // step) for size, step in zip(key.shaped[1:4], shape, strict=False))


def _whole_planes(path: Path, key: TiffPage, starts: Array, page_numbers: Sequence[int]) -> PageRun:
    planes = math.prod(key.shaped[:2])
    offsets = (starts[:, None] + np.arange(planes) * (key.nbytes // planes)).ravel()
    lengths = np.full_like(offsets, key.nbytes // planes)
    return PageRun(path, key, (1, *key.shaped[2:]), True, offsets, lengths, page_numbers, whole_planes=True)


def _run(path: Path, pages: Sequence[TiffPage | TiffFrame]) -> PageRun:
    key, numbers = _key(pages[0]), [page.index for page in pages]
    path = _file_of(path, pages[0])
    if _is_contiguous(pages[0]):
        return _whole_planes(path, key, np.array([page.dataoffsets[0] for page in pages], np.int64), numbers)
    sides = (key.tiledepth, key.tilelength, key.tilewidth)
    shape = (*(sides if key.is_tiled else (1, key.rowsperstrip, key.imagewidth)), key.shaped[4])
    count = math.prod(_counts(key, shape))
    for page in pages:
        if (listed := min(len(page.dataoffsets), len(page.databytecounts))) < count:
            kind = "tiles" if key.is_tiled else "strips"
            raise ValueError(f"page {page.index + 1} lists {listed} of its {count} {kind}")
    offsets = np.array([page.dataoffsets[:count] for page in pages], np.int64).ravel()
    lengths = np.array([page.databytecounts[:count] for page in pages], np.int64).ravel()
    full = lengths.min() >= math.prod(shape) * np.dtype(key.dtype).itemsize and offsets.min() > 0
    raw = bool(key.is_tiled and full and _needs_no_decoding(key))
    # Making the decoder may read tags, which only an open file gives.
    key.init_decode()
    return PageRun(path, key, shape, raw, offsets, lengths, numbers, [page.jpegtables for page in pages])


def _needs_no_decoding(key: TiffPage) -> bool:
    return (
        (key.compression, key.predictor, key.fillorder)
        == (COMPRESSION.NONE, PREDICTOR.NONE, FILLORDER.MSB2LSB)
        and key.bitspersample == 8 * np.dtype(key.dtype).itemsize
        and key.sampleformat != SAMPLEFORMAT.COMPLEXINT
        and not key.is_subsampled
    )
