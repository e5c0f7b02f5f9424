"""Jacobians, and modulation by them."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import (
    assert_close,
    indices,
    nifti,
    random_affine,
    random_matrix,
    random_volume,
    saved,
    smooth_field,
    world_points,
)

import warpcli
from warpcli import Transform

SHAPE = (20, 22, 18)


def blob(shape, width=2.5):
    return np.exp(-(((indices(shape) - (np.array(shape) - 1) / 2) / width) ** 2).sum(-1)).astype(np.float32)


def test_the_determinant_is_numpys_central_differences_in_mm(engine, rng, tmp_path):
    affine, vectors, matrix = random_affine(rng, SHAPE), smooth_field(rng, SHAPE), random_matrix(rng)
    field = saved(nifti(vectors, affine), tmp_path / "field.nii")
    positions = world_points(SHAPE, affine) + vectors
    by_index = np.stack(np.gradient(positions, axis=(0, 1, 2)), axis=-1)
    expected = np.linalg.det(by_index) / np.linalg.det(affine) / np.linalg.det(matrix)
    chain = [Transform("world", matrix), f"world:{field}"]
    assert_close(warpcli.jacobian(chain, **engine).data, expected)
    warpcli.jacobian(chain, tmp_path / "log.nii.gz", log=True, **engine)
    assert_close(nib.load(tmp_path / "log.nii.gz").get_fdata(), np.log(expected))


def test_it_is_simpleitks_inside_the_edge(rng, tmp_path):
    vectors = smooth_field(rng, SHAPE).astype(float)
    field = sitk.GetImageFromArray(vectors, isVector=True)
    field.SetSpacing((1.5, 2, 2.5))
    sitk.WriteImage(field, tmp_path / "warp.nii.gz")
    expected = sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(field)).T
    found = warpcli.jacobian(f"itk:{tmp_path / 'warp.nii.gz'}").data
    assert_close(found[1:-1, 1:-1, 1:-1], expected[1:-1, 1:-1, 1:-1])


def test_magnifying_gives_less_than_one(rng):
    assert_close(warpcli.jacobian("scale:2", reference=random_volume(rng, SHAPE)).data, np.full(SHAPE, 1 / 8))
    assert_close(warpcli.jacobian("scale:2", reference=np.zeros((4, 6))).data, np.full((4, 6), 1 / 4))


def test_the_logarithm_of_a_mirror_is_nan_with_a_warning(rng):
    with pytest.warns(warpcli.WarpWarning, match="NaN"):
        assert np.isnan(warpcli.jacobian("flip:x", reference=random_volume(rng), log=True).data).all()


def test_a_chain_that_names_no_grid_asks_for_a_reference():
    with pytest.raises(warpcli.InputError, match="-r"):
        warpcli.jacobian(Transform("world", np.eye(4)))


@pytest.mark.parametrize("frames", [1, 3])
def test_modulating_keeps_the_total(engine, rng, frames):
    data = blob(SHAPE)[..., None] * np.arange(1, frames + 1, dtype=np.float32)
    volume = nifti(data, random_affine(rng, SHAPE))
    chain = ["scale:1.3,-1.1,1.2", Transform("pixel", smooth_field(rng, SHAPE))]
    totals = warpcli.apply(volume, chain, modulate=True, **engine).data.sum((0, 1, 2))
    np.testing.assert_allclose(totals, data.sum((0, 1, 2)), rtol=0.01)


def test_a_pictures_total_is_kept_on_a_new_grid():
    picture = blob((40, 40), 6)
    assert warpcli.apply(picture, shape=(80, 60), modulate=True).data.sum() == pytest.approx(
        picture.sum(), 1e-3
    )


@pytest.mark.parametrize("field_first", [True, False])
def test_one_links_modulation_leaves_the_others_change_of_size(engine, rng, field_first):
    volume = nifti(blob(SHAPE), random_affine(rng, SHAPE))
    chain = [Transform("pixel", smooth_field(rng, SHAPE), modulate=True), "scale:1.2"]
    total = warpcli.apply(volume, chain if field_first else chain[::-1], **engine).data.sum()
    assert total == pytest.approx(blob(SHAPE).sum() * 1.2**3, rel=0.01)


def test_the_fill_is_not_modulated():
    result = warpcli.apply(np.ones((20, 20), np.float32), "scale:0.5", modulate=True, fill=-7).data
    assert (result[0, 0], result[10, 10]) == (-7, 4)


def test_modulating_past_an_integer_type_warns():
    with pytest.warns(warpcli.WarpWarning, match="--dtype float32"):
        warpcli.apply(np.full((20, 20), 200, np.uint8), "scale:0.5", modulate=True)


def test_labels_are_not_modulated():
    with pytest.raises(warpcli.InputError, match="Labels"):
        warpcli.apply(np.ones((4, 4), np.uint8), "scale:2", modulate=True, interp="label")
