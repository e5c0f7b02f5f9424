"""Warn where the output hardly meets the input."""

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.checks.map_summary import MapSummary
from warpcli.geometry.grid import Grid
from warpcli.geometry.grid_steps import WINDOW_OPTIONS, grid_options_in
from warpcli.geometry.matrices import Array, is_singular, transform
from warpcli.runtime.context import warn

_LITTLE_OVERLAP = 0.1


def _extent(indices: Array, grid: Grid) -> str:
    points = transform(grid.world_from_index, indices) if grid.anatomical else indices
    if not len(points := points[np.isfinite(points).all(1)]):
        return "nothing"
    ranges = zip("xyz"[: grid.ndim], points.min(0), points.max(0), strict=False)
    return (
        ", ".join(f"{axis} {low:.4g} to {high:.4g}" for axis, low, high in ranges) + " mm" * grid.anatomical
    )


def _is_chosen_window(job: CheckedJob) -> bool:
    """Whether only a crop or a canvas makes the overlap small, and still shows some of the input."""
    source, whole = job.image.grid, job.chain.target
    if whole is None or not {*grid_options_in(job.options)} & {*WINDOW_OPTIONS}:
        return False
    # The lattice may step over a small image, but a margin and a canvas leave that in the middle.
    middle = job.grid.centred((1, 1, 1), np.ones(3), job.grid.centre)
    in_middle, in_whole = (MapSummary(source, grid, job.chain, job.locator) for grid in (middle, whole))
    shows = job.summary.overlap > 0 or in_middle.inside.any()
    return bool(shows and (job.options.get("fit") or in_whole.overlap >= _LITTLE_OVERLAP))


def check(job: CheckedJob) -> None:
    image, summary = job.image, job.summary
    # Under the repeating paddings there is image everywhere.
    if (
        job.options["padding"] in ("zeros", "cutoff", "border")
        and (overlap := summary.overlap) < _LITTLE_OVERLAP
        and not _is_chosen_window(job)
    ):
        affine_part = not is_singular(summary.matrix)
        read = transform(summary.matrix, summary.target.corners(0.5)) if affine_part else summary.positions
        warn(
            "overlap",
            f"The output hardly overlaps {image.name} ({overlap:.0%}): it reads {_extent(read, image.grid)}, "
            f"but the image spans {_extent(image.grid.corners(0.5), image.grid)}. Check -r, and each "
            "transform's direction and format (warpcli identify); or add --fit.",
        )
