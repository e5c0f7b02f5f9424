"""Transforms as other versions and relatives of each tool write them."""

import re
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from helpers import (
    STORED_FILES,
    assert_close,
    nifti,
    random_matrix,
    random_volume,
    saved,
    smooth_field,
    volume_at,
    world_points,
)
from scipy.io import savemat

import warpcli
from warpcli import InputError
from warpcli.io.text import parse_matrix

ELASTIX = STORED_FILES / "elastix" / "3d-euler-affine-spline"

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def test_hexadecimal_floats_are_read_exactly(rng):
    matrix = random_matrix(rng)
    text = "\n".join("  ".join(value.hex() for value in row) for row in matrix.tolist())
    assert (parse_matrix(text, "hex.mat") == matrix).all()
    assert parse_matrix("0X1P+0 -0x1.8p-1 0x0p+0", "hex.mat").tolist() == [[1, -0.75, 0]]


@pytest.mark.parametrize("word", ["0x1p+99999", "0x", "face", "0x1.8"])
def test_other_words_are_not_taken_for_hexadecimal(word):
    with pytest.raises(InputError, match="not a finite number"):
        parse_matrix(f"1 0 {word}", "hex.mat")


def with_decimals(key, words):
    return f"({key} {' '.join(f'{word}.000000' if word.isdigit() else word for word in words)})"


def as_toml(key, words):
    words = [word.strip('"') if word in ('"true"', '"false"') else word for word in words]
    return f"{key} = {words[0]} # one" if len(words) == 1 else f"{key} = [\n{', '.join(words)},\n]"


@pytest.mark.parametrize(("spelling", "suffix"), [(with_decimals, ".txt"), (as_toml, ".toml")])
def test_elastix_files_give_transformixs_image_in_each_spelling(spelling, suffix):
    for file in ELASTIX.glob("TransformParameters.*"):
        lines = re.findall(r"(?m)^\((\w+) (.*)\)", file.read_text().replace(".txt", suffix))
        Path(file.stem + suffix).write_text("\n".join(spelling(key, words.split()) for key, words in lines))
    moving, expected = ELASTIX.parent / "moving3.nii.gz", sitk.ReadImage(ELASTIX / "result.nii.gz")
    options = {"interp": "bspline", "padding": "cutoff", "dtype": "float32"}
    result = warpcli.apply(moving, f"TransformParameters.2{suffix}", **options)
    assert_close(result.data, sitk.GetArrayFromImage(expected).T, 0.01)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('Transform = "EulerTransform"\nSize = [1,', "line|end of document"),
        ("Transform = 1", "TransformParameters ="),
    ],
)
def test_broken_toml_is_refused(rng, text, words):
    Path("a.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        warpcli.apply(random_volume(rng), "a.toml")


@pytest.mark.parametrize(
    ("name", "memory"),
    [("a.nii", None), ("a.nii", "1M"), ("a.nii.gz", None), ("a.nii.gz", "1M"), ("a.h5", None)],
)
def test_flt_max_in_an_ants_field_is_blank(name, memory):
    vectors = np.zeros((48, 48, 48, 1, 3), np.float32)
    vectors[20:24, 20:24, 20:24] = np.finfo(np.float32).max
    (field := nifti(vectors, np.eye(4))).header.set_intent("vector")
    saved(field, "a.nii" if name == "a.h5" else name)
    if name == "a.h5":
        sitk.WriteTransform(
            sitk.DisplacementFieldTransform(sitk.ReadImage("a.nii", sitk.sitkVectorFloat64)), name
        )
    ones = nifti(np.ones(vectors.shape[:3], np.float32), np.eye(4))
    result = warpcli.apply(ones, name, padding="border", memory=memory)
    assert_close(result.data, vectors[..., 0, 0] == 0)
    assert np.nanmax(np.abs(warpcli.jacobian(name, memory=memory).data)) == pytest.approx(1)


def test_easyregs_positions_are_told_from_synthmorphs_displacements(rng):
    moving, fixed = random_volume(rng), random_volume(rng)
    steps = smooth_field(rng, fixed.shape)
    positions = world_points(fixed.shape, fixed.affine) + steps
    saved(nifti(steps, fixed.affine), "steps.nii")
    saved(nifti(positions.astype(np.float32), fixed.affine), "easyreg.nii")
    for link in ("freesurfer:steps.nii", "freesurfer:easyreg.nii,absolute"):
        assert_close(warpcli.apply(moving, link, strict=True).data, volume_at(moving, positions), 1e-2)
    assert "add ,absolute" in warpcli.apply(moving, "freesurfer:easyreg.nii").warnings[0]


@pytest.mark.parametrize(
    ("link", "words"),
    [
        ("fsl:v5.mat", "binary MATLAB file"),
        ("v5.mat", "binary MATLAB file"),
        ("fsl:v4.mat", "if it is binary"),
        ("[out/0GenericAffine.mat,1]", "Write out/0GenericAffine.mat,invert,"),
        ("itk:[a.h5,0]", "Write itk:a.h5, and"),
        ("[1Warp.nii.gz]", "Write 1Warp.nii.gz, and"),
    ],
)
def test_a_refusal_gives_the_way_out(rng, refused, link, words):
    saved(random_volume(rng), "in.nii")
    savemat("v5.mat", {"M": np.eye(4)})
    savemat("v4.mat", {"M": np.eye(4)}, format="4")
    refused(f"apply in.nii out.nii -t {link}", words)


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_elastix_is_known_with_any_line_ending(tmp_path, ending):
    lines = ["// By elastix", '(Transform "TranslationTransform")', "(NumberOfParameters 3)"]
    lines += ["(TransformParameters 1 2 3)", "(FixedImageDimension 3)", "(MovingImageDimension 3)"]
    lines += ["(Size 4 4 4)", "(Spacing 1 1 1)", "(Origin 0 0 0)", "(Direction 1 0 0 0 1 0 0 0 1)"]
    (path := tmp_path / "TransformParameters.0.txt").write_bytes(ending.join(lines).encode())
    assert_close(warpcli.points(np.zeros((1, 3)), path, lps=True).data, np.array([[-1.0, -2, -3]]))
