"""Images and transforms that SimpleITK writes, and its own resampling of them."""

import numpy as np
import SimpleITK as sitk
from helpers import random_directions, random_matrix, smooth_field

VERSOR = (0.1, -0.15, 0.2, np.sqrt(1 - 0.0725))
LINEAR_TRANSFORMS = {
    "affine3": lambda: sitk.AffineTransform(
        (1.1, 0.1, -0.2, 0.05, 0.9, 0.15, 0.1, -0.12, 1.05), (1, -2, 1.5), (3, -1, 2)
    ),
    "euler3": lambda: sitk.Euler3DTransform((3, -1, 2), 0.2, -0.3, 0.4, (1, -2, 1.5)),
    "euler3-zyx": lambda: with_zyx(LINEAR_TRANSFORMS["euler3"]()),
    "versor3": lambda: sitk.VersorRigid3DTransform(VERSOR, (1, -2, 1.5), (3, -1, 2)),
    "similarity3": lambda: sitk.Similarity3DTransform(1.2, VERSOR, (1, -2, 1.5), (3, -1, 2)),
    "translation3": lambda: sitk.TranslationTransform(3, (1, -2, 1.5)),
    "affine2": lambda: sitk.AffineTransform((1.1, 0.2, -0.1, 0.9), (1, -2), (3, -1)),
    "euler2": lambda: sitk.Euler2DTransform((3, -1), 0.3, (1, -2)),
    "similarity2": lambda: sitk.Similarity2DTransform(1.2, 0.3, (1, -2), (3, -1)),
    "translation2": lambda: sitk.TranslationTransform(2, (1.3, -2.1)),
}


def with_zyx(euler):
    euler.SetComputeZYX(True)
    return euler


def write_image(rng, path, data, ndim, handedness=None):
    """Write `[i, j, k]` data, with any components last, on a random oblique grid around the origin."""
    axes = (*reversed(range(ndim)), *range(ndim, data.ndim))
    image = sitk.GetImageFromArray(data.transpose(axes), isVector=data.ndim > ndim)
    directions, spacing = random_directions(rng, ndim, handedness), rng.uniform(1.5, 2.5, ndim)
    image.SetDirection(directions.ravel().tolist())
    image.SetSpacing(spacing.tolist())
    half_extent = directions * spacing @ (np.array(data.shape[:ndim]) - 1) / 2
    image.SetOrigin((rng.uniform(-2, 2, ndim) - half_extent).tolist())
    sitk.WriteImage(image, path)
    return path


def write_transform(transform, path):
    sitk.WriteTransform(transform, path)
    return path


def write_affine(rng, path, ndim=3):
    matrix, centre = random_matrix(rng, ndim), rng.uniform(-5, 5, ndim).tolist()
    affine = sitk.AffineTransform(matrix[:-1, :-1].ravel().tolist(), matrix[:-1, -1].tolist(), centre)
    return write_transform(affine, path)


def write_field(rng, path, ndim=3, handedness=None):
    return write_image(rng, path, smooth_field(rng, (8, 9, 7)[:ndim], 2), ndim, handedness)


def resample(moving, fixed, transforms, interpolator=sitk.sitkLinear):
    """Return ITK's result as `[i, j, k]`. A composite takes its entries in warpcli's order."""
    moving, fixed = sitk.ReadImage(moving, sitk.sitkFloat64), sitk.ReadImage(fixed)
    result = sitk.GetArrayFromImage(
        sitk.Resample(moving, fixed, sitk.CompositeTransform(transforms), interpolator)
    )
    assert np.count_nonzero(result) > result.size / 10, "the grids hardly overlap, so little would be tested"
    return result.T
