"""Compress one deflate stream in blocks on many threads, as pigz does."""

import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias

from warpcli.io.image import SLAB_BYTES

Bytes: TypeAlias = bytes | memoryview

BLOCK_BYTES = 1 << 18
_WINDOW_BYTES = 1 << 15
LAST_BLOCK = b"\x03\x00"


def deflate_block(block: Bytes, history: bytes, library: Any, level: int) -> bytes:
    """Deflate a block that follows `history`, ending on a byte boundary so that blocks can be joined."""
    compressor = library.compressobj(level, zlib.DEFLATED, -zlib.MAX_WBITS, zdict=history)
    deflated: bytes = compressor.compress(block) + compressor.flush(library.Z_SYNC_FLUSH)
    return deflated


def deflated(
    chunks: Iterable[Bytes], deflate: Callable[[Bytes, bytes], bytes], threads: int
) -> Iterator[bytes]:
    """Yield the compressed stream in pieces. A buffer must not change once it has been handed over."""
    # Room for a slab or two, so that the caller can go on to make the next.
    backlog = max(2 * SLAB_BYTES // BLOCK_BYTES, 2 * threads)
    pending: deque[Future[bytes]] = deque()
    history, pool = b"", ThreadPoolExecutor(threads, "warpcli-deflate")
    try:
        for chunk in chunks:
            for start in range(0, len(chunk), BLOCK_BYTES):
                block = chunk[start : start + BLOCK_BYTES]
                pending.append(pool.submit(deflate, block, history))
                history = bytes(block[-_WINDOW_BYTES:])
                while pending and (len(pending) > backlog or pending[0].done()):
                    yield pending.popleft().result()
        yield from (piece.result() for piece in pending)
        yield LAST_BLOCK
    finally:
        pool.shutdown(cancel_futures=True)
