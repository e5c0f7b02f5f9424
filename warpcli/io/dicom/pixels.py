"""Find a DICOM file's frames, check them against what its header claims, and read one."""

import re
import struct
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.dicom.headers import CONVERT, Header, unreadable
from warpcli.io.read_errors import reading
from warpcli.runtime.lazy_module import LazyModule

_codecs = LazyModule("warpcli.io.dicom.codecs")

Extent: TypeAlias = tuple[int, int]
"""An offset in the file, and a length."""

_SYNTAX = "1.2.840.10008.1.2"
_CODEC_OF = {
    **dict.fromkeys(("", _SYNTAX, f"{_SYNTAX}.1", f"{_SYNTAX}.2"), ""),
    **{f"{_SYNTAX}.4.{n}": "JPEG" for n in (50, 51, 57, 70)},
    **{f"{_SYNTAX}.4.{n}": "JPEG-LS" for n in (80, 81)},
    **{f"{_SYNTAX}.4.{n}": "JPEG 2000" for n in (90, 91, 201, 202, 203)},
    f"{_SYNTAX}.5": "RLE",
}
# The colour models that come out as RGB, since the codec converts them.
_AS_RGB = {"JPEG": ("YBR_FULL", "YBR_FULL_422"), "JPEG 2000": ("YBR_RCT", "YBR_ICT")}
_MODELS = re.compile(r"PALETTE COLOR|YBR_(FULL|PARTIAL|RCT|ICT)(_42[02])?")
# By the element's number in group 7FE0: Float Pixel Data, Double Float Pixel Data and Pixel Data.
_FLOAT_BITS = {0x08: 32, 0x09: 64, 0x10: 0}
_UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM, _END_OF_ITEMS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_FRAME_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")


class Encoding(NamedTuple):
    """How each frame of a file is stored."""

    rows: int
    columns: int
    channels: int
    stored: np.dtype[Any]
    bits: int
    """How many of a sample's bits hold its value. The others may hold anything, such as an overlay."""
    high_bit: int
    model: str
    planar: bool
    codec: str

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rows, self.columns, self.channels

    @property
    def frame_bytes(self) -> int:
        return self.rows * self.columns * self.channels * self.stored.itemsize


class Frame(NamedTuple):
    header: Header
    encoding: Encoding
    extents: list[Extent]

    def read(self, rows: slice) -> Array:
        """Return these rows of the stored values, as `[y, x, channel]`."""
        encoding, path = self.encoding, self.header.path
        with reading(path, "DICOM"), path.open("rb") as file:
            if encoding.codec:
                samples = _codecs.decode(b"".join(_read(file, *part) for part in self.extents), encoding)[
                    rows
                ]
            elif encoding.planar:
                planes = np.frombuffer(_read(file, *self.extents[0]), encoding.stored)
                samples = planes.reshape(-1, encoding.rows, encoding.columns).transpose(1, 2, 0)[rows]
            else:
                row_bytes = encoding.frame_bytes // encoding.rows
                start, length = rows.start * row_bytes, (rows.stop - rows.start) * row_bytes
                band = np.frombuffer(_read(file, self.extents[0][0] + start, length), encoding.stored)
                samples = band.reshape(-1, *encoding.shape[1:])
        if not (spare := 8 * encoding.stored.itemsize - encoding.bits):
            return np.asarray(samples)
        # Up and down again, which also spreads the sign.
        values: Array = samples << (8 * encoding.stored.itemsize - 1 - encoding.high_bit)
        values >>= spare
        return values


def _read(file: BinaryIO, offset: int, length: int) -> bytes:
    file.seek(offset)
    if len(data := file.read(length)) < length:
        raise ValueError("it is cut short")
    return data


def has_pixels(header: Header) -> bool:
    return header.end < header.size or header.has("Rows")


def find_frames(header: Header) -> list[Frame]:
    """Refuse a file that holds less, or more, than its header says. No frame is decoded."""
    path, order = header.path, "<" if header.order == "little" else ">"
    with reading(path, "DICOM"), path.open("rb") as file:
        file.seek(header.end)
        start = file.read(12).ljust(12, b"\0")
        group, element, kind = struct.unpack_from(f"{order}HH4s", start)
        if group != 0x7FE0 or element not in _FLOAT_BITS:
            raise ValueError("it has no pixels")
        # Read as a length, each of these would be odd, which no length is.
        named = kind in (b"OB\0\0", b"OW\0\0", b"OF\0\0", b"OD\0\0", b"UN\0\0")
        (length,), offset = struct.unpack_from(f"{order}I", start, 4 + 4 * named), header.end + 8 + 4 * named
        encoding, count = _encoding(header, _FLOAT_BITS[element]), header.whole("NumberOfFrames", 1)
        if order == ">" and kind == b"OW\0\0" and encoding.stored.itemsize != 2:
            raise InputError(f"{path} is big-endian DICOM with samples that are not 16 bits.", CONVERT)
        if count < 1 or bool(encoding.codec) != (length == _UNDEFINED_LENGTH):
            raise ValueError("its pixels are not stored as its header says")
        if encoding.codec:
            extents = _compressed_frames(file, offset, header.size, count)
            for parts in extents:
                _codecs.check(lambda at, n, first=parts[0][0]: _read(file, first + at, n), parts, encoding)
            return [Frame(header, encoding, parts) for parts in extents]
        each = encoding.frame_bytes
        if offset + count * each > header.size:
            raise ValueError(f"it holds {header.size - offset} bytes of pixels, not {count * each}")
        if not 0 <= length - count * each <= count * each % 2:
            raise ValueError(f"it has {length} bytes of pixels, where its header says {count * each}")
        return [Frame(header, encoding, [(offset + n * each, each)]) for n in range(count)]


def _encoding(header: Header, float_bits: int) -> Encoding:
    path, model = header.path, header.text("PhotometricInterpretation")
    if (codec := _CODEC_OF.get(header.syntax)) is None:
        raise InputError(f"{path} has a transfer syntax that warpcli does not read.", CONVERT)
    channels = 1 if model in ("MONOCHROME1", "MONOCHROME2") else 3
    if channels == 3 and model not in ("RGB", *_AS_RGB.get(codec, ())):
        which = f"the colour model {model}" if _MODELS.fullmatch(model) else "an unknown colour model"
        raise InputError(f"{path} has {which}, which warpcli does not read.", CONVERT)
    rows, columns, allocated = map(header.whole, ("Rows", "Columns", "BitsAllocated"))
    if allocated not in ((float_bits,) if float_bits else (8, 16, 32)):
        raise InputError(f"{path} has samples of {allocated} bits, which warpcli does not read.", CONVERT)
    bits = float_bits or header.whole("BitsStored")
    # A codec gives the value itself, wherever it lay before.
    high_bit = bits - 1 if codec or float_bits else header.whole("HighBit", bits - 1)
    signed, planar = 0 if float_bits else header.whole("PixelRepresentation"), 0
    if channels > 1 and not codec:
        planar = header.whole("PlanarConfiguration", 0)
    fits = 0 < bits <= high_bit + 1 <= allocated and max(signed, planar) <= 1
    if not (rows and columns and fits and channels == header.whole("SamplesPerPixel", 1)):
        raise unreadable(path, "what it says of its pixels does not add up")
    kind = "f" if float_bits else "ui"[signed]
    stored = np.dtype(f"{'<' if header.order == 'little' else '>'}{kind}{allocated // 8}")
    return Encoding(rows, columns, channels, stored, bits, high_bit, model, bool(planar), codec)


def _compressed_frames(file: BinaryIO, offset: int, size: int, count: int) -> list[list[Extent]]:
    """Return the fragments of each frame. The table of offsets before them is optional, so it is not used."""
    items = []
    while (item := _read(file, offset, 8))[:4] != _END_OF_ITEMS:
        length = int.from_bytes(item[4:], "little")
        if item[:4] != _ITEM or offset + 8 + length > size:
            raise ValueError("its compressed pixels are cut short or damaged")
        items.append((offset + 8, length))
        offset += 8 + length
    frames: list[list[Extent]] = []
    for at, length in items[1:]:
        if (
            not frames
            or len(items) == count + 1
            or (count > 1 and _read(file, at, 8).startswith(_FRAME_STARTS))
        ):
            frames.append([])
        frames[-1].append((at, length))
    if len(frames) != count:
        raise ValueError(f"it holds {len(frames)} frames, where its header says {count}")
    return frames
