"""Read and write PNG without Pillow, which loses 16-bit colour."""

import itertools
import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

import imagecodecs
import numpy as np
from isal import isal_zlib

from warpcli.geometry.matrices import Array
from warpcli.io.extras import Extras
from warpcli.io.image import Image, Meaning, WriteOptions
from warpcli.io.library_logs import caught_log
from warpcli.io.parallel_deflate import Bytes, deflated
from warpcli.io.pictures.png_bands import decode_in_bands
from warpcli.io.pictures.png_chunks import HEADER_BYTES, ZLIB_HEADER, chunk, header
from warpcli.io.units import MM_PER

_FILTER_UP = 2
# The chunks that say which colours the numbers stand for, and what each holds for sRGB.
_SRGB = {
    b"gAMA": (45455,),
    b"cHRM": (31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000),
    b"cICP": (0x010D0001,),
    b"sRGB": (),
}


def depth_and_colour(start: bytes) -> tuple[int, bool]:
    """Return the bits of a sample, and whether the picture has colour, from the file's first bytes."""
    return start[24], bool(start[25] & 2)


def stated_scale(extras: Extras) -> tuple[float, float] | None:
    """Return a pixel's width and height from the sCAL chunk, if libpng would accept it."""
    body = extras.verbatim.get("png scale", b"")
    with suppress(ValueError):
        x, y = map(float, body[1:].split(b"\0"))
        return (x, y) if body[0] in (1, 2) and 0 < x < math.inf and 0 < y < math.inf else None
    return None


def read_extras(file: BinaryIO, has_profile: bool) -> Extras:
    """Find the chunks that say which colours the numbers stand for, and how large a pixel is."""
    found, scale, at = {}, b"", HEADER_BYTES
    while file.seek(at) and len(start := file.read(8)) == 8 and (kind := start[4:]) != b"IDAT":
        size = int.from_bytes(start[:4])
        if kind in _SRGB and size <= 32:
            found[kind] = file.read(size)
        elif kind == b"sCAL" and size <= 256:
            scale = file.read(size)
        at += size + 12

    def differs(kind: bytes) -> bool:
        body = found.get(kind, b"")
        numbers = [int.from_bytes(body[i : i + 4]) for i in range(0, len(body), 4)]
        # Programs round sRGB's numbers in their own ways, down to a gamma of 0.45.
        slack = {b"cICP": 0, b"gAMA": 500}.get(kind, 100)
        return any(abs(a - b) > slack for a, b in zip(numbers, _SRGB[kind], strict=False))

    overruled = has_profile or b"sRGB" in found
    gamma = differs(b"cICP") or (not overruled and (differs(b"gAMA") or differs(b"cHRM")))
    chunks = b"".join(itertools.starmap(chunk, found.items()))
    return Extras(gamma=gamma, verbatim={"png": chunks, "png scale": scale})


def with_carried_chunks(pieces: Iterable[Bytes], extras: Extras, spacing: Array) -> Iterator[Bytes]:
    """Put the input's chunks behind the header, which the first piece holds. sCAL gets the new `spacing`."""
    chunks = extras.verbatim.get("png", b"")
    if stated_scale(extras):
        chunks += chunk(b"sCAL", extras.verbatim["png scale"][:1] + b"%.12g\0%.12g" % tuple(spacing[:2]))
    rest = iter(pieces)
    first = next(rest)
    yield from (first[:HEADER_BYTES], chunks, first[HEADER_BYTES:])
    yield from rest


def check_end(data: bytes) -> None:
    """Raise if the closing chunk is missing. Decoders stop at the last row, and would not notice."""
    if data.rfind(chunk(b"IEND", b"")) < 0:
        raise ValueError("it is truncated")


def decode(data: bytes) -> Array:
    """Return colours as `[y, x]` or `[y, x, channel]`; a palette is applied, and a colour key is alpha."""
    check_end(data)
    if (samples := decode_in_bands(data)) is not None:
        return samples
    # libpng remarks on sound files, such as every interlaced one, and Python would print that.
    with caught_log("imagecodecs"):
        return imagecodecs.png_decode(data)


def encode(image: Image, meaning: Meaning, options: WriteOptions) -> Iterator[Bytes]:
    """Yield the pieces of the file."""
    if options.compression is None:
        width, height, _ = image.grid.shape
        yield header(width, height, 8 * image.dtype.itemsize, image.channels)
        body: Iterable[Bytes] = _fast_pixel_chunks(image, options.threads)
    else:
        samples = image.read()[0]
        # Flattened and back, since imagecodecs minds the stride even of an axis of one sample.
        data = memoryview(imagecodecs.png_encode(samples.ravel().reshape(samples.shape), options.compression))
        yield data[:HEADER_BYTES]
        body = [data[HEADER_BYTES:]]
    # imagecodecs writes neither chunk, and Pillow, which does, cannot write 16-bit colour.
    if meaning.icc_profile:
        yield chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(meaning.icc_profile))
    if meaning.dpi:
        per_metre = (round(dots * 1000 / MM_PER["inch"]) for dots in meaning.dpi)
        yield chunk(b"pHYs", struct.pack(">IIB", *per_metre, 1))
    yield from body


def _fast_pixel_chunks(image: Image, threads: int) -> Iterator[bytes]:
    """Yield the IDAT and IEND chunks, with the "up" filter, compressed on every core as the rows are made."""
    checksum = 1

    def filtered() -> Iterator[Bytes]:
        nonlocal checksum
        above: Array | int = 0
        for band in image.slabs():
            samples = np.ascontiguousarray(band, image.dtype.newbyteorder(">"))
            rows = samples.reshape(band.shape[1], -1).view(np.uint8)
            lines = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
            lines[:, 0], lines[0, 1:], above = _FILTER_UP, rows[0] - above, rows[-1]
            np.subtract(rows[1:], rows[:-1], out=lines[1:, 1:])
            checksum = isal_zlib.adler32(lines.data, checksum)
            yield lines.reshape(-1).data

    pieces = deflated(filtered(), _deflate, threads)
    yield from (chunk(b"IDAT", piece) for piece in itertools.chain([ZLIB_HEADER], pieces))
    yield chunk(b"IDAT", struct.pack(">I", checksum)) + chunk(b"IEND", b"")


def _deflate(block: Bytes, history: bytes) -> bytes:
    """In a photograph, a distant match costs more bits than it saves. So this looks only 512 bytes back."""
    compressor = isal_zlib.compressobj(2, zlib.DEFLATED, -9)
    return compressor.compress(block) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
