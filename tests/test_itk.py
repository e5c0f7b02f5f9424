"""ITK's and ANTs' transform files, written by SimpleITK and judged by its own resampling."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import assert_close, noise, random_directions, random_matrix, smooth_field
from PIL import Image
from scipy.io import savemat

import warpcli
from warpcli import InputError

SIZES = {2: (14, 17), 3: (9, 11, 10)}
OTHER_SIZES = {2: (16, 12), 3: (10, 8, 12)}
VERSOR = (0.1, -0.15, 0.2, np.sqrt(1 - 0.0725))
LINEAR_TRANSFORMS = {
    "affine3": lambda: sitk.AffineTransform(
        (1.1, 0.1, -0.2, 0.05, 0.9, 0.15, 0.1, -0.12, 1.05), (1, -2, 1.5), (3, -1, 2)
    ),
    "euler3": lambda: sitk.Euler3DTransform((3, -1, 2), 0.2, -0.3, 0.4, (1, -2, 1.5)),
    "euler3-zyx": lambda: with_zyx(LINEAR_TRANSFORMS["euler3"]()),
    "versor3": lambda: sitk.VersorRigid3DTransform(VERSOR, (1, -2, 1.5), (3, -1, 2)),
    "similarity3": lambda: sitk.Similarity3DTransform(1.2, VERSOR, (1, -2, 1.5), (3, -1, 2)),
    "translation3": lambda: sitk.TranslationTransform(3, (1, -2, 1.5)),
    "affine2": lambda: sitk.AffineTransform((1.1, 0.2, -0.1, 0.9), (1, -2), (3, -1)),
    "euler2": lambda: sitk.Euler2DTransform((3, -1), 0.3, (1, -2)),
    "similarity2": lambda: sitk.Similarity2DTransform(1.2, 0.3, (1, -2), (3, -1)),
    "translation2": lambda: sitk.TranslationTransform(2, (1.3, -2.1)),
}


def with_zyx(euler):
    euler.SetComputeZYX(True)
    return euler


def write_image(rng, path, data, ndim, handedness=None):
    """Write `[i, j, k]` data, with any components last, on a random oblique grid around the origin."""
    axes = (*reversed(range(ndim)), *range(ndim, data.ndim))
    image = sitk.GetImageFromArray(data.transpose(axes), isVector=data.ndim > ndim)
    directions, spacing = random_directions(rng, ndim, handedness), rng.uniform(1.5, 2.5, ndim)
    image.SetDirection(directions.ravel().tolist())
    image.SetSpacing(spacing.tolist())
    half_extent = directions * spacing @ (np.array(data.shape[:ndim]) - 1) / 2
    image.SetOrigin((rng.uniform(-2, 2, ndim) - half_extent).tolist())
    sitk.WriteImage(image, path)
    return path


def write_pair(rng, folder, ndim, handedness=None):
    moving = write_image(rng, folder / "moving.nii.gz", noise(rng, SIZES[ndim]), ndim, handedness)
    return moving, write_image(rng, folder / "fixed.nii.gz", noise(rng, OTHER_SIZES[ndim]), ndim)


def write_transform(transform, path):
    sitk.WriteTransform(transform, path)
    return path


def write_affine(rng, path, ndim=3):
    matrix, centre = random_matrix(rng, ndim), rng.uniform(-5, 5, ndim).tolist()
    affine = sitk.AffineTransform(matrix[:-1, :-1].ravel().tolist(), matrix[:-1, -1].tolist(), centre)
    return write_transform(affine, path)


def write_field(rng, path, ndim=3, handedness=None):
    return write_image(rng, path, smooth_field(rng, (8, 9, 7)[:ndim], 2), ndim, handedness)


def read_field(path):
    return sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))


def resample(moving, fixed, transforms, interpolator=sitk.sitkLinear):
    """Return ITK's result as `[i, j, k]`. A composite takes its entries in warpcli's order."""
    moving, fixed = sitk.ReadImage(moving, sitk.sitkFloat64), sitk.ReadImage(fixed)
    result = sitk.GetArrayFromImage(
        sitk.Resample(moving, fixed, sitk.CompositeTransform(transforms), interpolator)
    )
    assert np.count_nonzero(result) > result.size / 10, "the grids hardly overlap, so little would be tested"
    return result.T


def assert_as_itk(result, expected):
    assert_close(result.data, expected, 2e-4, strays=1)


@pytest.mark.parametrize("extension", ["tfm", "mat"])
@pytest.mark.parametrize("kind", LINEAR_TRANSFORMS)
def test_each_linear_type_applies_as_in_itk(engine, rng, tmp_path, kind, extension):
    transform = LINEAR_TRANSFORMS[kind]()
    moving, fixed = write_pair(rng, tmp_path, transform.GetDimension())
    path = write_transform(transform, tmp_path / f"linear.{extension}")
    result = warpcli.apply(moving, [path], reference=fixed, padding="cutoff", **engine)
    assert_as_itk(result, resample(moving, fixed, [transform]))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("handedness", [1, -1])
@pytest.mark.parametrize("text", ["{}", "itk:{}", "ants:{},invert"])
def test_an_affine_applies_either_way_on_grids_of_either_hand(engine, rng, tmp_path, text, handedness, ndim):
    moving, fixed = write_pair(rng, tmp_path, ndim, handedness)
    path = write_affine(rng, tmp_path / "affine.txt", ndim)
    transform = sitk.ReadTransform(path)
    result = warpcli.apply(moving, [text.format(path)], reference=fixed, padding="cutoff", **engine)
    assert_as_itk(
        result, resample(moving, fixed, [transform.GetInverse() if "invert" in text else transform])
    )


def test_a_single_precision_mat_applies_as_in_itk(engine, rng, tmp_path):
    moving, fixed = write_pair(rng, tmp_path, 3)
    affine, path = LINEAR_TRANSFORMS["affine3"](), tmp_path / "0GenericAffine.mat"
    variables = {"AffineTransform_float_3_3": affine.GetParameters(), "fixed": affine.GetFixedParameters()}
    savemat(path, {name: np.float32(values)[:, None] for name, values in variables.items()}, format="4")
    result = warpcli.apply(moving, [path], reference=fixed, padding="cutoff", **engine)
    assert_as_itk(result, resample(moving, fixed, [sitk.ReadTransform(path)]))


@pytest.mark.parametrize(
    ("interp", "interpolator"),
    [
        ("nearest", sitk.sitkNearestNeighbor),
        ("label", sitk.sitkLabelLinear),
        ("bspline2", sitk.sitkBSpline2),
        ("bspline", sitk.sitkBSpline3),
        ("bspline4", sitk.sitkBSpline4),
        ("bspline5", sitk.sitkBSpline5),
    ],
)
def test_cutoff_gives_each_kernel_the_edge_it_has_in_itk(engine, rng, tmp_path, interp, interpolator):
    moving, fixed = write_pair(rng, tmp_path, 3)
    if interp == "label":
        write_image(rng, moving, rng.integers(1, 5, SIZES[3], dtype=np.uint8), 3)
    path = write_affine(rng, tmp_path / "affine.mat")
    result = warpcli.apply(moving, [path], reference=fixed, interp=interp, padding="cutoff", **engine)
    assert_as_itk(result, resample(moving, fixed, [sitk.ReadTransform(path)], interpolator))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("handedness", [1, -1])
def test_a_field_lends_the_output_its_grid_and_loses_no_edge_voxel(engine, rng, tmp_path, handedness, ndim):
    moving, _ = write_pair(rng, tmp_path, ndim)
    field = write_field(rng, tmp_path / "warp.nii.gz", ndim, handedness)
    result = warpcli.apply(moving, [field], padding="cutoff", **engine)
    assert_as_itk(result, resample(moving, field, [read_field(field)]))
    assert_close(result.affine[:ndim], nib.load(field).affine[:ndim])


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("links", ["f", "af", "fa", "faf"])
def test_chains_apply_as_composites_and_a_field_is_the_identity_outside(engine, rng, tmp_path, links, ndim):
    moving, fixed = write_pair(rng, tmp_path, ndim)
    paths = [
        write_affine(rng, tmp_path / f"{n}.mat", ndim)
        if link == "a"
        else write_field(rng, tmp_path / f"{n}.nii", ndim)
        for n, link in enumerate(links)
    ]
    transforms = [sitk.ReadTransform(path) if path.suffix == ".mat" else read_field(path) for path in paths]
    result = warpcli.apply(moving, paths, reference=fixed, padding="cutoff", **engine)
    assert_as_itk(result, resample(moving, fixed, transforms))


@pytest.mark.parametrize(
    ("name", "options"), [("in.png", {}), ("in.tif", {"dpi": (50, 50)})], ids=["png", "dpi"]
)
def test_on_a_picture_a_point_is_the_pixel_times_its_spacing(engine, rng, tmp_path, name, options):
    picture = tmp_path / name
    Image.fromarray(rng.integers(1, 256, (20, 26), dtype=np.uint8)).save(picture, **options)
    path = write_affine(rng, tmp_path / "affine.tfm", 2)
    result = warpcli.apply(picture, [path], padding="cutoff", dtype="float32", **engine)
    assert_close(result.data, resample(picture, picture, [sitk.ReadTransform(path)]).T, 0.01, strays=1)


def test_a_field_made_for_a_picture_applies_to_it(engine, rng, tmp_path):
    picture, field = tmp_path / "in.png", tmp_path / "warp.nii.gz"
    Image.fromarray(rng.integers(1, 256, (20, 26), dtype=np.uint8)).save(picture)
    sitk.WriteImage(sitk.GetImageFromArray(smooth_field(rng, (20, 26)), isVector=True), field)
    result = warpcli.apply(picture, [field], reference=picture, padding="cutoff", dtype="float32", **engine)
    assert_close(result.data, resample(picture, picture, [read_field(field)]).T, 0.01, strays=1)


@pytest.mark.parametrize("subject", ["sub-01", "sub-02"])
def test_each_sample_subject_lands_on_the_template(engine, sample_data, subject):
    folder, template = sample_data / "subjects" / subject, sample_data / "template.nii.gz"
    affine, warp = folder / "0GenericAffine.mat", folder / "1Warp.nii.gz"
    result = warpcli.apply(folder / "T1w.nii.gz", [affine, warp], padding="cutoff", **engine)
    expected = resample(folder / "T1w.nii.gz", template, [sitk.ReadTransform(affine), read_field(warp)])
    assert_close(result.data, expected, 0.52)
    assert_close(result.affine, nib.load(template).affine)
    assert np.corrcoef(result.data.ravel(), nib.load(template).get_fdata().ravel())[0, 1] > 0.985


@pytest.mark.parametrize("subject", ["sub-01", "sub-02"])
def test_the_sample_atlas_lands_on_each_subject(engine, sample_data, subject):
    folder = sample_data / "subjects" / subject
    chain = [folder / "1InverseWarp.nii.gz", f"{folder / '0GenericAffine.mat'},invert"]
    options = {"reference": folder / "T1w.nii.gz", "interp": "label", **engine}
    result = warpcli.apply(sample_data / "atlas.nii.gz", chain, **options)
    labels = np.asarray(nib.load(folder / "labels.nii.gz").dataobj)
    assert np.mean((result.data == labels)[labels > 0]) > 0.92


def test_a_list_of_affines_holds_the_sample_series_still(engine, sample_data):
    folder = sample_data / "subjects" / "sub-01"
    result = warpcli.apply(folder / "bold.nii.gz", [folder / "motion.txt"], **engine)

    def likeness_to_first_frame(series):
        return np.corrcoef(series.reshape(-1, series.shape[-1]).T)[0, 1:]

    assert likeness_to_first_frame(nib.load(folder / "bold.nii.gz").get_fdata()).max() < 0.95
    assert likeness_to_first_frame(result.data).min() > 0.98


@pytest.mark.parametrize("name", ["affine.mat", "affine.tfm", "warp.nii.gz"])
def test_a_truncated_transform_is_refused_by_name(rng, tmp_path, name):
    moving, _ = write_pair(rng, tmp_path, 3)
    path = (write_field if name.startswith("warp") else write_affine)(rng, tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        warpcli.apply(moving, [path])


def test_an_unknown_type_is_refused_by_name(rng, tmp_path):
    moving, _ = write_pair(rng, tmp_path, 3)
    path = write_affine(rng, tmp_path / "odd.tfm")
    path.write_text(path.read_text().replace("AffineTransform", "UnheardOfTransform"))
    with pytest.raises(InputError, match="UnheardOfTransform"):
        warpcli.apply(moving, [path])


def test_a_3d_transform_is_refused_for_a_picture(rng, tmp_path, sample_data):
    with pytest.raises(InputError, match=r"affine\.mat"):
        warpcli.apply(sample_data / "card.png", [write_affine(rng, tmp_path / "affine.mat")])
