"""What a command gives back."""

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


@dataclass
class Result:
    details: dict[str, Any]
    """What was done, as `--json` prints it."""
    text: str = ""
    """The same for a reader, where a command or `dry_run` has something to print."""
    output: Path | None = None
    """The file that was written."""
    grid: Grid | None = None
    warnings: list[str] = field(default_factory=list)
    load: Callable[[], Array] | None = field(default=None, repr=False)

    @cached_property
    def data(self) -> Array:
        """The array, in the input's order of axes. One that went to a file is read back on first use."""
        if self.load is None:
            raise InputError("This result has no array.", hint="A dry run makes none.")
        return self.load()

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
