"""A job as the checks see it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.analysis.checks.map_summary import MapSummary
from warpcli.engines.interface import KERNELS
from warpcli.geometry.grid import Grid
from warpcli.io.image import Image
from warpcli.resample.locator import Locator
from warpcli.resample.part_in_view import part_in_view
from warpcli.transforms.chain import Chain


@dataclass(frozen=True)
class CheckedJob:
    command: str
    image: Image
    chain: Chain
    grid: Grid
    """The output's."""
    locator: Locator
    options: Mapping[str, Any]
    output: Path | None = None
    """The file that it writes, if any."""

    @cached_property
    def summary(self) -> MapSummary:
        return MapSummary(self.image.grid, self.grid, self.chain, self.locator)

    @cached_property
    def in_view(self) -> "CheckedJob":
        """The job for a check that reads samples: a chunked input is cut down to what the output shows."""
        if not (box := part_in_view(self.image, self.grid, self.chain.maps, self.locator)):
            return self
        return replace(self, image=self.image.for_part(box).cropped(box))

    @property
    def adds(self) -> bool:
        """Whether it is a `splat` that sums what lands in a cell."""
        return self.options.get("reduce") == "add"

    @property
    def dtype(self) -> np.dtype[Any]:
        """The output's type."""
        return np.dtype(self.options["dtype"] or (np.float32 if self.adds else self.image.dtype))

    @property
    def blends(self) -> bool:
        """Whether its kernel makes values between those of the input."""
        return not KERNELS[self.options.get("interp", "linear")].copies
