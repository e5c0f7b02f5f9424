"""An opened file of points, which can write itself again with its points moved."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.matrices import Array
from warpcli.io.atomic_writes import replacing
from warpcli.io.long_arrays import gathered, pieces
from warpcli.io.tables.csv_files import Table
from warpcli.io.tables.long_tables import LongTable
from warpcli.io.tables.points import RAS, Points, PointSpace


class Motion(Protocol):
    """A chain, as a file of points sees it. Positions are `[point, axis]`, in the file's own units."""

    target: Grid | None

    def move(self, positions: Array) -> Array:
        """Return where the file's next points land."""

    def mirrors(self, positions: Array) -> bool:
        """Whether the chain turns space inside out around most of these points."""

    def finish(self) -> None:
        """Give the warnings about all points. They must come before the output takes its name."""


class PointFile(ABC):
    ndim = 3
    space: PointSpace | None = RAS
    """What its coordinates mean. None leaves that to the images, `--lps` and `--voxel`."""
    holds_grid = False
    """Whether its header describes the image on which the points lie, which becomes the target."""
    count: int
    """How many points it holds. For a streamed file, this is what the header promises."""

    def __init__(self, name: str | Path) -> None:
        self.name = str(name)

    @abstractmethod
    def parts(self) -> Iterator[Array]:
        """Yield all positions in order, some at a time."""

    def check_output(self, path: Path, target: Grid | None) -> None:
        """Refuse, before any work, an output that cannot be made."""
        if self.holds_grid and target is None:
            raise InputError(
                f"{path} must describe the image on which its points lie, and nothing names that.",
                hint="Name it with --target.",
            )

    def write_bytes(self, file: BinaryIO, motion: Motion) -> None:
        """Write the file as it was read, but for what `motion` does to it."""
        raise NotImplementedError

    def write(self, path: Path, motion: Motion, overwrite: bool) -> Array | None:
        """Write the moved file. Return the moved positions if they are at hand."""
        with replacing(path, overwrite) as hidden, hidden.open("wb") as file:
            self.write_bytes(file, motion)
            # A full disk must show before the warnings and the rename.
            file.flush()
            motion.finish()
        return None

    def moved(self, motion: Motion) -> Array:
        """Return all positions, moved."""
        moved = gathered(map(motion.move, self.parts()), (self.exact_count(), self.ndim))
        motion.finish()
        return moved

    def exact_count(self) -> int:
        return self.count

    def points(self) -> Points:
        """All positions at once, as `sample` and `scatter` take them."""
        count = self.exact_count()
        return Points(
            gathered(self.parts(), (count, self.ndim)), LongTable(Table(self.name), count), self.space
        )

    def where(self, point: int) -> str:
        return f"{self.name}, point {point}"

    def describe(self) -> dict[str, Any]:
        """What `info` says besides the number of points, their units and their extent."""
        return {}


class HeldFile(PointFile):
    """A file that is small enough to be read whole."""

    def __init__(self, name: str | Path, positions: Array) -> None:
        super().__init__(name)
        self.positions, self.count = positions, len(positions)

    def parts(self) -> Iterator[Array]:
        return (part for (part,) in pieces(self.positions))

    def landed(self, motion: Motion) -> Array:
        return np.concatenate([np.empty((0, 3)), *map(motion.move, self.parts())])


def as_float32(positions: Array, name: str) -> Array:
    """Refuse what would become infinite, which the formats read as damage or as the file's end."""
    if positions.size and max(positions.max(), -positions.min()) > np.finfo(np.float32).max:
        raise InputError(f"Points of {name} land too far away for its float32.", "Check the transforms.")
    return positions.astype(np.float32)
