"""`points`, and the tables that it reads and writes."""

import csv
import json

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import assert_close, move, nifti, random_matrix, random_volume, saved, smooth_field
from PIL import Image

import warpcli
from warpcli import InputError, Transform, WarpWarning

LPS = np.array([-1, -1, 1])


def itk_affine(rng, path, ndim=3):
    matrix = random_matrix(rng, ndim)
    transform = sitk.AffineTransform(matrix[:-1, :-1].ravel(), matrix[:-1, -1], rng.uniform(-3, 3, ndim))
    sitk.WriteTransform(transform, str(path))
    return transform


def itk_field(rng, path, like):
    """Write a smooth field on the grid of the file `like`."""
    image = sitk.ReadImage(str(like))
    field = sitk.GetImageFromArray(smooth_field(rng, image.GetSize()[::-1]).astype(float), isVector=True)
    field.CopyInformation(image)
    sitk.WriteImage(field, str(path))
    return sitk.DisplacementFieldTransform(field)


def through(transform, points):
    return np.array([transform.TransformPoint(point) for point in np.asarray(points, float).tolist()])


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture
def shift_table(cli, tmp_path):
    """Move a table by (3, -2) on the command line; return the run, and the rows if any were written."""

    def run(content):
        source, output = tmp_path / "in.csv", tmp_path / "out.csv"
        source.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = cli("points", source, output, "-t", "translate:3,-2")
        return done, rows_of(output) if output.exists() else None

    return run


@pytest.mark.parametrize("lps", [False, True])
def test_points_go_against_itks_own_map(engine, rng, tmp_path, lps):
    fixed = random_volume(rng, (14, 15, 16))
    linear = itk_affine(rng, tmp_path / "affine.mat")
    field = itk_field(rng, tmp_path / "warp.nii", saved(fixed, tmp_path / "fixed.nii"))
    signs = 1 if lps else LPS
    in_fixed = move(fixed.affine, rng.uniform(2, 11, (40, 3))) * LPS
    in_moving = through(linear, through(field, in_fixed))

    there = [tmp_path / "affine.mat", tmp_path / "warp.nii"]
    back = [Transform(None, path, invert=True) for path in there[::-1]]
    assert_close(warpcli.points(in_moving * signs, there, lps=lps, **engine).data, in_fixed * signs, 0.02)
    assert_close(warpcli.points(in_fixed * signs, back, lps=lps, **engine).data, in_moving * signs)


def test_the_sample_landmarks_reach_the_template(cli, sample_data, tmp_path):
    subject = sample_data / "subjects/sub-01"
    chain = ["-t", subject / "0GenericAffine.mat", "-t", subject / "1Warp.nii.gz"]
    done = cli("points", sample_data / "landmarks.csv", tmp_path / "out.csv", *chain, "--json")
    ball = next(row for row in rows_of(tmp_path / "out.csv") if row[0] == "ball")
    assert_close(np.array(ball[1:], float), np.array([33, -2, 20]), 0.1)
    details = json.loads(done.stdout)
    assert (details["points"], details["lost"], details["output_units"]) == (6, 0, "RAS mm")


@pytest.mark.parametrize("handedness", [1, -1])
def test_voxels_are_read_on_the_source_and_written_on_the_target(engine, rng, handedness):
    source, target, matrix = random_volume(rng, handedness=handedness), random_volume(rng), random_matrix(rng)
    voxels = rng.uniform(0, 8, (5, 3))
    moved = warpcli.points(
        voxels, Transform("world", matrix), source=source, target=target, voxel=True, **engine
    )
    assert_close(moved.data, move(np.linalg.inv(target.affine) @ matrix @ source.affine, voxels))


@pytest.mark.parametrize(
    "transform", ["rotate:90", "flip:x", "translate:2,-1", "theta:0,1,0;-1,0,0", "pixel:0,1,1;1,0,-1"]
)
def test_a_point_lands_where_apply_puts_its_pixel(engine, transform):
    picture = np.zeros((9, 9), np.float32)
    picture[2, 5] = 1
    landed = np.argwhere(warpcli.apply(picture, transform, **engine).data > 0.5)[:, ::-1]
    assert_close(warpcli.points([[5, 2]], transform, source=picture, **engine).data, landed)


def test_aligned_corners_change_what_theta_means():
    def shifted(**options):
        return warpcli.points([[4, 1]], "theta:1,0,0.5;0,1,0", source=np.zeros((3, 8)), **options).data

    assert_close(shifted(), np.array([[4 - 8 / 4, 1]]))
    assert_close(shifted(align_corners=True), np.array([[4 - 7 / 4, 1]]))


def test_a_forward_flow_carries_points_even_where_it_folds(engine, rng):
    flow = rng.uniform(-4, 4, (6, 7, 2))
    forward = Transform("pixel", flow, invert=True)
    moved = warpcli.points([[5, 2]], forward, source=np.zeros((6, 7)), **engine)
    assert_close(moved.data[0], (5, 2) + flow[2, 5])
    assert not moved.warnings


def test_itk_moves_a_pictures_points_in_the_spacing_of_its_dpi(rng, tmp_path):
    Image.new("L", (8, 6)).save(tmp_path / "scan.jpg", dpi=(127, 127))
    linear, pixels = itk_affine(rng, tmp_path / "affine.tfm", 2), rng.uniform(0, 6, (4, 2))
    moved = warpcli.points(pixels, tmp_path / "affine.tfm", source=tmp_path / "scan.jpg")
    assert_close(moved.data, through(linear.GetInverse(), pixels * 0.2) / 0.2)


def test_a_2d_nifti_has_its_points_in_ras(rng, tmp_path):
    image = nifti(np.zeros((5, 6), np.float32), np.diag([2.0, 3, 1, 1]))
    linear, ras = itk_affine(rng, tmp_path / "affine.tfm", 2), rng.uniform(0, 6, (4, 2))
    moved = warpcli.points(ras, tmp_path / "affine.tfm", source=image)
    assert_close(moved.data, -through(linear.GetInverse(), -ras))


@pytest.mark.parametrize("name", ["affine.tfm", "warp.nii"])
def test_a_2d_itk_transform_needs_an_image_or_lps(rng, tmp_path, name):
    sitk.WriteImage(sitk.Image(12, 11, sitk.sitkUInt8), str(tmp_path / "fixed.nii"))
    path, given = tmp_path / name, rng.uniform(1, 9, (4, 2))
    pull = itk_field(rng, path, tmp_path / "fixed.nii") if name == "warp.nii" else itk_affine(rng, path, 2)
    back = Transform(None, path, invert=True)
    assert_close(warpcli.points(given, back, lps=True).data, through(pull, given))
    with pytest.raises(InputError, match=r"--source.*--lps"):
        warpcli.points(given, back)


@pytest.mark.parametrize(
    ("given", "transforms", "options", "expected"),
    [
        ([1, 2], ["translate:3,-2"], {}, [4, 0]),
        ([1, 2, 3], ["translate:3,-2,1"], {}, [4, 0, 4]),
        ([1, 2, 3], ["translate:3,-2,1"], {"lps": True}, [-2, 4, 4]),
        ([1, 2], ["pixel:2,0,1;0,3,0;1,0,1", "translate:1,1"], {}, [2.5, 4]),
        ([1, 2, 0], ["pixel:2,0,1;0,3,0"], {}, [3, 6, 0]),
        ([1, 2, 3], ["pixel:2,0,0,1;0,3,0,0;0,0,1,5"], {"voxel": True}, [3, 6, 8]),
    ],
)
def test_what_is_the_same_on_every_image_needs_none(given, transforms, options, expected):
    assert_close(warpcli.points([given], transforms, **options).data, np.array([expected]))


@pytest.mark.parametrize(
    ("given", "transform", "options", "words"),
    [
        ([1, 2], "rotate:30", {}, "--source"),
        ([1, 2, 3], "scale:2", {}, "--source"),
        ([1, 2], "theta:1,0,0;0,1,0", {}, "--source"),
        ([1, 2], Transform("pixel", np.zeros((5, 6, 2))), {}, "--source"),
        ([1, 2], "translate:1,2", {"lps": True}, "--source"),
        ([1, 2, 3], "translate:1,2,3", {"voxel": True}, "--source"),
        ([1, 2, 3], "pixel:2,0,0,1;0,3,0,0;0,0,1,5", {}, "--source"),
        ([1, 2, 3], Transform("world", np.eye(4)), {"target": np.zeros((5, 5, 5))}, "--source"),
        ([1, 2, 3], "translate:1,2,3", {"lps": True, "voxel": True}, "different units"),
        ([1, 2], "translate:1,2", {"source": nib.Nifti1Image(np.zeros((2, 2, 2)), np.eye(4))}, "named z"),
        ([1, 2, 3], "translate:1,2", {"source": np.zeros((4, 4))}, "is 2D"),
        ([1, 2, 3], Transform("world", np.stack([np.eye(4)] * 5)), {}, "one for each frame"),
        ([1, 2, 3, 4], "translate:1,2", {}, r"shape \(1, 4\)"),
    ],
)
def test_what_would_take_a_guess_is_refused(given, transform, options, words):
    with pytest.raises(InputError, match=words):
        warpcli.points([given], transform, **options)


def test_a_point_on_the_horizon_is_nan_and_counted(engine):
    with pytest.warns(WarpWarning, match="1 of 2 points landed nowhere.*row 1"):
        moved = warpcli.points([[1, 2], [-1, 2]], "pixel:1,0,0;0,1,0;1,0,1", **engine)
    assert_close(moved.data, np.array([[0.5, 1], [np.nan, np.nan]]))
    assert moved.details["lost"] == 1


@pytest.mark.parametrize(
    ("outside", "far"), [("identity", [50, 2]), ("edge", [49, 1]), ("fill", [np.nan] * 2)]
)
@pytest.mark.filterwarnings("ignore:1 of 2 points landed nowhere")
def test_beyond_a_field_points_follow_its_outside_rule(engine, outside, far):
    field = Transform("pixel", np.ones((6, 7, 2)), outside=outside)
    moved = warpcli.points([[3, 3], [50, 2]], field, source=np.zeros((6, 7)), **engine)
    assert_close(moved.data, np.array([[2, 2], far]), 1e-3)


def test_many_points_keep_their_order(engine, rng):
    given, matrix = rng.uniform(-99, 99, (40_000, 3)), random_matrix(rng)
    moved = warpcli.points(given, Transform("world", matrix), threads=2, **engine)
    assert_close(moved.data, move(matrix, given), 1e-9)


@pytest.mark.parametrize(
    "content",
    [
        "x,y,id\n1.5,2,007\n",
        "\ufeffx,y,id\r\n1.5,2,007\r\n\r\n,,\r\n",
        "\n\nx,y,id\r1.5,2,007",
        "x;y;id\n1,5;2;007\n",
        "x;y;id\n1.5;2;007\n",
        "x\ty\tid\n15e-1\t+2\t007\n",
        '"x","y","id"\n"1.5","2","007"\n',
        "x, y, id\n1.5 , 2, 007\n",
        "x,y,id\n1.5,2,007,\n",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(shift_table, content):
    assert shift_table(content)[1] == [["x", "y", "id"], ["4.5", "0", "007"]]


def test_other_cells_and_the_order_of_columns_are_kept(shift_table):
    _, rows = shift_table(',Y,note,X\nNA,\u22121,"a, ""b""\nGröße",1\n1e3,0, 0.10 ,0\n')
    assert rows == [["", "Y", "note", "X"], ["NA", "-3", 'a, "b"\nGröße', "4"], ["1e3", "-2", " 0.10 ", "3"]]


def test_a_row_with_no_position_stays_in_its_place(shift_table):
    done, rows = shift_table("id,x,y\na,1,2\n\nb,,\nc,NA,1\nd,nan,nan\n")
    assert rows[1:] == [["a", "4", "0"], *([name, "nan", "nan"] for name in "bcd")]
    assert "3 of 4 points had no position" in done.stderr
    assert "line 4" in done.stderr


def test_a_table_with_no_rows_gives_its_header(shift_table):
    assert shift_table("x,y,id\n")[1] == [["x", "y", "id"]]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("1,2\n3,4\n", "no column named x"),
        ("My landmarks\nx,y\n1,2\n", "line 2 has 2 cells"),
        ("x,y,X\n1,2,3\n", "2 columns named x"),
        ("x,y\n1,5,2,25\n", "line 2 has 4 cells"),
        ("id,x,y,score\n1,2,3\n", "line 2 has 3 cells"),
        ('x,y,note\n1,2,"a\nb"\n\n3,4 mm,c\n5,6,d\n', "line 5: y is '4 mm'"),
        ('x,y\n"1,234",2\n', "line 2: x is '1,234'"),
        ("x;y\n1,5;2\n3;1.234\n", "line 3: y is '1.234'"),
        ("x,y\n1_0,2\n", "line 2: x is '1_0'"),
        ('x,y,note\n1,2,"open\n3,4,b\n', "line 2 cannot be read"),
        ("x,y\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_table_is_refused_at_its_line(shift_table, content, words):
    done, rows = shift_table(content)
    assert (done.exit_code, rows) == (2, None)
    assert "in.csv" in done.stderr
    assert words in done.stderr


def test_a_damaged_table_gives_points_or_a_refusal(rng, tmp_path, cli):
    valid = np.frombuffer(b'name,x,y\n"a, b",1.5,2\nc,-3,4e1\n', np.uint8)
    for _ in range(150):
        damaged = valid.copy()
        damaged[rng.integers(len(valid), size=2)] = rng.choice(list(b',;"\n\r\t .-e9x\0\xff'), 2)
        (tmp_path / "in.csv").write_bytes(damaged.tobytes())
        done = cli("points", tmp_path / "in.csv", tmp_path / "out.csv", "-t", "translate:1,2", "--overwrite")
        assert done.exit_code == 0 or (done.exit_code == 2 and "in.csv" in done.stderr)


def test_arrays_and_tables_convert_both_ways(tmp_path):
    np.save(tmp_path / "in.npy", np.array([[1, 2, 3]], ">i2"))
    warpcli.points(tmp_path / "in.npy", "translate:0.5,0,1", tmp_path / "mid.CSV")
    assert rows_of(tmp_path / "mid.CSV") == [["x", "y", "z"], ["1.5", "2", "4"]]
    warpcli.points(tmp_path / "mid.CSV", "translate:1,0,0", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == [[2.5, 2, 4]]


def test_columns_that_an_array_cannot_hold_draw_a_warning(sample_data, tmp_path):
    with pytest.warns(WarpWarning, match="only the positions"):
        warpcli.points(sample_data / "landmarks.csv", "translate:1,2,3", tmp_path / "out.npy")


def test_a_torch_tensor_with_gradients_is_moved():
    import torch

    given = torch.ones(1, 2, requires_grad=True)
    assert warpcli.points(given, "translate:1,2").data.tolist() == [[2, 3]]


def test_nothing_is_written_by_a_dry_run_or_over_a_file(cli, sample_data, tmp_path):
    landmarks, output = sample_data / "landmarks.csv", tmp_path / "out.csv"
    assert (
        "input units: LPS mm"
        in cli("points", landmarks, output, "-t", "translate:1,2", "--lps", "--dry-run").stdout
    )
    assert ".csv or .npy" in cli("points", landmarks, tmp_path / "out.xlsx").stderr
    assert not list(tmp_path.iterdir())
    output.write_text("mine")
    assert "--overwrite" in cli("points", landmarks, output).stderr
    assert output.read_text() == "mine"
