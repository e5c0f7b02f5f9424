"""A transform that cannot be read, or written in a tool's format, is refused with its cause."""

import re
import shutil
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
from helpers import STORED_FILES, nifti, saved
from PIL import Image

import warpcli
from warpcli import InputError

ITK_HEADER = "#Insight Transform File V1.0\n"


@pytest.fixture(autouse=True)
def images(refused):
    np.save("in.npy", np.ones((4, 5), np.float32))
    saved(nifti(np.ones((4, 5, 6), np.float32), np.eye(4)), "in.nii")
    saved(nifti(np.ones((4, 5, 6, 2), np.float32), np.eye(4)), "series.nii")


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        ("picture.png", "is an image, not a transform"),
        ("world:complex.npy", "holds no real numbers"),
        ("world:two.npz", "holds the arrays first, second"),
        ("world:in.nii", "is not a field"),
        ("fsl:flat.nii", "has two components"),
        ("translate:1,2,3,invert,invert", "invert is given twice"),
    ],
)
def test_what_is_no_such_transform_is_refused(refused, transform, words):
    Image.new("L", (5, 4)).save("picture.png")
    np.save("complex.npy", np.eye(4, dtype=complex))
    np.savez("two.npz", first=np.eye(4), second=np.eye(4))
    saved(nifti(np.zeros((4, 5, 1, 2), np.float32), np.eye(4)), "flat.nii")
    refused(f"apply in.nii out.nii -t {transform}", words)


def test_a_bare_array_is_refused_with_the_way_to_name_its_format():
    with pytest.raises(InputError, match=r"bare ndarray.*Transform"):
        warpcli.apply("in.nii", [np.eye(4)])


@pytest.mark.parametrize(
    ("second", "words"),
    [(np.zeros((4, 5, 6, 3)), "mixes transforms of different kinds"), (None, "several frames each")],
    ids=["mixed", "nested"],
)
def test_a_folder_needs_one_transform_of_one_kind_for_each_frame(refused, second, words):
    Path("frames").mkdir()
    stack = np.stack([np.eye(4)] * 2)
    np.save("frames/0.npy", stack)
    np.save("frames/1.npy", stack if second is None else second)
    refused("apply series.nii out.nii -t pixel:frames", words)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("out.nii --to afni --field --absolute", "cannot hold positions"),
        ("out.nii --to freesurfer --field --absolute", "cannot hold positions"),
        ("out.txt --to x5", "End its name in .x5"),
        ("out.txt --to pixel --field", "cannot hold this field"),
    ],
)
def test_what_a_tool_could_not_read_is_not_written(refused, line, words):
    refused(f"convert {line} -t translate:1,2,3 --source in.nii --target in.nii", words)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-t translate:1,2 --source in.npy --target in.npy --to mrtrix", "3D only"),
        (
            "-t pixel:stack.npy --source in.npy --target in.npy --to pixel",
            "cannot tell 2 such matrices apart",
        ),
    ],
)
def test_a_pictures_matrices_are_not_written_where_they_would_be_misread(refused, line, words):
    np.save("stack.npy", np.stack([np.eye(3), np.diag([2.0, 2, 1])]))
    refused(f"convert out.txt {line}", words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[1, 0, 0], [0, 1, 0]", "a bracket with no partner"),
        ("2 * [[1, 0, 0], [0, 1, 0]]", "does arithmetic"),
    ],
)
def test_a_pasted_matrix_is_read_whole_or_not_at_all(refused, text, words):
    Path("pasted.txt").write_text(text)
    refused("apply in.npy out.npy -t pixel:pasted.txt", words)


def itk_entry(kind, parameters, fixed):
    return f"#Transform 0\nTransform: {kind}\nParameters: {parameters}\nFixedParameters: {fixed}\n"


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ("#Transform 0\nTransform: CompositeTransform_double_3_3\n", "holds no transform"),
        (itk_entry("VersorRigid3DTransform_double_3_3", "2 0 0 0 0 0", "0 0 0"), "versor of length 2"),
        (
            itk_entry("BSplineTransform_double_3_3", "0 " * 81, "3 3 3 0 0 0 1 1 1 1 0 0 0 1 0 0 0 1"),
            "B-spline grid of 3x3x3",
        ),
    ],
    ids=["empty", "versor", "knots"],
)
def test_an_itk_file_that_itk_could_not_have_written_is_refused(refused, entries, words):
    Path("bad.tfm").write_text(ITK_HEADER + entries)
    refused("apply in.nii out.nii -t bad.tfm", words)


def test_elastix_cannot_add_a_matrix_to_two_splines(refused):
    stored = STORED_FILES / "elastix/3d-euler-spline-add-affine"
    spline, added = ((stored / f"TransformParameters.{n}.txt").read_text() for n in (1, 2))
    for n, (text, initial) in enumerate(
        [(spline, "NoInitialTransform"), (spline, "0.txt"), (added, "1.txt")]
    ):
        Path(f"{n}.txt").write_text(re.sub(r'(InitialTransform\w+) "[^"]*"', rf'\1 "{initial}"', text))
    refused("apply in.nii out.nii -t 2.txt", "Add with two B-splines")


def test_an_lta_with_a_second_matrix_that_it_does_not_count_is_refused(refused):
    text = (STORED_FILES / "freesurfer/ras.lta").read_text()
    Path("twice.lta").write_text(text + "\n1 4 4\n")
    refused("apply in.nii out.nii -t twice.lta", "comes a second time")


def test_niftyregs_control_points_need_four_along_each_axis(refused):
    saved(nib.load(STORED_FILES / "niftyreg/cpp.nii.gz").slicer[:3], "few.nii")
    refused("apply in.nii out.nii -r in.nii -t few.nii", "needs 4 along each axis")


@pytest.mark.parametrize(
    ("name", "member", "value", "words"),
    [
        ("fslpy_linear", "A", 1, "is not a group"),
        ("fslpy_linear", "Transform/Matrix", np.diag([1e39, 1e39, 1e39, 1]), "a number too large"),
        ("fslpy_linear", "Transform/Matrix", np.stack([np.eye(4)] * 2), "is not one 4x4 matrix"),
        ("nitransforms_chain", "TransformChain/0", np.zeros(2), "is not a text"),
        ("nitransforms_chain", "TransformChain/0", None, "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_x5_member_of_the_wrong_kind_is_refused(refused, name, member, value, words):
    with h5py.File(shutil.copy(STORED_FILES / f"x5/{name}.x5", "bad.x5"), "r+") as file:
        del file[member]
        if value is not None:
            file[member] = value
    refused("apply in.nii out.nii -t bad.x5", words)
