"""Sparse voxels as integer rows of `batch,x,y,z`, in a CSV table or an `(N, 4)` array."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.arrays.in_memory import as_numpy
from warpcli.io.arrays.npy import load_array, save_parts
from warpcli.io.file_names import is_path
from warpcli.io.long_arrays import as_type, pieces, tally
from warpcli.io.tables.csv_files import CELL_BYTES, Table, write_table
from warpcli.io.tables.long_tables import LongTable
from warpcli.runtime.context import warn

COLUMNS = ("batch", "x", "y", "z")


def open_voxels(voxels: Any) -> tuple[Array, str]:
    """Return the rows, which may be mapped, and what messages call them."""
    if not is_path(voxels):
        rows, cells = as_numpy(voxels), LongTable(Table("the array of voxels"))
    elif (path := Path(voxels)).suffix.lower() == ".npy":
        rows, cells = load_array(path, may_be_empty=True), LongTable(Table(str(path)))
    else:
        cells = LongTable.read(path, COLUMNS)
        rows = cells.numbers([cells.head.require(name, "Name the columns batch,x,y,z.") for name in COLUMNS])
        if sum(bool(title.strip()) for title in cells.head.header) > len(COLUMNS):
            warn(
                "metadata",
                f"Only batch, x, y and z of {path} are kept, since the children of several voxels merge.",
            )
    if rows.dtype.kind not in "iuf" or rows.shape[1:] != (4,):
        raise InputError(
            f"{cells.head.name} has shape {rows.shape} and type {rows.dtype}.",
            hint="Give whole numbers as (N, 4), with batch, x, y, z in each row.",
        )
    if rows.dtype.kind == "f" and (broken := tally(_not_whole, rows)).rows:
        raise InputError(
            f"{cells.where(broken.first)} is not four whole numbers.",
            hint="Give the voxels' indices, not millimetres.",
        )
    return as_type(rows, np.int64) if cells.head.header else rows, cells.head.name


def _not_whole(rows: Array) -> Array:
    return np.asarray(~((rows == np.floor(rows)) & (abs(rows) < np.float64(2**53))).all(1))


def write_voxels(path: Path, rows: Array, overwrite: bool) -> None:
    if path.suffix.lower() == ".npy":
        save_parts(path, (part for (part,) in pieces(rows)), rows.dtype, rows.shape, overwrite)
        return
    parts = (
        Table(str(path), COLUMNS, (part.astype(np.int64) if rows.dtype.kind == "f" else part).T.tolist())
        for (part,) in pieces(rows, row_bytes=len(COLUMNS) * CELL_BYTES)
    )
    # The header comes first, since there may be no rows.
    write_table(path, itertools.chain([Table(str(path), COLUMNS)], parts), overwrite)
