"""The quick decoders of PNG and JPEG. A command starts its input's while it imports the rest of itself."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

import PIL.Image

from warpcli.geometry.matrices import Array
from warpcli.io.pictures import jpeg, png
from warpcli.io.pictures.pillow_files import START_BYTES, open_picture
from warpcli.runtime.input_watch import file_state
from warpcli.runtime.memory import Share, room_for
from warpcli.runtime.threads import Background

Decoder: TypeAlias = Callable[[bytes], Array | None]
"""From a file's bytes to its colours. Pillow reads, or refuses, a file for which this gives None."""

# Four channels of 16 bits.
_MOST_PIXEL_BYTES = 8

_started: dict[Path, tuple[object, Background[Array | None]]] = {}


def decoder_for(picture: PIL.Image.Image) -> Decoder | None:
    if picture.format == "PNG":
        return png.decode
    return jpeg.decode if picture.format == "JPEG" and picture.mode != "CMYK" else None


def start_decoding(path: Path) -> None:
    """Start on a picture that fits the budget. Whatever is wrong with it is for its reader to report."""
    _started.clear()
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        # A pipe can be read only once.
        if not path.is_file():
            return
        state = file_state(os.fspath(path))
        with path.open("rb") as file:
            picture = open_picture(file, file.read(START_BYTES))
        fits = picture.width * picture.height * _MOST_PIXEL_BYTES <= room_for(Share.HEAD_START)
        # Of a palette picture, the job may want the indices.
        if fits and picture.mode != "P" and (decoder := decoder_for(picture)):
            _started[path] = state, Background(lambda: decoder(path.read_bytes()))


def decode(path: Path, file: BinaryIO, decoder: Decoder) -> Array | None:
    """Decode an open file, unless that was started and the file has not changed since."""
    state, work = _started.pop(path, (None, None))
    if work and state == file_state(os.fspath(path)):
        return work.result()
    return decoder(file.read())
