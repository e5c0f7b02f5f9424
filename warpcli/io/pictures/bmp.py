"""BMPs whose channels lie where bit masks say. Pillow reads few such layouts, and writes no alpha."""

import struct
from typing import BinaryIO

import numpy as np
from PIL.ImageFile import ImageFile

from warpcli.geometry.matrices import Array

_BITFIELDS, _ALPHA_BITFIELDS = 3, 6
_INCHES_A_METRE = 1 / 0.0254
_BGRA = (0xFF0000, 0xFF00, 0xFF, 0xFF000000)
# It also takes the 16-bit ones with an alpha mask, and drops the alpha.
_PILLOW_READS = (_BGRA, (*_BGRA[:3], 0), (0xF800, 0x7E0, 0x1F, 0), (0x7C00, 0x3E0, 0x1F, 0), (0, 0, 0, 0))
# The file's header, and the bitmap's as far as the masks of red, green, blue and alpha.
_HEADER = struct.Struct("<2sI4xIIiiHHIIii8x4I")
_FILE_HEADER_BYTES, _V4_BYTES = 14, 108


class MaskedBmp(ImageFile):
    """Gives the header as Pillow's pictures do, and the pixels through `samples`."""

    format = "BMP"

    def _open(self) -> None:
        """Raise `SyntaxError` for a file that is left to Pillow."""
        assert self.fp is not None
        fields = _HEADER.unpack(self.fp.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        _, _, self._start, header, width, height, _, self._bits, compression, _, x, y, *masks = fields
        if header < 40 or header == 64 or self._bits not in (16, 32):
            raise SyntaxError
        if compression == _BITFIELDS and header < 56:
            masks[3] = 0
        if compression != _ALPHA_BITFIELDS and (compression != _BITFIELDS or tuple(masks) in _PILLOW_READS):
            raise SyntaxError
        self._masks = masks if masks[3] else masks[:3]
        for mask in self._masks:
            if (
                not mask
                or mask >> self._bits
                or mask // (mask & -mask) not in (1, 3, 7, 15, 31, 63, 127, 255)
            ):
                raise ValueError(f"its mask {mask:#x} is not a run of 1 to 8 bits")
        self._size, self._mode = (width, abs(height)), "RGBA" if masks[3] else "RGB"
        self._bottom_up = height > 0
        self.info["dpi"] = (x / _INCHES_A_METRE, y / _INCHES_A_METRE)

    def samples(self, file: BinaryIO) -> Array:
        """Return `[y, x, channel]`, each channel stretched over 0 to 255."""
        (width, height), row_bytes = self.size, (self.width * self._bits + 31) // 32 * 4
        file.seek(self._start)
        if len(data := file.read(height * row_bytes)) < height * row_bytes:
            raise ValueError("it is truncated")
        words = np.frombuffer(data, f"<u{self._bits // 8}").reshape(height, -1)[:, :width]
        samples = np.empty((height, width, len(self._masks)), np.uint8)
        rows = samples[::-1] if self._bottom_up else samples
        for channel, mask in enumerate(self._masks):
            lowest = mask & -mask
            levels = np.rint(np.linspace(0, 255, mask // lowest + 1)).astype(np.uint8)
            rows[..., channel] = levels[((words & mask) // lowest).astype(np.uint8)]
        return samples


def encode_with_alpha(samples: Array, dpi: tuple[float, float] | None) -> memoryview:
    """Return a 32-bit BMP with a V4 header, of `[y, x, channel]` that is grey or RGB with alpha last."""
    height, width, channels = samples.shape
    start, size = _FILE_HEADER_BYTES + _V4_BYTES, 4 * width * height
    x, y = (round(dots * _INCHES_A_METRE) for dots in dpi or (0, 0))
    file = np.zeros(start + size, np.uint8)
    fields = (b"BM", file.size, start, _V4_BYTES, width, height, 1, 32, _BITFIELDS, size, x, y, *_BGRA)
    # The colour space is sRGB, spelled backwards.
    header = _HEADER.pack(*fields) + b"BGRs"
    file[: len(header)] = list(header)
    pixels = file[start:].reshape(height, width, 4)[::-1]
    pixels[..., :3], pixels[..., 3] = samples[..., channels - 2 :: -1], samples[..., -1]
    return file.data
