"""A small output reads only the chunks that it covers. All the others are damaged here, to show that."""

import numpy as np
import pytest
import tifffile
import zarr
from helpers import array_at, assert_close, assert_same, xyz_indices

import warpcli
from warpcli.errors import InputError, StrictError

SIDE = 16
INSIDE = slice(18, 30), slice(35, 45), slice(17, 31)
CROP = "17:31,35:45,18:30"


def store_with_one_chunk(path, values):
    zarr.create_array(path, data=values, chunks=(SIDE,) * 3)
    for file in (path / "c").glob("*/*/*"):
        if file.parts[-3:] != ("1", "2", "1"):
            file.write_bytes(b"damaged")
    return path


def tiff_with_one_tile(path, values):
    tifffile.imwrite(path, values, tile=(SIDE, SIDE), compression="zlib", metadata={"axes": "ZYX"})
    with tifffile.TiffFile(path) as file:
        starts = np.array([page.dataoffsets for page in file.pages]).reshape(3, SIDE, 4, 3)
    starts[1, :, 2, 1] = 0
    content = np.fromfile(path, np.uint8)
    content[starts[starts > 0]] = 0
    content.tofile(path)
    return path


@pytest.fixture(
    params=[(store_with_one_chunk, "in.zarr"), (tiff_with_one_tile, "in.tif")], ids=["zarr", "tiff"]
)
def damaged(request, tmp_path):
    write, name = request.param
    return lambda values: write(tmp_path / name, values)


@pytest.fixture
def values(rng):
    return rng.random((48, 64, 48), np.float32)


def test_the_damage_is_found_by_a_job_that_needs_it(damaged, values):
    with pytest.raises(InputError):
        warpcli.apply(damaged(values), crop="15:31,35:45,18:30")


@pytest.mark.parametrize("memory", [None, "1M"])
def test_a_crop_may_fill_its_chunk(damaged, values, engine, memory):
    result = warpcli.apply(
        damaged(values), crop="16:32,32:48,16:32", interp="bspline", memory=memory, **engine
    )
    assert_same(result.data, values[16:32, 32:48, 16:32])


def test_an_interpolated_crop(damaged, values, engine):
    result = warpcli.apply(damaged(values), "translate:0.25,0.5,-0.5", crop=CROP, **engine)
    assert_close(result.data, array_at(values, xyz_indices(values.shape)[INSIDE] - (0.25, 0.5, -0.5)))


def test_a_crop_of_planes_that_move_within_themselves(tmp_path, values):
    stack = tiff_with_one_tile(tmp_path / "in.tif", values)
    result = warpcli.apply(stack, "pixel:1,0,0.25;0,1,0.5", crop=CROP, ndim=2)
    assert_close(result.data, array_at(values, xyz_indices(values.shape)[INSIDE] - (0.25, 0.5, 0)))


def test_a_small_field_of_positions(damaged, values):
    positions = xyz_indices((4, 5, 6)) + np.array([20.3, 37.1, 21.6])
    result = warpcli.apply(damaged(values), warpcli.Transform("pixel", positions, absolute=True))
    assert_close(result.data, array_at(values, positions))


@pytest.mark.parametrize(
    ("options", "warning"), [({}, "label map"), ({"interp": "label", "dtype": "uint8"}, "cannot hold")]
)
def test_the_checks_judge_the_part_in_view(damaged, rng, options, warning):
    labels = rng.integers(1, 900, (8, 8, 6), np.int16).repeat(6, 0).repeat(8, 1).repeat(8, 2)
    with pytest.raises(StrictError, match=warning):
        warpcli.apply(damaged(labels), "translate:0.25,0.5,-0.5", crop=CROP, strict=True, **options)
