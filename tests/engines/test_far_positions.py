"""Positions far outside the image, or infinite, give the same image on every engine."""

import numpy as np
import pytest

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")


@pytest.mark.slow
@pytest.mark.parametrize("shift", [1_000_003, -100_000_007])
@pytest.mark.parametrize("padding", ["reflect", "symmetric"])
def test_mirrored_padding_holds_far_outside(engine, rng, padding, shift):
    image = rng.random((20, 24)).astype(np.float32)
    period = np.pad(image, ((0, 0), (0, 22 if padding == "reflect" else 24)), padding)
    left, right = (period.take(np.arange(24) - shift + k, 1, mode="wrap") for k in (-1, 0))
    moved = warpcli.apply(image, f"translate:{shift + 0.25},0", padding=padding, **engine).data
    np.testing.assert_allclose(moved, 0.25 * left + 0.75 * right, atol=1e-4)


@pytest.mark.parametrize("blank", [np.inf, -np.inf, np.nan])
def test_antialiasing_takes_no_blank_for_a_stretch(engine, rng, tmp_path, blank):
    image, field = rng.random((20, 24)).astype(np.float32), np.zeros((20, 24, 2), np.float32)
    field[5, [4, 6], 0] = field[[10, 12], 9, 1] = blank
    np.save(tmp_path / "field.npy", field)
    moved = warpcli.apply(image, f"pixel:{tmp_path / 'field.npy'}", antialias=True, **engine).data
    np.testing.assert_allclose(moved, np.where(np.isfinite(field).all(-1), image, 0), atol=1e-5)
