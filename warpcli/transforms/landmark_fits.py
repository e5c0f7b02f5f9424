"""Fit a map to pairs of landmarks, from target to source, for any tool that keeps such pairs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.maps import MapLike
from warpcli.geometry.matrices import Array, affine, inverse, is_singular, transform
from warpcli.geometry.thin_plate import ThinPlate
from warpcli.io.tables.csv_files import Table
from warpcli.runtime.memory import require_memory
from warpcli.transforms.link import Link, constant_maps
from warpcli.transforms.syntax import Transform

# The landmarks' extent in a spline's own coordinates. Any unit is brought to this, about a head's in mm, for
# which the tolerances of a numerical inverse are made.
_EXTENT = 100
# Of that extent: how far rounding may leave a spline from its landmarks.
_MOST_ROUNDING = 1e-6
_NEARLY_REPEATED = "Remove one of any two landmarks that nearly coincide, or add ,model=affine."


def fitted_link(spec: Transform, table: Table, columns: Sequence[int]) -> Link:
    """The link through a table's pairs, in their own units. `columns` are the source's, then the target's."""
    pairs, model = table.numbers(columns), spec.options.get("model", "tps")
    if not (known := np.isfinite(pairs).all(1)).all():
        raise InputError(
            f"{table.where(int(known.argmin()))} lacks a number.", "Complete the pair, or remove it."
        )
    source, target = np.hsplit(pairs, 2)
    for side, points in (("target", target), ("source", source)):
        _require_spread(spec.name, side, points, model)
        _refuse_repeats(table, side, points)
    matrix = _affine(source, target) if model in ("tps", "affine") else _similarity(source, target, model)
    if is_singular(matrix):
        raise InputError(
            f"The best fit to {spec.name} flattens space.", "Check that each row pairs the same landmark."
        )
    maps: Sequence[MapLike] = [matrix]
    misses = _moved(matrix, target) - source
    if model == "tps":
        maps, misses = _spline(spec.name, source, target, matrix)
    residuals = np.linalg.norm(misses, axis=1).round(6)
    facts = {
        "model": model,
        "landmarks": len(pairs),
        "residuals": residuals.tolist(),
        "rms_residual": round(float(np.sqrt(np.mean(residuals**2))), 6),
        "largest_residual": float(residuals.max()),
        "largest_residual_at": f"line {table.lines[residuals.argmax()]}" if residuals.any() else None,
    }
    kind = "thin-plate spline" if model == "tps" else "matrix"
    link = Link(str(spec.format), kind, constant_maps(maps), source.shape[1])
    return replace(link, facts=facts, needs_no_size=True)


def _moved(matrix: Array, points: Array) -> Array:
    ndim = points.shape[1]
    return transform(matrix, np.pad(points, [(0, 0), (0, 3 - ndim)]))[:, :ndim]


def _dimensions_spanned(points: Array) -> int:
    """How many directions the points spread along, beyond the rounding of typed numbers."""
    centred = points - points.mean(0)
    # A stack may be thousands of samples wide and a few deep, so thin is flat only if it is so at any scale.
    evened = centred / np.maximum(centred.std(0), 1e-300)
    raw, even = (np.linalg.svdvals(each) for each in (centred, evened))
    return int(((raw > 1e-3 * raw[0]) | ((raw > 1e-6 * raw[0]) & (even > 0.05 * even[0]))).sum())


def _require_spread(name: str, side: str, points: Array, model: str) -> None:
    count, ndim = points.shape
    needed = ndim if model in ("tps", "affine") else ndim - 1
    fewer = f"; model=similarity and model=rigid need {ndim}" * (needed == ndim)
    if count <= needed:
        raise InputError(
            f"{name} has too few landmarks: {count}. In {ndim}D, {model} needs at least {needed + 1}.",
            hint=f"Add more pairs{fewer}.",
        )
    # Those that are all one point are refused as repeats.
    if 0 < (spanned := _dimensions_spanned(points)) < needed:
        shape = "on one line" if spanned == 1 else "in one plane"
        in_2d = " For 2D images, leave out the columns of z." * (ndim == 3 and not np.ptp(points[:, 2]))
        raise InputError(
            f"The {side} landmarks of {name} are flat: they lie {shape}, and do not settle model={model}.",
            hint=f"Add a pair well away from it.{in_2d}",
        )


def _refuse_repeats(table: Table, side: str, points: Array) -> None:
    lines: dict[tuple[float, ...], int] = {}
    for row, point in enumerate(map(tuple, points.tolist())):
        if point in lines:
            raise InputError(
                f"{table.where(row)} repeats the {side} landmark of line {lines[point]}.",
                "Remove one of them.",
            )
        lines[point] = table.lines[row]


def _affine(source: Array, target: Array) -> Array:
    linear = np.linalg.lstsq(target - target.mean(0), source - source.mean(0))[0].T
    return affine(linear, source.mean(0) - linear @ target.mean(0))


def _similarity(source: Array, target: Array, model: str) -> Array:
    """Umeyama's least squares, among the rotations that do not mirror."""
    centred = target - target.mean(0)
    left, spreads, right = np.linalg.svd((source - source.mean(0)).T @ centred)
    signs = np.ones(len(spreads))
    signs[-1] = np.sign(np.linalg.det(left @ right))
    linear = left * signs @ right * (1 if model == "rigid" else spreads @ signs / (centred**2).sum())
    return affine(linear, source.mean(0) - linear @ target.mean(0))


def _spline(name: str, source: Array, target: Array, matrix: Array) -> tuple[list[MapLike], Array]:
    """Return the maps, and how far they miss each landmark.

    The best affine `matrix` is taken out, so that the spline is near the identity, where an inverse starts.
    """
    count, ndim = target.shape
    require_memory(3 * 8 * count**2, f"A spline through the {count:,} landmarks of {name}", "Use fewer.")
    scale = _EXTENT / np.ptp(target, axis=0).max()
    own_from_target = affine([scale] * ndim, -scale * target.mean(0))
    source_from_own = matrix @ inverse(own_from_target)
    centres, goals = _moved(own_from_target, target), _moved(inverse(source_from_own), source)
    try:
        spline = ThinPlate.through(centres, goals, name)
        reached = centres + spline.displacements(centres)
        if not np.abs(reached - goals).max() <= _MOST_ROUNDING * _EXTENT:
            raise np.linalg.LinAlgError
    except np.linalg.LinAlgError:
        raise InputError(
            f"No spline can be solved through the landmarks of {name}.", _NEARLY_REPEATED
        ) from None
    return [own_from_target, spline, source_from_own], _moved(source_from_own, reached) - source
