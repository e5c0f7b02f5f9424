"""Which images a search of folders takes, what their outputs are called, and what their records know."""

import os
from pathlib import Path

import nibabel as nib
import PIL.Image
import pytest
import SimpleITK as sitk
from dicom_files import samples, write_enhanced, write_series

import warpcli
from warpcli.io.dicom import pixels

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def outputs(folder="out"):
    files = [path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()]
    return sorted(name for name in files if ".warpcli" not in name)


def write_stack(folder):
    Path(folder).mkdir(parents=True)
    for z in range(2):
        PIL.Image.new("L", (4, 3), z).save(f"{folder}/{z}.png")


@pytest.mark.slow
@pytest.mark.parametrize("given", ["study", "study/*", "study/**", "study/{sub}"])
def test_each_series_below_a_folder_is_one_image_named_for_its_folder(given):
    for path in write_series("study/a/ct.dicom"):
        path.rename(f"{path}.dcm")
    write_series("study/b/1.2.840.5")
    warpcli.batch(given, out_dir="out", jobs=1, strict=True)
    assert outputs() == ["a/ct.dicom.nii.gz", "b/1.2.840.5.nii.gz"]


@pytest.mark.slow
def test_a_series_or_file_that_is_named_gets_an_output_that_can_be_written(monkeypatch):
    write_series("ct")
    write_enhanced("one.dcm", samples(), [0, 1])
    write_enhanced("1.2.3", samples(), [0, 1])
    warpcli.batch(["ct/", "one.dcm", "1.2.3"], out_dir="out", out_name="{stem}_w{ext}", jobs=1)
    monkeypatch.chdir("ct")
    warpcli.batch(".", out_dir="../out", jobs=1)
    assert outputs("../out") == ["1.2.3_w.nii.gz", "ct.nii.gz", "ct_w.nii.gz", "one_w.nii.gz"]


@pytest.mark.slow
@pytest.mark.parametrize("given", ["study", "study/*"])
def test_beside_the_first_formats_the_others_are_passed_over_with_a_note(given):
    write_series("study/source")
    write_stack("study/photos")
    Path("study/old.mnc").touch()
    result = warpcli.batch(given, out_dir="out", jobs=1, strict=True)
    assert outputs() == ["photos/0.png", "photos/1.png"]
    (note,) = result.warnings
    assert "old.mnc" in note and "source" in note and note.endswith("[passed-over]")


@pytest.mark.slow
def test_a_pipeline_takes_a_series_and_its_number():
    write_series("study/ct")
    write_series("study/ct", series=8)
    Path("p.yaml").write_text(
        "version: 1\nsteps:\n  a: {input: study, output: 'out/{stem}{ext}', series: 8}\n"
    )
    warpcli.run("p.yaml", jobs=1)
    assert outputs() == ["ct.nii.gz"]


@pytest.mark.slow
def test_a_manifests_folder_is_one_image_and_its_record_knows_each_slice():
    slices = [write_series("ct")[2], Path("stack/1.png")]
    write_stack("stack")
    Path("jobs.csv").write_text("input\nct\nstack\n")

    def done():
        return warpcli.batch(manifest="jobs.csv", out_dir="out", resume=True, jobs=1).details["done"]

    assert (done(), outputs(), done()) == (2, ["ct.nii.gz", "stack.tif"], 0)
    for path in slices:
        # As a copy that keeps its time leaves it: the folder's size and latest time are as before.
        os.utime(path, (1, 1))
        assert done() == 1
    PIL.Image.new("L", (4, 3)).save("stack/2.png")
    assert done() == 1


def test_a_slice_that_changes_during_the_job_fails_it(monkeypatch):
    first, read = write_series("ct")[0], pixels.Frame.read

    def read_and_touch(frame, rows):
        os.utime(first, (1, 1))
        return read(frame, rows)

    monkeypatch.setattr(pixels.Frame, "read", read_and_touch)
    with pytest.raises(warpcli.InputError, match=f"{first.name} changed while"):
        warpcli.apply("ct", "translate:0.5,0,0", "out.nii")
    assert not Path("out.nii").exists()


@pytest.mark.slow
@pytest.mark.parametrize("extension", ["", ".dcm"])
@pytest.mark.parametrize("given", ["study/ct/*", "study/**/IM*", "study/{scan}/IM*", "by the shell"])
def test_a_glob_of_slices_is_their_series(given, extension):
    slices = [path.rename(f"{path}{extension}") for path in write_series("study/ct")]
    warpcli.batch(slices if given == "by the shell" else given, out_dir="out", jobs=1, strict=True)
    assert outputs() == ["ct.nii.gz"]
    assert nib.load("out/ct.nii.gz").shape == samples().shape[::-1]


@pytest.mark.slow
def test_some_of_a_series_slices_are_refused_unless_their_names_are_captured(refused):
    write_series("ct")
    refused("batch ct/IM700[0-2] --out-dir out", "leave out IM7003")
    warpcli.batch("ct/{slice}", out_dir="out", jobs=1)
    assert outputs() == [f"IM700{z}.nii.gz" for z in range(5)]


@pytest.mark.slow
def test_dicom_files_that_are_whole_images_stay_apart():
    write_enhanced("a.dcm", samples(), [0, 1])
    write_enhanced("b.dcm", samples(), [2, 3])
    for series in (1, 2):
        write_series(".", samples()[:1], series=series)
    warpcli.batch("*", out_dir="out", jobs=1)
    assert outputs() == ["IM1000.nii.gz", "IM2000.nii.gz", "a.nii.gz", "b.nii.gz"]


@pytest.mark.slow
@pytest.mark.parametrize(("header", "compressed"), [("a.nhdr", False), ("a.nhdr", True), ("a.mhd", True)])
def test_a_data_file_is_no_image_beside_its_header(header, compressed, refused):
    sitk.WriteImage(sitk.GetImageFromArray(samples()), header, compressed)
    (data,) = {path.name for path in Path().iterdir()} - {header}
    refused(f"apply {data} out.nii", f"Name its header, {header}")
    warpcli.batch([data, header], out_dir="out", out_name="{stem}.nii", jobs=1)
    assert outputs() == ["a.nii"]
