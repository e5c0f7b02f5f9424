"""Warn where a TIFF reference is a part of the input by its origin, which `-r` does not heed."""

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.runtime.context import warn


def check(job: CheckedJob) -> None:
    source, reference = job.image.grid, job.chain.unresampled
    # A transform was found in the images' own pixels, and holds any offset between them itself.
    if job.chain.links or reference is None or {source.kind, reference.kind} != {"calibrated"}:
        return
    shift = (
        np.subtract(reference.stated_origin or (0, 0, 0), source.stated_origin or (0, 0, 0)) / source.spacing
    )
    same_view = np.allclose(reference.spacing * reference.shape, source.spacing * source.shape, 0.05, 0)
    if reference.stated_origin and not same_view and np.abs(shift).max() > 0.5:
        back = ",".join(f"{0 - step:.6g}" for step in shift[: source.ndim])
        warn(
            "placement",
            f"The origins of {job.image.name} and the reference differ, but -r lays their first voxels "
            f"together. To line them up by their origins, add -t translate:{back}.",
        )
