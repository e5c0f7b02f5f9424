"""MRtrix's transforms, judged by what its own programs gave (`stored/mrtrix/make.py`)."""

import nibabel as nib
import numpy as np
import pytest
from helpers import STORED_FILES, assert_close, homogeneous, nifti, noise, saved

import warpcli
from warpcli import InputError

STORED = STORED_FILES / "mrtrix"
MOVING, FIXED = STORED / "moving.nii.gz", STORED / "fixed.nii.gz"
LINEAR, WARP = STORED / "linear.txt", STORED / "warp.nii.gz"


def on_grid_of(name, affine):
    """MRtrix may store its result in another axis order."""
    image, orientations = nib.load(STORED / name), nib.orientations
    turn = orientations.ornt_transform(nib.io_orientation(image.affine), nib.io_orientation(affine))
    image = image.as_reoriented(turn)
    assert_close(image.affine, affine)
    return image.get_fdata()


def test_a_matrix_applies_as_in_mrtransform(engine):
    result = warpcli.apply(MOVING, [f"mrtrix:{LINEAR}"], reference=FIXED, padding="cutoff", **engine)
    assert_close(result.data, on_grid_of("by_linear.nii.gz", result.affine))


def test_three_rows_and_a_centre_comment_change_nothing(tmp_path):
    path = tmp_path / "rigid.txt"
    np.savetxt(path, np.loadtxt(LINEAR)[:3], header="centre: 4 -5 6", newline="\r\n")
    result = warpcli.apply(MOVING, [f"mrtrix:{path}"], reference=FIXED, padding="cutoff")
    assert_close(result.data, on_grid_of("by_linear.nii.gz", result.affine))


def test_a_warp_applies_as_in_mrtransform_and_its_nan_blanks_one_voxel(engine):
    result = warpcli.apply(MOVING, [f"mrtrix:{WARP}"], padding="cutoff", **engine)
    assert np.isnan(nib.load(WARP).get_fdata()).any()
    assert_close(result.data, on_grid_of("by_warp.nii.gz", result.affine))


@pytest.mark.parametrize("shift", [0.4, 0.6])
def test_the_edges_position_holds_for_half_a_voxel_and_then_it_is_blank(engine, shift):
    warp = nib.load(WARP)
    past_the_edge = nifti(np.zeros(warp.shape[:3]), warp.affine @ homogeneous(np.eye(3), (-shift, 0, 0)))
    result = warpcli.apply(MOVING, [f"mrtrix:{WARP}"], reference=past_the_edge, padding="cutoff", **engine)
    assert_close(result.data[0], on_grid_of("by_warp.nii.gz", warp.affine)[0] * (shift < 0.5))


@pytest.mark.parametrize(
    ("shape", "words"), [((3, 4), "nl_warp_full"), ((1, 3), "X,Y,Z,3"), ((2,), "X,Y,Z,3"), ((), "X,Y,Z,3")]
)
def test_an_image_of_another_shape_is_refused(rng, tmp_path, shape, words):
    path = saved(nifti(noise(rng, (4, 5, 2, *shape)), np.eye(4)), tmp_path / "warp.nii")
    with pytest.raises(InputError, match=words):
        warpcli.apply(MOVING, [f"mrtrix:{path}"])


def test_a_mih_is_refused_with_the_command_that_converts_it(tmp_path):
    (tmp_path / "warp.mih").write_text("mrtrix image\n")
    with pytest.raises(InputError, match="mrconvert"):
        warpcli.apply(MOVING, [f"mrtrix:{tmp_path / 'warp.mih'}"])


def test_a_field_marked_as_fnirts_is_refused(tmp_path):
    warp = nib.load(WARP)
    warp.header["intent_code"] = 2006
    with pytest.raises(InputError, match="it is fsl"):
        warpcli.apply(MOVING, [f"mrtrix:{saved(warp, tmp_path / 'warp.nii')}"])


def test_a_2d_image_is_refused(rng):
    with pytest.raises(InputError, match="dimensions differ"):
        warpcli.apply(nifti(noise(rng, (5, 6)), np.eye(4)), ["mrtrix:1,0,0,1;0,1,0,2;0,0,1,0"])


def test_a_matrix_is_written_as_mrtrix_would(tmp_path):
    matrix = np.loadtxt(LINEAR)
    warpcli.convert(tmp_path / "out.txt", [warpcli.Transform("world", np.linalg.inv(matrix))], to="mrtrix")
    assert_close(np.loadtxt(tmp_path / "out.txt"), matrix, 1e-12)


def test_a_field_is_written_as_mrtrix_wrote_it_with_its_nan(tmp_path):
    warpcli.convert(tmp_path / "out.nii", [f"mrtrix:{WARP}"], to="mrtrix")
    written, expected = nib.load(tmp_path / "out.nii"), nib.load(WARP)
    assert_close(written.get_fdata(), expected.get_fdata())
    assert_close(written.affine, expected.affine)


def test_a_mif_of_displacements_warns_and_one_of_turned_positions_does_not(refused, tmp_path):
    affine = nib.load(MOVING).affine
    places = nib.affines.apply_affine(affine, np.moveaxis(np.indices(nib.load(MOVING).shape), 0, -1))
    centre = places.mean(axis=(0, 1, 2))
    fields = {"shifts": 0.05 * (places - centre) + 1, "turned": centre + (places - centre) * (-1, -1, 1)}
    for name, field in fields.items():
        warpcli.apply(nifti(field.astype(np.float32), affine), output=f"{name}.mif")
    refused(f"apply {MOVING} out.nii -t shifts.mif --strict", "world:shifts.mif")
    assert not warpcli.apply(MOVING, "turned.mif").warnings
    moved = warpcli.points([centre], "world:shifts.mif,invert", strict=True).data
    assert_close(moved[0], centre + 1)


def test_a_nifti_of_displacements_warns_and_one_of_tenfold_smaller_positions_does_not(refused):
    affine = nib.load(MOVING).affine
    places = nib.affines.apply_affine(affine, np.moveaxis(np.indices(nib.load(MOVING).shape), 0, -1))
    centre = places.mean(axis=(0, 1, 2))
    nifti(np.sin(places / 3).astype(np.float32), affine).to_filename("shifts.nii")
    nifti((centre + (places - centre) / 10).astype(np.float32), affine).to_filename("small.nii")
    refused(f"apply {MOVING} out.nii -t mrtrix:shifts.nii --strict", "world:shifts.nii")
    assert "displacements" not in str(warpcli.apply(MOVING, "mrtrix:small.nii").warnings)
