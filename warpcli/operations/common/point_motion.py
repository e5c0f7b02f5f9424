"""Move a file's points through a chain, part by part, and keep count of those that get lost."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.analysis.checks.inverse_gap import GAP
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import MapLike
from warpcli.geometry.matrices import Array
from warpcli.io.long_arrays import Tally
from warpcli.io.point_files.point_file import PointFile
from warpcli.io.point_files.registry import is_table_name
from warpcli.resample.at_points import located
from warpcli.resample.locator import Locator
from warpcli.runtime.context import dropping_warnings, warn
from warpcli.runtime.progress import Progress

# How many of a surface's vertices decide whether it is mirrored.
_PROBES = 500


def _added(tally: Tally, found: Array, start: int) -> Tally:
    """Add to `tally` the rows marked in `found`, of a part that begins at row `start`."""
    if not found.any():
        return tally
    return Tally(tally.rows + int(found.sum()), tally.first if tally.rows else start + int(found.argmax()))


class ChainMotion:
    """The `Motion` of `io/point_files/point_file.py`. `maps` are `ndim`D, and go from point to point."""

    def __init__(
        self,
        given: PointFile,
        output: Path | None,
        maps: Sequence[MapLike],
        locator: Locator,
        ndim: int,
        target: Grid | None,
    ) -> None:
        self._holds_missing = output is None or is_table_name(output)
        self._given, self._maps, self._locator, self._ndim, self.target = given, maps, locator, ndim, target
        self._count, self._report = 0, locator.report()
        self._unplaced = self._strayed = Tally(0, -1)
        self._progress = Progress(max(1, given.count))

    def move(self, positions: Array) -> Array:
        """A point that starts or lands nowhere is NaN on every axis."""
        # In 2D an empty z must not make the point's x and y NaN on its way through a matrix.
        start = positions if self._ndim == 3 else np.pad(positions[:, :2], [(0, 0), (0, 1)])
        placed: Array
        # Looking row by row would take as long as the moving, so only a part that needs it pays.
        if np.isfinite(start).all():
            placed, moved = np.broadcast_to(True, len(start)), located(self._locator, self._maps, start)
        else:
            placed, moved = np.asarray(np.isfinite(start).all(axis=1)), np.full_like(start, np.nan)
            moved[placed] = located(self._locator, self._maps, start[placed])
        if not np.isfinite(moved).all():
            lost = ~np.isfinite(moved).all(axis=1)
            moved[lost] = np.nan
            self._unplaced = _added(self._unplaced, ~placed, self._count)
            self._strayed = _added(self._strayed, lost & placed, self._count)
            self._refuse_strays()
        self._count, self._report = self._count + len(moved), self._locator.report()
        self._progress.advance(len(moved))
        return moved[:, : self._given.ndim]

    def _refuse_strays(self) -> None:
        if self._strayed.rows and not self._holds_missing:
            raise InputError(
                f"{self._given.where(self._strayed.first)} lands nowhere, which its format cannot hold.",
                hint="If it lies beyond a field, give that field outside=edge or outside=identity. "
                "If the field has holes or folds, use the inverse that the registration wrote.",
            )

    def mirrors(self, positions: Array) -> bool:
        if not len(positions):
            return False
        probes = positions[:: -(-len(positions) // _PROBES)]
        step = float(np.ptp(probes, axis=0).max()) / 100 or 1.0
        corners = probes[:, None] + np.eye(4, 3, -1) * step
        with dropping_warnings(), np.errstate(all="ignore"):
            moved = located(self._locator, self._maps, corners.reshape(-1, 3)).reshape(-1, 4, 3)
            volumes = np.linalg.det(moved[:, 1:] - moved[:, :1])
        return bool((volumes < 0).sum() > (volumes > 0).sum())

    def finish(self) -> None:
        if in_gap := self._report.get("inversion", {}).get("gap_positions"):
            warn("inversion", f"{in_gap} of {self._count} points lie in {GAP}")
        for these, cause in ((self._unplaced, "had no position"), (self._strayed, "landed nowhere")):
            if these.rows:
                result = ", and the result there is nan" if self._holds_missing else ""
                warn(
                    "missing",
                    f"{these.rows} of {self._count} points {cause}{result}. "
                    f"The first is at {self._given.where(these.first)}.",
                )

    def details(self) -> dict[str, Any]:
        return {"points": self._count} | self._report | {"lost": self._unplaced.rows + self._strayed.rows}
