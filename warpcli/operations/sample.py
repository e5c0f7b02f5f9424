"""`sample`: an image's values at points."""

from dataclasses import replace
from typing import Any, Unpack

from warpcli.analysis.checks import check_order
from warpcli.commands import FileName, ImageLike, SampleOptions, Transforms
from warpcli.engines.dtypes import cast, sum_type
from warpcli.errors import InputError
from warpcli.io.tables.points import (
    check_new_columns,
    check_points_output,
    open_points,
    value_columns,
    write_samples,
)
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_resampling, in_words
from warpcli.operations.common.inputs import as_path, as_specs, check_frames, open_inputs
from warpcli.operations.common.point_units import count_outside, point_space, positions_in
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import locator_for, read_options, sampling_for
from warpcli.resample.at_points import probe
from warpcli.transforms.chain import bind


@operation
def sample(
    image: ImageLike,
    points: Any,
    transforms: Transforms = (),
    output: FileName | None = None,
    **options: Unpack[SampleOptions],
) -> Result:
    """Read an image at points; with `transforms`, read the warped image without making it.

    The result's `.data` is the values: `(N,)`, or `(N, k)` for several channels or frames.
    """
    locator, path = locator_for(options), as_path(output)
    if path:
        check_points_output(path, options["overwrite"] or options["dry_run"])
    given = open_points(points)
    inputs = open_inputs(
        image,
        as_specs(transforms),
        options["reference"],
        read_options(options, options["interp"]),
        align_corners=options["align_corners"],
        ndim_hint=given.ndim,
    )
    if any(link.spec.modulate for link in inputs.links):
        raise InputError("sample cannot modulate.", hint="Make the image with apply, and sample that.")
    opened = inputs.image
    chain = bind(inputs.links, opened.grid, inputs.reference)
    check_order(chain.links)
    check_frames(chain.maps, opened.frames, opened.name)
    positions = positions_in(given, opened.grid.ndim, opened.name)
    space = point_space(chain.target, lps=options["lps"], voxel=options["voxel"])
    columns = value_columns(options["column"], opened.frames * opened.channels)
    if path:
        check_new_columns(path, given, columns)

    sampling = sampling_for(options, opened, inputs.links, sum_type(opened.dtype), options["align_corners"])
    if sampling.kernel.copies and (cast(sampling.fill, opened.dtype) == sampling.fill).all():
        # Labels stay whole numbers, with every digit.
        sampling = replace(sampling, dtype=opened.dtype)
    details = describe_resampling(opened, chain, locator, options["interp"], sampling.padding)
    details |= {
        "units": space.units,
        "points": len(positions),
        "columns": columns,
        "output": path and str(path),
    }
    if options["dry_run"]:
        return Result(details, in_words(details))
    maps = [space.world_from_point, *chain.maps, opened.grid.index_from_world]
    values, inside = probe(opened, maps, positions, sampling, locator)
    values = values.reshape(len(positions), len(columns))
    outside = count_outside(given, inside, opened.name, space, "read the padding")
    if path:
        write_samples(path, given, columns, values, options["overwrite"])
    details |= locator.report() | {"outside": outside}
    return Result(details, output=path, load=lambda: values if len(columns) > 1 else values[:, 0])
