"""A dsize that gives the output a false voxel size draws a warning."""

import numpy as np
import pytest
import tifffile
from helpers import nifti, noise

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
CROP = "pixel:1,0,-20;0,1,-12"


@pytest.fixture
def cells(rng, tmp_path):
    path, pixels = tmp_path / "cells.tif", rng.integers(0, 255, (64, 96), np.uint8)
    tifffile.imwrite(path, pixels, imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    return path


@pytest.mark.parametrize(
    ("matrix", "shape", "true"),
    [
        (CROP, (40, 32), "0.5 x 0.5 um"),
        ("pixel:1,0,-2;0,1,0", (92, 64), "0.5 x 0.5 um"),
        ("pixel:0,1,0;1,0,0", (64, 96), "0.5 x 0.5 um"),
        ("pixel:2,0,0;0,2,0", (100, 70), "0.25 x 0.25 um"),
        ("corners:10,10;49,10;49,41;10,41", (40, 32), "0.5 x 0.5 um"),
    ],
)
def test_the_warning_gives_the_true_size(cells, engine, matrix, shape, true):
    (warning,) = warpcli.apply(cells, matrix, cells.with_name("out.tif"), shape=shape, **engine).warnings
    assert f"its voxels measure {true}" in warning


def test_a_cropped_volume_draws_it_too(rng):
    volume = nifti(noise(rng, (12, 12, 12)), np.diag([2.0, 2, 3, 1]))
    (warning,) = warpcli.apply(volume, "pixel:1,0,0,-2;0,1,0,-2;0,0,1,0", shape=(8, 8, 12)).warnings
    assert "3 x 3 x 3 mm" in warning
    assert "measure 2 x 2 x 3 mm" in warning


@pytest.mark.parametrize(
    ("matrix", "shape", "name"),
    [
        ("pixel:0.5,0,-0.25;0,0.5,-0.25", (48, 32), "out.tif"),
        ("pixel:0.52,0.03,0;-0.03,0.52,0", (48, 32), "out.tif"),
        ("pixel:1.3,0,0;0,1.3,0", (96, 64), "out.tif"),
        ("theta:1,0,0;0,1,0", (48, 32), "out.tif"),
        (CROP, None, "out.tif"),
        (CROP, (40, 32), "out.npy"),
    ],
)
def test_a_voxel_size_that_is_true_or_not_written_is_quiet(cells, matrix, shape, name):
    warnings = warpcli.apply(cells, matrix, cells.with_name(name), shape=shape).warnings
    assert not [warning for warning in warnings if warning.endswith("[voxel-size]")]


def test_a_picture_has_no_voxel_size_to_be_false(rng):
    assert warpcli.apply(noise(rng, (64, 96)), CROP, shape=(40, 32)).warnings == []
