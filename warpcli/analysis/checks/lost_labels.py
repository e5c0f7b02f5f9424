"""Warn where labels that lie within the output's field of view get none of its samples.

Only the output itself can tell, so this check watches its blocks go by, and warns as the last is made.
"""

import threading
from dataclasses import replace

import numpy as np

from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.labels.read_rows import may_be_scanned
from warpcli.analysis.labels.recognise import find_labels
from warpcli.engines.dtypes import cast
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import Image
from warpcli.runtime.context import current_job, warn

# A label that a crop leaves a sliver of is left out on purpose.
_MOSTLY = 0.5


def watched_for_lost_labels(job: CheckedJob, output: Image) -> Image:
    """Return the image to deliver for `output`: the same samples, watched if labels could be lost."""
    image, options = job.in_view.image, job.options
    if job.blends or options["dry_run"] or options.get("scheduler") or "lost-labels" in current_job().ignored:
        return output
    if image.channels > 1 or not may_be_scanned(job.image) or options.get("modulate") or job.chain.modulates:
        return output
    if job.summary.copies and job.summary.shrinking <= 1:
        return output
    # A palette's indices are as often a photograph's colours as classes.
    plain = replace(image, meaning=replace(image.meaning, palette=None))
    if not find_labels(plain, presumed=options["interp"] == "label"):
        return output
    return replace(output, reader=_Watcher(job, output))


class _Watcher:
    """Passes on the output's blocks, and strikes the ids in its first frame off the input's."""

    def __init__(self, job: CheckedJob, output: Image) -> None:
        from warpcli.analysis.labels.count import all_ids

        self._job, self._output = job, output
        ids = all_ids(job.in_view.image)
        self._missing, self._count = ids[np.abs(ids.astype(float)) > 0.5], np.count_nonzero(np.rint(ids))
        self._boxes: set[Box] = set()
        self._unseen = output.grid.box.size
        self._lock = threading.Lock()

    def read(self, frame: int, box: Box) -> Array:
        from warpcli.analysis.labels.count import among, ids_in

        block = self._output.read(frame, box)
        if frame or not len(self._missing):
            return block
        seen = ids_in(block)
        with self._lock:
            if box not in self._boxes:
                self._boxes.add(box)
                self._missing = self._missing[~among(cast(self._missing, block.dtype), seen)]
                self._unseen -= box.size
                if self._unseen == 0 and len(self._missing):
                    self._report()
        return block

    def _report(self) -> None:
        from warpcli.analysis.labels.count import listed, shares_in_view

        # Only the whole input can tell how much of a label lies beyond the part in view.
        lost = self._missing[shares_in_view(self._job, self._missing) > _MOSTLY]
        if len(lost):
            grids = "--spacing, --shape or " + ("--factor" if self._job.command == "resize" else "-r")
            warn(
                "lost-labels",
                f"{len(lost)} of the {self._count} labels of {self._job.image.name} ({listed(lost)}) "
                f"vanish: they lie within the output, but get no voxel of it. Use a finer grid ({grids}), "
                "or move the other image to the labels.",
            )
