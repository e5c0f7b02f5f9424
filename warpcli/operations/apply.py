"""`apply`: warp one image."""

from pathlib import Path
from typing import Unpack

from warpcli.analysis.checks import run_checks
from warpcli.analysis.checks.checked_job import CheckedJob
from warpcli.analysis.checks.lost_labels import watched_for_lost_labels
from warpcli.commands import ApplyOptions, FileName, ImageLike, Transforms
from warpcli.io.registry import is_store_name
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_fill, describe_resampling, describe_series
from warpcli.operations.common.header_only import require_place_kept
from warpcli.operations.common.inputs import as_path, as_specs
from warpcli.operations.common.kept_as_stored import kept_as_stored
from warpcli.operations.common.outputs import Output
from warpcli.operations.common.result import Result
from warpcli.operations.common.set_up import open_job, warped_image
from warpcli.operations.common.sidecars import add_bvecs, add_coverage, add_preview, watched_for_preview
from warpcli.operations.common.unused_options import note_unused
from warpcli.resample.coverage import coverage_mask
from warpcli.transforms.syntax import Transform


@operation
def apply(
    image: ImageLike,
    transforms: Transforms = (),
    output: FileName | None = None,
    **options: Unpack[ApplyOptions],
) -> Result:
    """Warp an image through a chain of transforms, interpolating once.

    Parameters
    ----------
    image : path, array, tensor, nibabel image or Result
        The image to read.
    transforms : str, path or Transform, or a list of them
        In the order that the image travels. A string is the text of `-t`.
    output : path, optional
        The file to write, whose extension picks its format. Without it, the result is held in memory.

    Returns
    -------
    Result
        `.data` is the warped array, in the input's order of axes.

    Examples
    --------
    >>> warpcli.apply(np.array([[1, 2], [3, 4]]), "rotate:90").data.tolist()
    [[2, 4], [1, 3]]
    """
    specs = as_specs(transforms)
    destination = _output_for(as_path(output), image, specs, options)
    with destination.setting_up() as here:
        job = open_job(image, specs, here)
        watched = watched_for_preview(job, options)
        warped, warp = warped_image(watched, options)
    if options["header_only"]:
        require_place_kept(destination.path, warped)
    note_unused(options, destination.path, job.image, job.chain, job.grid)
    run_checks(checked := CheckedJob("apply", *job, options, destination.path))
    add_coverage(destination, job.grid, coverage_mask(warp))
    add_bvecs(destination, job)
    warped = add_preview(destination, watched_for_lost_labels(checked, warped), watched)
    warped = kept_as_stored(destination, warped, warp, job)
    details = describe_resampling(job.image, job.chain, job.locator, options["interp"], warp.sampling.padding)
    details |= describe_series(options) | describe_fill(options, warp.sampling.fill)
    if options["header_only"]:
        del details["interp"], details["padding"]
        details["header_only"] = True
    destination.settle_fill(warp.sampling.fill)
    return destination.deliver(warped, details, job.locator)


def _output_for(path: Path | None, image: ImageLike, specs: list[Transform], options: ApplyOptions) -> Output:
    if path and is_store_name(path):
        from warpcli.operations.common.command_call import Call
        from warpcli.operations.common.zarr_output import ZarrOutput

        return ZarrOutput(path, options, Call("apply", {"input": image, **options}, specs))
    return Output(path, options)
