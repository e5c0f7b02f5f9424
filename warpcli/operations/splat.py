"""`splat`: warp an image from the input's side."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from warpcli.analysis.checks import check_order
from warpcli.commands import FileName, ImageLike, SplatOptions, Transforms
from warpcli.errors import InputError
from warpcli.io.image import ArrayReader
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_resampling
from warpcli.operations.common.inputs import as_path
from warpcli.operations.common.result import Result
from warpcli.operations.common.route import open_route
from warpcli.operations.common.sampling_options import fill_for, read_options
from warpcli.operations.common.sidecars import deliver_with, planned_coverage, planned_preview
from warpcli.resample.splatting import Splat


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
    reader = Splat(plain, grid, maps, locator, mean, fill_for(options["fill"], plain, dtype), dtype)
    details = describe_resampling(plain, chain, locator, "linear", "zeros") | {"reduce": options["reduce"]}
    coverage = planned_coverage(grid, ArrayReader(reader.reached[None].view(np.uint8)), options)
    pushed = replace(plain, grid=grid, dtype=dtype, reader=reader)
    pushed, preview = planned_preview(pushed, plain, output, chain, locator, options)
    result = deliver_with(pushed, as_path(output), coverage | preview, options, details, options["channels"])
    result.details |= locator.report()
    return result
