"""FLIRT's matrices and FNIRT's fields, judged by fslpy and by what MRtrix's transformconvert gave."""

import nibabel as nib
import numpy as np
import pytest
from fsl.data.image import Image
from fsl.transform import flirt, fnirt, nonlinear
from helpers import (
    STORED_FILES,
    assert_close,
    indices,
    move,
    nifti,
    noise,
    random_matrix,
    random_volume,
    saved,
    smooth_field,
    volume_at,
    world_points,
)

import warpcli
from warpcli import InputError, Transform

STORED = STORED_FILES / "fsl"
RIGHT, LEFT, FLIRT = STORED / "right.nii.gz", STORED / "left.nii.gz", STORED / "flirt.mat"
HANDS = [(1, 1), (1, -1), (-1, 1), (-1, -1)]


def pair(rng, folder, hands=(1, -1)):
    source = saved(random_volume(rng, (9, 11, 10), hands[0]), folder / "source.nii")
    return source, saved(random_volume(rng, (10, 8, 12), hands[1]), folder / "target.nii")


def through(source, target, source_from_target):
    target = nib.load(target)
    return volume_at(nib.load(source), move(source_from_target, world_points(target.shape, target.affine)))


def fslpy_matrix(matrix, source, target):
    return np.linalg.inv(flirt.fromFlirt(matrix, Image(str(source)), Image(str(target)), "world", "world"))


def fslpy_positions(field, source, target, kind=None):
    read = fnirt.readFnirt(str(field), Image(str(source)), Image(str(target)), defType=kind, intent=2006)
    in_world = fnirt.fromFnirt(read, "world", "world")
    return in_world.data if in_world.absolute else nonlinear.convertDeformationType(in_world, "absolute")


def edited(name, folder, **fields):
    content = (STORED / name).read_bytes()
    header = nib.Nifti1Header(content[:348])
    for key, value in fields.items():
        header[key] = value
    (folder / name).write_bytes(header.binaryblock + content[348:])
    return folder / name


@pytest.mark.parametrize(("source", "target"), [("right", "left"), ("left", "right"), ("right", "right")])
def test_a_flirt_matrix_moves_an_image_as_mrtrix_imports_it(source, target):
    pull = np.loadtxt(STORED / f"{source}_to_{target}.txt")
    source, target = STORED / f"{source}.nii.gz", STORED / f"{target}.nii.gz"
    result = warpcli.apply(source, [f"fsl:{FLIRT}"], reference=target)
    assert_close(result.data, through(source, target, pull))


def test_an_inverted_flirt_matrix_goes_from_its_target_to_its_source():
    pull = np.linalg.inv(np.loadtxt(STORED / "right_to_left.txt"))
    result = warpcli.apply(LEFT, [f"fsl:{FLIRT},invert"], reference=RIGHT)
    assert_close(result.data, through(LEFT, RIGHT, pull))


def test_fsl_millimetres_go_by_pixdim_where_the_sform_has_other_sizes(tmp_path):
    image = nib.load(RIGHT)
    image.header["qform_code"], image.header["pixdim"][1:4] = 0, (2.0, 2.1, 1.7)
    source = saved(image, tmp_path / "source.nii")
    result = warpcli.apply(source, [f"fsl:{FLIRT}"], reference=LEFT)
    assert_close(result.data, through(source, LEFT, fslpy_matrix(np.loadtxt(FLIRT), source, LEFT)))


def test_matrices_for_each_frame_stay_on_the_series_grid(rng, tmp_path):
    volume, matrices = nib.load(RIGHT), [random_matrix(rng) for _ in range(2)]
    series = nifti(np.stack([volume.dataobj] * 2, -1), volume.affine)
    np.savetxt(tmp_path / "all.mat", np.concatenate(matrices))
    expected = [through(RIGHT, RIGHT, fslpy_matrix(matrix, RIGHT, RIGHT)) for matrix in matrices]
    assert_close(warpcli.apply(series, [f"fsl:{tmp_path / 'all.mat'}"]).data, np.stack(expected, -1))


@pytest.mark.parametrize("name", ["flirt.mat", "coefficients.nii"])
def test_a_target_that_nothing_names_is_refused(name):
    with pytest.raises(InputError, match="target=IMAGE"):
        warpcli.apply(RIGHT, [f"fsl:{STORED / name}"])


def test_a_source_that_nothing_names_is_refused():
    with pytest.raises(InputError, match="source=IMAGE"):
        warpcli.apply(RIGHT, [Transform("world", np.eye(4)), STORED / "field.nii"])


@pytest.mark.parametrize("hands", HANDS)
@pytest.mark.parametrize("kind", ["relative", "absolute"])
def test_a_field_moves_an_image_as_fslpy_says(rng, tmp_path, hands, kind):
    source, target = pair(rng, tmp_path, hands)
    grid = Image(str(target))
    vectors = smooth_field(rng, grid.shape)
    if kind == "absolute":
        vectors += move(grid.getAffine("voxel", "fsl"), indices(grid.shape))
    field = saved(nifti(vectors, grid.voxToWorldMat), tmp_path / "field.nii")
    result = warpcli.apply(source, [Transform("fsl", field, absolute=kind == "absolute")])
    assert_close(result.data, volume_at(nib.load(source), fslpy_positions(field, source, target, kind)))


def test_past_a_fields_last_voxel_centre_the_image_is_blank():
    field = nib.load(STORED / "field.nii")
    beyond = nifti(
        np.zeros((11, 9, 1), np.float32), field.affine @ nib.affines.from_matvec(np.eye(3), (0, 0, 9.2))
    )
    options = {"reference": beyond, "padding": "border"}
    assert not warpcli.apply(RIGHT, [STORED / "field.nii"], **options).data.any()
    assert warpcli.apply(RIGHT, [f"{STORED / 'field.nii'},outside=edge"], **options).data.all()


def test_unmarked_positions_taken_for_displacements_draw_a_warning(cli, tmp_path):
    grid = Image(str(LEFT))
    positions = move(grid.getAffine("voxel", "fsl"), indices(grid.shape))
    for vectors, warned in [(positions, True), (positions / 10, False)]:
        field = saved(nifti(vectors, grid.voxToWorldMat), tmp_path / "field.nii")
        run = cli("apply", RIGHT, tmp_path / f"{warned}.nii", "-t", f"fsl:{field}")
        assert (run.exit_code, ",absolute" in run.stderr) == (0, warned)


def test_coefficients_give_fslpys_field_up_to_the_last_voxel(engine, cli, tmp_path):
    expected = volume_at(nib.load(RIGHT), fslpy_positions(STORED / "field.nii", RIGHT, LEFT), mode="nearest")
    for outside in ("edge", "identity", "fill"):
        link = Transform(None, STORED / "coefficients.nii", outside=outside)
        assert_close(warpcli.apply(RIGHT, [link], reference=LEFT, padding="border", **engine).data, expected)
    run = cli("apply", RIGHT, tmp_path / "out.nii", "-t", STORED / "coefficients.nii", "-r", LEFT)
    assert "sform" not in run.stderr


def test_knots_lie_along_the_reversed_axis_of_a_right_handed_target():
    """FSL flips such an image as it loads it, so both ways to store one target get the same warp."""
    flipped = nib.load(LEFT).slicer[::-1]
    expected = volume_at(nib.load(RIGHT), fslpy_positions(STORED / "field.nii", RIGHT, LEFT))[::-1]
    assert_close(warpcli.apply(RIGHT, [STORED / "coefficients.nii"], reference=flipped).data, expected)


def test_coefficients_on_another_field_of_view_draw_a_warning(cli, tmp_path):
    cropped = saved(nib.load(LEFT).slicer[:5], tmp_path / "cropped.nii")
    run = cli("apply", RIGHT, tmp_path / "out.nii", "-t", STORED / "coefficients.nii", "-r", cropped)
    assert "was made for a target of" in run.stderr


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"intent_code": 2008}, "cosine"),
        ({"intent_code": 2009}, "quadratic"),
        ({"intent_code": 2016}, "topup"),
        ({"intent_p2": 0}, "intent_p1"),
        ({"qoffset_x": 900}, "too few"),
        ({"pixdim": 1}, "knot spacing of 1"),
        ({"srow_x": 0}, "singular"),
        ({"sform_code": 0}, "sform"),
    ],
)
def test_other_and_broken_coefficients_are_refused_by_name(tmp_path, fields, words):
    with pytest.raises(InputError, match=words):
        warpcli.apply(RIGHT, [f"fsl:{edited('coefficients.nii', tmp_path, **fields)}"], reference=LEFT)


def test_what_fsl_would_not_do_is_refused(rng, tmp_path):
    with pytest.raises(InputError, match="absolute"):
        warpcli.apply(RIGHT, [f"{STORED / 'field.nii'},absolute"])
    with pytest.raises(InputError, match="singular"):
        warpcli.apply(RIGHT, [Transform("fsl", np.diag([1.0, 0, 1, 1]))], reference=LEFT)
    with pytest.raises(InputError, match="2D"):
        warpcli.apply(noise(rng, (5, 6)), [f"fsl:{FLIRT}"])
    itk = edited("field.nii", tmp_path, intent_code=1007, dim=(5, 11, 9, 10, 1, 3, 1, 1))
    with pytest.raises(InputError, match="it is itk"):
        warpcli.apply(RIGHT, [f"fsl:{itk}"])


@pytest.mark.parametrize("hands", HANDS)
def test_fslpy_reads_a_written_matrix(rng, tmp_path, hands):
    (source, target), matrix = pair(rng, tmp_path, hands), random_matrix(rng)
    warpcli.convert(tmp_path / "m.mat", [Transform("world", matrix)], to="fsl", source=source, target=target)
    assert_close(fslpy_matrix(flirt.readFlirt(tmp_path / "m.mat"), source, target), np.linalg.inv(matrix))


@pytest.mark.parametrize("hands", HANDS)
@pytest.mark.parametrize("kind", ["relative", "absolute"])
def test_fslpy_and_warpcli_read_a_written_field(rng, tmp_path, hands, kind):
    (source, target), path, absolute = pair(rng, tmp_path, hands), tmp_path / "w.nii.gz", kind == "absolute"
    grid = nib.load(target)
    vectors = smooth_field(rng, grid.shape)
    chain = [Transform("world", saved(nifti(vectors, grid.affine), tmp_path / "world.nii"))]
    warpcli.convert(path, chain, to="fsl", source=source, absolute=absolute)
    expected = world_points(grid.shape, grid.affine) + vectors
    assert_close(fslpy_positions(path, source, target, kind), expected)
    link = Transform("fsl", path, absolute=True) if absolute else path
    assert_close(warpcli.apply(source, [link]).data, volume_at(nib.load(source), expected))


def test_what_flirt_cannot_hold_is_not_written(tmp_path):
    with pytest.raises(InputError, match="--target"):
        warpcli.convert(tmp_path / "m.mat", [Transform("world", np.eye(4))], to="fsl", source=RIGHT)
    series = Transform("world", np.stack([np.eye(4)] * 2))
    with pytest.raises(InputError, match="each frame"):
        warpcli.convert(tmp_path / "m.mat", [series], to="fsl", source=RIGHT, target=LEFT)
    assert not list(tmp_path.iterdir())
