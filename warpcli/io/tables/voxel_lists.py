"""Sparse voxels as integer rows of `batch,x,y,z`, in a CSV table or an `(N, 4)` array."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.arrays.in_memory import as_numpy
from warpcli.io.arrays.npy import load_array, save_array
from warpcli.io.tables.csv_files import Table, read_table, write_table
from warpcli.runtime.context import warn

COLUMNS = ("batch", "x", "y", "z")


def open_voxels(voxels: Any) -> tuple[Array, str]:
    """Return the rows, and what messages call them."""
    if not isinstance(voxels, str | os.PathLike):
        rows, table = as_numpy(voxels), Table("the array of voxels")
    elif (path := Path(voxels)).suffix.lower() == ".npy":
        rows, table = load_array(path, may_be_empty=True), Table(str(path))
    else:
        table = read_table(path, COLUMNS)
        rows = table.numbers([table.require(name, "Name the columns batch,x,y,z.") for name in COLUMNS])
        if sum(bool(title.strip()) for title in table.header) > len(COLUMNS):
            warn(
                "metadata",
                f"Only batch, x, y and z of {path} are kept, since the children of several voxels merge.",
            )
    if rows.dtype.kind not in "iuf" or rows.shape[1:] != (4,):
        raise InputError(
            f"{table.name} has shape {rows.shape} and type {rows.dtype}.",
            hint="Give whole numbers as (N, 4), with batch, x, y, z in each row.",
        )
    if rows.dtype.kind == "f":
        whole = ((rows == np.floor(rows)) & (abs(rows) < np.float64(2**53))).all(1)
        if not whole.all():
            raise InputError(
                f"{table.where(int(whole.argmin()))} is not four whole numbers.",
                hint="Give the voxels' indices, not millimetres.",
            )
    return rows.astype(np.int64) if table.header else rows, table.name


def write_voxels(path: Path, rows: Array, overwrite: bool) -> None:
    if path.suffix.lower() == ".npy":
        save_array(path, rows, overwrite)
    else:
        whole = rows.astype(np.int64) if rows.dtype.kind == "f" else rows
        write_table(path, [Table(str(path), COLUMNS, whole.T.tolist())], overwrite)
