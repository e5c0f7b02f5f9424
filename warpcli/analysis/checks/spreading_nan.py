"""Warn where a blending kernel spreads NaN over valid samples."""

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.sampled_slices import sample_slices
from warpcli.engines.interface import KERNELS
from warpcli.resample.part_in_view import box_around
from warpcli.runtime.context import warn

# The share of the samples that NaN may reach. It lets a few dead pixels pass.
_MOST_REACHED = 0.005


def check(job: CheckedJob) -> None:
    image, options = job.image, job.options
    if image.dtype.kind != "f" or not job.blends or options["dry_run"]:
        return
    summary, ndim = job.summary, image.grid.ndim
    widths = np.linalg.norm(summary.matrix[:ndim, :3], axis=1).clip(1, None if options["antialias"] else 1)
    if (summary.copies and widths.max() < 1.001) or not (region := box_around(summary.extremes, image.grid)):
        return
    values = sample_slices(image, region=region, ends=True)
    if (finite := np.isfinite(values)).all():
        return
    kernel = KERNELS[options["interp"]]
    # A B-spline gives NaN only where linear would.
    reach = np.prod(widths * (2 if kernel.prefiltered else kernel.taps))
    if (1 - finite.mean()) * reach > _MOST_REACHED:
        what = "NaN" if np.isnan(values).any() else "infinity"
        warn(
            "nan",
            f"{image.name} holds {what}, which -i {options['interp']} spreads to every sample that weighs "
            f"it, so the valid region shrinks. Use -i nearest, or replace the {what} first.",
        )
