"""What ImageJ keeps in a TIFF besides the voxel size: how values are calibrated, and how they are shown."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC, TiffPage

from warpcli.geometry.matrices import Array
from warpcli.io.extras import Extras, if_named, if_tinted
from warpcli.io.image import Image
from warpcli.io.picture_metadata import ramp_to
from warpcli.io.tiff.calibration import number
from warpcli.io.tiff.colour_maps import colormap_of, table_of

_STRAIGHT_LINE, _NO_FUNCTION = 0, 20
_COLOR_MAP = 320
_CURVE_ENTRIES = ("cf", "c0", "c1", "c2", "c3", "c4", "zeroclip")
# The unit of values that have none.
_NO_UNIT = "Gray Value"


def _is_calibrated(entries: Mapping[str, Any], page: TiffPage) -> bool:
    """ImageJ calibrates only grey of 8 and 16 bits."""
    grey = page.dtype is not None and page.dtype.char in "BH" and page.samplesperpixel == 1
    return grey and entries.get("cf", _NO_FUNCTION) != _NO_FUNCTION


def value_line(entries: Mapping[str, Any], page: TiffPage) -> tuple[float, float] | None:
    """Return the slope and intercept from stored values to real ones, if a straight line is the whole way."""
    line = number(entries.get("c1")), number(entries.get("c0"))
    straight = _is_calibrated(entries, page) and entries["cf"] == _STRAIGHT_LINE
    return line if straight and not entries.get("zeroclip") and all(map(math.isfinite, line)) else None


def read_extras(entries: Mapping[str, Any], page: TiffPage, channels: int) -> Extras:
    line, grey = value_line(entries, page), page.samplesperpixel == 1
    curved = _is_calibrated(entries, page) and not line
    tables = _tables(entries, page, channels) if grey else ()
    colours = tuple((int(red), int(green), int(blue)) for red, green, blue in (t[:, -1] for t in tables))
    ramps = all(np.abs(t.astype(int) - ramp_to(c)).max() <= 1 for t, c in zip(tables, colours, strict=True))
    # A display range counts in stored values.
    kept = ("mode", "Info", "Properties", *(() if line else ("min", "max", "Ranges")))
    unit, labels = str(entries.get("vunit", "")), entries.get("Labels")
    # A slice that was taken out of a stack has a label such as "z:5/20", which names no channel.
    lone = {"imagej label": labels} if channels == 1 and isinstance(labels, str) else {}
    drawn = "ROI" in entries or "Overlays" in entries
    listed = (labels,) if isinstance(labels, str) else tuple(labels or ())
    names = _channel_names(listed, channels) if grey and not lone else ()
    return Extras(
        channel_names=names,
        plane_labels=() if names or lone else if_named(listed),
        channel_colours=if_tinted(colours) if ramps else (),
        lookup_tables=() if ramps else tables,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE and not tables,
        value_curve={key: entries[key] for key in _CURVE_ENTRIES if curved and key in entries},
        value_unit="" if unit == _NO_UNIT else unit,
        left_behind=(("the selection or overlay", "Move its points with warpcli points."),) * drawn,
        verbatim={
            "imagej": {key: entries[key] for key in kept if key in entries},
            "imagej tables": tables,
            "imagej type": page.dtype and page.dtype.name,
            **lone,
        },
    )


def _tables(entries: Mapping[str, Any], page: TiffPage, channels: int) -> tuple[Array, ...]:
    """A table for each channel, or none."""
    listed = entries.get("LUTs", [])
    tables = listed if isinstance(listed, list) else [listed]
    if channels == 1 and (colormap := page.colormap) is not None:
        tables = [table_of(colormap)]
    fit = len(tables) >= channels and all(np.shape(table) == (3, 256) for table in tables)
    return tuple(tables[:channels]) if fit else ()


def _channel_names(labels: tuple[str, ...], channels: int) -> tuple[str, ...]:
    """ImageJ labels planes. The labels name channels if every slice and frame repeats them."""
    names = labels[:channels]
    return if_named(names) if labels == names * (len(labels) // channels) else ()


def labels_fit(image: Image) -> bool:
    """Whether each plane is still the one that its label names. A warp in 3D may move or blend slices."""
    count = len(image.meaning.extras.plane_labels)
    return image.grid.ndim == 2 and count == image.frames * image.channels


def keeps(image: Image, grey: bool) -> set[str]:
    """Return the extras that `tags` writes. Unless `grey`, the channels are a pixel's samples."""
    if not grey:
        return set()
    kept = {"channel_names", "channel_colours", "lookup_tables", "inverted", "value_unit"}
    kept |= {"plane_labels"} if labels_fit(image) else set()
    same_type = image.meaning.extras.verbatim.get("imagej type") == image.dtype.name
    return kept | ({"value_curve"} if same_type else set())


def tags(image: Image, planes: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return tifffile's keywords and the description's entries, for a grey image of so many planes."""
    extras, kept = image.meaning.extras, keeps(image, grey=True)
    keywords: dict[str, Any] = {"photometric": "miniswhite"} if extras.inverted else {}
    entries = dict(extras.verbatim.get("imagej", {}))
    if extras.channel_names:
        entries["Labels"] = list(extras.channel_names) * (planes // image.channels)
    elif planes == 1 and (label := extras.verbatim.get("imagej label")):
        entries["Labels"] = [label]
    elif "plane_labels" in kept:
        entries["Labels"] = list(extras.plane_labels)
    tables = extras.verbatim.get("imagej tables") or tuple(map(ramp_to, extras.channel_colours))
    if tables and image.channels > 1:
        entries["LUTs"] = list(tables)
        entries.setdefault("mode", "composite")
    elif tables and image.dtype.kind == "i":
        # ImageJ reads a table beside any type, but tifffile's keyword takes none for signed integers.
        keywords["extratags"] = [(_COLOR_MAP, "H", 768, colormap_of(tables[0]).ravel(), False)]
    elif tables:
        keywords["colormap"] = colormap_of(tables[0])
    if "value_curve" in kept:
        entries |= extras.value_curve
    if extras.value_unit:
        # Beside integers ImageJ reads a unit only as part of a function.
        line = {"cf": _STRAIGHT_LINE, "c0": 0.0, "c1": 1.0} if image.dtype.kind == "u" else {}
        entries = line | entries | {"vunit": extras.value_unit}
    # The description is ASCII, in which ImageJ reads Java's escapes.
    return keywords, {k: _escaped(v) if k.islower() and isinstance(v, str) else v for k, v in entries.items()}


def _escaped(text: str) -> str:
    return "".join(letter if " " <= letter <= "~" else f"\\u{ord(letter):04X}" for letter in text)
