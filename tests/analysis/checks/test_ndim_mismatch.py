"""`--ndim` against a file that names its axes."""

import numpy as np
import pytest
import tifffile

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


@pytest.mark.parametrize("transform", ["scale:1.5", "translate:0,0,1", "flip:z"])
def test_ndim_2_on_a_stack_whose_z_moves_stops_a_strict_job(stack, transform):
    with pytest.raises(StrictError, match="moves z too"):
        warpcli.apply(stack(), transform, ndim=2, strict=True)


@pytest.mark.parametrize("transform", ["scale:2,2,1", "rotate:30", "flip:x"])
def test_ndim_2_on_a_stack_whose_planes_stay_is_only_noted(stack, transform):
    assert names(warpcli.apply(stack(), transform, ndim=2, strict=True)) == ["unused"]


def test_resizing_a_stack_in_2d_warns_only_if_its_depth_changes(stack):
    assert names(warpcli.resize(stack(), factor=2, ndim=2)) == ["axes"]
    assert names(warpcli.resize(stack(), factor=(2, 2, 1), ndim=2)) == ["unused"]


def test_ndim_3_on_a_series_warns_where_z_would_have_been_scaled(stack):
    assert names(warpcli.resize(stack("TYX"), factor=2, ndim=3)) == ["axes"]
    assert names(warpcli.apply(stack("TYX"), "rotate:30", ndim=3)) == ["unused"]


def test_an_inherited_ndim_yields_to_a_3d_transform_but_not_to_one_number(stack, tmp_path):
    (pipeline := tmp_path / "p.yaml").write_text(
        f"defaults: {{input: {stack().name}, ndim: 2}}\n"
        "steps: {a: {output: a.tif, transform: 'translate:0,0,1'},"
        " b: {output: b.tif, transform: 'scale:1.5'}}"
    )
    (failure,) = warpcli.run(pipeline, strict=True, jobs=1).details["failures"]
    assert failure["output"].endswith("b.tif")
