"""`splat`: warp an image from the input's side."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from warpcli.commands import FileName, ImageLike, SplatOptions, Transforms
from warpcli.errors import InputError
from warpcli.io.image import ArrayStore
from warpcli.operations.checks import check_order
from warpcli.operations.companions import deliver_with, planned_coverage, planned_preview
from warpcli.operations.describe import describe_resampling
from warpcli.operations.inputs import as_path
from warpcli.operations.operation import operation
from warpcli.operations.result import Result
from warpcli.operations.route import open_route
from warpcli.operations.sampling import fill_for, read_options
from warpcli.resample.push import Splat


@operation
def splat(
    image: ImageLike,
    transforms: Transforms = (),
    output: FileName | None = None,
    **options: Unpack[SplatOptions],
) -> Result:
    """Push each sample to where `transforms` take it, sharing it among its neighbours there.

    A forward optical flow is `"flow.flo,invert"`, which needs no numerical inversion.
    """
    mean = options["reduce"] == "mean"
    inputs, chain, grid, locator = open_route(image, transforms, options, read_options(options))
    if any(link.spec.modulate for link in inputs.links):
        raise InputError("splat cannot modulate.", hint="Leave that option out: --reduce add keeps totals.")
    check_order(chain.links)
    plain = inputs.image
    dtype = np.dtype(options["dtype"] or (plain.dtype if mean else np.float32))
    maps = [plain.grid.world_from_index, *chain.onwards, grid.index_from_world]
    store = Splat(plain, grid, maps, locator, mean, fill_for(options["fill"], plain, dtype), dtype)
    details = describe_resampling(plain, chain, locator, "linear", "zeros") | {"reduce": options["reduce"]}
    coverage = planned_coverage(grid, ArrayStore(store.reached[None].view(np.uint8)), options)
    pushed = replace(plain, grid=grid, dtype=dtype, store=store)
    pushed, preview = planned_preview(pushed, plain, output, chain, locator, options)
    result = deliver_with(pushed, as_path(output), coverage | preview, options, details, options["channels"])
    result.details |= locator.report()
    return result
