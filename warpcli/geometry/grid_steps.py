"""Make the output grid by a list of steps, each a function from a grid to a grid."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Grid, Shape, as_shape
from warpcli.geometry.matrices import Array
from warpcli.runtime.context import warn

GridStep: TypeAlias = Callable[[Grid], Grid]

# Micrometres that are taken for millimetres make a voxel a thousand times as wide as was meant.
_UNLIKELY_STEP = 100


def _per_axis(values: Sequence[float], grid: Grid, option: str, keep: float) -> Array:
    """One number for each axis. `keep` is the one that leaves z alone."""
    if grid.by_planes and len(values) < 3:
        return np.append(np.broadcast_to(np.array(values, float), 2), keep)
    if len(values) not in (1, grid.ndim):
        raise InputError(
            f"{option} has {len(values)} numbers, but the image is {grid.ndim}D.",
            hint=f"Give {grid.ndim}, x first.",
        )
    return np.broadcast_to(np.array(values, float), grid.ndim)


def whole_sizes(counts: Array) -> Shape:
    """Round numbers of samples to a grid's shape."""
    if not counts.prod() < 2**62:
        raise InputError(
            f"A grid of {' x '.join(f'{n:.3g}' for n in counts)} is too large.", "Check the units."
        )
    # The tolerance keeps a float32 header from turning an exact half downwards.
    return as_shape(
        np.maximum(np.floor(counts * (1 + 2e-7) + 0.5), 1) if (counts % 1).any() else counts.clip(1)
    )


def _with_shape(shape: Sequence[int], grid: Grid) -> Grid:
    return grid.resized(whole_sizes(_per_axis(shape, grid, "--shape", grid.shape[2])))


def _by_factor(factor: Sequence[float], grid: Grid) -> Grid:
    return grid.resized(whole_sizes(_per_axis(factor, grid, "--factor", 1) * grid.sizes))


def _with_spacing(spacing: Sequence[float], grid: Grid) -> Grid:
    step = np.ones(3)
    # A DPI says how to print a picture; its spacing is in samples.
    old = 1 if grid.kind == "plain" else grid.spacing[: grid.ndim]
    step[: grid.ndim] = _per_axis(spacing, grid, "--spacing", np.broadcast_to(old, grid.ndim)[-1]) / old
    if grid.kind == "calibrated" and (finest := step[: grid.ndim - grid.by_planes].min()) >= _UNLIKELY_STEP:
        warn(
            "spacing",
            f"--spacing is in mm, and makes each voxel at least {finest:.0f} times as wide as it was. "
            "For 1 micrometre, give 0.001; to shrink this much, use --shape.",
        )
    return grid.centred(whole_sizes(np.divide(grid.shape, step)), step, grid.centre)


RESAMPLING_STEPS: dict[str, Callable[[Any, Grid], Grid]] = {
    "shape": _with_shape,
    "spacing": _with_spacing,
    "factor": _by_factor,
}
"""For each option that samples the same field of view anew, the function that takes its value and a grid."""


def resampling_steps(options: Mapping[str, Any]) -> list[GridStep]:
    """The steps that a command's options ask for."""
    steps: list[GridStep] = [
        partial(step, options[key]) for key, step in RESAMPLING_STEPS.items() if options.get(key)
    ]
    if len(steps) > 1:
        raise InputError("--shape, --spacing and --factor exclude each other.", hint="Give only one.")
    return steps


def after_steps(grid: Grid, steps: Sequence[GridStep]) -> Grid:
    """Return the grid that results from applying each grid step in turn."""
    return reduce(lambda so_far, step: step(so_far), steps, grid)
