"""Warn where `--shape` or `size=` is a matrix's dsize, and gives the result a false voxel size."""

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.checks.matrix_output_size import size_option
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import of_frame
from warpcli.geometry.matrices import Array, transform
from warpcli.io.registry import family_of
from warpcli.resample.lowering import as_matrix, lower
from warpcli.runtime.context import warn
from warpcli.transforms.chain import Bound

# As logarithms of a ratio. A registration's own scaling is the specimen's, and makes no voxel size false.
_UNNOTICED, _MOST_OF_A_REGISTRATION = 0.01, 0.15


def _in_words(spacing: Array, grid: Grid) -> str:
    unit, scale = ("mm", 1) if grid.anatomical or spacing.min() >= 0.1 else ("um", 1000)
    return f"{' x '.join(f'{length * scale:.3g}' for length in spacing)} {unit}"


def check(job: CheckedJob) -> None:
    chain, before = job.chain, job.chain.unresampled
    if not (chain.links and before) or "plain" in (job.grid.kind, job.image.grid.kind):
        return
    if (family := family_of(job.output)) and not family.holds_voxel_size:
        return
    for bound in chain.links if job.options.get("reference") is None else ():
        if bound.spec.size:
            _check_size(bound)
    if before is not chain.target and not chain.links[-1].spec.size:
        _check_resampling(job, chain.links[-1], before)


def _true_spacing(bound: Bound) -> Array | None:
    """How far apart, where the link starts, the samples at the middle of its result are."""
    if not (bound.link.follows_shape and bound.end) or bound.link.tool.coordinates == "normalised":
        return None
    if (matrix := as_matrix(lower([bound.end.world_from_index, *of_frame(bound.maps, 0)]))) is None:
        return None
    centre, steps = bound.end.centre, np.eye(3)[: bound.end.ndim] / 2
    with np.errstate(all="ignore"):
        across = transform(matrix, centre + steps) - transform(matrix, centre - steps)
    return np.asarray(np.linalg.norm(across, axis=1))


def _check_size(bound: Bound) -> None:
    spec, end, true = bound.spec, bound.end, _true_spacing(bound)
    if end is None or true is None or (spec.source if spec.invert else spec.target) is not None:
        return
    kept = end.spacing[: end.ndim]
    with np.errstate(all="ignore"):
        scales = (np.abs(np.log(kept / true)) > _MOST_OF_A_REGISTRATION).any()
    if scales and not (bound.start and bound.start.shape == end.shape):
        warn(
            "voxel-size",
            f"size= keeps the voxel size of {_in_words(kept, end)}, but after {spec.name} the voxels measure "
            f"{_in_words(true, end)}. In place of size=, give -r with an image of that shape and the true "
            "voxel size; or correct the output's header.",
        )


def _check_resampling(job: CheckedJob, last: Bound, before: Grid) -> None:
    if (true := _true_spacing(last)) is None:
        return
    # Not the output's grid, whose axes `--orient` may have permuted.
    written, old = (job.chain.target or before).spacing[: len(true)], before.spacing[: len(true)]
    with np.errstate(all="ignore"):
        error, change, scaling = np.abs(np.log([written / true, written / old, old / true]))
    false = (error > _UNNOTICED) & (error > np.minimum(scaling, _MOST_OF_A_REGISTRATION))
    if (false & (change > _UNNOTICED)).any():
        option = "--shape" if job.options.get("shape") else "--spacing"
        way_out = (
            f"add {size_option(job.grid)} to the matrix, which keeps the voxel size"
            if (scaling <= _MOST_OF_A_REGISTRATION).all()
            else "give -r with an image of that shape and the true voxel size; or correct the output's header"
        )
        warn(
            "voxel-size",
            f"The output is given a voxel size of {_in_words(written, job.grid)}, as if {option} kept the "
            f"field of view, but after {last.spec.name} its voxels measure {_in_words(true, job.grid)}. "
            f"In place of {option}, {way_out}.",
        )
