"""An ITK field is the identity outside its grid, so a field that ends in a jump has no inverse in its gap."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import assert_close, homogeneous, nifti, noise

import warpcli


@pytest.fixture(autouse=True)
def field(tmp_path, monkeypatch):
    """It spans 0 to 11 mm, and moves points 4 mm up. So none goes to z from -0.5 to 3.5."""
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(sitk.GetImageFromArray(np.tile([0.0, 0, 4], (12, 12, 12, 1)), isVector=True), "warp.nii")


def volume(data, first):
    return nifti(data, homogeneous(np.diag([-1.0, -1, 1]), np.multiply(first, (-1, -1, 1))))


def test_a_point_in_the_gap_draws_a_warning_and_one_beside_it_does_not():
    itk = sitk.DisplacementFieldTransform(sitk.ReadImage("warp.nii", sitk.sitkVectorFloat64))
    beside = warpcli.points([[5, 5, 6], [5, 5, -3]], "warp.nii", lps=True, strict=True).data
    assert_close(np.array([itk.TransformPoint(point) for point in beside]), np.array([[5, 5, 6], [5, 5, -3]]))
    with pytest.raises(warpcli.InputError, match=r"1 of 2 points lie in the gap.*outside=edge"):
        warpcli.points([[5, 5, 6], [5, 5, 1]], "warp.nii", lps=True, strict=True)
    meant = warpcli.points([[5, 5, 1]], "warp.nii,outside=edge", lps=True, strict=True)
    assert_close(meant.data, np.array([[5, 5, -3]]))


def test_an_image_that_reaches_past_the_field_draws_a_warning(rng):
    large = volume(1 + noise(rng, (24, 24, 24)), (-6, -6, -6))
    with pytest.raises(warpcli.InputError, match="read across the gap"):
        warpcli.apply(large, "warp.nii,invert", reference=large, strict=True)
    blank = warpcli.apply(large, "warp.nii,invert,outside=fill", reference=large, strict=True).data
    assert not blank[12, 12, 6:9].any()
    assert_close(blank[12, 12, 10:20], large.get_fdata()[12, 12, 6:16])


@pytest.mark.parametrize("margin", [0, 6])
def test_an_image_with_nothing_past_the_field_stays_quiet(rng, margin):
    image = volume(np.pad(1 + noise(rng, (12, 12, 12)), margin), (-margin,) * 3)
    nib.save(image, "in.nii")
    assert not warpcli.apply("in.nii", "warp.nii,invert", reference="in.nii").warnings
