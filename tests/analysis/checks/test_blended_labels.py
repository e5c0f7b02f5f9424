"""A kernel that blends labels or a mask draws a warning, and one that blends intensities draws none."""

import nibabel as nib
import numpy as np
import PIL.Image
import PIL.ImageDraw
import pytest
import tifffile
from helpers import nifti, saved
from scipy import ndimage, spatial

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
RADIUS = np.linalg.norm(np.indices((48, 48, 48)) - 23.5, axis=0)
BALL = RADIUS < 20


def about_labels(result):
    return [warning for warning in result.warnings if warning.endswith("[labels]")]


def parcels(rng, region, count):
    voxels, ids = np.argwhere(region), np.zeros(region.shape, np.int16)
    ids[region] = spatial.KDTree(rng.choice(voxels, count, replace=False)).query(voxels)[1] + 1
    return ids


def turned(array, **options):
    return warpcli.apply(nifti(array, np.eye(4)) if array.ndim == 3 else array, "rotate:5", **options)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32])
@pytest.mark.parametrize("interp", ["linear", "bspline"])
def test_labels_with_a_blending_kernel(sample_data, dtype, interp):
    atlas = nib.load(sample_data / "atlas.nii.gz")
    labels = nifti(np.asarray(atlas.dataobj).astype(dtype), atlas.affine)
    for result in (
        warpcli.apply(labels, "rotate:5", interp=interp),
        warpcli.resize(labels, factor=1.5, interp=interp),
    ):
        (warning,) = result.warnings
        assert "-i label" in warning


def test_a_palette_of_classes_is_labels(rng, tmp_path):
    picture = PIL.Image.fromarray(rng.integers(0, 6, (6, 6), np.uint8).repeat(12, 0).repeat(12, 1))
    picture.putpalette(rng.integers(0, 256, 18).tolist())
    picture.save(tmp_path / "classes.png")
    assert about_labels(warpcli.apply(tmp_path / "classes.png", "rotate:5"))


@pytest.mark.parametrize(("region", "count"), [(BALL, 500), (BALL & (RADIUS > 19), 70), (BALL[24], 30)])
def test_small_parcels_and_thin_ribbons_are_labels(rng, region, count):
    assert about_labels(turned(parcels(rng, region, count)))


@pytest.mark.parametrize("shape", [(90, 90, 60), (1500, 1500)])
@pytest.mark.parametrize("memory", [None, "4M"])
def test_two_nuclei_in_the_corner_of_an_empty_image_are_labels(shape, memory):
    ids = np.zeros(shape, np.uint8)
    ids[4:9, 4:10][..., :8], ids[9:13, 4:10][..., :8] = 17, 53
    assert about_labels(turned(ids, memory=memory))


@pytest.mark.parametrize("stored", [np.uint8, np.int16])
def test_labels_under_a_slope(rng, tmp_path, stored):
    image = nib.Nifti1Image(parcels(rng, BALL, 47).astype(float), np.eye(4), dtype=stored)
    path = saved(image, tmp_path / "scaled.nii")
    assert (nib.load(path).get_fdata() % 1).any()
    assert about_labels(warpcli.apply(path, "rotate:5"))


def test_ids_that_differ_only_beyond_a_floats_digits_are_labels(rng):
    assert about_labels(turned(parcels(rng, RADIUS[24] < 99, 20).astype(np.int64) * 3 + 2**62))


@pytest.mark.parametrize(("dtype", "value"), [(np.float32, 1), (np.uint8, 255), (np.uint8, 1)])
def test_a_mask_warns_just_where_the_result_is_no_mask(dtype, value):
    result = turned((BALL * value).astype(dtype))
    assert bool(about_labels(result)) == (len(np.unique(result.data)) > 2)


def test_a_mask_that_is_made_floats_is_meant_as_fractions(rng):
    assert turned(BALL.astype(np.uint8), dtype="float32").warnings == []
    assert about_labels(turned(parcels(rng, BALL, 9), dtype="float32"))


@pytest.mark.parametrize(
    "kind", ["smooth", "masked", "counts", "constant", "chances", "doubled", "lines", "soft lines"]
)
def test_amounts_and_drawings_are_not_taken_for_labels(rng, kind):
    smooth = ndimage.gaussian_filter(rng.normal(size=(200, 200)), 12) * 400 + 100
    page = PIL.Image.new("L", (200, 200), 255)
    PIL.ImageDraw.Draw(page).line(rng.integers(0, 200, 24).tolist(), 0, 3)
    picture = {
        "smooth": smooth,
        "masked": (smooth + rng.normal(0, 2, smooth.shape)) * (smooth > 105),
        "counts": rng.poisson(0.2, smooth.shape),
        "constant": smooth * 0,
        "chances": ndimage.gaussian_filter((smooth > 100) * 255.0, 1),
        "doubled": (smooth + rng.normal(0, 2, smooth.shape)).repeat(2, 0).repeat(2, 1),
        "lines": np.array(page),
        "soft lines": 255 - np.array(page.reduce(2)),
    }[kind]
    assert turned(picture.astype(np.uint8)).warnings == []


def test_sample_warns_just_where_a_point_reads_a_blend(engine):
    ids = np.array([[10, 30], [50, 20]], np.uint8).repeat(8, 0).repeat(8, 1)
    assert warpcli.sample(ids, [[7, 3], [8, 3], [2.5, 3.3]], **engine).warnings == []
    assert "1 of 1 points" in about_labels(warpcli.sample(ids, [[7.5, 3]], **engine))[0]
    assert warpcli.sample(ids, [[7.5, 3]], interp="label", **engine).warnings == []


def test_splat_blends_labels_but_may_add_up_a_mask(rng):
    ids, mask = parcels(rng, BALL[24], 12), BALL[24].astype(np.float32)
    assert "apply with -i label" in about_labels(warpcli.splat(ids, "translate:0.5,0"))[0]
    assert warpcli.splat(ids, "translate:2,0").warnings == []
    assert warpcli.splat(mask, "translate:0.5,0", reduce="add").warnings == []


def test_small_discs_on_an_ignored_background_are_labels():
    page = PIL.Image.new("L", (300, 200), 255)
    for i in range(20):
        x, y = 20 + 13 * i, 20 + 53 * i % 160
        PIL.ImageDraw.Draw(page).ellipse((x, y, x + 14, y + 14), i % 5 + 1)
    assert about_labels(turned(np.array(page)))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_speckled_classes_are_labels(rng, dtype):
    smooth = ndimage.gaussian_filter(rng.normal(size=BALL.shape), 3)
    classes = np.digitize(smooth / smooth.std() + rng.normal(0, 0.3, BALL.shape), [-0.5, 0.5]) + 1
    assert about_labels(turned((classes * BALL).astype(dtype)))


@pytest.mark.parametrize("axes", ["TYX", "CYX"])
def test_labels_after_an_empty_frame_or_channel(rng, tmp_path, axes):
    ids = parcels(rng, BALL[24], 12).astype(np.uint16)
    tifffile.imwrite(tmp_path / "cells.tif", np.stack([0 * ids, ids]), imagej=True, metadata={"axes": axes})
    assert about_labels(warpcli.apply(tmp_path / "cells.tif", "rotate:5"))


def test_a_chart_of_flat_colours_may_blend(rng):
    chart = rng.integers(0, 256, (13, 3), np.uint8)[parcels(rng, BALL[24], 12)]
    assert warpcli.apply(chart, "rotate:5", ndim=2).warnings == []


MARKER = np.pad([[1, 0, 1, 1], [0, 1, 0, 0], [1, 0, 0, 1], [1, 1, 0, 1]], 1)


@pytest.mark.parametrize("cells", [np.indices((8, 8)).sum(0) % 2, MARKER])
@pytest.mark.parametrize("side", [200, 240])
def test_a_calibration_target_is_no_mask(cells, side):
    target = PIL.Image.fromarray((cells * 255).astype(np.uint8)).resize((side, side), PIL.Image.NEAREST)
    assert turned(np.array(target)).warnings == []


@pytest.mark.parametrize("mask", [BALL[24, ::3, ::3], np.pad(np.ones((4, 4)), 4)])
def test_a_blocky_mask_is_no_calibration_target(mask):
    assert about_labels(turned((mask * 255).astype(np.uint8).repeat(8, 0).repeat(8, 1)))


@pytest.mark.parametrize(("name", "way_out"), [("a.png", "--ignore labels"), ("a.tif", "--dtype float32")])
def test_the_way_to_fractions_suits_the_output(cli, tmp_path, name, way_out):
    PIL.Image.fromarray(BALL[24].astype(np.uint8) * 255).save(tmp_path / "mask.png")
    job = ("resize", tmp_path / "mask.png", tmp_path / name, "--factor", "1.5", "--strict")
    assert way_out in cli(*job).stderr
    assert cli(*job, *way_out.split()).exit_code == 0
