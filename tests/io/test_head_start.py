"""A file that is inflated while the command starts reads as it would have without that."""

import gzip
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

import warpcli
from warpcli.io import head_start
from warpcli.io.head_start import start_inflating, take_inflated
from warpcli.runtime.context import job_context

VALUES = np.random.default_rng(0).integers(0, 1000, (20, 21, 22, 3)).astype(np.int16)


@pytest.fixture(autouse=True)
def one_spare_core(monkeypatch):
    monkeypatch.setattr(head_start, "usable_cores", lambda: 2)


def saved(path, values=VALUES[..., 0]):
    nib.save(nib.Nifti1Image(values, np.eye(4)), path)
    return path


def started_and_flipped(path):
    start_inflating([path], [])
    ((_, work),) = head_start._started.values()
    work.wait()
    return warpcli.apply(path, "flip:x").data


@pytest.mark.parametrize("name", ["a.nii.gz", "a.mgz"])
@pytest.mark.parametrize("values", [VALUES[..., 0], VALUES], ids=["volume", "series"])
def test_the_reader_takes_what_was_inflated(tmp_path, name, values):
    np.testing.assert_array_equal(started_and_flipped(saved(tmp_path / name, values)), values[::-1])
    assert not head_start._started


def test_the_last_member_does_not_stand_for_the_file(tmp_path):
    raw, path = saved(tmp_path / "a.nii").read_bytes(), tmp_path / "a.nii.gz"
    path.write_bytes(gzip.compress(raw[:1000]) + gzip.compress(raw[1000:]))
    np.testing.assert_array_equal(started_and_flipped(path), VALUES[::-1, ..., 0])


@pytest.mark.parametrize("damage", ["checksum", "samples missing"])
def test_a_damaged_file_is_still_refused(tmp_path, damage):
    raw, path = saved(tmp_path / "a.nii").read_bytes(), tmp_path / "a.nii.gz"
    packed = gzip.compress(raw)
    path.write_bytes(
        packed[:-8] + bytes(4) + packed[-4:] if damage == "checksum" else gzip.compress(raw[:-2])
    )
    with pytest.raises(warpcli.InputError, match=r"a\.nii\.gz"):
        started_and_flipped(path)


def test_a_file_that_is_replaced_meanwhile_is_read_again(tmp_path):
    path = saved(tmp_path / "a.nii.gz")
    start_inflating([path], [])
    head_start._started[path][1].wait()
    saved(tmp_path / "b.nii.gz", VALUES[..., 1]).replace(path)
    np.testing.assert_array_equal(warpcli.apply(path, "flip:x").data, VALUES[::-1, ..., 1])


def test_the_spare_core_goes_to_the_largest_file_that_fits(tmp_path):
    small, large = saved(tmp_path / "small.nii.gz"), saved(tmp_path / "large.nii.gz", VALUES)

    def started(memory, threads=None):
        with job_context(memory=memory):
            start_inflating([small], [large, tmp_path / "missing.nii.gz"], threads)
        return [path for path in (small, large) if take_inflated(path)]

    assert started(1 << 30) == [large]
    assert started(4 * VALUES.nbytes) == [small]
    assert started(VALUES.nbytes) == started(1 << 30, threads=1) == []


@pytest.mark.parametrize(
    "line", ["apply a.nii.gz b.nii -t flip:x", "as flirt -in a.nii.gz -ref a -out b -applyxfm"]
)
def test_a_command_starts_inflating_before_it_imports_numpy(tmp_path, line):
    saved(tmp_path / "a.nii.gz")
    script = """
import sys
from warpcli.cli.main import run
from warpcli.io import head_start
def start(work):
    print(work.args[0], "numpy" in sys.modules)
    sys.exit()
head_start.Background, head_start.usable_cores = start, lambda: 2
run()
"""
    printed = subprocess.check_output([sys.executable, "-c", script, *line.split()], cwd=tmp_path, text=True)
    assert printed == "a.nii.gz False\n"
