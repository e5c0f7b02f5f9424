"""MRtrix's images, against what MRtrix made of them (`tests/stored/mif/make.py`)."""

import re
import shutil

import nibabel as nib
import numpy as np
import pytest
from helpers import STORED_FILES, assert_close, move, world_points

import warpcli
from warpcli.runtime.warning_names import name_of

STORED = STORED_FILES / "mif"
SERIES, RIGID = STORED / "flipped.mif", f"mrtrix:{STORED / 'rigid.txt'}"
NUMBER = rb"-?\d+\.?\d*(?:e-?\d+)?"


def scheme_of(path):
    return np.array([row.split(b",") for row in re.findall(rb"\ndw_scheme: (.*)", path.read_bytes())], float)


def assert_same_volume(result, name):
    expected = nib.as_closest_canonical(nib.load(STORED / name))
    assert_close(result.affine, expected.affine)
    assert_close(result.data, np.asarray(expected.dataobj))


def assert_same_file(ours, stored):
    """But for the last digits, which differ between machines."""
    (head, data), (stored_head, stored_data) = (
        re.split(rb"file: \. \d+\nEND\n", path.read_bytes()) for path in (ours, stored)
    )
    assert re.sub(NUMBER, b"", head) == re.sub(NUMBER, b"", stored_head)
    assert_close(
        *(np.array(re.findall(rb"(?<=[ ,])%b(?=[,\n])" % NUMBER, h), float) for h in (head, stored_head))
    )
    assert abs(len(data) - len(stored_data)) < 16


@pytest.mark.parametrize(
    "name",
    [
        "flipped.mif",
        "frames-fastest.mif",
        "frames-backwards.mif.gz",
        "frames-between.mif.gz",
        "complex.mif",
        "bits.mif",
    ],
)
def test_any_strides_and_type_are_read_as_mrtrix_reads_them(name, engine):
    result = warpcli.apply(STORED / name, interp="nearest", **engine)
    assert not result.warnings
    assert_same_volume(result, f"{name.partition('.')[0]}.nii.gz")


def test_mrtrix_reads_what_is_written(tmp_path):
    warpcli.apply(SERIES, RIGID, tmp_path / "ours.mif", header_only=True)
    assert_same_file(tmp_path / "ours.mif", STORED / "ours.mif")
    by_mrtrix, before = nib.load(STORED / "ours.nii.gz"), nib.load(STORED / "flipped.nii.gz")
    assert_close(by_mrtrix.affine, np.linalg.inv(np.loadtxt(STORED / "rigid.txt")) @ before.affine)
    assert_close(by_mrtrix.get_fdata(), before.get_fdata())
    samples = np.asarray(by_mrtrix.dataobj, "<i2").tobytes("F")
    assert (tmp_path / "ours.mif").read_bytes().endswith(samples)
    assert_close(np.loadtxt(STORED / "ours-grad.txt"), np.loadtxt(STORED / "turned-grad.txt"))


@pytest.mark.parametrize("name", ["complex.mif", "frames-fastest.mif"])
def test_a_gzipped_output_holds_the_same(name, tmp_path):
    warpcli.apply(STORED / name, [], tmp_path / "out.mif.gz")
    assert_same_volume(warpcli.apply(tmp_path / "out.mif.gz"), name.replace(".mif", ".nii.gz"))


def test_a_written_warp_holds_mrtrix_positions_and_needs_no_format(tmp_path):
    warp = tmp_path / "warp.mif"
    warpcli.convert(warp, RIGID, to="mrtrix", field=True, target=STORED / "bits.mif")
    assert_same_file(warp, STORED / "our-warp.mif")
    by_mrtrix = nib.load(STORED / "our-warp.nii.gz")
    expected = move(np.loadtxt(STORED / "rigid.txt"), world_points(by_mrtrix.shape, by_mrtrix.affine))
    assert_close(by_mrtrix.get_fdata(), expected)
    assert_close(warpcli.apply(warp).data, expected)
    floats = STORED / "frames-fastest.mif"
    assert_close(warpcli.apply(floats, warp).data, warpcli.apply(floats, RIGID).data, atol=1e-3)


@pytest.mark.parametrize("command", [warpcli.apply, warpcli.splat])
def test_the_gradient_table_turns_as_in_mrtransform(command, tmp_path):
    result = command(SERIES, RIGID, tmp_path / "out.mif")
    assert_close(scheme_of(tmp_path / "out.mif"), np.loadtxt(STORED / "turned-grad.txt"))
    assert "directions" not in map(name_of, result.warnings)


def test_the_gradient_table_survives_nrrd_and_resizing(tmp_path):
    warpcli.resize(SERIES, tmp_path / "a.nrrd", factor=2)
    warpcli.apply(tmp_path / "a.nrrd", RIGID, tmp_path / "b.mif")
    assert_close(scheme_of(tmp_path / "b.mif"), np.loadtxt(STORED / "turned-grad.txt"))


@pytest.mark.parametrize(
    ("chain", "name"), [(STORED / "our-warp.mif", "out.mif"), ([], "out.nii"), ([], "out.mha")]
)
def test_a_gradient_table_that_cannot_stay_true_is_left_out_with_a_warning(chain, name, tmp_path):
    result = warpcli.apply(SERIES, chain, tmp_path / name)
    assert "directions" in map(name_of, result.warnings)
    assert b"dw_scheme" not in (tmp_path / name).read_bytes()


def test_flirt_counts_the_axes_in_their_stored_order(tmp_path):
    ends = {"source": SERIES, "target": STORED / "frames-fastest.mif"}
    warpcli.convert(tmp_path / "ours.txt", f"fsl:{STORED / 'rigid.txt'}", to="mrtrix", **ends)
    assert_close(np.loadtxt(tmp_path / "ours.txt"), np.loadtxt(STORED / "from-flirt.txt"))


def test_bvecs_are_those_that_mrtrix_exports(tmp_path):
    warpcli.apply(SERIES, [], tmp_path / "out.nii", bvecs=(STORED / "exported.bvec", tmp_path / "out.bvec"))
    affine = nib.load(tmp_path / "out.nii").affine[:3, :3]
    in_world = (affine / np.linalg.norm(affine, axis=0) * (-1, 1, 1)) @ np.loadtxt(tmp_path / "out.bvec")
    assert_close(in_world.T, np.loadtxt(STORED / "grad.txt")[:, :3])


def test_three_frames_are_described_as_a_series():
    assert warpcli.info(STORED / "our-warp.mif").details["files"][0]["kind"] == "series"


def test_a_cut_file_is_refused(refused, tmp_path):
    for name in ("flipped.mif", "frames-between.mif.gz"):
        cut = tmp_path / shutil.copy(STORED / name, tmp_path)
        cut.write_bytes(cut.read_bytes()[:-5])
        refused(f"apply {name} out.nii", name)
