"""Images as ANTs reads them, where that is not as warpcli does."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.quaternions import quat2mat

from warpcli.geometry.grid import SCANNER, Grid, in_scanner
from warpcli.geometry.matrices import Array, affine, transform, voxel_sizes
from warpcli.io.image import Image, ReadOptions
from warpcli.io.image_files import open_image
from warpcli.other_tools.equivalent import refusal
from warpcli.other_tools.resampling import with_values
from warpcli.runtime.context import dropping_warnings

_NIFTI = (".nii", ".nii.gz", ".hdr", ".img", ".hdr.gz", ".img.gz")
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp")
_EXTENSIONS = (*_NIFTI, ".nrrd", ".nhdr", ".mha", ".mhd", ".mgz", ".mgh", ".tif", ".tiff", *_PICTURES)
# In voxels, at the far corner.
_SAME_PLACE = 1e-3
# xx xy yy xz yz zz, as NIfTI keeps a tensor.
_ROWS, _COLUMNS = np.tril_indices(3)
# ANTs takes a tensor for empty below this sum of squares, and an eigenvalue as no less than this.
_TINY = 1e-12


def require_known_format(flag: str, name: str) -> None:
    if not name.lower().endswith(_EXTENSIONS):
        raise refusal(f"{flag} {name}", f"warpcli matches ANTs only on {' '.join(_EXTENSIONS)}")


def require_same_axes(image_type: str, files: Sequence[str]) -> None:
    """In other formats, ITK and warpcli do not tell frames from components alike."""
    families = [_NIFTI, _PICTURES] if image_type == "multichannel" else [_NIFTI]
    if not any(all(name.lower().endswith(family) for name in files) for family in families):
        raise refusal(f"-e {image_type}", "warpcli matches ANTs on it only from NIfTI to NIfTI")


def _itks_qform(qform: Array, header: object) -> Array:
    """Return the qform as ITK reads it. nibabel rounds more quaternions to an exact half turn."""
    if not (isinstance(header, Nifti1Header) and header["qform_code"]):
        return qform
    imaginary = [float(header[f"quatern_{name}"]) for name in "bcd"]
    if (squared := 1 - sum(part**2 for part in imaginary)) < 1e-7:
        return qform
    sizes = voxel_sizes(qform) * (1, 1, np.sign(np.linalg.det(qform)))
    return affine(quat2mat([squared**0.5, *imaginary]) * sizes, qform[:3, 3])


def placed_as_itk(argument: str, grid: Grid, header: object = None) -> Grid:
    """Return the grid where ITK puts it. That is `grid` itself unless its header's entries disagree."""
    if grid.placed_by:
        raise refusal(argument, f"ANTs does not read {grid.placed_by}")
    if grid.unplaced or not (placement := grid.placement):
        return grid.at_origin()
    if grid.ndim == 2 and np.abs(placement.matrix[2, :2]).max() > 1e-6 * grid.spacing[:2].min():
        raise refusal(argument, "it is a 2D image that is tilted out of the plane of x and y")
    by_sform = not placement.qform_code or (placement.sform_code == SCANNER and not grid.sheared)
    if by_sform and grid.sheared:
        raise refusal(argument, "its axes are sheared, and ANTs cannot read it", "Use warpcli apply.")
    form = placement.matrix if by_sform else _itks_qform(placement.qform, header)
    # The voxel size is pixdim's, whichever form gives the directions.
    matrix = form @ affine(voxel_sizes(placement.qform) / voxel_sizes(form))
    if grid.ndim == 2:
        matrix = affine(matrix[:2, :2], matrix[:2, 3])
    corners = grid.corners()
    apart = np.abs(transform(grid.index_from_world @ matrix, corners) - corners).max()
    return grid if apart < _SAME_PLACE else replace(grid, world_from_index=matrix)


def open_as_ants(flag: str, name: str, ndim: int, differences: list[str]) -> Image:
    require_known_format(flag, name)
    with dropping_warnings():
        # Its warnings are of where warpcli would place it, which does not count here.
        image = open_image(Path(name), ReadOptions())
    if image.grid.ndim != ndim:
        raise refusal(f"-d {ndim}", f"{name} is {image.grid.ndim}D", "Give its own dimension.")
    if image.meaning.complex or image.meaning.alpha or image.meaning.from_palette:
        raise refusal(f"{flag} {name}", "it holds complex values, opacity or a palette")
    if (grid := placed_as_itk(f"{flag} {name}", image.grid, image.meaning.header)) is not image.grid:
        differences.append(f"ANTs places the image of {flag} by its qform or pixdim, not as warpcli does.")
    if grid.placement:
        # As ITK writes it.
        grid = replace(grid, placement=in_scanner(grid.world_from_index))
    return replace(image, grid=grid)


def with_finite_values(image: Image, differences: list[str]) -> Image:
    """ITK's reader of NIfTI turns NaN and infinity into 0."""
    if image.dtype.kind != "f" or not isinstance(image.meaning.header, Nifti1Header):
        return image

    def finite(block: Array) -> Array:
        if np.isfinite(block.min()) and np.isfinite(block.max()):
            return block
        differences.append("ANTs reads the input's NaN and infinities as 0.")
        return np.nan_to_num(block, nan=0, posinf=0, neginf=0)

    return with_values(image, finite)


def _with_eigenvalues(tensors: Array, logarithm: bool) -> Array:
    """Return the logarithms or the exponentials of `[..., 6]` tensors. Empty ones stay so."""
    held = np.square(tensors, dtype=float).sum(-1) >= _TINY
    matrices = np.zeros((np.count_nonzero(held), 3, 3))
    matrices[:, _ROWS, _COLUMNS] = tensors[held]
    values, vectors = np.linalg.eigh(matrices)
    if logarithm:
        # ANTs gives a negative eigenvalue the middle one's size.
        values = np.log(np.abs(np.where(values < 0, values[:, 1:2], values)).clip(_TINY))
    else:
        values = np.exp(values)
    result = np.zeros(tensors.shape)
    result[held] = ((vectors * values[:, None]) @ vectors.swapaxes(1, 2))[:, _ROWS, _COLUMNS]
    return result


def isotropic(value: float) -> Array:
    return np.where(_ROWS == _COLUMNS, value, 0.0)


def log_tensors(image: Image, diffusivity: float) -> Image:
    """ANTs interpolates these. `diffusivity` is that of the tensor that stands in for one of zeros."""

    def logarithms(block: Array) -> Array:
        filled = np.where(block.any(-1, keepdims=True), block, isotropic(diffusivity))
        return _with_eigenvalues(filled, logarithm=True)

    return replace(with_values(image, logarithms), dtype=np.dtype(float))


def exp_tensors(image: Image, dtype: str) -> Image:
    turned_back = with_values(image, lambda block: _with_eigenvalues(block, logarithm=False).astype(dtype))
    return replace(turned_back, dtype=np.dtype(dtype))
