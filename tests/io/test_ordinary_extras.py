"""What ordinary files say besides their samples neither spoils a result nor fails `--strict`."""

import nibabel as nib
import numpy as np
import pytest
import tifffile

import warpcli
from warpcli.errors import StrictError

LOWEST = float(np.finfo(np.float32).min)


def plateau(folder, mark):
    tag = (42113, "s", 0, repr(mark), True)
    tifffile.imwrite(folder / "in.tif", np.full((20, 24), 100, np.float32), extratags=[tag])
    return folder / "in.tif"


@pytest.mark.parametrize("interp", ["linear", "cubic", "bspline"])
@pytest.mark.parametrize("mark", [-9999.0, LOWEST])
def test_no_edge_fades_into_the_no_data_value(tmp_path, mark, interp):
    heights = warpcli.apply(plateau(tmp_path, mark), "translate:2.25,0", interp=interp, strict=True).data
    assert (heights[:, :2] == mark).all()
    np.testing.assert_allclose(heights[:, 2:], 100, rtol=1e-5)


def test_a_sample_at_the_edge_does_not_fade_into_the_no_data_value(tmp_path):
    values = warpcli.sample(plateau(tmp_path, -9999), [[-0.25, 3]], ignore="outside").data
    np.testing.assert_allclose(values, 100)


def test_zeros_that_are_asked_for_are_zeros(tmp_path):
    heights = warpcli.apply(plateau(tmp_path, -9999), "translate:1.25,0", padding="zeros").data
    np.testing.assert_allclose(heights[0, :3], [0, 75, 100])


def test_a_no_data_value_beyond_the_type_is_not_the_fill(tmp_path):
    heights = warpcli.apply(plateau(tmp_path, float(np.finfo(float).min)), "translate:1,0").data
    np.testing.assert_array_equal(heights[0, :2], [0, 100])


def test_the_label_of_one_slice_names_no_channel(tmp_path):
    label, source = "z:5/20 - stack.czi", tmp_path / "in.tif"
    tifffile.imwrite(source, np.ones((6, 8), np.uint8), imagej=True, metadata={"Labels": [label]})
    for name in ("out.png", "out.tif"):
        warpcli.apply(source, "flip:x", tmp_path / name, strict=True)
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert file.imagej_metadata["Labels"] == label


def extended(folder, code, content):
    volume = nib.Nifti1Image(np.ones((4, 5, 6), np.float32), np.eye(4))
    volume.header.extensions.append(nib.nifti1.Nifti1Extension(code, content))
    nib.save(volume, folder / "in.nii")
    return folder / "in.nii"


@pytest.mark.parametrize(
    ("code", "content"),
    [(2, b"\x08\0\x60\0CS\x02\0MR"), (30, b"<CaretExtension><MetaData/></CaretExtension>")],
)
def test_provenance_is_only_a_note(tmp_path, code, content):
    result = warpcli.apply(extended(tmp_path, code, content), "flip:x", tmp_path / "out.nii", strict=True)
    assert [text.endswith("[history]") for text in result.warnings] == [True]


def test_workbench_label_names_are_missed(tmp_path):
    source = extended(tmp_path, 30, b'<LabelTable><Label Key="1">V1</Label></LabelTable>')
    with pytest.raises(StrictError, match="code 30"):
        warpcli.apply(source, "flip:x", tmp_path / "out.nii", strict=True)
