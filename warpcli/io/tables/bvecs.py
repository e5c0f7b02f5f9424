"""FSL's `bvec` files: three rows, x, y and z, with a column for each frame."""

from pathlib import Path

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.text import parse_matrix, read_text
from warpcli.runtime.limits import MOST_MATRIX_BYTES


def read_bvecs(path: Path) -> Array:
    """Return `[frame, 3]`. A file with a row for each frame is read too, unless it has three."""
    table = parse_matrix(read_text(path, MOST_MATRIX_BYTES), str(path))
    if table.ndim != 2 or 3 not in table.shape:
        raise InputError(
            f"{path} has {table.size // table.shape[-1]} row(s) of {table.shape[-1]} numbers, "
            "but a bvec file has 3 rows, with a number for each frame.",
            hint="Give the .bvec file; b-values do not change.",
        )
    return table.T if len(table) == 3 else table


def bvecs_text(vectors: Array) -> str:
    # Adding 0 turns the -0 of a mirrored unweighted frame into 0.
    return "".join(" ".join(f"{value:.10g}" for value in row) + "\n" for row in vectors.T.round(10) + 0.0)
