"""The names and colours of an OME-TIFF's channels."""

import math
from typing import TYPE_CHECKING, Any

from warpcli.io.extras import WHITE, Extras, Rgb, if_named, if_tinted
from warpcli.io.tiff.calibration import number

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def read_extras(pixels: "Element", channels: int) -> Extras:
    found = [dict(channel.attrib) for channel in pixels.findall("{*}Channel")]
    # One element stands for all the samples of an RGB pixel.
    if len(found) != channels:
        return Extras(verbatim={"ome": found})
    return Extras(
        channel_names=if_named(tuple(channel.get("Name", "") for channel in found)),
        channel_colours=if_tinted(tuple(_colour(number(channel.get("Color"))) for channel in found)),
        verbatim={"ome": found},
    )


def _colour(rgba: float) -> Rgb:
    """OME packs RGBA into a signed 32-bit number."""
    if not math.isfinite(rgba):
        return WHITE
    red, green, blue, _ = (int(rgba) % 2**32).to_bytes(4)
    return red, green, blue


def channel_entries(extras: Extras, count: int) -> list[dict[str, Any]]:
    """Return the attributes of each of `count` Channel elements."""
    given = extras.verbatim.get("ome", ())
    entries = [dict(entry) for entry in given] if len(given) == count else [{} for _ in range(count)]
    for entry, name in zip(entries, extras.channel_names, strict=False):
        # XML has no way to hold control characters.
        entry["Name"] = (
            "".join(c if c >= " " and not "\ud800" <= c <= "\udfff" else " " for c in name) or None
        )
    for entry, colour in zip(entries, extras.channel_colours, strict=False):
        entry["Color"] = int.from_bytes(bytes((*colour, 255)), signed=True)
    return entries
