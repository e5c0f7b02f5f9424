"""Which tool a file is taken for, where more than one could claim it."""

import nibabel as nib
import numpy as np
import pytest

import warpcli
from warpcli.analysis.identify import candidates
from warpcli.transforms.files.detect_tool import marked_format


def test_a_freesurfer_warp_that_kept_an_afni_extension_is_freesurfers(tmp_path):
    field = nib.Nifti1Image(np.zeros((4, 4, 4, 1, 3), "f4"), np.eye(4))
    field.header["intent_code"] = 1006
    for code, content in ((4, b"x_delta~y_delta~z_delta"), (14, b">")):
        field.header.extensions.append(nib.nifti1.Nifti1Extension(code, content))
    nib.save(field, tmp_path / "warp.nii")
    assert marked_format(tmp_path / "warp.nii") == "freesurfer"


def test_identify_tries_itk_before_freesurfer_which_can_give_the_same_map():
    tried = [each.format for each in candidates.readings(warpcli.Transform(None, np.eye(4)))]
    assert tried.index("itk") < tried.index("freesurfer")


def test_a_missing_spm_file_is_called_missing(tmp_path):
    with pytest.raises(warpcli.InputError, match="does not exist"):
        warpcli.points(np.zeros((1, 3)), f"spm:{tmp_path / 'absent_sn.mat'}")
