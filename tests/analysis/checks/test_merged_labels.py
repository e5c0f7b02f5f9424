"""An output type that cannot hold the ids in view draws a warning, which names one that can."""

import numpy as np
import pytest
import tifffile

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")


def stripes(*ids, dtype=np.int64):
    return np.array([ids], dtype).repeat(10, 0).repeat(10, 1)


def about_lost_labels(image, *chain, **options):
    return [
        text for text in warpcli.apply(image, chain, **options).warnings if text.endswith("[lost-labels]")
    ]


@pytest.mark.parametrize(
    ("ids", "dtype"),
    [
        ((1, 300, 400), "uint8"),
        ((5, -3, -1), "uint16"),
        ((0, 2**24, 2**24 + 1), "float32"),
        ((0, 2**60, 2**60 + 1), "float64"),
    ],
)
@pytest.mark.parametrize("interp", ["label", "nearest", "linear"])
def test_merged_ids_are_named_with_a_type_that_keeps_them(ids, dtype, interp):
    (warning,) = about_lost_labels(stripes(*ids), dtype=dtype, interp=interp)
    assert str(ids[-1]) in warning
    enough = warning.rpartition("--dtype ")[2].partition(".")[0]
    assert np.array(ids).astype(enough).tolist() == list(ids)


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_ids_that_fit_draw_nothing(dtype):
    assert not about_lost_labels(stripes(0, 7, 255, dtype=dtype), dtype="uint8", interp="label")


def test_an_id_that_is_out_of_view_need_not_fit():
    assert not about_lost_labels(stripes(3, 7, 400), "translate:12,0", dtype="uint8", interp="label")


@pytest.mark.parametrize("axes", ["TYX", "CYX"])
def test_ids_must_fit_in_every_frame_and_channel(tmp_path, axes):
    layers = np.stack([stripes(3, 7, last, dtype=np.uint16) for last in (20, 300, 40)])
    tifffile.imwrite(tmp_path / "cells.tif", layers, imagej=True, metadata={"axes": axes})
    (warning,) = about_lost_labels(tmp_path / "cells.tif", dtype="uint8", interp="label")
    assert "(300)" in warning
