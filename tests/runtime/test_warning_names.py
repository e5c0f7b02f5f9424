"""Every warning has a name, by which every command can leave it out."""

import json
import re
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import PROJECT, noise

import warpcli
from warpcli.commands import COMMANDS
from warpcli.runtime.warning_names import NOTES, WARNINGS

JOBS = {
    "apply": "in.nii out.nii",
    "resize": "in.nii out.nii --factor 2",
    "batch": "in.nii --out-dir out",
    "run": "run.yaml",
    "convert": "out.txt -t rotate:5 --source in.nii --to world",
    "points": "in.csv out.csv -t rotate:5 --source in.nii",
    "jacobian": "out.nii -t rotate:5 -r in.nii",
    "sample": "in.nii in.csv out.csv",
    "scatter": "in.csv out.nii -r in.nii",
    "splat": "in.nii out.nii",
    "upsample-voxels": "voxels.csv out.csv --range 8",
    "identify": "theta:1,0,0,0;0,1,0,0;0,0,1,0 --source in.nii --target in.nii",
    "info": "in.nii",
}


@pytest.fixture(autouse=True)
def doubtful_files(tmp_path, monkeypatch, rng):
    """A volume with no placement, and voxels with a column that cannot be kept."""
    monkeypatch.chdir(tmp_path)
    nib.save(nib.Nifti1Image(noise(rng, (8, 8, 8)), None), "in.nii")
    Path("in.csv").write_text("x,y,z\n0,0,0\n")
    Path("voxels.csv").write_text("batch,x,y,z,mass\n0,1,1,1,5\n")
    Path("run.yaml").write_text("steps: {one: {input: in.nii, output: out.nii, ignore: labels}}")


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_leaves_out_a_warning_by_the_name_that_it_prints(cli, tmp_path, command):
    job = [command, *JOBS[command].split(), *["--overwrite"] * (command not in ("identify", "info"))]
    (name,) = re.findall(r"(?m)^Warning: .* \[([a-z-]+)\]$", cli(*job).stderr)
    run = cli(*job, "--ignore", name, *["--strict"] * (command != "info"))
    assert (run.exit_code, "Warning" in run.stderr) == (0, False)


@pytest.mark.slow
def test_a_job_that_warned_is_up_to_date_for_a_strict_run_that_ignores_the_warning(cli):
    job = ["batch", "in.nii", "--out-dir", "out", "--resume", "--json"]
    assert json.loads(cli(*job).stdout)["done"] == 1
    assert json.loads(cli(*job, "--strict", "--ignore", "placement").stdout)["skipped"] == 1
    assert json.loads(cli(*job, "--strict").stdout)["failed"] == 1


def test_a_name_that_no_warning_has_is_refused():
    with pytest.raises(warpcli.InputError, match="Did you mean 'labels'"):
        warpcli.apply(np.zeros((2, 2)), ignore="lables")


def test_the_source_and_the_manual_have_just_these_names():
    source = "".join(path.read_text() for path in (PROJECT / "warpcli").rglob("*.py"))
    assert set(re.findall(r'\bwarn\(\s*"([^"]*)"', source)) <= {*WARNINGS, *NOTES}
    manual = re.findall(r"(?m)^\| `([a-z-]+)` \|", (PROJECT / "docs/warnings.md").read_text())
    assert sorted(set(manual)) == sorted([*WARNINGS, *NOTES])
