"""The Python API's manners: results that can be used again, and functions that explain themselves."""

import doctest
import pickle
import pydoc
import subprocess
import sys
from collections import Counter
from pathlib import Path

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
from helpers import assert_close, assert_same, noise, random_volume

import warpcli
from warpcli.cli.main import main
from warpcli.commands import COMMANDS

FUNCTIONS = [name.replace("-", "_") for name in COMMANDS]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("output", [None, "first.nii.gz", "first.npy", "first.tif"])
def test_a_result_passed_back_in_keeps_its_axes_and_its_place(rng, output):
    volume = random_volume(rng)
    first = warpcli.apply(volume, [], output)
    warpcli.apply(first, [], "second.nii")
    second = nib.load("second.nii")
    assert_same(np.asarray(second.dataobj), np.asarray(volume.dataobj))
    assert_close(second.affine, volume.affine)


@pytest.mark.parametrize("output", [None, "first.nii.gz"])
def test_a_result_that_was_edited_is_passed_back_in_as_edited(rng, output):
    volume = random_volume(rng)
    first = warpcli.apply(volume, [], output)
    first.data[:4] = 0
    first.data = first.data * 2
    if output:
        Path(output).unlink()
    second = warpcli.apply(pickle.loads(pickle.dumps(first)))
    assert_same(second.data[4:], np.asarray(volume.dataobj)[4:] * 2)
    assert not second.data[:4].any()
    assert_close(second.affine, volume.affine)


def test_the_axes_of_a_result_yield_to_those_that_are_given(rng):
    stack = warpcli.apply(noise(rng, (3, 20, 30)), ndim=3)
    assert warpcli.resize(stack, factor=2, ndim=2, channels="first").data.shape == (3, 40, 60)


def test_a_result_serves_as_a_reference_and_as_points(rng):
    fixed = random_volume(rng, (5, 6, 7))
    result = warpcli.apply(random_volume(rng), [], reference=warpcli.apply(fixed))
    assert result.data.shape == (5, 6, 7)
    assert_close(result.affine, fixed.affine)
    moved = warpcli.points([[1, 2, 3]], "translate:1,0,0")
    assert warpcli.points(moved, "translate:0,1,0").data.tolist() == [[2, 3, 3]]


@pytest.mark.parametrize("channels", ["first", "last"])
def test_a_result_remembers_where_its_channels_are(rng, channels):
    picture, plane = noise(rng, (6, 6, 6)), (1, 2) if channels == "first" else (0, 1)
    once = warpcli.apply(picture, "rotate:90", ndim=2, channels=channels)
    assert_same(warpcli.apply(once, "rotate:90").data, np.rot90(picture, 2, plane))


def test_the_palette_of_a_result_is_looked_up_before_it_is_blended():
    picture = PIL.Image.fromarray(np.array([[0, 2, 2]], np.uint8))
    picture.putpalette([200, 0, 0, 0, 255, 0, 0, 0, 100])
    picture.save("in.png")
    indices = warpcli.apply("in.png", interp="nearest")
    assert warpcli.apply(indices, "translate:0.5,0").data[0, 1].tolist() == [100, 0, 50]


@pytest.mark.parametrize("output", [None, "out.nii.gz", "out.ome.zarr"])
def test_a_result_can_be_pickled(rng, output):
    volume = random_volume(rng)
    copy = pickle.loads(pickle.dumps(warpcli.apply(volume, [], output)))
    assert_same(copy.data, np.asarray(volume.dataobj))
    assert_close(copy.affine, volume.affine)


def test_a_table_can_be_pickled():
    moved = warpcli.points([[1, 2, 3]], "translate:1,0,0")
    assert pickle.loads(pickle.dumps(moved)).data.tolist() == [[2, 2, 3]]


@pytest.mark.parametrize("name", ["out.npy", "out.png", "out.ome.zarr"])
def test_data_is_never_that_of_a_later_result(name):
    first = warpcli.apply(np.full((4, 5), 1, np.uint8), [], name)
    warpcli.apply(np.full((4, 5), 2, np.uint8), [], name, overwrite=True)
    with pytest.raises(warpcli.InputError, match="has been changed"):
        np.asarray(first)


def test_data_is_never_what_another_program_wrote_into_the_file():
    taken = warpcli.apply(np.ones((4, 5)), [], "taken.npy").data
    late = warpcli.apply(np.ones((4, 5)), [], "late.npy")
    for name in ("late.npy", "taken.npy"):
        np.save(name, np.zeros((4, 5)))
    assert taken.all()
    with pytest.raises(warpcli.InputError, match="has been changed"):
        np.asarray(late)


def test_data_is_read_from_where_it_was_written_after_a_change_of_folder(monkeypatch):
    result = warpcli.apply(np.ones((4, 5)), [], "out.npy")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    np.save("out.npy", np.zeros((4, 5)))
    assert result.data.all()


def test_dir_lists_every_function():
    assert {*FUNCTIONS, "Result", "Transform"} <= set(dir(warpcli))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_names_every_option_of_the_command_line(name):
    text = pydoc.render_doc(getattr(warpcli, name.replace("-", "_")))
    flags = {flag for param in main.commands[name].params for flag in param.opts if flag[:2] == "--"}
    for flag in flags - {"--transform", "--quiet", "--json"}:
        assert f"{flag[2:].replace('-', '_')} : " in text


@pytest.mark.parametrize("name", [*FUNCTIONS, "Transform"])
def test_the_example_in_help_runs(name):
    names = {"warpcli": warpcli, "np": np, "Path": Path}
    examples = doctest.DocTestParser().get_doctest(getattr(warpcli, name).__doc__, names, name, None, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.slow
def test_a_job_opens_each_file_once_for_its_header_and_once_for_its_content(sample_data):
    subject = sample_data / "subjects" / "sub-01"
    files = [
        subject / "T1w.nii.gz",
        subject / "0GenericAffine.mat",
        subject / "1Warp.nii.gz",
        sample_data / "template.nii.gz",
    ]
    script = (
        "import sys, warpcli; image, *chain, reference = sys.argv[1:];"
        "names = []; sys.addaudithook(lambda event, args: event == 'open' and names.append(args[0]));"
        "warpcli.apply(image, [f'{link},source={image}' for link in chain], reference=reference);"
        "print(*names, sep='\\n')"
    )
    opened = Counter(subprocess.check_output([sys.executable, "-c", script, *files], text=True).splitlines())
    assert [opened[str(file)] for file in files] == [2, 2, 2, 1]
