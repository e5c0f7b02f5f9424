"""What each picture format can hold, and how it is written."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, show_shape
from warpcli.geometry.matrices import Array
from warpcli.io.atomic_writes import replacing
from warpcli.io.image import Computed, Image, Meaning, WriteOptions
from warpcli.io.parallel_deflate import Bytes
from warpcli.io.picture_metadata import (
    check_indices,
    drop_unusable_palette,
    has_transparency,
    kept_as_colours,
    with_table_as_palette,
)
from warpcli.io.pictures import bmp, jpeg, png
from warpcli.runtime.context import warn


@dataclass(frozen=True)
class _Format:
    name: str
    longest_side: int
    types: tuple[str, ...] = ("uint8",)
    alpha: bool = False
    palette: bool = False
    profile: bool = False
    highest_dpi: float = 0


_JPEG = _Format("JPEG", 65_500, profile=True, highest_dpi=65_535)
# libpng, and so most programs, will not open a side of over a million.
_PNG = _Format("PNG", 10**6, ("uint8", "uint16"), alpha=True, palette=True, profile=True, highest_dpi=5e7)
_WEBP = _Format("WebP", 16_383, alpha=True, profile=True)
_BMP = _Format("BMP", 2**31 - 1, alpha=True, palette=True, highest_dpi=5e7)
_GIF = _Format("GIF", 65_535, alpha=True, palette=True)
_FORMATS = {"png": _PNG, "jpg": _JPEG, "jpeg": _JPEG, "webp": _WEBP, "bmp": _BMP, "gif": _GIF}

_USE_ANOTHER_FORMAT = "Write a .tif, .nii.gz or .npy file instead."


def _format(path: Path) -> _Format:
    return _FORMATS[path.name.lower().rpartition(".")[2]]


def check(path: Path, image: Image) -> None:
    form = _format(path)
    width, height, depth = image.grid.shape

    def refusal(limit: str, found: str, hint: str = _USE_ANOTHER_FORMAT) -> InputError:
        return InputError(f"{path}: a {form.name} {limit}, but {image.name} {found}.", hint)

    if depth > 1:
        raise refusal("holds one slice", f"gives a {show_shape(image.grid.shape)} volume")
    if image.frames > 1:
        raise refusal("holds one frame", f"has {image.frames} frames")
    if image.meaning.complex:
        raise refusal("holds real values", "is complex")
    if image.channels > 4:
        raise refusal(f"holds at most {4 if form.alpha else 3} channels", f"has {image.channels}")
    if image.dtype.name not in form.types:
        raise refusal(
            f"holds {' or '.join(form.types)}",
            f"gives {image.dtype.name}",
            hint=f"Pass --dtype {' or --dtype '.join(form.types)} to round and clip the values, "
            "or write a .tif file to keep them.",
        )
    palette = image.meaning.palette
    if not form.alpha and (image.meaning.alpha or (palette is not None and has_transparency(palette))):
        raise refusal("has no alpha channel", "has transparency", "Write a .png, .webp or .tif file instead.")
    if not form.alpha and image.channels in (2, 4):
        raise refusal("holds 1 or 3 channels", f"has {image.channels}")
    if max(width, height) > form.longest_side:
        raise refusal(f"has at most {form.longest_side} pixels a side", f"gives {width}x{height}")
    # The header, a palette and the padding of each row count towards a 32-bit length.
    with_alpha = image.channels == 2 or (palette is not None and has_transparency(palette))
    if form is _BMP and (width * (4 if with_alpha else image.channels) + 3) * height + 2048 >= 2**32:
        raise refusal("holds at most 4 GB", f"gives {width}x{height}")


def keeps(path: Path, image: Image) -> set[str]:
    # `write` itself warns of a profile or a palette that does not fit.
    kept = kept_as_colours(image, rgb=True) | {"icc_profile", "palette"}
    if _format(path) is _PNG:
        kept |= {"gamma", "voxel_size", "png_scale"} if png.stated_scale(image.meaning.extras) else {"gamma"}
    return kept


def write(path: Path, image: Image, options: WriteOptions) -> None:
    form = _format(path)
    image = with_table_as_palette(drop_unusable_palette(path, image))
    if image.channels in (2, 4) and not image.meaning.alpha:
        warn("colours", f"{path}: the last of the {image.channels} channels of {image.name} becomes opacity.")
    meaning = _storable_meaning(form, path, image)
    with replacing(path, options.overwrite) as partial, partial.open("wb") as file:
        pieces: Iterable[Bytes]
        if form is _JPEG:
            pieces = jpeg.encode(_in_colours(path, image, meaning.palette), meaning, options)
        elif form is _PNG and meaning.palette is None:
            pieces = png.encode(image, meaning, options)
        else:
            pieces = [_by_pillow(path, image, meaning, options)]
        if form is _PNG:
            pieces = png.with_carried_chunks(pieces, meaning.extras, image.grid.spacing)
        file.writelines(pieces)


def _in_colours(path: Path, image: Image, palette: Array | None) -> Image:
    """Return the image with its indices looked up, if it has a palette."""
    if palette is None:
        return image
    colours = palette if has_transparency(palette) else palette[:, :3]

    def read(frame: int, box: Box) -> Array:
        indices = image.read(frame, box)
        check_indices(path, indices, palette)
        return np.asarray(colours[indices[..., 0]])

    return replace(image, channels=colours.shape[1], reader=Computed(read))


def _by_pillow(path: Path, image: Image, meaning: Meaning, options: WriteOptions) -> memoryview:
    form, palette = _format(path), meaning.palette
    if palette is not None:
        unfit = (form is _GIF and not _fits_gif(palette)) or (form is _BMP and has_transparency(palette))
        if unfit or not form.palette:
            image, palette = _in_colours(path, image, palette), None
    samples = image.read()[0]
    if palette is not None:
        check_indices(path, samples, palette)
    if form is _BMP and samples.shape[2] in (2, 4):
        return bmp.encode_with_alpha(samples, meaning.dpi)
    if form is _GIF and palette is None:
        samples, palette = _gif_indices(path, samples)
    settings = _settings(form, meaning, palette, options)
    if form is _WEBP:
        # imageio cannot give the other formats a palette, and takes long to load.
        import imageio.v3 as iio

        grey_or_colour = samples[..., 0] if samples.shape[2] == 1 else samples
        return memoryview(
            iio.imwrite(
                "<bytes>", grey_or_colour, plugin="pillow", extension=".webp", is_batch=False, **settings
            )
        )
    # Given a real file, Pillow writes to its descriptor and overlooks a short write to a full disk.
    encoded = io.BytesIO()
    _to_pillow(form, samples, palette).save(encoded, form.name, **settings)
    return encoded.getbuffer()


def _storable_meaning(form: _Format, path: Path, image: Image) -> Meaning:
    """Return the image's meaning, less what the format has no place for."""
    meaning = image.meaning
    # WebP stores grey as RGB, which a grey profile does not describe.
    if meaning.icc_profile and (
        not form.profile or (form is _WEBP and meaning.icc_profile[16:20] == b"GRAY")
    ):
        warn(
            "colours",
            f"{path}: {form.name} cannot keep the ICC profile of {image.name}, so colours may shift.",
        )
        meaning = replace(meaning, icc_profile=None)
    if meaning.dpi and not (min(meaning.dpi) > 0.5 and max(meaning.dpi) <= form.highest_dpi):
        warn(
            "metadata",
            f"{path}: {form.name} cannot keep the resolution of {image.name}, {meaning.dpi[0]:.4g} DPI.",
        )
        meaning = replace(meaning, dpi=None)
    return meaning


def _to_pillow(form: _Format, samples: Array, palette: Array | None) -> PIL.Image.Image:
    picture = PIL.Image.fromarray(np.ascontiguousarray(samples[..., 0] if samples.shape[2] == 1 else samples))
    if palette is not None:
        colours = palette[:, :3].tobytes()
        # Pillow reads a BMP whose whole palette is black and white as 1-bit, whatever its depth.
        picture.putpalette(colours.ljust(9, b"\0") if form is _BMP else colours)
    return picture


def _settings(
    form: _Format, meaning: Meaning, palette: Array | None, options: WriteOptions
) -> dict[str, Any]:
    """Return the keywords of Pillow's `save`."""
    settings: dict[str, Any] = {"icc_profile": meaning.icc_profile}
    # Unless it is given zeros, Pillow says that a BMP has 96 DPI.
    if meaning.dpi or form is _BMP:
        settings["dpi"] = meaning.dpi or (0, 0)
    if form is _WEBP:
        # In lossless WebP `quality` is effort, and `exact` keeps the colour of transparent pixels.
        effort = options.compression or 0
        settings.update(lossless=True, exact=True, method=effort * 6 // 9, quality=effort * 10)
    elif form is _PNG:
        settings["compress_level"] = 1 if options.compression is None else options.compression
    elif form is _GIF:
        # Optimising renumbers the palette.
        settings["optimize"] = False
    if palette is not None and has_transparency(palette):
        opacity = palette[:, 3]
        settings["transparency"] = int(opacity.argmin()) if form is _GIF else opacity.tobytes()
    return settings


def _fits_gif(palette: Array) -> bool:
    """Whether every entry is opaque, but for at most one that is wholly clear."""
    return palette[palette[:, 3] < 255, 3].tolist() in ([], [0])


def _gif_indices(path: Path, samples: Array) -> tuple[Array, Array]:
    """Return `[y, x, 1]` indices and their RGBA palette, exact if GIF can hold the picture."""
    if samples.shape[2] == 1:
        return samples, _opaque(np.arange(256, dtype=np.uint8).repeat(3))
    clear = np.zeros(samples.shape[:2], bool)
    if samples.shape[2] in (2, 4):
        samples, opacity = samples[..., :-1], samples[..., -1]
        if ((opacity > 0) & (opacity < 255)).any():
            warn(
                "colours",
                f"{path}: GIF has no partial transparency, so each pixel is clear or opaque; PNG keeps it.",
            )
        clear = opacity < 128
    room = 256 - int(clear.any())
    colours = np.broadcast_to(samples, (*clear.shape, 3))[~clear]
    codes = colours[:, 0].astype(np.uint32) << 16 | colours[:, 1].astype(np.uint32) << 8 | colours[:, 2]
    present = np.zeros(1 << 24, bool)
    present[codes] = True
    distinct = np.flatnonzero(present)
    indices = np.empty(clear.shape, np.uint8)
    if len(distinct) <= room:
        indices[~clear] = np.searchsorted(distinct, codes)
        palette = _opaque(distinct[:, None] >> (16, 8, 0) & 255)
    else:
        warn(
            "colours",
            f"{path}: GIF holds {room} colours, so {len(distinct)} were reduced to that; PNG keeps them.",
        )
        reduced = PIL.Image.fromarray(colours[None]).quantize(room, PIL.Image.Quantize.FASTOCTREE)
        indices[~clear] = np.asarray(reduced)[0]
        palette = _opaque(np.array(reduced.getpalette()))[:room]
    if clear.any():
        indices[clear] = len(palette)
        palette = np.pad(palette, ((0, 1), (0, 0)))
    return indices[..., None], palette


def _opaque(colours: Array) -> Array:
    """Return the RGBA palette of some RGB triples."""
    return np.pad(colours.reshape(-1, 3).astype(np.uint8), ((0, 0), (0, 1)), constant_values=255)
