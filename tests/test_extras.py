"""An install that lacks an extra, or the compiled kernels, works as far as it can and says what to do."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import assert_same

PICTURE = np.arange(25, dtype=np.uint8).reshape(5, 5)
KERNELS = "warpcli.engines.fused._kernels"


@pytest.fixture
def without(tmp_path):
    """Run a command line in a new process, in which some modules cannot be imported."""
    np.save(tmp_path / "in.npy", PICTURE)
    (tmp_path / "in.zarr").mkdir()

    def run(modules, line):
        hide = f"import sys; sys.modules.update(dict.fromkeys({modules}))"
        command = [sys.executable, "-c", f"{hide}; from warpcli.cli.main import run; run()", *line.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("apply in.npy out.zarr", "zarr"),
        ("apply in.zarr out.npy", "zarr"),
        ("apply in.dcm out.npy", "dicom"),
        ("apply in.npy out.npy -t pixel:in.zarr", "zarr"),
        ("batch in.npy --out-dir out --scheduler local", "dask"),
    ],
)
def test_a_missing_extra_is_refused_with_its_install_command(without, tmp_path, line, extra):
    ran = without(["zarr", "dask", "distributed", "pydicom"], line)
    assert ran.returncode == 2
    assert f'pip install "warpcli[{extra}]"' in ran.stderr
    assert not list(tmp_path.glob("out.*"))


@pytest.mark.slow
def test_a_batch_needs_no_extra(without, tmp_path):
    ran = without(
        ["zarr", "dask", "distributed", "pydicom"], "batch in.npy --out-dir out -t rotate:90 --jobs 1"
    )
    assert ran.returncode == 0, ran.stderr
    assert_same(np.load(tmp_path / "out/in.npy"), np.rot90(PICTURE))


@pytest.mark.slow
def test_without_the_kernels_torch_does_the_job_and_says_how_to_get_them(without, tmp_path):
    ran = without([KERNELS], "apply in.npy out.npy -t rotate:90 --device cpu --strict")
    assert ran.returncode == 0, ran.stderr
    assert "C++17 compiler" in ran.stderr
    assert_same(np.load(tmp_path / "out.npy"), np.rot90(PICTURE))


def test_kernels_that_are_asked_for_are_not_replaced_by_torch(without):
    ran = without([KERNELS], "apply in.npy out.npy --engine fused")
    assert ran.returncode == 2
    assert "C++17 compiler" in ran.stderr
