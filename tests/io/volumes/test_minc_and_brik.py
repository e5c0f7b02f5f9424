"""MINC and AFNI's HEAD/BRIK are read as nibabel reads them. Its test files are real ones of both tools."""

import gzip
import re
import shutil
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
from scipy.io import netcdf_file

import warpcli
from warpcli.errors import InputError

DATA = Path(nib.__file__).parent / "tests" / "data"
MINC = ["tiny.mnc", "minc1_4d.mnc", "minc1_1_scale.mnc", "minc1-no-att.mnc"]
MINC += ["small.mnc", "minc2_4d.mnc", "minc2-4d-d.mnc", "minc2_1_scale.mnc", "minc2-no-att.mnc"]
SAMPLES = np.arange(-60, 60, dtype=np.int16).reshape(3, 4, 5, 2)
OBLIQUE = np.array([[2, 0.1, 0, -5], [-0.1, 2, 0, 7], [0, 0, 3, 1]])


def copied(source, folder, **options):
    warpcli.apply(source, output=folder / "out.nii", strict=True, overwrite=True, **options)
    return nib.load(folder / "out.nii")


def brik(folder, samples=SAMPLES, **changes):
    attributes = {
        "DATASET_RANK": [3, samples.shape[3]],
        "DATASET_DIMENSIONS": list(samples.shape[:3]),
        "BRICK_TYPES": [1] * samples.shape[3],
        "BYTEORDER_STRING": "LSB_FIRST",
        "IJK_TO_DICOM_REAL": OBLIQUE.ravel().tolist(),
        "DELTA": [2.0, 2.0, 3.0],
    } | changes
    text = ""
    for name, value in attributes.items():
        if isinstance(value, str):
            text += f"\ntype = string-attribute\nname = {name}\ncount = {len(value) + 1}\n'{value}~\n"
        elif value is not None:
            kind = "integer" if isinstance(value[0], int) else "float"
            numbers = " ".join(map(str, value))
            text += f"\ntype = {kind}-attribute\nname = {name}\ncount = {len(value)}\n {numbers}\n"
    (folder / "a+orig.HEAD").write_text(text)
    (folder / "a+orig.BRIK").write_bytes(samples.tobytes("F"))
    return folder / "a+orig.HEAD"


def minc1(path, samples, names, **attributes):
    with netcdf_file(path, "w") as file:
        for name, size in zip(names, samples.shape, strict=True):
            file.createDimension(name, size)
            if name != "vector_dimension":
                axis = file.createVariable(name, "i", ())
                axis.spacing, axis.step, axis.start = (
                    attributes.get(name, "regular__"),
                    np.float64(2),
                    np.float64(-3),
                )
        image = file.createVariable("image", samples.dtype, names)
        image[:], image.signtype, image.valid_range = samples, "signed__", np.array([-100.0, 100])
        for name, value in (("image-min", -100), ("image-max", 100)):
            file.createVariable(name, "d", ()).data[()] = value
    return path


@pytest.mark.parametrize("memory", [None, "1M"])
@pytest.mark.parametrize("name", MINC)
def test_minc_is_nibabels_with_time_last(tmp_path, name, memory):
    want, got = nib.load(DATA / name), copied(DATA / name, tmp_path, memory=memory)
    values = want.get_fdata()
    np.testing.assert_allclose(
        got.get_fdata(), np.moveaxis(values, 0, -1) if want.ndim == 4 else values, 1e-6
    )
    np.testing.assert_allclose(got.affine, want.affine, atol=1e-4)


def test_gzipped_minc(tmp_path):
    (tmp_path / "a.mnc.gz").write_bytes(gzip.compress((DATA / "tiny.mnc").read_bytes()))
    np.testing.assert_allclose(
        warpcli.apply(tmp_path / "a.mnc.gz").data, nib.load(DATA / "tiny.mnc").dataobj, 1e-6
    )


def test_minc_vectors_and_unscaled_integers_stay_as_they_are(tmp_path):
    source = minc1(tmp_path / "a.mnc", SAMPLES, ("zspace", "yspace", "xspace", "vector_dimension"))
    got = copied(source, tmp_path)
    assert got.get_data_dtype() == np.int16
    assert np.array_equal(got.dataobj[:, :, :, 0], SAMPLES)
    assert np.array_equal(got.affine[:3], [[0, 0, 2, -3], [0, 2, 0, -3], [2, 0, 0, -3]])


def test_minc_may_be_uneven_in_time_but_not_in_space(tmp_path):
    names = "time", "xspace", "yspace", "zspace"
    source = minc1(tmp_path / "a.mnc", SAMPLES, names, time="irregular")
    assert np.array_equal(warpcli.apply(source).data, np.moveaxis(SAMPLES, 0, -1))
    assert copied(minc1(tmp_path / "b.mnc", SAMPLES, names), tmp_path).header["pixdim"][4] == 2
    with pytest.raises(InputError, match="unevenly spaced along yspace"):
        warpcli.apply(minc1(tmp_path / "c.mnc", SAMPLES, names, yspace="irregular"))
    with pytest.raises(InputError, match="dimensions time, xspace, yspace, echo"):
        warpcli.apply(minc1(tmp_path / "d.mnc", SAMPLES, (*names[:3], "echo")))


def test_minc_with_no_range_of_values_is_refused(tmp_path):
    with h5py.File(shutil.copy(DATA / "small.mnc", tmp_path), "r+") as file:
        file["minc-2.0/image/0/image"].attrs["valid_range"] = [5.0, 5.0]
    with pytest.raises(InputError, match="range of its values"):
        warpcli.apply(tmp_path / "small.mnc")


@pytest.mark.parametrize("name", ["example4d+orig.HEAD", "example4d+orig.BRIK.gz", "scaled+tlrc.BRIK"])
def test_brik_is_nibabels(tmp_path, name):
    want, got = nib.load(DATA / name), copied(DATA / name, tmp_path)
    np.testing.assert_allclose(got.get_fdata(), want.get_fdata().squeeze(), 1e-6)
    np.testing.assert_allclose(got.affine, want.affine, atol=1e-4)
    assert got.header["sform_code"] == (3 if "tlrc" in name else 1)


@pytest.mark.parametrize("packed", [False, True])
def test_each_sub_brick_has_its_own_factor_and_keeps_its_label(tmp_path, packed):
    source = brik(tmp_path, BRICK_FLOAT_FACS=[0.0, 0.25], BRICK_LABS="a<b~t")
    if packed:
        (tmp_path / "a+orig.BRIK.gz").write_bytes(gzip.compress((tmp_path / "a+orig.BRIK").read_bytes()))
        (tmp_path / "a+orig.BRIK").unlink()
    got = copied(source, tmp_path)
    assert np.array_equal(got.dataobj, SAMPLES * [1, 0.25])
    assert b'"a&lt;b~t"' in got.header.extensions[0].content
    assert np.array_equal(
        warpcli.sample(source, [[1, 2, 3]], voxel=True).data, [SAMPLES[1, 2, 3] * [1, 0.25]]
    )


def test_an_old_dataset_is_placed_by_its_origin_and_steps(tmp_path):
    # Anterior to posterior, superior to inferior, left to right.
    old = {"ORIENT_SPECIFIC": [3, 5, 1], "ORIGIN": [-10.0, 20.0, 30.0], "DELTA": [1.0, -2.0, -3.0]}
    timed = {"TAXIS_NUMS": [2, 0, 77001], "TAXIS_FLOATS": [0.0, 1500.0]}
    got = copied(brik(tmp_path, IJK_TO_DICOM_REAL=None, **old, **timed), tmp_path)
    assert np.array_equal(got.affine[:3], [[0, 0, 3, -30], [-1, 0, 0, 10], [0, -2, 0, 20]])
    assert got.header["pixdim"][4] == 1.5


@pytest.mark.parametrize(("code", "dtype"), [(1, ">i2"), (2, ">i4"), (5, ">c8")])
def test_types_of_brik(tmp_path, code, dtype):
    source = brik(tmp_path, SAMPLES.astype(dtype), BRICK_TYPES=[code] * 2, BYTEORDER_STRING="MSB_FIRST")
    assert np.array_equal(copied(source, tmp_path).dataobj, SAMPLES)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"BRICK_TYPES": [1, 3]}, "different types"),
        ({"BRICK_TYPES": [9, 9]}, "unknown"),
        ({"DATASET_DIMENSIONS": [30000, 40000, 50000]}, "cut short"),
        ({"DATASET_DIMENSIONS": [2, 4, 5]}, "more than its HEAD"),
        ({"IJK_TO_DICOM_REAL": (OBLIQUE.ravel() * 1e200).tolist()}, "not finite"),
        ({"DATASET_RANK": None}, "no DATASET_RANK"),
        ({"BRICK_FLOAT_FACS": [2.0]}, "each of its 2"),
    ],
)
def test_a_wrong_head_is_refused(tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        warpcli.apply(brik(tmp_path, **changes))


def test_a_brik_that_is_missing_or_in_bzip2_is_refused(tmp_path):
    source = brik(tmp_path)
    (tmp_path / "a+orig.BRIK").rename(tmp_path / "a+orig.BRIK.bz2")
    with pytest.raises(InputError, match="not by gzip"):
        warpcli.apply(source)
    (tmp_path / "a+orig.BRIK.bz2").unlink()
    with pytest.raises(InputError, match=r"no a\+orig.BRIK"):
        warpcli.apply(source)


def test_a_brik_is_afnis_field_with_no_prefix(tmp_path):
    vectors = np.broadcast_to(np.float32([1, -2, 0.5]), (3, 4, 5, 3))
    plumb = [2.0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2, 0]
    field = brik(tmp_path, vectors, BRICK_TYPES=[3] * 3, IJK_TO_DICOM_REAL=plumb)
    np.testing.assert_allclose(warpcli.points([[-2, -3, 4]], f"{field},invert").data, [[-3, -1, 4.5]])


@pytest.mark.parametrize("name", ["b.mnc", "b+orig.HEAD"])
def test_neither_is_written(tmp_path, name):
    with pytest.raises(InputError, match="does not write"):
        warpcli.apply(brik(tmp_path), output=tmp_path / name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tiny.mnc", "small.mnc", "scaled+tlrc.HEAD"])
def test_a_cut_or_mutated_header_is_refused_or_read(tmp_path, name):
    shutil.copy(DATA / "scaled+tlrc.BRIK", tmp_path)
    sound, rng, source = (DATA / name).read_bytes(), np.random.default_rng(0), tmp_path / name
    source.write_bytes(sound[: len(sound) // 10])
    with pytest.raises(InputError, match=re.escape(name)):
        warpcli.apply(source)
    refused = 0
    for _ in range(60):
        content = np.frombuffer(sound, np.uint8).copy()
        content[rng.integers(0, min(len(sound), 4000), 2)] = rng.integers(0, 256, 2)
        source.write_bytes(content.tobytes())
        try:
            warpcli.apply(source, ignore=["placement"])
        except InputError:
            refused += 1
    assert 0 < refused < 60


def test_minc_under_fsl_warns_that_its_nifti_has_other_axes(refused, tmp_path):
    shutil.copy(DATA / "tiny.mnc", tmp_path)
    np.savetxt("flirt.mat", np.eye(4))
    refused("apply tiny.mnc out.nii -t fsl:flirt.mat -r tiny.mnc --strict", "mnc2nii")


def test_gzipped_minc_2_is_not_called_damaged(refused, tmp_path):
    (tmp_path / "a.mnc.gz").write_bytes(gzip.compress((DATA / "small.mnc").read_bytes()))
    refused("apply a.mnc.gz out.nii", "gunzip")


@pytest.mark.parametrize("name", ["scaled+tlrc", "scaled+tlrc."])
def test_a_datasets_name_as_afni_takes_it_points_to_the_head(name, refused, tmp_path):
    shutil.copy(DATA / "scaled+tlrc.HEAD", tmp_path)
    refused(f"apply {name} out.nii", "Name its header, scaled+tlrc.HEAD")
