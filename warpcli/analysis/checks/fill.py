"""Warn where the fill shows, and is not the value that belongs there."""

from typing import Any

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.sampled_slices import sample_slices
from warpcli.commands.parsing import LEAST_FILL
from warpcli.engines.dtypes import cast
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.io.pictures import PICTURES
from warpcli.io.registry import family_of
from warpcli.runtime.context import current_job, warn

_AIR = -1000
# Scanners put air between -1024 and about -950, before noise.
_AIR_SPREAD = 100
# A body, or its table, can take up most of the rim of a CT.
_SOME_OF_RIM, _MOST_OF_RIM = 0.15, 0.6
_MANY_LEVELS = 16


def check(job: CheckedJob) -> None:
    if (doubt := doubt_of_fill(job)) and _shows(job):
        warn("fill", doubt)


def doubt_of_fill(job: CheckedJob) -> str | None:
    """Return the warning that is due if the fill shows. `splat` learns that only from its holes."""
    dtype = job.dtype
    if "fill" in current_job().options_given:
        # The least value is stored as the samples that hold it are.
        return None if job.options["fill"] == LEAST_FILL else _stored_otherwise(job, dtype)
    if job.command != "splat" and job.image.own_fill(dtype) is not None:
        return None
    # A sum is rightly 0 where nothing lands.
    return None if job.adds else _tools_own(job, dtype) or _false_background(job, dtype)


def _stored_otherwise(job: CheckedJob, dtype: np.dtype[Any]) -> str | None:
    """The warning for a `--fill` that would become another value, beyond harmless rounding."""
    given = np.array(job.options["fill"], float)
    if not given.any():
        return None
    stored = cast(given, dtype)
    kept = np.isfinite(stored) == np.isfinite(given) if dtype.kind == "f" else stored == given
    if kept.all() or ((np.abs(stored - given) <= 0.5).all() and _has_many_levels(job, given[~kept])):
        return None
    asked, got = (",".join(f"{value:.10g}" for value in values) for values in (given, stored))
    wider = "float64" if dtype.kind == "f" or dtype.itemsize > 2 else "float32"
    in_picture = job.output and family_of(job.output) is PICTURES
    way_out = f"Write a .tif with --dtype {wider}" if in_picture else f"Add --dtype {wider}"
    return (
        f"The output is {dtype}, which cannot hold --fill {asked}, so that becomes {got}. "
        f"{way_out}, or give a fill that fits."
    )


def _has_many_levels(job: CheckedJob, fill: Array) -> bool:
    """Whether half a level is a negligible part of the range, as it is not in a mask of 0 and 1."""
    if np.abs(fill).min() >= _MANY_LEVELS or job.options["dry_run"]:
        return True
    return bool((np.abs(sample_slices(job.image).astype(float)) >= _MANY_LEVELS).any())


def _becomes_zero(level: float, dtype: np.dtype[Any]) -> bool:
    return not cast(np.array([level], float), dtype).any()


def _unfilled(job: CheckedJob, name: str) -> str:
    return "what no sample reaches" if job.command == "splat" else f"what lies outside {name}"


def _shows(job: CheckedJob) -> bool:
    positions, grid, padding = job.summary.extremes, job.image.grid, job.options["padding"]
    if not np.isfinite(positions).all():
        return True
    if padding not in ("zeros", "cutoff"):
        return False
    # A blending kernel fades into the fill from the last sample on; under a tenth of it does not count.
    margin = 0.1 if padding == "zeros" and job.blends else 0.5
    outside = (positions < -margin) | (positions > np.subtract(grid.shape, 1) + margin)
    return bool(outside[:, : grid.ndim].any())


def _tools_own(job: CheckedJob, dtype: np.dtype[Any]) -> str | None:
    """The warning for a transform whose file asks for another fill. Inverted, it moves another image."""
    for bound in reversed(job.chain.links):
        if bound.link.fill and not (bound.spec.invert or _becomes_zero(bound.link.fill[1], dtype)):
            setting, value = bound.link.fill
            return (
                f"{bound.spec.name} has the {setting} {value:.10g}, but {_unfilled(job, job.image.name)} "
                f"is filled with 0. Add --fill={value:.10g} for its tool's result, or --fill 0."
            )
    return None


def _false_background(job: CheckedJob, dtype: np.dtype[Any]) -> str | None:
    image = job.image
    # In a photograph or a count of photons 0 is black, which nobody takes for a part of the scene.
    if image.channels > 1 or image.dtype.kind == "u" or job.options["dry_run"]:
        return None
    if job.command != "splat" and not _shows(job):
        return None
    if not (found := _background(image)) or _becomes_zero(found[1], dtype):
        return None
    what, level = found
    # Not the first advice, since outside its round field of view a CT may hold far less than air.
    or_least = ", or --fill min for its least value" * (level == _AIR)
    return (
        f"{image.name} has {what} at its edge, but {_unfilled(job, 'it')} is filled with 0"
        f"{', which in a CT is water' * (level == _AIR)}. Add --fill={level:.7g}{or_least}."
    )


def _background(image: Image) -> tuple[str, float] | None:
    """Describe a background beside which 0 would pass for a measurement, and give the fill that suits it."""
    planes = sample_slices(image)[..., 0]
    rim = np.concatenate([planes[:, [0, -1]].ravel(), planes[:, :, [0, -1]].ravel()]).astype(float)
    if not (rim < 0).any() and (rim == 1).mean() < _MOST_OF_RIM:
        return None
    values = planes[np.isfinite(planes)]
    values = np.sort(values[:: 1 + len(values) // 8192]).astype(float)
    if not len(values) or (low := values[0]) == (high := values[-1]):
        return None
    middle = np.sort(rim)[len(rim) // 2]
    # Outside its round field of view a CT holds a value far below air, so there the air lies further in.
    near_edge = values[values > 1.4 * _AIR] if (rim < 1.4 * _AIR).mean() > _SOME_OF_RIM else rim
    if high > _AIR / 2 and (np.abs(near_edge - _AIR) < _AIR_SPREAD).mean() > _SOME_OF_RIM:
        return f"air (about {_AIR})", _AIR
    marks_gaps = low < _AIR and (rim == low).mean() > _SOME_OF_RIM
    if marks_gaps or (middle < 0 and _is_lowest_level(middle, rim, values)):
        level = float(low if marks_gaps else middle)
        return f"a background of {level:.4g}", level
    # Ratios and p values are 1 where there is nothing to say, and 0 is their most extreme value.
    ratios = image.grid.anatomical and low >= 0 and (values % 1 > 0).mean() > 0.01
    return ("a background of 1", 1) if ratios and (rim == 1).mean() > 0.9 else None


def _is_lowest_level(level: float, rim: Array, values: Array) -> bool:
    """Whether a negative level is flat along the rim, clearly not 0, and low among the sorted `values`."""
    low, high = values[len(values) // 50], values[-1 - len(values) // 200]
    if (rim == level).mean() > _MOST_OF_RIM:
        # A label map's "no label" is near 0 for all its range, and a scaled zero is nearer still.
        return bool(level == -1 or -level > 0.03 * (high - low))
    flat = (np.abs(rim - level) < -0.25 * level).mean() > _MOST_OF_RIM
    return bool(flat and -level > 0.03 * (high - low) and level - low < min(-0.5 * level, 0.2 * (high - low)))
