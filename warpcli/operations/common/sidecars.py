"""Plan the files that are written beside an output. Each refuses now what it could not write afterwards."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.io.atomic_writes import check_output, write_text
from warpcli.io.image import MEASURE_OF_JOB, Image, Reader, WriteOptions
from warpcli.io.image_files import check_writable, write_image
from warpcli.operations.common.inputs import as_path
from warpcli.operations.common.outputs import Output
from warpcli.operations.common.set_up import ImageJob
from warpcli.resample.lowering import frame_matrices


def add_coverage(output: Output, grid: Grid, mask: Reader) -> None:
    """Plan `--coverage`, if it was given."""
    if path := as_path(output.options["coverage"]):
        image = Image("the coverage", grid, np.dtype(np.uint8), mask, grid.axes, meaning=MEASURE_OF_JOB)
        check_writable(path, image, output.may_replace)
        output.add_sidecar(
            "coverage", path, partial(write_image, path, image, WriteOptions(output.may_replace))
        )


def add_bvecs(output: Output, job: ImageJob) -> None:
    """Plan `--bvecs`, if it was given."""
    if output.options["bvecs"]:
        from warpcli.operations.common.reorient_options import turned_bvecs

        given, path = map(Path, output.options["bvecs"])
        check_output(path, output.may_replace)
        text = turned_bvecs(given, job.image, job.grid, frame_matrices(job.chain.maps))
        output.add_sidecar("bvecs", path, partial(write_text, path, text, output.may_replace))


def watched_for_preview(job: ImageJob, options: Mapping[str, Any]) -> ImageJob:
    """Return the job to compute from. If `--preview` shows means, reading its input adds up the first."""
    image = job.image
    has_many = image.frames > 1 or (image.grid.by_planes and image.grid.shape[2] > 1)
    if not (options["preview"] and has_many) or options["dry_run"] or options.get("interp") == "label":
        return job
    from warpcli.analysis.preview.running_mean import RunningMean

    return job._replace(image=RunningMean(image, image.grid.by_planes).watched)


def add_preview(output: Output, image: Image, job: ImageJob) -> Image:
    """Plan `--preview`, if it was given. Return the image to deliver, from which it takes its samples.

    `job` is what `watched_for_preview` returned.
    """
    if not output.options["preview"]:
        return image
    from warpcli.analysis.preview.figures import Means
    from warpcli.analysis.preview.running_mean import RunningMean, Watcher
    from warpcli.analysis.preview.subsampled_copy import Miniature
    from warpcli.operations.common.preview_output import Preview

    written, block = output.read_back(image) or (None, None)
    preview = Preview(written or image, output, job.chain, job.locator)
    watched, means = preview.watched, None
    if isinstance(job.image.reader, Watcher):
        means = Means(job.image.reader.mean, RunningMean(watched, job.image.reader.mean.over_planes))
        watched = means.after.watched
    # Now, since the output may replace the input.
    shows_input = image.grid.ndim == 2 and not output.options["dry_run"]
    small_input = Miniature(job.image).filled() if shows_input else None
    if means and written:
        means.before.read_all()

    def draw() -> None:
        if means and block:
            means.after.read_all(block)
        elif block:
            for box in image.grid.box.tiles(block):
                watched.read(0, box)
        preview.write_warp(job.image.grid, small_input, output.options.get("interp") == "label", means)

    output.add_sidecar("preview", preview.path, draw)
    return image if written else watched
