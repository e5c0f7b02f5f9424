"""How the links of a chain compose, against numpy, torch and SciPy."""

import numpy as np
import pytest
from helpers import (
    array_at,
    assert_close,
    assert_same,
    indices,
    move,
    nifti,
    noise,
    random_affine,
    random_matrix,
    random_volume,
    saved,
    scipy_at,
    smooth_field,
    volume_at,
    world_points,
    xyz_indices,
)
from torch_answers import affine_grid, grid_sample

import warpcli
from warpcli import InputError, Transform

SHAPES = {2: (9, 12), 3: (6, 7, 9)}


def field_at(field, affine, points):
    positions = move(np.linalg.inv(affine), points)
    return np.stack([scipy_at(field[..., n], positions, mode="nearest") for n in range(3)], axis=-1)


def test_transforms_are_listed_in_the_order_the_image_travels(engine, rng):
    picture = noise(rng, (7, 7))
    result = warpcli.apply(picture, ["translate:2,0", "rotate:90"], padding="periodic", **engine)
    assert_same(result.data, np.rot90(np.roll(picture, 2, axis=1)))


@pytest.mark.parametrize(
    "chain",
    [
        ["translate:0.5,0.5", "translate:-0.5,-0.5"],
        ["rotate:30"] * 12,
        ["scale:0.25", "scale:4"],
        ["theta:0.9,0.3,0.1;-0.2,1.1,0", "theta:0.9,0.3,0.1;-0.2,1.1,0,invert"],
    ],
    ids=lambda chain: chain[0],
)
def test_a_chain_that_undoes_itself_loses_nothing(engine, rng, chain):
    picture = noise(rng, SHAPES[2])
    assert_same(warpcli.apply(picture, chain, **engine).data, picture)


@pytest.mark.parametrize("ndim", [2, 3])
def test_thetas_compose_and_invert_as_matrices(engine, rng, ndim):
    image = noise(rng, SHAPES[ndim])
    first, second = random_matrix(rng, ndim, shift=0.3), random_matrix(rng, ndim, shift=0.3)
    chain = [Transform("theta", first[:-1]), Transform("theta", second[:-1], invert=True)]
    expected = grid_sample(image, affine_grid((first @ np.linalg.inv(second))[:-1], image.shape))
    assert_close(warpcli.apply(image, chain, **engine).data, expected)


@pytest.mark.parametrize("links", ["mf", "fm", "ff", "mfmfm"])
def test_matrices_and_fields_compose_into_one_interpolation(engine, rng, tmp_path, links):
    volume, reference = random_volume(rng), random_volume(rng, (8, 9, 7))
    points, chain = world_points(reference.shape, reference.affine), []
    # A point of the output meets the last link first.
    for n, link in enumerate(reversed(links)):
        if link == "m":
            matrix = random_matrix(rng)
            points = move(np.linalg.inv(matrix), points)
            chain.insert(0, Transform("world", matrix))
        else:
            field, affine = smooth_field(rng, (7, 8, 6)), random_affine(rng, (7, 8, 6))
            points = points + field_at(field, affine, points)
            chain.insert(0, Transform("world", saved(nifti(field, affine), tmp_path / f"{n}.nii")))
    assert_close(warpcli.apply(volume, chain, reference=reference, **engine).data, volume_at(volume, points))


def test_a_field_may_follow_a_homography(engine, rng):
    picture, flow = noise(rng, SHAPES[2]), smooth_field(rng, SHAPES[2])
    matrix = np.array([[1.1, 0.1, -1], [0.05, 0.9, 1], [0.01, -0.02, 1]])
    result = warpcli.apply(picture, [Transform("pixel", matrix), Transform("pixel", flow)], **engine)
    positions = move(np.linalg.inv(matrix), xyz_indices(picture.shape) + flow)
    assert_close(result.data, array_at(picture, positions))


def test_every_frame_of_a_series_is_warped_alike(engine, rng):
    series, matrix = random_volume(rng, (6, 7, 8, 3)), random_matrix(rng)
    pull = np.linalg.inv(matrix @ series.affine) @ series.affine
    frames = [scipy_at(series.get_fdata()[..., n], move(pull, indices((6, 7, 8)))) for n in range(3)]
    assert_close(warpcli.apply(series, [Transform("world", matrix)], **engine).data, np.stack(frames, -1))


def test_another_count_of_matrices_than_of_frames_is_refused(rng):
    with pytest.raises(InputError, match=r"\b2\b.* has 3 frames"):
        warpcli.apply(random_volume(rng, (6, 7, 8, 3)), [Transform("world", np.stack([np.eye(4)] * 2))])
