"""Warn where a kernel blends the ids of a label map, or the two values of a mask."""

from collections.abc import Callable

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.labels.recognise import Labels, find_labels_anywhere
from warpcli.geometry.maps import frame_count, of_frame
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.io.long_arrays import tally
from warpcli.io.registry import family_of
from warpcli.resample.lowering import as_matrix, lower
from warpcli.runtime.context import current_job, warn


def check(job: CheckedJob) -> None:
    options, splat = job.options, job.command == "splat"
    if not job.blends or options["dry_run"]:
        return
    if _only_moves(job) or not (labels := find_labels_anywhere(job.image)):
        return
    if not (job.dtype.kind == "f" or labels.skips or job.adds):
        return
    if labels.mask and (job.adds or _asks_for_fractions(job)):
        return
    way_out = "Use warpcli apply with -i label" if splat else "Use -i label"
    if labels.mask:
        family = family_of(job.output)
        fractions = "--ignore labels" if family and not family.holds_floats else "--dtype float32"
        way_out += f", or {fractions} if you want fractions"
    _warn(job.image, labels, "splat" if splat else f"-i {options['interp']}", way_out)


def check_samples(
    image: Image, interp: str, values: Array, between: Array, nearest: Callable[[], Array]
) -> None:
    """Warn if a value that a blending kernel read `between` samples is not the `nearest` sample."""
    if "labels" in current_job().ignored or not (labels := find_labels_anywhere(image)):
        return

    @np.errstate(invalid="ignore")
    def is_blend(read: Array, ids: Array, counts: Array) -> Array:
        return np.asarray(counts & (np.abs(read - ids) > 0.01 + 1e-6 * np.abs(ids)).any(axis=1))

    if blended := tally(is_blend, values, nearest(), between).rows:
        count = tally(np.asarray, between).rows
        _warn(image, labels, f"at {blended} of {count} points -i {interp}", "Use -i label")


def _only_moves(job: CheckedJob) -> bool:
    """Whether every output sample is one of the input's."""
    if frame_count(job.chain.maps) > 1:
        return False
    if job.command == "splat":
        # The summary pulls, for which a forward flow would have to be inverted.
        maps = [job.image.grid.world_from_index, *of_frame(job.chain.onwards, 0), job.grid.index_from_world]
        matrix = as_matrix(lower(maps))
        return matrix is not None and bool((matrix == np.round(matrix)).all())
    return job.summary.copies and not (job.options["antialias"] and job.summary.shrinking > 1)


def _asks_for_fractions(job: CheckedJob) -> bool:
    """A mask that is made floats, or modulated, is meant as an amount."""
    options = job.options
    floats = options["dtype"] and np.dtype(options["dtype"]).kind == "f"
    own_floats = floats and "dtype" not in current_job().options_inherited
    return bool(own_floats or options.get("modulate") or job.chain.modulates)


def _warn(image: Image, labels: Labels, blender: str, way_out: str) -> None:
    kind, between = ("a mask", "its two") if labels.mask else ("a label map", "labels")
    warn(
        "labels",
        f"{image.name} looks like {kind}, and {blender} makes new values between {between}. {way_out}.",
    )
