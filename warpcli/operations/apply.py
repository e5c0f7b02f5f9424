"""`apply`: warp one image."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from warpcli.commands import ApplyOptions, FileName, ImageLike, ResampleOptions, Transforms
from warpcli.geometry.grid import Grid
from warpcli.operations.describe import describe_link, grid_in_words
from warpcli.operations.inputs import Inputs, as_path, as_specs, check_frames, open_inputs
from warpcli.operations.operation import operation
from warpcli.operations.outputs import deliver
from warpcli.operations.result import Result
from warpcli.operations.sampling import locator_for, read_options, sampling_for
from warpcli.resample.chain import Chain, bind
from warpcli.resample.locate import Locator
from warpcli.resample.regrid import fitted, resampled
from warpcli.resample.warp import Warp


@operation
def apply(
    image: ImageLike,
    transforms: Transforms = (),
    output: FileName | None = None,
    **options: Unpack[ApplyOptions],
) -> Result:
    """Warp an image through `transforms`, listed in the order that it travels, interpolating once.

    With an `output` the result streams to that file; without, it is made in memory.
    """
    locator = locator_for(options)
    inputs = open_inputs(
        image,
        as_specs(transforms),
        options["reference"],
        read_options(options, options["interp"]),
        align_corners=options["align_corners"],
        ndim_hint=axes_counted(options["shape"], options["spacing"]),
        prefetch=not options["dry_run"],
    )
    source = inputs.image.grid
    regrid = partial(resampled, shape=options["shape"], spacing=options["spacing"])
    chain = bind(inputs.links, source, inputs.reference, regrid)
    check_frames(chain.maps, inputs.image.frames, inputs.image.name)
    grid = chain.target or source
    if options["fit"]:
        grid = fitted(source, grid, chain.maps, locator)
    return resample(inputs, chain, grid, output, options, locator, options["align_corners"])


def axes_counted(*per_axis: Any) -> int | None:
    """The dimension that options with a number for each axis imply."""
    return next(
        (len(values) for values in per_axis if isinstance(values, Sequence) and len(values) > 1), None
    )


def resample(
    inputs: Inputs,
    chain: Chain,
    grid: Grid,
    output: FileName | None,
    options: ResampleOptions,
    locator: Locator,
    align_corners: bool = False,
) -> Result:
    image = inputs.image
    sampling = sampling_for(
        options, image, inputs.links, np.dtype(options["dtype"] or image.dtype), align_corners
    )
    sampling = replace(sampling, antialias=options["antialias"], clip=options["clip"])
    details = {
        "input": image.name,
        "input_grid": grid_in_words(image.grid),
        "transforms": [describe_link(link) for link in chain.links],
        "interp": options["interp"],
        "padding": sampling.padding,
        "engine": locator.engine.name,
        "device": locator.engine.device,
    }
    warped = Warp(image, grid, chain.maps, sampling, locator).as_image()
    return deliver(warped, as_path(output), options, details, options["threads"], options["channels"])
