"""Note where an image takes a sheared grid, which ITK cannot open."""

from pathlib import Path

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.geometry.grid import Grid
from warpcli.io.registry import family_of
from warpcli.runtime.context import warn

_OTHER_REFERENCE = "give -r an image without shear"


def check(job: CheckedJob) -> None:
    way_out = "leave out --header-only" if job.options.get("header_only") else _OTHER_REFERENCE
    note_shear(job.output, job.grid, job.image.grid, way_out)


def note_shear(
    output: Path | None, grid: Grid, source: Grid | None = None, way_out: str = _OTHER_REFERENCE
) -> None:
    """Note a sheared output, unless the `source` is sheared too, so that ITK could not open that either."""
    family = family_of(output)
    if family and family.read_header and grid.sheared and not (source and source.sheared):
        warn(
            "sheared",
            f"{output} takes a sheared grid, whose axes are not at right angles. The image is right, but ITK "
            f"and ANTs cannot open such a NIfTI. For them, {way_out}.",
        )
