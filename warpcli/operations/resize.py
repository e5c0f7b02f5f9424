"""`resize`: the same field of view on a new grid."""

from typing import Unpack

from warpcli.commands import FileName, ImageLike, ResizeOptions
from warpcli.errors import InputError
from warpcli.operations.apply import axes_counted, resample
from warpcli.operations.inputs import open_inputs
from warpcli.operations.operation import operation
from warpcli.operations.result import Result
from warpcli.operations.sampling import locator_for, read_options
from warpcli.resample.chain import bind
from warpcli.resample.regrid import resampled


@operation
def resize(image: ImageLike, output: FileName | None = None, **options: Unpack[ResizeOptions]) -> Result:
    """Sample an image anew by `shape`, `spacing` or `factor`. It antialiases and pads with `border`."""
    sizes = options["shape"], options["spacing"], options["factor"]
    if not any(sizes):
        raise InputError("resize needs the new size.", hint="Give --shape, --spacing or --factor.")
    inputs = open_inputs(
        image, [], None, read_options(options, options["interp"]), ndim_hint=axes_counted(*sizes)
    )
    source = inputs.image.grid
    return resample(
        inputs, bind([], source, None), resampled(source, *sizes), output, options, locator_for(options)
    )
