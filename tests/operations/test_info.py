"""What `info` says of a transform, against SciPy and numpy."""

import json

import numpy as np
import pytest
from helpers import (
    homogeneous,
    nifti,
    random_affine,
    saved,
    smooth_field,
)
from scipy.spatial.transform import Rotation

import warpcli

SHAPE = (9, 11, 10)


def test_info_takes_a_matrix_apart(cli, tmp_path):
    turn = Rotation.from_euler("xyz", [10, -20, 30], degrees=True).as_matrix()
    linear = turn @ np.array([[1, 0.1, 0.2], [0, 1, 0.3], [0, 0, 1]]) @ np.diag([-2, 3, 4])
    np.savetxt(tmp_path / "m.txt", homogeneous(linear, [5, 6, 7]))
    (found,) = json.loads(cli("info", f"world:{tmp_path / 'm.txt'}", "--json").stdout)["files"]
    parts = [found[key] for key in ("rotation_degrees", "scale", "shear", "shift_of_origin")]
    np.testing.assert_allclose(parts, [[10, -20, 30], [-2, 3, 4], [0.1, 0.2, 0.3], [5, 6, 7]], 1e-6)


@pytest.mark.parametrize(("amplitude", "folds"), [(1, False), (20, True)])
def test_info_gives_a_fields_largest_displacement_and_whether_it_folds(rng, tmp_path, amplitude, folds):
    vectors = smooth_field(rng, SHAPE, amplitude)
    field = saved(nifti(vectors, random_affine(rng, SHAPE)), tmp_path / "field.nii")
    (found,) = warpcli.info(f"world:{field}").details["files"]
    assert found["largest_displacement"] == pytest.approx(np.linalg.norm(vectors, axis=-1).max(), 1e-5)
    assert (found["folds"], found["target"][:7]) == (folds, "9x11x10")


@pytest.mark.filterwarnings("ignore:.*looks like positions")
def test_info_describes_an_fsl_field_and_a_flow_whose_images_are_not_named(rng, tmp_path):
    vectors = smooth_field(rng, SHAPE, 20)
    field = saved(nifti(vectors, random_affine(rng, SHAPE)), tmp_path / "field.nii")
    np.save(tmp_path / "flow.npy", vectors)
    for found in warpcli.info([f"fsl:{field}", f"pixel:{tmp_path / 'flow.npy'}"]).details["files"]:
        assert found["largest_displacement"] == pytest.approx(np.linalg.norm(vectors, axis=-1).max(), 1e-5)
        assert found["folds"]
        assert "source=IMAGE" in found["note"]


def test_info_says_that_an_inverted_fields_figures_are_the_files(rng, tmp_path):
    field = saved(nifti(smooth_field(rng, SHAPE), random_affine(rng, SHAPE)), tmp_path / "field.nii")
    (found,) = warpcli.info(f"world:{field},invert").details["files"]
    assert "before it is inverted" in found["note"]


def test_a_steeply_oblique_volume_is_said_to_have_the_orientation_that_it_was_given(tmp_path):
    # Two of its axes run more along x than along y or z.
    turn = Rotation.from_euler("zx", [42, 35], degrees=True).as_matrix()
    nifti(np.zeros(SHAPE, np.float32), homogeneous(turn, [0, 0, 0])).to_filename(tmp_path / "in.nii")
    warpcli.apply(tmp_path / "in.nii", output=tmp_path / "out.nii", orient="LIA")
    assert warpcli.info(tmp_path / "out.nii").details["files"][0]["orientation"] == "LIA"
