"""Fields the other way. The forward map, read with SciPy, must take each answer back."""

import numpy as np
import pytest
from helpers import assert_close, indices, nifti, random_affine, saved, scipy_at, smooth_field, world_points
from scipy.spatial.transform import Rotation

import warpcli
from warpcli import Transform

SHAPE = (26, 30, 24)


def forward(field, points):
    moves = [scipy_at(field[..., c], points, mode="nearest") for c in range(field.shape[-1])]
    return points + np.stack(moves, axis=-1)


def inverse_positions(field, tmp_path, engine, **options):
    """Where the inverse of an `[i, j, k]` pixel field takes each index."""
    link = Transform("pixel", field, invert=True, **options)
    volume = nifti(np.zeros(field.shape[:3], np.float32), np.diag([2.0, 2, 2, 1]))
    result = warpcli.convert(
        tmp_path / "back.npy", [link], to="pixel", absolute=True, source=volume, target=volume, **engine
    )
    return np.load(tmp_path / "back.npy"), result


@pytest.mark.parametrize("degrees", [0, 30, 70])
def test_a_smooth_field_inverts_to_a_hundredth_of_a_voxel(engine, rng, tmp_path, degrees):
    centred = indices(SHAPE) - (np.array(SHAPE) - 1) / 2
    turn = Rotation.from_rotvec(np.radians(degrees) * np.array([0.36, 0.48, 0.8])).as_matrix()
    field = (centred @ turn.T - centred + smooth_field(rng, SHAPE)).astype(np.float32)
    found, result = inverse_positions(field, tmp_path, engine)
    assert_close(forward(field, found), indices(SHAPE), atol=0.01)
    assert result.details["inversion"]["residual_voxels"] < 0.01
    assert result.warnings == []


def test_a_strong_swirl_inverts(engine):
    offsets = indices((64, 64)) - 31.5
    radius, angle = np.hypot(*offsets.T).T, np.arctan2(offsets[..., 1], offsets[..., 0])
    angle = angle + 2.5 * np.exp(-((radius / 14) ** 2))
    field = np.stack([np.cos(angle), np.sin(angle)], axis=-1) * radius[..., None] - offsets
    link = Transform("pixel", field, order="zyx", invert=True)
    found = warpcli.apply(indices((64, 64)), [link], padding="border", **engine).data
    assert_close(forward(field, found)[2:-2, 2:-2], indices((64, 64))[2:-2, 2:-2], atol=0.01)


@pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
def test_a_fold_draws_a_warning_with_its_share_and_still_has_an_answer(engine, tmp_path):
    field = np.zeros((*SHAPE, 3), np.float32)
    field[..., 0] = 3 * np.sin(indices(SHAPE)[..., 0] * 0.6)
    share = np.mean(1 + np.gradient(field[..., 0], axis=0) <= 0)
    found, result = inverse_positions(field, tmp_path, engine)
    assert result.details["inversion"]["folded_share"] == pytest.approx(share)
    assert [f"folds at {100 * share:.2g}%" in warning for warning in result.warnings] == [True]
    assert_close(forward(field, found), indices(SHAPE), atol=0.01)


@pytest.mark.filterwarnings("ignore:.*landed nowhere")
@pytest.mark.parametrize(("outside", "expected"), [("edge", -2), ("identity", 3), ("fill", np.nan)])
def test_the_rule_for_beyond_the_grid_holds_for_the_inverse(tmp_path, outside, expected):
    field = np.zeros((*SHAPE, 3), np.float32)
    field[..., 0] = 5
    volume = nifti(np.zeros(SHAPE, np.float32), np.diag([2.0, 2, 2, 1]))
    link = Transform("pixel", field, outside=outside, source=volume, target=volume)
    moved = warpcli.points(np.array([[10.0, 4, 4], [-17, 4, 4]]), [link], source=volume, voxel=True).data
    assert_close(moved[:, 0], np.array([5, expected - 20]), atol=1e-3)


def test_a_field_and_its_inverse_undo_each_other_in_the_middle_of_a_chain(engine, rng, tmp_path):
    affine = random_affine(rng, SHAPE)
    field = saved(nifti(smooth_field(rng, SHAPE, 2.0), affine), tmp_path / "field.nii")
    points = world_points(SHAPE, affine)
    chain = ["translate:1,0,0", f"world:{field}", f"world:{field},invert", "translate:-1,0,0"]
    moved = warpcli.apply(
        nifti(points[..., 1].copy(), affine), chain, reference=field, padding="border", **engine
    )
    assert_close(moved.data, points[..., 1], atol=0.01)


def test_a_field_that_flattens_space_is_refused(tmp_path):
    with pytest.raises(warpcli.InputError, match="no inverse"):
        inverse_positions(-indices(SHAPE), tmp_path, {})
    assert not list(tmp_path.iterdir())


def test_fit_holds_all_of_a_picture_that_a_field_moves(engine):
    flow = np.zeros((10, 12, 2), np.float32)
    flow[..., 0] = 7
    picture = np.arange(120, dtype=np.float32).reshape(10, 12)
    assert_close(warpcli.apply(picture, [Transform("pixel", flow)], fit=True, **engine).data, picture, 0.01)
