"""Headers that bend their standard, judged by SimpleITK's and FreeSurfer's readings of them."""

import struct

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import assert_close, noise, random_volume

import warpcli

LPS = np.diag([-1, -1, 1])


def written(path, volume, extensions=b"", **fields):
    """Write the header as it is given; nibabel would repair it."""
    header = volume.header.copy()
    header["vox_offset"], header["scl_slope"], header["scl_inter"] = 352 + len(extensions), 1, 0
    for name, value in fields.items():
        header[name] = value
    flag = struct.pack("4B", bool(extensions), 0, 0, 0)
    path.write_bytes(header.binaryblock + flag + extensions + np.asarray(volume.dataobj).tobytes("F"))
    return path


def extension(size, length):
    return struct.pack("=ii", size, 6).ljust(length, b"a")


@pytest.mark.parametrize(
    "fields",
    [
        {"extensions": extension(32, 32) + bytes(64)},
        {"extensions": bytes(32)},
        {"extensions": extension(24, 32)},
        {"extensions": extension(4096, 32)},
        {"extensions": extension(-16, 32)},
        {"scl_slope": 2, "scl_inter": np.nan},
        {"scl_slope": 2, "scl_inter": np.inf},
        {"dim": (4, 9, 11, 10, 0, 0, 0, 0)},
        {"dim": (5, 9, 11, 10, 0, 0, 0, 0)},
        {"sform_code": 9, "qform_code": 0},
        {"sform_code": 0, "qform_code": 77},
        {"sform_code": 0, "pixdim": (-2, 2, 2, 2, 1, 1, 1, 1)},
        {"sform_code": 0, "quatern_b": 0.707107, "quatern_c": 0.707108, "quatern_d": 0},
        {"sform_code": 0, "quatern_b": 0, "quatern_c": 0.71, "quatern_d": 0.71},
    ],
)
def test_a_sloppy_nifti_is_read_as_itk_reads_it(rng, tmp_path, fields):
    path = written(tmp_path / "in.nii", random_volume(rng), **fields)
    expected = sitk.ReadImage(path)
    assert warpcli.apply(path, [], tmp_path / "out.nii", interp="nearest", ignore="history").warnings == []
    output = nib.load(tmp_path / "out.nii")
    assert_close(output.get_fdata().T, sitk.GetArrayFromImage(expected))
    assert_close(LPS @ output.affine[:3, 3], np.array(expected.GetOrigin()))
    axes = np.reshape(expected.GetDirection(), (3, 3)) * expected.GetSpacing()
    assert_close(LPS @ output.affine[:3, :3], axes, 2e-3)


def test_a_quaternion_far_too_long_is_still_refused(rng, tmp_path):
    path = written(tmp_path / "in.nii", random_volume(rng), sform_code=0, quatern_b=3)
    with pytest.raises(warpcli.InputError, match="singular or not finite"):
        warpcli.apply(path)


@pytest.mark.parametrize("flag", [0, -1])
def test_an_mgh_without_its_flag_is_coronal_whatever_follows_the_flag(rng, tmp_path, flag):
    nib.save(nib.MGHImage(noise(rng, (12, 10, 8)), np.diag([2.0, 3, 4, 1])), path := tmp_path / "in.mgh")
    content = path.read_bytes()
    path.write_bytes(content[:28] + struct.pack(">h", flag) + content[30:])
    assert_close(warpcli.apply(path).affine[:3], np.array([[-1, 0, 0, 6], [0, 0, 1, -4], [0, -1, 0, 5]]))
