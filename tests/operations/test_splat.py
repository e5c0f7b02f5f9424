"""`splat`: an image pushed forward, which is the adjoint of sampling it."""

import numpy as np
import pytest
from helpers import (
    assert_same,
    nifti,
    noise,
    random_affine,
    random_matrix,
    random_volume,
    saved,
    smooth_field,
)

import warpcli
from warpcli import Transform

pytestmark = pytest.mark.filterwarnings("ignore:.*lie outside:warpcli.WarpWarning")


@pytest.mark.parametrize("seed", range(6))
def test_splat_is_the_adjoint_of_sampling(engine, tmp_path, seed):
    rng = np.random.default_rng(seed)
    x, y = random_volume(rng, (8, 9, 7)), random_volume(rng, (10, 7, 9))
    # Strong enough to fold.
    field = saved(nifti(smooth_field(rng, y.shape, 8), y.affine), tmp_path / "field.nii")
    matrix = random_matrix(rng)
    pulled = warpcli.apply(x, [Transform("world", matrix), f"world:{field}"], reference=y, **engine)
    back = [f"world:{field},invert", Transform("world", matrix, invert=True)]
    pushed = warpcli.splat(y, back, reference=x, reduce="add", threads=1 + seed % 3, **engine)
    assert (pulled.data * y.get_fdata()).sum() == pytest.approx((x.get_fdata() * pushed.data).sum(), 1e-5)
    assert "inversion" not in pushed.details


def test_adding_keeps_the_total_of_each_frame(engine, rng):
    series = nifti(noise(rng, (40, 40, 40, 2)), random_affine(rng, (40, 40, 40)))
    pushed = warpcli.splat(series, ["rotate:10,20,30", "scale:0.4"], reduce="add", **engine).data
    np.testing.assert_allclose(pushed.sum((0, 1, 2), float), series.get_fdata().sum((0, 1, 2)), 1e-6)


def test_a_forward_flow_moves_pixels_and_leaves_holes(engine, tmp_path):
    picture, flow = np.array([[10, 20, 40, 80]], np.uint8), np.zeros((1, 4, 2), np.float32)
    flow[0, 0, 0] = 2
    link = Transform("pixel", flow, invert=True)
    result = warpcli.splat(picture, link, fill=9, coverage=tmp_path / "mask.npy", **engine)
    assert_same(result.data, np.array([[9, 20, 25, 80]], np.uint8))
    assert_same(np.load(tmp_path / "mask.npy"), np.array([[0, 1, 1, 1]], np.uint8))


def test_a_nan_is_pushed_only_to_where_it_lands(engine):
    picture = np.array([[1, np.nan, 3, 4]], np.float32)
    pushed = warpcli.splat(picture, "translate:1,0", **engine).data
    assert_same(pushed, np.array([[0, 1, np.nan, 3]], np.float32))


def test_a_grid_too_large_to_sum_on_is_refused_before_it_is_made():
    with pytest.raises(warpcli.InputError, match="smaller grid"):
        warpcli.splat(np.ones((2, 2, 2)), "scale:2", shape=(30_000,) * 3, dry_run=True)


def test_modulate_is_never_ignored():
    with pytest.raises(warpcli.InputError, match="modulate"):
        warpcli.splat(np.eye(2), "scale:2,modulate")
