"""What a file's name says. Planning a batch needs only this, and so loads no numpy."""

import os
import re
from typing import Any

FAMILIES = {
    "volumes": (".nii.gz", ".nii", ".hdr.gz", ".img.gz", ".hdr", ".img", ".mgz", ".mgh"),
    "pictures": (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif"),
    "tiff": (".ome.tif", ".ome.tiff", ".tif", ".tiff"),
    "ome_zarr": (".ome.zarr", ".zarr"),
    "arrays": (".npy",),
}
FAMILY_OF = {extension: family for family, extensions in FAMILIES.items() for extension in extensions}
_DIGITS = re.compile(r"([0-9]+)")


def image_extension(path: str | os.PathLike[str]) -> str | None:
    """Return the image extension that a name ends in, in lower case; `.nii.gz` is one extension."""
    name = os.fspath(path).lower()
    last = name.rfind(".")
    # The longer first: `.ome.tif` also ends in `.tif`.
    if (double := name[name.rfind(".", 0, last) :]) in FAMILY_OF:
        return double
    return name[last:] if name[last:] in FAMILY_OF else None


def family(path: str | os.PathLike[str]) -> str | None:
    return FAMILY_OF.get(image_extension(path) or "")


def is_store(path: str | os.PathLike[str]) -> bool:
    """A Zarr store, or a folder in one, such as `a.ome.zarr/labels/cells`."""
    name = os.fspath(path).rstrip(os.sep)
    inside = f".zarr{os.sep}" in name.lower() and os.path.isdir(name)  # noqa: PTH112
    return inside or family(name) == "ome_zarr"


def split_extension(name: str) -> tuple[str, str]:
    if extension := image_extension(name):
        return name[: -len(extension)], name[-len(extension) :]
    return os.path.splitext(name)  # noqa: PTH122 (pathlib is slow for a hundred thousand names)


def split_path(path: str) -> tuple[str, str]:
    """As `os.path.split`, in a fifth of its time."""
    folder, _, name = path.rpartition("/")
    return (folder, name) if folder and folder[-1] != "/" and os.sep == "/" else os.path.split(path)


def header_of(path: str) -> str:
    """One name for both files of an `.hdr` and `.img` pair; any other file's own."""
    if ".img" not in path[-7:].lower() or (extension := image_extension(path)) not in (".img", ".img.gz"):
        return path
    stem, suffix = path[: -len(extension)], path[-len(extension) :]
    return f"{stem}{'.HDR' if suffix.startswith('.IMG') else '.hdr'}{suffix[4:]}"


def natural_order(name: str) -> list[str | int]:
    """A key by which 9 comes before 10."""
    parts: list[Any] = _DIGITS.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts
