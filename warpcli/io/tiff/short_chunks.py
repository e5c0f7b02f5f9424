"""Find a strip or tile that ends too soon, where its codec would make up the rest with no error."""

from collections.abc import Callable

import numpy as np
from tifffile import COMPRESSION, TiffPage

from warpcli.geometry.matrices import Array
from warpcli.io.tiff.fax import FAX_COMPRESSIONS

_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_JPEG_XR = (COMPRESSION.JPEGXR, COMPRESSION.JPEGXR_NDPI)
_END_OF_JPEG = b"\xff\xd9"
# Short runs, and between them the start of a Group 3 row in either fill order. Two kinds, since the rest
# of a last row can come out of one just as libtiff fills it in.
_FAX_TAILS = tuple((runs * 32 + b"\0\0\x81") * 4 for runs in (b"\xff", b"\x7e"))
_JPEG_TAIL = b"\xdb\x6d\xb6\x99" * 32


def decoded_whole(decode: Callable[[bytes], Array], data: bytes, page: TiffPage) -> Array:
    """Decode a chunk, and raise if its samples depend on what follows its bytes."""
    samples = decode(data)
    for longer in _continued(data, page):
        if not np.array_equal(samples, decode(longer), equal_nan=samples.dtype.kind == "f"):
            raise ValueError("its bytes end before its last row does")
    return samples


def _continued(data: bytes, page: TiffPage) -> list[bytes]:
    """The chunk with other bytes behind it; nothing if its codec finds a short one by itself."""
    if page.compression in FAX_COMPRESSIONS:
        return [data + tail for tail in _FAX_TAILS]
    # A slide's tiles that share a header are pieces of one JPEG, and have no end of their own.
    if page.compression in _JPEG and not page.jpegheader and _END_OF_JPEG not in data[-64:]:
        # Half a marker would make another one of the tail.
        return [data.rstrip(b"\xff") + _JPEG_TAIL]
    return [data + _JPEG_TAIL] if page.compression in _JPEG_XR else []
