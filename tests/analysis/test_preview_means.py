"""The preview of a series or stack shows numpy's mean of it, before and after, and reads nothing for that."""

from collections import Counter
from dataclasses import replace

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import tifffile
from helpers import assert_close
from scipy import ndimage

import warpcli
from warpcli.analysis.preview.running_mean import RunningMean
from warpcli.geometry.grid import Box, Grid
from warpcli.io.image import ArrayReader, Computed, Image, Meaning
from warpcli.operations.common import preview_output

SHIFTS = np.array([[0, 0], [6, 0], [12, 0], [18, 0]])


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("back.txt", -SHIFTS)


@pytest.fixture
def means(monkeypatch):
    """The means before and after from which the page is drawn, as `[z, y, x]`."""
    seen, draw = [], preview_output.warp_figure

    def spy(*arguments):
        seen.extend(mean.image().read()[..., 0] for mean in arguments[-1] or ())
        return draw(*arguments)

    monkeypatch.setattr(preview_output, "warp_figure", spy)
    return seen


def series(array, **more):
    frames, *shape, channels = array.shape
    grid = Grid.of_samples(shape[::-1])
    return Image("series", grid, array.dtype, ArrayReader(array), "tzyxc", frames, channels, **more)


def drifting_spot(rng):
    still = np.zeros((32, 40), np.float32)
    still[14:18, 8:12] = 100
    return np.array([np.roll(still, x, 1) for x, _ in SHIFTS]) + rng.random((4, 32, 40), np.float32)


def spots_in(path, top):
    """The number of square patches brighter than the background in each half of the page's first row."""
    pixels = np.asarray(PIL.Image.open(path)).astype(int)[top]
    grey = (np.ptp(pixels, axis=-1) == 0) & (pixels[..., 0] > 45)
    boxes = ndimage.find_objects(ndimage.label(grey)[0])
    return [pixels[box].max() for box in sorted(boxes, key=lambda box: box[1].start) if grey[box].sum() > 400]


@pytest.mark.parametrize(("axes", "per"), [("TYX", "frame"), ("ZYX", "slice")])
def test_four_dim_spots_become_one_bright_one(rng, means, axes, per):
    tifffile.imwrite("in.tif", stack := drifting_spot(rng), imagej=True, metadata={"axes": axes})
    warpcli.apply("in.tif", f"translate:back.txt,per={per}", "out.tif", preview="p.png")
    assert_close(means[0][0], stack.mean(0), atol=1e-4)
    assert_close(means[1][0], tifffile.imread("out.tif").mean(0), atol=1e-4)
    spots = spots_in("p.png", slice(440))
    np.testing.assert_allclose(spots[:5], [64, 64, 64, 64, 255], atol=4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "options"),
    [
        (warpcli.apply, {"transforms": "rotate:20"}),
        (warpcli.apply, {"transforms": "rotate:20", "interp": "bspline", "fill": "min"}),
        (warpcli.splat, {"transforms": "rotate:20"}),
        (warpcli.resize, {"factor": 0.5}),
    ],
)
def test_a_gzipped_series_of_volumes(rng, means, command, options):
    volumes = rng.random((12, 14, 10, 5), np.float32)
    nib.save(nib.Nifti1Image(volumes, np.eye(4)), "in.nii.gz")
    command("in.nii.gz", output="out.nii", preview="p.png", **options)
    assert_close(means[0].T, volumes.mean(-1), atol=1e-5)
    assert_close(means[1].T, nib.load("out.nii").get_fdata().mean(-1), atol=1e-5)


def test_a_preview_reads_no_more_of_the_input(rng):
    plain, reads = series(rng.random((5, 6, 7, 8, 1))), Counter()

    def read(frame, box):
        reads[frame] += box.size
        return plain.read(frame, box)

    counted = replace(plain, reader=Computed(read))
    warpcli.apply(counted, "rotate:5", "a.npy")
    without = reads.copy()
    reads.clear()
    warpcli.apply(counted, "rotate:5", "b.npy", preview="p.png")
    assert reads == without


@pytest.mark.parametrize("over_planes", [False, True])
def test_blocks_that_overlap_in_any_order_count_once(rng, over_planes):
    array = rng.random((3, 5, 9, 11, 1))
    mean = RunningMean(series(array), over_planes)
    for _ in range(60):
        start = rng.integers(0, (11, 9, 5))
        mean.watched.read(rng.integers(3), Box(tuple(start), tuple(rng.integers(1, (12, 10, 6) - start))))
    mean.read_all((4, 4, 2))
    assert_close(mean.image().read(), array.mean((0, 1))[None] if over_planes else array.mean(0), atol=1e-12)


def test_what_was_not_read_is_blank(rng):
    mean = RunningMean(series(rng.random((2, 3, 4, 5, 1))), False)
    mean.watched.read(1, Box((0, 0, 0), (2, 4, 3)))
    assert mean.has_gaps
    assert np.isnan(mean.image().read()[0, 0, :, 0]).tolist() == [False, False, True, True, True]


def test_complex_frames_do_not_cancel():
    array = np.array([[3.0, 4], [-3, -4]]).reshape(2, 1, 1, 1, 2)
    mean = RunningMean(series(array, meaning=Meaning(complex=True)), False)
    mean.read_all()
    assert np.hypot(*mean.image().read().ravel()) == 5


def test_labels_are_not_averaged():
    labels = np.zeros((2, 8, 20, 20, 1), np.uint8)
    labels[0, :, 4:12, 4:12], labels[0, :, 14:, 4:12], labels[1, :, 8:16, 8:16] = 1, 2, 3
    other = labels.copy()
    other[1] = labels[0]
    for name, array in (("a.png", labels), ("b.png", other)):
        warpcli.apply(series(array), "flip:x", preview=name, interp="nearest")
    assert np.array_equal(PIL.Image.open("a.png"), PIL.Image.open("b.png"))


def test_a_resumed_store_is_read_back_for_its_mean(rng, means):
    tifffile.imwrite("in.tif", stack := drifting_spot(rng), imagej=True, metadata={"axes": "TYX"})
    for options in ({}, {"preview": "p.png"}):
        result = warpcli.apply("in.tif", "translate:back.txt", "out.ome.zarr", resume=True, **options)
    assert_close(means[0][0], stack.mean(0), atol=1e-4)
    assert_close(means[1][0], result.data.mean(0).squeeze(), atol=1e-4)
