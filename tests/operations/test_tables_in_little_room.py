"""`upsample-voxels` under a small budget, and the table commands when the temporary folder is full."""

import itertools
import shutil
import tempfile
import tracemalloc
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest

import warpcli

pytestmark = pytest.mark.slow


def children_of(rows, size):
    offsets = np.array([(0, *each) for each in itertools.product((0, 1), repeat=3)])
    fine = (rows.astype(np.int64) * (1, 2, 2, 2))[:, None] + offsets
    return np.unique(fine.reshape(-1, 4).clip((-99, 0, 0, 0), (99, size - 1, size - 1, size - 1)), axis=0)


@pytest.fixture
def full_disk(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: pytest.fail("There is no room for a file."))


@pytest.mark.parametrize("dtype", ["i8", ">i2", "f4"])
def test_merged_runs_are_the_distinct_children_in_order(rng, tmp_path, dtype):
    rows = rng.integers((-2, 0, 0, 0), (2, 20, 20, 20), (34_000, 4)).astype(dtype)
    np.save(tmp_path / "in.npy", rows)
    result = warpcli.upsample_voxels(tmp_path / "in.npy", tmp_path / "out.npy", range=39, memory="1M")
    found = np.load(tmp_path / "out.npy")
    assert found.dtype == rows.dtype
    np.testing.assert_array_equal(found, children_of(rows, 39))
    np.testing.assert_array_equal(result.data, found)


def test_the_peak_of_upsampling_follows_the_budget(rng, tmp_path):
    rows = rng.integers(0, (3, 90, 90, 90), (20_000, 4))
    np.savetxt(tmp_path / "in.csv", rows, "%d", ",", header="batch,x,y,z", comments="")
    warpcli.upsample_voxels(rows[:1], range=180)
    tracemalloc.start()
    try:
        warpcli.upsample_voxels(tmp_path / "in.csv", tmp_path / "out.csv", range=180, memory="4M")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4e6
    found = np.loadtxt(tmp_path / "out.csv", np.int64, delimiter=",", skiprows=1)
    np.testing.assert_array_equal(found, children_of(rows, 180))


def test_no_voxels_give_a_table_with_its_header(tmp_path):
    (tmp_path / "in.csv").write_text("batch,x,y,z\n")
    warpcli.upsample_voxels(tmp_path / "in.csv", tmp_path / "out.csv", range=8)
    assert (tmp_path / "out.csv").read_text() == "batch,x,y,z\n"


def test_voxels_are_held_when_there_is_no_scratch(rng, tmp_path, full_disk):
    rows = rng.integers(0, 20, (10_000, 4))
    np.savetxt(tmp_path / "in.csv", rows, "%d", ",", header="batch,x,y,z", comments="")
    found = warpcli.upsample_voxels(tmp_path / "in.csv", range=40, memory="1M").data
    np.testing.assert_array_equal(found, children_of(rows, 40))


@pytest.mark.parametrize("frames", [(), (2,)])
def test_a_gzipped_image_is_held_when_there_is_no_scratch(rng, tmp_path, full_disk, frames):
    volume, path = rng.integers(0, 99, (80, 80, 80, *frames)).astype(np.float32), tmp_path / "in.nii.gz"
    nib.save(nib.Nifti1Image(volume, np.eye(4)), path)
    cells = rng.integers(0, 79, (50, 3))
    at, beside = tuple(cells.T), tuple(np.add(cells, (1, 0, 0)).T)
    found = warpcli.sample(path, np.add(cells, (0.5, 0, 0)), memory="1M").data
    np.testing.assert_allclose(found, (volume[at] + volume[beside]) / 2)
    values = np.ones((50, *frames))
    found = warpcli.scatter(cells, reference=path, onto=True, values=values, memory="1M").data
    np.add.at(volume, at, values)
    np.testing.assert_array_equal(found, volume)
