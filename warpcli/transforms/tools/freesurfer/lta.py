"""The text of an LTA file, and how FreeSurfer describes a grid."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, are_sizes
from warpcli.geometry.matrices import Array, affine, inverse, transform
from warpcli.io.text import parse_numbers, read_text
from warpcli.runtime.limits import MOST_MATRIX_BYTES
from warpcli.transforms.export import matrix_text
from warpcli.transforms.files.matrices import pull_matrices

_VOXELS, _RAS = 0, 1
_OTHER_TYPES = {2: "LINEAR_PHYSVOX_TO_PHYSVOX", 14: "REGISTER_DAT", 15: "FSLREG", 21: "LINEAR_COR_TO_COR"}
_MATRIX, _SOURCE, _TARGET = "1 4 4", "src volume info", "dst volume info"
_GRID_KEYS = ("volume", "voxelsize", "xras", "yras", "zras", "cras")
_HINT = "Expected an LTA as FreeSurfer writes it; lta_convert makes one of .xfm and .dat files."


class Lta(NamedTuple):
    matrix: Array
    """From the source to the target."""
    in_voxels: bool
    source: Grid | None
    target: Grid | None


def grid_rows(grid: Grid) -> Array:
    """Describe a grid as FreeSurfer does: shape, voxel size, three directions, and the RAS of `shape / 2`."""
    directions = grid.world_from_index[:3, :3] / grid.spacing
    centre = transform(grid.world_from_index, np.divide(grid.shape, 2))
    return np.array([grid.shape, grid.spacing, *directions.T, centre])


@dataclass(frozen=True)
class _Section:
    """Numbered lines, under a heading or before the first."""

    path: Path
    heading: str
    lines: list[tuple[int, str]]

    def numbers(self, key: str, count: int) -> list[float]:
        pairs = [(number, *line.partition("=")) for number, line in self.lines]
        found = [(number, value) for number, name, _, value in pairs if name.strip() == key]
        if len(found) != 1:
            place = f"under '{self.heading}'" if self.heading else "before its matrix"
            raise InputError(f"{self.path} has {len(found)} lines '{key} =' {place}; it needs one.", _HINT)
        return self.row(*found[0], key, count)

    def row(self, number: int, text: str, what: str, count: int) -> list[float]:
        where = f"{self.path}, line {number}"
        if len(values := parse_numbers(text, where)) != count:
            raise InputError(f"{where}: {what} has {len(values)} numbers; it needs {count}.", _HINT)
        return values


def _sections(path: Path) -> dict[str, _Section]:
    current = _Section(path, "", [])
    sections = {"": current}
    for number, raw in enumerate(read_text(path, MOST_MATRIX_BYTES).split("\n"), 1):
        line = " ".join(raw.partition("#")[0].split())
        if line in (_MATRIX, _SOURCE, _TARGET):
            # A second matrix is reported by its count, nxforms, if that owns up to it.
            if line in sections and sections[""].numbers("nxforms", 1) == [1]:
                raise InputError(f"{path}, line {number}: '{line}' comes a second time.", _HINT)
            current = sections[line] = _Section(path, line, [])
        elif line:
            current.lines.append((number, line))
    if _MATRIX not in sections:
        raise InputError(f"{path} has no line '{_MATRIX}' to start a matrix.", _HINT)
    return sections


def _in_voxels(head: _Section) -> bool:
    (kind,), (count,) = head.numbers("type", 1), head.numbers("nxforms", 1)
    if kind not in (_VOXELS, _RAS):
        raise InputError(
            f"{head.path} is an LTA of type {kind:g} ({_OTHER_TYPES.get(int(kind), 'unknown')}), "
            "whose coordinates warpcli does not implement.",
            hint="Expected type 0 (voxels) or 1 (RAS): lta_convert --inlta IN --outlta OUT writes that.",
        )
    if count != 1:
        raise InputError(
            f"{head.path} has nxforms = {count:g}; warpcli implements an LTA of one matrix.",
            hint="For a series, give a folder with one file for each frame.",
        )
    return kind == _VOXELS


def _matrix(section: _Section) -> Array:
    rows = [section.row(number, line, "a row of the matrix", 4) for number, line in section.lines[:4]]
    if len(rows) < 4:
        raise InputError(f"{section.path} has {len(rows)} rows after '{_MATRIX}'; it needs 4.", _HINT)
    matrix = np.array(rows)
    # FreeSurfer multiplies and inverts in float32, the last row too.
    if np.allclose(matrix[3], (0, 0, 0, 1), rtol=0, atol=1e-5):
        matrix[3] = 0, 0, 0, 1
    return pull_matrices(matrix, str(section.path))[0]


def _grid(section: _Section | None) -> Grid | None:
    if section is None or section.numbers("valid", 1) == [0]:
        return None
    shape, sizes, *directions, centre = np.array([section.numbers(key, 3) for key in _GRID_KEYS])
    what = f"The grid under '{section.heading}' in {section.path}"
    if not (are_sizes(shape) and (sizes > 0).all()):
        raise InputError(f"{what} needs a volume of whole voxels, and a voxelsize above 0.", _HINT)
    with np.errstate(all="ignore"):
        linear = np.transpose(directions) * sizes
        matrix = affine(linear, centre - linear @ shape / 2)
    inverse(matrix, what)
    return Grid.in_world(shape.tolist(), matrix)


def read_lta(path: Path) -> Lta:
    sections = _sections(path)
    in_voxels = _in_voxels(sections[""])
    if (_SOURCE in sections) != (_TARGET in sections):
        raise InputError(f"{path} has only one of '{_SOURCE}' and '{_TARGET}'. Is it cut short?", _HINT)
    source, target = (_grid(sections.get(heading)) for heading in (_SOURCE, _TARGET))
    return Lta(_matrix(sections[_MATRIX]), in_voxels, source, target)


def _grid_text(heading: str, grid: Grid | None) -> str:
    # Readers expect every line, even of a grid that is not valid.
    shape, *rows = grid_rows(grid or Grid.in_world((1, 1, 1), affine()))
    values = [" ".join(str(int(n)) for n in shape), *matrix_text(np.array(rows)).splitlines()]
    lines = "".join(f"{key:<6} = {value}\n" for key, value in zip(_GRID_KEYS, values, strict=True))
    return f"{heading}\nvalid = {int(grid is not None)}\nfilename = none\n{lines}"


def lta_text(target_from_source: Array, source: Grid | None, target: Grid | None) -> str:
    """Return an LTA in RAS mm."""
    grids = _grid_text(_SOURCE, source) + _grid_text(_TARGET, target)
    return (
        f"type      = {_RAS} # LINEAR_RAS_TO_RAS\nnxforms   = 1\n"
        "mean      = 0.0000 0.0000 0.0000\nsigma     = 1.0000\n"
        f"{_MATRIX}\n{matrix_text(target_from_source)}{grids}"
    )
