"""Files that may be gzipped, read without a copy and compressed on many threads."""

import io
import struct
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from isal import isal_zlib

from warpcli.io.image import SLAB_BYTES, WriteOptions

Chunk: TypeAlias = bytes | memoryview

# Deflate cannot do better than 258 bytes from two bits.
BEST_RATIO = 1032

_BLOCK_BYTES = 1 << 18
_WINDOW_BYTES = 1 << 15
# Deflate, with no name, time or system: the same image gives the same file.
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_LAST_BLOCK = b"\x03\x00"


def is_gzipped(path: Path) -> bool:
    return path.name.lower().endswith((".gz", ".mgz"))


@contextmanager
def open_stream(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file's content. A gzip checksum is verified only by reading to the end."""
    with path.open("rb") as file:
        if is_gzipped(path):
            # `igzip.open` wraps this reader too, but its `readinto` goes through a second buffer.
            inflated: Any = isal_zlib._GzipReader(file, _BLOCK_BYTES)
            with io.BufferedReader(inflated) as stream:
                yield stream
        else:
            yield file


def read_to_end(stream: io.BufferedReader) -> None:
    while stream.read(_BLOCK_BYTES):
        pass


def write_stream(path: Path, chunks: Iterable[Chunk], options: WriteOptions) -> None:
    """Write chunks, gzipped if the name says so. A chunk must not change once it has been yielded."""
    with path.open("wb") as file:
        if is_gzipped(path):
            _write_gzip(file, chunks, options)
        else:
            file.writelines(chunks)


def _write_gzip(file: BinaryIO, chunks: Iterable[Chunk], options: WriteOptions) -> None:
    """Write one gzip member from blocks that are deflated apart, as pigz does."""
    effort = 1 if options.compression is None else options.compression
    # Room for a slab or two, so that the caller can go on to make the next.
    backlog = max(2 * SLAB_BYTES // _BLOCK_BYTES, 2 * options.threads)
    pending: deque[Future[bytes]] = deque()
    checksum, size, history = 0, 0, b""
    pool = ThreadPoolExecutor(options.threads, "warpcli-gzip")
    try:
        file.write(_GZIP_HEADER)
        for chunk in chunks:
            for start in range(0, len(chunk), _BLOCK_BYTES):
                block = chunk[start : start + _BLOCK_BYTES]
                checksum, size = isal_zlib.crc32(block, checksum), size + len(block)
                pending.append(pool.submit(_deflate, block, history, effort))
                history = bytes(block[-_WINDOW_BYTES:])
                while pending and (len(pending) > backlog or pending[0].done()):
                    file.write(pending.popleft().result())
        file.writelines(block.result() for block in pending)
        file.write(_LAST_BLOCK + struct.pack("<II", checksum, size & 0xFFFFFFFF))
    finally:
        pool.shutdown(cancel_futures=True)


def _deflate(block: Chunk, history: bytes, effort: int) -> bytes:
    """Deflate a block that follows `history`, ending on a byte boundary so that blocks can be joined."""
    # isal cannot store (0), and its best is about as small as level 3 of zlib.
    library: Any = isal_zlib if 1 <= effort <= 3 else zlib
    level = min(effort, 2) if library is isal_zlib else effort
    compressor = library.compressobj(level, zlib.DEFLATED, -zlib.MAX_WBITS, zdict=history)
    deflated: bytes = compressor.compress(block) + compressor.flush(library.Z_SYNC_FLUSH)
    return deflated
