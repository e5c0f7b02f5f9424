"""Warn where `--shape` is a matrix's dsize, and the voxel size that it implies is not the result's."""

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import of_frame
from warpcli.geometry.matrices import Array, transform
from warpcli.io.registry import family_of
from warpcli.resample.lowering import as_matrix, lower
from warpcli.runtime.context import warn

# As logarithms of a ratio. A registration's own scaling is the specimen's, and makes no voxel size false.
_UNNOTICED, _MOST_OF_A_REGISTRATION = 0.01, 0.15


def _in_words(spacing: Array, grid: Grid) -> str:
    unit, scale = ("mm", 1) if grid.anatomical or spacing.min() >= 0.1 else ("um", 1000)
    return f"{' x '.join(f'{length * scale:.3g}' for length in spacing)} {unit}"


def check(job: CheckedJob) -> None:
    chain, before = job.chain, job.chain.unresampled
    if (
        not (chain.links and before)
        or before is chain.target
        or "plain" in (job.grid.kind, job.image.grid.kind)
    ):
        return
    last, family = chain.links[-1], family_of(job.output)
    if not (last.link.follows_shape and last.end) or last.link.tool.coordinates == "normalised":
        return
    matrix = as_matrix(lower([last.end.world_from_index, *of_frame(last.maps, 0)]))
    if matrix is None or (family and not family.holds_voxel_size):
        return
    ndim, centre = job.grid.ndim, last.end.centre
    steps = np.eye(3)[:ndim] / 2
    with np.errstate(all="ignore"):
        true = np.linalg.norm(transform(matrix, centre + steps) - transform(matrix, centre - steps), axis=1)
        written, old = job.grid.spacing[:ndim], before.spacing[:ndim]
        error, change, scaling = np.abs(np.log([written / true, written / old, old / true]))
    false = (error > _UNNOTICED) & (error > np.minimum(scaling, _MOST_OF_A_REGISTRATION))
    if (false & (change > _UNNOTICED)).any():
        option = "--shape" if job.options.get("shape") else "--spacing"
        warn(
            "voxel-size",
            f"The output is given a voxel size of {_in_words(written, job.grid)}, as if {option} kept the "
            f"field of view, but after {last.spec.name} its voxels measure {_in_words(true, job.grid)}. "
            f"In place of {option}, give -r with an image of that shape and the true voxel size; "
            "or correct the output's header.",
        )
