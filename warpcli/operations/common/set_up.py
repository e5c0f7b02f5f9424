"""The image that `apply` makes, set up and not yet computed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from warpcli.commands import ApplyOptions, ImageLike, Transforms
from warpcli.engines.dtypes import sum_type
from warpcli.errors import InputError
from warpcli.geometry.maps import frame_count
from warpcli.io.image import Image
from warpcli.operations.common.route import open_route
from warpcli.operations.common.sampling_options import read_options, resampling_for
from warpcli.resample.fields.jacobians import Jacobians
from warpcli.resample.modulation import Modulated
from warpcli.resample.warped_image import Warp
from warpcli.transforms.chain import Chain


class Warping(NamedTuple):
    image: Image
    """The warp, modulated and reoriented if that was asked for."""
    warp: Warp
    chain: Chain


def set_up(image: ImageLike, transforms: Transforms, options: ApplyOptions, *, silent: bool) -> Warping:
    inputs, chain, grid, locator = open_route(
        image, transforms, options, read_options(options, options["interp"])
    )
    plain = inputs.image
    sampling = resampling_for(options, inputs, options["align_corners"])
    modulate = options["modulate"] or any(link.spec.modulate for link in inputs.links)
    if modulate and (options["interp"] == "label" or plain.meaning.palette is not None):
        raise InputError("Labels cannot be modulated: they are no amounts.", hint="Use -i linear.")
    unrounded = replace(sampling, dtype=sum_type(np.promote_types(plain.dtype, sampling.dtype)))
    warp = Warp(plain, grid, chain.maps, unrounded if modulate else sampling, locator, silent=silent)
    warped = warp.as_image()
    if modulate:
        reader = Modulated(warp, chain, options["modulate"], sampling.dtype)
        warped = replace(warped, dtype=sampling.dtype, reader=reader)
    if options["reorient"]:
        from warpcli.operations.common.directions import reoriented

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
    return Warping(warped, warp, chain)
