"""What a file's name says. Planning a batch needs only this, and so loads no numpy."""

import os
import re

FAMILIES = {
    "volumes": (".nii.gz", ".nii", ".hdr.gz", ".img.gz", ".hdr", ".img", ".mgz", ".mgh"),
    "pictures": (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif"),
    "tiff": (".ome.tif", ".ome.tiff", ".tif", ".tiff"),
    "arrays": (".npy",),
}
FAMILY_OF = {extension: family for family, extensions in FAMILIES.items() for extension in extensions}


def image_extension(path: str | os.PathLike[str]) -> str | None:
    """Return the image extension that a name ends in, in lower case; `.nii.gz` is one extension."""
    name = os.fspath(path).lower()
    return next(filter(name.endswith, FAMILY_OF), None)


def family(path: str | os.PathLike[str]) -> str | None:
    return FAMILY_OF.get(image_extension(path) or "")


def split_extension(name: str) -> tuple[str, str]:
    if extension := image_extension(name):
        return name[: -len(extension)], name[-len(extension) :]
    return os.path.splitext(name)  # noqa: PTH122 (pathlib is slow for a hundred thousand names)


def natural_order(name: str) -> list[str | int]:
    """A key by which 9 comes before 10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]
