"""`as antsApplyTransforms` against ANTs' own results of the same lines."""

import re
import shlex
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import STORED_FILES, assert_close

STORED = STORED_FILES / "ants_calls"
CALLS = {
    re.search(r"results/([\w.]+)", line)[1]: line for line in (STORED / "calls.txt").read_text().splitlines()
}
IMAGES = [name for name in CALLS if name.endswith(".nii.gz")]
# Where ANTs does something that no plain command does.
INEXACT = (
    "time_index",
    "one_frame",
    "half_turn",
    "tensor",
    "holes",
    "two_forms",
    "other_pixdim",
    "onto_",
    "field.",
    "field_2d",
)
PLAIN = "-i moving.nii.gz -r fixed.nii.gz -o out.nii.gz"


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, ignore=shutil.ignore_patterns("results"), dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def assert_is_ants_image(path, name):
    ours, theirs = nib.load(path), nib.load(STORED / "results" / name)
    assert ours.get_data_dtype() == theirs.get_data_dtype()
    assert ours.header["intent_code"] == theirs.header["intent_code"]
    assert_close(ours.affine, theirs.affine, 1e-5)
    got, expected = ours.get_fdata(), theirs.get_fdata()
    if theirs.get_data_dtype().kind != "f" and "label" not in name:
        # ANTs truncates.
        assert_close(got, nib.load(STORED / "results/linear.nii.gz").get_fdata(), 0.501)
        assert_close(got, expected, 1)
    elif "tensor" in name:
        # Each to its own size, as ANTs makes huge ones beside empty voxels.
        size = np.abs(expected).max(-1, keepdims=True).clip(1e-6)
        assert_close(got / size, expected / size, 1e-4)
    else:
        assert_close(got, expected, 1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", IMAGES)
def test_a_call_gives_the_image_that_ants_gives(cli, engine, monkeypatch, name):
    for key, value in engine.items():
        monkeypatch.setenv(f"WARPCLI_{key.upper()}", value)
    result = cli("as", "antsApplyTransforms", *shlex.split(CALLS[name]))
    assert result.exit_code == 0 and not result.stdout, result.output
    assert result.stderr.startswith("warpcli ")
    assert_is_ants_image(f"results/{name}", name)


@pytest.mark.parametrize("name", IMAGES)
def test_the_printed_command_gives_that_image_or_says_how_it_differs(cli, name):
    odd = "-it's $HOME; here"
    words = [word.replace("results", f"./{odd}") for word in shlex.split(CALLS[name])]
    printed = cli("as", "--dry-run", "antsApplyTransforms", *words).stdout
    assert not Path(odd).exists()
    assert cli(*shlex.split(printed, comments=True)[1:]).exit_code == 0
    if name.startswith((*INEXACT, "unplaced")):
        assert "\n# ANTs " in printed
    else:
        assert "#" not in printed
        assert_is_ants_image(f"{odd}/{name}", name)


@pytest.mark.parametrize("name", [name for name in CALLS if name not in IMAGES])
def test_collapsed_matrices_move_points_as_ants_do(cli, rng, name):
    printed = cli("as", "antsApplyTransforms", *shlex.split(CALLS[name])).stderr
    theirs = sitk.ReadTransform(STORED / "results" / name)
    for _ in ("as it was written", "by the printed command"):
        ours = sitk.ReadTransform(f"results/{name}")
        for point in rng.normal(0, 50, (5, theirs.GetDimension())).tolist():
            assert ours.TransformPoint(point) == pytest.approx(theirs.TransformPoint(point), abs=1e-9)
        Path("results", name).unlink()
        cli(*shlex.split(printed)[1:])


def test_the_output_may_replace_the_input(cli):
    words = shlex.split(CALLS["linear.nii.gz"].replace("results/linear", "moving"))
    assert cli("as", "antsApplyTransforms", *words).exit_code == 0
    assert_is_ants_image("moving.nii.gz", "linear.nii.gz")


def test_itks_count_of_threads_is_heeded(cli, monkeypatch):
    monkeypatch.setenv("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "3")
    assert "--threads 3" in cli("as", "--dry-run", "antsApplyTransforms", *PLAIN.split()).stdout


@pytest.mark.parametrize(
    ("more", "named"),
    [
        *[(f"-n {name}", name) for name in ("Gaussian[1]", "MultiLabel", "BSpline[1]", "CosineWindowedSinc")],
        ("-d 4", "-d 4"),
        ("-d 2", "-d 2"),
        ("-e 7", "-e 7"),
        ("-u long", "-u long"),
        ("-f nan", "-f nan"),
        ("-z 1", "-z"),
        ("--help", "--help"),
        ("--bogus 1", "--bogus"),
        ("-t", "-t is refused"),
        ("-t [affine.mat,1", "bracket"),
        ("-t [warp.nii.gz,1]", "inverts no field"),
        ("-t series.nii.gz", "five axes"),
        ("-t missing.mat", "missing.mat"),
        ("-i series.nii.gz", "-e 3"),
        ("-r series.nii.gz", "-r series.nii.gz"),
        ("--time-index 1", "--time-index"),
        ("-i series.nii.gz -e 3 --time-index 3", "3 frame(s)"),
        ("-i vectors.nii.gz -e 1 -t warp.nii.gz", "Jacobian"),
        ("-i vectors.nii.gz -e 6 -f 2", "-f 2"),
        ("-i series.nii.gz -e 3 -o out.nrrd", "-e time-series"),
        ("-o out.zarr", "-o out.zarr"),
        ("-o CompositeTransform[all.h5]", "CompositeTransform"),
        ("-o Linear[all.h5] -t warp.nii.gz", "not one linear transform"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(refused, more, named):
    refused(f"as antsApplyTransforms {PLAIN} {more}", named)


def test_a_minc_transform_is_refused_by_name(refused):
    refused("as antsApplyTransforms -i a.nii -r a.nii -o b.nii -t a.xfm", "-t a.xfm is refused")


def test_a_dropped_axis_of_one_frame_is_said_of_the_printed_command(cli, tmp_path):
    image, output = tmp_path / "a.nii", tmp_path / "b.nii"
    nib.Nifti1Image(np.ones((4, 5, 6, 1), np.float32), np.eye(4)).to_filename(image)
    result = cli("as", "antsApplyTransforms", "-i", image, "-r", image, "-o", output)
    assert nib.load(output).shape == (4, 5, 6)
    assert "# ANTs drops the input's fourth axis" in result.stderr
