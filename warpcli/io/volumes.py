"""Volumes: NIfTI, MGH and nibabel's images, indexed `[x, y, z, t, c]`."""

from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.freesurfer.mghformat import MGHHeader
from nibabel.minc1 import Minc1Image
from nibabel.nifti1 import Nifti1Header

from warpcli.errors import InputError
from warpcli.io import mgh, nifti, samples
from warpcli.io.image import Image, ReadOptions, Store, WriteOptions
from warpcli.io.reading import reading
from warpcli.io.volume_samples import Layout, file_store

_READ_DIRECTLY = (".nii", ".nii.gz", ".img", ".img.gz", ".mgh", ".mgz")


def _format(path: Path) -> ModuleType:
    return mgh if path.name.lower().endswith((".mgz", ".mgh")) else nifti


def read_header(path: Path) -> Any:
    """Return nibabel's header as it is stored, with no warning and no check of its placement."""
    return _format(path).read_header(path)


def read(path: Path, options: ReadOptions) -> Image:
    image: Image = _format(path).read(path)
    return image


def check(path: Path, image: Image) -> None:
    _format(path).check(path, image)


def write(path: Path, image: Image, options: WriteOptions) -> None:
    _format(path).write(path, image, options)


def from_nibabel(volume: Any) -> Image:
    """Wrap a nibabel image. Its `affine` and its array's own type count, whatever its header says."""
    name = volume.get_filename() or "the nibabel image"
    if isinstance(volume, Minc1Image) and volume.ndim > 3:
        raise InputError(f"{name} is a MINC series, whose time axis comes first.", "Convert it to NIfTI.")
    layout, store = _samples(name, volume.dataobj)
    header = volume.header
    if isinstance(header, Nifti1Header):
        return nifti.described(name, header.copy(), layout, store, volume.affine)
    matrix = header.get_best_affine() if volume.affine is None else volume.affine
    return mgh.described(
        name, header.copy() if isinstance(header, MGHHeader) else None, layout, store, matrix
    )


def _samples(name: str, data: Any) -> tuple[Layout, Store]:
    scaling = None
    # Subclasses scale in their own ways.
    if type(data) is ArrayProxy:
        scaling = float(data.slope), float(data.inter)
        if data.order == "F" and str(data.file_like).lower().endswith(_READ_DIRECTLY):
            # nibabel would skip the checksum, and inflate from the start for every frame.
            layout = Layout.checked(name, tuple(map(int, data.shape)), data.dtype, scaling)
            return layout, file_store(Path(str(data.file_like)), data.offset, layout)
    with reading(Path(name), "a volume"):
        array = np.asarray(data.get_unscaled() if scaling else data)
    layout = Layout.checked(name, array.shape, array.dtype, scaling)
    return layout, samples.store_of(name, layout.arranged(array.reshape(layout.shape)), layout.scaling)
