"""A job that asks for a copy keeps a NIfTI's stored values, and what its header says of the axes."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import assert_close, assert_same, nifti, random_directions, saved
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

import warpcli
from warpcli.errors import StrictError

RAS = np.diag([2.0, 3, 4, 1])


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scaled(rng, name="in.nii.gz", dtype=np.int32):
    """Its stored values have more digits than float32."""
    image = nifti(rng.integers(-(2**30), 2**30, (4, 5, 6), dtype), RAS)
    image.header.set_slope_inter(0.5, -1024)
    return nib.load(saved(image, name))


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
@pytest.mark.parametrize("extra", [{}, {"preview": "look.png"}])
def test_stored_values_stay_under_their_slope(rng, engine, name, extra):
    stored = scaled(rng, name).dataobj.get_unscaled()
    result = warpcli.apply(name, (), "o.nii", orient="LAS", margin=1, fill=-1000, **extra, **engine)
    written = nib.load("o.nii").dataobj
    assert_same(written.get_unscaled(), np.pad(stored[::-1], 1, constant_values=48))
    assert (
        (written.slope, written.inter)
        == (result.details["slope"], result.details["intercept"])
        == (0.5, -1024)
    )


def test_resize_keeps_them_too_if_the_spacing_stays(rng):
    stored = scaled(rng).dataobj.get_unscaled()
    warpcli.resize("in.nii.gz", "o.nii", spacing=(2, 3, 4), crop="1:,:,:")
    assert_same(nib.load("o.nii").dataobj.get_unscaled(), stored[1:])


@pytest.mark.parametrize(
    ("name", "options"), [("o.nii", {"fill": 0.25}), ("o.nii", {"dtype": "float32"}), ("o.mgz", {})]
)
def test_real_values_are_written_where_the_slope_cannot_stay(rng, name, options):
    real = scaled(rng).get_fdata().astype(np.float32)
    warpcli.apply("in.nii.gz", (), name, margin=1, **options)
    written = np.asarray(nib.load(name).dataobj.get_unscaled(), np.float32)
    assert_same(written, np.pad(real, 1, constant_values=options.get("fill", 0)))


def timed(order, first=0, last=6):
    image = nifti(np.zeros((4, 5, 7, 2), np.int16), RAS)
    image.header.set_dim_info(freq=1, phase=0, slice=2)
    image.header.set_slice_duration(0.25)
    image.header["slice_code"], image.header["slice_start"], image.header["slice_end"] = order, first, last
    return nib.load(saved(image, "in.nii"))


@pytest.mark.parametrize("order", range(1, 7))
@pytest.mark.parametrize("ends", [(0, 0), (1, 4)])
@pytest.mark.parametrize("code", ["LIA", "SPR"])
def test_each_slice_keeps_its_time_and_each_axis_its_role(order, ends, code):
    image = timed(order, *ends)
    header = nib.load(warpcli.apply("in.nii", (), "o.nii", orient=code).output).header
    theirs = image.as_reoriented(ornt_transform(io_orientation(RAS), axcodes2ornt(code)))
    assert header.get_dim_info() == theirs.header.get_dim_info()
    assert header.get_slice_times() == image.header.get_slice_times()[:: -1 if "I" in code else 1]


def test_added_slices_have_no_time_and_a_cut_order_is_unknown():
    times = timed(3).header.get_slice_times()
    warpcli.apply("in.nii", (), "padded.nii", margin=(0, 1, 2))
    assert nib.load("padded.nii").header.get_slice_times() == (None, None, *times, None, None)
    warpcli.apply("in.nii", (), "cut.nii", crop=":,:,1:")
    header = nib.load("cut.nii").header
    assert (header.get_dim_info(), header["slice_code"]) == ((1, 0, 2), 0)


def test_a_result_hands_on_only_what_is_still_true():
    times = timed(3).header.get_slice_times()
    warpcli.apply(warpcli.apply("in.nii", orient="IAR"), (), "twice.nii", orient="RAS")
    assert nib.load("twice.nii").header.get_slice_times() == times
    warpcli.apply(warpcli.apply("in.nii", "rotate:20,0,0"), (), "blended.nii", orient="LAS")
    assert nib.load("blended.nii").header.get_dim_info() == (None, None, None)


@pytest.mark.parametrize(
    ("code", "rows", "signs"),
    # FSL reverses x in a right-handed grid, which RAS and PIR are.
    [("LAS", [0, 1, 2], [1, 1, 1]), ("LIA", [0, 2, 1], [1, -1, 1]), ("PIR", [1, 2, 0], [1, -1, -1])],
)
def test_gradient_directions_follow_the_axes(rng, code, rows, signs):
    saved(nifti(np.zeros((4, 5, 6, 3), np.int16), RAS), "dwi.nii")
    np.savetxt("dwi.bvec", directions := random_directions(rng))
    warpcli.apply("dwi.nii", (), "o.nii", orient=code, bvecs=("dwi.bvec", "o.bvec"), strict=True)
    assert_close(np.loadtxt("o.bvec"), directions[rows] * np.c_[signs])


def test_a_table_that_is_left_behind_stops_a_strict_job_unless_it_stays_right():
    saved(nifti(np.zeros((4, 5, 6, 3), np.int16), RAS), "dwi.nii")
    Path("dwi.bvec").write_text("1 0 0\n0 1 0\n0 0 1\n")
    warpcli.apply("dwi.nii", orient="LAS", strict=True)
    with pytest.raises(StrictError, match="--bvecs"):
        warpcli.apply("dwi.nii", orient="LIA", strict=True)
