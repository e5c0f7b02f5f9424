"""Open a picture with Pillow, however many pixels it has: the limit that applies is the machine's memory.

`PIL.Image.open` refuses large pictures, by a guard that the whole process shares. Its plugins mostly do not.
"""

import struct
import threading
from contextlib import suppress
from importlib import import_module
from typing import BinaryIO

import PIL.Image

from warpcli.io.pictures.bmp import MaskedBmp

START_BYTES = 30
_PLUGINS = {b"\x89PNG": "Png", b"\xff\xd8\xff": "Jpeg", b"BM": "Bmp", b"GIF8": "Gif", b"RIFF": "WebP"}
_guard_lock = threading.Lock()


def open_picture(file: BinaryIO, start: bytes) -> PIL.Image.Image:
    """Read the header of an open file, whose first bytes are `start`. The pixels are decoded when used."""
    plugin = next((name for signature, name in _PLUGINS.items() if start.startswith(signature)), None)
    if plugin == "Bmp":
        with suppress(SyntaxError):
            file.seek(0)
            return MaskedBmp(file)
    # A plugin's `SyntaxError` says that the header is not of its format.
    with suppress(SyntaxError, struct.error):
        if plugin:
            return _open_unguarded(file, start, plugin)
    raise ValueError("it has no sound PNG, JPEG, WebP, BMP or GIF header")


def _open_unguarded(file: BinaryIO, start: bytes, plugin: str) -> PIL.Image.Image:
    """The GIF and WebP plugins check the guard too, so it is lifted while they read a header beyond it."""
    picture_class = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")

    def opened() -> PIL.Image.Image:
        file.seek(0)
        picture: PIL.Image.Image = picture_class(file)
        # Counting a GIF's frames checks the guard again, but only the first time.
        getattr(picture, "n_frames", 1)
        return picture

    with _guard_lock:
        guard = PIL.Image.MAX_IMAGE_PIXELS
        # Up to twice the guard, the GIF plugin warns and does not raise.
        width, height = struct.unpack_from("<HH", start, 6) if plugin == "Gif" else (0, 0)
        if guard is None or width * height <= guard:
            with suppress(PIL.Image.DecompressionBombError):
                return opened()
        try:
            PIL.Image.MAX_IMAGE_PIXELS = None
            return opened()
        finally:
            PIL.Image.MAX_IMAGE_PIXELS = guard
