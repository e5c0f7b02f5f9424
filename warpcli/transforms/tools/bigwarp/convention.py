"""Read BigWarp's rows, which have no header: a name, `true` or `false`, the moving point, the fixed point."""

import re
from dataclasses import replace
from itertools import compress
from pathlib import Path

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import RAS_FROM_LPS, Array, affine, inverse
from warpcli.io.tables.csv_files import Table, read_table
from warpcli.io.tables.header_row import plain_name
from warpcli.io.units import LONG_NAMES, MM_PER
from warpcli.runtime.context import warn
from warpcli.transforms.landmark_fits import fitted_link
from warpcli.transforms.link import Ends, Link, ReadContext
from warpcli.transforms.syntax import Transform

_FLAGS = ("true", "false")
_HINT = (
    'Expected the rows of BigWarp\'s "Export landmarks", as in "Pt-0","true","12.5","8","13","7.5". '
    "A table with columns source_x, target_x and so on is landmarks:FILE."
)
_ROW_OF_NUMBERS = re.compile(r'(?:[,;\t]["\s]*(?:[-+.\d][-+.\deE]*|Infinity)["\s]*){4}')


def _active_rows(path: Path) -> Table:
    # The first row that holds a flag passes for the header, and is then put back among the rows.
    table = read_table(path, _FLAGS)
    columns = [[first, *rest] for first, rest in zip(table.header, table.columns, strict=True)]
    table = replace(table, lines=[len(table.above) + 1, *table.lines])
    while columns and not "".join(columns[-1]).strip():
        columns.pop()
    for line, text in enumerate(table.above, 1):
        if _ROW_OF_NUMBERS.search(text):
            raise InputError(f"{path}, line {line} is no row of BigWarp's.", _HINT)
    if len(columns) not in (6, 8):
        raise InputError(
            f"{path} has {len(columns)} columns, where BigWarp writes 6 in 2D and 8 in 3D.", _HINT
        )
    flags = [plain_name(cell) for cell in columns[1]]
    for row, flag in enumerate(flags):
        if flag not in _FLAGS:
            raise InputError(
                f"{table.where(row)}: '{columns[1][row][:40]}' is neither true nor false.", _HINT
            )
    active = [flag == "true" for flag in flags]
    return replace(
        table,
        header=[f"{side} {axis}" for side in ("moving", "fixed") for axis in "xyz"[: len(columns) // 2 - 1]],
        columns=[list(compress(cells, active)) for cells in columns[2:]],
        lines=list(compress(table.lines, active)),
    )


def _world_from_point(grid: Grid, name: str) -> Array:
    """From the coordinates in which Fiji shows an image."""
    if grid.anatomical:
        raise InputError(
            f"{name} joins a NIfTI or a volume like it, whose place in Fiji depends on the reader.",
            hint="Warp the TIFF that Fiji saves of it, or give the pairs in RAS mm as landmarks:FILE.",
        )
    if grid.kind == "plain":
        return grid.world_from_index
    if any(grid.stated_origin or ()):
        warn(
            "placement",
            f"An image that {name} joins states an origin, but the landmarks are counted from its first "
            "sample. If BigWarp counted from that origin, subtract it from them.",
        )
    lengths = [unit.mm for unit in grid.units] or [MM_PER[LONG_NAMES[grid.stated_unit or "mm"]]] * grid.ndim
    return RAS_FROM_LPS @ affine(lengths)


def read(spec: Transform, context: ReadContext) -> Link:
    table = _active_rows(spec.file())
    link = fitted_link(spec, table, range(len(table.header)))

    def conversions(ends: Ends) -> tuple[Array, Array]:
        source = _world_from_point(ends.source, spec.name)
        target = ends.assumed["target"]
        return inverse(_world_from_point(target, spec.name) if target else source), source

    # The image's size does not matter, but its unit does.
    link = replace(link, needs_no_size=False, stand_in=Grid.of_samples((1,) * (len(table.header) // 2)))
    return link.between(conversions)
