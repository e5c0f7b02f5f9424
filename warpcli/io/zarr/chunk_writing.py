"""Write the arrays of an output store, one file to a chunk, and read them back to make coarser levels."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from warpcli.geometry.grid import Box, Shape, as_shape
from warpcli.geometry.matrices import Array
from warpcli.io.stored_values import raw_bytes
from warpcli.io.zarr import pyramid
from warpcli.io.zarr.layout import Block, Chunk, Layout, divided
from warpcli.runtime.threads import run_all

Sizes = list[tuple[Chunk, int]]
"""The bytes in each chunk's file. One that is all zero has no file, and 0 bytes."""


# Zarr's own writes take twice the CPU time, and do not give the sizes that the journal checks on resuming.
@dataclass(frozen=True)
class Chunks:
    """The chunk files of the store at `root`. With `labels`, coarser levels take votes and not averages."""

    root: Path
    layout: Layout
    axes: tuple[str, ...]
    compression: int | None
    labels: bool
    alpha: bool

    def _along_axes(self, frame: int, channel: int, place: Shape) -> list[int]:
        numbers = dict(zip("tcxyz", (frame, channel, *place), strict=True))
        return [numbers[axis] for axis in self.axes]

    @property
    def _stored_type(self) -> np.dtype[Any]:
        return self.layout.dtype.newbyteorder("<")

    @property
    def _codec(self) -> tuple[str, int]:
        return ("lz4", 5) if self.compression is None else ("zstd", self.compression)

    def metadata(self, level: int) -> dict[str, Any]:
        layout, (name, effort) = self.layout, self._codec
        blosc = {"cname": name, "clevel": effort, "shuffle": "shuffle", "typesize": layout.dtype.itemsize}
        codecs: list[Any] = [{"name": "bytes", "configuration": {"endian": "little"}}]
        codecs += [{"name": "blosc", "configuration": blosc | {"blocksize": 0}}] * (effort > 0)
        chunk_shape = self._along_axes(1, 1, layout.chunk_shape(level))
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self._along_axes(layout.frames, layout.channels, layout.level_shape(level)),
            "data_type": layout.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": 0,
            "codecs": codecs,
            "attributes": {},
            "dimension_names": self.axes,
        }

    def path(self, chunk: Chunk) -> Path:
        indices = self._along_axes(chunk.frame, chunk.channel, (chunk.x, chunk.y, chunk.z))
        return self.root / "/".join(map(str, (chunk.level, "c", *indices)))

    def _chunk_at(self, level: int, frame: int, channel: int, start: Shape) -> Chunk:
        return Chunk(level, frame, channel, *divided(start, self.layout.chunk))

    def _save(self, chunk: Chunk, samples: Array) -> int:
        shape, (name, effort) = self.layout.chunk_shape(chunk.level)[::-1], self._codec
        if samples.shape != shape:
            samples = np.pad(samples, [(0, n - held) for n, held in zip(shape, samples.shape, strict=True)])
        data: Any = raw_bytes(samples, self._stored_type)
        if not np.frombuffer(data, np.uint8).max():
            return 0
        if effort:
            data = imagecodecs.blosc_encode(
                data, effort, compressor=name, shuffle=1, typesize=samples.itemsize, numthreads=1
            )
        # Beside the store, in a folder that a later run takes away from the workers of a killed one.
        draft, path = self.root.with_name(os.urandom(8).hex()), self.path(chunk)
        draft.write_bytes(data)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(path)
        return len(data)

    def _load(self, chunk: Chunk) -> Array:
        shape = self.layout.chunk_shape(chunk.level)[::-1]
        try:
            data: Any = self.path(chunk).read_bytes()
        except FileNotFoundError:
            return np.zeros(shape, self.layout.dtype)
        data = imagecodecs.blosc_decode(data, numthreads=1) if self._codec[1] else data
        return np.frombuffer(data, self._stored_type).reshape(shape)

    def read(self, frame: int, box: Box, level: int = 0) -> Array:
        """`box` starts where a chunk does."""
        out = np.empty((*box.shape[::-1], self.layout.channels), self.layout.dtype)
        for tile in box.tiles(self.layout.chunk):
            for channel in range(self.layout.channels):
                samples = self._load(self._chunk_at(level, frame, channel, tile.start))
                out[..., channel][tile.within(box).slices] = samples[tile.within(tile).slices]
        return out

    def read_source(self, block: Block) -> Array:
        """The samples from which a block that does not start at level 0 is made."""
        return self.read(block.frame, self.layout.box_in(block.source, block.box), block.source)

    def _coarser(self, samples: Array, step: Shape, threads: int) -> Array:
        shape = divided(as_shape(samples.shape[2::-1]), step)
        out = np.empty((*shape[::-1], samples.shape[-1]), samples.dtype)

        def fill(tile: Box) -> None:
            spans = zip(tile.slices, step[::-1], strict=True)
            part = samples[tuple(slice(span.start * by, span.stop * by) for span, by in spans)]
            out[tile.slices] = (
                pyramid.commonest(part, step) if self.labels else pyramid.averaged(part, step, self.alpha)
            )

        run_all(fill, list(Box((0, 0, 0), shape).tiles(self.layout.chunk)), threads)
        return out

    def _save_level(self, block: Block, level: int, samples: Array, threads: int) -> Sizes:
        box, sizes = self.layout.box_in(level, block.box), Sizes()

        def save(tile: Box) -> None:
            for channel in range(self.layout.channels):
                chunk = self._chunk_at(level, block.frame, channel, tile.start)
                sizes.append((chunk, self._save(chunk, samples[..., channel][tile.within(box).slices])))

        run_all(save, list(box.tiles(self.layout.chunk)), threads)
        return sizes

    def write(self, block: Block, samples: Array, threads: int) -> Sizes:
        """Write a block's chunks, given its samples on the grid of `block.source`."""
        sizes = []
        for level in block.levels:
            if level:
                samples = self._coarser(samples, self.layout.step(level), threads)
            sizes += self._save_level(block, level, samples, threads)
        return sizes
