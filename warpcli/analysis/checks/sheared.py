"""Note where an image takes a sheared grid, which ITK cannot open."""

from pathlib import Path

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.geometry.grid import Grid
from warpcli.io.registry import is_volume
from warpcli.runtime.context import warn


def check(job: CheckedJob) -> None:
    note_shear(job.output, job.grid, job.image.grid)


def note_shear(output: Path | None, grid: Grid, source: Grid | None = None) -> None:
    """An input that is sheared itself loses no reader."""
    if is_volume(output) and grid.sheared and not (source and source.sheared):
        warn(
            "sheared",
            f"{output} takes a sheared grid, whose axes are not at right angles. The image is right, but ITK "
            "and ANTs cannot open such a NIfTI. For them, give -r an image without shear.",
        )
