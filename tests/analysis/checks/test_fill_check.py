"""A fill that shows, and is not the value that belongs there, draws a warning."""

import numpy as np
import pytest
from helpers import indices, nifti, saved

import warpcli

ELASTIX = """(Transform "TranslationTransform")
(TransformParameters {shift} 0)
(Size 40 30)
(Origin 0 0)
(Spacing 1 1)
(DefaultPixelValue {value})
"""


def radius(shape):
    return np.linalg.norm((indices(shape) / np.subtract(shape, 1) - 0.5)[..., :2], axis=-1)


def ct(rng, shape=(30, 32, 12), body=0.35):
    return (np.where(radius(shape) < body, 40, -1000) + rng.normal(0, 15, shape)).clip(-1024).astype(np.int16)


def doubts(image, chain="rotate:20", command=warpcli.apply, **options):
    return [text for text in command(image, chain, **options).warnings if "[fill]" in text]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "tight", "round field", "large slice", "float"])
def test_a_ct_is_told_to_fill_with_air(rng, engine, kind):
    values = ct(
        rng, (700, 600, 2) if kind == "large slice" else (30, 32, 12), 0.35 + 0.22 * (kind == "tight")
    )
    if kind == "round field":
        values[radius(values.shape) > 0.48] = -3024
    image = nifti(values.astype(np.float32) if kind == "float" else values, np.eye(4))
    (warning,) = doubts(image, **engine)
    assert "water. Add --fill=-1000, or --fill min" in warning
    assert not doubts(image, fill="min", **engine)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ct.nii", "ct.nii.gz", "ct.ome.zarr"])
def test_a_ct_that_does_not_fit_in_memory_is_known_too(rng, tmp_path, name):
    source = saved(nifti(ct(rng, (260, 250, 40)), np.eye(4)), tmp_path / "source.nii")
    warpcli.apply(source, output=tmp_path / name)
    assert len(doubts(tmp_path / name, output=tmp_path / "out.nii", memory="4M")) == 1


@pytest.mark.parametrize(
    ("chain", "options", "count"),
    [
        ("translate:0.4,0,0", {}, 1),
        ("translate:0.4,0,0", {"padding": "cutoff"}, 0),
        ("translate:0.4,0,0", {"interp": "nearest"}, 0),
        ("translate:1,0,0", {"interp": "nearest"}, 1),
        ("scale:1.3", {}, 0),
        ("flip:x", {}, 0),
        ("rotate:20", {"padding": "border"}, 0),
        ("rotate:20", {"fill": 0}, 0),
        ("rotate:20", {"fill": -1000}, 0),
        ("rotate:20", {"dry_run": True}, 0),
    ],
)
def test_only_a_default_fill_that_shows_draws_a_warning(rng, chain, options, count):
    assert len(doubts(nifti(ct(rng), np.eye(4)), chain, **options)) == count


def test_the_command_line_tells_fill_0_from_none(rng, cli, tmp_path):
    source = saved(nifti(ct(rng), np.eye(4)), tmp_path / "ct.nii")
    job = ("apply", source, tmp_path / "out.nii", "-t", "rotate:20", "--strict")
    assert (cli(*job).exit_code, cli(*job, "--fill", "0").exit_code) == (2, 0)


@pytest.mark.parametrize(
    ("level", "low", "high"), [(-0.75, -0.5, 3), (-1, -1, 1), (-9999, 0, 900), (1, 0, 1)]
)
def test_another_background_is_named(rng, level, low, high):
    values = np.where(radius((30, 32, 8)) < 0.35, rng.uniform(low, high, (30, 32, 8)), level)
    (warning,) = doubts(nifti(values, np.eye(4)))
    assert f"--fill={level}." in warning


@pytest.mark.parametrize("kind", ["z map", "phase", "noise", "page", "offset", "scaled zero", "constant"])
def test_zero_is_a_fair_fill_for_other_images(rng, kind):
    inside, noise = radius((60, 64)) < 0.35, rng.normal(size=(60, 64))
    values = {
        "z map": (noise - 2) * inside,
        "phase": rng.uniform(-4096, 4096, inside.shape),
        "noise": noise * 1000,
        "page": np.where(inside, rng.random(inside.shape), 1),
        "offset": 100 + noise + 500 * inside,
        "scaled zero": (noise + 5) * inside - 1e-4,
        "constant": noise * 0 - 5,
    }[kind]
    assert doubts(values) == []


@pytest.mark.parametrize(
    ("value", "shift", "suffix", "options", "count"),
    [
        (-100, 5, "", {}, 1),
        (-100, 5, "", {"fill": -100}, 0),
        (-100, 5, "", {"fill": 0}, 0),
        (-100, 5, ",invert", {}, 0),
        (-100, 0, "", {}, 0),
        (0, 5, "", {}, 0),
    ],
)
def test_elastixs_own_fill_is_not_passed_over(rng, tmp_path, value, shift, suffix, options, count):
    (file := tmp_path / "TransformParameters.0.txt").write_text(ELASTIX.format(shift=shift, value=value))
    found = doubts(rng.random((30, 40)), f"{file}{suffix}", **options)
    assert ["DefaultPixelValue -100" in text and "--fill=-100" in text for text in found] == [True] * count


@pytest.mark.parametrize("command", [warpcli.apply, warpcli.splat])
@pytest.mark.parametrize(("fill", "stored"), [(-1, 0), (300, 255), (255.75, 255)])
def test_a_fill_that_the_type_cannot_hold(rng, command, fill, stored):
    picture = rng.integers(0, 256, (20, 20), np.uint8)
    (warning,) = doubts(picture, "translate:5,0", command, fill=fill)
    assert f"uint8, which cannot hold --fill {fill}, so that becomes {stored}." in warning
    assert doubts(picture, "translate:5,0", command, fill=fill, dtype="float32") == []
    assert doubts(picture, "flip:x", command, fill=fill) == []


def test_a_float_may_round_its_fill_but_not_overflow():
    picture = np.zeros((8, 8), np.float32)
    assert [len(doubts(picture, fill=fill)) for fill in (0.1, np.nan, 1e40)] == [0, 0, 1]


@pytest.mark.parametrize("command", [warpcli.apply, warpcli.splat])
def test_a_background_that_the_output_stores_as_0_is_quiet(rng, command):
    image = nifti(ct(rng), np.eye(4))
    assert [len(doubts(image, command=command, dtype=dtype)) for dtype in ("uint8", "int8")] == [0, 1]


@pytest.mark.parametrize(("levels", "fill", "count"), [(256, 127.5, 0), (256, 0.5, 0), (2, 0.5, 1)])
def test_rounding_a_fill_counts_only_among_few_levels(rng, levels, fill, count):
    assert len(doubts(rng.integers(0, levels, (20, 20), np.uint8), fill=fill)) == count


def test_a_png_is_not_told_just_to_hold_floats(rng, tmp_path):
    picture = rng.integers(0, 256, (20, 20), np.uint8)
    (warning,) = doubts(picture, output=tmp_path / "out.png", fill=-1)
    assert "Write a .tif with --dtype float32" in warning
    assert doubts(picture, output=tmp_path / "out.tif", fill=-1, dtype="float32") == []


def test_the_holes_of_a_splatted_ct_are_told_to_be_air(rng):
    image = nifti(ct(rng), np.eye(4))
    (warning,) = doubts(image, command=warpcli.splat)
    assert "water. Add --fill=-1000" in warning
    assert doubts(image, "flip:x", warpcli.splat) == []
    for options in ({"fill": -1000}, {"reduce": "add"}, {"dry_run": True}):
        assert doubts(image, command=warpcli.splat, **options) == []
