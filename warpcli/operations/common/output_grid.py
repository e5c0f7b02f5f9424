"""Take a bound chain through every grid option, to the grid of the output."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid
from warpcli.geometry.grid_steps import RESAMPLING_OPTIONS, after_steps, grid_options_in, grid_steps
from warpcli.operations.common.mask_box import cropped_to_mask
from warpcli.operations.common.sampling_options import locator_for
from warpcli.resample.fit_grid import fitted
from warpcli.resample.locator import Locator
from warpcli.transforms.chain import Chain


def with_output_grid(chain: Chain, options: Mapping[str, Any], locator: Locator | None = None) -> Chain:
    """Return the chain with the output's grid as its target. Its maps are between worlds, and so stay."""
    first = chain.unresampled
    # Binding has already taken the steps that resample.
    if first is None or {*grid_options_in(options)} <= {*RESAMPLING_OPTIONS}:
        return chain

    def fit(grid: Grid) -> Grid:
        if chain.source is None:
            raise InputError(
                "--fit holds the whole warped image, and none is named.", hint="Name it with --source."
            )
        return fitted(chain.source, chain.maps, locator or locator_for(options), grid)

    crop_to = partial(cropped_to_mask, options.get("crop_to"), options.get("channels"), first)
    return replace(
        chain, target=after_steps(first, grid_steps(options, chain.source, fit=fit, crop_to=crop_to))
    )
