"""Which module reads and writes which file.

A family's module has three functions:

- `read(path, options) -> Image` reads the header, and leaves the samples to the image's store;
- `check(path, image)` refuses an image that the format cannot hold, without reading samples;
- `write(path, image, options)` writes through `atomic.replacing`, pulling samples from the image.
"""

import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from warpcli.errors import InputError
from warpcli.io import arrays
from warpcli.io.atomic import check_output
from warpcli.io.image import Image, ReadOptions, WriteOptions
from warpcli.io.names import FAMILY_OF, family, is_store


def _module(path: Path) -> ModuleType:
    if (name := family(path)) is None:
        raise InputError(
            f"{path} does not have the extension of an image format that warpcli knows.",
            hint=f"Use one of: {' '.join(FAMILY_OF)}.",
        )
    return import_module(f"warpcli.io.{name}")


def open_image(image: Any, options: ReadOptions | None = None) -> Image:
    """Open a path, a NumPy array, a tensor or a nibabel image. A file's samples are read on demand."""
    options = options or ReadOptions()
    if isinstance(image, Image):
        return image
    if isinstance(image, str | os.PathLike) and is_store(image):
        from warpcli.io import ome_zarr

        return ome_zarr.read(Path(image), options)
    if options.level:
        name = os.fspath(image) if isinstance(image, str | os.PathLike) else "The image"
        raise InputError(
            f"{name} is no OME-Zarr store, so it has no level {options.level}.", "Leave out --level."
        )
    if isinstance(image, str | os.PathLike):
        if os.path.isdir(image):  # noqa: PTH112 (pathlib raises on an overlong name)
            raise InputError(
                f"{os.fspath(image)} is a folder, not an image.",
                hint="Name a file; warpcli batch takes a folder of them.",
            )
        opened: Image = _module(Path(image)).read(Path(image), options)
        return opened
    if "nibabel" in sys.modules and isinstance(image, sys.modules["nibabel"].spatialimages.SpatialImage):
        from warpcli.io import volumes

        return volumes.from_nibabel(image)
    return arrays.from_array(image, options)


def check_writable(path: Path, image: Image, overwrite: bool) -> None:
    module = _module(path)
    check_output(path, overwrite, store=family(path) == "ome_zarr")
    module.check(path, image)


def write_image(path: Path, image: Image, options: WriteOptions) -> None:
    check_writable(path, image, options.overwrite)
    _module(path).write(path, image, options)
