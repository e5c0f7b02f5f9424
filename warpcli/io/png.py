"""PNG through libpng, which keeps 16-bit colour and is twice as fast as Pillow."""

import logging
import struct
import zlib
from pathlib import Path

import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io.raster import MM_PER_INCH

# The signature and IHDR, which always come first.
_HEADER_BYTES = 33
_RUN_LENGTHS, _FILTER_UP = 3, 32

# libpng remarks on sound files, such as every interlaced one; with no handler, Python prints that.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def depth_and_colour(path: Path) -> tuple[int, bool]:
    """Return the bits of a sample, and whether the picture has colour."""
    with path.open("rb") as file:
        bits, colour_type = file.read(_HEADER_BYTES)[24:26]
    return bits, bool(colour_type & 2)


def check_end(data: bytes) -> None:
    """Decoders stop at the last row, and miss a cut behind it."""
    if data.rfind(_chunk(b"IEND", b"")) < 0:
        raise ValueError("it is truncated")


def decode(data: bytes) -> Array:
    """Return colours as `[y, x]` or `[y, x, channel]`; a palette is applied, and a colour key is alpha."""
    import imagecodecs

    check_end(data)
    return imagecodecs.png_decode(data)


def encode(
    samples: Array, level: int | None, dpi: tuple[float, float] | None, profile: bytes | None
) -> list[bytes | memoryview]:
    """Return the pieces of the file that holds `[y, x, channel]`; no `level` is the fast default."""
    import imagecodecs

    # Flattened and back, since imagecodecs minds the stride even of an axis of one sample.
    samples = np.ascontiguousarray(samples).ravel().reshape(samples.shape)
    if level is None:
        data = imagecodecs.png_encode(samples, 1, strategy=_RUN_LENGTHS, filter=_FILTER_UP)
    else:
        data = imagecodecs.png_encode(samples, level)
    # imagecodecs writes neither chunk, and Pillow, which does, cannot write 16-bit colour.
    chunks = []
    if profile:
        chunks.append(_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile)))
    if dpi:
        per_metre = (round(dots * 1000 / MM_PER_INCH) for dots in dpi)
        chunks.append(_chunk(b"pHYs", struct.pack(">IIB", *per_metre, 1)))
    view = memoryview(data)
    return [view[:_HEADER_BYTES], *chunks, view[_HEADER_BYTES:]]


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
