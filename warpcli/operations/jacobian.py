"""`jacobian`: how much a chain changes volume."""

from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from warpcli.analysis.checks.sheared import note_shear
from warpcli.commands import FileName, JacobianOptions, Transforms
from warpcli.errors import InputError
from warpcli.geometry.grid import Box
from warpcli.geometry.maps import frame_count
from warpcli.geometry.matrices import Array
from warpcli.io.image import MEASURE_OF_JOB, Computed, Image
from warpcli.operations.common.command_function import operation
from warpcli.operations.common.describe import describe_job
from warpcli.operations.common.inputs import as_path, open_chain
from warpcli.operations.common.output_grid import with_output_grid
from warpcli.operations.common.outputs import Output
from warpcli.operations.common.result import Result
from warpcli.operations.common.sampling_options import locator_for
from warpcli.operations.common.unused_options import note_unused
from warpcli.resample import cpu_time
from warpcli.resample.fields.jacobians import Jacobians
from warpcli.runtime.context import warn
from warpcli.runtime.progress import Progress


def _as_written(determinants: Image, log: bool, frame: int, box: Box) -> Array:
    values = determinants.read(frame, box)
    if log:
        if (values <= 0).any():
            warn(
                "folding",
                "The logarithm is NaN where the chain folds or mirrors. Leave out --log to see that.",
            )
        values = np.log(np.where(values > 0, values, np.nan))
    return values.astype(np.float32)


@operation
def jacobian(
    transforms: Transforms, output: FileName | None = None, **options: Unpack[JacobianOptions]
) -> Result:
    """Measure how a chain changes volume: its Jacobian determinant, above 1 where the source is larger.

    Parameters
    ----------
    transforms : str, path or Transform, or a list of them
        In the order that the image travels. A string is the text of `-t`.
    output : path, optional
        The file to write, whose extension picks its format. Without it, the result is held in memory.

    Returns
    -------
    Result
        `.data` is the determinant at each voxel of the output grid.

    Examples
    --------
    >>> warpcli.jacobian("scale:2", reference=np.zeros((1, 2))).data.tolist()
    [[0.25, 0.25]]
    """
    chain = open_chain(transforms, {**options, "target": options["reference"]}, source_is_target=True)
    chain = with_output_grid(chain, options)
    if (grid := chain.target) is None:
        raise InputError("Nothing names the grid of the output.", hint="Give an image on that grid with -r.")
    frames = frame_count(chain.maps)
    locator = locator_for(options, cpu_time.to_differentiate(grid, chain.maps))
    jacobians, progress = Jacobians(locator, grid, chain.maps, chain.source), Progress(grid.box.size * frames)
    folded_in_block = {}

    def determinants(frame: int, box: Box) -> Array:
        values = jacobians.determinants(frame, box)[..., None]
        progress.advance(box.size)
        folded_in_block[frame, box] = int(np.count_nonzero(values <= 0))
        return values

    axes = grid.axes if frames == 1 else "xyzt" if grid.anatomical else f"t{grid.axes}"
    image = Image(
        "the Jacobian",
        grid,
        np.dtype(np.float32),
        Computed(determinants),
        axes,
        frames,
        meaning=MEASURE_OF_JOB,
    )
    destination = Output(as_path(output), options)
    note_unused(options, destination.path, chain=chain)
    note_shear(destination.path, grid)
    if options["preview"]:
        from warpcli.operations.common.preview_output import Preview

        preview = Preview(image, destination, chain, locator)
        image = preview.watched
        destination.add_sidecar(
            "preview", preview.path, lambda: preview.write_jacobian(sum(folded_in_block.values()))
        )
    written = replace(image, reader=Computed(partial(_as_written, image, options["log"])))
    return destination.deliver(written, describe_job(chain, locator), locator)
