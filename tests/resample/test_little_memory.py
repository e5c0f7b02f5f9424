"""With little memory a job gives the same image, in bounded memory and without repeating its work."""

import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from helpers import PADDINGS, nifti, noise, saved, smooth_field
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


@pytest.mark.parametrize("reduce", ["add", "mean"])
def test_a_splat_on_disk_shares_each_sample_between_its_neighbours(engine, rng, tmp_path, reduce):
    picture = rng.random((70, 90))
    job = {"reduce": reduce, "dtype": "float64", "fill": -1, "coverage": tmp_path / "reached.npy", **engine}
    pushed = warpcli.splat(picture, "translate:20.25,0", **job, memory="64K").data
    shares = [
        0.75 * np.pad(part, [(0, 0), (20, 0)])[:, :90] + 0.25 * np.pad(part, [(0, 0), (21, 0)])[:, :90]
        for part in (picture, np.ones_like(picture))
    ]
    reached = shares[1] > 0
    expected = shares[0] / np.where(reached & (reduce == "mean"), shares[1], 1)
    np.testing.assert_allclose(pushed, np.where(reached, expected, -1), atol=1e-12)
    np.testing.assert_array_equal(np.load(tmp_path / "reached.npy"), reached)


@pytest.mark.slow
def test_a_splat_on_disk_follows_a_flow_that_throws_samples_anywhere(engine, rng, tmp_path):
    shape = (40, 50, 45)
    series = saved(nifti(noise(rng, (*shape, 2)), np.eye(4)), tmp_path / "in.nii.gz")
    flow = rng.uniform(-30, 30, (*shape, 3)).astype(np.float32)
    flow[::7] = np.nan
    link = f"pixel:{saved(nifti(flow, np.eye(4)), tmp_path / 'flow.nii')},invert"
    streamed = warpcli.splat(series, link, memory="256K", **engine).data
    np.testing.assert_allclose(streamed, warpcli.splat(series, link, **engine).data, atol=1e-6)


def test_a_splat_on_disk_that_lands_nowhere_says_so():
    with pytest.warns(warpcli.WarpWarning, match="No sample|overlap"):
        assert not warpcli.splat(np.ones((70, 90)), "translate:500,0", memory="64K").data.any()


def test_vectors_in_frames_turn_on_disk(rng, tmp_path):
    vectors = noise(rng, (37, 37, 18, 3))
    image = saved(nifti(vectors, np.eye(4)), tmp_path / "in.nii.gz")
    job = {"reorient": "vector", "layout": "mrtrix", "memory": "256K"}
    warpcli.apply(image, "rotate:0,0,180", tmp_path / "out.nii", **job)
    turned = nib.load(tmp_path / "out.nii").get_fdata()
    np.testing.assert_allclose(turned, vectors[::-1, ::-1] * (-1, -1, 1), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "to", "name", "options"),
    [
        *(((30, 34, 28), *case, {}) for case in [("itk", "f.nii.gz"), ("itk", "f.h5"), ("x5", "f.x5")]),
        *(((30, 34, 28), *case, {}) for case in [("fsl", "f.nii"), ("pixel", "f.npy"), ("grid", "f.npy")]),
        ((30, 34, 28), "pixel", "f.npy", {"order": "zyx"}),
        ((130, 140), "pixel", "f.flo", {}),
        ((130, 140), "pixel", "f.npy", {}),
    ],
)
def test_a_field_written_through_scratch_is_the_same_file(rng, tmp_path, shape, to, name, options):
    if len(shape) == 3:
        grid = saved(nifti(noise(rng, shape), np.eye(4)), tmp_path / "grid.nii")
    else:
        np.save(grid := tmp_path / "grid.npy", noise(rng, shape))
    link = "rotate:3,4,5" if len(shape) == 3 else "rotate:3"
    files = []
    for memory in ("128K", "1G"):
        job = {"to": to, "field": True, "source": grid, "target": grid, "overwrite": True, **options}
        warpcli.convert(tmp_path / name, link, **job, memory=memory)
        files.append((tmp_path / name).read_bytes())
    assert files[0] == files[1]


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("command", ["splat", "convert", "apply"])
def test_the_peak_of_splat_convert_and_reorient_follows_the_budget(rng, tmp_path, command):
    peaks = []
    for side in (80, 160):
        shape, output = (side,) * 3, tmp_path / f"{side}-out.nii"
        values = smooth_field(rng, shape) if command == "apply" else noise(rng, shape)
        image = str(saved(nifti(values, np.eye(4)), tmp_path / f"{side}.nii"))
        arguments = (output, "rotate:3,4,5") if command == "convert" else (image, "rotate:3,4,5", output)
        options = {
            "convert": {"to": "itk", "field": True, "source": image, "target": image},
            "apply": {"reorient": "vector", "layout": "fsl"},
        }.get(command, {})
        peaks.append(peak_of(command, *arguments, **options, memory="4M", threads=2))
    assert peaks[1] < peaks[0] + 25e6


def test_blanks_are_counted_in_a_field_written_through_scratch(tmp_path):
    flow = np.zeros((30, 34, 28, 3), np.float32)
    flow[:15] = np.nan
    field = saved(nifti(flow, np.eye(4)), tmp_path / "flow.nii")
    with pytest.warns(warpcli.WarpWarning, match="blank at 50%"):
        warpcli.convert(
            tmp_path / "out.nii", f"pixel:{field}", to="itk", source=field, target=field, memory="128K"
        )
