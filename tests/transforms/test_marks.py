"""A file is read in the format that it says it is in, and never in one that was guessed."""

import h5py
import nibabel as nib
import numpy as np
import pytest
from helpers import nifti, saved
from PIL import Image, PngImagePlugin

import warpcli
from warpcli import InputError
from warpcli.transforms.files.detect_tool import marked_format

FIVE, FOUR = (4, 5, 6, 1, 3), (4, 5, 6, 3)
AFNI_LABELS = (4, b'<AFNI_atr atr_name="BRICK_LABS" >\n "x_delta~y_delta~z_delta"\n</AFNI_atr>')


def write_volume(path, shape, extension=None, **header):
    image = nifti(np.zeros(shape, np.float32), np.diag([2.0, 2, 2, 1]))
    for key, value in header.items():
        image.header[key] = value
    if extension:
        image.header.extensions.append(nib.nifti1.Nifti1Extension(*extension))
    return saved(image, path)


@pytest.fixture
def image(tmp_path):
    return write_volume(tmp_path / "image.nii", (4, 5, 6))


@pytest.mark.parametrize(
    ("shape", "marks", "expected"),
    [
        (FIVE, {"intent_code": 1007}, "itk"),
        ((4, 5, 1, 1, 2), {"intent_code": 1007}, "itk"),
        (FIVE, {"intent_code": 1007, "intent_name": "NREG_TRANS"}, "niftyreg"),
        (FIVE, {"intent_code": 1007, "intent_name": "Mapping"}, "spm"),
        (FIVE, {"intent_code": 1006, "extension": (14, b"geometry")}, "freesurfer"),
        (FOUR, {"intent_code": 2006}, "fsl"),
        (FOUR, {"intent_code": 2007}, "fsl"),
        (FIVE, {"extension": AFNI_LABELS}, "afni"),
    ],
)
def test_a_marked_field_is_its_makers(tmp_path, shape, marks, expected):
    assert marked_format(write_volume(tmp_path / "field.nii.gz", shape, **marks)) == expected


@pytest.mark.parametrize(
    ("shape", "marks"),
    [
        (FOUR, {}),
        (FOUR, {"descrip": "MRtrix version: 3.0.3"}),
        (FOUR, {"intent_code": 1007}),
        (FIVE, {"intent_code": 1006}),
        (FIVE, {"extension": (4, b"<AFNI_attributes/>")}),
        ((4, 5, 6), {"intent_code": 2006}),
        ((4, 5, 6), {"extension": AFNI_LABELS}),
        ((4, 5, 6, 1, 6), {"intent_code": 1007}),
    ],
)
def test_any_other_volume_is_an_image_and_no_transform(tmp_path, image, shape, marks):
    path = write_volume(tmp_path / "other.nii.gz", shape, **marks)
    assert warpcli.info([path]).details["files"][0]["kind"] in ("volume", "series")
    said = "is no displacement field" if len(shape) == 3 else r"could be fsl, mrtrix.*world"
    with pytest.raises(InputError, match=said):
        warpcli.apply(image, [path])


def test_a_picture_stays_one_whatever_its_notes_say(tmp_path):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("history", '\n(Transform "EulerTransform")\n#Insight Transform File V1.0\n')
    Image.new("L", (5, 4)).save(tmp_path / "in.png", pnginfo=notes)
    assert warpcli.info([tmp_path / "in.png"]).details["files"][0]["kind"] == "picture"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#Insight Transform File V1.0\n", "itk"),
        ("# transform file a.lta\n\ntype      = 1 # LINEAR_RAS_TO_RAS\nnxforms   = 1\n", "freesurfer"),
        ('(Transform "EulerTransform")\n', "elastix"),
        (f'(FixedImageDimension 3)\n(Notes {"0 " * 3000})\n(Transform "EulerTransform")\n', "elastix"),
        ('# made from (Transform "EulerTransform")\n1 0 0 0\n', None),
    ],
    ids=["itk", "lta", "elastix", "sorted-elastix", "comment"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_is_told_by_its_content_not_its_name(tmp_path, text, expected, encoding):
    (tmp_path / "file.mat").write_text(text, encoding, newline="\r\n")
    assert marked_format(tmp_path / "file.mat") == expected


def test_x5_is_told_from_itk_though_both_have_a_transform_group(tmp_path, image):
    path = tmp_path / "file.h5"
    h5py.File(path, "w").close()
    with pytest.raises(InputError, match="neither itk nor x5"):
        warpcli.apply(image, [path])
    with h5py.File(path, "a") as file:
        file.create_group("TransformGroup")
    assert marked_format(path) == "itk"
    with h5py.File(path, "a") as file:
        file.attrs["Format"] = "X5"
    assert marked_format(path) == "x5"


def test_a_bare_matrix_is_refused_with_the_formats_it_could_be(tmp_path, image):
    np.savetxt(tmp_path / "bare.mat", np.eye(4))
    with pytest.raises(InputError, match="could be fsl, niftyreg, mrtrix, afni, theta, pixel or world"):
        warpcli.apply(image, [tmp_path / "bare.mat"])


@pytest.mark.parametrize("name", ["itk", "elastix"])
def test_a_file_is_refused_as_another_format_than_its_own(tmp_path, image, name):
    path = write_volume(tmp_path / "y.nii", FIVE, intent_code=1007, intent_name="Mapping")
    with pytest.raises(InputError, match="says that it is spm"):
        warpcli.apply(image, [f"{name}:{path}"])
