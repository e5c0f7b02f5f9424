"""Files that may be gzipped, read without a copy and compressed on many threads."""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal

from isal import isal_zlib

from warpcli.io.image import WriteOptions
from warpcli.io.parallel_deflate import BLOCK_BYTES, Bytes, deflate_block, deflated

# Deflate cannot do better than 258 bytes from two bits.
BEST_RATIO = 1032

# A block that compresses by a ratio between these is taken for labels. Beyond them it is all but empty.
_LABEL_MAP_RATIOS = 16, 400
# Deflate, with no name, time or system: the same image gives the same file.
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_ZLIB_HEADER = b"\x78\x01"


def is_gzipped(path: Path) -> bool:
    return path.name.lower().endswith((".gz", ".mgz"))


@contextmanager
def open_stream(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file's content. A gzip checksum is verified only by reading to the end."""
    with path.open("rb") as file:
        if is_gzipped(path):
            # The public `igzip.open` copies through a second buffer, which costs a third more on label maps.
            inflated: Any = isal_zlib._GzipReader(file, BLOCK_BYTES)
            with io.BufferedReader(inflated) as stream:
                yield stream
        else:
            yield file


def write_stream(path: Path, chunks: Iterable[Bytes], options: WriteOptions) -> None:
    """Write buffers, gzipped if the name says so. A buffer must not change once it has been yielded."""
    with path.open("wb") as file:
        if is_gzipped(path):
            write_deflated(file, chunks, options, "gzip")
        else:
            file.writelines(chunks)


def write_deflated(
    file: BinaryIO, chunks: Iterable[Bytes], options: WriteOptions, wrapper: Literal["gzip", "zlib"]
) -> None:
    gzip = wrapper == "gzip"
    add_up = isal_zlib.crc32 if gzip else isal_zlib.adler32
    checksum, size = add_up(b""), 0

    def summed() -> Iterator[Bytes]:
        nonlocal checksum, size
        for chunk in chunks:
            checksum, size = add_up(chunk, checksum), size + len(chunk)
            yield chunk

    file.write(_GZIP_HEADER if gzip else _ZLIB_HEADER)
    file.writelines(deflated(summed(), partial(_deflate, effort=options.compression), options.threads))
    file.write(struct.pack("<II", checksum, size & 0xFFFFFFFF) if gzip else struct.pack(">I", checksum))


def _deflate(block: Bytes, history: bytes, effort: int | None) -> bytes:
    if effort is not None:
        # isal cannot store (0), and its best is about as small as level 3 of zlib.
        return deflate_block(
            block, history, *((isal_zlib, min(effort, 2)) if 1 <= effort <= 3 else (zlib, effort))
        )
    quick = deflate_block(block, history, isal_zlib, 1)
    # On label maps isal's files are half as large again as zlib's, and there zlib is quick too.
    flat = _LABEL_MAP_RATIOS[0] < len(block) / len(quick) < _LABEL_MAP_RATIOS[1]
    return deflate_block(block, history, zlib, 6) if flat else quick
