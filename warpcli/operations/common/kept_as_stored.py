"""What a copy keeps that a resampled image cannot: stored values under their slope, and slice timing.

That is for jobs that ask for a copy by name, such as `--orient`. Where a transform merely happens to move
whole voxels, the output's type and header do not depend on that chance.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from warpcli.engines.dtypes import cast
from warpcli.geometry.grid import Box
from warpcli.geometry.grid_steps import WINDOW_OPTIONS, grid_options_in
from warpcli.geometry.matrices import Array
from warpcli.io.image import Computed, Image
from warpcli.io.registry import family_of
from warpcli.io.stored_values import ScaledReader, Unscaled, real_values
from warpcli.operations.common.outputs import Output
from warpcli.resample.warped_image import Warp
from warpcli.resample.whole_voxels import WholeMove

if TYPE_CHECKING:
    from warpcli.operations.common.set_up import ImageJob

_ASKING_FOR_A_COPY = {"orient", "deoblique", *WINDOW_OPTIONS}


def asks_for_copy(options: Mapping[str, Any]) -> bool:
    return bool(options.get("header_only") or _ASKING_FOR_A_COPY.intersection(grid_options_in(options)))


def copies_indices(options: Mapping[str, Any]) -> bool:
    """Whether a job with no transform only cuts or adds pixels, and names no colour or type for them."""
    asked = {*grid_options_in(options)}
    if not asked or asked - {*WINDOW_OPTIONS} or options.get("reference") is not None:
        return False
    return tuple(options.get("fill", (0,))) == (0,) and not any(map(options.get, ("dtype", "modulate")))


def kept_as_stored(output: Output, warped: Image, warp: Warp, job: "ImageJob") -> Image:
    """Tell `output` what stays true if `warp` is a copy, and return the image to deliver for `warped`."""
    source, grid, options = warp.image, warp.grid, output.options
    if not (asks_for_copy(options) and (move := WholeMove.between(source.grid, grid, warp.maps))):
        return warped
    if acquisition := source.meaning.acquisition:
        output.acquisition = acquisition.moved(move.axes, move.signs, move.starts, grid.shape)
    family = family_of(output.path)
    new_values = job.chain.modulates or any(map(options.get, ("dtype", "modulate", "reorient")))
    if new_values or not (family and family.holds_scaling):
        return warped
    if not (isinstance(job.image.reader, ScaledReader) and (unscaled := job.image.reader.unscaled())):
        return warped
    fill, exact = _stored_fill(warp.sampling.fill, unscaled)
    fills = (
        warp.sampling.padding in ("zeros", "cutoff") and move.covered(grid.box, source.grid.shape) != grid.box
    )
    if fills and not exact:
        return warped
    output.scaling = unscaled.scaling
    stored = replace(source, reader=unscaled.reader, dtype=unscaled.dtype)
    sampling = replace(warp.sampling, dtype=unscaled.dtype, fill=fill)
    copy = Warp(stored, grid, warp.maps, sampling, warp.locator, silent=bool(options["preview"])).as_image()
    if not options["preview"]:
        return copy

    def read(frame: int, box: Box) -> Array:
        # The preview watches the real values go by.
        warped.read(frame, box)
        return copy.read(frame, box)

    return replace(copy, reader=Computed(read))


def _stored_fill(fill: Array, unscaled: Unscaled) -> tuple[Array, bool]:
    """Return the stored values nearest to the fill, and whether they are read back as just that."""
    slope, intercept = unscaled.scaling
    stored = cast((fill.astype(float) - intercept) / slope, unscaled.dtype)
    real = real_values("the fill", stored, unscaled.scaling)
    return stored, np.array_equal(real, cast(fill, real.dtype), equal_nan=True)
