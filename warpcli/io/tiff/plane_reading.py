"""Read rectangles of a TIFF's planes from the strips or tiles ("chunks") that they meet.

Uncompressed chunks are memory-mapped. Others are decoded into a cache, or into a scratch file if the cache
proves too small.
"""

import itertools
import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tifffile import TIFF

from warpcli.geometry.matrices import Array
from warpcli.io.chunk_cache import ChunkCache, chunks_along
from warpcli.io.cut_mappings import guarded
from warpcli.io.image import row_bands
from warpcli.io.memory_maps import copy_out
from warpcli.io.scratch_files import ScratchFile, scratch_shortage
from warpcli.io.stored_values import raw_bytes
from warpcli.io.tiff.chunk_index import PageRun
from warpcli.runtime.context import warn
from warpcli.runtime.memory import Share, room_for
from warpcli.runtime.threads import run_all

# How often the average chunk may be decoded before a scratch file is the cheaper way.
_MOST_DECODINGS = 2
# Each mapping holds a descriptor, and an OME-TIFF may have a file for every plane.
_MAPPED_FILES = 32
_COPY_BYTES = 1 << 20


class _Patch(NamedTuple):
    """The same `part` of one chunk in each of several planes, and the array `out` that it is copied to."""

    run: PageRun
    chunks: Array
    depths: Array
    part: tuple[slice, slice, slice]
    out: Array


class PlaneReader:
    """Reads planes by their number in the file. A plane is a page, or one sample or depth of a page."""

    def __init__(self, path: Path, runs: Sequence[PageRun]) -> None:
        self._path, self._runs = path, runs
        self._firsts = np.cumsum([0, *(run.planes for run in runs)])
        self._mapped = lru_cache(_MAPPED_FILES)(_mapped)
        self._cache, self._lock = ChunkCache(room_for(Share.INPUT_CHUNKS)), threading.Lock()
        self._seen = {run: np.zeros(len(run.offsets), bool) for run in runs if not run.raw}
        self._decodings = self._distinct = 0
        self._scratch: _DecodedOnDisk | None = None
        self._may_spill = True
        self.largest_chunk = max((run.chunk_bytes for run in self._seen), default=0)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def fill(self, planes: Array, spans: Sequence[range], out: Array, *, once: bool) -> None:
        """Fill `[plane, y, x, sample]` from rising `planes`. `once` says that no chunk is wanted again."""
        direct, scratch = [], None if once else self._scratch_if_due()
        for patch in self._patches(planes, spans, out, join_strips=scratch is not None):
            run = patch.run
            # A tile is read sooner than it is mapped and released.
            if once and run.shape[0] == 1 and not run.whole_planes:
                direct += [
                    (run, chunk, patch.part, place)
                    for chunk, place in zip(patch.chunks.tolist(), patch.out, strict=True)
                ]
            elif run.raw:
                _copy(self._mapped(run.path), run.offsets[patch.chunks], patch)
            elif scratch:
                scratch.fill(patch)
            else:
                self._fill_from_cache(patch)
        run_all(lambda task: _decode_into(*task), direct, TIFF.MAXWORKERS)

    def _patches(
        self, planes: Array, spans: Sequence[range], out: Array, *, join_strips: bool
    ) -> Iterator[_Patch]:
        """Split a read into patches.

        In the scratch file a plane's strips follow each other, so `join_strips` treats them as one chunk.
        """
        rows, columns, samples = spans
        owners = np.searchsorted(self._firsts, planes, "right") - 1
        for start, stop in _stretches(owners):
            run = self._runs[owners[start]]
            chunks, depths = run.locate(planes[start:stop] - self._firsts[owners[start]])
            height = run.key.imagelength if join_strips and not run.key.is_tiled else run.shape[1]
            cuts = itertools.product(chunks_along(rows, height), chunks_along(columns, run.shape[2]))
            for (row, ys, out_ys), (column, xs, out_xs) in cuts:
                part = (ys, xs, slice(samples.start, samples.stop))
                number = row * run.counts[3] + column
                yield _Patch(run, chunks + number, depths, part, out[start:stop, out_ys, out_xs])

    def _fill_from_cache(self, patch: _Patch) -> None:
        run, chunks, depths, part, out = patch
        for chunk, depth, place in zip(chunks.tolist(), depths.tolist(), out, strict=True):
            place[...] = self._cache.get((run, chunk), partial(self._decode_and_count, run, chunk))[depth][
                part
            ]

    def _decode_and_count(self, run: PageRun, chunk: int) -> Array:
        """Decode a chunk, and count how often chunks are decoded again."""
        with self._lock:
            self._decodings += 1
            self._distinct += not self._seen[run][chunk]
            self._seen[run][chunk] = True
        return run.decode(chunk)

    def _scratch_if_due(self) -> "_DecodedOnDisk | None":
        """Return the scratch file, which is started once chunks keep being decoded again.

        A rotated window meets a chunk in each of many pages, which can be far more than the cache holds.
        """
        with self._lock:
            if self._may_spill and self._decodings > _MOST_DECODINGS * self._distinct:
                self._may_spill = False
                if shortage := scratch_shortage(sum(map(_decoded_bytes, self._seen))):
                    warn(
                        "memory",
                        f"{self._path} is decoded many times over, which is slow. {shortage}: "
                        "set TMPDIR to a larger disk, or raise --memory.",
                    )
                else:
                    self._scratch, self._cache = _DecodedOnDisk(list(self._seen)), ChunkCache(0)
            return self._scratch


class _DecodedOnDisk:
    """A scratch file with a place for every chunk. Each is decoded into it when it is first wanted."""

    def __init__(self, runs: Sequence[PageRun]) -> None:
        starts = list(itertools.accumulate(map(_decoded_bytes, runs), initial=0))
        self._starts = dict(zip(runs, starts, strict=False))
        self._held = {run: np.zeros(len(run.offsets), bool) for run in runs}
        self._coming, self._file = ChunkCache(0), ScratchFile(starts[-1])
        self._bytes = self._file.mapped()

    def fill(self, patch: _Patch) -> None:
        run, held = patch.run, self._held[patch.run]
        rows, height = patch.part[0], run.shape[1]
        wanted = patch.chunks[:, None] + np.arange(rows.start // height, -(-rows.stop // height))
        for chunk in wanted[~held[wanted]].tolist():
            if not held[chunk]:
                self._coming.get((run, chunk), partial(self._add, run, chunk))
        _copy(self._bytes, self._starts[run] + patch.chunks * run.chunk_bytes, patch)

    def _add(self, run: PageRun, chunk: int) -> Array:
        decoded = run.decode(chunk)
        if decoded.shape != run.shape:
            decoded = np.pad(decoded, [(0, gap) for gap in np.subtract(run.shape, decoded.shape)])
        self._file.write(raw_bytes(decoded, run.dtype), self._starts[run] + chunk * run.chunk_bytes)
        self._held[run][chunk] = True
        return decoded


def _decoded_bytes(run: PageRun) -> int:
    return len(run.offsets) * run.chunk_bytes


def _mapped(path: Path) -> Array:
    return guarded(np.memmap(path, np.uint8, "r"), path)


def _decode_into(run: PageRun, chunk: int, part: tuple[slice, ...], out: Array) -> None:
    out[...] = run.decode(chunk)[0][part]


def _stretches(values: Array) -> Iterator[tuple[int, int]]:
    """The start and stop of each stretch of equal values."""
    return itertools.pairwise([0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)])


def _copy(file: Array, offsets: Array, patch: _Patch) -> None:
    """Copy out of a mapped file whose chunks lie at `offsets`; evenly spaced planes make one array."""
    run, size = patch.run, patch.run.dtype.itemsize
    _, height, width, samples = run.shape
    strides = (width * samples * size, samples * size, size)
    offsets = offsets + patch.depths * (height * strides[0])
    steps = np.diff(offsets, append=offsets[-1])
    steps[-1] = steps[-2:][0]
    for start, stop in _stretches(steps):
        shape = (stop - start, patch.part[0].stop, width, samples)
        planes: Array = np.ndarray(shape, run.dtype, file, offsets[start], (steps[start], *strides))
        view, out = planes[:, *patch.part], patch.out[start:stop]
        for box in row_bands(view.shape[2::-1], _COPY_BYTES // view[0, 0].nbytes):
            copy_out(view[box.slices], out[box.slices])
