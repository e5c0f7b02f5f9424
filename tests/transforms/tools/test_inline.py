"""`rotate`, `translate`, `scale`, `shear`, `flip` and `corners`, against numpy and SciPy."""

import numpy as np
import pytest
from helpers import (
    array_at,
    assert_close,
    assert_same,
    homogeneous,
    middle,
    move,
    noise,
    random_volume,
    volume_at,
    world_points,
    xyz_indices,
)
from scipy import ndimage
from scipy.spatial.transform import Rotation

import warpcli

SHAPES = {2: (9, 12), 3: (6, 7, 9)}
either_hand = pytest.mark.parametrize("handedness", [1, -1], ids=["right-handed", "left-handed"])


def about(centre, linear):
    return homogeneous(linear, centre - np.asarray(linear) @ centre)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rotate:90", np.rot90),
        ("rotate:-90", lambda picture: np.rot90(picture, -1)),
        ("rotate:180", lambda picture: np.rot90(picture, 2)),
        ("rotate:90,invert", lambda picture: np.rot90(picture, -1)),
        ("flip:x", np.fliplr),
        ("flip:y", np.flipud),
        ("translate:2,-1", lambda picture: np.roll(picture, (-1, 2), (0, 1))),
    ],
)
def test_whole_steps_move_a_picture_as_numpy_does(engine, rng, text, expected):
    picture = noise(rng, (6, 6))
    assert_same(warpcli.apply(picture, [text], padding="periodic", **engine).data, expected(picture))


def test_any_angle_turns_a_picture_as_scipy_does(engine, rng):
    picture = noise(rng, SHAPES[2])
    expected = ndimage.rotate(picture, 25, reshape=False, order=1, mode="grid-constant")
    assert_close(warpcli.apply(picture, ["rotate:25"], **engine).data, expected)


@pytest.mark.parametrize(
    ("text", "linear"),
    [
        ("scale:1.5", [[1.5, 0], [0, 1.5]]),
        ("scale:0.8,1.3", [[0.8, 0], [0, 1.3]]),
        ("shear:0.3", [[1, 0.3], [0, 1]]),
        ("shear:0.3,-0.2", [[1, 0.3], [-0.2, 1]]),
    ],
)
def test_scale_and_shear_move_a_picture_about_its_centre(engine, rng, text, linear):
    picture = noise(rng, (9, 12))
    positions = move(np.linalg.inv(about(np.array([5.5, 4]), linear)), xyz_indices(picture.shape))
    assert_close(warpcli.apply(picture, [text], **engine).data, array_at(picture, positions))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rotate:90", lambda stack: np.rot90(stack, axes=(1, 2))),
        ("rotate:0,0,90", lambda stack: np.rot90(stack, axes=(1, 2))),
        ("flip:z", lambda stack: stack[::-1]),
        ("translate:1,2,3", lambda stack: np.roll(stack, (3, 2, 1), (0, 1, 2))),
    ],
)
def test_a_stack_is_indexed_z_y_x(engine, rng, text, expected):
    stack = noise(rng, (5, 6, 6))
    assert_same(warpcli.apply(stack, [text], padding="periodic", ndim=3, **engine).data, expected(stack))


@either_hand
@pytest.mark.parametrize(
    ("text", "linear", "shift"),
    [
        ("translate:2,-3,1.5", np.eye(3), (2, -3, 1.5)),
        ("rotate:20", Rotation.from_euler("z", 20, degrees=True).as_matrix(), 0),
        ("rotate:10,-20,30", Rotation.from_euler("xyz", (10, -20, 30), degrees=True).as_matrix(), 0),
        ("scale:1.2", 1.2 * np.eye(3), 0),
        ("scale:1.2,0.9,1.4", np.diag([1.2, 0.9, 1.4]), 0),
        ("shear:0.1,0.2,-0.3", [[1, 0.1, 0.2], [0, 1, -0.3], [0, 0, 1]], 0),
        ("flip:x", np.diag([-1, 1, 1]), 0),
        ("flip:z", np.diag([1, 1, -1]), 0),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_inline_transforms_move_a_volume_in_ras_mm_however_it_is_stored(
    engine, rng, text, linear, shift, handedness
):
    volume = random_volume(rng, handedness=handedness)
    forward = homogeneous(np.eye(3), shift) @ about(middle(volume.shape, volume.affine), linear)
    points = move(np.linalg.inv(forward), world_points(volume.shape, volume.affine))
    result = warpcli.apply(volume, [text], **engine)
    assert_close(result.data, volume_at(volume, points))
    assert_close(result.affine, volume.affine)


def test_corners_go_to_the_corner_pixels_of_the_output(engine, rng):
    picture = noise(rng, (20, 24))
    result = warpcli.apply(picture, ["corners:3,2;20,4;22,17;1,15"], shape=(10, 7), **engine).data
    assert result.shape == (7, 10)
    assert_close(result[[0, 0, -1, -1], [0, -1, -1, 0]], picture[[2, 4, 17, 15], [3, 20, 22, 1]])


def test_corners_are_joined_by_a_homography(engine, rng):
    picture = noise(rng, (20, 24))
    picture_from_output = np.array([[1.8, 0.3, 2], [0.2, 2.1, 1], [0.02, -0.015, 1]])
    corners = move(picture_from_output, np.array([(0, 0), (9, 0), (9, 6), (0, 6)]))
    text = "corners:" + ";".join(f"{x},{y}" for x, y in corners)
    result = warpcli.apply(picture, [text], shape=(10, 7), **engine)
    assert_close(result.data, array_at(picture, move(picture_from_output, xyz_indices((7, 10)))))
