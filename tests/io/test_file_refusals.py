"""A file that cannot be read or written is refused with its cause, and nothing is left behind."""

import builtins
import errno
import gzip
import io
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import tifffile
from helpers import nifti, saved

import warpcli
from warpcli import InputError


@pytest.fixture(autouse=True)
def picture(refused):
    np.save("in.npy", np.ones((4, 5), np.float32))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("apply in.npy folder.npy --overwrite", "folder.npy is a folder"),
        ("points folder.csv out.csv -t translate:1,2", "folder.csv is a folder"),
        ("apply pointer.nii out.nii", "pointer.nii is a pointer"),
        ("apply dangling.nii out.nii", "dangling.nii is a pointer or a link"),
    ],
)
def test_what_only_has_the_name_of_a_file_is_refused(refused, line, words):
    Path("folder.npy").mkdir()
    Path("folder.csv").mkdir()
    Path("pointer.nii").write_text("version https://git-lfs.github.com/spec/v1\n")
    Path("dangling.nii").symlink_to("absent.nii")
    refused(line, words)


# Permissions do not bind root, so these tests give the system's answers themselves.
def test_a_file_that_may_not_be_read_is_refused(refused, monkeypatch):
    Path("private.txt").write_text("1 0 0\n0 1 0\n")
    real_open = io.open

    def guarded(file, *arguments, **options):
        if str(file).endswith("private.txt"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(file, *arguments, **options)

    monkeypatch.setattr(io, "open", guarded)
    monkeypatch.setattr(builtins, "open", guarded)
    with pytest.raises(InputError, match=r"private\.txt cannot be read: permission denied"):
        warpcli.apply("in.npy", "pixel:private.txt", "out.npy")
    assert not Path("out.npy").exists()


def test_a_folder_that_may_not_be_written_in_stops_a_batch_first(refused, monkeypatch):
    Path("locked").mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "locked")
    refused("batch in.npy --out-dir locked/out -t flip:x", "locked cannot be written in")


@pytest.mark.parametrize(
    ("code", "words", "status"),
    [(errno.EACCES, "out.npy cannot be written", 2), (errno.ENOSPC, "out.npy could not be written", 1)],
    ids=["forbidden", "full"],
)
def test_a_forbidden_write_is_bad_input_and_a_full_disk_is_not(refused, monkeypatch, code, words, status):
    def fail(*arguments, **options):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "replace", fail)
    refused("apply in.npy out.npy", words, status)


def test_rows_of_unequal_length_are_no_image_and_no_points():
    with pytest.raises(InputError, match="list cannot be used as an image"):
        warpcli.apply([[1, 2], [3]])
    with pytest.raises(InputError, match="list is not an array of points"):
        warpcli.points([[1, 2], [3]], "translate:1,2")


def test_a_complex_array_cannot_have_both_a_batch_and_channels(refused):
    np.save("complex.npy", np.zeros((2, 3, 4, 5, 6), np.complex64))
    refused("apply complex.npy out.npy --ndim 3 --channels first", "both a batch axis and a channel axis")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("upsample-voxels no_batch.csv out.csv --range 4", "no column named batch"),
        ("sample wide.npy no_batch.csv out.npy -i nearest", "lose these labels' digits"),
    ],
)
def test_a_table_that_lacks_a_part_or_would_lose_digits_is_refused(refused, line, words):
    Path("no_batch.csv").write_text("x,y,z\n0,0,0\n")
    np.save("wide.npy", np.full((2, 2), 2**60 + 1))
    refused(line, words)


@pytest.mark.parametrize("values", [[1, 2, 3], [1j, 2j], np.ones((2, 0)), np.ones((2, 2, 2))], ids=np.shape)
def test_values_that_are_not_a_real_row_for_each_point_are_refused(values):
    with pytest.raises(InputError, match="The values have shape"):
        warpcli.scatter([[0, 0], [1, 1]], values=values, reference="in.npy", output="out.npy")
    assert not Path("out.npy").exists()


@pytest.mark.parametrize(
    ("data", "settings", "tags", "words"),
    [
        (np.zeros((4, 5), "u1"), {}, {"BitsPerSample": 99}, "99-bit samples"),
        (np.zeros((4, 5, 2), "c8"), {"planarconfig": "contig"}, {}, "several complex channels"),
        (np.zeros((4, 5), "u1"), {}, {"PhotometricInterpretation": 3}, "a palette that is missing"),
        (np.zeros((4, 5, 4), "f4"), {"photometric": "separated"}, {}, "inks other than"),
    ],
    ids=["bits", "complex", "palette", "inks"],
)
def test_a_tiff_whose_samples_have_no_known_meaning_is_refused(refused, data, settings, tags, words):
    tifffile.imwrite("in.tif", data, **{"photometric": "minisblack", **settings})
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        for name, value in tags.items():
            file.pages[0].tags[name].overwrite(value)
    refused("apply in.tif out.npy", words)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("apply in.npy out.tif --shape 4294967296,1 --dry-run", "under 2^32 pixels a side"),
        ("apply both.nii out.mgz", "cannot hold both 2 frames and 3 channels"),
    ],
)
def test_an_output_that_its_format_cannot_hold_is_refused(refused, line, words):
    saved(nifti(np.ones((3, 4, 5, 2, 3), np.float32), np.eye(4)), "both.nii")
    refused(line, words)


def test_a_minc_series_is_not_read_with_time_as_x():
    with pytest.raises(InputError, match="MINC series"):
        warpcli.apply(nib.Minc1Image(np.zeros((2, 3, 4, 5), np.float32), np.eye(4)))


@pytest.fixture
def large_volume(rng):
    """The bytes of a NIfTI file that does not fit in `--memory 4M`."""
    return nifti(rng.integers(0, 4, (128, 128, 128)).astype(np.float32), np.eye(4)).to_bytes()


def test_a_scratch_copy_that_would_fill_the_disk_is_refused(refused, large_volume, monkeypatch):
    Path("in.nii.gz").write_bytes(gzip.compress(large_volume, 1))
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1 << 20))
    refused("apply in.nii.gz out.nii --shape 8,8,8 --memory 4M", "Set TMPDIR")


def test_a_sound_gzip_of_a_short_volume_is_refused_from_its_scratch_copy(refused, large_volume):
    Path("in.nii.gz").write_bytes(gzip.compress(large_volume[:-100], 1))
    refused("apply in.nii.gz out.nii --shape 8,8,8 --memory 4M", "cut short")


@pytest.mark.parametrize(
    ("shape", "dtype", "axes", "line", "words"),
    [
        ((0, 5), "u1", "yx", "in.zarr out.npy", "is empty"),
        ((4, 5), "u1", "zyx", "in.zarr out.npy", "has 2 axes, but the metadata"),
        ((4, 5), "u1", "yx", "in.zarr/0 out.npy --level 1", "no level 1"),
        ((2, 4, 5), "c8", "cyx", "in.zarr out.npy", "complex and has 2 channels"),
        ((4, 5, 2), "c8", "", "in.npy out.npy -t pixel:in.zarr/0", "holds no real numbers"),
    ],
)
def test_a_store_that_is_no_such_image_is_refused(refused, shape, dtype, axes, line, words):
    zarr = pytest.importorskip("zarr")
    zarr.open_group("in.zarr", zarr_format=2).create_array(
        "0", shape=shape, dtype=dtype, chunks=(4,) * len(shape)
    )
    if axes:
        level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1] * len(axes)}]}
        named = [{"name": axis, "type": "channel" if axis == "c" else "space"} for axis in axes]
        multiscales = [{"version": "0.4", "axes": named, "datasets": [level]}]
        Path("in.zarr/.zattrs").write_text(json.dumps({"multiscales": multiscales}))
    refused(f"apply {line}", words)
