"""A job as the checks see it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from warpcli.analysis.checks.map_summary import MapSummary
from warpcli.engines.interface import KERNELS
from warpcli.geometry.grid import Grid
from warpcli.io.image import Image
from warpcli.resample.locator import Locator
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

    @property
    def blends(self) -> bool:
        """Whether its kernel makes values between those of the input."""
        return not KERNELS[self.options.get("interp", "linear")].copies
