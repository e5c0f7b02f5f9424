"""Random images, grids and fields, and answers worked out with numpy.

The AddressSanitizer run imports this module, so it must not import torch.
"""

import csv
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np

import warpcli

PROJECT = Path(__file__).resolve().parents[1]
STORED_FILES = PROJECT / "tests" / "stored"

SPLINES = ["bspline2", "bspline3", "bspline4", "bspline5", "omoms3", "omoms5", "omoms7"]
BLENDING_KERNELS = ["linear", "cubic", "catmull-rom", "lanczos", "lanczos-itk", *SPLINES]
KERNELS = ["nearest", "label", *BLENDING_KERNELS]
PADDINGS = ["zeros", "border", "symmetric", "reflect", "periodic", "cutoff"]
INTEGER_TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
DTYPES = [*INTEGER_TYPES, "float32", "float64"]


def noise(rng, shape):
    """Return float32 values in [0, 1). Noise shows a wrong tap, which a smooth image would hide."""
    return rng.random(shape, dtype=np.float32)


def indices(shape):
    """Return each sample's own index as `[..., axis]`."""
    return np.moveaxis(np.indices(shape, dtype=float), 0, -1)


def move(matrix, points):
    """Return `[..., axis]` points through a square homogeneous matrix, which may be projective."""
    moved = points @ matrix[:, :-1].T + matrix[:, -1]
    return moved[..., :-1] / moved[..., -1:]


def homogeneous(linear, shift=0.0):
    matrix = np.eye(len(linear) + 1)
    matrix[:-1, :-1] = linear
    matrix[:-1, -1] = shift
    return matrix


def random_matrix(rng, ndim=3, bend=0.12, shift=1.5):
    """Return a homogeneous matrix near the identity, with no symmetry that would hide a transpose."""
    linear = np.eye(ndim) + rng.uniform(-bend, bend, (ndim, ndim))
    return homogeneous(linear, rng.uniform(-shift, shift, ndim))


def random_directions(rng, ndim=3, handedness=None):
    """Return orthonormal axes that are oblique and in any order; `handedness` is their determinant."""
    directions = np.linalg.qr(rng.normal(size=(ndim, ndim)))[0][:, rng.permutation(ndim)]
    directions *= rng.choice([-1, 1], ndim)
    if handedness is not None:
        directions[:, 0] *= handedness * np.sign(np.linalg.det(directions))
    return directions


def random_affine(rng, shape, handedness=None):
    """Return the voxel-to-RAS matrix of an oblique grid. All such grids overlap, around the origin."""
    linear = random_directions(rng, 3, handedness) * rng.uniform(1.5, 2.5, 3)
    affine = homogeneous(linear, rng.uniform(-2, 2, 3) - linear @ (np.array(shape[:3]) - 1) / 2)
    # A header holds float32, so rounding now makes the image in memory the same as its file.
    return affine.astype(np.float32).astype(float)


def nifti(data, affine):
    """Return an image that nibabel and ITK place alike."""
    image = nib.Nifti1Image(data, affine, dtype=data.dtype)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    image.header.set_xyzt_units("mm", "sec")
    return image


def random_volume(rng, shape=(9, 11, 10), handedness=None):
    return nifti(noise(rng, shape), random_affine(rng, shape, handedness))


def saved(image, path):
    nib.save(image, path)
    return path


def smooth_field(rng, shape, amplitude=1.5):
    """Return float32 `[..., component]` vectors: a slow wave in its own direction for each component."""
    ndim = len(shape)
    phases = (indices(shape) / shape) @ rng.uniform(-4, 4, (ndim, ndim)) + rng.uniform(0, 6, ndim)
    return (amplitude * np.sin(phases)).astype(np.float32)


def read_at(image, positions, **options):
    """Return warpcli's values at `[..., axis]` index positions, given in the array's own axis order."""
    lookup = warpcli.Transform("pixel", np.ascontiguousarray(positions[..., ::-1]), absolute=True)
    return warpcli.apply(image, [lookup], ndim=positions.shape[-1], **options).data


def assert_close(actual, expected, atol=1e-4, strays=0):
    """Compare shapes and values.

    Where a result jumps (`nearest`, a cutoff), a position within rounding of the jump may fall on either
    side; `strays` is how many values may differ for that reason.
    """
    assert actual.shape == expected.shape
    if np.count_nonzero(~np.isclose(actual, expected, rtol=0, atol=atol, equal_nan=True)) > strays:
        np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)


def assert_same(actual, expected):
    """Compare shapes, types and every digit."""
    np.testing.assert_array_equal(actual, expected, strict=True)


def scipy_at(image, positions, order=1, mode="grid-constant", fill=0.0):
    """Return SciPy's values at `[..., axis]` index positions."""
    from scipy import ndimage

    coordinates = np.moveaxis(positions, -1, 0)
    return ndimage.map_coordinates(np.asarray(image, float), coordinates, order=order, mode=mode, cval=fill)


def world_points(shape, affine):
    return move(affine, indices(shape[:3]))


def volume_at(volume, points, **options):
    """Return SciPy's values of a nibabel image at `[..., (x, y, z)]` points in RAS mm."""
    return scipy_at(volume.get_fdata(), move(np.linalg.inv(volume.affine), points), **options)


def peak_of_turning(image, output, **options):
    """Return the most bytes that a Linux process holds while it turns a volume under `--memory 16M`."""
    script = (
        "import sys, warpcli;"
        "warpcli.apply(sys.argv[1], 'rotate:10,20,30', sys.argv[2], memory='16M', engine='fused',"
        f"**{options});"
        "print(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
    )
    return int(subprocess.check_output([sys.executable, "-c", script, image, output])) * 1024


def array_at(image, xyz, **options):
    """Return SciPy's values of a `[z, y, x]` array at `(x, y, z)` positions."""
    return scipy_at(image, xyz[..., ::-1], **options)


def xyz_indices(shape):
    return indices(shape)[..., ::-1]


def middle(shape, affine):
    return move(affine, (np.array(shape[:3]) - 1) / 2)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))
