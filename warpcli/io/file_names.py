"""Split and sort file names. Planning a batch needs these for every job, so they avoid pathlib."""

import os
import re
from typing import Any

from warpcli.io.point_files.registry import point_extension
from warpcli.io.registry import image_extension

_SAMPLES = re.compile(r"\.(img|brik)(\.gz)?$", re.IGNORECASE)
DETACHED_HEADERS = {".nhdr": ".raw.gz", ".mhd": ".zraw"}
"""Each with the extension that its tools give a compressed data file."""
_DIGITS = re.compile(r"([0-9]+)")


def split_extension(name: str) -> tuple[str, str]:
    if extension := image_extension(name) or point_extension(name):
        return name[: -len(extension)], name[-len(extension) :]
    return os.path.splitext(name)  # noqa: PTH122 (pathlib is slow for a hundred thousand names)


def split_path(path: str) -> tuple[str, str]:
    """As `os.path.split`, in a fifth of its time."""
    folder, _, name = path.rpartition("/")
    return (folder, name) if folder and folder[-1] != "/" and os.sep == "/" else os.path.split(path)


def header_of(path: str) -> str:
    """Return the `.hdr` of an `.img` file, the `.HEAD` of a `.BRIK`, or any other path unchanged."""
    if not (found := _SAMPLES.search(path[-8:])):
        return path
    stem, suffix = path[: -len(found[0])], found[0]
    if found[1].lower() == "brik":
        return f"{stem}{'.HEAD' if found[1].isupper() else '.head'}"
    return f"{stem}{'.HDR' if suffix.startswith('.IMG') else '.hdr'}{suffix[4:]}"


def data_files_of(path: str) -> tuple[str, ...]:
    """Return where an output with a detached header puts its samples: raw, and compressed. Else nothing."""
    stem, suffix = os.path.splitext(path)  # noqa: PTH122
    compressed = DETACHED_HEADERS.get(suffix.lower())
    return (f"{stem}.raw", stem + compressed) if compressed else ()


def natural_order(name: str) -> list[str | int]:
    """Return a sort key by which 9 comes before 10."""
    parts: list[Any] = _DIGITS.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
