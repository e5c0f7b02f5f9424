"""Open, check and write an image, by the family that its name belongs to."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import InputError
from warpcli.io.arrays.in_memory import BareArray, as_numpy
from warpcli.io.atomic_writes import check_output
from warpcli.io.dicom import DICOM
from warpcli.io.dicom.recognising import is_dicom
from warpcli.io.family import Family
from warpcli.io.file_names import DETACHED_HEADERS, is_path
from warpcli.io.image import ArrayReader, HoldsImage, Image, OpenedImage, ReadOptions, WriteOptions
from warpcli.io.losses import warn_of_losses
from warpcli.io.picture_metadata import has_transparency
from warpcli.io.point_files.registry import kind_of
from warpcli.io.read_errors import not_found
from warpcli.io.registry import family_of, is_store, is_store_name, written_extensions
from warpcli.io.zarr import ZARR
from warpcli.runtime.read_cache import once_per_job


def require_family(path: Path) -> Family:
    """Return a file's family, or refuse a name that has none, or one whose library is not installed."""
    if (family := ZARR if is_store(path) else family_of(path)) is None:
        raise InputError(
            f"{path} does not have the extension of an image format that warpcli knows.",
            hint=f"Use one of: {written_extensions()}.",
        )
    return _if_installed(path, family)


def _if_installed(path: Path, family: Family) -> Family:
    if family.extra and find_spec(package := family.package or family.extra) is None:
        raise InputError(
            f"{path} needs the package {package}, which is not installed.",
            hint=f'pip install "warpcli[{family.extra}]"',
        )
    return family


def input_family(path: Path) -> Family:
    """As `require_family`, but a folder, and a DICOM file with no extension, are known by their content."""
    if is_store(path):
        return require_family(path)
    if is_dicom(path):
        return _if_installed(path, DICOM)
    if os.path.isdir(path):  # noqa: PTH112 (pathlib raises on an overlong name)
        from warpcli.io.picture_folders import PICTURE_FOLDER, holds_only_pictures

        if holds_only_pictures(path):
            return PICTURE_FOLDER
        raise InputError(
            f"{path} is a folder, but no DICOM series and no stack of pictures.",
            hint="Name a file, or the folder in which the slices lie; warpcli batch takes many images.",
        )
    if not family_of(path):
        _refuse_with_way_out(path)
    return require_family(path)


def _refuse_with_way_out(path: Path) -> None:
    """Refuse a name that is no image's, where it is plain what was meant."""
    if kind := kind_of(path):
        raise InputError(f"{path} is a {kind.name}, not an image.", "Move it with warpcli points.")
    # AFNI's programs take a dataset's name without its extension.
    headers = [f"{str(path).removesuffix('.')}.HEAD"]
    stem = re.sub(r"\.(raw|raw\.gz|zraw)$", "", str(path))
    headers += [stem + suffix for suffix in DETACHED_HEADERS if stem != str(path)]
    for header in filter(os.path.isfile, headers):
        raise InputError(f"{path} is not the name of an image.", f"Name its header, {header}.")
    if not path.suffix and not os.path.lexists(path):
        raise not_found(path)


def open_header(image: Any, options: ReadOptions) -> OpenedImage:
    """Open a path, an array, a tensor, a nibabel image or a `Result`. A job opens each file only once."""
    if isinstance(image, Image):
        return image
    path = Path(image) if is_path(image) else None
    in_store = path is not None and is_store(path)
    if options.level and not in_store:
        raise InputError(
            f"{path or 'The image'} is no OME-Zarr store, so it has no level {options.level}.",
            "Leave out --level.",
        )
    if path:
        key = path, options.keep_indices, options.level, options.series, options.grid_only and in_store
        return once_per_job(key, lambda: input_family(path).read(path, options))
    if "nibabel" in sys.modules and isinstance(image, sys.modules["nibabel"].spatialimages.SpatialImage):
        from warpcli.io.volumes.nibabel_images import from_nibabel

        return from_nibabel(image)
    if isinstance(image, HoldsImage) and (earlier := image.as_image()) and not _other_axes(earlier, options):
        return replace(earlier if options.keep_indices else _in_colours(earlier), name="the result")
    return BareArray("the array", as_numpy(image))


def _other_axes(image: Image, options: ReadOptions) -> bool:
    """Whether the options give an earlier result's array other axes than it had. A volume's are fixed."""
    side = "first" if image.axes.lstrip("t").startswith("c") else "last"
    other_channels = "c" in image.axes and options.channels not in (None, side)
    return not image.grid.anatomical and (options.ndim not in (None, image.grid.ndim) or other_channels)


def _in_colours(image: Image) -> Image:
    """Look a palette's indices up, as reading a picture does for a kernel that blends."""
    if (palette := image.meaning.palette) is None:
        return image
    alpha = has_transparency(palette)
    colours = palette[:, : 3 + alpha].take(image.read_all()[..., 0].astype(np.intp), axis=0, mode="clip")
    meaning = replace(image.meaning, palette=None, from_palette=True, alpha=alpha)
    axes = image.axes.replace("c", "") + "c"
    return replace(
        image,
        reader=ArrayReader(colours),
        dtype=colours.dtype,
        channels=3 + alpha,
        axes=axes,
        meaning=meaning,
    )


def open_image(
    image: Any, options: ReadOptions | None = None, likely_ndim: Callable[[], int | None] = lambda: None
) -> Image:
    """Open an image and settle its axes. `likely_ndim` is asked only where the options leave them open."""
    options = options or ReadOptions()
    opened = open_header(image, options)
    return opened.with_axes(replace(options, ndim=likely_ndim()) if opened.unclear_axes(options) else options)


def volume_header(path: Path) -> Any:
    """Return the header of a NIfTI or MGH file as it is stored, with no check of its placement."""
    read_header = require_family(path).read_header
    assert read_header
    return read_header(path)


def check_writable(path: Path, image: Image, overwrite: bool) -> None:
    """Refuse, before any work, an output that is in the way or that cannot hold the image. Warn of losses."""
    family = require_family(path)
    if family.write is None:
        raise InputError(f"{path} is of a format that warpcli reads but does not write.", "Write .nii.gz.")
    check_output(path, overwrite, store=is_store_name(path))
    family.check(path, image)
    warn_of_losses(path, image, family)


def write_image(path: Path, image: Image, options: WriteOptions) -> None:
    check_writable(path, image, options.overwrite)
    write = require_family(path).write
    assert write
    write(path, image, options)
