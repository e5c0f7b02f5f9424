"""Rectangles of a TIFF's planes, from the chunks that they meet: mapped if plain, else decoded."""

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
from warpcli.io.image import row_bands
from warpcli.io.memory_maps import copied_out
from warpcli.io.scratch_files import ScratchFile, scratch_shortage
from warpcli.io.stored_values import raw_bytes
from warpcli.io.tiff.chunks import Run
from warpcli.runtime.context import warn
from warpcli.runtime.memory import Share, room_for
from warpcli.runtime.threads import run_all

# How often the average chunk may be decoded before a scratch file is the cheaper way.
_MOST_DECODINGS = 2
# Each mapping holds a descriptor, and an OME-TIFF may have a file for every plane.
_MAPPED_FILES = 32
_COPY_BYTES = 1 << 20


class _Column(NamedTuple):
    """The same part of one chunk in each of several planes."""

    run: Run
    chunks: Array
    depths: Array
    part: tuple[slice, slice, slice]
    out: Array


class Planes:
    """A plane is a page, or one of a page's separate samples or depths. They are numbered as stored."""

    def __init__(self, path: Path, runs: Sequence[Run]) -> None:
        self._path, self._runs = path, runs
        self._firsts = np.cumsum([0, *(run.planes for run in runs)])
        self._mapped = lru_cache(_MAPPED_FILES)(_mapped)
        self._cache, self._lock = ChunkCache(room_for(Share.INPUT_CHUNKS)), threading.Lock()
        self._seen = {run: np.zeros(len(run.offsets), bool) for run in runs if not run.plain}
        self._decodings = self._distinct = 0
        self._scratch: _Scratch | None = None
        self._may_spill = True
        self.largest_chunk = max((run.chunk_bytes for run in self._seen), default=0)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def fill(self, planes: Array, spans: Sequence[range], out: Array, *, once: bool) -> None:
        """Fill `[plane, y, x, sample]` from rising `planes`. `once` says that no chunk is wanted again."""
        direct, scratch = [], None if once else self._scratch_if_due()
        for column in self._columns(planes, spans, out, join_strips=scratch is not None):
            run = column.run
            # A tile is read sooner than it is mapped and released.
            if once and run.shape[0] == 1 and not run.whole_planes:
                direct += [
                    (run, chunk, column.part, place)
                    for chunk, place in zip(column.chunks.tolist(), column.out, strict=True)
                ]
            elif run.plain:
                _copy(self._mapped(run.path), run.offsets[column.chunks], column)
            elif scratch:
                scratch.fill(column)
            else:
                self._fill_from_cache(column)
        run_all(lambda task: _decode_into(*task), direct, TIFF.MAXWORKERS)

    def _columns(
        self, planes: Array, spans: Sequence[range], out: Array, *, join_strips: bool
    ) -> Iterator[_Column]:
        """In the scratch file a plane's strips follow each other, so the first can stand for them all."""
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
                yield _Column(run, chunks + number, depths, part, out[start:stop, out_ys, out_xs])

    def _fill_from_cache(self, column: _Column) -> None:
        run, chunks, depths, part, out = column
        for chunk, depth, place in zip(chunks.tolist(), depths.tolist(), out, strict=True):
            place[...] = self._cache.get((run, chunk), partial(self._counted, run, chunk))[depth][part]

    def _counted(self, run: Run, chunk: int) -> Array:
        with self._lock:
            self._decodings += 1
            self._distinct += not self._seen[run][chunk]
            self._seen[run][chunk] = True
        return run.decode(chunk)

    def _scratch_if_due(self) -> "_Scratch | None":
        """A turned window meets a chunk in each of many pages, which can be far more than the cache holds."""
        with self._lock:
            if self._may_spill and self._decodings > _MOST_DECODINGS * self._distinct:
                self._may_spill = False
                if shortage := scratch_shortage(sum(map(_decoded_bytes, self._seen))):
                    warn(
                        f"{self._path} is decoded many times over, which is slow. {shortage}: "
                        "set TMPDIR to a larger disk, or raise --memory."
                    )
                else:
                    self._scratch, self._cache = _Scratch(list(self._seen)), ChunkCache(0)
            return self._scratch


class _Scratch:
    """Chunks that were decoded when first wanted, in a file that has no name and so cannot be left behind."""

    def __init__(self, runs: Sequence[Run]) -> None:
        starts = list(itertools.accumulate(map(_decoded_bytes, runs), initial=0))
        self._starts = dict(zip(runs, starts, strict=False))
        self._held = {run: np.zeros(len(run.offsets), bool) for run in runs}
        self._coming, self._file = ChunkCache(0), ScratchFile(starts[-1])
        self._bytes = self._file.mapped()

    def fill(self, column: _Column) -> None:
        run, held = column.run, self._held[column.run]
        rows, height = column.part[0], run.shape[1]
        wanted = column.chunks[:, None] + np.arange(rows.start // height, -(-rows.stop // height))
        for chunk in wanted[~held[wanted]].tolist():
            if not held[chunk]:
                self._coming.get((run, chunk), partial(self._add, run, chunk))
        _copy(self._bytes, self._starts[run] + column.chunks * run.chunk_bytes, column)

    def _add(self, run: Run, chunk: int) -> Array:
        decoded = run.decode(chunk)
        if decoded.shape != run.shape:
            decoded = np.pad(decoded, [(0, gap) for gap in np.subtract(run.shape, decoded.shape)])
        self._file.write(raw_bytes(decoded, run.dtype), self._starts[run] + chunk * run.chunk_bytes)
        self._held[run][chunk] = True
        return decoded


def _decoded_bytes(run: Run) -> int:
    return len(run.offsets) * run.chunk_bytes


def _mapped(path: Path) -> Array:
    return np.asarray(np.memmap(path, np.uint8, "r"))


def _decode_into(run: Run, chunk: int, part: tuple[slice, ...], out: Array) -> None:
    out[...] = run.decode(chunk)[0][part]


def _stretches(values: Array) -> Iterator[tuple[int, int]]:
    """The start and stop of each stretch of equal values."""
    return itertools.pairwise([0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)])


def _copy(file: Array, offsets: Array, column: _Column) -> None:
    """Copy out of a mapped file whose chunks lie at `offsets`; evenly spaced planes make one array."""
    run, size = column.run, column.run.dtype.itemsize
    _, height, width, samples = run.shape
    strides = (width * samples * size, samples * size, size)
    offsets = offsets + column.depths * (height * strides[0])
    steps = np.diff(offsets, append=offsets[-1])
    steps[-1] = steps[-2:][0]
    for start, stop in _stretches(steps):
        shape = (stop - start, column.part[0].stop, width, samples)
        planes: Array = np.ndarray(shape, run.dtype, file, offsets[start], (steps[start], *strides))
        view, out = planes[:, *column.part], column.out[start:stop]
        for box in row_bands(view.shape[2::-1], _COPY_BYTES // view[0, 0].nbytes):
            out[box.slices] = copied_out(view[box.slices])
