"""`--fill min` is each channel's least finite value, over all frames."""

import json

import numpy as np
import pytest
from helpers import nifti, saved

import warpcli
from warpcli.errors import InputError

SHIFT = "pixel:1,0,0,2;0,1,0,0;0,0,1,0"


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
@pytest.mark.parametrize("memory", [None, "128K"])
def test_it_is_found_in_any_frame_past_nan_and_infinity(engine, rng, tmp_path, name, memory):
    series = rng.uniform(5, 9, (50, 40, 30, 3)).astype(np.float32)
    series[0, 0, :3, 0] = np.nan, -np.inf, np.inf
    series[49, 39, 29, 2] = -7.25
    path = saved(nifti(series, np.eye(4)), tmp_path / name)
    result = warpcli.apply(path, SHIFT, fill="min", memory=memory, **engine)
    expected = np.pad(series[:-2], [(2, 0), (0, 0), (0, 0), (0, 0)], constant_values=-7.25)
    np.testing.assert_array_equal(result.data, expected)


@pytest.mark.parametrize("command", [warpcli.apply, warpcli.splat])
def test_each_channel_has_its_own(engine, rng, command):
    picture = rng.integers((10, 100, 200), 250, (9, 12, 3), np.uint8)
    result = command(picture, "translate:3,0", fill="min", channels="last", strict=True, **engine)
    assert (result.data[:, :3] == picture.min((0, 1))).all()


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_wide_label_keeps_every_digit(dtype):
    labels = np.array([[0, 2, 4]], dtype) + dtype(np.iinfo(dtype).max - 6)
    assert warpcli.apply(labels, "translate:1,0", fill="min", interp="nearest").data[0, 0] == labels[0, 0]


def test_the_other_commands_take_it():
    picture = np.array([[4.0, 6], [8, 3]])
    assert warpcli.sample(picture, [[9, 9]], fill="min").data.tolist() == [3]
    enlarged = [warpcli.resize(picture, factor=2, padding="zeros", fill=fill).data for fill in ("min", 3)]
    np.testing.assert_array_equal(*enlarged)
    cells = warpcli.scatter([[0, 0], [1, 0]], reference=picture, values=np.array([5.0, -2]), fill="min")
    assert cells.data.tolist() == [[5, -2], [-2, -2]]


def test_each_job_of_a_pipeline_has_its_own(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, least in (("a", -5), ("b", 7)):
        np.save(tmp_path / f"{name}.npy", np.arange(6.0).reshape(2, 3) + least)
    (tmp_path / "p.yml").write_text(
        "version: 1\ndefaults: {fill: min}\nsteps:\n"
        "  s: {input: '*.npy', output: 'out/{stem}.npy', transform: 'translate:1,0'}\n"
    )
    assert cli("run", "p.yml", "--jobs", "1").exit_code == 0
    assert [np.load(tmp_path / "out" / f"{name}.npy")[1, 0] for name in "ab"] == [-5, 7]


def test_the_value_is_reported(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save(tmp_path / "a.npy", np.array([[4, -6], [8, 3]]))
    job = "apply", "a.npy", "b.npy", "--fill", "MIN"
    assert "fill: min" in cli(*job, "--dry-run").stdout
    assert json.loads(cli(*job, "--json").stdout)["fill"] == [-6]


@pytest.mark.parametrize(
    ("values", "fill", "said"),
    [(np.nan, "min", "no finite value"), (1j, "min", "complex"), (1, "min,0", "just min")],
)
def test_it_is_refused_where_it_has_no_value(values, fill, said):
    with pytest.raises(InputError, match=said):
        warpcli.apply(np.full((3, 3), values), "rotate:5", fill=fill)
