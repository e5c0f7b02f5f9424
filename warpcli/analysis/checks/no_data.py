"""Warn where a blending kernel mixes the value that marks missing cells into measured ones."""

import math

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.engines.dtypes import cast
from warpcli.io.image import Image
from warpcli.runtime.context import warn

_MOST_SCANNED = 1 << 24


def check(job: CheckedJob) -> None:
    if job.image.meaning.extras.no_data is None or not job.blends or job.options["dry_run"]:
        return
    shrinks = job.options.get("antialias") and not job.grid.same_as(job.image.grid)
    if shrinks or not job.summary.copies:
        warn_of_blending(job.image)


def warn_of_blending(image: Image) -> None:
    """An image that is too large to scan is taken to have the cells that it has a mark for."""
    # NaN gives no false value, and has a check of its own.
    if (mark := image.meaning.extras.no_data) is None or math.isnan(mark):
        return
    small, stored = image.grid.box.size * image.frames <= _MOST_SCANNED, cast(np.array([mark]), image.dtype)
    if not small or any((slab == stored).any() for slab in image.slabs()):
        warn(
            "no-data",
            f"{image.name} marks its no-data cells with {mark:.10g}, which is blended into their neighbours "
            "as if it were measured. Use -i nearest, or replace it with NaN first.",
        )
