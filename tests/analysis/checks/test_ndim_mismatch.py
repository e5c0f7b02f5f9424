"""`--ndim` against a file that names its axes."""

import numpy as np
import pytest
import tifffile
from helpers import nifti

import warpcli
from warpcli.errors import StrictError
from warpcli.runtime.warning_names import name_of


@pytest.fixture
def stack(tmp_path, rng):
    def save(axes="ZYX"):
        path = tmp_path / f"{axes}.tif"
        tifffile.imwrite(path, rng.random((6, 12, 16), np.float32), imagej=True, metadata={"axes": axes})
        return path

    return save


def names(result):
    return [name_of(text) for text in result.warnings]


def test_ndim_2_with_a_reference_of_other_slices_stops_a_strict_job(rng):
    thin, thick = (nifti(rng.random((16, 12, n)), np.diag([1, 1, 6 / n, 1])) for n in (6, 4))
    with pytest.raises(StrictError, match="z is resampled too"):
        warpcli.apply(thin, "rotate:30", ndim=2, reference=thick, strict=True)
    assert not names(warpcli.apply(thin, "rotate:30", ndim=2, reference=thin, strict=True))


@pytest.mark.parametrize("transform", ["scale:2,2,1", "translate:0,0,1", "flip:z"])
def test_ndim_2_with_a_3d_transform_is_only_noted(stack, transform):
    assert names(warpcli.apply(stack(), transform, ndim=2, strict=True)) == ["unused"]


def test_ndim_3_on_a_series_warns_where_z_would_have_been_scaled(stack):
    assert names(warpcli.resize(stack("TYX"), factor=2, ndim=3)) == ["axes"]
    assert names(warpcli.apply(stack("TYX"), "rotate:30", ndim=3)) == ["unused"]
