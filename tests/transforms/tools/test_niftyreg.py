"""NiftyReg's transforms, judged by what its own programs gave (`stored/niftyreg/make.py`)."""

import nibabel as nib
import numpy as np
import pytest
from helpers import STORED_FILES, assert_close, move, nifti, random_matrix, saved, volume_at, world_points

import warpcli
from warpcli import InputError

STORED = STORED_FILES / "niftyreg"
MOVING, FIXED = STORED / "moving.nii.gz", STORED / "fixed.nii.gz"


def stored(name):
    return nib.load(STORED / f"{name}.nii.gz")


def assert_as_niftyreg(result, name):
    """Where a position is outside the moving image, reg_resample has its own rule; NaN marks those."""
    inside = np.isfinite(result.data)
    assert inside.mean() > 0.5
    assert_close(result.data[inside], stored(name).get_fdata().reshape(inside.shape)[inside], 2e-3)


def with_header(tmp_path, name, **fields):
    image = stored(name)
    for key, value in fields.items():
        image.header[key] = value
    return saved(image, tmp_path / "changed.nii")


@pytest.mark.parametrize("end", ["", "2d"])
@pytest.mark.parametrize(
    ("text", "name"), [("niftyreg:{}/affine{}.txt", "affine"), ("{}/cpp{}.nii.gz", "cpp")]
)
def test_a_matrix_or_a_control_grid_applies_as_in_reg_resample(engine, text, name, end):
    moving, fixed = stored(f"moving{end}"), stored(f"fixed{end}")
    result = warpcli.apply(moving, [text.format(STORED, end)], reference=fixed, fill=np.nan, **engine)
    assert_as_niftyreg(result, f"by_{name}{end}")


@pytest.mark.parametrize("end", ["", "2d"])
@pytest.mark.parametrize("kind", ["def", "disp"])
def test_a_dense_field_applies_as_in_reg_resample_on_its_own_grid(engine, kind, end):
    result = warpcli.apply(stored(f"moving{end}"), [STORED / f"{kind}{end}.nii.gz"], fill=np.nan, **engine)
    assert_as_niftyreg(result, f"by_cpp{end}")
    assert_close(result.affine[:2], stored(f"fixed{end}").affine[:2])


def test_the_matrices_in_a_control_grids_extensions_count(engine):
    result = warpcli.apply(MOVING, [STORED / "cpp_matrices.nii.gz"], reference=FIXED, fill=np.nan, **engine)
    assert_as_niftyreg(result, "by_cpp_matrices")


def test_a_control_grid_is_never_the_outputs_grid():
    assert warpcli.apply(MOVING, [STORED / "cpp.nii.gz"]).data.shape == stored("moving").shape


@pytest.mark.parametrize(("kind", "answer"), [("cpp", "cpp"), ("def", "def"), ("disp", "def")])
def test_past_its_edge_a_field_goes_on_as_in_reg_transform(engine, kind, answer):
    affine = np.diag([100.0, 100, 100, 1])
    affine[:3, 3] = -100
    # Each frame holds one coordinate, so the result is the position that was read.
    ramps = nifti(world_points((3, 3, 3), affine), affine)
    result = warpcli.apply(ramps, [STORED / f"{kind}.nii.gz"], reference=stored("wide"), **engine)
    assert_close(result.data, stored(f"wide_{answer}").get_fdata()[:, :, :, 0], 2e-3)


@pytest.mark.parametrize(("kind", "words"), [(5, "number of steps"), (6, "linear"), (2.5, "unknown")])
def test_other_kinds_are_refused_by_name(tmp_path, kind, words):
    with pytest.raises(InputError, match=words):
        warpcli.apply(MOVING, [with_header(tmp_path, "cpp", intent_p1=kind)])


@pytest.mark.parametrize(
    ("name", "end"), [("velocity_affine", ""), ("flow_affine", ""), ("velocity2d", "2d")]
)
def test_what_reg_f3d_vel_writes_applies_as_in_reg_resample(engine, name, end):
    moving, fixed = stored(f"moving{end}"), stored(f"fixed{end}")
    result = warpcli.apply(moving, [STORED / f"{name}.nii.gz"], reference=fixed, fill=np.nan, **engine)
    assert_as_niftyreg(result, f"by_{name}")


@pytest.mark.parametrize(
    ("name", "plain", "kind", "steps"),
    [("knots", "cpp", 5, 4), ("positions", "def", 3, -5), ("moves", "disp", 4, 6)],
)
def test_each_kind_of_velocity_is_integrated_in_the_steps_that_it_states(tmp_path, name, plain, kind, steps):
    marked = with_header(tmp_path, plain, intent_p1=kind, intent_p2=steps)
    assert_as_niftyreg(warpcli.apply(MOVING, marked, reference=FIXED, fill=np.nan), f"by_velocity_{name}")


@pytest.mark.parametrize(("name", "atol"), [("cpp", 0.05), ("velocity_affine", 1e-2)])
def test_points_go_back_through_an_inverted_velocity(rng, tmp_path, name, atol):
    path = with_header(tmp_path, name, intent_p1=5, intent_p2=6)
    there, points = f"{path},target={FIXED}", rng.uniform(-2, 2, (20, 3))
    moved = warpcli.points(points, there).data
    assert np.abs(moved - points).max() > atol
    assert_close(warpcli.points(moved, f"{there},invert").data, points, atol)


def test_a_velocity_grid_needs_a_target_to_be_integrated_on():
    with pytest.raises(InputError, match="grid of its target"):
        warpcli.points(np.zeros((1, 3)), STORED / "velocity_affine.nii.gz")


@pytest.mark.parametrize(
    ("marks", "words"), [({"intent_name": "Mapping"}, "it is spm"), ({"intent_code": 0}, "NREG_TRANS")]
)
def test_a_field_without_niftyregs_mark_is_refused(tmp_path, marks, words):
    with pytest.raises(InputError, match=words):
        warpcli.apply(MOVING, [f"niftyreg:{with_header(tmp_path, 'def', **marks)}"])


@pytest.mark.parametrize(
    ("rows", "words"),
    [("1,0,0,0;0,1,0,0;0,0,0,0;0,0,0,1", "singular"), ("1,0,0,0;0,1,0,0;0,0,1,0", "shape 3x4")],
)
def test_a_matrix_that_reg_aladin_would_not_write_is_refused(rows, words):
    with pytest.raises(InputError, match=words):
        warpcli.apply(MOVING, [f"niftyreg:{rows}"])


def test_a_matrix_that_leaves_the_plane_is_refused_in_2d():
    with pytest.raises(InputError, match="dimensions differ"):
        warpcli.apply(stored("moving2d"), [f"niftyreg:{STORED / 'affine.txt'}"])


def test_an_image_in_microns_is_refused_since_niftyreg_ignores_the_unit(tmp_path):
    with pytest.raises(InputError, match="microns"):
        warpcli.apply(with_header(tmp_path, "moving", xyzt_units=3), [STORED / "def.nii.gz"])


def test_stacked_matrices_serve_a_frame_each(rng, tmp_path):
    moving, matrices = stored("moving"), [random_matrix(rng) for _ in range(3)]
    np.savetxt(tmp_path / "motion.txt", np.concatenate(matrices))
    series = nifti(np.stack([moving.get_fdata()] * 3, -1), moving.affine)
    points = world_points(moving.shape, moving.affine)
    expected = np.stack([volume_at(moving, move(matrix, points)) for matrix in matrices], -1)
    assert_close(warpcli.apply(series, [f"niftyreg:{tmp_path / 'motion.txt'}"]).data, expected, 2e-3)


def test_a_matrix_is_written_as_reg_aladin_would(tmp_path):
    matrix = np.loadtxt(STORED / "affine.txt")
    warpcli.convert(tmp_path / "out.txt", [warpcli.Transform("world", np.linalg.inv(matrix))], to="niftyreg")
    assert_close(np.loadtxt(tmp_path / "out.txt"), matrix, 1e-12)


@pytest.mark.parametrize("end", ["", "2d"])
def test_a_field_is_written_as_reg_transform_writes_it(tmp_path, end):
    path, expected = tmp_path / "out.nii.gz", stored(f"def{end}")
    warpcli.convert(path, [STORED / f"cpp{end}.nii.gz"], to="niftyreg", target=STORED / f"fixed{end}.nii.gz")
    written = nib.load(path)
    assert_close(written.get_fdata(), expected.get_fdata())
    assert_close(written.affine, expected.affine)
    for key in ("intent_code", "intent_name", "intent_p1"):
        assert written.header[key] == expected.header[key]


def test_a_matrix_for_each_frame_is_not_written(rng, tmp_path):
    motion = warpcli.Transform("world", np.array([random_matrix(rng), random_matrix(rng)]))
    with pytest.raises(InputError, match="2 matrices"):
        warpcli.convert(tmp_path / "out.txt", [motion], to="niftyreg")
