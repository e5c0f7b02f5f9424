"""A picture that a command starts decoding early is read, or refused, like any other."""

import subprocess
import sys

import numpy as np
import PIL.Image
import pytest

import warpcli
from warpcli.io.pictures import decoders
from warpcli.runtime.context import job_context

NAMES = ["a.png", "a.jpg"]


def saved(path, seed=0):
    PIL.Image.fromarray(np.random.default_rng(seed).integers(0, 256, (30, 40, 3), np.uint8)).save(path)
    return path


def started(path):
    decoders.start_decoding(path)
    decoders._started[path][1].wait()
    return path


def assert_read_as_by_pillow(path):
    with PIL.Image.open(path) as picture:
        np.testing.assert_array_equal(warpcli.apply(path, "flip:x").data, np.asarray(picture)[:, ::-1])


@pytest.mark.parametrize("name", NAMES)
def test_the_job_takes_the_early_samples(tmp_path, monkeypatch, name):
    path = started(saved(tmp_path / name))
    for module in (decoders.png, decoders.jpeg):
        monkeypatch.setattr(module, "decode", lambda data: pytest.fail("decoded twice"))
    assert_read_as_by_pillow(path)


@pytest.mark.parametrize("name", NAMES)
def test_a_file_that_is_replaced_meanwhile_is_read_again(tmp_path, name):
    path = started(saved(tmp_path / name))
    saved(tmp_path / f"other_{name}", seed=1).replace(path)
    assert_read_as_by_pillow(path)


@pytest.mark.parametrize("name", NAMES)
def test_a_cut_file_is_still_refused(tmp_path, name):
    path = saved(tmp_path / name)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(warpcli.InputError, match="truncated"):
        warpcli.apply(started(path), "flip:x")


def test_nothing_starts_beyond_the_budget_or_without_a_picture(tmp_path):
    (tmp_path / "page.png").write_text("<html>")
    for path, memory in [
        (saved(tmp_path / "a.png"), 9999),
        (tmp_path / "page.png", 10**9),
        (tmp_path, 10**9),
    ]:
        with job_context(memory=memory):
            decoders.start_decoding(path)
        assert not decoders._started


def test_a_command_starts_decoding_before_it_imports_its_operation(tmp_path):
    saved(tmp_path / "a.jpg")
    script = """
import sys
from warpcli.cli.main import run
from warpcli.io.pictures import decoders
def start(work):
    print("warpcli.operations.apply" in sys.modules)
    sys.exit()
decoders.Background = start
run()
"""
    words = [sys.executable, "-c", script, "apply", "a.jpg", "b.jpg", "-t", "flip:x"]
    assert subprocess.check_output(words, cwd=tmp_path, text=True) == "False\n"
