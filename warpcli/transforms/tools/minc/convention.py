"""Turn the entries of an `.xfm` file, matrices and grids of displacements, into pull maps."""

import re
from pathlib import Path

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.maps import MapLike, inverted
from warpcli.io.registry import is_volume
from warpcli.io.text import parse_numbers, read_text
from warpcli.runtime.limits import MOST_MATRIX_BYTES
from warpcli.transforms.files.fields import read_3d_field_volume
from warpcli.transforms.files.matrices import SHAPES_3D, pull_matrices
from warpcli.transforms.link import Link, ReadContext, constant_maps
from warpcli.transforms.syntax import Transform
from warpcli.transforms.tools.minc import TEXT_MARK

_TYPE, _FLAG, _GRID = "Transform_Type", "Invert_Flag", "Grid_Transform"
# For each type of entry, the key that holds it.
_CONTENT = {"Linear": "Linear_Transform", _GRID: "Displacement_Volume"}
_AGAIN = "If the file is cut short or was edited, copy or make it again."


def read(spec: Transform, context: ReadContext) -> Link:
    path = spec.file()
    entries = [{_TYPE: _GRID, _CONTENT[_GRID]: path.name}] if is_volume(path) else _entries(path)
    pulls: list[MapLike] = []
    for entry in entries:
        stored = _stored_map(entry, path, spec, context)
        pulls = ([stored] if entry.get(_FLAG) == "True" else [*inverted([stored], spec.name)]) + pulls
    kinds = ["grid" if entry[_TYPE] == _GRID else "matrix" for entry in entries]
    return Link(
        "minc", ", then ".join(kinds), constant_maps(pulls), 3, options={"outside"} if "grid" in kinds else ()
    )


def _entries(path: Path) -> list[dict[str, str]]:
    text = re.sub(r"(?m)^\s*[%#].*", "", read_text(path, MOST_MATRIX_BYTES)).strip()
    if not text.startswith(TEXT_MARK):
        raise InputError(f"{path} does not start with '{TEXT_MARK}'.", "Give an .xfm file, or name its tool.")
    *statements, rest = text.removeprefix(TEXT_MARK).split(";")
    if rest or not statements:
        raise InputError(f"{path} does not end in a statement with its ';'.", _AGAIN)
    entries: list[dict[str, str]] = []
    for statement in statements:
        key, _, value = (part.strip() for part in statement.partition("="))
        if key == _TYPE and value not in _CONTENT:
            raise InputError(
                f"{path} holds a {value[:40]}, which warpcli does not implement.",
                hint="Sample it to a grid with xfm2def, or give its tag points as landmarks:PAIRS.csv.",
            )
        if key == _TYPE:
            entries.append({key: value})
        elif entries and key in (_FLAG, _CONTENT[entries[-1][_TYPE]]) and key not in entries[-1]:
            entries[-1][key] = value
        else:
            raise InputError(f"{path}: '{key[:40]}' does not belong where it stands.", _AGAIN)
    return entries


def _stored_map(entry: dict[str, str], path: Path, spec: Transform, context: ReadContext) -> MapLike:
    """Return the map that an entry's numbers are, whatever its flag."""
    key = _CONTENT[entry[_TYPE]]
    if not entry.get(key) or entry.get(_FLAG, "False") not in ("True", "False"):
        raise InputError(
            f"{path} has an entry with no {key}, or a {_FLAG} that is not True or False.", _AGAIN
        )
    if entry[_TYPE] == _GRID:
        field, grid = read_3d_field_volume(path.parent / entry[key], context, "MINC")
        return Lookup.of(field, grid.index_from_world, outside=spec.outside)
    numbers = np.array(parse_numbers(entry[key], f"{path}, {key}"))
    if len(numbers) != 12:
        raise InputError(f"{path} has a {key} of {len(numbers)} numbers; it needs 12.", _AGAIN)
    return pull_matrices(numbers.reshape(3, 4), spec.name, SHAPES_3D)[0]
