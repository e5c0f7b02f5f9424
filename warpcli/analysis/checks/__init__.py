"""Checks for likely mistakes that would give a wrong image and no error. Each is one module."""

from warpcli.analysis.checks import (
    directions,
    field_grid,
    fill,
    inverse_gap,
    labels,
    matrix_output_size,
    merged_labels,
    no_data,
    overlap,
    scaled_flow,
    sheared,
    shrinking,
    spreading_nan,
    tiff_origins,
    voxel_size,
)
from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.runtime.context import current_job

# The warning's name, its check, and the commands that run it.
_CHECKS = (
    ("field-grid", field_grid.check, ("apply", "splat")),
    ("field-grid", scaled_flow.check, ("apply", "splat")),
    ("shape", matrix_output_size.check, ("apply", "splat")),
    ("voxel-size", voxel_size.check, ("apply", "splat")),
    ("sheared", sheared.check, ("apply", "splat")),
    ("placement", tiff_origins.check, ("apply",)),
    ("overlap", overlap.check, ("apply",)),
    ("inversion", inverse_gap.check, ("apply",)),
    ("directions", directions.check, ("apply", "splat")),
    ("fill", fill.check, ("apply", "resize")),
    ("nan", spreading_nan.check, ("apply", "resize")),
    ("no-data", no_data.check, ("apply", "resize", "splat")),
    ("shrinking", shrinking.check, ("apply",)),
    ("labels", labels.check, ("apply", "resize", "splat")),
    ("lost-labels", merged_labels.check, ("apply", "resize")),
)
# These are shown only the part of a chunked input that the output reads.
_READING_SAMPLES = (
    directions.check,
    fill.check,
    spreading_nan.check,
    no_data.check,
    labels.check,
    merged_labels.check,
)


def run_checks(job: CheckedJob) -> None:
    """Check a job on an image before any of its work is done."""
    for name, check, commands in _CHECKS:
        if job.command in commands and name not in current_job().ignored:
            check(job.in_view if check in _READING_SAMPLES else job)
