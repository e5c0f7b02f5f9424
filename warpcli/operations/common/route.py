"""An image's way: its chain, and the grid that it lands on."""

from functools import partial

from warpcli.commands import ImageLike, RouteOptions, Transforms
from warpcli.geometry.grid import Grid
from warpcli.io.image import ReadOptions
from warpcli.operations.common.inputs import Inputs, as_specs, check_frames, open_inputs
from warpcli.operations.common.sampling_options import axes_counted, locator_for
from warpcli.resample.fit_grid import fitted, resampled
from warpcli.resample.locator import Locator
from warpcli.transforms.chain import Chain, bind


def open_route(
    image: ImageLike, transforms: Transforms, options: RouteOptions, reading: ReadOptions
) -> tuple[Inputs, Chain, Grid, Locator]:
    inputs = open_inputs(
        image,
        as_specs(transforms),
        options["reference"],
        reading,
        align_corners=options["align_corners"],
        ndim_hint=axes_counted(options["shape"], options["spacing"]),
        prefetch=not options["dry_run"],
    )
    source = inputs.image.grid
    regrid = partial(resampled, shape=options["shape"], spacing=options["spacing"])
    chain = bind(inputs.links, source, inputs.reference, regrid)
    check_frames(chain.maps, inputs.image.frames, inputs.image.name)
    grid = chain.target or source
    # Only now, so that the image inflates while torch loads.
    locator = locator_for(options)
    return inputs, chain, fitted(source, grid, chain.maps, locator) if options["fit"] else grid, locator
