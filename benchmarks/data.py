"""The benchmarks' files, made on first use from the MNI152 template that nilearn ships."""

import json
from functools import cache, wraps
from pathlib import Path

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.interpolate import RBFInterpolator
from scipy.spatial.transform import Rotation

DATA = Path(__file__).resolve().parent / "data"
OUT = DATA / "out"
OUT.mkdir(parents=True, exist_ok=True)

TURN = Rotation.from_euler("xyz", (10, -7, 15), degrees=True).as_matrix()
SHIFT = np.array([2.0, -3.0, 1.5])


def made(name):
    """The function writes a file once; calling it gives the file's path."""

    def decorate(write):
        @wraps(write)
        def path(*arguments):
            file = DATA / name.format(*arguments)
            if not file.exists():
                draft = file.with_name(f"draft-{file.name}")
                write(draft, *arguments)
                draft.rename(file)
            return file

        return path

    return decorate


def _save(path, array, affine, intent=0):
    image = nib.Nifti1Image(array, affine)
    image.set_qform(affine, 1)
    image.set_sform(affine, 1)
    image.header.set_xyzt_units("mm", "sec")
    image.header.set_intent(intent)
    nib.save(image, path)


@cache
def template(mm):
    from nilearn.datasets import load_mni152_template

    image = load_mni152_template(1)
    return np.asarray(image.dataobj, np.float32)[::mm, ::mm, ::mm] * 1000, image.affine @ np.diag(
        [mm] * 3 + [1]
    )


def scan(mm, seed=0):
    """With noise, so that it compresses as a scan does."""
    clean, _ = template(mm)
    return clean + np.random.default_rng(seed).normal(20, 5, clean.shape).astype(np.float32)


@made("head_{}mm.nii.gz")
def head(path, mm):
    _save(path, scan(mm), template(mm)[1])


@made("head_thick.nii.gz")
def thick_head(path):
    """Its slices are 1.2 mm apart, so that conforming it must interpolate."""
    _save(path, scan(1), template(1)[1] @ np.diag([1, 1, 1.2, 1]))


@made("series.nii.gz")
def series(path):
    _save(path, np.stack([scan(3, frame) for frame in range(60)], axis=-1), template(3)[1])


@made("study")
def study(path):
    path.mkdir(exist_ok=True)
    for subject in range(60):
        _save(path / f"sub-{subject:02}.nii.gz", scan(2, subject), template(2)[1])


@made("atlas.nii.gz")
def atlas(path):
    clean, affine = template(1)
    inside, seeds = clean > 100, np.zeros(clean.shape, np.int16)
    seeds.flat[np.random.default_rng(0).choice(np.flatnonzero(inside), 100, replace=False)] = range(1, 101)
    nearest = ndimage.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True)
    _save(path, seeds[tuple(nearest)] * inside, affine)


@made("warp.nii.gz")
def field(path):
    clean, affine = template(1)
    coarse = np.random.default_rng(0).normal(0, 2, (3, 9, 10, 9)).astype(np.float32)
    vectors = [ndimage.zoom(part, np.divide(clean.shape, part.shape)) for part in coarse]
    _save(path, np.stack(vectors, axis=-1)[:, :, :, None], affine, intent=1007)


@made("deformation.nii")
def deformation(path):
    """`field` as the positions that MRtrix takes."""
    image = nib.load(field())
    nodes = nib.affines.apply_affine(image.affine, np.moveaxis(np.indices(image.shape[:3]), 0, -1))
    _save(path, (nodes + image.dataobj[:, :, :, 0] * [-1, -1, 1]).astype(np.float32), image.affine)


@made("million.tck")
def streamlines(path):
    """A million curves of 18 points a millimetre apart, seeded all over the brain: 228 MB."""
    rng, along = np.random.default_rng(0), np.arange(-9, 9)[:, None]
    with path.open("wb") as file:
        header = b"mrtrix tracks\ndatatype: Float32LE\ncount: 1000000\nfile: . 96\nEND\n"
        file.write(header.ljust(96, b"\0"))
        for _ in range(20):
            seeds = rng.uniform((-60, -90, -40), (60, 60, 70), (50_000, 1, 3))
            heading, bend = rng.normal(size=(2, *seeds.shape))
            heading /= np.linalg.norm(heading, axis=-1, keepdims=True)
            rows = np.full((len(seeds), len(along) + 1, 3), np.nan, "<f4")
            rows[:, :-1] = seeds + along * heading + along**2 * bend / 50
            rows.tofile(file)
        np.full(3, np.inf, "<f4").tofile(file)


@made("affine.mat")
def itk_matrix(path):
    lps = np.diag([-1.0, -1, 1])
    sitk.WriteTransform(sitk.AffineTransform((lps @ TURN @ lps).ravel(), lps @ SHIFT), path)


CAMERA = (
    np.array([[3100, 0, 2010.5], [0, 3090, 1492.3], [0, 0, 1]]),
    np.array([-0.25, 0.1, 1e-3, -5e-4, -0.02]),
)


@made("camera.json")
def camera(path):
    names = "camera_matrix", "distortion_coefficients"
    Path(path).write_text(json.dumps({name: part.tolist() for name, part in zip(names, CAMERA, strict=True)}))


@made("pairs.csv")
def landmark_pairs(path):
    """200 landmarks in the middle of the 1 mm head, each moved on its own by 2 mm along each axis."""
    (clean, affine), rng = template(1), np.random.default_rng(0)
    target = nib.affines.apply_affine(affine, rng.uniform(0.1, 0.9, (200, 3)) * clean.shape)
    header = "source_x,source_y,source_z,target_x,target_y,target_z"
    pairs = np.hstack([target + rng.normal(0, 2, target.shape), target])
    np.savetxt(path, pairs, "%.3f", ",", header=header, comments="")


@made("spline_field.nii.gz")
def spline_field(path):
    """SciPy's thin-plate spline through `landmark_pairs`, as a dense field of ITK's."""
    clean, affine = template(1)
    source, target = np.hsplit(np.loadtxt(landmark_pairs(), delimiter=",", skiprows=1), 2)
    spline = RBFInterpolator(target, source - target, kernel="thin_plate_spline")
    nodes = nib.affines.apply_affine(affine, np.indices(clean.shape).reshape(3, -1).T)
    vectors = (spline(nodes) * [-1, -1, 1]).astype(np.float32)
    _save(path, vectors.reshape(*clean.shape, 1, 3), affine, intent=1007)


@made("affine.txt")
def ras_matrix(path):
    """The same map, for MRtrix and NiftyReg."""
    np.savetxt(path, np.vstack([np.column_stack([TURN, SHIFT]), [0, 0, 0, 1]]))


@cache
def photograph_array():
    """4000x3000, with detail at every scale and a sensor's noise."""
    rng = np.random.default_rng(0)
    picture = np.full((3000, 4000, 3), 120, np.float32)
    for cell, contrast in ((500, 45), (100, 20), (20, 10), (4, 5)):
        layer = rng.normal(0, contrast, (3000 // cell, 4000 // cell, 3)).astype(np.float32)
        for channel in range(3):
            picture[..., channel] += ndimage.zoom(layer[..., channel] / 2 + layer[..., 0], cell, order=1)
    return (picture + rng.normal(0, 1.5, picture.shape)).clip(0, 255).astype(np.uint8)


@made("photograph.{}")
def photograph(path, extension):
    from PIL import Image

    Image.fromarray(photograph_array()).save(path, quality=95, compress_level=1)


@made("drifting.tif")
def drifting_stack(path):
    import tifffile

    plane = photograph_array()[:1224, :1024, 1].astype(np.uint16) * 16
    tifffile.imwrite(
        path, np.stack([plane[z : z + 1024] for z in range(200)]), imagej=True, metadata={"axes": "ZYX"}
    )


@made("drift.txt")
def drift(path):
    # OpenCV before version 5 rounds positions to a 32nd of a pixel.
    np.savetxt(path, np.random.default_rng(0).integers(-16, 17, (200, 2)).cumsum(0) / 32)


def load(path):
    if path.suffix in (".png", ".jpg"):
        from PIL import Image

        return np.asarray(Image.open(path))
    return np.asarray(nib.load(path).dataobj)


@made("ct")
def ct_series(path):
    """300 uncompressed slices of 512 x 512: a noisy cylinder of water in air, with a scanner's many tags."""
    import pydicom
    from pydicom.data import get_testdata_file

    path.mkdir(exist_ok=True)
    file, rng = pydicom.dcmread(get_testdata_file("CT_small.dcm")), np.random.default_rng(0)
    water = np.hypot(*np.indices((512, 512)) - 255.5) < 200
    file.PixelSpacing, file.SliceThickness, file.SpacingBetweenSlices = [0.7, 0.7], 1, 1
    del file.PixelPaddingValue
    for z in range(300):
        file.InstanceNumber, file.ImagePositionPatient = z + 1, [-178.85, -178.85, z - 149.5]
        file.set_pixel_data(
            (1000 * water + rng.integers(0, 48, water.shape)).astype(np.uint16), "MONOCHROME2", 12
        )
        file.save_as(path / f"IM{z:04}")
