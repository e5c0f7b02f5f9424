"""Read the columns `source_x, source_y[, source_z], target_x, target_y[, target_z]`."""

import re
from dataclasses import replace

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import RAS_FROM_LPS, Array, inverse
from warpcli.io.tables.csv_files import read_table
from warpcli.runtime.context import warn
from warpcli.transforms.landmark_fits import fitted_link
from warpcli.transforms.link import Ends, Link, ReadContext
from warpcli.transforms.syntax import Transform

_HINT = (
    "Name the columns source_x, source_y, target_x and target_y, and in 3D source_z and target_z. "
    "BigWarp's file, which has no header, is bigwarp:FILE."
)


def _columns(axes: str) -> list[str]:
    return [f"{side}_{axis}" for side in ("source", "target") for axis in axes]


def _column_name(title: str) -> str:
    """`Source X` is `source_x`."""
    return re.sub(r"^(source|target)[-\s_.]*([xyz])$", r"\1_\2", title.strip().lower())


def read(spec: Transform, context: ReadContext) -> Link:
    table = read_table(spec.file(), _columns("xyz"), _column_name)
    table = replace(table, header=[_column_name(title) for title in table.header])
    # A z under another name, such as `source_z (mm)`, must not leave a 2D fit.
    has_z = any(title.startswith(tuple(_columns("z"))) for title in table.header)
    columns = [table.require(name, _HINT) for name in _columns("xyz" if has_z else "xy")]
    if context.anatomical and re.search(r"\bLPS\b", "".join(table.above)):
        warn(
            "table",
            f"{spec.name} says LPS above its header, but landmarks are read as RAS mm. "
            "If they are in LPS, negate x and y.",
        )

    def world_from_point(grid: Grid | None) -> Array:
        if grid is None:
            return np.eye(4) if context.anatomical else RAS_FROM_LPS
        return np.eye(4) if grid.anatomical else grid.world_from_index

    def conversions(ends: Ends) -> tuple[Array, Array]:
        source, target = ends.assumed["source"], ends.assumed["target"]
        return inverse(world_from_point(target or source)), world_from_point(source or target)

    return fitted_link(spec, table, columns).between(conversions)
