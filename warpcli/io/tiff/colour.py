"""From a TIFF's stored samples to grey or RGB as displayed, with straight alpha last."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.image import row_bands
from warpcli.io.picture_metadata import warn_of_cmyk_profile
from warpcli.io.stored_values import part_type
from warpcli.io.tiff.colour_maps import table_of
from warpcli.io.tiff.imagej import value_line

_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_COLOURED = (PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED)
_BAND_PIXELS = 1 << 16


@dataclass(frozen=True)
class Colour:
    """The steps that convert a TIFF's stored samples, and the type and channels that they give."""

    stored_type: np.dtype[Any]
    dtype: np.dtype[Any]
    channels: int
    alpha: bool = False
    palette: Array | None = None
    profile: bytes | None = None
    steps: tuple[Callable[[Array], Array], ...] = ()
    """Each takes and returns `[..., channel]`."""

    @property
    def working_bytes(self) -> int:
        """What a pixel takes on top of its stored samples."""
        return self.channels * self.dtype.itemsize if self.steps else 0

    def then(self, step: Callable[[Array], Array], **changes: Any) -> "Colour":
        """Return this conversion with one more step, whose effect on the other fields is `changes`."""
        return replace(self, steps=(*self.steps, step), **changes)

    def convert(self, stored: Array) -> Array:
        """Convert `[z, y, x, channel]` a few rows at a time, which bounds the temporaries."""
        if not self.steps:
            return stored
        result = np.empty((*stored.shape[:-1], self.channels), self.dtype)
        for box in row_bands(stored.shape[2::-1], _BAND_PIXELS // stored.shape[2]):
            band = stored[box.slices]
            for step in self.steps:
                band = step(band)
            result[box.slices] = band
        return result


def read_colour(
    path: Path, page: TiffPage, channels: int, keep_indices: bool, imagej: Mapping[str, Any] | None
) -> Colour:
    """Work out a page's conversion. `channels` counts a hyperstack's planes and a page's samples.

    `imagej` has the entries of an ImageJ file.
    """

    def refusal(what: str) -> InputError:
        return InputError(
            f"{path} is a TIFF with {what}, which warpcli does not read.",
            hint="Save it as a plain grey or RGB TIFF, with any alpha as its last channel.",
        )

    if page.dtype is None:
        raise refusal(f"{page.bitspersample}-bit samples of an unusual format")
    stored = page.dtype.newbyteorder("=")
    # The three widths of RGB565 come as a tuple; tifffile widens them to 8 bits.
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8
    model = _model(page)
    extras = page.extrasamples
    if any(extra in _ALPHAS for extra in extras[:-1]):
        raise refusal("more channels behind its alpha")
    # OpenCV writes RGBA without saying what the fourth sample is.
    alpha = extras[-1] in _ALPHAS if extras else model == PHOTOMETRIC.RGB and page.samplesperpixel == 4
    colour = Colour(stored, stored, channels, alpha, profile=page.iccprofile or None)

    if stored.kind == "c":
        if channels > 1:
            raise refusal("several complex channels")
        return colour.then(_parts, dtype=part_type(stored), channels=2)
    if imagej and page.samplesperpixel == 1 and bits >= 8:
        if (line := value_line(imagej, page)) not in (None, (1, 0)):
            # This is how ImageJ stores signed 16 bits.
            real = np.dtype(np.int16 if line == (1, -32768) else np.float32)
            return colour.then(partial(_calibrate, line=line, dtype=real), dtype=real)
        # To ImageJ a palette, or white as zero, only says how the values are shown.
        if model == PHOTOMETRIC.MINISWHITE or (model == PHOTOMETRIC.PALETTE and not keep_indices):
            model = PHOTOMETRIC.MINISBLACK
    if model == PHOTOMETRIC.PALETTE:
        if page.samplesperpixel > 1 or page.colormap is None or stored.kind not in "bu":
            raise refusal("a palette that is missing, or that is not for one unsigned channel")
        # In a hyperstack the table is only how ImageJ tints the first channel.
        return colour if channels > 1 else _with_palette(colour, page.colormap, keep_indices)

    if bits < 8 and stored.kind in "bu":
        colour = colour.then(partial(_widen, bits=bits), dtype=np.dtype(np.uint8))
    elif stored.kind == "u" and bits < 8 * stored.itemsize and (alpha or model in _COLOURED):
        # White and opaque are the type's highest value in every output. Plain grey is counts, which stay.
        colour, bits = colour.then(partial(_stretch, bits=bits)), 8 * stored.itemsize
    elif stored == np.float16:
        # The engines have no half floats.
        colour = colour.then(partial(np.asarray, dtype=np.float32), dtype=np.dtype(np.float32))
    full = 1 if stored.kind == "f" else 2 ** (max(bits, 8) - (stored.kind == "i")) - 1
    premultiplied = alpha and extras[-1:] == (EXTRASAMPLE.ASSOCALPHA,)
    if premultiplied:
        colour = colour.then(partial(_unpremultiply, full=full))
    if model in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
        return colour
    if model == PHOTOMETRIC.MINISWHITE:
        if colour.dtype.kind != "u":
            raise refusal(f"white as zero and {stored} samples (so no value is known to be black)")
        return colour.then(partial(_invert, full=full, count=channels - alpha))
    if model == PHOTOMETRIC.SEPARATED:
        if channels - alpha != 4 or page.tags.valueof("InkSet", 1) != 1 or colour.dtype.char not in "BH":
            raise refusal("inks other than 8-bit or 16-bit CMYK")
        warn_of_cmyk_profile(path, colour.profile)
        return colour.then(partial(_rgb_from_cmyk, full=full), channels=channels - 1, profile=None)
    raise refusal(f"the colour model {getattr(model, 'name', model)}")


def _model(page: TiffPage) -> int:
    """Return the colour model of what tifffile decodes."""
    if "PhotometricInterpretation" not in page.tags:
        # tifffile's stand-in, 0, would turn the image into its negative.
        return PHOTOMETRIC.MINISBLACK
    jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    if page.photometric == PHOTOMETRIC.YCBCR and jpeg and page.planarconfig == PLANARCONFIG.CONTIG:
        return PHOTOMETRIC.RGB
    return page.photometric


def _with_palette(colour: Colour, colormap: Array, keep_indices: bool) -> Colour:
    table = table_of(colormap).T
    if not keep_indices:
        return colour.then(partial(_look_up, table=table), dtype=table.dtype, channels=3)
    colour = replace(colour, palette=np.pad(table, ((0, 0), (0, 1)), constant_values=255))
    return colour.then(np.asarray, dtype=table.dtype) if colour.dtype.kind == "b" else colour


def _look_up(page: Array, table: Array) -> Array:
    return table.take(page[..., 0], axis=0, mode="clip")


def _calibrate(page: Array, line: tuple[float, float], dtype: np.dtype[Any]) -> Array:
    return (page * line[0] + line[1]).astype(dtype)


def _parts(page: Array) -> Array:
    return np.concatenate([page.real, page.imag], axis=-1)


def _widen(page: Array, bits: int) -> Array:
    """Stretch samples of under 8 bits over 0 to 255, as PNG does."""
    levels = np.rint(np.linspace(0, 255, 2**bits)).astype(np.uint8)
    widened: Array = levels[page.view(np.uint8)]
    return widened


def _stretch(page: Array, bits: int) -> Array:
    """Stretch samples over the whole range of their type, as 12 bits over 0 to 65535."""
    stretched: Array = np.rint(page * (np.iinfo(page.dtype).max / (2**bits - 1))).astype(page.dtype)
    return stretched


def _invert(page: Array, full: int, count: int) -> Array:
    return np.concatenate([full - page[..., :count], page[..., count:]], axis=-1)


def _unpremultiply(page: Array, full: int) -> Array:
    opacity = page[..., -1:]
    colours = np.zeros_like(page[..., :-1], float)
    np.divide(page[..., :-1] * float(full), opacity, out=colours, where=opacity != 0)
    if page.dtype.kind != "f":
        colours = np.rint(colours).clip(np.iinfo(page.dtype).min, full)
    return np.concatenate([colours.astype(page.dtype), opacity], axis=-1)


def _rgb_from_cmyk(page: Array, full: int) -> Array:
    light = full - page[..., :4].astype(np.uint32)
    colours = (light[..., :3] * light[..., 3:] + full // 2) // full
    return np.concatenate([colours.astype(page.dtype), page[..., 4:]], axis=-1)
