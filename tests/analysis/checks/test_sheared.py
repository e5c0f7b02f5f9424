"""Shear is mentioned exactly where ITK cannot open what warpcli writes."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import noise, random_volume

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")


def tilted(rng, shear):
    matrix = np.diag([2.0, 2, 2, 1])
    matrix[1, 2], matrix[:3, 3] = 2 * shear, -8
    return nib.Nifti1Image(noise(rng, (9, 9, 9)), matrix)


def itk_opens(path):
    try:
        sitk.ReadImage(path)
    except RuntimeError:
        return False
    return True


@pytest.mark.parametrize("shear", [0, 2e-5, 5e-4, 0.3])
def test_an_image_that_itk_cannot_open_draws_a_note_that_strict_lets_pass(rng, tmp_path, shear):
    path = tmp_path / "out.nii"
    result = warpcli.apply(random_volume(rng), [], path, reference=tilted(rng, shear), strict=True)
    assert [note.split()[-1] for note in result.warnings] == ([] if itk_opens(path) else ["[sheared]"])


def test_a_jacobian_draws_the_note_too(rng, tmp_path):
    (note,) = warpcli.jacobian("scale:2", tmp_path / "out.nii", reference=tilted(rng, 0.3)).warnings
    assert note.endswith("[sheared]")


def test_an_input_that_was_sheared_already_is_quiet(rng, tmp_path):
    assert warpcli.apply(tilted(rng, 0.3), "rotate:5", tmp_path / "out.nii").warnings == []


@pytest.mark.parametrize("shear", [0, 2e-5, 5e-4, 0.3])
def test_a_field_that_itk_cannot_open_draws_a_warning(rng, tmp_path, shear):
    path = tmp_path / "field.nii"
    result = warpcli.convert(path, "translate:1,2,3", to="itk", field=True, target=tilted(rng, shear))
    assert [line.split()[-1] for line in result.warnings] == ([] if itk_opens(path) else ["[export]"])


def test_itk_reads_the_advised_h5_on_the_sheared_grid(rng, tmp_path):
    path, target = tmp_path / "field.h5", tilted(rng, 0.3)
    warpcli.convert(path, "scale:2", to="itk", field=True, source=target, target=target, strict=True)
    centre, step = np.array([0, -2.4, 0]), np.array([2, -1, 3])
    np.testing.assert_allclose(
        sitk.ReadTransform(path).TransformPoint(centre + step), centre + step / 2, atol=1e-4
    )
