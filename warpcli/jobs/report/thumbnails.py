"""A thumbnail and an alignment score for the HTML report, from the output that a job has written."""

import base64
import io
import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from warpcli.analysis.alignment import alignment
from warpcli.analysis.preview.thumbnail import thumbnail
from warpcli.commands import COMMANDS
from warpcli.engines.choose import choose_engine
from warpcli.engines.interface import KERNELS
from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.grid_steps import grid_options_in
from warpcli.io.file_names import is_path
from warpcli.io.image import Image, ReadOptions
from warpcli.io.image_files import open_image
from warpcli.jobs.job import Job, Thumbnail
from warpcli.jobs.running.one_job import call, error_message
from warpcli.operations.common.inputs import open_reference
from warpcli.resample.interpolation import Sampling
from warpcli.resample.locator import Locator
from warpcli.resample.warped_image import Warp
from warpcli.runtime.context import dropping_warnings
from warpcli.runtime.files_read import note_read
from warpcli.runtime.read_cache import WorkerCache, once_per_worker
from warpcli.transforms.syntax import last_target

# A few kB a job.
_HEIGHT, _MOST_WIDTH, _QUALITY = 128, 400, 60

# Separate from the jobs' cache, which would otherwise lose their shared transforms at every thumbnail.
_references = WorkerCache()


def _reference_of(job: Job) -> Any:
    """`-r`, or else the image on which the last transform says that it ends."""
    reference = job.values.get("reference")
    return last_target(job.transforms) if reference is None else reference


def _planned_grid(job: Job, **changes: Any) -> Grid:
    grid = call(job, dry_run=True, strict=False, **changes).grid
    assert grid
    return grid


def _open_output(job: Job) -> Image:
    options = ReadOptions(job.values.get("ndim"), job.values.get("channels"))
    return open_image(job.output, options, lambda: _planned_grid(job).ndim)


def _read_reference(reference: Any, options: ReadOptions) -> Image:
    if is_path(reference):
        note_read(reference)
    return open_reference(reference, options)


def _open_reference(job: Job, reference: Any, ndim: int) -> Image:
    options = ReadOptions(ndim, job.values.get("channels"))
    read = partial(_read_reference, reference, options)
    return once_per_worker((Image, os.fspath(reference), options), read) if is_path(reference) else read()


def _on_output_grid(job: Job, reference: Any, ndim: int, threads: int) -> Image:
    """Resample the reference onto the output grid.

    That grid is worked out again, since a picture's file does not say where it lies in its reference.
    """
    image = _open_reference(job, reference, ndim)
    grid = _planned_grid(job, reference=reference) if grid_options_in(job.values) else image.grid
    if grid.same_as(image.grid):
        return image
    fill = np.zeros(image.channels)
    sampling = Sampling(KERNELS["linear"], "cutoff", fill, image.dtype, alpha=image.meaning.alpha)
    locator = Locator(choose_engine("auto", "cpu", threads))
    return Warp(replace(image, frames=1), grid, [], sampling, locator, silent=True).as_image()


def _encoded(after: Image, reference: Image | None) -> Thumbnail:
    picture, file = thumbnail(after, reference, _HEIGHT), io.BytesIO()
    picture.thumbnail((_MOST_WIDTH, _HEIGHT))
    picture.save(file, "WEBP", quality=_QUALITY)
    return Thumbnail(base64.b64encode(file.getvalue()).decode(), picture.size)


def _compared(job: Job, after: Image, reference: Any, threads: int) -> Thumbnail:
    fixed = _on_output_grid(job, reference, after.grid.ndim, threads)
    if after.grid.shape != fixed.grid.shape:
        raise InputError(f"{after.name} does not read back on the grid of {fixed.name}.")
    # As an array or a stack, the output has lost its place in the world.
    after = replace(after, grid=fixed.grid)
    made = _encoded(after, fixed)
    # Only an image that was moved by transforms is meant to look like its reference.
    is_aligned = job.resamples and COMMANDS[job.command].takes_transforms
    return made._replace(score=alignment(after, fixed)) if is_aligned else made


def draw(job: Job, threads: int) -> Thumbnail:
    """Make the thumbnail of a job's output, compared with its reference if that can be used.

    Warnings are dropped, since the job has given them already.
    """
    with dropping_warnings(), _references.next_job():
        after, reference = _open_output(job), _reference_of(job)
        if reference is None:
            return _encoded(after, None)
        try:
            return _compared(job, after, reference, threads)
        except Exception as error:
            return _encoded(after, None)._replace(problem=error_message(error))
