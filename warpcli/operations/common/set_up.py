"""Set up a job on an image, from top to bottom: open the files, bind the chain, and make the output grid."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from warpcli.analysis.checks.order import check_order
from warpcli.commands import ApplyOptions, ImageLike, Transforms
from warpcli.engines.dtypes import sum_type
from warpcli.engines.interface import KERNELS
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.grid_steps import axes_counted, resampling_steps
from warpcli.io.image import Image
from warpcli.operations.common.entry_counts import check_entries, refuse_mixed_slices, refuse_per_channel
from warpcli.operations.common.header_only import moved_grid, refuse_other_options
from warpcli.operations.common.inputs import as_specs, open_inputs
from warpcli.operations.common.kept_as_stored import asks_for_copy, copies_indices
from warpcli.operations.common.output_grid import with_output_grid
from warpcli.operations.common.sampling_options import locator_for, modulates, read_options, sampling_for
from warpcli.resample import cpu_time
from warpcli.resample.locator import Locator
from warpcli.resample.warped_image import Warp
from warpcli.resample.whole_voxels import WholeMove, without_header_rounding
from warpcli.transforms.binding import bind
from warpcli.transforms.chain import Chain


class ImageJob(NamedTuple):
    image: Image
    chain: Chain
    grid: Grid
    """The output's."""
    locator: Locator


def open_job(
    image: ImageLike,
    transforms: Transforms,
    options: Mapping[str, Any],
    ndim_hint: int | None = None,
    core_seconds: Callable[[ImageJob], float] | None = None,
) -> ImageJob:
    """Open the input and its transforms, and work out the output grid.

    `core_seconds` estimates the job for `--device fastest`, if it is not that of `apply`.
    """
    if header_only := options.get("header_only"):
        refuse_other_options(options)
    specs, reading = as_specs(transforms), read_options(options)
    opened, links, reference = open_inputs(
        image,
        specs,
        options.get("reference"),
        replace(reading, keep_indices=True) if not specs and copies_indices(options) else reading,
        align_corners=options.get("align_corners", False),
        ndim_hint=ndim_hint or axes_counted(options),
        # A copy may want the stored values, not the real ones.
        prefetch=not (options["dry_run"] or header_only or (asks_for_copy(options) and not transforms)),
    )
    regrid = resampling_steps(options, opened.grid)
    chain = bind(links, opened.grid, reference, regrid, (image, options.get("reference")))
    check_entries(chain.maps, opened)
    check_order(chain.links)
    # Only now, so that the image inflates while torch loads.
    locator = locator_for(options)
    grid = with_output_grid(chain, options, locator).target or opened.grid
    if header_only:
        grid = moved_grid(opened, chain, options)
    else:
        chain = replace(chain, maps=without_header_rounding(opened.grid, grid, chain.maps))
    job = ImageJob(opened, chain, grid, locator)
    if options["device"] != "fastest":
        return job
    # The job's size is known only after `--fit`, which ran on the CPU.
    seconds = core_seconds(job) if core_seconds else _seconds_to_apply(job, options)
    return job._replace(locator=locator_for(options, seconds))


def _seconds_to_apply(job: ImageJob, options: Mapping[str, Any]) -> float:
    image, chain, grid, _ = job
    if WholeMove.between(image.grid, grid, chain.maps):
        return 0.0
    # To antialias is to read every sample of the input.
    positions = max(grid.box.size, image.grid.box.size if options.get("antialias") else 0)
    return cpu_time.to_gather(image, positions, chain.maps, KERNELS[options["interp"]])


def warped_image(job: ImageJob, options: ApplyOptions) -> tuple[Image, Warp]:
    """Return the image that `apply` makes, which is computed as it is read, and the plain warp within it."""
    image, chain, grid, locator = job
    sampling = sampling_for(options, image, chain, np.dtype(options["dtype"] or image.dtype))
    modulate = modulates(options, image, chain)
    if modulate or options["reorient"] or options["bvecs"]:
        refuse_per_channel(chain.maps, "modulating or turning directions needs one for them all")
    refuse_mixed_slices(chain.maps, image.grid, grid)
    unrounded = replace(sampling, dtype=sum_type(np.promote_types(image.dtype, sampling.dtype)))
    maps = chain.maps
    if options["header_only"]:
        # Not through the chain and its inverse, whose rounding could leave a position off its voxel.
        image, maps = replace(image, grid=grid), []
    warp = Warp(image, grid, maps, unrounded if modulate else sampling, locator)
    warped = warp.as_image()
    if modulate:
        from warpcli.resample.modulation import Modulated

        reader = Modulated(warp, chain, options["modulate"], sampling.dtype)
        warped = replace(warped, dtype=sampling.dtype, reader=reader)
    if options["reorient"]:
        from warpcli.operations.common.reorient_options import reoriented

        warped = reoriented(warped, job, options["reorient"], options["layout"])
    elif options["layout"]:
        raise InputError("--layout means nothing by itself.", hint="Add --reorient vector or tensor.")
    return with_true_gradients(warped, job), warp


def with_true_gradients(moved: Image, job: ImageJob) -> Image:
    """Whatever moves an image by a chain calls this, as its header may hold a gradient table."""
    if not moved.meaning.extras.gradients:
        return moved
    from warpcli.operations.common.reorient_options import with_turned_gradients

    return with_turned_gradients(moved, job)
