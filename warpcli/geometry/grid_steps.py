"""Make the output grid by a list of steps, each a function from a grid to a grid."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.grid import Box, Grid, Shape, as_shape, show_shape
from warpcli.geometry.grid_axes import axes_towards, deobliqued, nearest_axes, oriented, reordered
from warpcli.geometry.matrices import Array
from warpcli.runtime.context import warn

GridStep: TypeAlias = Callable[[Grid], Grid]

RESAMPLING_OPTIONS = ("shape", "spacing", "factor")
"""Those that sample the same field of view anew."""
WINDOW_OPTIONS = ("crop", "crop_to", "margin", "canvas")
"""Those that cut or add whole voxels."""
GRID_OPTIONS = ("orient", "deoblique", *RESAMPLING_OPTIONS, "fit", *WINDOW_OPTIONS)
"""Every option that is a grid step, in the order in which they act."""

# Micrometres that are taken for millimetres make a voxel a thousand times as wide as was meant.
_UNLIKELY_STEP = 100


def _per_axis(values: Sequence[Any], grid: Grid, option: str, keep: Any, what: str = "numbers") -> list[Any]:
    """A value for each of x, y and z. `keep` is the one that leaves z alone."""
    count = 2 if grid.by_planes and len(values) < 3 else grid.ndim
    if len(values) not in (1, count):
        in_planes = " To leave z alone, add --ndim 2." * (len(values) == 2)
        raise InputError(
            f"{option} has {len(values)} {what}, but the image is {grid.ndim}D.",
            hint=f"Give {grid.ndim}, x first.{in_planes}",
        )
    return [*list(values) * (count // len(values)), keep][:3]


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


def _with_shape(shape: Sequence[int | str], grid: Grid) -> Grid:
    pairs = list(zip(_per_axis(shape, grid, "--shape", grid.shape[2]), grid.shape, strict=True))
    given, its_old = next(pair for pair in pairs if pair[0] != "auto")
    counts = [old * given / its_old if new == "auto" else new for new, old in pairs]
    return grid.resized(whole_sizes(np.array(counts[: grid.ndim], float)))


def _by_factor(factor: Sequence[float], grid: Grid) -> Grid:
    counts = np.multiply(_per_axis(factor, grid, "--factor", 1), grid.shape, dtype=float)
    return grid.resized(whole_sizes(counts[: grid.ndim]))


def _has_voxel_size(grid: Grid) -> bool:
    # A DPI says how to print a picture; its spacing is in samples.
    return grid.kind != "plain"


def _spacing_of_input(source: Grid | None, grid: Grid) -> list[float | str]:
    """For each axis of `grid`, the source's voxel size along its own nearest axis."""
    if source is None:
        raise InputError("--spacing input needs the input's grid.", hint="Name that image with --source.")
    if _has_voxel_size(source) != _has_voxel_size(grid):
        raise InputError(
            f"--spacing input needs a voxel size, but the {'output' if _has_voxel_size(source) else 'input'}"
            "'s grid has none.",
            hint="Give --shape.",
        )
    if not _has_voxel_size(grid):
        return ["keep"]
    directions = np.diag([*source.spacing, 1]) @ source.index_from_world @ grid.world_from_index
    lengths: list[float | str] = source.spacing[nearest_axes(directions)[0]].tolist()
    return lengths[: grid.ndim - grid.by_planes]


def _with_spacing(spacing: Sequence[float | str], source: Grid | None, grid: Grid) -> Grid:
    """A length is a number, `keep`, or text such as `0.5mm` if it was given with a unit."""
    is_bare = not any(isinstance(length, str) and length != "keep" for length in spacing)
    if spacing[0] == "input":
        spacing = _spacing_of_input(source, grid)
    elif not is_bare and not (_has_voxel_size(grid) and all(unit.name for unit in grid.units)):
        raise InputError(
            "--spacing has a unit, but the output's grid has no voxel size in any unit.",
            hint="Give bare numbers, which count in its own samples or scale; or give --shape.",
        )
    old = grid.spacing if _has_voxel_size(grid) else np.ones(3)
    step, changed = np.ones(3), []
    for axis, length in enumerate(_per_axis(spacing, grid, "--spacing", "keep")):
        if length != "keep":
            step[axis] = float(str(length).removesuffix("mm")) / old[axis]
            changed.append(step[axis])
    if is_bare and grid.kind == "calibrated" and (finest := min(changed, default=1)) >= _UNLIKELY_STEP:
        warn(
            "spacing",
            f"--spacing is in mm, and makes each voxel at least {finest:.0f} times as wide as it was. "
            "For 1 micrometre, give 1um; to shrink this much, give the unit or use --shape.",
        )
    return grid.centred(whole_sizes(np.divide(grid.shape, step)), step, grid.centre)


def _cropped(ranges: Sequence[tuple[int | None, int | None]], grid: Grid) -> Grid:
    starts, counts = [], []
    per_axis = _per_axis(ranges, grid, "--crop", (None, None), "ranges")
    for axis, (start, stop), size in zip("xyz", per_axis, grid.shape, strict=True):
        if (start or 0) >= size or (stop or 0) > size:
            raise InputError(
                f"--crop {start or 0}:{stop or ''} goes past the grid along {axis}. After any --orient, "
                f"--deoblique, --shape, --spacing and --fit, the grid is {show_shape(grid.sizes)}.",
                hint=f"Give a range within 0:{size} for {axis}. To add voxels, use --margin or --canvas.",
            )
        starts.append(start or 0)
        counts.append((stop or size) - (start or 0))
    return grid.window(Box(as_shape(starts), as_shape(counts)))


def _with_margin(margin: Sequence[int], grid: Grid) -> Grid:
    added = np.array(_per_axis(margin, grid, "--margin", 0), float)
    return grid.window(Box(as_shape(-added), whole_sizes(2 * added + grid.shape)))


def _on_canvas(canvas: Sequence[int], grid: Grid) -> Grid:
    shape = whole_sizes(np.array(_per_axis(canvas, grid, "--canvas", grid.shape[2]), float))
    # Towards zero, so that an odd voxel is on the high side whether it is cut or added.
    return grid.window(Box(as_shape(np.trunc(np.subtract(grid.shape, shape) / 2)), shape))


def grid_options_in(options: Mapping[str, Any]) -> list[str]:
    """The grid options that were given, in the order in which they act."""
    # A mask may be an array, which has no truth value.
    return [key for key in GRID_OPTIONS if (value := options.get(key)) is not None and value is not False]


def axes_counted(options: Mapping[str, Any]) -> int | None:
    """The dimension that an option with a value for each axis implies."""
    counts = (len(options.get(key) or ()) for key in (*RESAMPLING_OPTIONS, "crop", "margin", "canvas"))
    return next((count for count in counts if count > 1), None)


def grid_steps(options: Mapping[str, Any], source: Grid | None, **others: GridStep) -> list[GridStep]:
    """The steps that a command's options ask for. `source` is the input's grid.

    `others` are those of `fit` and `crop_to`, which take more than geometry.
    """
    asked = grid_options_in(options)
    if len({*asked} & {*RESAMPLING_OPTIONS}) > 1:
        raise InputError(
            "--shape, --spacing and --factor exclude each other.",
            hint="Give only one. For a voxel size and a number of voxels, use --spacing with --canvas.",
        )
    steps: dict[str, GridStep] = {
        "orient": lambda grid: oriented(options["orient"], grid),
        "deoblique": deobliqued,
        "shape": lambda grid: _with_shape(options["shape"], grid),
        "spacing": lambda grid: _with_spacing(options["spacing"], source, grid),
        "factor": lambda grid: _by_factor(options["factor"], grid),
        "crop": lambda grid: _cropped(options["crop"], grid),
        "margin": lambda grid: _with_margin(options["margin"], grid),
        "canvas": lambda grid: _on_canvas(options["canvas"], grid),
        **others,
    }
    return [steps[key] for key in asked]


def resampling_steps(options: Mapping[str, Any], source: Grid | None = None) -> list[GridStep]:
    """The steps that change the grid to which a last matrix refers. That grid keeps its own axes."""
    steps = grid_steps({key: options.get(key) for key in RESAMPLING_OPTIONS}, source)
    code = options.get("orient")
    return [partial(_counting_axes_as, code, step) for step in steps] if code else steps


def _counting_axes_as(code: str, step: GridStep, grid: Grid) -> Grid:
    """Take a step whose values are in the order of the axes after `--orient`."""
    order, _ = axes_towards(code, grid)
    return reordered(step(reordered(grid, order)), np.argsort(order).tolist())


def after_steps(grid: Grid, steps: Sequence[GridStep]) -> Grid:
    """Return the grid that results from applying each grid step in turn."""
    return reduce(lambda so_far, step: step(so_far), steps, grid)
