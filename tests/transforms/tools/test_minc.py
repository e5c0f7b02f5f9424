"""MINC's transform files, judged by where its `transformtags` put points (`stored/minc/make.py`)."""

import shutil

import numpy as np
import pytest
from helpers import STORED_FILES, assert_close, homogeneous, nifti, noise, volume_at, world_points

import warpcli
from warpcli import InputError

STORED = STORED_FILES / "minc"
POINTS = np.loadtxt(STORED / "points.txt")
LINEAR = (STORED / "linear.xfm").read_text()


# MINC inverts a grid only to about 0.05 mm.
@pytest.mark.parametrize(
    ("name", "atol"), [("linear", 1e-5), ("linear_then_grid", 1e-4), ("both_inverted", 0.06)]
)
def test_points_move_as_in_transformtags(name, atol, engine):
    moved = np.loadtxt(STORED / f"{name}.txt")
    assert_close(warpcli.points(POINTS, STORED / f"{name}.xfm", **engine).data, moved, atol)
    assert_close(warpcli.points(moved, f"minc:{STORED / name}.xfm,invert", **engine).data, POINTS, atol)


def test_an_image_goes_where_its_points_do(rng, engine):
    volume = nifti(noise(rng, (8, 9, 10)), homogeneous(np.eye(3), -4))
    matrix = np.array([[0.98, 0.1, 0], [-0.1, 1.05, 0.05], [0, 0.1, 0.9]])
    sources = (world_points(volume.shape, volume.affine) - (1, -2, 0.5)) @ np.linalg.inv(matrix).T
    result = warpcli.apply(volume, STORED / "linear.xfm", reference=volume, **engine)
    assert_close(result.data, volume_at(volume, sources))


def test_a_bare_grid_is_its_entry_and_moves_nothing_beyond_its_edge():
    after_matrix = np.loadtxt(STORED / "linear.txt")
    moved = warpcli.points([*after_matrix, (90, 0, 0)], STORED / "second_grid.mnc").data
    assert_close(moved, np.vstack([np.loadtxt(STORED / "linear_then_grid.txt"), (90, 0, 0)]))


def test_a_file_saved_on_windows_is_the_same(tmp_path):
    (tmp_path / "a.xfm").write_text(f"{LINEAR}\n\n", "utf-8-sig", newline="\r\n")
    assert_close(warpcli.points(POINTS, tmp_path / "a.xfm").data, np.loadtxt(STORED / "linear.txt"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("MNI Transform", "MNI Tag", "does not start"),
        ("0.5;", "0.", "does not end"),
        (" 0.5;", ";", "11 numbers"),
        ("= Linear;", "= Thin_Plate_Spline_Transform;", "Thin_Plate"),
        ("= Linear;", "= Linear; Invert_Flag = Yes;", "True or False"),
        ("= Linear;", "= Grid_Transform;", "does not belong"),
        ("0.5;", "0.5; Transform_Type = Linear;", "no Linear_Transform"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, old, new, words):
    (tmp_path / "a.xfm").write_text(LINEAR.replace(old, new))
    with pytest.raises(InputError, match=words):
        warpcli.points(POINTS, f"minc:{tmp_path / 'a.xfm'}")


def test_a_missing_grid_is_named(tmp_path):
    with pytest.raises(InputError, match=r"first_grid\.mnc does not exist"):
        warpcli.points(POINTS, shutil.copy(STORED / "linear_then_grid.xfm", tmp_path))
