"""Vectors, tensors and gradient tables, against stored results of ANTs and MRtrix, and against SciPy."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import (
    STORED_FILES,
    assert_close,
    homogeneous,
    move,
    nifti,
    random_affine,
    random_matrix,
    saved,
    world_points,
)
from scipy.linalg import polar

import warpcli
from warpcli.errors import InputError
from warpcli.resample.reorientation import nearest_rotations

STORED = STORED_FILES / "directions"
REFERENCE = STORED / "reference.nii.gz"
TENSOR = np.array([[3.0, 0.5, 0.2], [0.5, 2.0, -0.1], [0.2, -0.1, 1.0]])
VECTOR = np.array([1.0, 2.0, -3.0])
ORDERS = {"nifti": "xx xy yy xz yz zz", "fsl": "xx xy xz yy yz zz", "mrtrix": "xx yy zz xy xz yz"}


def stored(name):
    return nib.load(STORED / f"{name}.nii.gz").get_fdata()


def as_ants(image, transform, **options):
    path, transforms = STORED / f"{image}.nii.gz", [STORED / transform]
    return warpcli.apply(path, transforms, reference=REFERENCE, padding="cutoff", **options).data


def uniform(components, affine, intent=0, shape=(5, 6, 4)):
    """The same components everywhere: on the fifth axis with an intent, else on the fourth."""
    image = nifti(np.tile(np.float32(components), (*shape, *[1] * (2 if intent else 1))), affine)
    image.header["intent_code"] = intent
    return image


def packed(tensor, layout):
    return [tensor["xyz".index(a), "xyz".index(b)] for a, b in ORDERS[layout].split()]


def axes(affine, layout):
    columns = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    if layout == "fsl" and np.linalg.det(columns) > 0:
        columns[:, 0] *= -1
    return np.eye(3) if layout == "mrtrix" else columns


@pytest.mark.parametrize("transform", ["rigid.tfm", "sheared.tfm"])
@pytest.mark.parametrize(("kind", "layout"), [("e1", None), ("e6", "lps")])
def test_vectors_turn_as_in_ants(engine, transform, kind, layout):
    turned = as_ants("vectors", transform, reorient="vector", layout=layout, **engine)
    assert_close(turned, stored(f"ants_{kind}_{Path(transform).stem}"))


@pytest.mark.parametrize(("kind", "layout"), [("e1", None), ("e6", "lps")])
def test_a_gentle_field_turns_vectors_as_in_ants_away_from_its_edge(engine, kind, layout):
    turned = as_ants("vectors", "field.nii.gz", reorient="vector", layout=layout, **engine)
    # ITK's differences reach two voxels each way.
    inner = np.s_[2:-2, 2:-2, 2:-2]
    assert_close(turned[inner], stored(f"ants_{kind}_field")[inner], atol=2e-3)


def test_a_field_that_holds_a_rotation_turns_vectors_as_ants_does_by_the_matrix(tmp_path):
    reference, matrix = nib.load(REFERENCE), np.loadtxt(STORED / "rigid.txt")
    points = world_points(reference.shape, reference.affine)
    field = nifti(((move(matrix, points) - points) * [-1, -1, 1])[..., None, :], reference.affine)
    field.header["intent_code"] = 1007
    turned = as_ants("vectors", saved(field, tmp_path / "field.nii"), reorient="vector")
    assert_close(turned, stored("ants_e1_rigid"))


def test_a_rigid_move_turns_tensors_as_in_ants(engine):
    turned = as_ants("tensors", "rigid.tfm", reorient="tensor", interp="nearest", **engine)
    assert_close(turned, stored("ants_e2_rigid"))


def test_a_shear_keeps_the_principal_direction_as_in_ants(engine):
    turned = as_ants("tensors", "sheared.tfm", reorient="tensor-ppd", interp="nearest", **engine)
    assert_close(turned, stored("ants_e2_sheared"))
    assert not np.allclose(
        turned, as_ants("tensors", "sheared.tfm", reorient="tensor", interp="nearest"), atol=0.01
    )


def test_a_fibre_in_a_picture_follows_a_shear_and_nan_stays():
    tensors = np.tile([1.0, 0, 3], (5, 5, 1))
    tensors[0] = np.nan
    options = {"ndim": 2, "reorient": "tensor-ppd", "layout": "nifti", "interp": "nearest"}
    turned = warpcli.apply(tensors, "pixel:[[1,1,0],[0,1,0]]", **options).data
    # The fibre along y now runs along the diagonal.
    assert_close(turned[1, 3], np.array([2.0, 1, 2]))
    assert np.isnan(turned[0]).all()


def test_tensors_turn_as_reorient_tensor_image_turns_them_in_place():
    moved = as_ants("ants_reoriented_rigid", "rigid.tfm", interp="nearest")
    # That tool moves nothing, so its tensors are still along the input's voxel axes.
    source, target = (axes(nib.load(path).affine, "nifti") for path in (STORED / "tensors.nii.gz", REFERENCE))
    turn = target.T @ source
    tensors = turn @ moved[..., [[0, 1, 3], [1, 2, 4], [3, 4, 5]]] @ turn.T
    turned = as_ants("tensors", "rigid.tfm", reorient="tensor", interp="nearest")
    assert_close(turned, tensors[..., *np.tril_indices(3)])


def test_tensors_equal_those_that_mrtrix_fits_after_the_move():
    turned = as_ants("mrtrix_tensors", "rigid.tfm", reorient="tensor", layout="mrtrix", interp="nearest")
    inside = turned.any(-1)
    assert inside.mean() > 0.5
    assert_close(turned[inside], stored("mrtrix_tensors_rigid")[inside], atol=1e-8)


@pytest.mark.parametrize("layout", list(ORDERS))
@pytest.mark.parametrize("hands", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
@pytest.mark.parametrize("intent", [0, 1005])
def test_tensors_turn_by_finite_strain_between_any_grids(rng, layout, hands, intent):
    source, target = (random_affine(rng, (5, 6, 4), hand) for hand in hands)
    matrix = random_matrix(rng, bend=0.3)
    turned = warpcli.apply(
        uniform(packed(TENSOR, layout), source, intent),
        [warpcli.Transform("world", matrix)],
        reference=nifti(np.zeros((3, 4, 2), np.uint8), target),
        reorient="tensor",
        layout=layout,
        padding="border",
    ).data
    turn = axes(target, layout).T @ polar(matrix[:3, :3])[0] @ axes(source, layout)
    assert_close(turned.reshape(-1, 6), np.tile(packed(turn @ TENSOR @ turn.T, layout), (24, 1)))


def test_a_bend_turns_each_vector_by_its_own_angle(engine, tmp_path):
    shape, affine = (40, 30, 20), np.diag([2.0, 2, 2, 1])
    x, _, z = np.moveaxis(world_points(shape, affine), -1, 0)
    # The pull map (x + z^2 / 80, y, z) is a shear of z / 40, whose rotation has a tangent of half that.
    field = nifti(np.stack([z * z / 80, 0 * x, 0 * x], -1).astype(np.float32), affine)
    turned = warpcli.apply(
        uniform([1, 0, 0], affine, shape=shape),
        [warpcli.Transform("world", saved(field, tmp_path / "field.nii"))],
        reorient="vector",
        layout="mrtrix",
        padding="border",
        **engine,
    ).data
    angle = np.arctan(z / 80)
    assert_close(turned[:, :, 1:-1], np.stack([np.cos(angle), 0 * x, np.sin(angle)], -1)[:, :, 1:-1])


def test_a_mirror_mirrors_vectors():
    turned = warpcli.apply(uniform(VECTOR, np.eye(4), 1007), ["flip:y"], reorient="vector").data
    assert_close(turned[2, 2, 2, 0], VECTOR * [1, -1, 1])


def test_each_frame_of_a_vector_series_turns_by_its_own_matrix(rng):
    series = nifti(np.tile(np.float32(VECTOR), (4, 4, 4, 2, 1)), np.eye(4))
    matrices = np.array([random_matrix(rng, bend=0.4) for _ in range(2)])
    turned = warpcli.apply(
        series, [warpcli.Transform("world", matrices)], reorient="vector", layout="mrtrix", padding="border"
    ).data
    assert_close(turned[1, 2, 3], np.array([polar(matrix[:3, :3])[0] @ VECTOR for matrix in matrices]))


def test_arrows_on_a_picture_turn_with_it():
    rightwards = np.tile(np.float32([1, 0]), (7, 7, 1))
    turned = warpcli.apply(rightwards, ["rotate:90"], ndim=2, reorient="vector").data
    assert_close(turned, np.tile([0, -1], (7, 7, 1)))


def test_a_written_file_keeps_its_shape_and_intent(cli, tmp_path):
    output = tmp_path / "out.nii.gz"
    options = ["-r", REFERENCE, "-i", "nearest", "-p", "cutoff", "--reorient", "tensor"]
    result = cli("apply", STORED / "tensors.nii.gz", output, "-t", STORED / "rigid.tfm", *options)
    assert result.exit_code == 0
    assert nib.load(output).header["intent_code"] == 1005
    assert_close(nib.load(output).get_fdata(), stored("ants_e2_rigid"))


def test_rotations_are_scipys_polar_factors_however_uneven_the_stretch(rng):
    matrices = rng.normal(size=(200, 3, 3)) * 10.0 ** rng.uniform(-3, 3, (200, 1, 3))
    assert_close(nearest_rotations(matrices), np.array([polar(m)[0] for m in matrices]), atol=1e-7)


def test_flat_and_blank_jacobians_keep_lengths():
    rotations = nearest_rotations(np.array([np.diag([1.0, 2, 0]), np.zeros((3, 3)), np.full((3, 3), np.nan)]))
    assert_close(rotations @ rotations.mT, np.tile(np.eye(3), (3, 1, 1)))


@pytest.mark.parametrize(
    ("components", "intent", "options", "words"),
    [
        (3, 1007, {"reorient": "tensor"}, "needs 6 components"),
        (6, 1005, {"reorient": "vector"}, "needs 3 components"),
        (7, 0, {"reorient": "tensor", "layout": "fsl"}, "7 frame"),
        (6, 0, {"reorient": "tensor"}, "--layout fsl"),
        (6, 1007, {"reorient": "tensor"}, "--layout fsl"),
        (3, 0, {"reorient": "vector"}, "--layout fsl"),
        (3, 1006, {"reorient": "vector"}, "--layout fsl"),
        (3, 1007, {"reorient": "vector", "dtype": "int16"}, "--dtype float32"),
    ],
)
def test_what_cannot_be_turned_safely_is_refused(components, intent, options, words):
    with pytest.raises(InputError, match=words):
        warpcli.apply(uniform(np.ones(components), np.eye(4), intent), ["rotate:10"], **options)


def test_components_are_never_moved_apart_as_if_they_were_a_series(rng):
    motion = warpcli.Transform("world", np.array([random_matrix(rng) for _ in range(3)]))
    with pytest.raises(InputError, match="components of one vector"):
        warpcli.apply(uniform(VECTOR, np.eye(4)), [motion], reorient="vector", layout="fsl")


@pytest.fixture
def turn_bvecs(cli, tmp_path):
    """Warp the stored series with a table; returns the run, and the new table if there is one."""

    def run(table, *options, image=STORED / "dwi.nii.gz"):
        new = tmp_path / "new.bvec"
        result = cli("apply", image, tmp_path / "out.nii", "--bvecs", table, new, *options)
        assert new.exists() == (tmp_path / "out.nii").exists() == (result.exit_code == 0)
        return result, np.loadtxt(new) if new.exists() else None

    return run


def test_bvecs_turn_as_in_mrtrix(turn_bvecs):
    _, turned = turn_bvecs(STORED / "dwi.bvec", "-t", STORED / "rigid.tfm", "-r", REFERENCE)
    assert_close(turned, np.loadtxt(STORED / "mrtrix_rigid.bvec"), atol=1e-6)


def test_bvecs_saved_by_a_spreadsheet_in_columns_read_the_same(turn_bvecs, tmp_path):
    rows = [",".join(map(str, row)) + " " for row in np.loadtxt(STORED / "dwi.bvec").T]
    (tmp_path / "in.bvec").write_bytes("\r\n".join([*rows, "", ""]).encode("utf-8-sig"))
    _, turned = turn_bvecs(tmp_path / "in.bvec", "-t", STORED / "rigid.tfm", "-r", REFERENCE)
    assert_close(turned, np.loadtxt(STORED / "mrtrix_rigid.bvec"), atol=1e-6)


def test_each_bvec_follows_its_own_frames_motion_and_keeps_its_length(turn_bvecs, rng, tmp_path):
    affine = random_affine(rng, (4, 4, 4), 1)
    series = saved(uniform(np.ones(3), affine), tmp_path / "in.nii")
    table, matrices = rng.normal(size=(3, 3)), [random_matrix(rng, bend=0.3) for _ in range(3)]
    np.savetxt(tmp_path / "in.bvec", table)
    np.save(tmp_path / "motion.npy", matrices)
    _, turned = turn_bvecs(tmp_path / "in.bvec", "-t", f"world:{tmp_path / 'motion.npy'}", image=series)
    fsl = axes(affine, "fsl")
    expected = [fsl.T @ polar(m[:3, :3])[0] @ fsl @ v for m, v in zip(matrices, table.T, strict=True)]
    assert_close(turned.T, np.array(expected), atol=1e-6)


def test_bvecs_do_not_change_when_only_the_storage_order_of_x_does(turn_bvecs, tmp_path):
    affine = nib.load(STORED / "dwi.nii.gz").affine @ homogeneous(np.diag([-1, 1, 1]), [6, 0, 0])
    mirrored = saved(nifti(np.zeros((7, 6, 7), np.uint8), affine), tmp_path / "mirrored.nii")
    _, turned = turn_bvecs(STORED / "dwi.bvec", "-r", mirrored)
    assert_close(turned, np.loadtxt(STORED / "dwi.bvec"), atol=1e-6)


@pytest.mark.parametrize(
    ("text", "transform", "words"),
    [
        ("1 0\n0 1\n0 0\n", "rotate:5", "2 direction(s)"),
        ("0 1000 1000 1000\n", "rotate:5", "3 rows"),
        ("1 0\n0 x\n0 0\n", "rotate:5", "line 2"),
        ("1 0\n0\n0 0\n", "rotate:5", "line 2"),
        ("", "rotate:5", "no numbers"),
        ("1 0 0\n" * 13, STORED / "field.nii.gz", "not linear"),
    ],
)
def test_bvecs_that_do_not_fit_are_refused_before_anything_is_written(
    turn_bvecs, tmp_path, text, transform, words
):
    (tmp_path / "in.bvec").write_text(text)
    result, _ = turn_bvecs(tmp_path / "in.bvec", "-t", transform)
    assert result.exit_code == 2
    assert words in " ".join(result.stderr.split())


@pytest.mark.parametrize(("qform_x", "expected"), [(2, (1, 2, -3)), (-2, (-1, 2, -3))])
def test_fsl_reverses_x_only_if_both_forms_are_right_handed(tmp_path, qform_x, expected):
    # The reference is radiological. Its x runs left, as does FSL's in a source that FSL reverses.
    source = uniform(VECTOR, np.diag([2.0, 2, 2, 1]))
    source.set_qform(np.diag([qform_x, 2.0, 2, 1]), 1)
    turned = warpcli.apply(
        saved(source, tmp_path / "in.nii"),
        reference=nifti(np.zeros((3, 4, 2), np.uint8), np.diag([-2.0, 2, 2, 1])),
        reorient="vector",
        layout="fsl",
        padding="border",
    ).data
    assert_close(turned.reshape(-1, 3), np.tile(np.float32(expected), (24, 1)))
