"""A store's channel names and colours, which `omero` holds, and the label images beside its own."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.io.extras import WHITE, Extras, Rgb, if_named, if_tinted
from warpcli.io.image import Image


def read_extras(group: Path, omero: Any, channels: int) -> Extras:
    listed = omero.get("channels") if isinstance(omero, dict) else None
    found = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
    found = found if len(found) == channels else []
    labels = sorted(inner for inner in group.glob("labels/*") if inner.is_dir())
    return Extras(
        channel_names=if_named(tuple(str(entry.get("label") or "") for entry in found)),
        channel_colours=if_tinted(tuple(_colour(entry.get("color")) for entry in found)),
        left_behind=tuple(
            (f"labels/{inner.name}", f"Warp {inner} in the same way, with -i label.") for inner in labels
        ),
    )


def _colour(text: Any) -> Rgb:
    if not (digits := re.fullmatch("#?([0-9a-fA-F]{6})", str(text))):
        return WHITE
    red, green, blue = bytes.fromhex(digits[1])
    return red, green, blue


def omero_of(image: Image) -> Mapping[str, Any] | None:
    """Return `omero` for an image from another family, if its channels have names or colours."""
    extras = image.meaning.extras
    if not (extras.channel_names or extras.channel_colours):
        return None
    # The specification asks for a window, and the values are not known until they are written.
    low, high = (0, 1) if image.dtype.kind == "f" else (np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
    window = {"min": low, "max": high, "start": low, "end": high}
    names = extras.channel_names or ("",) * image.channels
    colours = extras.channel_colours or (WHITE,) * image.channels
    channels = [
        {"label": name, "color": bytes(colour).hex().upper(), "window": window, "active": True}
        for name, colour in zip(names, colours, strict=False)
    ]
    return {"channels": channels}
