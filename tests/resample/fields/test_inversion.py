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


@pytest.mark.slow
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


@pytest.mark.slow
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


def positions_file(path, positions):
    return f"mrtrix:{saved(nifti(positions.astype(np.float32), np.eye(4)), path)}"


@pytest.mark.filterwarnings("ignore:.*landed nowhere")
def test_a_masked_field_inverts_up_to_the_rim_of_its_holes(engine, tmp_path):
    nodes = indices(SHAPE)
    positions = nodes + 3 * np.sin(nodes[..., [1, 2, 0]] / 4)
    inside = np.linalg.norm(nodes - 12, axis=-1) < 9
    link = positions_file(tmp_path / "masked.nii", np.where(inside[..., None], positions, np.nan))
    assert_close(warpcli.points(positions[inside], link, **engine).data, nodes[inside], atol=0.01)
    assert np.isnan(warpcli.points(positions[[1, -2], 1, 1], link, **engine).data).all()


def test_fit_holds_what_a_field_that_ends_within_the_image_shows_of_it(engine, rng, tmp_path):
    volume = rng.random(SHAPE, np.float32)
    link = positions_file(tmp_path / "part.nii", indices((5, 6, 7)) + 8)
    assert_close(
        warpcli.apply(nifti(volume, np.eye(4)), link, fit=True, **engine).data, volume[8:13, 8:14, 8:15]
    )


@pytest.mark.parametrize("name", ["fsl", "spm", "mrtrix", "itk"])
def test_a_field_of_one_slice_has_a_jacobian_and_an_inverse(engine, tmp_path, name):
    image, path = nifti(np.zeros((9, 8, 1), np.float32), np.eye(4)), tmp_path / "field.nii"
    motion = Transform("world", np.array([[2, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0.25], [0, 0, 0, 1]]))
    warpcli.convert(path, motion, to=name, field=True, source=image, target=image)
    assert_close(warpcli.jacobian(f"{name}:{path}", **engine).data, np.full((9, 8, 1), 0.5))
    moved = warpcli.points(np.array([[1.5, 2, -0.25]]), f"{name}:{path}", source=image, **engine)
    assert_close(moved.data, np.array([[3.0, 2, 0]]), atol=0.01)


def test_the_knots_that_carry_a_niftyreg_grid_on_are_no_fold(tmp_path):
    # Carried on, a half turn's outermost displacement runs back against the knots within.
    image = nifti((indices((6, 6, 6)) * [-1.0, -1, 1])[:, :, :, None].astype(np.float32), np.eye(4))
    image.header.set_intent("vector", name="NREG_TRANS")
    image.header["intent_p1"] = 2
    moved = warpcli.points(np.array([[-2.0, -3, 2]]), saved(image, tmp_path / "cpp.nii"))
    assert_close(moved.data, np.array([[2.0, 3, 2]]), atol=0.01)
    assert moved.details["inversion"]["folded_share"] == 0
