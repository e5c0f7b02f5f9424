"""Tables and arrays, as a kind of point file. `io/tables/points.py` reads and writes them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from warpcli.geometry.matrices import Array
from warpcli.io.point_files.point_file import HeldFile, Motion
from warpcli.io.tables.points import Points, read_points, write_points


class PointTable(HeldFile):
    def __init__(self, points: Points) -> None:
        super().__init__(points.name, points.positions)
        self._points, self.ndim, self.space = points, points.ndim, points.space

    def points(self) -> Points:
        return self._points

    def where(self, point: int) -> str:
        return self._points.where(point)

    def write(self, path: Path, motion: Motion, overwrite: bool) -> Array | None:
        moved = self.moved(motion)
        write_points(path, replace(self._points, positions=moved), overwrite)
        return moved

    def describe(self) -> dict[str, Any]:
        return {"columns": list(self._points.table.header)}


def open_table(points: Any) -> PointTable:
    return PointTable(read_points(points))
