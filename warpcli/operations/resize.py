"""`resize`: the same field of view on a new grid."""

from typing import Unpack

import numpy as np

from warpcli.analysis.checks import run_checks
from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.checks.lost_labels import watched_for_lost_labels
from warpcli.commands import FileName, ImageLike, ResizeOptions
from warpcli.errors import InputError
from warpcli.geometry.grid_steps import grid_options_in
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_fill, describe_resampling, describe_series
from warpcli.operations.common.inputs import as_path
from warpcli.operations.common.kept_as_stored import kept_as_stored
from warpcli.operations.common.outputs import Output
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import sampling_for
from warpcli.operations.common.set_up import open_job
from warpcli.operations.common.sidecars import add_preview, watched_for_preview
from warpcli.operations.common.unused_options import note_unused
from warpcli.resample import cpu_time
from warpcli.resample.warped_image import Warp


@operation
def resize(image: ImageLike, output: FileName | None = None, **options: Unpack[ResizeOptions]) -> Result:
    """Resample an image onto a finer or coarser grid with the same field of view.

    Give one of `shape`, `spacing` and `factor`. The other grid options act as in `apply`.

    Parameters
    ----------
    image : path, array, tensor, nibabel image or Result
        The image to read.
    output : path, optional
        The file to write, whose extension picks its format. Without it, the result is held in memory.

    Returns
    -------
    Result
        `.data` is the resized array, in the input's order of axes.

    Examples
    --------
    >>> warpcli.resize(np.zeros((40, 60), np.uint8), factor=0.5).data.shape
    (20, 30)
    """
    if not grid_options_in(options):
        raise InputError("resize needs the new size.", hint="Give --shape, --spacing or --factor.")
    destination = Output(as_path(output), options)
    opened, chain, grid, locator = job = open_job(
        image, (), options, core_seconds=lambda job: cpu_time.to_resize(job.image, job.grid)
    )
    sampling = sampling_for(options, opened, chain, np.dtype(options["dtype"] or opened.dtype))
    note_unused(options, destination.path, opened, chain, grid)
    run_checks(checked := CheckedJob("resize", *job, options, destination.path))
    watched = watched_for_preview(job, options)
    warp = Warp(watched.image, grid, [], sampling, locator)
    resized = add_preview(destination, watched_for_lost_labels(checked, warp.as_image()), watched)
    resized = kept_as_stored(destination, resized, warp, job)
    details = describe_resampling(opened, chain, locator, options["interp"], sampling.padding)
    details |= describe_series(options) | describe_fill(options, sampling.fill)
    return destination.deliver(resized, details, locator)
