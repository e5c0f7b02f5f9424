"""Write a TIFF slab by slab, described so that other programs find its axes and voxel size."""

import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tifffile

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.io.atomic_writes import replacing
from warpcli.io.extras import Extras
from warpcli.io.image import Image, WriteOptions
from warpcli.io.picture_metadata import (
    drop_unusable_palette,
    has_transparency,
    kept_as_colours,
    with_table_as_palette,
)
from warpcli.io.tiff import imagej, ome_channels, origin
from warpcli.io.tiff.calibration import MM_PER_UNIT, OME_UNITS
from warpcli.io.tiff.chunk_writing import TILE, Encoding, encoded_chunks, strip_rows
from warpcli.io.tiff.colour_maps import colormap_of
from warpcli.io.tiff.found_extras import GDAL_NODATA
from warpcli.runtime.context import warn
from warpcli.runtime.memory import budget

_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_OME_TYPES = (*_IMAGEJ_TYPES, "int8", "int32", "uint32", "float64", "complex64", "complex128")
_TYPES = (*_OME_TYPES, "int64", "uint64", "float16")
# Offsets have 32 bits; the margin is for tags, a profile, and data that compression makes larger.
_CLASSIC_BYTES = 2**32 - 2**26
_IMAGEJ_ORDER = "TZC"
_PAGE_OVERHEAD = 512
_MOST_SAMPLES = 2**16 - 1


@dataclass(frozen=True)
class _Plan:
    flavour: Literal["plain", "imagej", "ome"]
    dtype: np.dtype[Any]
    sizes: dict[str, int]
    """Along tifffile's letters, in the order of storage: channels are planes (C) or a pixel's samples (S)."""
    rgb: bool
    big: bool
    tiled: bool


class _CheckedFile(io.BufferedWriter):
    """Keeps tifffile from NumPy's `tofile`, which says nothing when a page's last bytes meet a full disk."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation


def _named_ome(path: Path) -> bool:
    return path.name.lower().endswith((".ome.tif", ".ome.tiff"))


def _stored_type(image: Image) -> np.dtype[Any]:
    """TIFF's complex integers are read by few programs, so they are widened to floats."""
    return np.result_type(image.dtype, np.complex64) if image.meaning.complex else image.dtype


def _has_voxel_size(grid: Grid) -> bool:
    """The axes of a store that have no unit and a scale of 1 have no size."""
    return grid.kind != "plain" and not (_is_unitless(grid) and np.allclose(grid.spacing, 1, rtol=1e-9))


def _is_unitless(grid: Grid) -> bool:
    return bool(grid.units) and not any(unit.name for unit in grid.units)


def _order_of_planes(image: Image) -> str:
    """Return T, Z and C in the input's order, if that too had planes of rows."""
    if not image.axes.removesuffix("c").endswith("yx"):
        return _IMAGEJ_ORDER
    given = [axis for axis in image.axes.removesuffix("c").upper() if axis in _IMAGEJ_ORDER]
    taken = iter(given)
    return "".join(next(taken) if axis in given else axis for axis in _IMAGEJ_ORDER)


def _is_described(image: Image) -> bool:
    """Whether there is more to say than a plain TIFF can."""
    extras = image.meaning.extras
    shown = extras.channel_names or extras.channel_colours or extras.lookup_tables or extras.inverted
    label = extras.verbatim.get("imagej label") or imagej.labels_fit(image)
    return bool(shown or label or extras.value_curve or extras.value_unit or image.grid.stated_origin)


def _no_data(image: Image) -> float | None:
    """Return the no-data value, if the output's type holds it."""
    return None if image.meaning.extras.no_data is None else image.own_fill(image.dtype)


def check(path: Path, image: Image) -> None:
    kind, types = ("an OME-TIFF", _OME_TYPES) if _named_ome(path) else ("a TIFF", _TYPES)
    if (found := _stored_type(image).name) not in types:
        raise InputError(
            f"{path}: {kind} cannot hold {found}, which {image.name} gives.",
            hint="Pass --dtype with a type such as int32 or float32"
            + (", or name the file .tif without .ome." if found in _TYPES else "."),
        )
    if max(image.grid.shape) >= 2**32:
        raise InputError(
            f"{path}: a TIFF has under 2^32 pixels a side, but {image.name} gives {max(image.grid.shape)}.",
            hint="Write a .npy file instead.",
        )


def keeps(path: Path, image: Image) -> set[str]:
    plan = _plan(path, image)
    kept, grey = {"no_data"} if _no_data(image) is not None else set(), "S" not in plan.sizes
    kept |= kept_as_colours(image, plan.rgb) | {"icc_profile", "palette", "voxel_size"}
    if plan.flavour == "imagej":
        return kept | imagej.keeps(image, grey) | {"stated_origin"}
    if plan.flavour == "ome":
        kept |= {"channel_names", "channel_colours"} if grey else set()
        kept |= {"stated_origin"} if _has_voxel_size(image.grid) else set()
    return kept


def _plan(path: Path, image: Image) -> _Plan:
    """Choose the kind of TIFF, its order of axes, and whether it needs tiles or 64-bit offsets."""
    width, height, depth = image.grid.shape
    dtype, alpha = _stored_type(image), image.meaning.alpha
    channels = 1 if image.meaning.complex else image.channels
    channels_last = image.axes.endswith("c")
    rgb = channels - alpha == 3 and (channels_last or alpha)
    hyperstack = _has_voxel_size(image.grid) or image.frames > 1 or _is_described(image)
    described = _named_ome(path) or hyperstack or not (channels_last or alpha)
    # To ImageJ and OME the samples of a pixel are colours; any other channel is a plane.
    planes = channels > 1 and not (rgb or alpha) and (described or channels > _MOST_SAMPLES)
    sizes = {"T": image.frames, "Z": depth, "C": channels, "Y": height, "X": width, "S": channels}
    samples = channels > 1 and not planes
    present = {"T": "t" in image.axes, "Z": image.grid.ndim == 3, "C": planes, "S": samples}
    sizes = {axis: size for axis, size in sizes.items() if present.get(axis, True)}
    pages = math.prod(sizes.get(axis, 1) for axis in "TZC")
    pixel_bytes = sizes.get("S", 1) * dtype.itemsize
    # Programs can show a part of a tiled page without reading the rest.
    tiled = width * height * pixel_bytes > budget() and min(width, height) > TILE
    area = math.prod(side + -side % TILE if tiled else side for side in (width, height))
    big = pages * (area * pixel_bytes + _PAGE_OVERHEAD) > _CLASSIC_BYTES

    hyperstack = hyperstack or planes
    ordered = {axis: sizes[axis] for axis in _order_of_planes(image) + "YXS" if axis in sizes}
    # ImageJ's format has one order, and a script expects a TIFF's axes back as it gave them.
    reordered = list(ordered) != list(sizes) and "tiff" in image.meaning.extras.verbatim
    # In ImageJ's format, tifffile takes a width of 1 for the number of samples whatever it is told.
    fits_imagej = dtype.name in (("uint8",) if rgb else _IMAGEJ_TYPES) and not (alpha or big or width == 1)
    if _named_ome(path) or (hyperstack and (reordered or not fits_imagej) and dtype.name in _OME_TYPES):
        return _Plan("ome", dtype, ordered, rgb, big, tiled)
    if hyperstack and fits_imagej:
        # ImageJ reads no tiles.
        return _Plan("imagej", dtype, sizes, rgb, big, tiled=False)
    return _Plan("plain", dtype, ordered if reordered else sizes, rgb, big, tiled)


def write(path: Path, image: Image, options: WriteOptions) -> None:
    image = drop_unusable_palette(path, image)
    plan = _plan(path, image)
    # OME shows a channel in its colour, and ImageJ has tables of its own.
    if plan.flavour == "plain" or (plan.flavour == "ome" and not image.meaning.extras.channel_colours):
        image = with_table_as_palette(image)
    tags = _colour_tags(path, image, plan) | _calibration_tags(path, image, plan)
    _add_extras(tags, image, plan)
    # Many readers lack the predictors for floats and for 64 bits.
    predictor = plan.dtype.kind in "iu" and plan.dtype.itemsize <= 4 and image.meaning.palette is None
    chunk = (TILE, TILE) if plan.tiled else (strip_rows(image, plan.sizes.get("C", 1)), plan.sizes["X"])
    encoding = Encoding(plan.dtype, plan.sizes, plan.tiled, chunk, options.compression, predictor)
    if plan.tiled:
        tags.update(tile=chunk)
    if options.compression:
        tags.update(compression="zlib", predictor=predictor, rowsperstrip=chunk[0])
    with replacing(path, options.overwrite) as partial, _CheckedFile(io.FileIO(partial, "w")) as file:
        tifffile.imwrite(
            file,
            encoded_chunks(path, image, encoding, options.threads),
            shape=tuple(plan.sizes.values()),
            dtype=plan.dtype,
            bigtiff=plan.big,
            imagej=plan.flavour == "imagej",
            ome=plan.flavour == "ome",
            **tags,
        )


def _colour_tags(path: Path, image: Image, plan: _Plan) -> dict[str, Any]:
    # Left to itself, tifffile takes any axis of 3 or 4 for colours.
    tags: dict[str, Any] = {"photometric": "rgb" if plan.rgb else "minisblack"}
    tags["iccprofile"] = image.meaning.icc_profile
    extras = ["unspecified"] * (plan.sizes.get("S", 1) - (3 if plan.rgb else 1))
    if image.meaning.alpha:
        extras[-1] = "unassalpha"
    # Even an empty list matters: without it, a width of 1 is taken for the number of samples.
    tags.update(planarconfig="contig", extrasamples=extras)
    if (palette := image.meaning.palette) is not None:
        if has_transparency(palette):
            warn(
                "colours", f"{path}: a TIFF palette cannot keep the transparency of {image.name}; PNG's can."
            )
        colormap = np.zeros((3, 256), np.uint16)
        colormap[:, : len(palette)] = colormap_of(palette[:, :3].T)
        tags.update(photometric="palette", colormap=colormap)
    return tags


def _add_extras(tags: dict[str, Any], image: Image, plan: _Plan) -> None:
    """Add what `keeps` promises to tifffile's keywords."""
    entries, grid = tags["metadata"], image.grid
    if plan.flavour == "imagej":
        entries |= origin.imagej_entries(grid)
        if "S" not in plan.sizes:
            keywords, more = imagej.tags(image, math.prod(plan.sizes.get(axis, 1) for axis in "TZC"))
            tags |= keywords
            entries |= more
    elif plan.flavour == "ome":
        extras = image.meaning.extras
        extras = Extras(verbatim=extras.verbatim) if "S" in plan.sizes else extras
        entries["Channel"] = ome_channels.channel_entries(extras, plan.sizes.get("C", 1))
        if origin.has_origin(grid) and _has_voxel_size(grid):
            entries["Plane"] = origin.ome_planes(grid, plan.sizes, _length_unit(image))
    if (mark := _no_data(image)) is not None:
        tags.setdefault("extratags", []).append((GDAL_NODATA, "s", 0, f"{mark:.17g}", True))


def _length_unit(image: Image) -> str:
    return image.meaning.length_unit if image.meaning.length_unit in MM_PER_UNIT else "mm"


def _calibration_tags(path: Path, image: Image, plan: _Plan) -> dict[str, Any]:
    meaning, ome = image.meaning, plan.flavour == "ome"
    entries: dict[str, Any] = {"axes": "".join(plan.sizes)}
    if meaning.time_step and "T" in plan.sizes:
        entries["TimeIncrement" if ome else "finterval"] = float(meaning.time_step)
    if not _has_voxel_size(image.grid):
        dpi = {"resolution": meaning.dpi, "resolutionunit": "inch"} if meaning.dpi else {}
        return {"metadata": entries, **dpi}

    if meaning.dpi:
        warn("metadata", f"{path} records the voxel size of its grid in place of the DPI of {image.name}.")
    unit = "pixel" if _is_unitless(image.grid) else _length_unit(image)
    # Rounding drops the noise of the trip through millimetres: 0.3 microns is written as 0.3.
    x, y, z = (float(f"{length / MM_PER_UNIT.get(unit, 1):.12g}") for length in image.grid.spacing)
    if ome:
        for axis, length in zip("XYZ"[: image.grid.ndim], (x, y, z), strict=False):
            entries[f"PhysicalSize{axis}"] = length
            entries[f"PhysicalSize{axis}Unit"] = OME_UNITS.get(unit, unit)
        if unit == "pixel":
            return {"metadata": entries}
        per_cm = tuple(10 / float(length) for length in image.grid.spacing[:2])
        return {"metadata": entries, "resolution": per_cm, "resolutionunit": "centimeter"}
    if plan.flavour == "plain":
        warn(
            "metadata",
            f"{path}: neither ImageJ's format nor OME's holds {plan.dtype}, so other programs will not "
            "see the voxel size; --dtype int32 or float32 avoids that.",
        )
    entries["unit"] = unit
    if "Z" in plan.sizes:
        entries["spacing"] = z
    return {"metadata": entries, "resolution": (1 / x, 1 / y), "resolutionunit": "none"}
