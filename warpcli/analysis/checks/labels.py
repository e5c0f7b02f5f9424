"""Warn where a kernel blends the ids of a label map."""

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.label_maps import looks_like_labels
from warpcli.runtime.context import warn


def check(job: CheckedJob) -> None:
    if job.blends and not job.options["dry_run"] and not job.summary.copies and looks_like_labels(job.image):
        warn(
            "labels",
            f"{job.image.name} looks like a label map, and -i {job.options['interp']} makes new values "
            "between labels. Use -i label.",
        )
