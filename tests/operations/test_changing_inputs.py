"""An input that changes during a job fails it, and no output is left."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import warpcli
from warpcli.errors import InputError
from warpcli.io import atomic_writes
from warpcli.io.zarr.chunk_reading import ZarrReader
from warpcli.runtime.context import job_context


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    for name in ("a.nii", "b.nii", "r.nii"):
        nib.save(nib.Nifti1Image(rng.random((12, 10, 8), np.float32), np.eye(4)), name)
    Path("m.txt").write_text("1 0 0 1\n0 1 0 0\n0 0 1 0\n0 0 0 1\n")
    Path("p.csv").write_text("x,y,z\n1,2,3\n")
    Path("v.csv").write_text("batch,x,y,z\n0,1,2,3\n")


def rewrite(name):
    Path(name).write_bytes(Path(name).read_bytes())
    os.utime(name, (1, 1))


def replace_by_twin(name):
    Path(shutil.copy2(name, "twin")).replace(name)


@pytest.mark.parametrize("change", [rewrite, replace_by_twin, os.unlink])
@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("apply a.nii out.nii -t world:m.txt -r r.nii", "a.nii"),
        ("apply a.nii out.nii -t world:m.txt -r r.nii", "r.nii"),
        ("apply a.nii out.nii -t world:m.txt -r r.nii", "m.txt"),
        ("resize a.nii out.nii --factor 2", "a.nii"),
        ("splat a.nii out.nii -t world:m.txt", "a.nii"),
        ("jacobian out.nii -t world:m.txt -r r.nii", "r.nii"),
        ("convert out.tfm -t world:m.txt --to itk", "m.txt"),
        ("points p.csv out.csv -t world:m.txt", "p.csv"),
        ("sample a.nii p.csv out.csv", "a.nii"),
        ("scatter p.csv out.nii -r r.nii", "p.csv"),
        ("upsample-voxels v.csv out.csv --range 9,9,9", "v.csv"),
    ],
)
def test_every_command_looks_at_its_inputs_before_the_output_takes_its_name(
    cli, monkeypatch, line, name, change
):
    renaming = atomic_writes.renaming
    monkeypatch.setattr(atomic_writes, "renaming", lambda *paths: (change(name), renaming(*paths))[1])
    result = cli(*line.split())
    assert result.exit_code == 2 and f"{name} " in result.stderr and "while the job" in result.stderr
    assert not [*Path().glob("out*"), *Path().glob(".*")]


@pytest.mark.parametrize("output", [None, "out.ome.zarr"])
def test_an_array_and_a_store_are_not_made_of_a_changed_input(output):
    with job_context(on_progress=lambda _: os.utime("a.nii")), pytest.raises(InputError, match="changed"):
        os.utime("a.nii", (1, 1))
        warpcli.apply("a.nii", "rotate:0,0,10", output)
    assert not [*Path().glob("out*"), *Path().glob(".*")]


def test_a_new_link_or_permission_is_no_change():
    def touch(_):
        Path("a.nii").chmod(0o444)
        os.link("a.nii", f"link-{os.urandom(4).hex()}")

    with job_context(on_progress=touch):
        warpcli.apply("a.nii", "rotate:0,0,10", "out.nii")
    assert list(Path().glob("link-*"))


def test_an_output_may_replace_its_input_and_still_get_its_sidecars():
    before = nib.load("a.nii").get_fdata()
    warpcli.apply("a.nii", "flip:x", "a.nii", coverage="c.nii", overwrite=True)
    np.testing.assert_array_equal(nib.load("a.nii").get_fdata(), before[::-1])
    assert nib.load("c.nii").get_fdata().all()


@pytest.mark.parametrize("moved", ["a.ome.zarr", "a.ome.zarr/0/c"])
def test_a_store_that_is_away_for_a_moment_does_not_read_as_zeros(monkeypatch, moved):
    warpcli.apply("a.nii", (), "a.ome.zarr")
    region = ZarrReader._region

    def while_away(reader, *part):
        if Path(moved).exists():
            Path(moved).rename("away")
        return region(reader, *part)

    def put_back(*_):
        Path("away").rename(moved)

    monkeypatch.setattr(ZarrReader, "_region", while_away)
    with job_context(on_progress=put_back), pytest.raises(InputError, match="moved or deleted"):
        warpcli.apply("a.ome.zarr", "rotate:0,0,10", "out.nii")
    assert not Path("out.nii").exists()


CUT = """
import os, shutil, sys, warpcli
from warpcli.resample.warped_image import Warp

name, restored, read = sys.argv[1], sys.argv[2] == "True", Warp.read

def read_while_cut(*arguments):
    shutil.copy2(name, "kept")
    os.truncate(name, 0)
    samples = read(*arguments)
    if restored:
        shutil.copy2("kept", name)
    return samples

Warp.read = read_while_cut
try:
    warpcli.apply(name, "rotate:0,0,10", "out.nii", ndim=3, memory="1M", engine="fused")
except warpcli.InputError as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.parametrize("restored", [False, True])
@pytest.mark.parametrize("name", ["big.nii", "big.npy", "big.tif"])
def test_a_mapped_input_that_is_cut_is_an_error_and_no_crash(rng, name, restored):
    pytest.importorskip("warpcli.io._bus_errors")
    import tifffile

    volume = rng.random((80, 80, 80), np.float32)
    nib.save(nib.Nifti1Image(volume, np.eye(4)), "big.nii")
    np.save("big.npy", volume)
    tifffile.imwrite("big.tif", volume)
    run = subprocess.run([sys.executable, "-c", CUT, name, str(restored)], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert name in run.stdout and "while the job was reading it" in run.stdout
    assert not Path("out.nii").exists()
