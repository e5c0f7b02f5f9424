"""The families of image files, and which one a name belongs to. This loads no numpy."""

import os

from warpcli.io.arrays import NPY
from warpcli.io.dicom import DICOM
from warpcli.io.family import Family
from warpcli.io.pictures import PICTURES
from warpcli.io.tiff import TIFF
from warpcli.io.volumes import AFNI_BRIK, METAIMAGE, MGH, MIF, MINC, NIFTI
from warpcli.io.volumes.nrrd import NRRD
from warpcli.io.zarr import ZARR

FAMILY_OF: dict[str, Family] = {}
"""Each extension's family."""


def register_families(*families: Family) -> None:
    FAMILY_OF.update({extension: family for family in families for extension in family.extensions})


register_families(NIFTI, MGH, PICTURES, TIFF, ZARR, NPY)
FIRST_CHOICE = frozenset(FAMILY_OF)
"""A search that finds any of these extensions takes no others, which are often the same images' originals."""
register_families(NRRD, METAIMAGE, MIF, MINC, AFNI_BRIK, DICOM)


def image_extension(path: str | os.PathLike[str]) -> str | None:
    """Return the image extension that a name ends in, in lower case; `.nii.gz` is one extension."""
    name = os.fspath(path).lower()
    last = name.rfind(".")
    # The longer first: `.ome.tif` also ends in `.tif`.
    if (double := name[name.rfind(".", 0, last) :]) in FAMILY_OF:
        return double
    return name[last:] if name[last:] in FAMILY_OF else None


def family_of(path: str | os.PathLike[str] | None) -> Family | None:
    return FAMILY_OF.get(image_extension(path or "") or "")


def writer_heeds(path: str | os.PathLike[str] | None, option: str) -> bool:
    """Whether `quality`, or `compression`, changes how a file of this name is written."""
    if (family := family_of(path)) is None:
        return False
    heeding = family.with_quality if option == "quality" else family.with_compression
    return image_extension(path or "") in heeding


def is_store_name(path: str | os.PathLike[str] | None) -> bool:
    """Whether a name is that of a whole Zarr store."""
    return bool((family := family_of(path)) and family.is_store)


def is_volume(path: str | os.PathLike[str] | None) -> bool:
    """Whether a name is that of a volume in which registration tools keep their fields."""
    return bool((family := family_of(path)) and (family.read_header or family.fields_of))


def is_store(path: str | os.PathLike[str]) -> bool:
    """A Zarr store, or a folder in one, such as `a.ome.zarr/labels/cells`."""
    name = os.fspath(path).rstrip(os.sep)
    inside = f".zarr{os.sep}" in name.lower() and os.path.isdir(name)  # noqa: PTH112
    return inside or is_store_name(name)


def written_extensions() -> str:
    """For a hint, which must hold for an output too."""
    return " ".join(extension for extension, family in FAMILY_OF.items() if family.write)
