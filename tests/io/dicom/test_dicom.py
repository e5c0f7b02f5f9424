"""DICOM is placed by its positions, gives real values, and is refused where it is not one whole volume."""

import gzip
import json
import shutil
import tracemalloc
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import (
    GAP,
    OBLIQUE,
    ORIGIN,
    PATIENT,
    SYNTAXES,
    dataset,
    ras_from_index,
    samples,
    text,
    write_enhanced,
    write_series,
)
from helpers import assert_close, assert_same, nifti, saved
from pydicom import uid

import warpcli

PYDICOM_FILES = Path(pydicom.__file__).parent / "data" / "test_files"
NIBABEL_FILES = Path(nib.__file__).parent / "nicom" / "tests" / "data"
HOUNSFIELD = samples().T.astype(np.int16) - 1024

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def by_itk(path):
    """The values as `[i, j, k]`, and the matrix to RAS."""
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if Path(path).is_dir() else str(path)
    image, matrix = sitk.ReadImage(names), np.eye(4)
    matrix[:3] = np.c_[np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()]
    return sitk.GetArrayFromImage(image).swapaxes(0, 2), np.diag([-1, -1, 1, 1]) @ matrix


def setting(at, **attributes):
    """A change to one slice, or with None to all. An attribute of None is taken out."""

    def change(z, made):
        for keyword, value in attributes.items() if at in (z, None) else ():
            delattr(made, keyword) if value is None else setattr(made, keyword, value)

    return change


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_a_series_is_ordered_by_position_and_placed_as_in_itk(syntax):
    write_series("ct", syntax=syntax)
    result, (values, matrix) = warpcli.apply("ct", strict=True), by_itk("ct")
    assert_same(result.data, HOUNSFIELD)
    assert_close(result.data, values)
    assert_close(result.grid.world_from_index, matrix)
    assert_close(result.grid.world_from_index, ras_from_index())


def test_a_warp_of_a_series_is_simpleitks(engine):
    write_series("ct")
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames("ct"))
    turn = sitk.Euler3DTransform(ORIGIN, 0.05, -0.1, 0.08, (0.3, -0.2, 0.6))
    sitk.WriteTransform(turn, "turn.tfm")
    expected = sitk.GetArrayFromImage(sitk.Resample(image, turn, sitk.sitkLinear, 0, sitk.sitkFloat32)).T
    got = warpcli.apply("ct", "turn.tfm", padding="cutoff", dtype="float32", **engine).data
    assert_close(got, expected, atol=0.1)


@pytest.mark.parametrize(
    "name",
    [
        "CT_small.dcm", "MR_small_RLE.dcm", "MR_small_bigendian.dcm", "MR_small_jp2klossless.dcm",
        "MR_small_jpeg_ls_lossless.dcm", "693_J2KI.dcm", "J2K_pixelrep_mismatch.dcm", "ExplVR_BigEnd.dcm",
        "SC_rgb_jpeg_gdcm.dcm", "SC_rgb_dcmtk_+eb+cy+s2.dcm", "GDCMJ2K_TextGBR.dcm",
        "dicomdirtests/98892001/CT5N", "philips_mprage.dcm",
    ],
)  # fmt: skip
def test_scanners_files_are_read_as_simpleitk_reads_them(name):
    if not (path := PYDICOM_FILES / name).exists():
        (path := Path(name)).write_bytes(gzip.decompress((NIBABEL_FILES / f"{name}.gz").read_bytes()))
    result, (values, matrix) = warpcli.apply(path), by_itk(path)
    assert_close(result.data, values, atol=0)
    # ITK gives a lone slice of MR a depth of 1.
    columns = [0, 1, 3] if values.shape[2] == 1 else [0, 1, 2, 3]
    assert_close(result.grid.world_from_index[:, columns], matrix[:, columns])


@pytest.mark.parametrize("name", ["SC_rgb_rle_16bit.dcm", "SC_rgb_rle_32bit.dcm", "rtdose_rle.dcm"])
def test_wide_run_lengths_and_doses_are_pydicoms(name):
    file = pydicom.dcmread(PYDICOM_FILES / name)
    values = file.pixel_array.reshape(-1, file.Rows, file.Columns, file.SamplesPerPixel).swapaxes(0, 2)
    got = warpcli.apply(PYDICOM_FILES / name).data
    assert_close(got.reshape(values.shape), values * float(file.get("DoseGridScaling", 1)))


def test_each_slice_has_its_own_slope():
    write_series("pet", change=lambda z, made: made.update({"RescaleSlope": 0.25 * (z + 1)}))
    assert_same(warpcli.apply("pet").data, np.float32(samples().T * 0.25 * np.arange(1, 6) - 1024))


def test_bits_above_the_stored_ones_do_not_count_and_the_sign_spreads():
    signed = samples().astype(np.int16) - 2048
    write_series("ct", signed & 0x0FFF | 0x5000)
    assert_same(warpcli.apply("ct").data, signed.T - 1024)


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.JPEGLosslessSV1, uid.RLELossless])
def test_an_enhanced_file_is_ordered_and_scaled_frame_by_frame(syntax):
    write_enhanced("enhanced", samples(), [3, 0, 4, 1, 2], syntax=syntax)
    result = warpcli.apply("enhanced")
    assert_same(result.data, np.float32(samples().T * (np.arange(5) + 0.5) - np.arange(5)))
    assert_close(result.grid.world_from_index, ras_from_index())


def test_a_tilted_gantry_gives_a_sheared_grid_and_rounding_does_not():
    tilted = GAP * (OBLIQUE[2] + 0.3 * OBLIQUE[1])
    write_series("tilted", step=tilted)
    assert_close(warpcli.apply("tilted").grid.world_from_index, ras_from_index(tilted))

    def rounded(z, made):
        made.ImagePositionPatient = [f"{mm:.2f}" for mm in made.ImagePositionPatient]

    write_series("rounded", change=rounded)
    assert not warpcli.apply("rounded").grid.sheared


@pytest.mark.parametrize(("between", "depth"), [("-4", 4), ("", GAP)])
def test_a_lone_slice_is_as_deep_as_its_spacing_or_else_its_thickness(between, depth):
    path = write_series("ct", change=setting(None, SpacingBetweenSlices=between))[0]
    result = warpcli.apply(path)
    assert_same(result.data, HOUNSFIELD[..., :1])
    assert_close(result.grid.world_from_index, ras_from_index(depth * OBLIQUE[2]))


def test_a_picture_with_no_position_warns():
    dataset(samples()[:1]).save_as("xray.dcm", enforce_file_format=True)
    assert "[placement]" in warpcli.apply("xray.dcm").warnings[0]


def test_other_files_in_the_folder_are_passed_over():
    write_series("ct")
    for name in ("rtstruct.dcm", "rtplan.dcm", "test-SR.dcm", "dicomdirtests/DICOMDIR", "README.txt"):
        shutil.copy(PYDICOM_FILES / name, "ct")
    Path("ct/._IM7000").write_bytes(b"\0\5\x16\7")
    Path("ct/notes").mkdir()
    private = dataset(samples()[:1], kind="1.3.46.670589.11.0.0.12.2")
    del private.PixelData, private.Rows
    private.save_as("ct/XX_0001", enforce_file_format=True)
    assert_same(warpcli.apply("ct", strict=True).data, HOUNSFIELD)


def test_a_series_is_a_reference_a_source_and_a_target():
    write_series("ct")
    twin = saved(nifti(HOUNSFIELD, ras_from_index()), "twin.nii")
    np.savetxt("flirt.mat", np.eye(4) + 0.4 * np.eye(4, k=3))
    link = "fsl:flirt.mat,source={0},target={0}"
    got = warpcli.apply(twin, link.format("ct"), reference="ct", dtype="float32", ignore="convention")
    assert_close(got.data, warpcli.apply(twin, link.format(twin), dtype="float32").data, atol=0.2)


def test_under_fsl_a_series_warns_unless_the_nifti_that_fsl_saw_is_named(refused):
    write_series("ct")
    saved(nifti(HOUNSFIELD, ras_from_index()), "twin.nii")
    np.savetxt("flirt.mat", np.eye(4))
    refused("apply ct out.nii -t fsl:flirt.mat -r twin.nii --strict", "dcm2niix")
    refused("apply twin.nii out.nii -t fsl:flirt.mat -r ct --strict", "dcm2niix")
    refused("convert out.mat -t translate:1,2,3 --to fsl --source twin.nii --target ct --strict", "dcm2niix")
    named = warpcli.apply("ct", "fsl:flirt.mat,source=twin.nii,target=twin.nii", strict=True)
    assert_same(named.data, HOUNSFIELD)


def test_a_missing_slice_is_refused_with_its_neighbours(refused):
    paths = write_series("ct")
    paths[2].unlink()
    refused("apply ct out.nii", f"has a missing slice: {paths[1].name} and {paths[3].name} are 5 mm apart")
    paths[3].unlink()
    refused("info ct", "has 2 missing slices")


def test_every_second_slice_missing_is_a_warning():
    for path in write_series("ct")[1::2]:
        path.unlink()
    assert "only one slice in 2" in warpcli.apply("ct").warnings[0]


def _moved(z, shift):
    return setting(z, ImagePositionPatient=text(ORIGIN + z * GAP * OBLIQUE[2] + shift))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (_moved(4, 0.7 * OBLIQUE[2]), "uneven spacing"),
        (_moved(4, -GAP * OBLIQUE[2]), "several slices at one position"),
        (setting(None, ImagePositionPatient=text(ORIGIN)), "several slices at one position"),
        (_moved(2, OBLIQUE[0]), "lies to the side"),
        (setting(0, ImageOrientationPatient=text(OBLIQUE[1:])), "another orientation"),
        (setting(None, ImageOrientationPatient=[1, 0, 0, 1, 0, 0]), "right angle"),
        (setting(1, PixelSpacing=[1, 1]), "another pixel spacing"),
        (setting(1, ImagePositionPatient=None), "has no position"),
        (setting(1, Rows=10, Columns=12), "another size"),
        (setting(None, ImageType=["ORIGINAL", "PRIMARY", "MOSAIC"]), "mosaic"),
        (setting(3, RescaleSlope=0), "Rescale Slope"),
        (setting(3, RescaleSlope=None, RescaleIntercept=None), "another kind of value"),
        (setting(None, Columns=9), "bytes of pixels"),
        (setting(4, PixelData=None), "has no pixels"),
    ],
)
def test_what_is_not_one_volume_is_refused_by_name(refused, change, words):
    write_series("ct", change=change)
    refused("apply ct out.nii", words)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEG2000Lossless])
@pytest.mark.parametrize("kept", [0, 100, 200, 500, -20])
def test_a_last_slice_that_is_cut_short_is_not_passed_over(refused, syntax, kept):
    last = write_series("ct", syntax=syntax)[-1]
    last.write_bytes(last.read_bytes()[:kept])
    refused("apply ct out.nii --dry-run", last.name)


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("claim", [{"Rows": 60000, "Columns": 60000}, {"NumberOfFrames": 2_000_000_000}])
def test_a_header_that_claims_more_than_the_file_holds_is_refused_before_any_work(refused, syntax, claim):
    write_series("ct", syntax=syntax, change=setting(None, **claim))
    refused("apply ct out.nii --dry-run", "cannot be read as DICOM")


@pytest.mark.slow
def test_several_series_are_listed_and_one_is_picked(refused):
    write_series("study")
    write_series("study", samples()[:2], series=12, change=setting(None, ImageType=["MOSAIC"]))
    refused("apply study out.nii", "holds 2 DICOM series: 7 (CT, 5 files from IM7000), 12 (CT, 2 files")
    refused("apply study out.nii --series 3", "has no series 3")
    assert "series: 7" in warpcli.apply("study", series=7, dry_run=True).text
    write_series("other", series=1)
    assert_same(warpcli.apply("study", series=7, reference="other", strict=True).data, HOUNSFIELD)
    assert warpcli.batch("study", series=7, out_dir="out", jobs=1).details["done"] == 1
    assert "--series has no effect" in warpcli.apply("out/study.nii.gz", series=7).warnings[0]


def test_dicom_is_not_written(refused):
    write_series("ct")
    refused("apply ct out.dcm", "does not write")


def test_info_describes_a_series():
    write_series("ct", syntax=uid.RLELossless)
    (facts,) = warpcli.info("ct").details["files"]
    wanted = {"kind": "volume", "shape": [10, 12, 5], "modality": "CT", "series": 7, "compression": "RLE"}
    assert wanted.items() <= facts.items()


@pytest.mark.slow
def test_no_patient_detail_is_written_or_said(cli):
    write_series("study/good")
    write_series("study/two")
    write_series("study/two", series=8)
    ran = cli("batch", "study", "--out-dir", "out", "--out-name", "{stem}.nii", "--report", "out/report.html")
    assert (ran.exit_code, Path("out/good.nii").exists()) == (1, True)
    said = ran.output + json.dumps(warpcli.info("study/good").details)
    written = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert not [
        detail for detail in (*PATIENT.values(), "2.25.100") if detail.encode() in said.encode() + written
    ]


@pytest.mark.slow
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless])
def test_a_series_streams_within_the_budget(syntax):
    write_series("ct", samples((96, 192, 192)), syntax=syntax)
    warpcli.apply("ct", "rotate:25,10,5", "whole.nii", device="cpu")
    tracemalloc.start()
    warpcli.apply("ct", "rotate:25,10,5", "streamed.nii", memory="3M", device="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 96 * 192 * 192 * 2
    assert Path("streamed.nii").read_bytes() == Path("whole.nii").read_bytes()
