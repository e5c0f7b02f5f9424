"""A warp that skips samples draws a warning, and one that only slides planes draws none."""

import numpy as np
import pytest
from helpers import noise

import warpcli


@pytest.mark.parametrize("chain", [["scale:0.4,1"], ["scale:0.4,1", "rotate:30"], ["shear:3", "scale:1,0.4"]])
def test_shrinking_by_more_than_two_draws_a_warning(rng, engine, chain):
    (warning,) = warpcli.apply(noise(rng, (30, 40)), chain, fit=True, **engine).warnings
    assert "shrinks 2.5 times" in warning


@pytest.mark.parametrize(
    "chain",
    [
        ["shear:0,3,0"],
        ["shear:0,0,-4.5"],
        ["shear:2.5,3,4"],
        ["shear:0,3,0", "scale:1,1,2.5"],
        ["shear:0,3,0", "rotate:0,0,30"],
        ["shear:0,3,0", "rotate:90,0,0"],
    ],
)
def test_a_deskew_shrinks_nothing(rng, engine, chain):
    assert warpcli.apply(noise(rng, (8, 12, 14)), chain, ndim=3, fit=True, **engine).warnings == []


@pytest.mark.parametrize("scale", ["0.25,1,4", "1,0.25,4", "4,1,0.25"])
def test_a_deskew_that_also_shrinks_an_axis_draws_a_warning(rng, scale):
    chain = ["shear:0,3,0", f"scale:{scale}"]
    (warning,) = warpcli.apply(noise(rng, (16, 20, 24)), chain, ndim=3, fit=True).warnings
    assert "shrinks 4 times" in warning


def test_squashing_a_turned_picture_is_no_slide():
    result = warpcli.apply(np.zeros((30, 40), np.uint8), ["rotate:30", "scale:0.33,3"], fit=True)
    assert any("[shrinking]" in warning for warning in result.warnings)
