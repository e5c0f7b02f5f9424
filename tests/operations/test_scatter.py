"""`scatter`: values at points put on a grid, against a plain loop."""

import nibabel as nib
import numpy as np
import pytest
import tifffile
from helpers import (
    assert_close,
    assert_same,
    indices,
    move,
    nifti,
    noise,
    random_affine,
)
from PIL import Image

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore:.*lie outside:warpcli.WarpWarning")


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("reduce", ["add", "mean", "replace"])
def test_scattering_is_a_plain_loop(engine, rng, reduce, threads):
    points, values = rng.integers(-2, 16, (40_000, 2)) / 2, rng.normal(size=(40_000, 2))
    points[:3, 0] = np.nan, np.inf, 1e30
    cells = {}
    for (x, y), value in zip(np.floor(points + 0.5), values, strict=True):
        if 0 <= x < 12 and 0 <= y < 6:
            cells.setdefault((int(y), int(x)), []).append(value)
    expected = np.full((6, 12, 2), -1, np.float32)
    for cell, held in cells.items():
        expected[cell] = {"add": np.sum(held, 0), "mean": np.mean(held, 0), "replace": held[-1]}[reduce]
    options = {"reference": np.zeros((6, 12)), "reduce": reduce, "fill": -1, "threads": threads}
    result = warpcli.scatter(points, values=values, **options, **engine)
    assert_close(result.data, expected, 0 if reduce == "replace" else 1e-5)
    assert result.details["dropped"] == len(points) - sum(map(len, cells.values()))


def test_sampling_a_series_and_scattering_it_back_restores_it(rng, tmp_path):
    series = nifti(noise(rng, (3, 4, 5, 2)), random_affine(rng, (3, 4, 5)))
    points = move(series.affine, indices((3, 4, 5))).reshape(-1, 3)
    warpcli.sample(series, points, output=tmp_path / "values.csv", interp="nearest")
    warpcli.scatter(tmp_path / "values.csv", tmp_path / "back.nii", reference=series)
    assert_same(np.asarray(nib.load(tmp_path / "back.nii").dataobj), series.dataobj)
    assert_same(
        warpcli.scatter(tmp_path / "values.csv", reference=series, onto=True).data, series.dataobj * 2
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,value\n1,2\n", "no column named y"),
        ("x,y,value\n1,1,2\n1,1,high\n", "line 3"),
        ("x,y,value_0,value_2\n1,1,2,3\n", "no column named value_1"),
        ("x,y,value,value_0\n1,1,2,3\n", "both a column value and"),
    ],
)
def test_a_bad_table_is_refused(cli, tmp_path, text, words):
    np.save(tmp_path / "grid.npy", np.zeros((3, 3)))
    (tmp_path / "in.csv").write_text(text)
    done = cli("scatter", tmp_path / "in.csv", tmp_path / "out.npy", "-r", tmp_path / "grid.npy")
    assert (done.exit_code, words in done.stderr, (tmp_path / "out.npy").exists()) == (2, True, False)


def test_a_missing_value_is_named(tmp_path):
    (tmp_path / "in.csv").write_text("x,y,value\n0,0,5\n0,0,\n")
    with pytest.warns(warpcli.WarpWarning, match="missing value.*line 3"):
        assert np.isnan(warpcli.scatter(tmp_path / "in.csv", reference=np.eye(2)).data[0, 0])


def test_scattering_keeps_the_size_of_the_references_cells(tmp_path):
    Image.new("L", (5, 4)).save(tmp_path / "scan.tif", dpi=(300, 300))
    warpcli.scatter([[1, 1]], tmp_path / "flat.tif", reference=tmp_path / "scan.tif")
    with Image.open(tmp_path / "flat.tif") as written:
        assert written.info["dpi"] == pytest.approx((300, 300))
    size = {"resolution": (2, 2), "metadata": {"axes": "ZYX", "spacing": 3, "unit": "um"}}
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((2, 5, 5), np.uint8), imagej=True, **size)
    warpcli.scatter([[1, 1, 1]], tmp_path / "deep.tif", reference=tmp_path / "stack.tif")
    with tifffile.TiffFile(tmp_path / "deep.tif") as written:
        assert (written.imagej_metadata["spacing"], written.imagej_metadata["unit"]) == (3, "um")


def test_scattering_into_a_png_names_a_way_out_that_exists(tmp_path):
    with pytest.raises(warpcli.InputError, match="float32 that scatter writes"):
        warpcli.scatter([[1, 1]], tmp_path / "out.png", reference=np.eye(2))
