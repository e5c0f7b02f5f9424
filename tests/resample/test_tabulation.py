"""On a large grid a smooth map is interpolated from lattices, and must stay beside the exact one."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, nifti
from scipy.interpolate import RBFInterpolator

import warpcli
from warpcli.geometry.thin_plate import ThinPlate

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def spline(rng, sizes, count=12, spread=2.0):
    """Landmarks that move each on its own, five of them within a voxel or two of each other."""
    target = rng.uniform(0, sizes, (count, len(sizes)))
    source = target + rng.normal(0, spread, target.shape)
    target[:5] = target[0] + rng.normal(0, 0.7, (5, len(sizes)))
    source[:5] = target[:5] + rng.normal(0, 0.05, (5, len(sizes)))
    names = [f"{side}_{axis}" for side in ("source", "target") for axis in "xyz"[: len(sizes)]]
    np.savetxt("pairs.csv", np.hstack([source, target]), delimiter=",", header=",".join(names))
    return "landmarks:pairs.csv", RBFInterpolator(target, source)


def pixels(sizes):
    return np.stack(np.indices(sizes[::-1], float)[::-1], axis=-1)


def positions_read(sizes, link, **options):
    """A linear kernel gives back the position at which it read an image of indices."""
    return warpcli.apply(
        pixels(sizes), link, ndim=len(sizes), channels="last", padding="border", **options
    ).data


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0.2, 2])
@pytest.mark.parametrize("sizes", [(70, 65, 60), (600, 450), (300, 300, 3)])
def test_every_voxel_is_within_a_hundredth_of_scipys_spline(sizes, spread, rng, engine):
    link, exact = spline(rng, sizes, spread=spread)
    expected = exact(pixels(sizes).reshape(-1, len(sizes))).clip(0, np.subtract(sizes, 1))
    found = positions_read(sizes, link, **engine).reshape(expected.shape)
    assert np.linalg.norm(found - expected, axis=1).max() < 0.01


def test_few_positions_are_computed(rng, monkeypatch):
    counts, displacements = [], ThinPlate.displacements
    monkeypatch.setattr(ThinPlate, "displacements", lambda s, p: counts.append(len(p)) or displacements(s, p))
    warpcli.apply(np.zeros((1000, 1000), np.uint8), spline(rng, (1000, 1000))[0])
    assert 0 < sum(counts) < 100_000


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"threads": 3}, {"memory": "1MB"}])
def test_tiles_and_threads_change_no_value(options, rng, engine):
    volume, (link, _) = nifti(rng.random((70, 65, 60)), np.eye(4)), spline(rng, (70, 65, 60), spread=0.5)
    warpcli.apply(volume, link, "out.npy", **options, **engine)
    warpcli.apply(volume, link, "whole.npy", threads=1, **engine)
    # torch sums a window's taps in another order than a whole image's.
    assert_close(np.load("out.npy"), np.load("whole.npy"), 0 if engine["engine"] == "fused" else 1e-12)


def test_an_inverted_spline_undoes_scipys(rng):
    sizes = np.array([600, 450])
    link, exact = spline(rng, sizes)
    found = positions_read(tuple(sizes), f"{link},invert", strict=True)
    inside = ((found > 0) & (found < sizes - 1)).all(-1)
    assert inside.mean() > 0.9
    assert np.abs(exact(found[inside]) - pixels(sizes)[inside]).max() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("invert", [False, True])
def test_a_lens_follows_its_formula_up_to_where_it_turns_back(invert, engine):
    sizes, focal, centre = (640, 480), 500, np.array([320, 240])
    camera = {"K": [[focal, 0, 320], [0, focal, 240], [0, 0, 1]], "D": [-1 / 3, 0, 0, 0]}
    Path("camera.json").write_text(json.dumps(camera))
    found = positions_read(sizes, f"lens:camera.json{',invert' * invert}", fill=np.nan, **engine)
    offsets = (pixels(sizes) - centre) / focal
    radius = np.linalg.norm(offsets, axis=-1, keepdims=True).clip(1e-9)
    with np.errstate(invalid="ignore"):
        # The root of r - r³/3, which has none past 2/3.
        moved = 2 * np.sin(np.arcsin(1.5 * radius) / 3) if invert else radius - radius**3 / 3
    expected = (centre + focal * offsets * moved / radius).clip(0, np.subtract(sizes, 1))
    np.testing.assert_allclose(found, expected, rtol=0, atol=3e-3)
