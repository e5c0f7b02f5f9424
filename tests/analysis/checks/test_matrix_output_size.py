"""A link after a matrix in samples keeps `--shape` from being its dsize, which draws a warning."""

import numpy as np
import pytest
from helpers import assert_close, noise

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
CROP, CORNERS, THETA = "pixel:1,0,-5;0,1,-3", "corners:5,3;34,3;34,26;5,26", "theta:1,0,0.1;0,1,0"


@pytest.mark.parametrize("size", [{"shape": (30, 24)}, {"spacing": 1.5}], ids=str)
@pytest.mark.parametrize(
    "chain", [[CROP, "flip:x"], [CORNERS, "rotate:5"], ["flip:y", f"{CROP},invert", "flip:x", "scale:1.1"]]
)
def test_a_later_link_draws_a_warning(rng, chain, size):
    (warning,) = warpcli.apply(noise(rng, (32, 40)), chain, **size).warnings
    assert f"--{next(iter(size))} is not its dsize" in warning
    assert (",size=30,24 " if "shape" in size else ",size=27,21 ") in warning


@pytest.mark.parametrize("matrix", [CROP, CORNERS])
def test_the_advice_mirrors_the_crop(rng, matrix):
    picture = noise(rng, (32, 40))
    result = warpcli.apply(picture, [f"{matrix},size=30,24", "flip:x"], strict=True)
    assert_close(result.data, picture[3:27, 5:35][:, ::-1])


@pytest.mark.parametrize(
    ("chain", "shape"),
    [
        (["flip:x", CROP], (30, 24)),
        ([CROP, CROP], (30, 24)),
        ([f"{CROP},size=20,16", "flip:x"], (30, 24)),
        ([THETA, "flip:x"], (30, 24)),
        ([CROP, "flip:x"], (40, 32)),
        ([CROP, "flip:x"], None),
        ([CROP, warpcli.Transform("pixel", np.zeros((32, 40, 2)))], (30, 24)),
    ],
)
def test_a_shape_with_one_meaning_is_quiet(rng, chain, shape):
    assert warpcli.apply(noise(rng, (32, 40)), chain, shape=shape).warnings == []


@pytest.mark.parametrize("later", ["flip:x", "rotate:5", "translate:2,1", "scale:1.1,invert", CROP])
@pytest.mark.parametrize("matrix", [CROP, "pixel:1,0,5;0,1,3;0,0.0001,1"])
def test_a_reference_warns_just_where_it_differs_from_a_dsize(rng, matrix, later):
    picture, small = noise(rng, (32, 40)), np.zeros((24, 30))
    result = warpcli.apply(picture, [matrix, later], reference=small)
    meant = warpcli.apply(picture, [f"{matrix},size=30,24", later], reference=small, strict=True)
    differs = not np.allclose(result.data, meant.data, atol=1e-4)
    assert ["-r is not its dsize" in text for text in result.warnings] == [True] * differs


def test_naming_the_inputs_grid_says_that_it_is_meant(rng):
    picture = noise(rng, (32, 40))
    link = warpcli.Transform(*CROP.split(":"), target=picture)
    for named in (link, f"{CROP},size=40,32"):
        assert warpcli.apply(picture, [named, "flip:x"], reference=np.zeros((24, 30))).warnings == []
