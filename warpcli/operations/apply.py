"""`apply`: warp one image."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from warpcli.commands import ApplyOptions, FileName, ImageLike, Transforms
from warpcli.engines.dtypes import sum_type
from warpcli.errors import InputError
from warpcli.geometry.maps import frame_count
from warpcli.operations.checks import check_warp
from warpcli.operations.companions import deliver_with, planned_bvecs, planned_coverage, planned_preview
from warpcli.operations.describe import describe_resampling
from warpcli.operations.inputs import as_path
from warpcli.operations.operation import operation
from warpcli.operations.result import Result
from warpcli.operations.route import open_route
from warpcli.operations.sampling import read_options, resampling_for
from warpcli.resample.coverage import Coverage
from warpcli.resample.jacobians import Jacobians
from warpcli.resample.modulate import Modulated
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
    inputs, chain, grid, locator = open_route(
        image, transforms, options, read_options(options, options["interp"])
    )
    plain = inputs.image
    sampling = resampling_for(options, inputs, options["align_corners"])
    modulate = options["modulate"] or any(link.spec.modulate for link in inputs.links)
    if modulate and (options["interp"] == "label" or plain.meaning.palette is not None):
        raise InputError("Labels cannot be modulated: they are no amounts.", hint="Use -i linear.")
    unrounded = replace(sampling, dtype=sum_type(np.promote_types(plain.dtype, sampling.dtype)))
    warp = Warp(plain, grid, chain.maps, unrounded if modulate else sampling, locator)
    warped = warp.as_image()
    if modulate:
        store = Modulated(warp, chain, options["modulate"], sampling.dtype)
        warped = replace(warped, dtype=sampling.dtype, store=store)
    if options["reorient"]:
        from warpcli.operations.directions import reoriented

        jacobians = Jacobians(locator, grid, chain.maps).matrices
        warped = reoriented(
            warped,
            plain,
            jacobians,
            options["reorient"],
            options["layout"],
            per_frame=frame_count(chain.maps) > 1,
        )
    elif options["layout"]:
        raise InputError("--layout means nothing by itself.", hint="Add --reorient vector or tensor.")

    check_warp(plain, grid, chain, locator, options)
    companions = planned_coverage(grid, Coverage(warp), options) | planned_bvecs(plain, grid, chain, options)
    warped, preview = planned_preview(warped, plain, output, chain, locator, options)
    details = describe_resampling(plain, chain, locator, options["interp"], sampling.padding)
    result = deliver_with(
        warped, as_path(output), companions | preview, options, details, options["channels"]
    )
    result.details |= locator.report()
    return result
