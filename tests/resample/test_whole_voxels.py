"""Where only whole voxels move, the job is a copy."""

import itertools

import nibabel as nib
import numpy as np
import pytest
from helpers import (
    DTYPES,
    KERNELS,
    assert_close,
    assert_same,
    homogeneous,
    nifti,
    noise,
    random_affine,
    saved,
    volume_at,
    world_points,
)
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

import warpcli

CODES = [
    "".join(letters)
    for axes in itertools.permutations(["LR", "PA", "IS"])
    for letters in itertools.product(*axes)
]
# Oblique, but with no doubt as to the nearest axes.
TILTED = homogeneous(np.array([[0, 0.2, -1.96], [1.5, 0, 0], [0, 0.98, 0.4]]), (70.3, -101.7, 33.1))


def any_bits(rng, shape, dtype):
    """With NaNs of every payload, and integers that no float holds."""
    values = rng.integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8).view(dtype)[..., 0]
    if values.dtype.kind == "f":
        values.view(f"u{values.itemsize}").flat[::3] |= np.array(np.inf, dtype).view(f"u{values.itemsize}")
    return values


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


def reoriented(image, code):
    return image.as_reoriented(ornt_transform(io_orientation(image.affine), axcodes2ornt(code)))


@pytest.mark.parametrize(("dtype", "interp"), list(zip(DTYPES * 2, KERNELS, strict=False)))
def test_every_type_keeps_its_bits_under_any_kernel(rng, engine, dtype, interp):
    image = nifti(any_bits(rng, (5, 6, 7, 2), dtype), TILTED)
    result = warpcli.apply(image, orient="LIA", crop="1:,:4,2:5", margin=2, fill=7, interp=interp, **engine)
    padded = np.pad(np.asarray(reoriented(image, "LIA").dataobj), [(2, 2)] * 3 + [(0, 0)], constant_values=7)
    assert_same_bits(result.data, padded[1:, :8, 2:9])


@pytest.mark.parametrize("code", CODES)
def test_every_orientation_is_nibabels(rng, code):
    image = nifti(any_bits(rng, (17, 18, 19), "float32"), TILTED)
    assert_same_bits(warpcli.apply(image, orient=code).data, np.asarray(reoriented(image, code).dataobj))


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
def test_a_copy_is_the_same_in_little_memory(rng, tmp_path, engine, name):
    image = nifti(any_bits(rng, (50, 60, 70), "float64"), TILTED)
    path = saved(image, tmp_path / name)
    result = warpcli.apply(path, (), tmp_path / "o.nii", orient="SPR", margin=3, memory="1M", **engine)
    assert_same_bits(result.data, np.pad(np.asarray(reoriented(image, "SPR").dataobj), 3))


def test_a_reference_cut_from_an_oblique_input_gives_a_copy_despite_its_float32_header(rng, tmp_path):
    image = nib.load(
        saved(nifti(noise(rng, (20, 21, 22)), random_affine(rng, (20, 21, 22))), tmp_path / "in.nii")
    )
    cut = reoriented(image.slicer[3:17, 5:, :9], "PIL")
    result = warpcli.apply(image, reference=saved(cut, tmp_path / "cut.nii"), interp="bspline")
    assert_same(result.data, np.asarray(cut.dataobj))


def test_a_tiny_shift_is_not_taken_for_rounding():
    ramp = nifti(np.arange(8.0).reshape(8, 1, 1), np.eye(4))
    assert warpcli.apply(ramp, "translate:0.00001,0,0").data[3, 0, 0] == pytest.approx(2.99999, abs=1e-9)


def test_a_shift_past_the_edge_leaves_only_each_channels_fill(rng):
    picture = rng.integers(0, 256, (5, 6, 3), np.uint8)
    result = warpcli.apply(picture, "translate:9,0", fill=(1, 2, 3), ndim=2, ignore="overlap")
    assert_same(result.data, np.broadcast_to(np.uint8([1, 2, 3]), picture.shape))


@pytest.mark.parametrize("code", ["LIA", "SPR", "AIL"])
def test_axes_that_are_permuted_and_also_resampled(rng, engine, code):
    image = nifti(noise(rng, (17, 18, 19)), np.diag([1.0, 1.25, 0.75, 1]))
    result = warpcli.apply(image, orient=code, spacing=0.9, margin=2, interp="bspline", fill=3, **engine)
    points = world_points(result.data.shape, result.affine)
    assert_close(result.data, volume_at(image, points, order=3, fill=3))
