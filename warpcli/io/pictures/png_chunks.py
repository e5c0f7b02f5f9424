"""The chunks that a PNG is made of."""

import struct
from collections.abc import Sequence

from isal import isal_zlib

from warpcli.io.parallel_deflate import Bytes

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# The signature and IHDR, which always come first.
HEADER_BYTES = 33
ZLIB_HEADER = b"\x78\x01"
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def chunk_parts(kind: bytes, body: Sequence[Bytes]) -> list[Bytes]:
    """Return a chunk in parts, without copying those of its body."""
    checksum = isal_zlib.crc32(kind)
    for part in body:
        checksum = isal_zlib.crc32(part, checksum)
    return [struct.pack(">I", sum(map(len, body))), kind, *body, struct.pack(">I", checksum)]


def chunk(kind: bytes, body: bytes) -> bytes:
    return b"".join(chunk_parts(kind, [body]))


def header(width: int, height: int, bits: int, channels: int) -> bytes:
    """Return the start of a file with no palette and no interlacing."""
    return SIGNATURE + chunk(
        b"IHDR", struct.pack(">II5B", width, height, bits, COLOUR_TYPES[channels], 0, 0, 0)
    )
