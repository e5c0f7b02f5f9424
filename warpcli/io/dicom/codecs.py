"""Decode a compressed DICOM frame with imagecodecs, whose decoders let other threads run."""

import struct
from collections.abc import Callable, Sequence
from typing import TypeAlias

import imagecodecs
import numpy as np

from warpcli.geometry.matrices import Array
from warpcli.io.dicom.pixels import Encoding, Extent

_Read: TypeAlias = Callable[[int, int], bytes]
"""Returns the bytes at an offset in a frame, and of a length."""

_RLE_HEADER, _BEST_RLE_RATIO = 64, 64
_START_OF_FRAME = (0xC0, 0xC1, 0xC2, 0xC3, 0xF7)
_END_OF_IMAGE = b"\xff\xd9"
_CODESTREAM = b"\xff\x4f\xff\x51"


def check(read: _Read, fragments: Sequence[Extent], encoding: Encoding) -> None:
    """Refuse a frame whose size is not the header's, before a decoder allocates for either."""
    if encoding.codec == "RLE":
        segments, *offsets = struct.unpack("<16I", read(0, _RLE_HEADER))
        ends = [*offsets[:segments], length := sum(length for _, length in fragments)]
        fits = segments == encoding.channels * encoding.stored.itemsize and ends == sorted(set(ends))
        fits = fits and ends[0] == _RLE_HEADER and encoding.frame_bytes <= _BEST_RLE_RATIO * length
    else:
        fits = (_jpeg2000_shape if encoding.codec == "JPEG 2000" else _jpeg_shape)(read) == encoding.shape
    if not fits:
        raise ValueError(f"its {encoding.codec} data is not of the size that its header says")


def _jpeg_shape(read: _Read) -> tuple[int, ...]:
    at = 2
    while (marker := read(at, 4))[0] == 0xFF:
        if marker[1] in _START_OF_FRAME:
            return struct.unpack(">HHB", read(at + 5, 5))
        at += 1 if marker[1] == 0xFF else 2 + int.from_bytes(marker[2:])
    return ()


def _jpeg2000_shape(read: _Read) -> tuple[int, ...]:
    at = 0
    # Against the standard, some files wrap the codestream in the boxes of a .jp2 file.
    while not (box := read(at, 8)).startswith(_CODESTREAM):
        at += 8 if box[4:] == b"jp2c" else max(8, int.from_bytes(box[:4]))
    right, bottom, left, top, channels = struct.unpack(">4I16xH", read(at + 8, 34))
    return bottom - top, right - left, channels


def decode(data: bytes, encoding: Encoding) -> Array:
    """Return `[y, x, channel]` samples of the header's type."""
    try:
        samples = _decoded(data, encoding)
    except (RuntimeError, ValueError, IndexError):
        samples = None
    if samples is None or samples.shape != encoding.shape or 8 * samples.itemsize < encoding.bits:
        raise ValueError(f"its {encoding.codec} data is cut short or damaged")
    return samples.astype(encoding.stored, copy=False)


def _decoded(data: bytes, encoding: Encoding) -> Array | None:
    if encoding.codec == "RLE":
        return _run_lengths(data, encoding)
    # The decoders would fill in what is missing.
    if _END_OF_IMAGE not in data[-16:]:
        return None
    if encoding.codec == "JPEG 2000":
        samples = imagecodecs.jpeg2k_decode(data, planar=False)
    elif encoding.codec == "JPEG-LS":
        samples = imagecodecs.jpegls_decode(data)
    elif encoding.channels == 1:
        samples = imagecodecs.jpeg_decode(data)
    else:
        model = "RGB" if encoding.model == "RGB" else "YCbCr"
        samples = imagecodecs.jpeg8_decode(data, colorspace=model, outcolorspace="RGB")
    return np.atleast_3d(samples)


def _run_lengths(data: bytes, encoding: Encoding) -> Array:
    """Each byte of each channel, the highest first, is a segment in PackBits."""
    segments, *offsets = struct.unpack_from("<16I", data)
    ends, pixels = [*offsets[1:segments], len(data)], encoding.rows * encoding.columns
    planes = np.empty((pixels, segments), np.uint8)
    for number, (start, end) in enumerate(zip(offsets, ends, strict=False)):
        # A segment is padded to an even length with a zero, which alone would be an unfinished run.
        plane = imagecodecs.packbits_decode(data[start:end])
        if not 0 <= len(plane) - pixels <= 1:
            raise ValueError
        planes[:, number] = np.frombuffer(plane, np.uint8, pixels)
    return planes.view(encoding.stored.newbyteorder(">")).reshape(encoding.shape)
