"""Wrap an image that the caller has loaded or made with nibabel."""

from pathlib import Path
from typing import Any

import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.freesurfer.mghformat import MGHHeader
from nibabel.minc1 import Minc1Image
from nibabel.nifti1 import Nifti1Header

from warpcli.errors import InputError
from warpcli.io import stored_values
from warpcli.io.image import Image, Reader
from warpcli.io.read_errors import reading
from warpcli.io.volumes import mgh, nifti
from warpcli.io.volumes.voxel_data import VoxelLayout, file_reader

_READ_DIRECTLY = (".nii", ".nii.gz", ".img", ".img.gz", ".mgh", ".mgz")


def from_nibabel(volume: Any) -> Image:
    """Wrap a nibabel image. Its `affine` and its array's own type count, whatever its header says."""
    name = volume.get_filename() or "the nibabel image"
    if isinstance(volume, Minc1Image) and volume.ndim > 3:
        raise InputError(f"{name} is a MINC series, whose time axis comes first.", "Give its path instead.")
    layout, reader = _samples(name, volume.dataobj)
    header = volume.header
    if isinstance(header, Nifti1Header):
        return nifti.described(name, header.copy(), layout, reader, volume.affine)
    matrix = header.get_best_affine() if volume.affine is None else volume.affine
    return mgh.described(
        name, header.copy() if isinstance(header, MGHHeader) else None, layout, reader, matrix
    )


def _samples(name: str, data: Any) -> tuple[VoxelLayout, Reader]:
    scaling = None
    # Subclasses scale in their own ways.
    if type(data) is ArrayProxy:
        scaling = float(data.slope), float(data.inter)
        if data.order == "F" and str(data.file_like).lower().endswith(_READ_DIRECTLY):
            # nibabel would skip the checksum, and inflate from the start for every frame.
            layout = VoxelLayout.checked(name, tuple(map(int, data.shape)), data.dtype, scaling)
            return layout, file_reader(Path(str(data.file_like)), data.offset, layout)
    with reading(Path(name), "a volume"):
        array = np.asarray(data.get_unscaled() if scaling else data)
    layout = VoxelLayout.checked(name, array.shape, array.dtype, scaling)
    return layout, stored_values.reader_of(name, layout.arranged(array.reshape(layout.shape)), layout.scaling)
