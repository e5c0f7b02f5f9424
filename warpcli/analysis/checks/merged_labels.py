"""Warn where the output's type cannot hold the ids of a label map."""

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.labels.read_rows import may_be_scanned, sampled_bands
from warpcli.analysis.labels.recognise import find_labels
from warpcli.engines.dtypes import cast
from warpcli.geometry.matrices import Array
from warpcli.runtime.context import warn

_TYPES = ("uint8", "uint16", "int16", "int32", "uint32", "int64", "uint64", "float64")


def check(job: CheckedJob) -> None:
    image, options = job.image, job.options
    dtype = np.dtype(options["dtype"] or image.dtype)
    # NumPy calls it safe to make 64-bit integers float64.
    holds_all = dtype == image.dtype or (np.can_cast(image.dtype, dtype) and image.dtype.itemsize < 8)
    if holds_all or options["dry_run"] or image.channels > 1 or (job.blends and not job.summary.copies):
        return
    if not find_labels(image, presumed=options.get("interp") == "label"):
        return
    from warpcli.analysis.labels.count import all_ids, distinct, listed, shares_in_view

    whole = may_be_scanned(image)
    ids = all_ids(image) if whole else distinct(sampled_bands(image))
    changed = ids[~_held(ids, dtype)]
    if whole and len(changed):
        changed = changed[shares_in_view(job, changed) > 0]
    if len(changed):
        enough = next((name for name in _TYPES if _held(ids, np.dtype(name)).all() and whole), image.dtype)
        warn(
            "lost-labels",
            f"--dtype {dtype} cannot hold {'' if whole else 'at least '}{len(changed)} of the labels of "
            f"{image.name} ({listed(changed)}), which merge or take other ids. Use --dtype {enough}.",
        )


def _held(ids: Array, dtype: np.dtype[np.generic]) -> Array:
    whole = np.rint(ids) if ids.dtype.kind == "f" else ids
    held: Array = cast(cast(whole, dtype), ids.dtype) == whole
    return held
