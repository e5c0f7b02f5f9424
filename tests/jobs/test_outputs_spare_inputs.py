"""No side output replaces an input, no cell leaves the outputs' folder, and a report may fail alone."""

import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import PIL.Image
import pytest

import warpcli


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for name in ("in/a.nii", "r.nii", "pair.img"):
        nib.save(nib.Nifti1Image(np.ones((6, 5, 4), np.uint8), np.eye(4)), name)
    nib.save(nib.Nifti1Image(np.ones((6, 5, 4, 4), np.uint8), np.eye(4)), "dwi.nii")
    np.savetxt("dwi.bvec", np.eye(3, 4))
    np.savetxt("m.txt", np.eye(4))
    PIL.Image.new("L", (8, 6)).save("p.png")
    Path("link.nii").symlink_to("in/a.nii")


@pytest.fixture
def ignoring_case(monkeypatch):
    """A stand-in for the file systems of macOS and Windows, on which a name is found in any case."""

    def lexists(path):
        place = Path("/")
        for part in Path(path).absolute().parts[1:]:
            names = {entry.name.lower(): entry for entry in place.iterdir()} if place.is_dir() else {}
            if (place := names.get(part.lower())) is None:
                return False
        return True

    monkeypatch.setattr(os.path, "lexists", lexists)


@pytest.mark.parametrize(
    "line",
    [
        "apply in/a.nii o.nii --coverage in/a.nii",
        "apply in/a.nii o.nii --coverage in/../in/a.nii --dry-run",
        "apply link.nii o.nii --coverage in/a.nii",
        "apply link.nii o.nii --coverage link.nii",
        "apply in/a.nii o.nii -r r.nii --coverage r.nii",
        "apply pair.img o.nii --coverage pair.hdr",
        "splat p.png o.png -t rotate:3 --coverage p.png",
        "apply p.png o.png --preview p.png",
        "resize p.png o.png --factor 2 --preview p.png",
        "jacobian o.npy -t rotate:3 -r p.png --preview p.png",
        "apply dwi.nii o.nii --bvecs dwi.bvec dwi.bvec",
        "apply dwi.nii o.nii -t world:m.txt --bvecs dwi.bvec m.txt",
    ],
)
def test_a_sidecar_does_not_replace_what_the_job_reads(refused, line):
    refused(f"{line} --overwrite", "which this job reads")


def test_a_sidecar_does_not_replace_a_store_that_the_job_reads(refused):
    warpcli.apply("in/a.nii", (), "a.ome.zarr")
    refused("apply a.ome.zarr o.nii --coverage a.ome.zarr --overwrite", "which this job reads")
    refused("apply in/a.nii o.nii -r a.ome.zarr --coverage a.ome.zarr --overwrite", "which this job reads")


def test_a_sidecar_does_not_replace_the_other_half_of_the_output(refused):
    refused("apply in/a.nii o.img --coverage o.hdr --overwrite", "the same file")


def test_a_series_that_is_warped_in_place_takes_its_bvecs_with_it():
    warpcli.apply("dwi.nii", "rotate:0,0,90", "dwi.nii", bvecs=("dwi.bvec", "dwi.bvec"), overwrite=True)
    np.testing.assert_allclose(np.abs(np.loadtxt("dwi.bvec")), np.eye(3, 4)[[1, 0, 2]], atol=1e-6)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("batch in/a.nii --out-dir . --out-name IN/a.nii", "both an input and an output"),
        ("batch in/a.nii --out-dir in --out-name A.nii", "both an input and an output"),
        ("batch in/a.nii --out-dir out --out-name {x}.nii --foreach x.csv", "would both write"),
        ("batch in/a.nii --out-dir out --out-name {y}.nii --foreach x.csv --report X.CSV", "would replace"),
        ("apply in/a.nii o.nii --coverage in/A.nii", "which this job reads"),
        ("apply in/a.nii o.nii --coverage O.nii", "the same file"),
    ],
)
def test_names_that_differ_in_case_are_one_file_only_where_case_is_ignored(
    cli, refused, request, line, words
):
    Path("x.csv").write_text("x,y\nb,1\nB,2\n")
    if not Path("X.CSV").exists():
        assert cli(*line.split(), "--dry-run").exit_code == 0
    request.getfixturevalue("ignoring_case")
    refused(f"{line} --overwrite", words)


@pytest.mark.parametrize("cell", ["../x", "a/../../x", "/../x"])
@pytest.mark.parametrize(
    "names", ["out --out-name {x}.nii", "out/{x}", "out --coverage out/{x}.nii", ". --out-name {x}.nii"]
)
def test_a_cell_does_not_take_an_output_out_of_its_folder(refused, cell, names):
    Path("x.csv").write_text(f"x\n{cell}\n")
    refused(f"batch in/a.nii --foreach x.csv --out-dir {names}", f"{{x}} is '{cell}'")


def test_a_manifests_out_name_stays_below_out_dir(refused):
    Path("m.csv").write_text("input,out_name\nin/a.nii,../x.nii\n")
    refused("batch --manifest m.csv --out-dir out", "is not below out")


@pytest.mark.parametrize(("cell", "names"), [("a..b", "out/{x}"), ("a/../b", "out/{x}"), ("../there", "{x}")])
def test_a_cell_may_hold_points_or_name_the_whole_folder(cli, cell, names):
    Path("x.csv").write_text(f"x\n{cell}\n")
    assert cli("batch", "in/a.nii", "--foreach", "x.csv", "--out-dir", names, "--dry-run").exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize(("report", "rows"), [("r.csv", 30), ("r.json", 30), ("r.html", 30), ("r.html", 1)])
def test_a_report_that_cannot_be_written_is_an_error_and_stops_no_job(report, rows):
    resource = pytest.importorskip("resource")
    Path("x.csv").write_text("x\n" + "".join(f"{row}\n" for row in range(rows)))
    line = f"-m warpcli batch in/a.nii --foreach x.csv --out-dir out --out-name {{x}}.nii --report {report}"
    run = subprocess.run(
        [sys.executable, "-B", *line.split(), "--jobs", "1"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048)),
    )
    assert run.returncode == 1 and "Traceback" not in run.stderr
    assert f"Error: {report} could not be written: File too large" in run.stderr
    assert len(list(Path("out").glob("*.nii"))) == rows
    assert not [*Path().glob("r.[cjh]*"), *Path().glob(".*")]
