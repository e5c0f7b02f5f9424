"""`apply`: which grid the output is on, and which axes and options it refuses to guess about."""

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
    random_matrix,
    random_volume,
    saved,
    volume_at,
    world_points,
    xyz_indices,
)

import warpcli
from warpcli import InputError, Transform

SHAPES = {2: (9, 12), 3: (6, 7, 9)}
either_hand = pytest.mark.parametrize("handedness", [1, -1], ids=["right-handed", "left-handed"])


@either_hand
def test_a_reference_alone_regrids_by_the_headers(engine, rng, handedness):
    volume, reference = random_volume(rng), random_volume(rng, (8, 7, 12, 2), handedness)
    result = warpcli.apply(volume, reference=reference, **engine)
    assert_close(result.data, volume_at(volume, world_points(reference.shape, reference.affine)))
    assert_close(result.affine, reference.affine)


def test_source_and_target_are_the_grids_that_a_matrix_was_made_for(engine, rng, tmp_path):
    volume, source, target = random_volume(rng), random_volume(rng, (7, 8, 9)), random_volume(rng, (9, 6, 8))
    grids = {"source": saved(source, tmp_path / "s.nii"), "target": saved(target, tmp_path / "t.nii")}
    matrix = random_matrix(rng)
    forward = target.affine @ matrix @ np.linalg.inv(source.affine)
    for invert, end, pull in [(False, target, np.linalg.inv(forward)), (True, source, forward)]:
        result = warpcli.apply(volume, [Transform("pixel", matrix, invert=invert, **grids)], **engine)
        assert_close(result.data, volume_at(volume, move(pull, world_points(end.shape, end.affine))))
        assert_close(result.affine, end.affine)


def test_shape_samples_the_reference_anew_and_keeps_its_outer_edges(engine, rng):
    volume, reference, matrix = random_volume(rng), random_volume(rng, (8, 7, 12)), random_matrix(rng)
    steps = np.array([8, 7, 12]) / (11, 5, 6)
    affine = reference.affine @ homogeneous(np.diag(steps), (steps - 1) / 2)
    options = {"reference": reference, "shape": (11, 5, 6), **engine}
    result = warpcli.apply(volume, [Transform("world", matrix)], **options)
    assert_close(result.affine, affine)
    points = move(np.linalg.inv(matrix), world_points((11, 5, 6), affine))
    assert_close(result.data, volume_at(volume, points))


@pytest.mark.parametrize("align_corners", [False, True])
def test_shape_does_not_change_what_an_inline_transform_means(engine, rng, align_corners):
    picture = noise(rng, (9, 12))
    result = warpcli.apply(picture, ["translate:2,1"], shape=(24, 6), align_corners=align_corners, **engine)
    positions = (xyz_indices((6, 24)) + 0.5) * (0.5, 1.5) - 0.5 - (2, 1)
    assert_close(result.data, array_at(picture, positions))


def test_spacing_is_exact_and_keeps_the_centre(engine, rng):
    volume = random_volume(rng)
    sizes = np.linalg.norm(volume.affine[:3, :3], axis=0)
    shape = tuple(np.floor(volume.shape * sizes / (1.3, 3, 2) + 0.5).astype(int))
    linear = volume.affine[:3, :3] / sizes * (1.3, 3, 2)
    affine = homogeneous(linear, middle(volume.shape, volume.affine) - middle(shape, homogeneous(linear)))
    result = warpcli.apply(volume, ["translate:1,2,-1"], spacing=(1.3, 3, 2), **engine)
    assert_close(result.affine, affine)
    assert_close(result.data, volume_at(volume, world_points(shape, affine) - (1, 2, -1)))


def test_fit_holds_a_quarter_turn_exactly(engine, rng):
    picture = noise(rng, (5, 8))
    assert_same(warpcli.apply(picture, ["rotate:90"], fit=True, **engine).data, np.rot90(picture))


def test_fit_grows_to_the_outline_of_a_turned_picture(engine, rng):
    picture = noise(rng, (9, 12))
    # The outline spans 12 cos 30 + 9 sin 30 = 14.9 by 12 sin 30 + 9 cos 30 = 13.8.
    cos, sin = np.cos(np.pi / 6), 0.5
    positions = (xyz_indices((14, 15)) - (7, 6.5)) @ np.array([[cos, sin], [-sin, cos]]) + (5.5, 4)
    assert_close(warpcli.apply(picture, ["rotate:30"], fit=True, **engine).data, array_at(picture, positions))


def test_fit_shrinks_to_a_smaller_image(engine, rng):
    picture = noise(rng, (8, 12))
    result = warpcli.apply(picture, ["scale:0.5"], fit=True, **engine)
    assert_close(result.data, picture.reshape(4, 2, 6, 2).mean(axis=(1, 3)))


def test_fit_moves_the_header_with_the_volume(engine, rng):
    volume = random_volume(rng)
    result = warpcli.apply(volume, ["translate:40,-7.3,11"], fit=True, **engine)
    assert_close(result.data, volume.get_fdata())
    assert_close(result.affine, homogeneous(np.eye(3), (40, -7.3, 11)) @ volume.affine)


def test_three_axes_are_refused_when_nothing_tells_channels_from_z(rng):
    with pytest.raises(InputError, match="ndim"):
        warpcli.apply(noise(rng, (6, 7, 3)), ["rotate:30"])


def test_channels_that_seem_to_come_first_are_refused_until_named(rng):
    image = noise(rng, (3, 6, 7))
    with pytest.raises(InputError, match="channels"):
        warpcli.apply(image, ["translate:1,0"])
    result = warpcli.apply(image, ["translate:1,0"], channels="first", padding="periodic")
    assert_same(result.data, np.roll(image, 1, axis=2))


@pytest.mark.parametrize(
    "reference",
    [(30, 40), (3, 30, 40), (6, 30, 40), (8, 6, 30, 40), (30, 40, 3), (30, 40, 6), (8, 30, 40, 6)],
)
def test_a_reference_lends_its_height_and_width_to_a_picture_with_channels_first(reference, rng):
    image = noise(rng, (6, 35, 45))
    result = warpcli.apply(image, ["translate:0,0"], reference=np.zeros(reference), channels="first")
    assert_same(result.data, image[:, :30, :40])


@pytest.mark.parametrize(
    "options",
    [
        {"shape": (0, 5)},
        {"shape": (4, 5, 6)},
        {"spacing": (-1, 1)},
        {"shape": (4, 5), "spacing": (2, 2)},
        {"interp": "bspline6"},
        {"padding": "mirror-ish"},
        {"dtype": "float7"},
    ],
    ids=str,
)
def test_options_that_make_no_sense_are_refused(rng, options):
    with pytest.raises(InputError):
        warpcli.apply(noise(rng, SHAPES[2]), ["translate:1,0"], **options)
