"""Open a PNG, JPEG, WebP, BMP or GIF file as an image. Its content decides the format, not its name."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import PIL.Image

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid
from warpcli.geometry.matrices import Array
from warpcli.io.chunk_cache import ChunkCache
from warpcli.io.extras import Extras
from warpcli.io.image import Image, Meaning, ReadOptions
from warpcli.io.picture_metadata import stated_dpi, upright, upright_pair, warn_of_cmyk_profile
from warpcli.io.pictures import png
from warpcli.io.pictures.bmp import MaskedBmp
from warpcli.io.pictures.decoders import Decoder, decode, decoder_for
from warpcli.io.pictures.pillow_files import START_BYTES, open_picture
from warpcli.io.read_errors import reading, require_memory_to_decode
from warpcli.io.units import MM_PER

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_ORIENTATION, _X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT = 274, 282, 283, 296


@dataclass(frozen=True)
class _PictureReader:
    """Decodes the whole file once, on the first thread that wants any of it. `size` is as stored."""

    path: Path
    format: str | None
    size: tuple[int, int]
    channels: int
    dtype: np.dtype[Any]
    indexed: bool
    orientation: int
    decoder: Decoder | None
    _decoded: ChunkCache = field(default_factory=lambda: ChunkCache(0))

    def read(self, frame: int, box: Box) -> Array:
        block: Array = self._decoded.get("all", self._decode)[frame][box.slices]
        return block

    def _decode(self) -> Array:
        width, height = self.size
        with reading(self.path, "a picture"), self.path.open("rb") as file:
            pixel_bytes = self.channels * self.dtype.itemsize
            self._require_memory(pixel_bytes)
            if (samples := decode(self.path, file, self.decoder) if self.decoder else None) is None:
                # Pillow holds its own copy, with four bytes to a colour, and exports through a third.
                self._require_memory(2 * pixel_bytes + (4 if self.channels > 1 else 1))
                samples = self._decode_by_pillow(file)
            samples = samples.reshape(1, 1, height, width, self.channels)
        return upright(samples, self.orientation)

    def _require_memory(self, pixel_bytes: int) -> None:
        require_memory_to_decode(self.path, self.size, math.prod(self.size) * pixel_bytes)

    def _decode_by_pillow(self, file: BinaryIO) -> Array:
        file.seek(0)
        start, mode = file.read(START_BYTES), "P" if self.indexed else _MODES[self.channels]
        if self.format == "PNG":
            # Decoding alone stops at the last row, and reads no checksum.
            open_picture(file, start).verify()
            png.check_end(self.path.read_bytes())
        # Without its trailer, a GIF may be what is left of an animation.
        if self.format == "GIF" and not self.path.read_bytes().rstrip(b"\0\r\n").endswith(b"\0;"):
            raise ValueError("it is truncated")
        picture = open_picture(file, start)
        if isinstance(picture, MaskedBmp):
            return picture.samples(file)
        return np.asarray(picture if picture.mode == mode else picture.convert(mode))


def read(path: Path, options: ReadOptions) -> Image:
    with reading(path, "a picture"), path.open("rb") as file:
        start = file.read(START_BYTES)
        picture = open_picture(file, start)
        if (frames := getattr(picture, "n_frames", 1)) > 1:
            raise InputError(
                f"{path} is an animation of {frames} frames, and a picture has one.",
                hint="Save its frames as separate pictures or as a TIFF stack, and warp those.",
            )
        if picture.format == "BMP" and picture.mode in ("1", "L"):
            _check_grey_bmp(path, start, picture.mode)
        # PNG's own `getexif` decodes the pixels to look behind them.
        exif = PIL.Image.Image.getexif(picture)
        orientation = exif.get(_ORIENTATION, 1)
        palette = _palette(picture) if options.keep_indices and picture.mode == "P" else None
        indexed = palette is not None
        from_palette = picture.mode == "P" and not indexed
        channels, dtype = (1, np.dtype(np.uint8)) if indexed else _channels_and_type(picture, start)
        dpi = stated_dpi(_resolution(picture, exif), orientation)
        profile = picture.info.get("icc_profile") or None
        if picture.mode == "CMYK":
            warn_of_cmyk_profile(path, profile)
            profile = None
        extras = png.read_extras(file, bool(profile)) if picture.format == "PNG" else Extras()
        # ITK heeds the resolution in a JPEG's JFIF header, but not EXIF's, PNG's or BMP's.
        spacing = [MM_PER["inch"] / dots for dots in dpi] if dpi and _has_jfif_dpi(picture) else None
        if scale := png.stated_scale(extras):
            # ITK keeps its spacing there, as it stands, though the chunk says metres.
            spacing = list(upright_pair(*scale, orientation))
    decoder = None if indexed else decoder_for(picture)
    grid = Grid.of_samples(upright_pair(*picture.size, orientation), spacing)
    if orientation in range(2, 9):
        grid = replace(grid, placed_by=f"the EXIF orientation of {path}")
    return Image(
        name=str(path),
        grid=grid,
        dtype=dtype,
        reader=_PictureReader(
            path, picture.format, picture.size, channels, dtype, indexed, orientation, decoder
        ),
        axes="yx" if channels == 1 else "yxc",
        channels=channels,
        meaning=Meaning(
            alpha=channels in (2, 4),
            palette=palette,
            from_palette=from_palette,
            icc_profile=profile,
            dpi=dpi,
            extras=extras,
        ),
    )


def _check_grey_bmp(path: Path, start: bytes, mode: str) -> None:
    """Pillow takes the depth of a grey BMP from its palette, and scrambles one that has another."""
    # OS/2's header, of 12 bytes, has narrower sizes before the depth.
    bits = start[24 if start[14] == 12 else 28]
    if bits != (1 if mode == "1" else 8):
        raise InputError(
            f"{path} is a BMP of {bits} bits with a short grey palette, which warpcli does not read.",
            hint="Save it as a PNG.",
        )


def _channels_and_type(picture: PIL.Image.Image, start: bytes) -> tuple[int, np.dtype[Any]]:
    """Return the number and type of the channels that hold the picture's colours and opacity."""
    if picture.format == "PNG":
        # Pillow's mode hides 16 bits, and calls 16-bit grey with alpha RGBA.
        bits, coloured = png.depth_and_colour(start)
    else:
        bits, coloured = 8, picture.mode not in ("1", "L", "LA")
    alpha = picture.mode in ("LA", "RGBA") or "transparency" in picture.info
    return (3 if coloured else 1) + alpha, np.dtype(np.uint16 if bits == 16 else np.uint8)


def _palette(picture: PIL.Image.Image) -> Array:
    """Return the `(N, 4)` RGBA table of a palette picture."""
    if picture.palette is None:
        raise ValueError("its palette is missing")
    # Asking the picture itself would decode its pixels.
    swatch = PIL.Image.new("P", (1, 1))
    layout, entries = picture.palette.getdata()
    swatch.putpalette(entries, layout)
    palette = np.array(swatch.getpalette("RGBA"), np.uint8).reshape(-1, 4)
    transparency = picture.info.get("transparency", b"")
    if isinstance(transparency, int):
        # A GIF's transparent index may lie beyond its colours.
        palette = np.pad(palette, ((0, max(0, transparency + 1 - len(palette))), (0, 0)))
        palette[transparency, 3] = 0
    else:
        palette[: len(transparency), 3] = list(transparency[: len(palette)])
    return palette


def _has_jfif_dpi(picture: PIL.Image.Image) -> bool:
    return picture.info.get("jfif_unit") in (1, 2)


def _resolution(picture: PIL.Image.Image, exif: PIL.Image.Exif) -> tuple[float, float]:
    """Return the dots per inch along the stored x and y, or zeros."""
    if picture.format == "JPEG" and not _has_jfif_dpi(picture):
        # Here Pillow gives x for y too, and makes up 72 where EXIF is silent.
        scale = {2: 1.0, 3: 2.54}.get(exif.get(_RESOLUTION_UNIT, 2), 0.0)
        x, y = (exif.get(tag, 0) for tag in (_X_RESOLUTION, _Y_RESOLUTION))
        return (0, 0) if isinstance(x, tuple) or isinstance(y, tuple) else (x * scale, y * scale)
    x, y = picture.info.get("dpi", (0, 0))
    return x, y
