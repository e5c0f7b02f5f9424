"""`lens:`, judged by OpenCV's maps and points (`stored/opencv/make.py`)."""

import numpy as np
import pytest
import tifffile
import yaml
from helpers import STORED_FILES, assert_close, noise
from scipy import ndimage

import warpcli
from warpcli import InputError

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

STORED = STORED_FILES / "opencv"
ANSWERS = dict(np.load(STORED / "answers.npz"))
CAMERAS = [name.removesuffix(" map") for name in ANSWERS if name.endswith(" map")]
FIVE = (STORED / "pinhole5.yml").read_text()
SHAPE = (24, 32)


def link(name):
    return f"lens:{STORED / name}{',model=fisheye' * ('fisheye' in name)}"


def remapped(picture, name, shift=0):
    x, y = np.moveaxis(ANSWERS[f"{name} map"], -1, 0)
    return ndimage.map_coordinates(picture, [y, x - shift], order=1, mode="grid-constant")


def ros_file(path, coefficients, model="plumb_bob", matrix=(30, 0, 16.4, 0, 28.5, 10.9, 0, 0, 1)):
    entries = {
        "camera_matrix": {"rows": 3, "cols": 3, "data": list(matrix)},
        "distortion_model": model,
        "distortion_coefficients": {"rows": 1, "cols": len(coefficients), "data": coefficients},
        "projection_matrix": {"rows": 3, "cols": 4, "data": [9, 0, 1, 0, 0, 9, 1, 0, 0, 0, 1, 0]},
    }
    path.write_text(yaml.safe_dump(entries))
    return f"lens:{path}"


@pytest.mark.parametrize("name", CAMERAS)
def test_a_picture_is_read_where_opencv_reads_it(name, rng, engine):
    picture = noise(rng, SHAPE)
    assert_close(warpcli.apply(picture, link(name), **engine).data, remapped(picture, name), 2e-3)


@pytest.mark.parametrize("name", CAMERAS)
def test_points_move_as_in_undistort_points_and_back(name, engine):
    seen, ideal = ANSWERS["points"], ANSWERS[f"{name} points"]
    assert_close(warpcli.points(seen, link(name), **engine).data, ideal, 1e-5)
    assert_close(warpcli.points(ideal, f"{link(name)},invert", **engine).data, seen, 1e-5)


def test_it_chains_and_moves_each_plane_of_a_stack(rng, engine):
    stack = noise(rng, (3, *SHAPE))
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    found = warpcli.apply("stack.tif", ["translate:2,0", link("pinhole14.yml")], ndim=2, **engine).data
    assert_close(found, np.array([remapped(plane, "pinhole14.yml", 2) for plane in stack]), 2e-3)


def test_it_converts_to_opencvs_map():
    warpcli.convert("flow.npy", link("pinhole12.yml"), to="pixel", source=np.zeros(SHAPE))
    pixels = np.stack(np.indices(SHAPE)[::-1], axis=-1)
    assert_close(np.load("flow.npy").reshape(pixels.shape) + pixels, ANSWERS["pinhole12.yml map"])


def test_a_gradient_reaches_the_picture(rng):
    import torch

    from warpcli import nn

    picture, weights = noise(rng, SHAPE), noise(rng, SHAPE)
    given = torch.tensor(picture)[None, None].requires_grad_()
    out = nn.warp(given, link("fisheye.yml"))
    assert_close(out.detach().numpy()[0, 0], remapped(picture, "fisheye.yml"), 5e-3)
    out.sum().backward()
    assert (given.grad.numpy() * weights).sum() == pytest.approx(remapped(weights, "fisheye.yml").sum(), 1e-3)


def test_ros_says_that_a_camera_is_a_fisheye(tmp_path):
    fisheye = ros_file(tmp_path / "ros.yaml", [0.06, -0.03, 0.02, -0.005], "equidistant")
    assert_close(warpcli.points(ANSWERS["points"], fisheye).data, ANSWERS["fisheye.yml points"], 1e-5)
    with pytest.raises(InputError, match="says that it is a fisheye"):
        warpcli.points([[1, 1]], f"{fisheye},model=pinhole")


def test_a_point_beyond_where_the_model_turns_back_lands_nowhere(tmp_path):
    # r - r³/3 rises only to 2/3, and reaches 0.7 again on the far side of the axis.
    barrel = ros_file(tmp_path / "c.yaml", [-1 / 3, 0, 0, 0], matrix=(1, 0, 0, 0, 1, 0, 0, 0, 1))
    moved = warpcli.points([[0.9 - 0.9**3 / 3, 0], [0.7, 0]], barrel).data
    np.testing.assert_allclose(moved, [[0.9, 0], [np.nan, np.nan]], atol=1e-7)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "%YAML:1.0\n" + text.partition("\n")[2],
        lambda text: text.replace("image_height", "// flags: +fix_k4\nimage_height"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("camera_matrix", "cameraMatrix").replace("distortion_coefficients", "D"),
    ],
)
def test_other_spellings_are_the_same_camera(change, tmp_path):
    (tmp_path / "c.yml").write_text(change(FIVE), newline="")
    moved = warpcli.points(ANSWERS["points"], f"lens:{tmp_path}/c.yml").data
    assert_close(moved, ANSWERS["pinhole5.yml points"], 1e-5)


@pytest.mark.parametrize(
    ("text", "option", "says"),
    [
        (FIVE.replace("width: 32", "width: 64"), "", "pictures of 64x24, not 32x24"),
        (FIVE.replace("image_height: 24\n", ""), "", "no picture's size"),
        (FIVE, ",model=fisheye", "5 distortion coefficients"),
        (FIVE, ",model=tps", "model cannot be 'tps'"),
        (FIVE.replace("cols: 5", "cols: 4"), "", "do not fit 5 numbers"),
        (FIVE.replace("30.", ".Nan"), "", "not a finite number"),
        (FIVE + "K: [1]", "", "a second time"),
        (FIVE + "distortion_model: omni", "", "cannot be 'omni'"),
        (FIVE[:-10], "", "cannot be read as YAML"),
        ("K: [[30, 0, 0], [0, 30, 0], [16, 12, 1]]\nD: [0, 0, 0, 0]", "", "Transpose"),
        ("", "", "has no camera_matrix"),
    ],
    ids=range(11),
)
def test_a_wrong_camera_is_refused(text, option, says, tmp_path):
    (tmp_path / "c.yml").write_text(text)
    with pytest.raises(InputError) as refusal:
        warpcli.apply(np.zeros(SHAPE), f"lens:{tmp_path}/c.yml{option}")
    assert says in f"{refusal.value} {refusal.value.hint}"


def test_info_measures_it_over_the_picture():
    (facts,) = warpcli.info(STORED / "pinhole5.yml").details["files"]
    moves = ANSWERS["pinhole5.yml map"] - np.stack(np.indices(SHAPE)[::-1], axis=-1)
    assert (facts["model"], facts["picture_size"], facts["folds"]) == ("pinhole", [32, 24], False)
    assert facts["largest_displacement"] == pytest.approx(np.linalg.norm(moves, axis=-1).max(), 1e-4)
