"""Orientation, resolution, palettes and colour profiles, which pictures and TIFF files share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.extras import RED_GREEN_BLUE, WHITE, Rgb
from warpcli.io.image import Image
from warpcli.runtime.context import warn

T = TypeVar("T")


def mirrored_axes(orientation: int) -> str:
    """Return the stored axes, of x and y, that EXIF's or TIFF's orientation tag reverses."""
    return "x" * (orientation in (2, 3, 7, 8)) + "y" * (orientation in (3, 4, 6, 7))


def upright(samples: Array, orientation: int) -> Array:
    """Return a view of `[..., y, x, channel]` as displayed, given EXIF's or TIFF's orientation tag."""
    samples = np.flip(samples, tuple({"x": -2, "y": -3}[axis] for axis in mirrored_axes(orientation)))
    return samples.swapaxes(-3, -2) if orientation in (5, 6, 7, 8) else samples


def upright_pair(x: T, y: T, orientation: int) -> tuple[T, T]:
    """Return something measured along the stored x and y as it is along the displayed ones."""
    return (y, x) if orientation in (5, 6, 7, 8) else (x, y)


def stated_dpi(values: Sequence[Any], orientation: int) -> tuple[float, float] | None:
    """Return the upright resolution, or None for the zeros and 0/0 with which files state none."""
    x, y = map(float, values)
    return upright_pair(x, y, orientation) if 0 < x < math.inf and 0 < y < math.inf else None


def warn_of_cmyk_profile(path: Path, profile: bytes | None) -> None:
    """Warn that a CMYK file's ICC profile is dropped: it would misdescribe the RGB that is read."""
    if profile:
        warn("colours", f"{path} is CMYK; it is read as RGB without its ICC profile, so colours may shift.")


def has_transparency(palette: Array) -> bool:
    return bool((palette[:, 3] < 255).any())


def ramp_to(colour: Rgb) -> Array:
    """Return the `(3, 256)` lookup table from black to a colour."""
    return (np.outer(colour, np.arange(256)) // 255).astype(np.uint8)


def with_table_as_palette(image: Image) -> Image:
    """Give one channel of 8 bits its lookup table as a palette, which keeps both the values and the look."""
    meaning, extras = image.meaning, image.meaning.extras
    tables = extras.lookup_tables or tuple(map(ramp_to, extras.channel_colours))
    tables = tables or (ramp_to(WHITE)[:, ::-1],) * extras.inverted
    if not tables or image.dtype != np.uint8 or image.channels > 1 or meaning.palette is not None:
        return image
    palette = np.pad(tables[0].T, ((0, 0), (0, 1)), constant_values=255)
    return replace(image, meaning=replace(meaning, palette=palette))


def kept_as_colours(image: Image, rgb: bool) -> set[str]:
    """Return the extras that a palette keeps, or with `rgb` the three samples of a pixel."""
    if image.dtype == np.uint8 and image.channels == 1:
        return {"channel_colours", "lookup_tables", "inverted"}
    return {"channel_colours"} if rgb and image.meaning.extras.channel_colours == RED_GREEN_BLUE else set()


def drop_unusable_palette(path: Path, image: Image) -> Image:
    """Return the image without its palette if its type is no longer that of a palette's indices."""
    palette = image.meaning.palette
    if palette is None or (image.dtype == np.uint8 and len(palette) <= 256):
        return image
    warn("colours", f"{path} holds the indices of {image.name} as {image.dtype}, without their palette.")
    return replace(image, meaning=replace(image.meaning, palette=None))


def check_indices(path: Path, indices: Array, palette: Array) -> None:
    """Refuse to write an index that the palette has no colour for."""
    if (largest := int(indices.max())) >= len(palette):
        raise InputError(
            f"{path} would hold index {largest}, but the palette has only {len(palette)} colours.",
            hint=f"Give --fill an index below {len(palette)}, or blend colours with -i linear.",
        )
