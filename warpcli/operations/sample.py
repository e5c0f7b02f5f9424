"""`sample`: an image's values at points."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from warpcli.analysis.checks.labels import check_samples
from warpcli.analysis.checks.no_data import warn_of_blending
from warpcli.commands import FileName, ImageLike, SampleOptions, Transforms
from warpcli.engines.dtypes import cast, sum_type
from warpcli.engines.interface import KERNELS
from warpcli.errors import InputError
from warpcli.geometry.matrices import Array
from warpcli.io.atomic_writes import check_output
from warpcli.io.long_arrays import as_type, gathered, pieces, tally
from warpcli.io.point_files.opening import open_point_file
from warpcli.io.point_files.vertex_values import are_vertex_values, require_surface, write_vertex_values
from warpcli.io.tables.csv_files import is_text_table
from warpcli.io.tables.points import (
    check_new_columns,
    check_points_output,
    value_columns,
    write_samples,
)
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_fill, describe_resampling, describe_series, in_words
from warpcli.operations.common.entry_counts import refuse_per_channel
from warpcli.operations.common.exact_integers import warn_of_rounding, with_own_digits
from warpcli.operations.common.inputs import as_path
from warpcli.operations.common.point_units import count_outside, positions_in, space_of
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import sampling_for
from warpcli.operations.common.set_up import ImageJob, open_job
from warpcli.operations.common.unused_options import note_unused
from warpcli.resample import cpu_time
from warpcli.resample.at_points import values_at_points
from warpcli.resample.interpolation import Sampling
from warpcli.runtime.context import job_context


@operation
def sample(
    image: ImageLike,
    points: Any,
    transforms: Transforms = (),
    output: FileName | None = None,
    **options: Unpack[SampleOptions],
) -> Result:
    """Read an image at points. With `transforms`, read the warped image without making it.

    Parameters
    ----------
    image : path, array, tensor, nibabel image or Result
        The image to read.
    points : path or array
        A file that `points` takes, or `(N, d)` rows of x, y[, z]: RAS mm on a volume, pixels on a picture.
    transforms : str, path or Transform, or a list of them
        In the order that the image travels. A string is the text of `-t`.
    output : path, optional
        A `.csv`, `.tsv` or `.npy` or, for a surface, a `.func.gii`. Without it, the result is held in memory.

    Returns
    -------
    Result
        `.data` is the values: `(N,)`, or `(N, k)` for several channels or frames.

    Examples
    --------
    >>> warpcli.sample(np.array([[0.0, 10], [20, 30]]), [[0.5, 0]]).data.tolist()
    [5.0]
    """
    if path := as_path(output):
        check = check_output if are_vertex_values(path) else check_points_output
        check(path, options["overwrite"] or options["dry_run"])
    file = open_point_file(points)
    surface = require_surface(file, path) if path and are_vertex_values(path) else None
    given = file.points()

    def core_seconds(job: ImageJob) -> float:
        return cpu_time.to_gather(job.image, len(given.positions), job.chain.maps, KERNELS[options["interp"]])

    opened, chain, _, locator = open_job(image, transforms, options, given.ndim, core_seconds)
    opened = opened.held_if_no_scratch()
    refuse_per_channel(chain.maps, "sample reads all channels at one place")
    if chain.modulates:
        raise InputError("sample cannot modulate.", hint="Make the image with apply, and sample that.")
    positions = positions_in(given, opened.grid.ndim, opened.name)
    space = space_of(given, chain.target, options)
    columns = value_columns(options["column"], opened.frames * opened.channels)
    if path:
        check_new_columns(path, given, columns)

    sampling = sampling_for(options, opened, chain, sum_type(opened.dtype))
    if sampling.kernel.copies and (cast(sampling.fill, opened.dtype) == sampling.fill).all():
        # Labels stay whole numbers, with every digit.
        sampling = replace(sampling, dtype=opened.dtype)
    note_unused(options, path, opened, chain)
    details = describe_resampling(opened, chain, locator, options["interp"], sampling.padding)
    details |= describe_series(options) | describe_fill(options, sampling.fill)
    details |= {"units": space.units, "points": len(positions), "columns": columns}
    details["output"] = path and str(path)
    if options["dry_run"]:
        return Result(details, in_words(details))
    maps = [space.world_from_point, *chain.maps, opened.grid.index_from_world]
    values, inside, whole = values_at_points(opened, maps, positions, sampling, locator)
    details |= locator.report()
    details["outside"] = count_outside(
        given, tally(np.logical_not, inside), opened.name, space, "read the padding"
    )

    def read(way: Sampling) -> Array:
        with job_context(on_progress=None):
            return values_at_points(opened, maps, positions, way, locator).values

    blends = not sampling.kernel.copies
    between = gathered((within & ~on for within, on in pieces(inside, whole)), inside.shape, bool)
    if blends and tally(np.asarray, between).rows:
        warn_of_blending(opened)
        nearest = replace(sampling, kernel=KERNELS["nearest"])
        check_samples(opened, options["interp"], values, between, partial(read, nearest))
    values, exact = with_own_digits(values, opened, sampling, read, whole)
    suffix = path and path.suffix.lower()
    delivered = as_type(values, sampling.dtype) if suffix == ".npy" else values
    warn_of_rounding(delivered, exact, opened, as_text=is_text_table(path), blends=blends)
    if path and surface:
        write_vertex_values(path, surface, columns, values, options["overwrite"])
    elif path:
        write_samples(path, given, columns, delivered, exact, options["overwrite"])
    return Result(details, output=path, rows=values if len(columns) > 1 else values[:, 0])
