"""What the formats of streamlines share: they are read, moved and written a block at a time."""

from pathlib import Path
from typing import Any

from warpcli.io.long_arrays import POINT_BYTES, room_for_rows
from warpcli.io.point_files.point_file import PointFile
from warpcli.runtime.context import warn

# Larger blocks leave the cache, and are slower.
_MOST_POINTS = 1 << 17


def points_in_a_block() -> int:
    return min(_MOST_POINTS, room_for_rows() // POINT_BYTES)


class Tractogram(PointFile):
    def __init__(self, path: Path, streamlines: int) -> None:
        """`streamlines` is the header's count, which is 0 if it is not known."""
        super().__init__(path)
        self.path, self.streamlines = path, streamlines

    def check_count(self, found: int) -> None:
        if found < self.streamlines:
            raise ValueError(f"it holds {found:,} of the {self.streamlines:,} streamlines in its header")
        if found > self.streamlines > 0:
            warn(
                "damage",
                f"{self.name} holds {found:,} streamlines, but its header says {self.streamlines:,}. "
                "All of them are read.",
            )
        self.streamlines = found

    def exact_count(self) -> int:
        return sum(map(len, self.parts()))

    def describe(self) -> dict[str, Any]:
        return {"streamlines": self.streamlines}
