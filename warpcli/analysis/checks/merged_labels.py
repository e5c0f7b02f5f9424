"""Warn where the output's type cannot hold the ids of a label map."""

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.labels.layers import frame_of
from warpcli.analysis.labels.read_rows import may_be_scanned, sampled_bands
from warpcli.analysis.labels.recognise import label_channels
from warpcli.engines.dtypes import cast
from warpcli.geometry.maps import frame_count
from warpcli.geometry.matrices import Array
from warpcli.runtime.context import warn

_TYPES = ("uint8", "uint16", "int16", "int32", "uint32", "int64", "uint64", "float64")


def check(job: CheckedJob) -> None:
    image, options, dtype = job.image, job.options, job.dtype
    # NumPy calls it safe to make 64-bit integers float64.
    holds_all = dtype == image.dtype or (np.can_cast(image.dtype, dtype) and image.dtype.itemsize < 8)
    if holds_all or options["dry_run"] or (job.blends and not job.summary.copies):
        return
    channels = [channel for channel, _ in label_channels(image, presumed=options.get("interp") == "label")]
    if not channels:
        return
    from warpcli.analysis.labels.count import all_ids, among, distinct, listed, shares_in_view

    # A cluster's job may be far more than one machine can read.
    frames = sorted({0, image.frames - 1}) if options.get("scheduler") else range(image.frames)
    scans = may_be_scanned(image)
    whole = scans and len(frames) == image.frames
    ids = changed = np.empty(0, image.dtype)
    for layer in (frame_of(channel, frame) for frame in frames for channel in channels):
        found = all_ids(layer) if scans else distinct(sampled_bands(layer))
        new = found[~_held(found, dtype) & ~among(found, changed)]
        # What is in view is known for the first frame's map only.
        if scans and len(new) and frame_count(job.chain.maps) == 1:
            new = new[shares_in_view(job, new, layer) > 0]
        ids, changed = distinct(np.append(ids, found)), distinct(np.append(changed, new))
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
