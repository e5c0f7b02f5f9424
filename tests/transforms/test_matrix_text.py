"""Matrices as people type them and as other programs print them."""

import json
import re

import numpy as np
import pytest
import torch
from helpers import assert_close, indices, move, nifti, noise, random_matrix, random_volume, scipy_at

import warpcli
from warpcli import InputError

MATRIX = np.array([[1.25, -0.25, 1.5], [0.125, 0.75, -2]])
SPELLINGS = {
    "blanks": "1.25 -0.25 1.5\n0.125 0.75 -2\n",
    "commas": "1.25,-0.25,1.5\n0.125, 0.75, -2",
    "tabs": "1.25\t-0.25\t1.5\n0.125\t0.75\t-2\n",
    "excel": "\ufeff1.25,-0.25,1.5\r\n0.125,0.75,-2\r\n",
    "semicolons": "1.25 -0.25 1.5; 0.125 0.75 -2",
    "comments": "# 2 rows [of 3]\n\n  1.25 -0.25 1.5  # x; 1\n% row 2\n0.125 0.75 -2\n\n",
    "exponents": "125e-2 -.25 +1.5E+00\n.125 7.5e-1 -2.\n",
    "unicode-minus": "1.25 \u22120.25 1.5\n0.125 0.75 \u22122\n",
    "three-rows": "1.25 -0.25 1.5\n0.125 0.75 -2\n0 0 1\n",
    "matlab": "M = [1.25 -0.25 1.5; 0.125 0.75 -2];",
    "matlab-lines": "M = [\n  1.25, -0.25, 1.5;\n  0.125, 0.75, -2;\n];\n",
    "json": json.dumps(MATRIX.tolist()),
    "json-indented": json.dumps(MATRIX.tolist(), indent=2),
    "numpy-print": str(MATRIX),
    "numpy-repr": repr(MATRIX.astype(np.float32)),
    "numpy-wrapped": np.array2string(MATRIX, max_line_width=16),
    "torch": repr(torch.tensor(MATRIX)),
    "torch-batch": repr(torch.tensor(MATRIX[None], dtype=torch.float32, requires_grad=True) * 1),
}


def assert_applies_matrix(rng, transform):
    picture = noise(rng, (9, 12))
    positions = move(np.linalg.inv(np.vstack([MATRIX, (0, 0, 1)])), indices(picture.shape)[..., ::-1])
    assert_close(warpcli.apply(picture, [transform]).data, scipy_at(picture, positions[..., ::-1]))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_matrix_file_is_read_however_it_was_typed(rng, tmp_path, spelling):
    path = tmp_path / "matrix.txt"
    path.write_bytes(SPELLINGS[spelling].encode())
    assert_applies_matrix(rng, f"pixel:{path}")


@pytest.mark.parametrize(
    "text",
    [
        "1.25,-0.25,1.5;0.125,0.75,-2",
        "1.25 -0.25 1.5; 0.125 0.75 -2",
        "[[1.25, -0.25, 1.5], [0.125, 0.75, -2]]",
        "1.25,\u22120.25,1.5;0.125,0.75,\u22122",
        "0.75,0.125,-2;-0.25,1.25,1.5,order=zyx",
    ],
)
def test_a_matrix_may_be_typed_inline(rng, text):
    assert_applies_matrix(rng, f"pixel:{text}")


@pytest.mark.parametrize("name", ["matrix.csv", "matrix.json", "matrix.npy", "MATRIX.TXT", "a,b:c,invert"])
def test_a_matrix_file_may_have_any_usual_type_and_any_name(rng, tmp_path, name):
    path = tmp_path / name
    if path.suffix == ".npy":
        np.save(path, MATRIX)
    else:
        path.write_text(SPELLINGS["json" if path.suffix == ".json" else "commas"])
    assert_applies_matrix(rng, f"pixel:{path}")


@pytest.mark.parametrize("name", ["stacked.txt", "list.json", "array.npy"])
def test_a_file_of_several_matrices_moves_each_frame_by_its_own(rng, tmp_path, name):
    matrices = np.stack([random_matrix(rng) for _ in range(3)])
    np.savetxt(tmp_path / "stacked.txt", matrices.reshape(12, 4))
    (tmp_path / "list.json").write_text(json.dumps(matrices.tolist()))
    np.save(tmp_path / "array.npy", matrices)
    data = noise(rng, (6, 7, 8, 3))
    frames = [scipy_at(data[..., n], move(np.linalg.inv(matrices[n]), indices((6, 7, 8)))) for n in range(3)]
    result = warpcli.apply(nifti(data, np.eye(4)), [f"world:{tmp_path / name}"])
    assert_close(result.data, np.stack(frames, axis=-1))


@pytest.mark.parametrize(
    ("content", "clue"),
    [
        pytest.param(b"", "it is empty", id="empty"),
        pytest.param(b"# nothing but a comment\n", "holds no numbers", id="comment"),
        pytest.param(b"a,b,shift\n1,0,0\n0,1,0\n", "line 1|a,b,shift", id="title-row"),
        pytest.param(b"1 0 0\n0 one 0\n", "line 2|one", id="word"),
        pytest.param(b"1,5 0,0 0,0\n0,0 1,5 0,0\n", "decimal commas", id="decimal-commas"),
        pytest.param(b"1,5;0;0\n0;1,5;0\n", "line 1: a row has", id="decimal-commas-and-semicolons"),
        pytest.param(b"1 0 0\n0 1\n", "line 2: a row has 2", id="ragged"),
        pytest.param(b"1 0 0 0 1 0\n", "6", id="one-row"),
        pytest.param(b"1 0\n0 1\n5 5\n", "3.*2", id="transposed"),
        pytest.param(b"1 0 nan\n0 1 0\n", "'nan' is not a finite", id="nan"),
        pytest.param(b"1 0 1e999\n0 1 0\n", "'1e999' is not a finite", id="overflow"),
        pytest.param("1 0 0\n0 1 0\n".encode("utf-16"), "UTF-8", id="utf-16"),
        pytest.param(b"1 0 0\n0 1 0\0\n", "line 2 has a NUL byte", id="nul"),
        pytest.param("# 30\u00b0\n1 0 0\n0 1 0\n".encode("latin-1"), "UTF-8", id="latin-1"),
    ],
)
def test_text_that_is_no_matrix_is_refused_with_the_file_and_the_cause(rng, tmp_path, content, clue):
    path = tmp_path / "typed.txt"
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"typed\.txt") as refusal:
        warpcli.apply(noise(rng, (9, 12)), [f"pixel:{path}"])
    # Digits in the folder's name must not pass for a shape.
    assert re.search(f"(?is){clue}", str(refusal.value).replace(str(path), ""))


def test_a_row_vector_matrix_is_refused_as_transposed(rng, tmp_path):
    np.savetxt(tmp_path / "rows.txt", random_matrix(rng).T)
    with pytest.raises(InputError, match=r"(?i)transposed"):
        warpcli.apply(random_volume(rng), [f"world:{tmp_path / 'rows.txt'}"])
