"""Wherever `sample` copies a 64-bit integer it gives every digit, or says that it does not."""

import numpy as np
import pytest
from helpers import rows_of

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
IDS = np.array([[2**60 + 1, 2**60 + 3], [2**60 + 5, 2**60 + 3]])


@pytest.mark.parametrize("interp", ["linear", "cubic", "bspline", "nearest", "label"])
@pytest.mark.parametrize("ids", [IDS, -IDS, IDS.astype(np.uint64) * 15])
def test_whole_indices_give_what_indexing_gives(engine, interp, ids):
    result = warpcli.sample(ids, [[0, 0], [0, 1]], interp=interp, fill=np.nan, strict=True, **engine)
    assert result.data.tolist() == ids[:, 0].tolist()


@pytest.mark.parametrize("interp", ["nearest", "label"])
def test_a_table_holds_every_digit_beside_nan(engine, tmp_path, interp):
    path = tmp_path / "out.csv"
    result = warpcli.sample(IDS, [[0.7, 0.4], [9, 9]], output=path, interp=interp, fill=np.nan, **engine)
    assert [row[2] for row in rows_of(path)[1:]] == [str(2**60 + 3), "nan"]
    assert not any("rounded" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("points", "name", "options"),
    [
        ([[0, 0], [0.5, 0]], "out.csv", {}),
        ([[0, 0]], "out.npy", {}),
        ([[0, 0], [9, 9]], None, {"interp": "nearest", "fill": np.nan}),
    ],
)
def test_floats_that_round_are_warned_of(tmp_path, points, name, options):
    result = warpcli.sample(IDS, points, output=name and tmp_path / name, **options)
    assert any("rounded" in warning for warning in result.warnings)


def test_small_integers_stay_floats_under_a_blending_kernel():
    assert warpcli.sample(IDS - 2**60, [[0, 0]], strict=True).data.dtype == np.float64
