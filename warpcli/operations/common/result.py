"""What every command's function returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpcli.errors import InputError

# A run's own process needs no numpy, and starts its workers the sooner.
if TYPE_CHECKING:
    from warpcli.geometry.grid import Grid
    from warpcli.geometry.matrices import Array
    from warpcli.io.image import Image
    from warpcli.operations.common.result_image import ImageInFile, ImageInMemory


@dataclass
class Result:
    """What a command did: its array as `.data`, its placement as `.affine`, and its facts as `.details`.

    It can be pickled, and given to another command as an image, a reference or points.
    """

    details: dict[str, Any]
    """What was done, as `--json` prints it."""
    text: str = ""
    """The same for a reader, where a command or `dry_run` has something to print."""
    output: Path | None = None
    """The file that was written."""
    grid: Grid | None = None
    warnings: list[str] = field(default_factory=list)
    contents: ImageInMemory | ImageInFile | None = field(default=None, repr=False)
    """The image, of a command that makes one."""
    rows: Array | None = field(default=None, repr=False)
    """The points, values or voxels, of a command that makes a table."""
    read_rows: Callable[[], Array] | None = field(default=None, repr=False)
    """Reads them back from a file, if they were not kept."""

    @cached_property
    def data(self) -> Array:
        """The array, in the input's order of axes. One that went to a file is read back on first use."""
        from warpcli.io.memory_maps import copied_out

        rows = self.read_rows() if self.read_rows else self.rows
        return self._require_contents().array() if rows is None else copied_out(rows)

    def _require_contents(self) -> ImageInMemory | ImageInFile:
        if self.contents is None:
            raise InputError(
                "This result has no array.",
                hint="A dry run makes none, nor do convert, identify, info, batch and run.",
            )
        return self.contents

    def as_image(self) -> Image | None:
        """For warpcli's own use: the image with its axes and its placement, or None for a table."""
        from warpcli.io.arrays.in_memory import as_numpy, with_array

        if self.rows is not None or self.read_rows:
            return None
        contents = self._require_contents()
        # Once the caller has the array, that counts: it may have been edited, and its file removed.
        return (
            with_array(contents.description, as_numpy(self.data)) if "data" in vars(self) else contents.image
        )

    @property
    def affine(self) -> Array | None:
        """From voxel indices (x, y, z) to RAS mm."""
        if self.grid is None:
            return None
        return self.grid.placement.matrix if self.grid.placement else self.grid.world_from_index

    @property
    def summary(self) -> str:
        """One line on what was written."""
        facts = ["x".join(map(str, self.grid.sizes))] if self.grid else []
        facts += [self.details["dtype"]] if "dtype" in self.details else []
        facts += ["{engine} engine on {device}".format_map(self.details)] if "engine" in self.details else []
        if "inversion" in self.details:
            facts.append("inverted to within {residual_voxels} voxel".format_map(self.details["inversion"]))
        return f"{self.output} ({', '.join(facts)})" if facts else str(self.output)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.data.__array__(dtype, copy=copy)
