"""`identify` where the readings lie a voxel or so apart, as between the scans of one visit."""

import numpy as np
import pytest
from helpers import homogeneous, move, nifti, volume_at, world_points
from scipy import ndimage
from scipy.spatial.transform import Rotation

import warpcli

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.slow]

inv = np.linalg.inv


def rigid(degrees, mm):
    return homogeneous(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), mm)


def centred(linear, shape):
    return homogeneous(linear, -linear @ (np.array(shape) - 1) / 2)


PULL = rigid((1.4, -1, 1), (2, -2.8, 2))


@pytest.fixture
def visit(rng):
    """Make an oblique slab and a head, of which `pull` takes the head's points to the slab's, 0.3 mm off."""
    shape, slab_shape = (72, 80, 72), (64, 64, 30)
    world = centred(2.4 * np.eye(3), shape)
    slab_world = centred(rigid((15, 0, 3), 0)[:3, :3] * (-3.2, 3.2, 3.4), slab_shape)
    folds = ndimage.gaussian_filter(rng.normal(size=shape), 2.5)
    inside = np.linalg.norm(world_points(shape, world) / (65, 80, 60), axis=-1) < 1
    white = 1 / (1 + np.exp(-3 * folds / folds.std()))
    head = nifti(inside * (0.6 + 0.4 * white) + rng.normal(0, 0.02, shape), world)
    epi = nifti(ndimage.gaussian_filter(inside * (1 - 0.3 * white), 1.5), world)

    def make(pull):
        points = move(rigid((0, 0, 0), (0.2, 0.1, -0.2)) @ inv(pull), world_points(slab_shape, slab_world))
        values = volume_at(epi, points) * np.exp(points @ (0.003, -0.002, 0.002))
        slab = nifti(np.abs(values + rng.normal(0, 0.05, slab_shape)), slab_world)
        return {"source": slab, "target": head}

    return make


@pytest.mark.parametrize(
    ("matrix", "reading"), [(PULL, "niftyreg:<ndarray>"), (inv(PULL), "niftyreg:<ndarray>,invert")]
)
def test_a_slab_is_told_from_readings_that_score_alike(visit, matrix, reading):
    found = warpcli.identify(matrix, **visit(PULL)).details
    best = found["candidates"][0]
    assert found["candidates"][1]["score"] > 0.9 * best["score"]
    assert found["confident"]
    assert reading in [best["transform"], *best["same_as"]]


@pytest.mark.parametrize(
    "truth",
    [rigid((-1, 1, 1.4), (3.4, -1.5, 1.5)), PULL @ rigid((0, 0, 0), (1, -1, 1))],
    ids=["another pair", "one link of two"],
)
def test_a_matrix_that_is_half_a_voxel_or_more_off_is_not_vouched_for(visit, truth):
    assert not warpcli.identify(PULL, **visit(truth)).details["confident"]


def test_a_source_that_is_registered_already_is_named_as_the_likely_cause(visit):
    assert "before the registration" in warpcli.identify(PULL, **visit(np.eye(4))).details["doubt"]


def test_readings_closer_than_the_images_can_show_leave_it_unsure(visit):
    # Inverted and read as LPS, this shift differs only in the sign of its last number.
    pull = rigid((0, 0, 0), (3, -3, 0.3))
    images = visit(pull)
    images["source"] = nifti(
        volume_at(
            images["source"], world_points((60, 60, 28), level := centred(3.3 * np.eye(3), (60, 60, 28)))
        ),
        level,
    )
    found = warpcli.identify(pull, **images).details
    assert "too much alike" in found["doubt"]


def test_a_shift_along_stripes_is_not_vouched_for(rng):
    stripes = np.tile(ndimage.gaussian_filter(rng.normal(size=120), 12), (100, 1))
    moving, fixed = (
        each + rng.normal(0, 0.01, each.shape) for each in (stripes, np.roll(stripes, -1, axis=1))
    )
    assert not warpcli.identify("pixel:1,0,1;0,1,2", source=fixed, target=moving).details["confident"]
