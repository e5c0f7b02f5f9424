"""Read a table of shifts, one to a row, as drift correction gives them."""

import re
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.tables.csv_files import read_table
from warpcli.io.text import parse_matrix, read_text
from warpcli.runtime.limits import MOST_MATRIX_BYTES

_HINT = "Give one shift a row, x first, with no header or with one of x,y[,z]."
_HEADER_WITH_BLANKS = re.compile(r"(?im)^[# ]*([xyz](?: +[xyz]){1,2}) *$")
_CELL_NAMED_X = re.compile(r'(?im)^[# "]*x[ "]*[,;\t]|[,;\t][ "]*x[ "]*(?:[,;\t]|$)')


def read_shifts(path: Path) -> Array:
    """Return `[row, axis]`, x first."""
    text = read_text(path, MOST_MATRIX_BYTES)
    if _CELL_NAMED_X.search(text):
        table = read_table(path, ("x", "y", "z"))
        columns = [table.require(name, _HINT) for name in ("xy" if table.find("z") is None else "xyz")]
        shifts = table.numbers(columns)
        if not len(shifts):
            raise InputError(f"{path} has a header and no rows.", _HINT)
        if not (known := np.isfinite(shifts).all(1)).all():
            raise InputError(f"{table.where(int(known.argmin()))} lacks a number.", "Give 0 for no shift.")
        return shifts
    if not (header := _HEADER_WITH_BLANKS.search(text)):
        if re.match(r'[\s"]*[A-Za-z]', text):
            raise InputError(f"{path} has a header, but no columns named x and y.", _HINT)
        return parse_matrix(text, str(path))
    names = header[1].lower().split()
    shifts = parse_matrix(text[: header.start()] + text[header.end() :], str(path))
    if sorted(names) != list("xyz"[: shifts.shape[-1]]):
        raise InputError(f"{path} has rows of {shifts.shape[-1]} under the header {header[1]}.", _HINT)
    return shifts[..., np.argsort(names)]
