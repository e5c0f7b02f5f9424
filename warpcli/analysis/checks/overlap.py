"""Warn where the output hardly meets the input."""

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.geometry.grid import Grid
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


def check(job: CheckedJob) -> None:
    image, summary = job.image, job.summary
    # Under the repeating paddings there is image everywhere.
    if (
        job.options["padding"] in ("zeros", "cutoff", "border")
        and (overlap := summary.overlap) < _LITTLE_OVERLAP
    ):
        affine_part = not is_singular(summary.matrix)
        read = transform(summary.matrix, summary.target.corners(0.5)) if affine_part else summary.positions
        warn(
            "overlap",
            f"The output hardly overlaps {image.name} ({overlap:.0%}): it reads {_extent(read, image.grid)}, "
            f"but the image spans {_extent(image.grid.corners(0.5), image.grid)}. Check -r, and each "
            "transform's direction and format (warpcli identify); or add --fit.",
        )
