"""`resize`: the same field of view on a new grid."""

from typing import Unpack

from warpcli.analysis.checks import check_labels
from warpcli.commands import FileName, ImageLike, ResizeOptions
from warpcli.errors import InputError
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_resampling
from warpcli.operations.common.inputs import as_path, open_inputs
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import axes_counted, locator_for, read_options, resampling_for
from warpcli.operations.common.sidecars import deliver_with, planned_preview
from warpcli.resample.fit_grid import resampled
from warpcli.resample.warped_image import Warp
from warpcli.transforms.chain import bind


@operation
def resize(image: ImageLike, output: FileName | None = None, **options: Unpack[ResizeOptions]) -> Result:
    """Sample an image anew by `shape`, `spacing` or `factor`. It antialiases and pads with `border`."""
    sizes = options["shape"], options["spacing"], options["factor"]
    if not any(sizes):
        raise InputError("resize needs the new size.", hint="Give --shape, --spacing or --factor.")
    inputs = open_inputs(
        image, [], None, read_options(options, options["interp"]), ndim_hint=axes_counted(*sizes)
    )
    plain, sampling, locator = inputs.image, resampling_for(options, inputs), locator_for(options)
    warped = Warp(plain, resampled(plain.grid, *sizes), [], sampling, locator).as_image()
    check_labels(plain, options)
    chain = bind([], plain.grid, None)
    details = describe_resampling(plain, chain, locator, options["interp"], sampling.padding)
    warped, preview = planned_preview(warped, plain, output, chain, locator, options)
    return deliver_with(warped, as_path(output), preview, options, details, options["channels"])
