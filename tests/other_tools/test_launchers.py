"""`as --link`: launchers do what they can, and hand the rest on."""

import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import pytest
from helpers import STORED_FILES, assert_close

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="launchers are POSIX shell scripts")

ODD = ["-in", "a b.nii.gz", "", "$HOME", "--link", "it's"]


@pytest.fixture
def launch(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("the lab's", "second"):
        assert cli("as", "--link", folder).exit_code == 0

    def run(words, *folders):
        path = os.pathsep.join(str(tmp_path / folder) for folder in folders)
        environment = {"PATH": path, "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.run(words, env=environment, capture_output=True, text=True, timeout=120)

    return run


def program(path, text):
    Path(path).parent.mkdir()
    Path(path).write_text(f"#!/bin/sh\n{text}\n")
    Path(path).chmod(0o755)


@pytest.mark.slow
def test_a_launcher_does_the_tools_job(launch):
    stored = STORED_FILES / "ants_calls"
    words = ["-i", stored / "moving.nii.gz", "-r", stored / "fixed.nii.gz", "-o", "out.nii.gz"]
    assert launch(["antsApplyTransforms", *words], "the lab's").returncode == 0
    assert_close(
        *(nib.load(name).get_fdata() for name in ("out.nii.gz", stored / "results/identity.nii.gz")), 1e-3
    )


@pytest.mark.slow
def test_a_refused_call_passes_other_launchers_and_reaches_the_tool_untouched(launch):
    program("fsl/flirt", 'printf "%s\\n" "$@" "${OPENBLAS_NUM_THREADS-unset}"; exit 7')
    done = launch(["flirt", *ODD], "the lab's", "second", "the lab's", "fsl")
    assert (done.returncode, done.stdout.splitlines()) == (7, [*ODD, "unset"])
    assert done.stderr.count("handing this call to") == 1 and "fsl/flirt" in done.stderr


@pytest.mark.slow
def test_a_wrapper_that_looks_on_the_path_again_makes_no_loop(launch):
    program("wrapper/flirt", 'echo wrapper; exec flirt "$@"')
    program("fsl/flirt", "echo fsl")
    assert launch(["flirt", "-version"], "second", "wrapper", "fsl").stdout.split() == ["wrapper", "fsl"]


@pytest.mark.slow
def test_with_no_tool_to_hand_it_to_a_call_is_refused(launch):
    done = launch(["applywarp", "--super"], "the lab's", "second")
    assert done.returncode == 2 and "no other applywarp" in done.stderr and "--super" in done.stderr


@pytest.mark.parametrize("stranger", ["program", "link"])
def test_link_replaces_its_own_launchers_and_nothing_else(cli, launch, refused, stranger):
    assert cli("as", "--link", "second").exit_code == 0
    program("fsl/flirt", "echo fsl")
    if stranger == "link":
        Path("fsl/flirt").unlink()
        Path("fsl/flirt").symlink_to("nowhere")
    refused("as --link fsl", "flirt is in the way")


def test_a_dry_run_of_link_writes_nothing(cli, tmp_path):
    assert "Would write" in cli("as", "--dry-run", "--link", tmp_path / "bin").stderr
    assert not (tmp_path / "bin").exists()
