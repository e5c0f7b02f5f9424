"""PNG, JPEG, WebP, BMP and GIF. A file is read as what it holds, whichever of these it is named."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array
from warpcli.io import raster
from warpcli.io.image import Image, Meaning, ReadOptions
from warpcli.io.pictures import png
from warpcli.io.read_errors import reading

# The limit that applies is the machine's memory.
PIL.Image.MAX_IMAGE_PIXELS = None

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_BAND = 32
_ORIENTATION, _X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT = 274, 282, 283, 296


@dataclass(frozen=True)
class _Pixels:
    """How to decode a file, and what that gives before it is turned upright."""

    path: Path
    format: str | None
    stored_mode: str
    size: tuple[int, int]
    channels: int
    dtype: type[np.uint8] | type[np.uint16]
    indexed: bool
    orientation: int

    def decode(self) -> Array:
        width, height = self.size
        pixel_bytes = self.channels * np.dtype(self.dtype).itemsize
        by_libpng = self.format == "PNG" and not self.indexed
        if not by_libpng:
            # Pillow holds its own copy, with four bytes to a colour, and exports through a third.
            pixel_bytes = 2 * pixel_bytes + (4 if self.channels > 1 else 1)
        raster.require_room(self.path, self.size, width * height * pixel_bytes)
        with reading(self.path, "a picture"):
            samples = png.decode(self.path.read_bytes()) if by_libpng else self._decode_by_pillow()
            samples = samples.reshape(1, 1, height, width, self.channels)
        return raster.upright(samples, self.orientation)

    def _decode_by_pillow(self) -> Array:
        mode = "P" if self.indexed else _MODES[self.channels]
        if self.format in ("JPEG", "MPO"):
            return self._decode_jpeg(mode)
        import imageio.v3 as iio

        if self.format == "PNG":
            # Decoding alone stops at the last row, and reads no checksum.
            with PIL.Image.open(self.path, formats=["PNG"]) as picture:
                picture.verify()
            png.check_end(self.path.read_bytes())
        # Without its trailer, a GIF may be what is left of an animation.
        if self.format == "GIF" and not self.path.read_bytes().rstrip(b"\0\r\n").endswith(b"\0;"):
            raise ValueError("it is truncated")
        # imageio reads some names as addresses or as members of an archive, so it gets the open file.
        with self.path.open("rb") as file:
            # Naming the stored mode costs a copy, but without a mode imageio applies a palette.
            wanted = None if mode == self.stored_mode != "P" else mode
            return iio.imread(file, plugin="pillow", index=0, mode=wanted, writeable_output=False)

    def _decode_jpeg(self, mode: str) -> Array:
        """In bands: imageio's loading of every plugin and two whole copies would cost as much as decoding."""
        width, height = self.size
        samples = np.empty((height, width, self.channels), np.uint8)
        with _open(self.path) as picture:
            for top in range(0, height, _BAND):
                band = picture.crop((0, top, width, min(top + _BAND, height)))
                band = band if band.mode == mode else band.convert(mode)
                samples[top : top + _BAND] = np.asarray(band).reshape(-1, width, self.channels)
        return samples


def read(path: Path, options: ReadOptions) -> Image:
    # imageio's metadata would decode a whole PNG, and leaves a palette's repeated colours out.
    with reading(path, "a picture"), _open(path) as picture:
        _refuse_animation(path, picture)
        if picture.format == "BMP" and picture.mode in ("1", "L"):
            _check_grey_bmp(path, picture.mode)
        # PNG's own `getexif` decodes the pixels to look behind them.
        exif = PIL.Image.Image.getexif(picture)
        orientation = exif.get(_ORIENTATION, 1)
        palette = _palette(picture) if options.keep_indices and picture.mode == "P" else None
        from_palette = picture.mode == "P" and palette is None
        channels, dtype = (1, np.uint8) if palette is not None else _layout(path, picture)
        pixels = _Pixels(
            path,
            picture.format,
            picture.mode,
            picture.size,
            channels,
            dtype,
            palette is not None,
            orientation,
        )
        dpi = raster.stated_dpi(_resolution(picture, exif), orientation)
        profile = picture.info.get("icc_profile") or None
        if picture.mode == "CMYK":
            raster.without_ink_profile(path, profile)
            profile = None
        # ITK heeds the resolution in a JPEG's JFIF header, but not EXIF's, PNG's or BMP's.
        spacing = [raster.MM_PER_INCH / dots for dots in dpi] if dpi and _has_jfif_dpi(picture) else None
    return Image(
        name=str(path),
        grid=Grid.of_samples(raster.upright_pair(*pixels.size, orientation), spacing),
        dtype=np.dtype(dtype),
        reader=raster.DecodeOnceReader(pixels.decode),
        axes="yx" if channels == 1 else "yxc",
        channels=channels,
        meaning=Meaning(
            alpha=channels in (2, 4), palette=palette, from_palette=from_palette, icc_profile=profile, dpi=dpi
        ),
    )


def _open(path: Path) -> PIL.Image.Image:
    try:
        return PIL.Image.open(path, formats=_FORMATS)
    except PIL.UnidentifiedImageError as error:
        raise ValueError("it has no sound PNG, JPEG, WebP, BMP or GIF header") from error


def _refuse_animation(path: Path, picture: PIL.Image.Image) -> None:
    # The second picture of a camera's JPEG (MPO) is a preview or a depth map.
    if picture.format != "MPO" and (frames := getattr(picture, "n_frames", 1)) > 1:
        raise InputError(
            f"{path} is an animation of {frames} frames, and a picture has one.",
            hint="Save its frames as separate pictures or as a TIFF stack, and warp those.",
        )


def _check_grey_bmp(path: Path, mode: str) -> None:
    """Pillow takes the depth of a grey BMP from its palette, and scrambles one that has another."""
    with path.open("rb") as file:
        header = file.read(30)
    # OS/2's header, of 12 bytes, has narrower sizes before the depth.
    bits = header[24 if header[14] == 12 else 28]
    if bits != (1 if mode == "1" else 8):
        raise InputError(
            f"{path} is a BMP of {bits} bits with a short grey palette, which warpcli does not read.",
            hint="Save it as a PNG.",
        )


def _layout(path: Path, picture: PIL.Image.Image) -> tuple[int, type[np.uint8] | type[np.uint16]]:
    """Return the number and type of the channels that hold the picture's colours and opacity."""
    if picture.format == "PNG":
        # Pillow's mode hides 16 bits, and calls 16-bit grey with alpha RGBA.
        bits, coloured = png.depth_and_colour(path)
    else:
        bits, coloured = 8, picture.mode not in ("1", "L", "LA")
    alpha = picture.mode in ("LA", "RGBA") or "transparency" in picture.info
    return (3 if coloured else 1) + alpha, np.uint16 if bits == 16 else np.uint8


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
    if picture.format in ("JPEG", "MPO") and not _has_jfif_dpi(picture):
        # Here Pillow gives x for y too, and makes up 72 where EXIF is silent.
        scale = {2: 1.0, 3: 2.54}.get(exif.get(_RESOLUTION_UNIT, 2), 0.0)
        x, y = (exif.get(tag, 0) for tag in (_X_RESOLUTION, _Y_RESOLUTION))
        return (0, 0) if isinstance(x, tuple) or isinstance(y, tuple) else (x * scale, y * scale)
    x, y = picture.info.get("dpi", (0, 0))
    return x, y
