"""`splat`: warp an image from the input's side."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from warpcli.analysis.checks import run_checks
from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.checks.fill import doubt_of_fill
from warpcli.commands import FileName, ImageLike, SplatOptions, Transforms
from warpcli.errors import InputError
from warpcli.geometry.grid import Box
from warpcli.geometry.matrices import Array
from warpcli.io.image import Computed, Reader
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_fill, describe_resampling, describe_series
from warpcli.operations.common.entry_counts import refuse_per_channel
from warpcli.operations.common.inputs import as_path
from warpcli.operations.common.outputs import Output
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import fill_for
from warpcli.operations.common.set_up import open_job, with_true_gradients
from warpcli.operations.common.sidecars import add_coverage, add_preview, watched_for_preview
from warpcli.operations.common.unused_options import note_unused
from warpcli.resample import cpu_time
from warpcli.resample.splatting import Splat
from warpcli.runtime.context import warn


@operation
def splat(
    image: ImageLike,
    transforms: Transforms = (),
    output: FileName | None = None,
    **options: Unpack[SplatOptions],
) -> Result:
    """Warp forwards: push each sample to where it goes, and share it among its neighbours there.

    A forward optical flow is `"flow.flo,invert"`, which needs no numerical inversion.

    Parameters
    ----------
    image : path, array, tensor, nibabel image or Result
        The image to read.
    transforms : str, path or Transform, or a list of them
        In the order that the image travels. A string is the text of `-t`.
    output : path, optional
        The file to write, whose extension picks its format. Without it, the result is held in memory.

    Returns
    -------
    Result
        `.data` is the pushed array, in the input's order of axes.

    Examples
    --------
    >>> warpcli.splat(np.array([[4.0, 0], [0, 0]]), "translate:0.25,0", reduce="add").data.tolist()
    [[3.0, 1.0], [0.0, 0.0]]
    """
    destination, mean = Output(as_path(output), options), options["reduce"] == "mean"
    opened, chain, grid, locator = job = open_job(
        image, transforms, options, core_seconds=lambda job: cpu_time.to_splat(job.image, job.chain.onwards)
    )
    refuse_per_channel(chain.maps, "splat pushes all channels to one place")
    if chain.modulates:
        raise InputError("splat cannot modulate.", hint="Leave that option out: --reduce add keeps totals.")
    note_unused(options, destination.path, opened, chain, grid)
    run_checks(checked := CheckedJob("splat", *job, options, destination.path))
    dtype = checked.dtype
    maps = [opened.grid.world_from_index, *chain.onwards, grid.index_from_world]
    fill = fill_for(options["fill"], opened, dtype, dry_run=options["dry_run"])
    watched = watched_for_preview(job, options)
    reader = Splat(watched.image, grid, maps, locator, mean, fill, dtype)
    details = describe_resampling(opened, chain, locator, "linear", "zeros") | {"reduce": options["reduce"]}
    details |= describe_series(options) | describe_fill(options, fill)
    add_coverage(destination, grid, Computed(lambda _, box: reader.reached(box).view(np.uint8)))
    pushed = replace(opened, grid=grid, dtype=dtype, reader=_minding_holes(reader, doubt_of_fill(checked)))
    return destination.deliver(
        add_preview(destination, with_true_gradients(pushed, job), watched), details, locator
    )


def _minding_holes(splat: Splat, doubt: str | None) -> Reader:
    """Warn of a doubtful fill at the first hole, as there may be none."""
    pending = [doubt] if doubt else []

    def read(frame: int, box: Box) -> Array:
        values = splat.read(frame, box)
        if pending and not splat.reached(box).all():
            warn("fill", pending.pop())
        return values

    return Computed(read) if pending else splat
