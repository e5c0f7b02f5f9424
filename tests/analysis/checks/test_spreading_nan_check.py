"""NaN that a kernel spreads over valid samples draws a warning."""

import numpy as np
import pytest
from helpers import indices, noise

import warpcli


def masked(rng, shape, outside=np.nan):
    inside = np.linalg.norm(indices(shape) / np.subtract(shape, 1) - 0.5, axis=-1) < 0.4
    return np.where(inside, noise(rng, shape), outside)


@pytest.mark.parametrize("shape", [(40, 50), (900, 800), (20, 22, 24)])
@pytest.mark.parametrize("interp", ["linear", "cubic", "bspline"])
def test_a_nan_background_that_grows(rng, engine, shape, interp):
    image, options = masked(rng, shape), {"interp": interp, "ndim": len(shape), **engine}
    for result in (
        warpcli.resize(image, factor=0.5, **options),
        warpcli.apply(image, "rotate:10", **options),
    ):
        assert np.isnan(result.data).sum() > 0
        assert ["holds NaN" in text and "-i nearest" in text for text in result.warnings] == [True]


def test_a_third_of_the_size_lands_on_samples_but_still_blends(rng):
    image = masked(rng, (30, 30))
    assert "[nan]" in warpcli.resize(image, shape=(10, 10)).warnings[0]
    assert warpcli.resize(image, shape=(10, 10), antialias=False).warnings == []


def test_infinity_spreads_too(rng):
    assert "holds infinity" in warpcli.resize(masked(rng, (30, 30), -np.inf), factor=2).warnings[0]


@pytest.mark.parametrize(
    ("chain", "options"),
    [
        ("rotate:10", {"interp": "nearest"}),
        ("rotate:90", {}),
        ("translate:3,0", {}),
        ("scale:3", {}),
        ("rotate:10", {"dry_run": True}),
    ],
)
def test_a_job_that_weighs_no_nan_draws_none(rng, chain, options):
    assert warpcli.apply(masked(rng, (40, 40)), chain, **options).warnings == []


def test_a_dead_pixel_and_a_nan_fill_draw_none(rng):
    image = noise(rng, (100, 100))
    image[50, 50] = np.nan
    assert warpcli.apply(image, "rotate:10", fill=np.nan).warnings == []
