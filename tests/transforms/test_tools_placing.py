"""Images that a transform's own tool places in its own way, judged by SimpleITK and by FSL's formula."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from helpers import assert_close, indices, move, nifti, noise, random_matrix, saved, scipy_at, smooth_field
from PIL import Image

import warpcli
from warpcli import InputError, Transform

SHAPE, SIZES = (9, 11, 10), (2, 2.2, 2.5)

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def formless(name, data, sizes=SIZES, intent=0):
    volume = nib.Nifti1Image(data, None)
    volume.header["intent_code"] = intent
    content = saved(volume, Path(name)).read_bytes()
    Path(name).write_bytes(content[:80] + np.array(sizes, "f4").tobytes() + content[92:])
    return name


def assert_as_itk(moving, fixed, transform, file):
    expected = sitk.Resample(sitk.ReadImage(moving, sitk.sitkFloat32), sitk.ReadImage(fixed), transform)
    result = warpcli.apply(moving, file, reference=fixed, padding="cutoff", dtype="float32")
    assert np.count_nonzero(result.data) > result.data.size / 20
    values = sitk.GetArrayFromImage(expected)
    assert_close(result.data, values.T if moving.endswith(".nii") else values, 1e-2)
    return result


@pytest.mark.parametrize("sizes", [SIZES, (-2, 2.2, 2.5)])
@pytest.mark.parametrize("pair", ["bare placed", "placed bare", "bare bare"])
def test_itk_puts_a_nifti_with_no_form_at_the_origin(rng, pair, sizes):
    formless("bare.nii", noise(rng, SHAPE), sizes)
    saved(nifti(noise(rng, SHAPE), nib.affines.from_matvec(2 * np.eye(3), [-8, -18, 1])), "placed.nii")
    sitk.WriteTransform(turn := sitk.Euler3DTransform((0, 0, 0), 0.1, -0.05, 0.15, (1, 2, 0.5)), "turn.tfm")
    moving, fixed = (f"{name}.nii" for name in pair.split())
    assert_as_itk(moving, fixed, turn, "turn.tfm")
    moved = warpcli.points(np.array([[3.0, 4, 5]]), "turn.tfm,invert", source=fixed, target=moving, lps=True)
    assert_close(moved.data[0], np.array(turn.TransformPoint((3, 4, 5))))


def test_an_itk_field_with_no_form_lies_at_the_origin_too(rng):
    formless("in.nii", noise(rng, SHAPE))
    formless("field.nii", smooth_field(rng, SHAPE)[:, :, :, None], intent=1007)
    field = sitk.DisplacementFieldTransform(sitk.ReadImage("field.nii", sitk.sitkVectorFloat64))
    assert_as_itk("in.nii", "in.nii", field, "field.nii")
    assert warpcli.jacobian("field.nii", reference="in.nii").data.mean() == pytest.approx(1, abs=0.3)


def test_a_tool_whose_placing_is_unknown_still_refuses(rng):
    with pytest.raises(InputError, match="neither an sform nor a qform"):
        warpcli.apply(formless("in.nii", noise(rng, SHAPE)), Transform("mrtrix", np.eye(4)))


def test_a_matrix_in_itks_placing_is_not_written_for_warpclis(rng):
    sitk.WriteTransform(sitk.TranslationTransform(3, (1, 2, 3)), "shift.tfm")
    with pytest.raises(InputError, match="neither an sform nor a qform"):
        warpcli.convert("out.txt", "shift.tfm", to="world", source=formless("in.nii", noise(rng, SHAPE)))


@pytest.mark.parametrize(("sform", "qform"), [(0, 0), (1, -1), (-1, 1)])
def test_fsl_reverses_x_only_if_every_form_is_right_handed(rng, sform, qform):
    data, matrix = noise(rng, SHAPE), random_matrix(rng)
    moving = nib.Nifti1Image(data, None)
    moving.set_sform(np.diag([2 * (sform or 1), 2.2, 2.5, 1]), abs(sform))
    moving.set_qform(np.diag([2 * (qform or 1), 2.2, 2.5, 1]), abs(qform), update_affine=False)
    if not sform:
        formless("in.nii", data)
    else:
        saved(moving, "in.nii")
    # Right-handed, and for the second case on the very voxels of the sform.
    fixed = nifti(data, np.diag([*SIZES, 1]))
    in_fsl = (indices(SHAPE) * (-1, 1, 1) + (SHAPE[0] - 1, 0, 0)) * SIZES
    result = warpcli.apply("in.nii", Transform("fsl", matrix), reference=fixed)
    assert_close(result.data, scipy_at(data, move(np.linalg.inv(matrix), in_fsl) / SIZES), 1e-2)


@pytest.fixture
def turn():
    sitk.WriteTransform(turn := sitk.Euler2DTransform((4, 3), 0.15, (1.2, -0.6)), "turn.tfm")
    return turn


def test_a_png_has_the_spacing_that_itk_wrote(rng, turn):
    picture = sitk.GetImageFromArray(rng.integers(0, 255, (20, 30), np.uint8))
    picture.SetSpacing((0.5, 0.25))
    sitk.WriteImage(picture, "in.png")
    assert assert_as_itk("in.png", "in.png", turn, "turn.tfm").warnings == []
    assert_close(
        warpcli.apply("in.png", "translate:1,0").data[:, 1:], sitk.GetArrayFromImage(picture)[:, :-1]
    )


def test_a_png_keeps_its_spacing_for_itk(rng):
    picture = sitk.GetImageFromArray(rng.integers(0, 255, (20, 30), np.uint8))
    picture.SetSpacing((0.5, 0.25))
    sitk.WriteImage(picture, "in.png")
    warpcli.apply("in.png", "flip:x", "flipped.png")
    warpcli.resize("in.png", "half.png", factor=0.5)
    assert sitk.ReadImage("flipped.png").GetSpacing() == (0.5, 0.25)
    assert sitk.ReadImage("half.png").GetSpacing() == (1, 0.5)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["in.jpg", "in.png", "in.tif"])
def test_an_orientation_that_itk_does_not_heed_draws_a_warning(rng, turn, name, orientation):
    samples = rng.integers(0, 255, (20, 30), np.uint8)
    if name == "in.tif":
        tifffile.imwrite(name, samples, extratags=[(274, "H", 1, orientation)])
    else:
        (exif := Image.Exif())[274] = orientation
        Image.fromarray(samples).save(name, exif=exif)
    in_itk = sitk.GetArrayFromImage(sitk.ReadImage(name))
    upright = warpcli.apply(name, strict=True).data
    alike = np.array_equal(upright, in_itk[..., 0] if in_itk.ndim == 3 else in_itk)
    assert ["orientation" in line for line in warpcli.apply(name, "turn.tfm").warnings] == [True] * (
        not alike
    )


def test_a_voxel_size_draws_a_warning_only_if_itk_reads_another(rng, turn):
    samples = rng.integers(0, 255, (20, 30), np.uint8)
    tifffile.imwrite("imagej.tif", samples, imagej=True, resolution=(2, 2), metadata={"unit": "mm"})
    assert "ITK does not read" in warpcli.apply("imagej.tif", "turn.tfm").warnings[0]
    assert (
        "ITK does not read" in warpcli.convert("a.tfm", "rotate:5", to="itk", source="imagej.tif").warnings[0]
    )
    sizes = {"PhysicalSizeX": 500, "PhysicalSizeY": 500}
    tifffile.imwrite("in.ome.tif", samples, resolution=(20, 20), resolutionunit="centimeter", metadata=sizes)
    assert assert_as_itk("in.ome.tif", "in.ome.tif", turn, "turn.tfm").warnings == []


@pytest.mark.parametrize("output", ["out.tfm", "out.nii", "out.h5"])
@pytest.mark.parametrize("pair", ["bare placed", "placed bare", "bare bare"])
@pytest.mark.parametrize("tool", ["world", "fsl"])
def test_itk_gives_the_chains_image_with_a_nifti_that_has_no_form(rng, tool, pair, output):
    formless("bare.nii", noise(rng, SHAPE))
    saved(nifti(noise(rng, SHAPE), nib.affines.from_matvec(2 * np.eye(3), [-8, -9, -7])), "placed.nii")
    moving, fixed = (f"{name}.nii" for name in pair.split())
    chain = [Transform(tool, nib.affines.from_matvec(nib.eulerangles.euler2mat(0.1, 0.05), [1.1, 2.3, 0.7]))]
    warpcli.convert(output, chain, to="itk", source=moving, target=fixed, field=output != "out.tfm")
    if output == "out.nii":
        written = sitk.DisplacementFieldTransform(sitk.ReadImage(output, sitk.sitkVectorFloat64))
    else:
        written = sitk.ReadTransform(output)
    by_itk = sitk.Resample(sitk.ReadImage(moving, sitk.sitkFloat32), sitk.ReadImage(fixed), written)
    direct = warpcli.apply(moving, chain, reference=fixed, padding="cutoff", dtype="float32").data
    assert np.count_nonzero(direct) > direct.size / 4
    assert_close(direct, sitk.GetArrayFromImage(by_itk).T, 1e-2)


@pytest.mark.parametrize("side", ["source", "target"])
def test_itks_placing_is_not_written_in_silence_for_an_image_that_is_not_named(rng, side):
    given = {side: formless("in.nii", noise(rng, SHAPE)), "ignore": "placement", "strict": True}
    with pytest.raises(warpcli.WarpError, match="Give both --source and --target"):
        warpcli.convert("out.tfm", Transform("world", np.eye(4)), to="itk", **given)
