"""Warn where an inverted field reads the image across the gap at its boundary.

A field that is the identity outside its grid, as ITK's are, jumps there unless its vectors end at zero.
Where they point inwards, no point goes to a gap just inside, and the inverse continues the edge across it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Box, as_shape
from warpcli.geometry.maps import MapLike, as_map, inverted, of_frame
from warpcli.geometry.matrices import Array, inverse, is_singular, transform
from warpcli.resample.at_points import located, within
from warpcli.resample.locator import Locator
from warpcli.runtime.context import dropping_warnings, warn

GAP = (
    "the gap at the boundary of an inverted field, where it has no inverse, so its edge was continued. "
    "Add ,outside=edge to that transform if this is meant, or ,outside=fill to leave the gap blank."
)

# In the field's voxels. A narrower gap changes less than interpolation does.
_NARROWEST = 0.3
_POINTS_A_SIDE, _SAMPLES_READ = 16, 32


def _just_outside(field: Lookup) -> Array:
    """Indices on a box around the field's grid, as `[1, 1, point, 3]`."""
    ticks = [np.linspace(0, n - 1, min(n, _POINTS_A_SIDE)) for n in field.shape]
    faces: list[Array] = []
    for axis, (bounds, side) in product(range(3), ((field.low, -1), (field.high, 1))):
        if np.isfinite(bounds[axis]):
            across = [*ticks[:axis], [bounds[axis] + side * _NARROWEST], *ticks[axis + 1 :]]
            faces.append(np.stack(np.meshgrid(*across), axis=-1).reshape(-1, 3))
    return np.concatenate(faces)[None, None]


def _read_across_gap(
    job: CheckedJob, field: Lookup, before: Sequence[MapLike], after: Sequence[MapLike]
) -> Array:
    """Return indices of the input that the output reads only because the field's edge is continued."""
    locator, starts = (
        Locator(job.locator.engine),
        transform(inverse(field.index_from_point), _just_outside(field)),
    )
    ends = locator.locate([replace(field, low=(-np.inf,) * 3, high=(np.inf,) * 3)], starts)
    at_rest = transform(field.index_from_point @ inverse(field.beyond), ends)
    in_gap = ((at_rest >= field.low) & (at_rest < field.high)).all(-1)
    read = located(locator, [*after, job.image.grid.index_from_world], starts[in_gap])
    on_input = within(read, job.image.grid)
    shown = located(
        locator, [*inverted(before, "The chain"), job.grid.index_from_world], ends[in_gap][on_input]
    )
    return np.asarray(read[on_input][within(shown, job.grid)])


def _holds_content(job: CheckedJob, indices: Array) -> bool:
    """Whether the input is more than background at some of these indices."""
    some = np.rint(indices[:: -(-len(indices) // _SAMPLES_READ)]).clip(
        0, np.subtract(job.image.grid.shape, 1)
    )
    return any(np.nan_to_num(job.image.read(0, Box(as_shape(at), (1, 1, 1)))).any() for at in some)


def check(job: CheckedJob) -> None:
    maps = list(map(as_map, of_frame(job.chain.maps, 0)))
    for at, part in enumerate(maps):
        field = part.undoes.worked_out(job.locator).as_lookup if part.undoes else None
        if not field or np.isinf(field.low).all() or is_singular(field.beyond):
            continue
        indices = np.empty((0, 3))
        # Other links are inverted only for this look, so what that meets is no fault of the job's.
        with suppress(InputError), dropping_warnings():
            indices = _read_across_gap(job, field, maps[:at], maps[at + 1 :])
        if len(indices) and not job.options["dry_run"] and _holds_content(job, indices):
            warn("inversion", f"{part.name}: part of {job.image.name} is read across {GAP}")
