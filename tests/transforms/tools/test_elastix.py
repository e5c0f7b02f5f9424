"""elastix's parameter files, judged by what transformix made of them."""

import re
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import STORED_FILES, assert_close
from itk_answers import LINEAR_TRANSFORMS, resample
from PIL import Image

import warpcli
from warpcli import InputError

STORED = STORED_FILES / "elastix"
CASES = sorted(path.parent.name for path in STORED.glob("*/result.nii.gz"))
CHAIN = "3d-euler-affine-spline"
MOVING = STORED / "moving3.nii.gz"


def last_file(folder):
    return max(folder.glob("TransformParameters.*"))


def assert_as_transformix(case, transform, **options):
    moving, expected = STORED / f"moving{case[0]}.nii.gz", nib.load(STORED / case / "result.nii.gz")
    assert np.count_nonzero(expected.dataobj) > np.prod(expected.shape) / 4
    result = warpcli.apply(
        moving, [transform], interp="bspline", padding="cutoff", dtype="float32", **options
    )
    assert_close(result.data, expected.get_fdata(), 0.01)
    assert_close(result.affine[: expected.ndim], expected.affine[: expected.ndim])


def set_key(path, key, values):
    """Replace a key's line, or drop it if `values` is None."""
    text = re.sub(rf"\({key} .*\n", "", path.read_text())
    path.write_text(text if values is None else f"{text}\n({key} {values})\n")


def set_initial(path, name):
    set_key(path, "InitialTransformParametersFileName", f'"{name}"')


@pytest.fixture
def chain(tmp_path, monkeypatch):
    """A copy of three files, each the initial transform of the next, in the folder that they name."""
    monkeypatch.chdir(tmp_path)
    return sorted(shutil.copytree(STORED / CHAIN, tmp_path / CHAIN).glob("TransformParameters.*"))


@pytest.mark.parametrize("case", CASES)
def test_each_transform_lands_on_its_own_grid_as_in_transformix(engine, case):
    assert_as_transformix(case, last_file(STORED / case), **engine)


@pytest.mark.parametrize(
    "name",
    ["{}", f"{CHAIN}/{{}}", "/gone/run (2)//{}", "C:\\Users\\me\\out\\{}", f"../{CHAIN}/{{}}"],
    ids=["beside", "working-folder", "stale", "windows", "relative"],
)
def test_an_initial_transform_is_found_as_written_or_beside_its_file(chain, name):
    set_initial(chain[2], name.format(chain[1].name))
    assert_as_transformix(CHAIN, f"elastix:{chain[2]}")


def test_a_namesake_that_is_a_later_stage_is_not_the_initial_transform(chain):
    Path("rigid").mkdir()
    set_initial(chain[1], chain[0].rename(Path("rigid", chain[2].name)))
    assert_as_transformix(CHAIN, chain[2])


def test_two_initial_transforms_are_refused_only_if_they_differ(chain):
    copy = shutil.copytree(chain[0].parent, Path("other"))
    assert_as_transformix(CHAIN, last_file(copy))
    set_key(chain[0], "CenterOfRotationPoint", "1 2 3")
    with pytest.raises(
        InputError, match=rf"{CHAIN}/TransformParameters.0.txt or other/TransformParameters.0"
    ):
        warpcli.apply(MOVING, [last_file(copy)])


@pytest.mark.parametrize(("namer", "named", "words"), [(2, 2, "itself"), (0, 0, "itself"), (0, 2, "cycle")])
def test_an_initial_transform_that_leads_back_is_refused(chain, namer, named, words):
    set_initial(chain[namer], chain[named])
    with pytest.raises(InputError, match=words):
        warpcli.apply(MOVING, [chain[2]])


def test_a_missing_initial_transform_is_refused_by_name(chain):
    chain[0].unlink()
    with pytest.raises(InputError, match=r"TransformParameters\.0\.txt does not exist"):
        warpcli.apply(MOVING, [chain[2]])


def test_newer_spelling_and_order_and_a_windows_editor_change_nothing(chain):
    for path in chain:
        lines = sorted(path.read_text().replace("ParametersFileName", "ParameterFileName").splitlines())
        path.write_text("".join(f"{line}  // note \r\n" for line in lines), encoding="utf-8-sig")
    assert_as_transformix(CHAIN, chain[2])


def test_a_grid_that_starts_at_another_index_is_the_same_grid(chain):
    text = chain[2].read_text()
    for prefix in ("", "Grid"):
        origin, spacing, columns = (
            np.array(re.search(rf"\({prefix}{key} (.*)\)", text)[1].split(), float)
            for key in ("Origin", "Spacing", "Direction")
        )
        origin -= (1, 0, 2) * spacing @ columns.reshape(3, 3)
        set_key(chain[2], f"{prefix}Origin", " ".join(map(str, origin)))
        set_key(chain[2], f"{prefix}Index", "1 0 2")
    assert_as_transformix(CHAIN, chain[2])


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_similarity_has_the_parameters_of_itks(tmp_path, ndim):
    similarity, moving = LINEAR_TRANSFORMS[f"similarity{ndim}"](), STORED / f"moving{ndim}.nii.gz"
    path = Path(shutil.copy(min(STORED.glob(f"{ndim}d-affine*/TransformParameters.0.txt")), tmp_path))
    set_key(path, "Transform", '"SimilarityTransform"')
    set_key(path, "TransformParameters", " ".join(map(str, similarity.GetParameters())))
    set_key(path, "CenterOfRotationPoint", " ".join(map(str, similarity.GetCenter())))
    result = warpcli.apply(moving, [path], reference=moving, padding="cutoff", dtype="float32")
    assert_close(result.data, resample(moving, moving, [similarity]), 0.01)


def test_on_a_picture_a_point_is_the_pixel(rng, tmp_path):
    picture, path = tmp_path / "in.png", tmp_path / "TransformParameters.0.txt"
    Image.fromarray(rng.integers(1, 256, (20, 26), dtype=np.uint8)).save(picture)
    path.write_text(
        '(Transform "EulerTransform")\n(TransformParameters 0.3 1 -2)\n(CenterOfRotationPoint 12 9)\n'
        "(Size 22 18)\n(Spacing 1 1)\n(Origin 0 0)\n"
    )
    turn = sitk.Euler2DTransform((12, 9), 0.3, (1, -2))
    expected = sitk.Resample(sitk.ReadImage(picture, sitk.sitkFloat32), (22, 18), turn)
    result = warpcli.apply(picture, [path], padding="cutoff", dtype="float32")
    assert_close(result.data, sitk.GetArrayFromImage(expected), 0.01)


@pytest.mark.parametrize(
    ("stage", "key", "values", "words"),
    [
        (2, "Transform", '"SplineKernelTransform"', "SplineKernelTransform"),
        (0, "Transform", '"AffineDTITransform"', "AffineDTITransform"),
        (2, "BSplineTransformSplineOrder", "2", "BSplineTransformSplineOrder"),
        (2, "UseCyclicTransform", '"true"', "UseCyclicTransform"),
        (2, "UseBinaryFormatForTransformationParameters", '"true"', "UseBinaryFormat"),
        (2, "HowToCombineTransforms", '"Blend"', "Blend"),
        (2, "TransformParameters", None, "no .TransformParameters"),
        (2, "TransformParameters", "1 2 3", "3 numbers"),
        (2, "GridSize", "90000 90000 90000", "needs"),
        (2, "Size", "8 7.5 9", "whole sizes"),
        (2, "Spacing", "1 0 1", "positive spacing"),
        (2, "Direction", "1 0 0 1 0 0 0 0 1", "singular"),
        (2, "Origin", "0 nan 0", r"line \d+ .Origin"),
        (1, "TransformParameters", "0 " * 12, "singular"),
        (1, "CenterOfRotationPoint", None, "CenterOfRotationPoint"),
        (0, "FixedImageDimension", "2", "FixedImageDimension"),
        (0, "ComputeZYX", '"true")\n(ComputeZYX "false"', "each key once"),
    ],
)
def test_what_is_not_implemented_or_not_sound_is_refused_by_name(chain, stage, key, values, words):
    set_key(chain[stage], key, values)
    with pytest.raises(InputError, match=words) as refusal:
        warpcli.apply(MOVING, [chain[2]])
    assert chain[stage].name in str(refusal.value)


def test_the_sum_of_two_splines_is_refused_rather_than_composed(tmp_path):
    path = last_file(shutil.copytree(STORED / "3d-spline-spline", tmp_path / "run"))
    set_key(path, "HowToCombineTransforms", '"Add"')
    with pytest.raises(InputError, match="Add with two B-splines"):
        warpcli.apply(MOVING, [path])
