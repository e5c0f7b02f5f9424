"""ITK's and ANTs' transform files, written by SimpleITK and judged by its own resampling."""

import shutil
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import STORED_FILES, assert_close, noise, smooth_field
from itk_answers import (
    LINEAR_TRANSFORMS,
    resample,
    write_affine,
    write_field,
    write_image,
    write_transform,
)
from PIL import Image
from scipy.io import savemat
from scipy.ndimage import map_coordinates

import warpcli
from warpcli import InputError

STORED = STORED_FILES / "itk"
SIZES = {2: (14, 17), 3: (9, 11, 10)}
OTHER_SIZES = {2: (16, 12), 3: (10, 8, 12)}


def write_pair(rng, folder, ndim, handedness=None):
    moving = write_image(rng, folder / "moving.nii.gz", noise(rng, SIZES[ndim]), ndim, handedness)
    return moving, write_image(rng, folder / "fixed.nii.gz", noise(rng, OTHER_SIZES[ndim]), ndim)


def read_field(path):
    return sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))


def assert_as_itk(result, expected):
    assert_close(result.data, expected, 2e-4, strays=1)


@pytest.mark.parametrize("extension", ["tfm", "mat", "h5"])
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


@pytest.mark.slow
@pytest.mark.parametrize("subject", ["sub-01", "sub-02"])
def test_each_sample_subject_lands_on_the_template(engine, sample_data, subject):
    folder, template = sample_data / "subjects" / subject, sample_data / "template.nii.gz"
    affine, warp = folder / "0GenericAffine.mat", folder / "1Warp.nii.gz"
    result = warpcli.apply(folder / "T1w.nii.gz", [affine, warp], padding="cutoff", **engine)
    expected = resample(folder / "T1w.nii.gz", template, [sitk.ReadTransform(affine), read_field(warp)])
    assert_close(result.data, expected, 0.52)
    assert_close(result.affine, nib.load(template).affine)
    assert np.corrcoef(result.data.ravel(), nib.load(template).get_fdata().ravel())[0, 1] > 0.985


@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("kind", "ndim", "parameters"),
    [
        ("CenteredAffineTransform", 2, "1.1 0.2 -0.1 0.9 2 -3 1 -2"),
        ("CenteredAffineTransform", 3, "1.1 0.1 -0.2 0.05 0.9 0.15 0.1 -0.12 1.05 2 -3 4 1 -2 1.5"),
        ("CenteredEuler3DTransform", 3, "0.2 -0.3 0.4 2 -3 4 1 -2 1.5"),
        ("CenteredRigid2DTransform", 2, "0.3 2 -3 1 -2"),
        ("CenteredSimilarity2DTransform", 2, "1.2 0.3 2 -3 1 -2"),
        ("ComposeScaleSkewVersor3DTransform", 3, "0.1 -0.15 0.2 1 -2 1.5 1.1 0.9 1.2 0.1 -0.2 0.15"),
        ("QuaternionRigidTransform", 3, "0.1 -0.1 0.14 0.98 1 -2 1.5"),
        ("Rigid2DTransform", 2, "0.3 1 -2"),
        ("ScaleSkewVersor3DTransform", 3, "0.1 -0.15 0.2 1 -2 1.5 1.1 0.9 1.2 0.1 -0.2 0.15 0.05 -0.1 0.2"),
        ("ScaleTransform", 3, "1.1 0.9 1.2"),
        ("ScaleVersor3DTransform", 3, "0.1 -0.15 0.2 1 -2 1.5 1.1 0.9 1.2"),
        ("VersorTransform", 3, "0.1 -0.15 0.2"),
    ],
)
def test_the_rarer_linear_types_apply_as_in_itk(rng, tmp_path, kind, ndim, parameters):
    moving, fixed = write_pair(rng, tmp_path, ndim)
    path = tmp_path / "linear.tfm"
    # SimpleITK reads some of these types only inside a composite.
    path.write_text(
        f"#Insight Transform File V1.0\nTransform: CompositeTransform_double_{ndim}_{ndim}\n"
        f"Transform: {kind}_double_{ndim}_{ndim}\nParameters: {parameters}\n"
        f"FixedParameters: {'3 -1 2' if ndim == 3 else '3 -1'}\n"
    )
    result = warpcli.apply(moving, [path], reference=fixed, padding="cutoff")
    assert_as_itk(result, resample(moving, fixed, [sitk.ReadTransform(path)]))


def random_spline(rng, domain, order=3):
    spline = sitk.BSplineTransformInitializer(domain, (2, 1, 3)[: domain.GetDimension()], order)
    spline.SetParameters(rng.uniform(-3, 3, spline.GetNumberOfParameters()).tolist())
    return spline


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize(
    ("links", "extension"), [("s", "tfm"), ("s", "mat"), ("f", "tfm"), ("as", "txt"), ("sfa", "h5")]
)
def test_a_file_of_splines_fields_and_affines_applies_as_in_itk(
    engine, rng, tmp_path, links, extension, ndim
):
    moving, fixed = write_pair(rng, tmp_path, ndim)
    field = write_field(rng, tmp_path / "warp.nii", ndim)
    parts = {
        "a": LINEAR_TRANSFORMS[f"affine{ndim}"](),
        "f": read_field(field),
        "s": random_spline(rng, sitk.ReadImage(field)),
    }
    transforms = [parts[link] for link in links]
    whole = sitk.CompositeTransform(transforms) if len(links) > 1 else transforms[0]
    path = write_transform(whole, tmp_path / f"whole.{extension}")
    result = warpcli.apply(moving, [path], reference=fixed, padding="cutoff", **engine)
    assert_as_itk(result, resample(moving, fixed, transforms))


def test_a_spline_moves_the_voxels_on_its_far_boundary(engine, rng, tmp_path):
    image = tmp_path / "image.nii"
    sitk.WriteImage(sitk.GetImageFromArray(noise(rng, (9, 9))), image)
    spline = sitk.BSplineTransform(2)
    spline.SetTransformDomainPhysicalDimensions((8, 8))
    spline.SetParameters(rng.uniform(-2, 0, 32).tolist())
    result = warpcli.apply(image, [write_transform(spline, tmp_path / "s.tfm")], padding="cutoff", **engine)
    assert_as_itk(result, resample(image, image, [spline]))


def test_a_spline_of_another_order_is_refused(rng, tmp_path):
    moving, fixed = write_pair(rng, tmp_path, 3)
    path = write_transform(random_spline(rng, sitk.ReadImage(fixed), 2), tmp_path / "quadratic.tfm")
    with pytest.raises(InputError, match="BSplineTransform_double_3_3_2"):
        warpcli.apply(moving, [path])


def assert_as_ants(transform, name, **options):
    result = warpcli.apply(
        STORED / "moving.nii.gz", [transform], padding="cutoff", dtype="float32", **options
    )
    assert_close(result.data, nib.load(STORED / f"result_{name}.nii.gz").get_fdata(), 0.01)


@pytest.mark.parametrize("name", ["affine.mat", "spline.tfm", "warp.nii.gz", "composite.h5"])
def test_stored_files_apply_as_in_ants(engine, name):
    assert_as_ants(STORED / name, name.partition(".")[0], reference=STORED / "fixed.nii.gz", **engine)


def test_a_composite_that_ends_in_a_field_lends_the_output_its_grid():
    result = warpcli.apply(STORED / "moving.nii.gz", [STORED / "composite.h5"])
    assert_close(result.affine, nib.load(STORED / "warp.nii.gz").affine)


def test_the_old_spelling_in_hdf5_reads_alike(tmp_path):
    path = Path(shutil.copy(STORED / "composite.h5", tmp_path))
    with h5py.File(path, "a") as file:
        for group in list(file["TransformGroup"].values())[1:]:
            for key in ("Parameters", "FixedParameters"):
                group.move(f"Transform{key}", f"Tranform{key}")
    assert_as_ants(path, "composite", reference=STORED / "fixed.nii.gz")


def test_more_than_ten_entries_in_hdf5_keep_their_order(rng, tmp_path):
    moving, fixed = write_pair(rng, tmp_path, 3)
    turns = [sitk.Euler3DTransform((0, 0, 0), *rng.uniform(-0.3, 0.3, 3)) for _ in range(12)]
    path = write_transform(sitk.CompositeTransform(turns), tmp_path / "long.h5")
    result = warpcli.apply(moving, [path], reference=fixed, padding="cutoff")
    assert_as_itk(result, resample(moving, fixed, turns))


def test_hdf5_that_claims_more_than_it_holds_is_refused(tmp_path):
    path = Path(shutil.copy(STORED / "composite.h5", tmp_path))
    with h5py.File(path, "a") as file:
        del file["TransformGroup/2/TransformParameters"]
        file.create_dataset("TransformGroup/2/TransformParameters", (1 << 40,), "f8", chunks=(8,))
    with pytest.raises(InputError, match="TransformGroup/2/TransformParameters"):
        warpcli.apply(STORED / "moving.nii.gz", [path])


def with_intent(path, intent):
    image = nib.load(path, mmap=False)
    image.header["intent_code"] = intent
    nib.save(nib.Nifti1Image(image.get_fdata(), None, image.header), path)
    return path


def test_the_displacement_intent_means_ras_as_in_itk(engine, rng, tmp_path):
    moving, fixed = write_pair(rng, tmp_path, 3)
    path = with_intent(write_field(rng, tmp_path / "warp.nii"), 1006)
    result = warpcli.apply(moving, [f"itk:{path}"], reference=fixed, padding="cutoff", **engine)
    assert_as_itk(result, resample(moving, fixed, [read_field(path)]))


def test_a_field_that_ants_would_misread_draws_a_warning(cli, rng, tmp_path):
    path = with_intent(write_field(rng, tmp_path / "warp.nii"), 0)
    run = cli("apply", STORED / "moving.nii.gz", tmp_path / "out.nii", "-t", f"itk:{path}")
    assert run.exit_code == 0
    assert "ANTs would apply another map" in " ".join(run.stderr.split())


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("extension", ["mat", "tfm", "txt", "h5"])
def test_itk_reads_a_written_matrix(rng, tmp_path, extension, ndim):
    moving, fixed = write_pair(rng, tmp_path, ndim)
    paths = [write_affine(rng, tmp_path / f"{n}.tfm", ndim) for n in range(2)]
    expected = resample(moving, fixed, [sitk.ReadTransform(path) for path in paths])
    written = tmp_path / f"out.{extension}"
    warpcli.convert(written, paths, to="itk")
    assert_close(resample(moving, fixed, [sitk.ReadTransform(written)]), expected)
    assert_as_itk(warpcli.apply(moving, [written], reference=fixed, padding="cutoff"), expected)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize(("extension", "handedness"), [("nii.gz", 1), ("nii", -1), ("h5", -1)])
def test_itk_reads_a_written_field(rng, tmp_path, extension, handedness, ndim):
    fixed, moving = write_pair(rng, tmp_path, ndim, handedness)
    affine, field = write_affine(rng, tmp_path / "a.mat", ndim), write_field(rng, tmp_path / "f.nii", ndim)
    expected = resample(moving, fixed, [sitk.ReadTransform(affine), read_field(field)])
    written = tmp_path / f"out.{extension}"
    warpcli.convert(written, [affine, field], to="itk", source=moving, target=fixed)
    transform = sitk.ReadTransform(written) if extension == "h5" else read_field(written)
    assert_close(resample(moving, fixed, [transform]), expected, 2e-4, strays=1)
    assert_as_itk(warpcli.apply(moving, [written], padding="cutoff"), expected)


@pytest.mark.parametrize("output", ["out.mat", "out.nii.gz"])
@pytest.mark.parametrize(("name", "options"), [("in.png", {}), ("in.tif", {"dpi": (50, 50)})])
def test_a_pictures_transform_in_pixels_reaches_itk(rng, tmp_path, name, options, output):
    picture, written, field = tmp_path / name, tmp_path / output, output.endswith(".gz")
    pixels = rng.integers(1, 256, (20, 26), dtype=np.uint8)
    Image.fromarray(pixels).save(picture, **options)
    warpcli.convert(written, ["pixel:1,0,3;0,1,2"], to="itk", source=picture, target=picture, field=field)
    expected = np.pad(pixels, ((2, 0), (3, 0)))[:20, :26]
    transform = read_field(written) if field else sitk.ReadTransform(written)
    assert_close(resample(picture, picture, [transform]).T, expected, 0.01)
    assert_close(warpcli.apply(picture, [written]).data, expected)


@pytest.mark.parametrize("extension", ["txt", "mat", "h5"])
def test_a_matrix_for_each_frame_is_written_as_a_list(tmp_path, sample_data, extension):
    folder, written = sample_data / "subjects" / "sub-01", tmp_path / f"motion.{extension}"
    warpcli.convert(written, [folder / "motion.txt"], to="itk")
    first = [sitk.ReadTransform(path).TransformPoint((3, 4, 5)) for path in (written, folder / "motion.txt")]
    assert_close(*np.array(first))
    results = [
        warpcli.apply(folder / "bold.nii.gz", [path]).data for path in (written, folder / "motion.txt")
    ]
    assert_close(*results, atol=1)


@pytest.mark.parametrize(
    ("transform", "output"),
    [("affine.mat", "out.xfm"), ("affine.mat", "out.MAT"), ("warp.nii.gz", "out.mat")],
)
def test_a_name_that_itk_would_not_read_is_refused(tmp_path, transform, output):
    with pytest.raises(InputError, match="End its name in"):
        warpcli.convert(tmp_path / output, [STORED / transform], to="itk")
    assert not list(tmp_path.iterdir())


def test_a_field_of_positions_is_not_written_since_itk_has_none(tmp_path):
    with pytest.raises(InputError, match="only displacements"):
        warpcli.convert(tmp_path / "out.nii", [STORED / "warp.nii.gz"], to="itk", absolute=True)


@pytest.mark.parametrize("name", ["old_spline", "with_bulk"])
def test_an_older_spline_applies_as_in_ants(name, engine):
    options = {"reference": STORED / "fixed.nii.gz", "padding": "cutoff", "dtype": "float32"}
    result = warpcli.apply(STORED / "moving.nii.gz", STORED / f"{name}.tfm", **options, **engine)
    assert_close(result.data, nib.load(STORED / f"result_{name}.nii.gz").get_fdata(), atol=1e-2)


@pytest.mark.parametrize("kind", ["Rigid", "Affine"])
def test_a_table_of_motion_gives_the_series_that_ants_corrected(kind, engine):
    result = warpcli.apply(
        STORED / "series.nii.gz", STORED / f"{kind}MOCOparams.csv", padding="cutoff", **engine
    )
    assert_close(result.data, nib.load(STORED / f"result_{kind}.nii.gz").get_fdata(), atol=1e-3)


@pytest.mark.parametrize(
    ("columns", "row", "words"),
    [(6, "0,0,1,2", "line 2 has 4 numbers"), (5, "0,0,1,2,3,4,5", "of 5 parameters")],
)
def test_a_wrong_table_of_motion_is_refused(tmp_path, columns, row, words):
    names = ",".join(f"MOCOparam{n}" for n in range(columns))
    (tmp_path / "a.csv").write_text(f"MetricPre,MetricPost,{names}\n{row}\n")
    with pytest.raises(InputError, match=words):
        warpcli.apply(STORED / "series.nii.gz", tmp_path / "a.csv")


def test_an_older_spline_is_quadratic_in_2d_as_in_ants(rng, tmp_path):
    knots = rng.normal(0, 0.5, (2, 5, 6))
    (tmp_path / "a.tfm").write_text(
        "#Insight Transform File V1.0\nTransform: BSplineDeformableTransform_double_2_2\n"
        f"Parameters: {' '.join(map(str, knots.ravel()))}\nFixedParameters: 6 5 0 0 4 4 1 0 0 1\n"
    )
    points = np.r_[rng.uniform(2, (18, 14), (20, 2)), [[1.9, 5], [5, 14.1]]]
    moves = np.transpose([map_coordinates(k, points.T[::-1] / 4, order=2, prefilter=False) for k in knots])
    moves[-2:] = 0
    moved = warpcli.points(points, f"{tmp_path / 'a.tfm'},invert", source=np.zeros((20, 24))).data
    assert_close(moved, points + moves)


def test_a_table_of_2d_affines_is_not_read_as_angles_on_one_slice(rng, tmp_path):
    names = ",".join(f"MOCOparam{n}" for n in range(6))
    (tmp_path / "a.csv").write_text(f"MetricPre,MetricPost,{names}\n0,0,1,0,0,1,0,0\n0,0,1,0,0,1,-1,0\n")
    series = rng.random((8, 7, 1, 2)).astype(np.float32)
    result = warpcli.apply(nib.Nifti1Image(series, np.eye(4)), tmp_path / "a.csv").data
    assert_close(result[..., 0], series[..., 0])
    assert_close(result[:-1, ..., 1], series[1:, ..., 1])
