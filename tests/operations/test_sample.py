"""`sample`: an image's values at points, against SciPy."""

import numpy as np
import pytest
from helpers import (
    assert_close,
    move,
    nifti,
    noise,
    random_affine,
    random_matrix,
    random_volume,
    rows_of,
    scipy_at,
    volume_at,
)
from PIL import Image

import warpcli
from warpcli import Transform

pytestmark = pytest.mark.filterwarnings("ignore:.*lie outside:warpcli.WarpWarning")
MODES = {"zeros": "grid-constant", "border": "nearest", "reflect": "mirror", "periodic": "grid-wrap"}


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


def test_no_points_give_an_empty_result(engine):
    assert warpcli.upsample_voxels(np.empty((0, 4), int), range=4, **engine).data.shape == (0, 4)
    assert warpcli.sample(np.eye(3), np.empty((0, 2)), **engine).data.shape == (0,)
    assert not warpcli.scatter(np.empty((0, 2)), reference=np.eye(3), reduce="replace", **engine).data.any()


def test_modulate_is_never_ignored():
    with pytest.raises(warpcli.InputError, match="modulate"):
        warpcli.sample(np.eye(2), [[1, 1]], "scale:2,modulate")
