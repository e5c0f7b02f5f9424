"""SPM's NAME.mat beside an image. SciPy and h5py write the files."""

from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
from helpers import assert_close, nifti, noise, random_affine, random_matrix, saved, volume_at, world_points
from scipy.io import savemat

import warpcli
from warpcli import InputError

SHAPE = (9, 11, 10)
FROM_0 = nib.affines.from_matvec(np.eye(3), [-1, -1, -1])
FORMS = [{"format": "4"}, {}, {"do_compression": True}]

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def analyze(rng, order="<"):
    header = nib.Spm2AnalyzeHeader(endianness=order)
    header.set_data_dtype("int16")
    nib.save(nib.Spm2AnalyzeImage(noise(rng, SHAPE), None, header), "old.img")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("name", "order"), [("mat", "<"), ("M", ">")])
def test_analyze_lies_where_nibabel_puts_it(rng, form, name, order):
    analyze(rng, order)
    savemat("old.mat", {"note": "text", name: random_affine(rng, SHAPE)}, **form)
    result, expected = warpcli.apply("old.hdr", [], "out.nii", interp="nearest"), nib.load("old.img")
    assert len(result.warnings) == (name == "M")
    assert_close(nib.load("out.nii").affine, expected.affine)
    assert_close(nib.load("out.nii").get_fdata(), expected.get_fdata())


def test_matlabs_hdf5_is_read_too(rng):
    analyze(rng)
    matrix = random_affine(rng, SHAPE)
    with h5py.File("old.mat", "w", userblock_size=512) as file:
        file["mat"] = (matrix @ FROM_0).T
    with Path("old.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert_close(warpcli.apply("old.img").affine, matrix)


def test_a_tool_that_does_not_read_the_mat_draws_a_warning(rng):
    analyze(rng)
    savemat("old.mat", {"mat": random_affine(rng, SHAPE)})
    result = warpcli.apply("old.img", warpcli.Transform("fsl", np.eye(4)), reference="old.img")
    assert "fsl does not read" in result.warnings[0]


def test_a_cut_mat_is_refused_beside_analyze(rng):
    analyze(rng)
    savemat("old.mat", {"mat": random_affine(rng, SHAPE)})
    Path("old.mat").write_bytes(Path("old.mat").read_bytes()[:-20])
    with pytest.raises(InputError, match=r"old\.mat"):
        warpcli.apply("old.img")


@pytest.fixture
def series(rng):
    volume = nifti(noise(rng, (*SHAPE, 3)), random_affine(rng, SHAPE))
    saved(volume, "bold.nii")
    return volume


@pytest.mark.slow
def test_a_realigned_series_warns_until_its_mat_is_applied(rng, series):
    moved = random_matrix(rng) @ series.affine
    savemat("bold.mat", {"mat": np.stack([np.zeros((4, 4)), moved @ FROM_0], -1)})
    assert "-t spm:bold.mat" in warpcli.apply("bold.nii").warnings[0]
    assert "SPM" in warpcli.resize("bold.nii", factor=2).warnings[0]
    result = warpcli.apply("bold.nii", "spm:bold.mat", strict=True)
    for frame, matrix in enumerate([series.affine, moved, series.affine]):
        alone = nifti(np.asarray(series.dataobj)[..., frame], matrix)
        assert_close(result.data[..., frame], volume_at(alone, world_points(SHAPE, series.affine)), 1e-2)
    # A reference lends only its first frame's grid.
    warpcli.apply(series.slicer[..., 0], reference="bold.nii", strict=True)


@pytest.mark.parametrize("kind", ["agrees", "flirt", "itk", "data", "damaged", "empty"])
def test_a_mat_that_moves_no_frame_draws_no_word(series, kind):
    if kind == "itk":
        warpcli.convert("bold.mat", "translate:1,2,3", to="itk")
    elif kind in ("agrees", "data"):
        savemat("bold.mat", {"mat": series.affine @ FROM_0 if kind == "agrees" else np.ones((5, 2))})
    else:
        Path("bold.mat").write_text({"flirt": "1 0 0 5\n" * 4, "damaged": "MATLAB" * 99, "empty": ""}[kind])
    assert not warpcli.apply("bold.nii").warnings
