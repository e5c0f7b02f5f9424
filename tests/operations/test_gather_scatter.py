"""`sample`, `scatter`, `splat` and `upsample-voxels`."""

import csv
import itertools

import nibabel as nib
import numpy as np
import pytest
import tifffile
from helpers import (
    assert_close,
    assert_same,
    indices,
    move,
    nifti,
    noise,
    random_affine,
    random_matrix,
    random_volume,
    saved,
    scipy_at,
    smooth_field,
    volume_at,
)
from PIL import Image

import warpcli
from warpcli import Transform

pytestmark = pytest.mark.filterwarnings("ignore:.*lie outside:warpcli.WarpWarning")
MODES = {"zeros": "grid-constant", "border": "nearest", "reflect": "mirror", "periodic": "grid-wrap"}


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("padding", MODES)
@pytest.mark.parametrize(("interp", "order"), [("nearest", 0), ("linear", 1), ("bspline", 3)])
def test_sampling_is_scipys(engine, rng, interp, order, padding):
    volume, points = noise(rng, (7, 8, 9)), rng.uniform(-2, 10, (300, 3))
    found = warpcli.sample(volume, points, interp=interp, padding=padding, **engine).data
    assert_close(found, scipy_at(volume, points[:, ::-1], order, MODES[padding]))


def test_with_a_chain_the_points_lie_on_the_warped_image(engine, rng):
    volume, reference, matrix = random_volume(rng), random_volume(rng), random_matrix(rng)
    voxels, link = rng.uniform(0, 8, (50, 3)), Transform("world", matrix)
    expected = volume_at(volume, move(np.linalg.inv(matrix) @ reference.affine, voxels))
    assert_close(warpcli.sample(volume, move(reference.affine, voxels), link, **engine).data, expected)
    assert_close(warpcli.sample(volume, voxels, link, reference=reference, voxel=True).data, expected)


def test_each_frame_is_read_through_its_own_matrix(engine, rng):
    series = nifti(noise(rng, (9, 9, 9, 3)), random_affine(rng, (9, 9, 9)))
    motion, points = np.array([random_matrix(rng) for _ in range(3)]), rng.uniform(-5, 5, (20, 3))
    expected = [
        scipy_at(series.dataobj[..., n], move(np.linalg.inv(motion[n] @ series.affine), points))
        for n in range(3)
    ]
    found = warpcli.sample(series, points, Transform("world", motion), **engine).data
    assert_close(found, np.transpose(expected))


def test_a_table_keeps_its_cells_and_gains_labels_with_every_digit(cli, tmp_path):
    np.save(tmp_path / "labels.npy", np.array([[2**60 + 1, 2**60 + 3]]))
    (tmp_path / "in.csv").write_text(
        "\ufeffID;Y;X\r\n007;0;0,9\r\n\r\nNA;0;0\r\nfar;0;5\r\n", encoding="utf-8"
    )
    done = cli("sample", tmp_path / "labels.npy", tmp_path / "in.csv", tmp_path / "out.csv", "-i", "nearest")
    assert "1 of 3 points lie outside" in done.stderr
    assert "line 5" in done.stderr
    assert [[row[0], row[3]] for row in rows_of(tmp_path / "out.csv")] == [
        ["ID", "value"],
        ["007", str(2**60 + 3)],
        ["NA", str(2**60 + 1)],
        ["far", "0"],
    ]


def test_decimal_commas_are_written_as_points_so_that_the_table_reads_again(tmp_path):
    (tmp_path / "in.csv").write_text("x;y;note\n0,5;0;a,b\n")
    warpcli.sample(np.array([[0.0, 4.0]]), tmp_path / "in.csv", output=tmp_path / "out.csv")
    assert rows_of(tmp_path / "out.csv")[1] == ["0.5", "0", "a,b", "2.0"]


def test_a_column_is_never_overwritten(tmp_path):
    (tmp_path / "in.csv").write_text("x,y,value\n1,0,7\n")
    with pytest.raises(warpcli.InputError, match="--column"):
        warpcli.sample(np.eye(2), tmp_path / "in.csv", output=tmp_path / "out.csv")
    warpcli.sample(np.eye(2), tmp_path / "in.csv", output=tmp_path / "out.csv", column="t1")
    assert rows_of(tmp_path / "out.csv") == [["x", "y", "value", "t1"], ["1", "0", "7", "0.0"]]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("reduce", ["add", "mean", "replace"])
def test_scattering_is_a_plain_loop(engine, rng, reduce, threads):
    points, values = rng.integers(-2, 16, (40_000, 2)) / 2, rng.normal(size=(40_000, 2))
    points[:3, 0] = np.nan, np.inf, 1e30
    cells = {}
    for (x, y), value in zip(np.floor(points + 0.5), values, strict=True):
        if 0 <= x < 12 and 0 <= y < 6:
            cells.setdefault((int(y), int(x)), []).append(value)
    expected = np.full((6, 12, 2), -1, np.float32)
    for cell, held in cells.items():
        expected[cell] = {"add": np.sum(held, 0), "mean": np.mean(held, 0), "replace": held[-1]}[reduce]
    options = {"reference": np.zeros((6, 12)), "reduce": reduce, "fill": -1, "threads": threads}
    result = warpcli.scatter(points, values=values, **options, **engine)
    assert_close(result.data, expected, 0 if reduce == "replace" else 1e-5)
    assert result.details["dropped"] == len(points) - sum(map(len, cells.values()))


def test_sampling_a_series_and_scattering_it_back_restores_it(rng, tmp_path):
    series = nifti(noise(rng, (3, 4, 5, 2)), random_affine(rng, (3, 4, 5)))
    points = move(series.affine, indices((3, 4, 5))).reshape(-1, 3)
    warpcli.sample(series, points, output=tmp_path / "values.csv", interp="nearest")
    warpcli.scatter(tmp_path / "values.csv", tmp_path / "back.nii", reference=series)
    assert_same(np.asarray(nib.load(tmp_path / "back.nii").dataobj), series.dataobj)
    assert_same(
        warpcli.scatter(tmp_path / "values.csv", reference=series, onto=True).data, series.dataobj * 2
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,value\n1,2\n", "no column named y"),
        ("x,y,value\n1,1,2\n1,1,high\n", "line 3"),
        ("x,y,value_0,value_2\n1,1,2,3\n", "no column named value_1"),
        ("x,y,value,value_0\n1,1,2,3\n", "both a column value and"),
    ],
)
def test_a_bad_table_is_refused(cli, tmp_path, text, words):
    np.save(tmp_path / "grid.npy", np.zeros((3, 3)))
    (tmp_path / "in.csv").write_text(text)
    done = cli("scatter", tmp_path / "in.csv", tmp_path / "out.npy", "-r", tmp_path / "grid.npy")
    assert (done.exit_code, words in done.stderr, (tmp_path / "out.npy").exists()) == (2, True, False)


@pytest.mark.parametrize("seed", range(6))
def test_splat_is_the_adjoint_of_sampling(engine, tmp_path, seed):
    rng = np.random.default_rng(seed)
    x, y = random_volume(rng, (8, 9, 7)), random_volume(rng, (10, 7, 9))
    # Strong enough to fold.
    field = saved(nifti(smooth_field(rng, y.shape, 8), y.affine), tmp_path / "field.nii")
    matrix = random_matrix(rng)
    pulled = warpcli.apply(x, [Transform("world", matrix), f"world:{field}"], reference=y, **engine)
    back = [f"world:{field},invert", Transform("world", matrix, invert=True)]
    pushed = warpcli.splat(y, back, reference=x, reduce="add", threads=1 + seed % 3, **engine)
    assert (pulled.data * y.get_fdata()).sum() == pytest.approx((x.get_fdata() * pushed.data).sum(), 1e-5)
    assert "inversion" not in pushed.details


def test_adding_keeps_the_total_of_each_frame(engine, rng):
    series = nifti(noise(rng, (40, 40, 40, 2)), random_affine(rng, (40, 40, 40)))
    pushed = warpcli.splat(series, ["rotate:10,20,30", "scale:0.4"], reduce="add", **engine).data
    np.testing.assert_allclose(pushed.sum((0, 1, 2), float), series.get_fdata().sum((0, 1, 2)), 1e-6)


def test_a_forward_flow_moves_pixels_and_leaves_holes(engine, tmp_path):
    picture, flow = np.array([[10, 20, 40, 80]], np.uint8), np.zeros((1, 4, 2), np.float32)
    flow[0, 0, 0] = 2
    link = Transform("pixel", flow, invert=True)
    result = warpcli.splat(picture, link, fill=9, coverage=tmp_path / "mask.npy", **engine)
    assert_same(result.data, np.array([[9, 20, 25, 80]], np.uint8))
    assert_same(np.load(tmp_path / "mask.npy"), np.array([[0, 1, 1, 1]], np.uint8))


def test_a_nan_is_pushed_only_to_where_it_lands(engine):
    picture = np.array([[1, np.nan, 3, 4]], np.float32)
    pushed = warpcli.splat(picture, "translate:1,0", **engine).data
    assert_same(pushed, np.array([[0, 1, np.nan, 3]], np.float32))


def children_of(rows, stride, kernel, size):
    offsets = [range(-((k - 1) // 2), k // 2 + 1) for k in kernel]
    return sorted(
        {
            (
                batch,
                *(
                    min(max(p * s + o, 0), n - 1)
                    for p, s, o, n in zip(voxel, stride, offset, size, strict=True)
                ),
            )
            for batch, *voxel in rows.tolist()
            for offset in itertools.product(*offsets)
        }
    )


@pytest.mark.parametrize(
    ("stride", "kernel", "size"),
    [
        ((2, 2, 2), (2, 2, 2), (12, 12, 12)),
        ((3, 1, 2), (4, 3, 1), (9, 5, 30)),
        ((9999,) * 3, (3,) * 3, (2_000_000,) * 3),
    ],
)
def test_upsampling_is_every_child_once_in_order(engine, rng, stride, kernel, size):
    rows = rng.integers(-1, 7, (60, 4), dtype=np.int32) * np.int32([1000, 1, 1, 1])
    found = warpcli.upsample_voxels(rows, stride=stride, kernel_size=kernel, range=size, **engine).data
    assert_same(found, np.array(children_of(rows, stride, kernel, size), np.int32))


def test_voxels_are_found_by_their_columns_names(tmp_path):
    (tmp_path / "in.csv").write_text("Z;y;x;Batch\n49999;0;1;2\n")
    warpcli.upsample_voxels(tmp_path / "in.csv", tmp_path / "out.csv", kernel_size=1, range=100_000)
    assert rows_of(tmp_path / "out.csv") == [["batch", "x", "y", "z"], ["2", "2", "0", "99998"]]


def test_no_points_give_an_empty_result(engine):
    assert warpcli.upsample_voxels(np.empty((0, 4), int), range=4, **engine).data.shape == (0, 4)
    assert warpcli.sample(np.eye(3), np.empty((0, 2)), **engine).data.shape == (0,)
    assert not warpcli.scatter(np.empty((0, 2)), reference=np.eye(3), reduce="replace", **engine).data.any()


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (np.array([[0, 0.5, 0, 0]]), "row 0"),
        (np.array([[0, 100, 0, 0]], np.int8), "int8"),
        (np.array([[0, 2000, 0, 0]], np.float16), "float16"),
        (np.eye(3), "shape"),
    ],
)
def test_voxels_that_cannot_be_kept_exactly_are_refused(rows, words):
    with pytest.raises(warpcli.InputError, match=words):
        warpcli.upsample_voxels(rows, range=9000)


def test_an_empty_last_column_is_not_said_to_be_lost(tmp_path):
    (tmp_path / "in.csv").write_text("batch,x,y,z,\n0,1,1,1,\n")
    assert not warpcli.upsample_voxels(tmp_path / "in.csv", range=4).warnings


def test_an_empty_z_column_is_no_obstacle_in_2d(tmp_path):
    (tmp_path / "in.csv").write_text("x,y,z\n2,0,\n")
    image = nifti(np.float32([[1, 2], [3, 4]]), np.diag([2.0, 2, 2, 1]))
    assert warpcli.sample(image, tmp_path / "in.csv").data.tolist() == [3]
    assert warpcli.scatter(tmp_path / "in.csv", reference=image).data.tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize(("interp", "channels"), [("linear", 4), ("bspline", 3)])
def test_whole_indices_are_a_plain_gather(engine, rng, tmp_path, interp, channels):
    picture = rng.integers(1, 256, (4, 5, channels), np.uint8)
    picture[1, 2, -1] = 0
    Image.fromarray(picture).save(tmp_path / "in.png")
    points = np.argwhere(np.ones((4, 5)))[:, ::-1]
    found = warpcli.sample(tmp_path / "in.png", points, interp=interp, **engine).data
    assert found.tolist() == picture.reshape(-1, channels).tolist()


def test_only_a_csv_needs_new_names_for_the_values(tmp_path):
    with pytest.raises(warpcli.InputError, match="--column"):
        warpcli.sample(np.eye(2), [[1, 1]], output=tmp_path / "out.csv", column="X")
    (tmp_path / "in.csv").write_text("x,y,value\n0,0,7\n")
    with pytest.warns(warpcli.WarpWarning, match="other columns"):
        warpcli.sample(np.eye(2), tmp_path / "in.csv", output=tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == [[0, 0, 1]]


def test_modulate_is_never_ignored():
    with pytest.raises(warpcli.InputError, match="modulate"):
        warpcli.sample(np.eye(2), [[1, 1]], "scale:2,modulate")
    with pytest.raises(warpcli.InputError, match="modulate"):
        warpcli.splat(np.eye(2), "scale:2,modulate")


def test_a_grid_too_large_to_sum_on_is_refused_before_it_is_made():
    with pytest.raises(warpcli.InputError, match="smaller grid"):
        warpcli.splat(np.ones((2, 2, 2)), "scale:2", shape=(30_000,) * 3, dry_run=True)


def test_a_missing_value_is_named(tmp_path):
    (tmp_path / "in.csv").write_text("x,y,value\n0,0,5\n0,0,\n")
    with pytest.warns(warpcli.WarpWarning, match="missing value.*line 3"):
        assert np.isnan(warpcli.scatter(tmp_path / "in.csv", reference=np.eye(2)).data[0, 0])


def test_scattering_keeps_the_size_of_the_references_cells(tmp_path):
    Image.new("L", (5, 4)).save(tmp_path / "scan.tif", dpi=(300, 300))
    warpcli.scatter([[1, 1]], tmp_path / "flat.tif", reference=tmp_path / "scan.tif")
    with Image.open(tmp_path / "flat.tif") as written:
        assert written.info["dpi"] == pytest.approx((300, 300))
    size = {"resolution": (2, 2), "metadata": {"axes": "ZYX", "spacing": 3, "unit": "um"}}
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((2, 5, 5), np.uint8), imagej=True, **size)
    warpcli.scatter([[1, 1, 1]], tmp_path / "deep.tif", reference=tmp_path / "stack.tif")
    with tifffile.TiffFile(tmp_path / "deep.tif") as written:
        assert (written.imagej_metadata["spacing"], written.imagej_metadata["unit"]) == (3, "um")


def test_scattering_into_a_png_names_a_way_out_that_exists(tmp_path):
    with pytest.raises(warpcli.InputError, match="float32 that scatter writes"):
        warpcli.scatter([[1, 1]], tmp_path / "out.png", reference=np.eye(2))


def test_all_four_are_pipeline_steps(cli, tmp_path):
    np.save(tmp_path / "image.npy", np.array([[1.0, 2.0, 3.0]]))
    (tmp_path / "points.csv").write_text("x,y\n2,0\n")
    (tmp_path / "voxels.csv").write_text("batch,x,y,z\n0,1,1,1\n")
    (tmp_path / "p.yaml").write_text("""
version: 1
steps:
  push: {command: splat, input: image.npy, transform: "translate:1,0", output: pushed.npy}
  read: {command: sample, input: pushed.npy, points: points.csv, output: values.csv}
  put: {command: scatter, input: values.csv, reference: image.npy, output: put.npy}
  grow: {command: upsample-voxels, input: voxels.csv, kernel-size: 1, range: 4, output: fine.npy}
""")
    assert cli("run", tmp_path / "p.yaml").exit_code == 0
    assert np.load(tmp_path / "put.npy").tolist() == [[0, 0, 2]]
    assert np.load(tmp_path / "fine.npy").tolist() == [[0, 2, 2, 2]]
