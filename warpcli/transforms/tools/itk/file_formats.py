"""Read and write ITK's text, MATLAB and HDF5 files. Each lists transforms by type and parameters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.gzip_streams import BEST_RATIO
from warpcli.io.hdf5 import create_hdf5, is_hdf5, open_hdf5, write_dataset
from warpcli.io.matlab_files import version_4_variables
from warpcli.io.read_errors import first_bytes, reading
from warpcli.io.text import parse_numbers, read_text
from warpcli.runtime.limits import MOST_SPLINE_BYTES
from warpcli.transforms.export import matrix_text
from warpcli.transforms.tools.itk import TEXT_MARK, is_matlab


class Entry(NamedTuple):
    type: str
    parameters: Array
    fixed: Array


def read_entries(path: Path) -> list[Entry]:
    start = first_bytes(path)
    return (_read_hdf5 if is_hdf5(start) else _read_matlab if is_matlab(start) else _read_text)(path)


def _read_matlab(path: Path) -> list[Entry]:
    with reading(path, "an ITK .mat file"):
        variables = list(version_4_variables(path.read_bytes()))
        if any(each.is_complex or each.values.dtype.kind != "f" for each in variables):
            raise ValueError("it holds more than matrices of real numbers")
        if len(variables) % 2 or any(each.name != "fixed" for each in variables[1::2]):
            raise ValueError("each transform must be followed by a variable named 'fixed'")
    numbers = [each.values.ravel("F").astype(float) for each in variables]
    return [Entry(variables[at].name, numbers[at], numbers[at + 1]) for at in range(0, len(variables), 2)]


def _read_text(path: Path) -> list[Entry]:
    records: list[tuple[str, dict[str, Array]]] = []
    text = read_text(path, MOST_SPLINE_BYTES, "Have ITK save it as .h5.")
    for number, line in enumerate(text.splitlines(), 1):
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


def _read_hdf5(path: Path) -> list[Entry]:
    import h5py

    def numbers(group: Any, key: str) -> Array:
        # Old versions of ITK misspelt the names.
        dataset = group.get(f"Transform{key}", group.get(f"Tranform{key}"))
        if dataset is None:
            return np.empty(0)
        fits = dataset.nbytes <= BEST_RATIO * path.stat().st_size
        if dataset.dtype.kind != "f" or dataset.ndim != 1 or not fits:
            raise ValueError(f"{dataset.name} is not a list of real numbers that the file could hold")
        return np.asarray(dataset, np.float32 if dataset.dtype.itemsize == 4 else np.float64)

    def entry(group: Any) -> Entry:
        name = group["TransformType"]
        if name.size != 1 or not h5py.check_string_dtype(name.dtype):
            raise ValueError(f"{name.name} is not one text")
        return Entry(
            name.asstr()[...].item(), numbers(group, "Parameters"), numbers(group, "FixedParameters")
        )

    with open_hdf5(path, "an ITK .h5 file") as file:
        groups = file["TransformGroup"]
        return [entry(groups[str(number)]) for number in range(len(groups))]


def _write_matlab(path: Path, entries: Sequence[Entry]) -> None:
    with path.open("wb") as file:
        for entry in entries:
            for name, values in ((entry.type, entry.parameters), ("fixed", entry.fixed)):
                header = np.array([0, len(values), 1, 0, len(name) + 1], "<u4")
                file.write(header.tobytes() + name.encode() + b"\0" + values.astype("<f8").tobytes())


def _write_text(path: Path, entries: Sequence[Entry]) -> None:
    records = (
        f"#Transform {number}\nTransform: {entry.type}\n"
        f"Parameters: {matrix_text(entry.parameters[None])}FixedParameters: {matrix_text(entry.fixed[None])}"
        for number, entry in enumerate(entries)
    )
    path.write_text(f"{TEXT_MARK} V1.0\n{''.join(records)}", encoding="utf-8")


def _write_hdf5(path: Path, entries: Sequence[Entry]) -> None:
    import h5py

    with create_hdf5(path) as file:
        for number, entry in enumerate(entries):
            group = file.create_group(f"TransformGroup/{number}")
            group.create_dataset("TransformType", data=[entry.type], dtype=h5py.string_dtype("ascii"))
            write_dataset(group, "TransformParameters", entry.parameters)
            group["TransformFixedParameters"] = entry.fixed


# ITK chooses its reader by the extension, and only in lower case.
WRITERS = {".mat": _write_matlab, ".tfm": _write_text, ".txt": _write_text, ".h5": _write_hdf5}
