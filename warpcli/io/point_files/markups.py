"""3D Slicer's `.mrk.json`: markups, each with its coordinate system and its control points."""

import json
import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.point_files.point_file import HeldFile, Motion
from warpcli.io.tables.points import LPS, RAS, as_cells
from warpcli.io.text import read_text
from warpcli.runtime.context import warn

_SPACES = {"RAS": RAS, "LPS": LPS}
_ONLY_POINTS = ("Fiducial", "Line", "Angle", "Curve", "ClosedCurve")


def _objects(holder: Any, key: str) -> list[dict[str, Any]]:
    found = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(found, list) or not all(isinstance(item, dict) for item in found):
        raise ValueError(f'it has no list of "{key}"')
    return found


def _system(markup: dict[str, Any], where: str) -> str:
    """Check that a markup can be moved, and return its coordinate system."""
    if (kind := markup.get("type", "Fiducial")) not in _ONLY_POINTS:
        raise InputError(
            f"{where} is of type {str(kind)[:40]}, which moving its control points would not move.",
            hint="Save the points, lines, angles and curves without it. Move ROIs and planes in Slicer.",
        )
    # The default of Slicer's schema.
    if (system := str(markup.get("coordinateSystem", "LPS"))) not in _SPACES:
        raise InputError(f"{where} has the coordinateSystem '{system[:40]}'.", hint="It must be LPS or RAS.")
    units = markup.get("coordinateUnits", "mm")
    if (unit := units[0] if isinstance(units, list) and units else units) != "mm":
        warn("calibration", f"{where} is in {str(unit)[:20]}, but its numbers are taken for mm.")
    return system


def _is_position(value: Any) -> bool:
    numbers = isinstance(value, list) and all(type(x) in (int, float) and math.isfinite(x) for x in value)
    return numbers and len(value) == 3


class Markups(HeldFile):
    """Its positions are all given in the first markup's system."""

    def __init__(self, path: Path) -> None:
        self._document = json.loads(read_text(path))
        self._markups = _objects(self._document, "markups")
        self._placed: list[dict[str, Any]] = []
        self._places: list[str] = []
        systems, signs = [], []
        for number, markup in enumerate(self._markups, 1):
            systems.append(_system(markup, f"{path}, markup {number}"))
            for at, point in enumerate(_objects({"controlPoints": []} | markup, "controlPoints"), 1):
                where = f"{path}, markup {number}, control point {at}"
                if _is_position(point.get("position")):
                    self._placed.append(point)
                    self._places.append(where)
                    signs.append((1, 1, 1) if systems[-1] == systems[0] else (-1, -1, 1))
                elif point.get("position") or point.get("positionStatus") == "defined":
                    raise InputError(
                        f"{where} has no position of three numbers.", hint="Write it as [x, y, z]."
                    )
        self.space = _SPACES[systems[0]] if systems else LPS
        self._signs: Array = np.reshape(signs, (-1, 3))
        stored = np.array([point["position"] for point in self._placed], float).reshape(-1, 3)
        super().__init__(path, stored * self._signs)

    def where(self, point: int) -> str:
        return self._places[point]

    def write_bytes(self, file: BinaryIO, motion: Motion) -> None:
        for point, position in zip(self._placed, self.landed(motion) * self._signs, strict=True):
            point["position"] = list(map(float, as_cells(position)))
        text = json.dumps(self._document, indent=4, ensure_ascii=False)
        # Half of a surrogate pair becomes the JSON escape that it was.
        file.write(f"{text}\n".encode(errors="backslashreplace"))

    def describe(self) -> dict[str, Any]:
        return {"markups": [markup.get("type", "Fiducial") for markup in self._markups]}
