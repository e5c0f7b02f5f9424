"""Record which chunks of an unfinished store are written. The files cannot tell: zeros get no file."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from warpcli.io.zarr.chunk_writing import Chunks, Sizes
from warpcli.io.zarr.layout import Block, Chunk
from warpcli.runtime.context import warn_again
from warpcli.runtime.file_stamps import stamp


class Journal:
    """A line of JSON for each block, added once its chunks are written."""

    def __init__(self, path: Path, chunks: Chunks) -> None:
        self._path, self._layout = path, chunks.layout
        layout, levels = chunks.layout, range(len(chunks.layout.factors))
        self._finished = [
            np.zeros((layout.frames, layout.channels, *layout.chunk_counts(level)[::-1]), bool)
            for level in levels
        ]
        self.warnings: list[str] = []
        for sizes, warnings in self._entries():
            # A power cut may keep the line, and lose the end of a file.
            self._mark_finished(
                [(c, size) for c, size in sizes if (stamp(chunks.path(c)) or [0])[0] == size], warnings
            )

    def _entries(self) -> Iterator[tuple[Sizes, list[str]]]:
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in file:
                try:
                    sizes, warnings = json.loads(line)
                except ValueError:
                    continue
                yield [(Chunk(*chunk), size) for chunk, size in sizes], warnings

    def _mark_finished(self, sizes: Sizes, warnings: Sequence[str]) -> None:
        for chunk, _ in sizes:
            self._finished[chunk.level][chunk.frame, chunk.channel, chunk.z, chunk.y, chunk.x] = True
        for message in warnings:
            if message not in self.warnings:
                self.warnings.append(message)
                warn_again(message)

    def add(self, sizes: Sizes, warnings: Sequence[str]) -> None:
        """Record a written block, with the warnings that making it gave. A resumed job repeats those."""
        with self._path.open("a", encoding="ascii") as file:
            # The break comes first, since a kill may have cut the last line short.
            file.write("\n" + json.dumps([sizes, warnings], separators=(",", ":")))
        self._mark_finished(sizes, warnings)

    def left_of(self, block: Block) -> Block | None:
        """Return the block without its leading levels that are complete; None if all of them are."""
        for level in block.levels:
            if not self._finished[level][block.frame][..., *self._layout.chunks_in(level, block.box)].all():
                return block._replace(levels=range(level, block.levels.stop))
        return None
