"""`apply`: warp one image."""

from pathlib import Path
from typing import Any, Unpack

from warpcli.analysis.checks import check_warp
from warpcli.commands import ApplyOptions, FileName, ImageLike, Transforms
from warpcli.io.registry import is_store_name
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_resampling
from warpcli.operations.common.inputs import as_path
from warpcli.operations.common.outputs import refuse_store_options
from warpcli.operations.common.result import Result
from warpcli.operations.common.set_up import Warping, set_up
from warpcli.operations.common.sidecars import (
    Sidecar,
    deliver_with,
    planned_bvecs,
    planned_coverage,
    planned_preview,
)
from warpcli.resample.coverage import Coverage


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
    path = as_path(output)
    if path and is_store_name(path):
        return _to_store(image, transforms, path, options)
    refuse_store_options(path, options)
    warping = set_up(image, transforms, options, silent=False)
    plain, locator = warping.warp.image, warping.warp.locator
    sidecars, details = _planned(warping, options)
    warped, preview = planned_preview(warping.image, plain, output, warping.chain, locator, options)
    result = deliver_with(warped, path, sidecars | preview, options, details, options["channels"])
    result.details |= locator.report()
    return result


def _planned(warping: Warping, options: ApplyOptions) -> tuple[dict[str, Sidecar], dict[str, Any]]:
    """Check the job, and return its sidecars and its details."""
    warp, chain = warping.warp, warping.chain
    check_warp(warp.image, warp.grid, chain, warp.locator, options)
    sidecars = planned_coverage(warp.grid, Coverage(warp), options)
    sidecars |= planned_bvecs(warp.image, warp.grid, chain, options)
    details = describe_resampling(warp.image, chain, warp.locator, options["interp"], warp.sampling.padding)
    return sidecars, details


def _to_store(image: ImageLike, transforms: Transforms, path: Path, given: ApplyOptions) -> Result:
    """A Zarr output can be resumed and spread, so its blocks do not all pass through here."""
    from warpcli.operations.common.zarr_output import StoreOutput

    store = StoreOutput(image, transforms, path, given)
    # If the job is finished, what it wrote is not in the way.
    options: ApplyOptions = {**given, "overwrite": given["overwrite"] or store.is_finished}
    sidecars, details = _planned(store.warping, options)
    warped, preview = store.planned_preview(options)
    wanted = {name: item for name, item in (sidecars | preview).items() if store.still_needs(item.path)}
    result = deliver_with(warped, path, wanted, options, details, options["channels"], store.write)
    store.amend(result)
    return result
