"""`upsample-voxels`: the children of sparse voxels, against a plain loop."""

import itertools

import numpy as np
import pytest
from helpers import (
    assert_same,
    rows_of,
)

import warpcli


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
