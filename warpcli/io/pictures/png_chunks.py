"""The chunks that a PNG is made of."""

import struct

from isal import isal_zlib

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# The signature and IHDR, which always come first.
HEADER_BYTES = 33
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def chunk(kind: bytes, body: bytes) -> bytes:
    checksum = isal_zlib.crc32(body, isal_zlib.crc32(kind))
    return b"".join((struct.pack(">I", len(body)), kind, body, struct.pack(">I", checksum)))


def header(width: int, height: int, bits: int, channels: int) -> bytes:
    """Return the start of a file with no palette and no interlacing."""
    return SIGNATURE + chunk(
        b"IHDR", struct.pack(">II5B", width, height, bits, COLOUR_TYPES[channels], 0, 0, 0)
    )
