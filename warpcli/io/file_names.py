"""Split and sort file names. Planning a batch needs these for every job, so they avoid pathlib."""

import os
import re
from typing import Any

from warpcli.io.registry import image_extension

_DIGITS = re.compile(r"([0-9]+)")


def split_extension(name: str) -> tuple[str, str]:
    if extension := image_extension(name):
        return name[: -len(extension)], name[-len(extension) :]
    return os.path.splitext(name)  # noqa: PTH122 (pathlib is slow for a hundred thousand names)


def split_path(path: str) -> tuple[str, str]:
    """As `os.path.split`, in a fifth of its time."""
    folder, _, name = path.rpartition("/")
    return (folder, name) if folder and folder[-1] != "/" and os.sep == "/" else os.path.split(path)


def header_of(path: str) -> str:
    """Return the `.hdr` file that goes with an `.img` file, or any other path unchanged."""
    if ".img" not in path[-7:].lower() or (extension := image_extension(path)) not in (".img", ".img.gz"):
        return path
    stem, suffix = path[: -len(extension)], path[-len(extension) :]
    return f"{stem}{'.HDR' if suffix.startswith('.IMG') else '.hdr'}{suffix[4:]}"


def natural_order(name: str) -> list[str | int]:
    """Return a sort key by which 9 comes before 10."""
    parts: list[Any] = _DIGITS.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
