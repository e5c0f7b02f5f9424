"""`apply`: warp one image."""

from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from warpcli.commands import ApplyOptions, FileName, ImageLike, Transforms
from warpcli.engines.dtypes import sum_type
from warpcli.errors import InputError
from warpcli.geometry.maps import frame_count
from warpcli.operations.companions import planned_companions
from warpcli.operations.describe import describe_resampling
from warpcli.operations.inputs import as_path, as_specs, check_frames, open_inputs
from warpcli.operations.operation import operation
from warpcli.operations.outputs import deliver
from warpcli.operations.result import Result
from warpcli.operations.sampling import axes_counted, locator_for, read_options, resampling_for
from warpcli.resample.chain import bind
from warpcli.resample.jacobians import Jacobians
from warpcli.resample.modulate import Modulated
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

    path = as_path(output)
    companions = planned_companions(warp, chain, path, options)
    details = describe_resampling(plain, chain, locator, options["interp"], sampling.padding)
    result = deliver(warped, path, options, details, options["threads"], options["channels"])
    for name, (file, write) in companions.items():
        result.details[name] = str(file)
        if not options["dry_run"]:
            write()
    result.details |= locator.report()
    return result
