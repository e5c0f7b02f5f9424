"""Decode a large PNG on two cores: isal inflates a band of rows while libpng unfilters the one before."""

import struct
from collections.abc import Iterable, Iterator
from functools import partial

import imagecodecs
import numpy as np
from isal import igzip_lib, isal_zlib

from warpcli.geometry.matrices import Array
from warpcli.io.library_logs import caught_log
from warpcli.io.parallel_deflate import LAST_BLOCK, Bytes
from warpcli.io.pictures.png_chunks import COLOUR_TYPES, HEADER_BYTES, ZLIB_HEADER, chunk, chunk_parts, header
from warpcli.runtime.threads import Background

BAND_BYTES = 1 << 20
_LONGEST_STORED_BLOCK = 65_535
_CHANNELS = {colour_type: channels for channels, colour_type in COLOUR_TYPES.items()}


def decode_in_bands(data: bytes) -> Array | None:
    """Return `[y, x, channel]`, or None for a file that is small, unusual or damaged."""
    width, height, bits, colour_type = struct.unpack_from(">IIBB", data, 16)
    channels = _CHANNELS.get(colour_type)
    if not channels or bits < 8 or data[:HEADER_BYTES] != header(width, height, bits, channels):
        return None
    line_bytes = 1 + width * channels * bits // 8
    if height * line_bytes < 4 * BAND_BYTES:
        return None
    try:
        before, pieces, after = _split(data)
        if b"tRNS" in before:
            return None
        # A row is filtered against the one above, which for the first is zeros.
        samples = np.empty((1 + height, width, channels), f"u{bits // 8}")
        samples[0] = 0
        rows = max(1, BAND_BYTES // line_bytes)
        bands = _inflated(pieces, [min(rows, height - top) * line_bytes for top in range(0, height, rows)])
        lines = next(bands)
        for top in range(0, height, rows):
            following = Background(partial(next, bands, b""))
            # libpng sees the other chunks once, to refuse what it would in the whole file.
            around = (b"", chunk(b"IEND", b"")) if top else (before, after)
            try:
                _unfilter(lines, samples[top : top + 1 + rows], *around)
            finally:
                lines = following.result()
    # isal's stubs call its error an instance.
    except (ValueError, EOFError, igzip_lib.IsalError, imagecodecs.PngError):  # type: ignore[misc]
        return None
    return samples[1:]


def _split(data: bytes) -> tuple[bytes, list[memoryview], bytes]:
    """Return the chunks before the pixels, each IDAT chunk from its name to its checksum, and the rest."""
    at, first, pieces = HEADER_BYTES, HEADER_BYTES, []
    while at < len(data):
        end = at + 12 + int.from_bytes(data[at : at + 4])
        if data[at + 4 : at + 8] == b"IDAT":
            pieces.append(memoryview(data)[at + 4 : end])
        elif pieces:
            break
        else:
            first = end
        at = end
    return data[HEADER_BYTES:first], pieces, data[at:]


def _inflated(pieces: Iterable[memoryview], sizes: Iterable[int]) -> Iterator[bytes]:
    """Yield that many bytes at a time, and raise unless they are the whole of a sound stream."""
    inflater, bodies = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB), map(_checked_body, pieces)

    def take(size: int) -> bytes:
        parts = []
        while size and not inflater.eof:
            if (body := next(bodies, None) if inflater.needs_input else b"") is None:
                raise ValueError("the stream is cut short")
            parts.append(inflater.decompress(body, size))
            size -= len(parts[-1])
        return b"".join(parts)

    for size in sizes:
        if len(lines := take(size)) < size:
            raise ValueError("rows are missing")
        yield lines
    if take(1) or next(bodies, None) is not None:
        raise ValueError("there is more than the rows")


def _checked_body(piece: memoryview) -> memoryview:
    if isal_zlib.crc32(piece[:-4]) != int.from_bytes(piece[-4:]):
        raise ValueError("a checksum is wrong")
    return piece[4:-4]


def _unfilter(lines: bytes, rows: Array, before: bytes, after: bytes) -> None:
    """Fill all `rows` but the first, which is known, by handing libpng them all as an uncompressed PNG."""
    height, width, channels = rows.shape
    known = b"\0" + rows[0].astype(rows.dtype.newbyteorder(">")).tobytes()
    pixels = chunk_parts(b"IDAT", _stored(known, lines))
    picture = b"".join((header(width, height, 8 * rows.itemsize, channels), before, *pixels, after))
    with caught_log("imagecodecs"):
        imagecodecs.png_decode(picture, out=rows if channels > 1 else rows[..., 0])


def _stored(*contents: bytes) -> list[Bytes]:
    """Return the parts of a zlib stream that is not compressed. zlib's own copies would add a third."""
    parts: list[Bytes] = [ZLIB_HEADER]
    checksum = 1
    for content in contents:
        checksum = isal_zlib.adler32(content, checksum)
        for start in range(0, len(content), _LONGEST_STORED_BLOCK):
            block = memoryview(content)[start : start + _LONGEST_STORED_BLOCK]
            parts += struct.pack("<xHH", len(block), len(block) ^ 0xFFFF), block
    return [*parts, LAST_BLOCK, struct.pack(">I", checksum)]
