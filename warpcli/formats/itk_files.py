"""The containers of ITK's transforms: each is a list of a type, its parameters and its fixed parameters."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.reading import reading
from warpcli.io.text import parse_numbers, read_text

TEXT_MARK = "#Insight Transform File"

# MATLAB 4's codes for a full numeric matrix: thousands for the byte order, tens for the precision.
_MATLAB_TYPES = {0: "<f8", 10: "<f4", 1000: ">f8", 1010: ">f4"}


class Entry(NamedTuple):
    type: str
    parameters: Array
    fixed: Array


def is_matlab(start: bytes) -> bool:
    """Whether these first bytes begin a MATLAB 4 file whose first variable is named for a transform."""
    return b"\0" in start[:20] and b"Transform" in start[20:80]


def is_hdf5(start: bytes) -> bool:
    return start.startswith(b"\x89HDF\r\n\x1a\n")


def read_matlab(path: Path) -> list[Entry]:
    variables = []
    with reading(path, "an ITK .mat file"):
        content, at = path.read_bytes(), 0
        while at < len(content):
            order = ">" if content[at + 2] else "<"
            code, rows, columns, imaginary, letters = map(int, np.frombuffer(content, f"{order}u4", 5, at))
            if code not in _MATLAB_TYPES or imaginary:
                raise ValueError(f"byte {at} does not start a matrix of real numbers")
            name = content[at + 20 : at + 20 + letters].rstrip(b"\0").decode()
            values = np.frombuffer(content, _MATLAB_TYPES[code], rows * columns, at + 20 + letters)
            variables.append((name, values.astype(float)))
            at += 20 + letters + values.nbytes
        pairs = list(zip(variables[::2], variables[1::2], strict=False))
        if len(variables) % 2 or any(name != "fixed" for _, (name, _) in pairs):
            raise ValueError("each transform must be followed by a variable named 'fixed'")
    return [Entry(name, parameters, fixed) for (name, parameters), (_, fixed) in pairs]


def read_itk_text(path: Path) -> list[Entry]:
    records: list[tuple[str, dict[str, Array]]] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        key, _, value = (part.strip() for part in line.partition("#")[0].partition(":"))
        where = f"{path}, line {number}"
        if key == "Transform":
            records.append((value, {}))
        elif key in ("Parameters", "FixedParameters") and records and key not in records[-1][1]:
            records[-1][1][key] = np.array(parse_numbers(value, where))
        elif key:
            raise InputError(
                f"{where}: '{key[:40]}' does not belong here.",
                hint="An ITK file has a Transform: line, then one Parameters: and one FixedParameters: line.",
            )
    none = np.empty(0)
    return [
        Entry(name, got.get("Parameters", none), got.get("FixedParameters", none)) for name, got in records
    ]
