"""Parse the lines, numbers, data files and grid of a text header."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from warpcli.geometry.grid import Grid, in_scanner
from warpcli.geometry.matrices import RAS_FROM_LPS, Array
from warpcli.io.volumes.placement import placed_grid
from warpcli.runtime.context import warn

# A diffusion scheme or a list of files has a line for each frame or slice.
_LONGEST_HEADER, _MOST_FILES = 1 << 24, 1 << 17
_MOST_VOXELS = 1e11


def header_lines(stream: BinaryIO) -> Iterator[str]:
    """Yield lines without their ends. Bytes that are not UTF-8 are kept, for `as_header` to write again."""
    left = _LONGEST_HEADER
    while line := stream.readline(left):
        if (left := left - len(line)) <= 0:
            raise ValueError("its header does not end")
        yield line.decode("utf-8", "surrogateescape").removeprefix("\ufeff").rstrip("\r\n")


def numbers_in(text: str, name: str, count: int) -> Array:
    """Parse a header's entry `name`, which has `count` numbers between spaces or commas."""
    with suppress(ValueError):
        if len(numbers := np.array([float(word) for word in text.replace(",", " ").split()])) == count:
            return numbers
    raise ValueError(f"its {name} should be {count} number(s), but is {text[:80]!r}")


def named_files(header: Path, text: str, listed: Iterable[str]) -> list[Path]:
    """Return the data files: one, a `LIST` of the lines that follow, or `slice%03d.raw FIRST LAST STEP`."""
    names = [text]
    if re.fullmatch(r"LIST(\s+\dD?)?", text):
        names = [name for line in listed if (name := line.strip())]
    elif numbered := re.fullmatch(r"([^%]*%\d?\d?[di][^%]*?)\s+(-?\d+)\s+(-?\d+)\s+(-?\d+)(\s+\d)?", text):
        first, last, step = map(int, numbered.group(2, 3, 4))
        numbers = range(first, last + (1 if step > 0 else -1), step)
        names = [numbered[1] % number for number in numbers[: _MOST_FILES + 1]]
    if not 0 < len(names) <= _MOST_FILES or not text:
        raise ValueError("it does not name its data files")
    return [header.parent / name for name in names]


def grid_in_space(
    name: str, sizes: Sequence[int], steps: Array, origin: Array, ras_from_space: Array = RAS_FROM_LPS
) -> Grid:
    """The grid of two or three `sizes`. `steps` has a column for each, in a space of two or three axes."""
    matrix, rows = np.eye(4), min(3, len(origin))
    matrix[:rows, : len(sizes)], matrix[:rows, 3] = steps[:rows], origin[:rows]
    # A damaged header is refused below, in words.
    with np.errstate(all="ignore"):
        if len(sizes) == 2 and rows == 3:
            normal = np.cross(matrix[:3, 0], matrix[:3, 1])
            matrix[:3, 2] = normal / np.linalg.norm(normal)
        grid = placed_grid(name, tuple(sizes), in_scanner(ras_from_space @ matrix))
        # Typed numbers can be so far apart that sums of them no longer tell one voxel from the next.
        reach = np.abs(grid.index_from_world[:3, :3]) @ np.abs(grid.world_from_index[:3]) @ (*grid.shape, 1)
        in_proportion = reach.max() < _MOST_VOXELS and grid.spacing.max() < _MOST_VOXELS * grid.spacing.min()
    if not in_proportion:
        raise ValueError("its origin or its steps are out of all proportion to its voxels")
    return grid


def warn_of_unit(path: Path, unit: str) -> None:
    if unit.lower() not in ("", "?", "mm", "millimeter", "millimeters", "millimetre", "millimetres"):
        warn(
            "placement",
            f"{path} counts in {unit!r}, but its numbers are taken for mm, as ITK takes them, and an output "
            "does not state that unit. To place it among images in mm, scale the numbers in its header.",
        )
