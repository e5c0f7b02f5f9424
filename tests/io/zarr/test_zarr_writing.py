"""Zarr outputs: what other readers find in them, and how they survive interruptions and clusters."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tifffile
from dask_clusters import cluster_in_process
from helpers import assert_close, assert_same, nifti, saved
from PIL import Image

import warpcli
from warpcli import InputError, MachineError
from warpcli.runtime.context import job_context

zarr = pytest.importorskip("zarr")
pytestmark = pytest.mark.filterwarnings("ignore:.*is unfinished:warpcli.WarpWarning")

OUT = Path("out.ome.zarr")
SHIFT = "translate:70,0,0"
# A block is then one chunk.
SMALL = {"memory": "4M", "ndim": 3, "device": "cpu"}


@pytest.fixture(autouse=True)
def volume(tmp_path, monkeypatch, rng):
    """3 x 2 x 2 chunks."""
    monkeypatch.chdir(tmp_path)
    volume = rng.integers(1, 60000, (67, 70, 150), dtype=np.uint16)
    np.save("in.npy", volume)
    return volume


@pytest.fixture
def shifted(volume):
    """Its first chunk in each row is all zero."""
    return np.pad(volume, [(0, 0), (0, 0), (70, 0)])[..., :-70]


def level(number=0, store=OUT):
    return zarr.open_group(store, mode="r")[str(number)][...]


def in_pairs(array, axes):
    """As `[..., parent]`, with an odd edge repeated."""
    array = np.pad(array, [(0, n % 2 * (axis in axes)) for axis, n in enumerate(array.shape)], mode="edge")
    parents = [array]
    for axis in axes:
        parents = [part.take(range(at, array.shape[axis], 2), axis) for part in parents for at in (0, 1)]
    return np.stack(parents, -1)


def halved(array, axes=(0, 1, 2)):
    return in_pairs(array, axes).mean(-1).round().astype(array.dtype)


def shift(output=OUT, by=SHIFT, **options):
    return warpcli.apply("in.npy", by, output, **SMALL | options)


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def hidden(folder="."):
    return sorted(Path(folder).glob(".warpcli-partial-*"))


def chunk_files(folder):
    """Each by its place in the store, with what tells it from a file that was written again."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and "c" in path.parts[-5:])
    return {path.parts[-5:]: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


@contextmanager
def hearing(listener):
    with job_context(on_progress=listener):
        yield


def interrupt(after=0.4, **options):
    def listener(share):
        if share > after:
            raise KeyboardInterrupt

    with hearing(listener), pytest.raises(KeyboardInterrupt):
        shift(**options)


@pytest.mark.parametrize(("memory", "compression"), [("4M", None), ("32M", 0), ("1G", 3)])
def test_each_level_is_the_mean_of_the_last_however_the_work_is_cut(shifted, memory, compression):
    shift(memory=memory, compression=compression, levels=4)
    for number in range(4):
        assert_same(level(number), shifted)
        shifted = halved(shifted)
    assert not hidden()


def test_a_pyramid_goes_down_to_an_overview_unless_told():
    warpcli.apply(np.ones((40, 600), np.uint8), [], OUT)
    assert sorted(array.shape for _, array in zarr.open_group(OUT).arrays()) == [
        (10, 150),
        (20, 300),
        (40, 600),
    ]


def test_ngff_zarr_validates_a_pyramid_and_finds_each_voxel_in_its_place():
    ngff_zarr = pytest.importorskip("ngff_zarr")
    z, y, x = np.indices((8, 16, 24)) * np.reshape([2.0, 0.5, 0.5], (3, 1, 1, 1))
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2.0}
    ramps = np.stack([z, y, x]).astype(np.float32)
    tifffile.imwrite("in.ome.tif", ramps, photometric="minisblack", metadata={"axes": "CZYX", **sizes})
    warpcli.apply("in.ome.tif", [], OUT, levels=4)
    images = ngff_zarr.from_ngff_zarr(str(OUT), validate=True).images
    # Thick slices are halved only once the other axes have caught up.
    assert [image.data.shape[1:] for image in images] == [(8, 16, 24), (8, 8, 12), (8, 4, 6), (4, 2, 3)]
    for image in images:
        assert image.axes_units["x"] == "micrometer"
        for ramp, axis, index in zip(
            np.asarray(image.data), "zyx", np.indices(image.data.shape[1:]), strict=True
        ):
            assert_close(ramp, image.translation[axis] + image.scale[axis] * index)


def test_frames_and_channels_keep_their_axes(rng):
    series = rng.integers(-99, 99, (2, 5, 3, 6, 7), dtype=np.int16)
    tifffile.imwrite("in.ome.tif", series, photometric="minisblack", metadata={"axes": "TZCYX"})
    warpcli.apply("in.ome.tif", "flip:x", OUT, levels=2)
    assert zarr.open_array(OUT / "0").metadata.dimension_names == tuple("tczyx")
    assert_same(level(), series.swapaxes(1, 2)[..., ::-1])
    assert_same(level(1), halved(level(), (2, 3, 4)))


@pytest.mark.parametrize("why", ["label", "nearest", "intent"])
def test_labels_are_never_averaged(rng, why):
    labels = rng.choice(np.array([0, 7, 2**62 + 1]), (7, 6, 5))
    image = nifti(labels, np.diag([-1.0, -1, 1, 1]))
    image.header.set_intent("label" if why == "intent" else "none")
    interp = "linear" if why == "intent" else why
    warpcli.apply(saved(image, "in.nii"), [], OUT, levels=2, interp=interp, ignore="labels")
    commonest = [Counter(row).most_common(1)[0][0] for row in in_pairs(level(), (0, 1, 2)).reshape(-1, 8)]
    assert_same(level(1).ravel(), np.array(commonest))


def test_a_transparent_pixel_lends_no_colour_to_the_next_level():
    picture = np.zeros((2, 2, 4), np.uint8)
    picture[0], picture[1] = (200, 0, 0, 254), (0, 255, 0, 0)
    Image.fromarray(picture).save("in.png")
    warpcli.apply("in.png", [], OUT, levels=2)
    assert level(1).ravel().tolist() == [200, 0, 0, 127]


def test_resize_writes_a_pyramid_too():
    warpcli.resize("in.npy", OUT, factor=0.2, levels=2, ndim=3)
    assert_same(level(1), halved(level()))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("out.npy --levels 2", "--levels needs a Zarr output"),
        ("out.npy --resume", "--resume needs a Zarr output"),
        ("out.npy --scheduler local", "--scheduler needs a Zarr output"),
        ("out.zarr --levels 12", "--levels 9 or fewer"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(cli, line, words):
    result = cli("apply", "in.npy", *line.split(), "--ndim", 3)
    assert (result.exit_code, words in result.stderr, names()) == (2, True, ["in.npy"])


@pytest.mark.parametrize("option", [{"resume": True}, {"scheduler": "local"}])
def test_an_array_can_be_neither_resumed_nor_spread(volume, option):
    for image, link in (volume, SHIFT), ("in.npy", warpcli.Transform("pixel", np.eye(4))):
        with pytest.raises(InputError, match="works from files"):
            warpcli.apply(image, link, OUT, ndim=3, **option)


def test_overwrite_replaces_no_folder_but_a_store():
    OUT.mkdir()
    (OUT / "notes.txt").write_text("precious")
    with pytest.raises(InputError, match="not a Zarr store"):
        shift(overwrite=True)
    assert names(OUT) == ["notes.txt"]


@pytest.mark.parametrize(("inner", "version"), [("labels/cells", 3), ("A/1/0", 2)])
def test_overwrite_deletes_no_other_image_that_a_store_holds(inner, version):
    zarr.open_group(OUT, mode="w", zarr_format=version).create_group(inner).attrs["multiscales"] = []
    with pytest.raises(InputError, match="holds another image"):
        shift(overwrite=True)
    assert (OUT / inner).is_dir()
    assert not hidden()


@pytest.mark.parametrize(
    ("change", "loses"), [({}, False), ({"shape": (40, 20, 20)}, False), ({"fit": True}, True)]
)
def test_a_tiff_says_that_it_loses_the_translation_of_a_store(change, loses):
    shift()
    result = warpcli.apply(OUT, "rotate:0,0,30", "out.tif", **SMALL | change)
    assert any("not the translation" in message for message in result.warnings) == loses


@pytest.mark.parametrize(("spacing", "warns"), [(0.002, False), (2, True)])
def test_a_spacing_that_was_meant_in_micrometres_draws_a_warning(volume, spacing, warns):
    tifffile.imwrite("in.tif", volume, imagej=True, metadata={"axes": "ZYX", "unit": "um"})
    result = warpcli.resize("in.tif", OUT, spacing=spacing, dry_run=True)
    assert any("--spacing is in mm" in message for message in result.warnings) == warns


def test_the_old_store_stays_until_the_new_one_is_whole(volume, shifted):
    shift(by=[], levels=2)
    with pytest.raises(InputError, match="--overwrite"):
        shift()
    interrupt(overwrite=True)
    assert_same(level(), volume)
    shift(overwrite=True)
    assert_same(level(), shifted)
    assert names(OUT) == ["0", "zarr.json"]


def test_a_store_is_warped_in_place_and_only_once_if_resumed(shifted):
    shift(by=[])
    for _ in range(2):
        warpcli.apply(OUT, "pixel:1,0,0,70;0,1,0,0;0,0,1,0", OUT, overwrite=True, resume=True, **SMALL)
        assert_same(level(), shifted)


@pytest.mark.slow
def test_resume_keeps_the_finished_chunks_and_makes_a_short_or_lost_one_again(shifted):
    interrupt(0.6, levels=3)
    (partial,) = hidden()
    assert not OUT.exists() and not list(partial.rglob("zarr.json"))
    before = chunk_files(partial)
    short, lost, *kept = sorted(before)
    os.truncate(next(partial.rglob("/".join(short))), 100)
    next(partial.rglob("/".join(lost))).unlink()
    shares = []
    with hearing(shares.append):
        shift(resume=True, levels=3, preview="resumed.png")
    assert kept and all(chunk_files(OUT)[name] == before[name] for name in kept)
    assert_same(level(), shifted)
    assert_same(level(2), halved(halved(shifted)))
    assert (shares[0], shares[-1], shares) == (0, 1, sorted(shares))
    assert not hidden()
    shift(overwrite=True, preview="direct.png")
    assert_same(np.asarray(Image.open("resumed.png")), np.asarray(Image.open("direct.png")))


def test_a_chunk_of_zeros_is_not_made_twice():
    np.save("in.npy", np.zeros((64, 64, 640), np.uint16))
    interrupt(levels=1)
    shares = []
    with hearing(shares.append):
        shift(resume=True, levels=1)
    assert len(shares) - 1 <= 5
    assert not chunk_files(OUT) and not level().any()


def test_a_job_is_resumed_with_more_memory_from_another_folder(shifted, monkeypatch):
    interrupt(levels=3)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    warpcli.apply("../in.npy", SHIFT, ".." / OUT, ndim=3, levels=3, resume=True)
    assert_same(level(2, ".." / OUT), halved(halved(shifted)))


def test_only_the_same_job_is_resumed_and_any_starts_afresh(volume):
    interrupt()
    with pytest.raises(InputError, match="other options"):
        shift(resume=True, fill=1)
    np.save("in.npy", np.zeros_like(volume))
    with pytest.raises(InputError, match=r"before in\.npy changed"):
        shift(resume=True)
    (state,) = hidden()[0].rglob("job.json")
    state.write_text(json.dumps({"version": 99}))
    with pytest.raises(InputError, match="another version"):
        shift(resume=True)
    shift()
    assert not level().any() and not hidden()


@pytest.mark.parametrize("changed", ["in.zarr/0/c/0/0/1", "shift.txt", "grid.npy"])
def test_every_file_that_was_read_counts(changed):
    shift("in.zarr", [])
    np.savetxt("shift.txt", np.eye(4))
    shutil.copy("in.npy", "grid.npy")
    job = {"reference": "grid.npy", "resume": True, **SMALL}
    warpcli.apply("in.zarr", "pixel:shift.txt", OUT, **job)
    assert warpcli.apply("in.zarr", "pixel:shift.txt", OUT, **job).details["up_to_date"]
    os.utime(changed, (2**32, 2**32))
    with pytest.raises(InputError, match="not what this job makes"):
        warpcli.apply("in.zarr", "pixel:shift.txt", OUT, **job)


@pytest.mark.slow
def test_resume_leaves_a_finished_store_alone_and_adds_a_missing_companion(cli, shifted):
    shift()
    before = chunk_files(OUT)
    for _ in range(2):
        result = cli("apply", "in.npy", OUT, "-t", SHIFT, "--ndim", 3, "--resume", "--coverage", "mask.npy")
        assert (result.exit_code, "Already finished" in result.stderr, chunk_files(OUT)) == (0, True, before)
    assert_same(np.load("mask.npy") > 0, shifted > 0)
    with pytest.raises(InputError, match="not what this job makes"):
        shift(resume=True, fill=1)
    OUT.joinpath(*min(before)).unlink()
    assert not shift(resume=True, overwrite=True).details["up_to_date"]
    assert_same(level(), shifted)


@pytest.mark.slow
def test_a_resumed_job_repeats_the_warnings_of_its_finished_chunks():
    bright = np.zeros((64, 64, 640), np.uint16)
    bright[20:40, 20:40, 20:40] = 60000
    np.save("in.npy", bright)
    job = {"by": "pixel:0.5,0,0,0;0,1,0,0;0,0,1,0", "modulate": True, "ignore": "shrinking"}
    with pytest.warns(warpcli.WarpWarning):
        interrupt(**job)
    for _ in range(2):
        with pytest.warns(warpcli.WarpWarning, match="exceed uint16"):
            shift(resume=True, **job)


def test_a_second_run_on_one_output_is_refused_and_the_first_is_unharmed(shifted):
    refusals = []

    def second_run(share):
        with hearing(None), pytest.raises(MachineError, match="Another run") as refusal:
            shift(by="flip:x", overwrite=True)
        refusals.append(refusal)

    with hearing(second_run):
        shift()
    assert refusals
    assert_same(level(), shifted)


KILLED_AT_A_RENAME = """
import os, signal, sys, warpcli

def hook(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(hook)
warpcli.apply("in.npy", sys.argv[2], sys.argv[3], ndim=3, memory="4M", device="cpu", overwrite=True)
"""


def kill_at(name, output=OUT):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", KILLED_AT_A_RENAME, name, SHIFT, output]
    assert subprocess.run(command, env=environment, timeout=120).returncode == -signal.SIGKILL


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the fault is a POSIX signal")
@pytest.mark.parametrize("moment", ["c/1/0/1", OUT.name])
def test_a_killed_run_is_resumed(shifted, moment):
    shift(by=[])
    kill_at(moment)
    shift(resume=True, overwrite=True)
    assert_same(level(), shifted)
    assert names() == ["in.npy", OUT.name]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Failed:warpcli.WarpWarning")
def test_a_batch_resumes_chunks_skips_a_whole_store_and_spares_an_edited_one(shifted):
    def batch(by=SHIFT):
        return warpcli.batch("in.npy", by, out_dir="out", out_name=OUT.name, resume=True, **SMALL).details

    store = "out" / OUT
    interrupt(output=store)
    before = chunk_files("out")
    assert batch()["done"] == 1
    assert before and before.items() < chunk_files(store).items()
    assert_same(level(0, store), shifted)
    assert batch()["skipped"] == 1
    assert batch("flip:x")["done"] == 1
    (store / "notes.txt").write_text("precious")
    assert "in the way" in batch()["failures"][0]["error"]
    assert (store / "notes.txt").exists() and not hidden("out")


@pytest.fixture
def dask():
    """Two workers of two threads, in this process."""
    with cluster_in_process(workers=2, threads=2) as started:
        yield started


@pytest.mark.slow
def test_a_cluster_writes_the_same_store_and_no_pixels_pass_through_it(dask, monkeypatch):
    from warpcli.operations.common import zarr_on_cluster

    set_ups, set_up = [], zarr_on_cluster.open_job
    monkeypatch.setattr(
        zarr_on_cluster, "open_job", lambda *args, **more: set_ups.append(args) or set_up(*args, **more)
    )
    answers, write = [], zarr_on_cluster._BlockWriter.write
    monkeypatch.setattr(
        zarr_on_cluster._BlockWriter, "write", lambda *args: answers.append(made := write(*args)) or made
    )
    job = {"by": "rotate:10,20,30", "levels": 3}
    shift(**job, preview="direct.png")
    shutil.move(OUT, "here.zarr")
    shift(**job, preview="spread.png", scheduler=dask.scheduler_address)
    for number in range(3):
        assert_same(level(number), level(number, "here.zarr"))
    assert_same(np.asarray(Image.open("spread.png")), np.asarray(Image.open("direct.png")))
    assert len(set_ups) == 2 and all(Path(image).is_absolute() for image, *_ in set_ups)
    assert answers and max(len(pickle.dumps(answer)) for answer in answers) < 1000
    assert not hidden()


@pytest.mark.slow
def test_an_interrupted_cluster_job_is_resumed_on_a_local_one(dask, shifted):
    interrupt(scheduler=dask.scheduler_address)
    assert not OUT.exists()
    shift(scheduler="local", resume=True)
    assert_same(level(), shifted)


def test_a_worker_with_another_file_under_the_name_stops_the_job(dask):
    with hearing(lambda share: np.save("in.npy", np.zeros(3))), pytest.raises(MachineError, match="not see"):
        shift(scheduler=dask.scheduler_address)
    assert names() == ["in.npy"]


def test_a_volume_in_ras_draws_only_a_note_which_strict_lets_pass(cli, rng):
    saved(nifti(rng.random((4, 5, 6)), np.diag([2.0, 2, 2, 1])), "in.nii")
    run = cli("apply", "in.nii", OUT, "--strict")
    assert (run.exit_code, run.stderr.split()[0]) == (0, "Note:")
