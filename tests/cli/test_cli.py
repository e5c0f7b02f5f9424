"""The command line: what it writes, what it prints, and how it fails."""

import ctypes.util
import json
import os
import re
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from helpers import assert_close, assert_same, noise, random_volume, saved, volume_at, world_points
from PIL import Image

import warpcli


@pytest.fixture
def picture(rng):
    return rng.integers(0, 256, (8, 8, 3), dtype=np.uint8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, rng, picture):
    """Work in a folder that holds `in.png` and `in.nii.gz`, with no choice of engine inherited."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WARPCLI_ENGINE", raising=False)
    monkeypatch.delenv("WARPCLI_DEVICE", raising=False)
    Image.fromarray(picture).save("in.png")
    saved(random_volume(rng, (19, 23, 17)), "in.nii.gz")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def read_picture(path):
    with Image.open(path) as image:
        return np.asarray(image)


def run_python(*arguments, **options):
    # The package must be found from any folder, whether it is installed or only checked out.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120, **options)


def packages_imported_by(*arguments):
    process = run_python("-X", "importtime", "-m", "warpcli", *arguments)
    assert process.returncode == 0, process.stderr[-2000:]
    return set(re.findall(r"^import time:.*\|\s+(\w+)", process.stderr, re.MULTILINE))


def flags(engine):
    return [f"--{name}={value}" for name, value in engine.items()]


def test_apply_writes_the_warped_picture_and_keeps_stdout_clear(cli, engine, picture):
    chain = ["-t", "translate:2,0", "--transform", "rotate:90"]
    result = cli("apply", "in.png", "out.png", *chain, "-i", "nearest", "-p", "periodic", *flags(engine))
    assert (result.exit_code, result.stdout) == (0, "")
    assert_same(read_picture("out.png"), np.rot90(np.roll(picture, 2, axis=1)))


def test_apply_writes_a_volume_on_the_reference_grid(cli, engine, rng):
    reference = random_volume(rng)
    saved(reference, "reference.nii")
    options = ["-t", "translate:1,-2,3", "-r", "reference.nii", "--dtype", "float64", *flags(engine)]
    assert cli("apply", "in.nii.gz", "out.nii.gz", *options).exit_code == 0
    written, points = nib.load("out.nii.gz"), world_points(reference.shape, reference.affine) - (1, -2, 3)
    assert written.get_data_dtype() == np.float64
    assert_close(written.affine, reference.affine)
    assert_close(written.get_fdata(), volume_at(nib.load("in.nii.gz"), points))


def test_fill_takes_one_value_for_each_channel(cli):
    assert cli("apply", "in.png", "out.png", "-t", "translate:3,0", "--fill", "255,128,0").exit_code == 0
    assert (read_picture("out.png")[:, :3] == (255, 128, 0)).all()


@pytest.mark.parametrize(
    ("size", "shape"), [("--shape=6,3", (3, 6, 3)), ("--factor=1.5", (12, 12, 3)), ("--spacing=2", (4, 4, 3))]
)
def test_resize_takes_a_shape_width_first_or_a_factor_or_a_spacing(cli, size, shape):
    assert cli("resize", "in.png", "out.png", size).exit_code == 0
    assert read_picture("out.png").shape == shape


def test_no_antialias_turns_off_the_default_of_resize(cli, picture):
    assert cli("resize", "in.png", "out.png", "--factor", 0.5, "--no-antialias").exit_code == 0
    assert_close(read_picture("out.png"), picture.reshape(4, 2, 4, 2, 3).mean(axis=(1, 3)), 0.5)


def test_a_missing_output_folder_is_made(cli, picture):
    assert cli("apply", "in.png", "new/deep/out.png", "-t", "flip:y").exit_code == 0
    assert_same(read_picture("new/deep/out.png"), picture[::-1])


def test_an_existing_output_is_replaced_only_with_overwrite(cli, folder, picture):
    (folder / "out.png").write_bytes(b"precious")
    refused = cli("apply", "in.png", "out.png", "-t", "flip:y")
    assert refused.exit_code == 2
    assert "out.png" in refused.stderr and "--overwrite" in refused.stderr
    assert (folder / "out.png").read_bytes() == b"precious"
    assert cli("apply", "in.png", "out.png", "-t", "flip:y", "--overwrite").exit_code == 0
    assert_same(read_picture("out.png"), picture[::-1])


def test_overwrite_can_warp_a_file_in_place(cli, rng):
    array = noise(rng, (40, 50))
    np.save("array.npy", array)
    assert cli("apply", "array.npy", "array.npy", "-t", "flip:y", "--overwrite").exit_code == 0
    assert_same(np.load("array.npy"), array[::-1])


def test_dry_run_describes_each_link_and_the_grid_and_writes_nothing(cli, folder):
    before = contents(folder)
    chain = ["-t", "rotate:30", "-t", "scale:2"]
    result = cli("apply", "in.png", "new/out.png", *chain, "--shape", "123,77", "--dry-run")
    assert result.exit_code == 0
    assert re.search(r"rotate.*scale", result.output, re.DOTALL)
    assert re.search(r"123\D+77", result.output)
    assert contents(folder) == before


@pytest.mark.parametrize(
    "line",
    [
        "apply in.png out.png -t rotate:30",
        "apply in.png out.png -t rotate:30 --dry-run",
        "resize in.nii.gz out.nii.gz --factor 0.5",
        "info in.nii.gz",
    ],
)
def test_json_puts_one_document_on_stdout(cli, line):
    result = cli(*line.split(), "--json")
    assert result.exit_code == 0
    assert re.search(r"(in|out)\.(png|nii\.gz)", json.dumps(json.loads(result.stdout)))


def test_quiet_prints_nothing_for_a_sound_job(cli):
    result = cli("apply", "in.png", "out.png", "-t", "flip:x", "--quiet")
    assert (result.exit_code, result.output) == (0, "")


def test_info_gives_the_size_and_type_of_each_file(cli):
    result = cli("info", "in.nii.gz", "in.png")
    assert result.exit_code == 0
    assert re.search(r"19\D+23\D+17", result.stdout)
    assert "float32" in result.stdout and "uint8" in result.stdout


@pytest.mark.parametrize("name", ["0GenericAffine.mat", "1Warp.nii.gz"])
def test_info_names_the_format_of_a_transform(cli, sample_data, name):
    path = sample_data / "subjects" / "sub-01" / name
    result = cli("info", path)
    assert result.exit_code == 0
    assert "itk" in result.stdout.replace(str(path), "").lower()


def test_info_alone_lists_the_engines(cli):
    result = cli("info")
    assert result.exit_code == 0
    assert "fused" in result.stdout and "torch" in result.stdout


def test_version_is_the_packages(cli):
    result = cli("--version")
    assert result.exit_code == 0
    assert warpcli.__version__ in result.stdout


@pytest.mark.parametrize(
    ("line", "clue"),
    [
        ("aply in.png out.png", "aply"),
        ("apply in.png", "OUTPUT"),
        ("apply absent.png out.png -t rotate:30", "absent.png"),
        ("apply in.png out.png -t pixel:absent.txt", "absent.txt"),
        ("apply in.nii.gz out.nii.gz -r absent.nii.gz", "absent.nii.gz"),
        ("apply empty.png out.png -t rotate:30", "empty.png"),
        ("apply cut.nii.gz out.nii.gz -t rotate:30", "cut.nii.gz"),
        ("apply in.png out.xyz -t rotate:30", "xyz"),
        ("apply in.png out.png -t rotate:30 --dtype float32", "--dtype"),
        ("apply in.png new/out.png -t rotate:thirty", "thirty"),
        ("apply in.png out.png -t rotate:30 --interp cubbic", "cubic"),
        ("apply in.png out.png -t rotate:30 --shape 5,wide", "shape"),
        ("apply in.png out.png -t rotate:30 --fill red,green", "fill"),
        ("apply in.png out.png -t rotate:30 --threads -1", "threads"),
        ("apply in.png out.png -t rotate:30 --engine steam", "steam"),
        ("apply in.png out.png -t rotate:30 --device abacus", "abacus"),
        ("apply in.png out.png -t pixel:absent.txt --dry-run", "absent.txt"),
        ("resize in.png out.png", "--shape"),
        ("info absent.png", "absent.png"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_writes_nothing(cli, folder, line, clue):
    (folder / "empty.png").touch()
    (folder / "cut.nii.gz").write_bytes((folder / "in.nii.gz").read_bytes()[:-100])
    before = contents(folder)
    result = cli(*line.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert clue in result.stderr
    assert contents(folder) == before


@pytest.mark.parametrize(
    "line", ["apply --shape 30000,30000,30000", "resize --factor 1400", "resize --spacing 0.002"]
)
def test_an_output_too_large_for_any_machine_is_refused_with_its_size(cli, folder, line):
    result = cli(*line.split(), "in.nii.gz", "out.nii.gz")
    assert result.exit_code == 2
    assert re.search(r"\d ?[GT]i?B", result.stderr)
    assert not (folder / "out.nii.gz").exists()


@pytest.mark.parametrize("through", ["option", "environment"])
def test_a_device_that_is_not_there_is_an_error_rather_than_a_fallback(cli, folder, monkeypatch, through):
    if through == "environment":
        monkeypatch.setenv("WARPCLI_DEVICE", "cuda:99")
    option = ["--device", "cuda:99"] if through == "option" else []
    result = cli("apply", "in.png", "out.png", "-t", "rotate:30", *option)
    assert result.exit_code in (1, 2)
    assert "cuda" in result.stderr.lower()
    assert not (folder / "out.png").exists()


def test_the_compiled_engine_cannot_be_put_on_a_gpu(cli):
    result = cli("apply", "in.png", "out.png", "-t", "rotate:30", "--engine", "fused", "--device", "cuda")
    assert result.exit_code == 2
    assert "fused" in result.stderr


def test_a_real_process_reports_bad_input_without_a_traceback():
    process = run_python("-m", "warpcli", "apply", "absent.png", "out.png", "-t", "rotate:30")
    assert (process.returncode, process.stdout) == (2, "")
    assert "absent.png" in process.stderr and "Traceback" not in process.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["old.nii.gz", "old.nii", "old.npy", "old.tif"])
def test_a_failing_write_exits_1_and_leaves_the_old_file_whole(folder, name):
    resource = pytest.importorskip("resource")
    (folder / name).write_bytes(b"precious")
    before = contents(folder)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    line = ["apply", "in.nii.gz", name, "-t", "rotate:30", "--overwrite", "--device", "cpu"]
    # -B, since the limit would cut cached bytecode short too.
    process = run_python("-B", "-m", "warpcli", *line, preexec_fn=fill_the_disk)
    assert process.returncode == 1, process.stderr
    assert name in process.stderr and "Traceback" not in process.stderr
    assert contents(folder) == before


@pytest.mark.slow
@pytest.mark.parametrize("command", [[], ["apply"], ["resize"], ["info"]], ids=str)
def test_help_imports_no_numpy(command):
    packages = packages_imported_by(*command, "--help")
    assert "click" in packages
    assert not packages & {"numpy", "torch"}


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "auto"])
def test_a_cpu_run_imports_no_torch(sample_data, device):
    if device == "auto" and ctypes.util.find_library("cuda"):
        pytest.skip("with a CUDA driver, `auto` has to ask torch")
    affine = sample_data / "subjects" / "sub-01" / "0GenericAffine.mat"
    line = ["apply", "in.nii.gz", "out.nii.gz", "-t", affine, "--device", device]
    packages = packages_imported_by(*line)
    assert "numpy" in packages
    assert "torch" not in packages
