"""Decode and encode a JPEG's pixels with libjpeg-turbo. Pillow would hold a larger copy of them all."""

import itertools
import struct
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import imagecodecs
import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io.image import Image, Meaning, WriteOptions, row_bands

_START, _END = b"\xff\xd8", b"\xff\xd9"
_RESTARTS = [bytes((0xFF, 0xD0 + number)) for number in range(8)]
_FRAME, _SCAN, _RESTART_INTERVAL, _JFIF, _PROFILE = 0xC0, 0xDA, 0xDD, 0xE0, 0xE2
_LONGEST_SEGMENT = 65_535
_PROFILE_PART = _LONGEST_SEGMENT - 16
_BLOCK_SIDE = 8
# About a millisecond of work, and enough for one row of blocks of the widest picture.
_BLOCKS_IN_A_BAND = 1 << 13


def decode(data: bytes) -> Array | None:
    """Return a grey or three-channel picture as `[y, x]` or `[y, x, channel]`.

    None means that the file is damaged or has no end marker. Its pixels may still be whole.
    """
    # libjpeg makes up whatever is missing, but fails at a second start marker. So the data is followed by
    # more of those than a segment can hide, and only a file that has lost its end is read as far as them.
    try:
        return imagecodecs.jpeg8_decode(data + _START * (_LONGEST_SEGMENT // 2 + 2))
    except imagecodecs.Jpeg8Error:
        return None


def encode(image: Image, meaning: Meaning, options: WriteOptions) -> Iterator[bytes]:
    """Yield the pieces of the file.

    A restart marker resets all that a decoder remembers. So each band of rows is encoded as a picture of its
    own, and their scans are joined by such markers: the pixels are those that one pass would give.
    """
    width, height, _ = image.grid.shape
    across = -(-width // _BLOCK_SIDE)
    down = _BLOCKS_IN_A_BAND // across
    bands = _encoded_bands(image, down * _BLOCK_SIDE, options)
    segments, scan = _parts(next(bands))
    yield _START
    yield from _metadata(meaning)
    for kind, body in segments:
        if kind == _SCAN and height > down * _BLOCK_SIDE:
            yield _segment(_RESTART_INTERVAL, struct.pack(">H", across * down))
        if kind == _FRAME:
            yield _segment(kind, body[:1] + struct.pack(">H", height) + body[3:])
        elif kind != _JFIF:
            yield _segment(kind, body)
    yield scan
    for band, restart in zip(bands, itertools.cycle(_RESTARTS)):
        yield from (restart, _parts(band)[1])
    yield _END


def _encoded_bands(image: Image, rows: int, options: WriteOptions) -> Iterator[bytes]:
    """Yield a JPEG of each band of `rows`. One slab's bands are encoded while the next slab is made."""
    encode_band = partial(imagecodecs.jpeg8_encode, level=options.quality, subsampling="444", optimize=False)
    slab_rows = rows * max(1, image.slab_bytes // (rows * image.grid.shape[0] * image.channels))
    earlier: Iterable[bytes] = ()
    with ThreadPoolExecutor(options.threads, "warpcli-jpeg") as pool:
        for box in row_bands(image.grid.shape, slab_rows):
            slab = image.read(0, box)[0]
            # Flattened and back, since imagecodecs minds the stride even of an axis of one sample.
            bands = (
                band.ravel().reshape(band.shape) for band in np.split(slab, range(rows, len(slab), rows))
            )
            later = map(bytes, pool.map(encode_band, bands))
            yield from earlier
            earlier = later
        yield from earlier


def _parts(picture: bytes) -> tuple[list[tuple[int, bytes]], bytes]:
    """Split what libjpeg wrote into the kind and body of each segment, and the coded data of its one scan."""
    segments, at, kind = [], len(_START), 0
    while kind != _SCAN:
        kind, size = struct.unpack_from(">xBH", picture, at)
        segments.append((kind, picture[at + 4 : at + 2 + size]))
        at += 2 + size
    return segments, picture[at : -len(_END)]


def _metadata(meaning: Meaning) -> Iterator[bytes]:
    """Yield the segments of the resolution and the ICC profile, which imagecodecs does not write."""
    # Without a unit, the two numbers give only a pixel's shape.
    unit, density = (1, map(round, meaning.dpi)) if meaning.dpi else (0, (1, 1))
    yield _segment(_JFIF, b"JFIF\0\1\1" + struct.pack(">BHH2x", unit, *density))
    profile = meaning.icc_profile or b""
    starts = range(0, len(profile), _PROFILE_PART)
    for number, start in enumerate(starts, 1):
        part = profile[start : start + _PROFILE_PART]
        yield _segment(_PROFILE, b"ICC_PROFILE\0" + bytes((number, len(starts))) + part)


def _segment(kind: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, kind, len(body) + 2) + body
