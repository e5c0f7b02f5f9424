"""With little memory a job gives the same image, in bounded memory and without repeating its work."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import PADDINGS, nifti, noise, saved
from scipy import ndimage

import warpcli
from warpcli.engines.fused.engine import FusedEngine
from warpcli.geometry.grid import Box
from warpcli.io.scratch_volume import ScratchVolume
from warpcli.resample import spline_on_disk

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def peak_of(command, *arguments, **options):
    """Return the most bytes that a process holds while it runs a command."""
    script = (
        f"import warpcli; warpcli.{command}(*{list(map(str, arguments))}, engine='fused', **{options});"
        "print(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
    )
    return int(subprocess.check_output([sys.executable, "-W", "ignore", "-c", script])) * 1024


@pytest.fixture
def filtered(monkeypatch):
    """The number of samples in each call of the prefilter."""
    sizes, prefilter = [], FusedEngine.prefilter

    def counting(self, planes, *rest):
        sizes.append(planes.size)
        prefilter(self, planes, *rest)

    monkeypatch.setattr(FusedEngine, "prefilter", counting)
    return sizes


@pytest.mark.parametrize("shape", [(37, 20, 5), (5, 40, 1), (32, 16, 3)])
def test_a_scratch_volume_keeps_any_blocks(rng, shape):
    volume, expected = ScratchVolume(shape, 2, np.dtype(float)), np.zeros((*shape[::-1], 2))
    for turn in range(20):
        start = rng.integers(0, shape)
        box = Box(tuple(start.tolist()), tuple(rng.integers(1, shape - start + 1).tolist()))
        block = rng.random(expected[box.slices].shape)
        volume.write(box, block, add=bool(turn % 2))
        expected[box.slices] = block + turn % 2 * expected[box.slices]
        np.testing.assert_array_equal(volume.read(box), expected[box.slices])
    np.testing.assert_array_equal(volume.read(Box((0, 0, 0), shape)), expected)


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["2M", "256K"])
def test_a_spline_filters_each_sample_once_however_little_memory_a_thread_has(rng, filtered, memory):
    volume = rng.random((50, 60, 70))
    job = {"interp": "bspline", "padding": "reflect", "ndim": 3, "engine": "fused", "threads": 16}
    moved = warpcli.apply(volume, "translate:0.25,0.25,0.25", **job, memory=memory).data
    np.testing.assert_allclose(moved, ndimage.shift(volume, 0.25, mode="mirror"), atol=1e-9)
    assert sum(filtered) == 3 * volume.size


@pytest.mark.slow
def test_with_no_room_for_scratch_a_splines_windows_stay_wider_than_their_margins(rng, filtered, monkeypatch):
    monkeypatch.setattr(spline_on_disk, "scratch_shortage", lambda size: "full")
    volume, job = rng.random((40, 40, 40)), {"interp": "bspline", "ndim": 3, "engine": "fused", "threads": 16}
    streamed = warpcli.apply(volume, "rotate:3,4,5", **job, memory="1M").data
    assert len(filtered) < 300
    np.testing.assert_allclose(streamed, warpcli.apply(volume, "rotate:3,4,5", **job).data, atol=1e-9)


def test_a_small_output_does_not_filter_a_large_input(rng, filtered):
    volume = noise(rng, (100, 100, 100))
    job = {"interp": "bspline", "ndim": 3, "engine": "fused", "reference": volume[:2, :2, :2]}
    warpcli.apply(volume, "rotate:3,4,5", **job, memory="1M")
    assert sum(filtered) < volume.size


@pytest.mark.slow
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("options", [{"fill": 0.5, "clip": True}, {"fill": np.nan}, {"hole": True}])
def test_a_spline_on_disk_keeps_fills_limits_and_blanks(engine, rng, padding, options):
    volume, options = noise(rng, (20, 40, 36, 2)), dict(options)
    if options.pop("hole", False):
        volume[10, 20, 18] = np.nan
    job = {"interp": "bspline5", "padding": padding, "ndim": 3, **options, **engine}
    whole = warpcli.apply(volume, "rotate:10,20,30", **job).data
    streamed = warpcli.apply(volume, "rotate:10,20,30", **job, memory="256K", threads=2).data
    np.testing.assert_allclose(streamed, whole, atol=1e-4)


@pytest.mark.slow
def test_a_spline_on_disk_weighs_colours_by_their_opacity(rng, tmp_path):
    from PIL import Image

    Image.fromarray(rng.integers(100, 256, (90, 300, 4), np.uint8)).save(tmp_path / "in.png")
    job = {"interp": "bspline", "fill": (9, 8, 7, 200), "dtype": "float32", "threads": 16}
    whole = warpcli.apply(tmp_path / "in.png", "rotate:10", **job).data
    streamed = warpcli.apply(tmp_path / "in.png", "rotate:10", **job, memory="256K").data
    np.testing.assert_allclose(streamed, whole, atol=1e-2)


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("slope", [1, 2])
def test_ten_times_the_frames_need_no_more_memory(tmp_path, slope):
    peaks = []
    for frames in (8, 80):
        image = nifti(np.ones((64, 64, 64, frames), np.float32), np.eye(4))
        image.header.set_slope_inter(slope, 0)
        path = saved(image, tmp_path / f"{frames}.nii")
        peaks.append(peak_of("apply", path, "rotate:3,4,5", tmp_path / f"{frames}-out.nii"))
    assert peaks[1] < peaks[0] + 20e6
