"""Warn where an image shrinks so much that it aliases."""

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.runtime.context import warn

_MOST_SHRINKING = 2.001


def check(job: CheckedJob) -> None:
    if job.blends and not job.options["antialias"] and (times := job.summary.shrinking) > _MOST_SHRINKING:
        warn(
            "shrinking",
            f"{job.image.name} shrinks {times:.3g} times, so fine detail aliases. Add --antialias.",
        )
