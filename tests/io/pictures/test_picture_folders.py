"""A folder of 2D pictures is a stack `[z, y, x]`, in natural order."""

import tracemalloc
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tifffile
from helpers import assert_same

import warpcli


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("stack").mkdir()


def write(planes, extension="png"):
    for number, plane in enumerate(planes, 1):
        PIL.Image.fromarray(plane).save(f"stack/z{number}.{extension}")
    return planes


@pytest.mark.parametrize(
    ("extension", "dtype", "channels"),
    [("png", "uint16", ()), ("tif", "float32", ()), ("bmp", "uint8", (3,))],
)
def test_slice_10_comes_after_slice_9(rng, engine, extension, dtype, channels):
    planes = write(rng.integers(0, 255, (12, 6, 7, *channels)).astype(dtype), extension)
    Path("stack/notes.txt").write_text("no picture")
    Path("stack/._z1.png").write_text("no picture")
    moved = warpcli.apply("stack", "translate:2,-1,1", padding="periodic", strict=True, **engine)
    assert_same(moved.data, np.roll(planes, (1, -1, 2), (0, 1, 2)))


def test_a_stack_is_a_reference_and_info_describes_it():
    write(np.zeros((11, 6, 7), np.uint8))
    assert warpcli.apply(np.ones((5, 5, 5)), reference="stack", ndim=3).data.shape == (11, 6, 7)
    (facts,) = warpcli.info("stack").details["files"]
    assert (facts["shape"], facts["first_slice"], facts["last_slice"]) == ([7, 6, 11], "z1.png", "z11.png")


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (np.zeros((6, 8), np.uint8), "z9.tif has another size"),
        (np.zeros((6, 7), np.uint16), "z9.tif has another type"),
        (np.zeros((6, 7, 3), np.uint8), "z9.tif has another number of channels"),
        (np.zeros((2, 6, 7), np.uint8), "z9.tif is not one 2D picture"),
    ],
)
def test_a_picture_unlike_the_others_is_refused_by_name(refused, odd, words):
    write(np.zeros((3, 6, 7), np.uint8))
    tifffile.imwrite("stack/z9.tif", odd)
    refused("apply stack out.tif", words)


def test_a_slice_that_is_cut_short_is_refused_by_name(refused, rng):
    write(rng.integers(0, 255, (3, 30, 30), np.uint8))
    Path("stack/z2.png").write_bytes(Path("stack/z2.png").read_bytes()[:300])
    refused("apply stack out.tif", "z2.png")


def test_a_gap_in_the_numbers_is_a_warning_and_even_steps_are_not():
    write(np.zeros((5, 6, 7), np.uint8))
    Path("stack/z2.png").unlink()
    assert "no slice between z1.png and z3.png" in warpcli.apply("stack").warnings[0]
    Path("stack/z4.png").unlink()
    assert not warpcli.apply("stack").warnings


@pytest.mark.parametrize("shared", [True, False])
def test_labels_keep_their_indices_only_under_one_palette(rng, shared):
    indices, palettes = rng.integers(0, 4, (2, 6, 7), np.uint8), rng.integers(0, 255, (2, 4, 3), np.uint8)
    for z in range(2):
        picture = PIL.Image.fromarray(indices[z])
        picture.putpalette(palettes[0 if shared else z].tobytes())
        picture.save(f"stack/z{z}.png")
    colours = np.array([palette[plane] for palette, plane in zip(palettes, indices, strict=True)])
    result = warpcli.apply("stack", interp="nearest")
    assert_same(result.data, indices if shared else colours)
    warpcli.apply("stack", output="out.tif", interp="nearest")
    assert_same(tifffile.imread("out.tif"), result.data)


def test_calibrated_slices_lie_one_unit_apart_with_a_warning():
    for z in range(2):
        plane = np.zeros((6, 7), np.uint8)
        tifffile.imwrite(f"stack/z{z}.tif", plane, imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    result = warpcli.apply("stack")
    np.testing.assert_allclose(result.grid.spacing, (0.00025, 0.00025, 0.001))
    assert "[calibration]" in result.warnings[0]


@pytest.mark.slow
def test_a_stack_streams_within_the_budget(rng):
    planes = write(rng.integers(0, 9, (96, 192, 192), np.uint16), "tif")
    warpcli.apply("stack", "rotate:25,10,5", "whole.npy", device="cpu")
    tracemalloc.start()
    warpcli.apply("stack", "rotate:25,10,5", "streamed.npy", memory="3M", device="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < planes.nbytes
    assert_same(np.load("streamed.npy"), np.load("whole.npy"))
