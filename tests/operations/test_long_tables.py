"""`points`, `sample` and `scatter` under a `--memory` that holds neither their table nor their image."""

import tracemalloc
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import warpcli
from warpcli import InputError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")]
SHAPE = (48, 50, 52)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_table(rows):
    np.savetxt("in.csv", rows, "%.17g", ",", header="x,y,z,value_0,value_1"[: 5 + 8 * (rows.shape[1] - 3)])


@pytest.fixture
def rows(rng):
    """Points of which some are on a voxel, some outside and one nowhere, with two values."""
    rows = rng.uniform(-2, 53, (12_000, 5))
    rows[::7] = rows[::7].round()
    rows[9000, 0] = np.nan
    save_table(rows)
    return rows


def both_ways(command, *inputs, suffix, rounding=0, **options):
    """Run with little memory and with plenty, see that they agree, and return the former's result."""
    small, large = (
        command(*inputs, output=f"{name}{suffix}", memory=name, **options) for name in ("256K", "2G")
    )
    if suffix != ".zarr" and not rounding:
        assert small.output.read_bytes() == large.output.read_bytes()
    np.testing.assert_allclose(small.data, large.data, rtol=0, atol=rounding)
    assert [text.replace("256K", "2G") for text in small.warnings] == large.warnings
    return small


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
def test_points_move_alike(rows, suffix):
    result = both_ways(warpcli.points, "in.csv", "translate:1,2,3", suffix=suffix)
    rows[9000] = np.nan
    np.testing.assert_allclose(result.data, rows[:, :3] + (1, 2, 3))
    assert result.data.flags.writeable
    assert "line 9002" in result.warnings[0]


def test_a_late_decimal_comma_decides_for_the_whole_table():
    Path("in.csv").write_text("x;y\n1.234;2\n" + "1;2\n" * 20_000 + "1,5;2\n")
    with pytest.raises(InputError, match=r"line 2: x is '1\.234'"):
        warpcli.points("in.csv", "translate:1,2", "out.csv", memory="256K")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize(("interp", "order"), [("nearest", 0), ("linear", 1), ("bspline", 3)])
def test_a_series_is_sampled_alike(rng, rows, engine, name, interp, order):
    series = rng.random((*SHAPE, 2), np.float32)
    nib.save(nib.Nifti1Image(series, np.eye(4)), name)
    options = {"interp": interp, "padding": "reflect", "column": "read", **engine}
    # On a whole frame torch uses grid_sample, which rounds positions to float32.
    rounding = 1e-5 * (engine["engine"] == "torch" and interp == "linear")
    result = both_ways(warpcli.sample, name, "in.csv", suffix=".csv", rounding=rounding, **options)
    expected = ndimage.map_coordinates(series[..., 1], rows[:9000, :3].T, order=order, mode="mirror")
    np.testing.assert_allclose(result.data[:9000, 1], expected, atol=1e-4)


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
def test_wide_labels_are_sampled_alike(rows, suffix):
    np.save("a.npy", np.indices(SHAPE)[0] // 8 * 4096 + 2**60 + 1)
    assert "rounded" in str(both_ways(warpcli.sample, "a.npy", "in.csv", suffix=suffix).warnings)


@pytest.mark.parametrize("suffix", [".nii", ".zarr"])
@pytest.mark.parametrize("onto", [False, True])
@pytest.mark.parametrize("reduce", ["add", "mean", "replace"])
def test_points_are_scattered_alike(rng, rows, engine, reduce, onto, suffix):
    series = rng.random((*SHAPE, 2), np.float32)
    nib.save(nib.Nifti1Image(series, np.eye(4)), "a.nii.gz")
    options = {"reference": "a.nii.gz", "reduce": reduce, "onto": onto, **engine}
    result = both_ways(warpcli.scatter, "in.csv", suffix=suffix, **options)
    expected, held = series * onto, {}
    for row in np.delete(rows, 9000, axis=0):
        if (((cell := np.floor(row[:3] + 0.5).astype(int)) >= 0) & (cell < SHAPE)).all():
            held.setdefault(tuple(cell), []).append(row[3:])
    for cell, values in held.items():
        ways = {"add": sum(values) + expected[cell], "mean": sum(values) / len(values), "replace": values[-1]}
        expected[cell] = ways[reduce]
    np.testing.assert_allclose(result.data, expected, rtol=1e-6)


@pytest.mark.parametrize("command", ["points", "sample", "scatter"])
def test_the_peak_is_within_the_budget(rng, command):
    save_table(rng.uniform(0, 127, (60_000, 3)))
    nib.save(nib.Nifti1Image(np.ones((128,) * 3, np.float32), np.eye(4)), "a.nii")
    run = {
        "points": lambda: warpcli.points("in.csv", "translate:1,2,3", "out.csv", **options),
        "sample": lambda: warpcli.sample("a.nii", "in.csv", (), "out.csv", interp="bspline", **options),
        "scatter": lambda: warpcli.scatter("in.csv", "out.nii", reference="a.nii", **options),
    }[command]
    options = {"memory": "6M", "overwrite": True, "engine": "fused", "threads": 2}
    # The first run imports.
    run()
    tracemalloc.start()
    try:
        run()
        assert tracemalloc.get_traced_memory()[1] < 6 << 20
    finally:
        tracemalloc.stop()
