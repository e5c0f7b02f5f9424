"""Decode fax strips and tiles (CCITT RLE, Group 3 and Group 4) with libtiff.

The decoder that tifffile calls loses step, with no error, below a row that has a run of no length.
"""

import struct

import imagecodecs
from tifffile import COMPRESSION, TiffPage

from warpcli.geometry.matrices import Array

FAX_COMPRESSIONS = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
_OPTIONS_TAGS: dict[int, int] = {COMPRESSION.CCITTFAX3: 292, COMPRESSION.CCITTFAX4: 293}
_HEADER_BYTES, _LONG = 8, 4


def decode_fax(data: bytes, page: TiffPage, height: int, width: int) -> Array:
    """Return the stored bits of one strip or tile of `page`, as `[y, x]`."""
    # libtiff reads only whole files, so the chunk becomes a TIFF of one strip.
    tags = {
        256: width,
        257: height,
        258: 1,  # BitsPerSample
        259: page.compression,
        262: 1,  # PhotometricInterpretation: black is zero, which leaves the bits as they are
        266: page.fillorder,
        273: _HEADER_BYTES,  # StripOffsets
        278: height,  # RowsPerStrip
        279: len(data),  # StripByteCounts
    }
    if options := _OPTIONS_TAGS.get(page.compression):
        tags[options] = page.tags.valueof(options, 0)
    entries = (struct.pack("<HHII", tag, _LONG, 1, value) for tag, value in tags.items())
    start = struct.pack("<4sI", b"II*\0", _HEADER_BYTES + len(data))
    file = b"".join([start, data, struct.pack("<H", len(tags)), *entries, bytes(4)])
    return imagecodecs.tiff_decode(file).reshape(height, width)
