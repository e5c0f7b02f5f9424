"""SPM's deformations, judged by SciPy's reading of the positions that they hold."""

import nibabel as nib
import numpy as np
import pytest
from helpers import (
    STORED_FILES,
    assert_close,
    homogeneous,
    move,
    nifti,
    random_matrix,
    random_volume,
    saved,
    volume_at,
    world_points,
)
from scipy.io import savemat

import warpcli
from warpcli import InputError

DEFORMATION = STORED_FILES / "spm" / "y_moving.nii"


def positions():
    return nib.load(DEFORMATION).get_fdata()[:, :, :, 0]


def unmarked(tmp_path, description, shape=None):
    original = nib.load(DEFORMATION)
    image = nifti(original.get_fdata().reshape(shape or original.shape), original.affine)
    image.header["descrip"] = description
    return saved(image, tmp_path / "field.nii")


@pytest.mark.parametrize("handedness", [1, -1])
def test_a_deformation_is_detected_and_loses_no_edge_voxel(engine, rng, handedness):
    moving = random_volume(rng, handedness=handedness)
    result = warpcli.apply(moving, [DEFORMATION], **engine)
    assert_close(result.data, volume_at(moving, positions()))
    assert_close(result.affine, nib.load(DEFORMATION).affine)


def test_a_deformation_without_the_intent_applies_when_named(rng, tmp_path):
    moving = random_volume(rng)
    result = warpcli.apply(moving, [f"spm:{unmarked(tmp_path, 'Inverse Deformation')}"])
    assert_close(result.data, volume_at(moving, positions()))


def test_it_is_linear_between_nodes_and_blank_past_the_last(engine, rng):
    moving, field, nodes = random_volume(rng), nib.load(DEFORMATION), positions()
    shifted = nifti(np.zeros(field.shape[:3]), field.affine @ homogeneous(np.eye(3), (0.25, 0, 0)))
    result = warpcli.apply(moving, [DEFORMATION], reference=shifted, **engine)
    assert_close(result.data[:-1], volume_at(moving, 0.75 * nodes[:-1] + 0.25 * nodes[1:]))
    assert not result.data[-1].any()


@pytest.mark.parametrize("description", ["Flow Field", "Velocity"])
def test_dartels_and_shoots_velocities_are_refused(rng, tmp_path, description):
    with pytest.raises(InputError, match="DARTEL or Shoot"):
        warpcli.apply(random_volume(rng), [f"spm:{unmarked(tmp_path, description)}"])


def test_a_field_of_four_axes_is_refused(rng, tmp_path):
    with pytest.raises(InputError, match="X,Y,Z,1,3"):
        warpcli.apply(random_volume(rng), [f"spm:{unmarked(tmp_path, '', positions().shape)}"])


def test_an_sn_mat_is_refused_by_name(rng, tmp_path):
    savemat(tmp_path / "T1_sn.mat", {"Affine": np.eye(4)})
    with pytest.raises(InputError, match="Deformations utility"):
        warpcli.apply(random_volume(rng), [f"spm:{tmp_path / 'T1_sn.mat'}"])


def test_an_ants_warp_is_refused(rng, sample_data):
    with pytest.raises(InputError, match="it is itk"):
        warpcli.apply(random_volume(rng), [f"spm:{sample_data / 'subjects/sub-01/1Warp.nii.gz'}"])


def test_a_matrix_is_written_as_positions_with_spms_marks(rng, tmp_path):
    fixed, matrix, path = random_volume(rng), random_matrix(rng), tmp_path / "y_out.nii"
    warpcli.convert(path, [warpcli.Transform("world", matrix)], to="spm", target=fixed, field=True)
    written, expected = nib.load(path), move(np.linalg.inv(matrix), world_points(fixed.shape, fixed.affine))
    assert_close(written.get_fdata(), expected[:, :, :, None])
    assert_close(written.affine, fixed.affine)
    assert written.header.get_intent() == ("vector", (), "Mapping")
