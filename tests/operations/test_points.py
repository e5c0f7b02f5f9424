"""`points`: where landmarks land and in which units, against SimpleITK and numpy."""

import json

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import assert_close, move, nifti, random_matrix, random_volume, rows_of, saved, smooth_field
from PIL import Image

import warpcli
from warpcli import InputError, Transform, WarpWarning

LPS = np.array([-1, -1, 1])


def itk_affine(rng, path, ndim=3):
    matrix = random_matrix(rng, ndim)
    transform = sitk.AffineTransform(matrix[:-1, :-1].ravel(), matrix[:-1, -1], rng.uniform(-3, 3, ndim))
    sitk.WriteTransform(transform, str(path))
    return transform


def itk_field(rng, path, like):
    """Write a smooth field on the grid of the file `like`."""
    image = sitk.ReadImage(str(like))
    field = sitk.GetImageFromArray(smooth_field(rng, image.GetSize()[::-1]).astype(float), isVector=True)
    field.CopyInformation(image)
    sitk.WriteImage(field, str(path))
    return sitk.DisplacementFieldTransform(field)


def through(transform, points):
    return np.array([transform.TransformPoint(point) for point in np.asarray(points, float).tolist()])


@pytest.mark.parametrize("lps", [False, True])
def test_points_go_against_itks_own_map(engine, rng, tmp_path, lps):
    fixed = random_volume(rng, (14, 15, 16))
    linear = itk_affine(rng, tmp_path / "affine.mat")
    field = itk_field(rng, tmp_path / "warp.nii", saved(fixed, tmp_path / "fixed.nii"))
    signs = 1 if lps else LPS
    in_fixed = move(fixed.affine, rng.uniform(2, 11, (40, 3))) * LPS
    in_moving = through(linear, through(field, in_fixed))

    there = [tmp_path / "affine.mat", tmp_path / "warp.nii"]
    back = [Transform(None, path, invert=True) for path in there[::-1]]
    assert_close(warpcli.points(in_moving * signs, there, lps=lps, **engine).data, in_fixed * signs, 0.02)
    assert_close(warpcli.points(in_fixed * signs, back, lps=lps, **engine).data, in_moving * signs)


def test_the_sample_landmarks_reach_the_template(cli, sample_data, tmp_path):
    subject = sample_data / "subjects/sub-01"
    chain = ["-t", subject / "0GenericAffine.mat", "-t", subject / "1Warp.nii.gz"]
    done = cli("points", sample_data / "landmarks.csv", tmp_path / "out.csv", *chain, "--json")
    ball = next(row for row in rows_of(tmp_path / "out.csv") if row[0] == "ball")
    assert_close(np.array(ball[1:], float), np.array([33, -2, 20]), 0.1)
    details = json.loads(done.stdout)
    assert (details["points"], details["lost"], details["output_units"]) == (6, 0, "RAS mm")


@pytest.mark.parametrize("handedness", [1, -1])
def test_voxels_are_read_on_the_source_and_written_on_the_target(engine, rng, handedness):
    source, target, matrix = random_volume(rng, handedness=handedness), random_volume(rng), random_matrix(rng)
    voxels = rng.uniform(0, 8, (5, 3))
    moved = warpcli.points(
        voxels, Transform("world", matrix), source=source, target=target, voxel=True, **engine
    )
    assert_close(moved.data, move(np.linalg.inv(target.affine) @ matrix @ source.affine, voxels))


@pytest.mark.parametrize(
    "transform", ["rotate:90", "flip:x", "translate:2,-1", "theta:0,1,0;-1,0,0", "pixel:0,1,1;1,0,-1"]
)
def test_a_point_lands_where_apply_puts_its_pixel(engine, transform):
    picture = np.zeros((9, 9), np.float32)
    picture[2, 5] = 1
    landed = np.argwhere(warpcli.apply(picture, transform, **engine).data > 0.5)[:, ::-1]
    assert_close(warpcli.points([[5, 2]], transform, source=picture, **engine).data, landed)


def test_aligned_corners_change_what_theta_means():
    def shifted(**options):
        return warpcli.points([[4, 1]], "theta:1,0,0.5;0,1,0", source=np.zeros((3, 8)), **options).data

    assert_close(shifted(), np.array([[4 - 8 / 4, 1]]))
    assert_close(shifted(align_corners=True), np.array([[4 - 7 / 4, 1]]))


def test_a_forward_flow_carries_points_even_where_it_folds(engine, rng):
    flow = rng.uniform(-4, 4, (6, 7, 2))
    forward = Transform("pixel", flow, invert=True)
    moved = warpcli.points([[5, 2]], forward, source=np.zeros((6, 7)), **engine)
    assert_close(moved.data[0], (5, 2) + flow[2, 5])
    assert not moved.warnings


def test_itk_moves_a_pictures_points_in_the_spacing_of_its_dpi(rng, tmp_path):
    Image.new("L", (8, 6)).save(tmp_path / "scan.jpg", dpi=(127, 127))
    linear, pixels = itk_affine(rng, tmp_path / "affine.tfm", 2), rng.uniform(0, 6, (4, 2))
    moved = warpcli.points(pixels, tmp_path / "affine.tfm", source=tmp_path / "scan.jpg")
    assert_close(moved.data, through(linear.GetInverse(), pixels * 0.2) / 0.2)


def test_a_2d_nifti_has_its_points_in_ras(rng, tmp_path):
    image = nifti(np.zeros((5, 6), np.float32), np.diag([2.0, 3, 1, 1]))
    linear, ras = itk_affine(rng, tmp_path / "affine.tfm", 2), rng.uniform(0, 6, (4, 2))
    moved = warpcli.points(ras, tmp_path / "affine.tfm", source=image)
    assert_close(moved.data, -through(linear.GetInverse(), -ras))


@pytest.mark.parametrize("name", ["affine.tfm", "warp.nii"])
def test_a_2d_itk_transform_needs_an_image_or_lps(rng, tmp_path, name):
    sitk.WriteImage(sitk.Image(12, 11, sitk.sitkUInt8), str(tmp_path / "fixed.nii"))
    path, given = tmp_path / name, rng.uniform(1, 9, (4, 2))
    pull = itk_field(rng, path, tmp_path / "fixed.nii") if name == "warp.nii" else itk_affine(rng, path, 2)
    back = Transform(None, path, invert=True)
    assert_close(warpcli.points(given, back, lps=True).data, through(pull, given))
    with pytest.raises(InputError, match=r"--source.*--lps"):
        warpcli.points(given, back)


@pytest.mark.parametrize(
    ("given", "transforms", "options", "expected"),
    [
        ([1, 2], ["translate:3,-2"], {}, [4, 0]),
        ([1, 2, 3], ["translate:3,-2,1"], {}, [4, 0, 4]),
        ([1, 2, 3], ["translate:3,-2,1"], {"lps": True}, [-2, 4, 4]),
        ([1, 2], ["pixel:2,0,1;0,3,0;1,0,1", "translate:1,1"], {}, [2.5, 4]),
        ([1, 2, 0], ["pixel:2,0,1;0,3,0"], {}, [3, 6, 0]),
        ([1, 2, 3], ["pixel:2,0,0,1;0,3,0,0;0,0,1,5"], {"voxel": True}, [3, 6, 8]),
    ],
)
def test_what_is_the_same_on_every_image_needs_none(given, transforms, options, expected):
    assert_close(warpcli.points([given], transforms, **options).data, np.array([expected]))


@pytest.mark.parametrize(
    ("given", "transform", "options", "words"),
    [
        ([1, 2], "rotate:30", {}, "--source"),
        ([1, 2, 3], "scale:2", {}, "--source"),
        ([1, 2], "theta:1,0,0;0,1,0", {}, "--source"),
        ([1, 2], Transform("pixel", np.zeros((5, 6, 2))), {}, "--source"),
        ([1, 2], "translate:1,2", {"lps": True}, "--source"),
        ([1, 2, 3], "translate:1,2,3", {"voxel": True}, "--source"),
        ([1, 2, 3], "pixel:2,0,0,1;0,3,0,0;0,0,1,5", {}, "--source"),
        ([1, 2, 3], Transform("world", np.eye(4)), {"target": np.zeros((5, 5, 5))}, "--source"),
        ([1, 2, 3], "translate:1,2,3", {"lps": True, "voxel": True}, "different units"),
        ([1, 2], "translate:1,2", {"source": nib.Nifti1Image(np.zeros((2, 2, 2)), np.eye(4))}, "named z"),
        ([1, 2, 3], "translate:1,2", {"source": np.zeros((4, 4))}, "is 2D"),
        ([1, 2, 3], Transform("world", np.stack([np.eye(4)] * 5)), {}, "one for each frame"),
        ([1, 2, 3, 4], "translate:1,2", {}, r"shape \(1, 4\)"),
    ],
)
def test_what_would_take_a_guess_is_refused(given, transform, options, words):
    with pytest.raises(InputError, match=words):
        warpcli.points([given], transform, **options)


def test_a_point_on_the_horizon_is_nan_and_counted(engine):
    with pytest.warns(WarpWarning, match="1 of 2 points landed nowhere.*row 1"):
        moved = warpcli.points([[1, 2], [-1, 2]], "pixel:1,0,0;0,1,0;1,0,1", **engine)
    assert_close(moved.data, np.array([[0.5, 1], [np.nan, np.nan]]))
    assert moved.details["lost"] == 1


@pytest.mark.parametrize(
    ("outside", "far"), [("identity", [50, 2]), ("edge", [49, 1]), ("fill", [np.nan] * 2)]
)
@pytest.mark.filterwarnings("ignore:1 of 2 points landed nowhere")
def test_beyond_a_field_points_follow_its_outside_rule(engine, outside, far):
    field = Transform("pixel", np.ones((6, 7, 2)), outside=outside)
    moved = warpcli.points([[3, 3], [50, 2]], field, source=np.zeros((6, 7)), **engine)
    assert_close(moved.data, np.array([[2, 2], far]), 1e-3)


def test_many_points_keep_their_order(engine, rng):
    given, matrix = rng.uniform(-99, 99, (40_000, 3)), random_matrix(rng)
    moved = warpcli.points(given, Transform("world", matrix), threads=2, **engine)
    assert_close(moved.data, move(matrix, given), 1e-9)


def test_a_torch_tensor_with_gradients_is_moved():
    import torch

    given = torch.ones(1, 2, requires_grad=True)
    assert warpcli.points(given, "translate:1,2").data.tolist() == [[2, 3]]


def test_nothing_is_written_by_a_dry_run_or_over_a_file(cli, sample_data, tmp_path):
    landmarks, output = sample_data / "landmarks.csv", tmp_path / "out.csv"
    assert (
        "input units: LPS mm"
        in cli("points", landmarks, output, "-t", "translate:1,2", "--lps", "--dry-run").stdout
    )
    assert ".csv, .tsv or .npy" in cli("points", landmarks, tmp_path / "out.xlsx").stderr
    assert not list(tmp_path.iterdir())
    output.write_text("mine")
    assert "--overwrite" in cli("points", landmarks, output).stderr
    assert output.read_text() == "mine"
