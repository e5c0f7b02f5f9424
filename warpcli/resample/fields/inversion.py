"""Invert a map numerically, for each position that is asked for."""

import threading
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from warpcli.errors import InputError
from warpcli.geometry.field_lookup import Lookup
from warpcli.geometry.grid import Grid
from warpcli.geometry.maps import Inverse, MapLike, MapLocator
from warpcli.geometry.matrices import Array, affine, inverse, is_singular, transform
from warpcli.resample.fields.fill_blanks import without_holes
from warpcli.resample.fields.folding import measure_folding
from warpcli.runtime.context import warn

if TYPE_CHECKING:
    from warpcli.resample.locator import Locator

# Residuals, in the field's voxels. The aim lies just above the distance at which an index snaps to a node.
_AIM, _ACCEPTED = 2e-4, 1e-2
_DIFFERENCE = 1e-2
# How far from its node a solution may lie, where the field shrinks space, and still be on the rim.
_RIM = 2e-3
# In mm. Finer than the voxels of any light microscope, and still far above the rounding of float64.
_FINE_UNIT = 1e-4
_CHORD_STEPS, _NEWTON_STEPS, _DRIFT_STEPS, _HALVINGS = 12, 40, 60, 8


def _lengths(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))


class _Equation:
    """`move(u) = goal`, solved fastest where `move` is near the identity. Arrays are `[point, 3]`."""

    def __init__(self, locator: MapLocator, *maps: MapLike) -> None:
        self._move = partial(locator.locate, maps)

    def _miss(self, u: Array, goals: Array) -> Array:
        miss: Array = self._move(u[None, None])[0, 0]
        miss -= goals
        return miss

    def solve(self, goals: Array, start: Array) -> tuple[Array, Array]:
        """Return the solutions and their residuals. Each point's steps depend on no other point."""
        u, residuals = start.copy(), np.full(len(goals), np.inf)
        left = np.arange(len(goals))
        # From the cheapest to the surest; Newton's method stalls at a fold, through which a drift passes.
        for method in (self._chord, self._newton, self._drift, self._newton):
            if len(left):
                u[left], residuals[left] = method(u[left], goals[left])
                left = left[residuals[left] > _AIM]
        return u, residuals

    def is_blank(self, u: Array) -> Array:
        nodes = np.rint(u)
        return np.asarray(np.isnan(self._miss(np.where(np.abs(u - nodes) < _RIM, nodes, u), u)).any(1))

    def _chord(self, u: Array, goals: Array) -> tuple[Array, Array]:
        """Fixed-point steps, for as long as each gains well."""
        miss = self._miss(u, goals)
        residuals = _lengths(miss)
        left = np.flatnonzero(residuals > _AIM)
        at, goals, miss, before = u[left], goals[left], miss[left], residuals[left]
        for _ in range(_CHORD_STEPS):
            if not len(left):
                break
            at -= miss
            miss = self._miss(at, goals)
            after = _lengths(miss)
            better = np.flatnonzero(after < before)
            u[left[better]], residuals[left[better]] = at.take(better, 0), after[better]
            going = np.flatnonzero((after > _AIM) & (after < 0.6 * before))
            left, at, goals, miss, before = (part.take(going, 0) for part in (left, at, goals, miss, after))
        return u, residuals

    def _newton_step(self, u: Array, goals: Array, miss: Array) -> Array:
        a, b, c = ((self._miss(u + step, goals) - miss) / _DIFFERENCE for step in np.eye(3) * _DIFFERENCE)
        cofactors = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=1)
        step = np.einsum("nij,nj->ni", cofactors, miss) / np.einsum("ni,ni->n", a, cofactors[:, 0])[:, None]
        return np.where(np.isfinite(step).all(1, keepdims=True), step, miss)

    def _newton(self, u: Array, goals: Array) -> tuple[Array, Array]:
        """Newton's steps, each halved until it gains."""
        miss = self._miss(u, goals)
        residuals = _lengths(miss)
        left = np.flatnonzero(residuals > _AIM)
        for _ in range(_NEWTON_STEPS):
            if not len(left):
                break
            step, stuck = self._newton_step(u[left], goals[left], miss[left]), left
            for _ in range(_HALVINGS):
                trial = u[stuck] - step
                trial_miss = self._miss(trial, goals[stuck])
                after = _lengths(trial_miss)
                gains = after < residuals[stuck]
                moved = stuck[gains]
                u[moved], miss[moved], residuals[moved] = trial[gains], trial_miss[gains], after[gains]
                stuck, step = stuck[~gains], step[~gains] / 2
                if not len(stuck):
                    break
            left = np.setdiff1d(left[residuals[left] > _AIM], stuck, assume_unique=True)
        return u, residuals

    def _drift(self, u: Array, goals: Array) -> tuple[Array, Array]:
        for _ in range(_DRIFT_STEPS):
            u -= np.nan_to_num(miss := self._miss(u, goals)) / 4
        return u, np.nan_to_num(_lengths(miss), nan=np.inf)


class Inverter(ABC):
    """Solves one map's inverse, and keeps the largest residual and the number of failures."""

    def __init__(self, inverse: Inverse) -> None:
        self._inverse, self._lock = inverse, threading.Lock()
        self.residual, self.unsolved, self.folded, self._has_holes = 0.0, 0, 0.0, False
        self.in_gap = 0
        """How many positions lay where a field's boundary leaves a gap, and so have no true inverse."""

    @abstractmethod
    def __call__(self, positions: Array) -> Array: ...

    def _record(self, residuals: Array, unsolved: int) -> None:
        with self._lock:
            self.residual = max(self.residual, float(residuals.max(initial=0)))
            self.unsolved += int(unsolved)
        if unsolved and not self._has_holes:
            warn(
                "inversion",
                f"{self._inverse.name} could not be inverted at some positions, which are left blank. "
                "Use the inverse that the registration wrote, or a smoother field.",
            )


class PointInverter(Inverter):
    """For a map that can only move points. It has no voxels, so residuals count in `_FINE_UNIT`."""

    def __init__(self, locator: MapLocator, inverse: Inverse) -> None:
        super().__init__(inverse)
        self._equation = _Equation(locator, affine(_FINE_UNIT), inverse.forward, affine(1 / _FINE_UNIT))

    @np.errstate(all="ignore")
    def __call__(self, positions: Array) -> Array:
        goals = positions.reshape(-1, 3) / _FINE_UNIT
        u, residuals = self._equation.solve(goals, goals)
        solved = residuals <= _ACCEPTED
        self._record(residuals[solved], np.isfinite(goals[~solved]).all(1).sum())
        return np.where(solved[:, None], u * _FINE_UNIT, np.nan).reshape(positions.shape)


class FieldInverter(Inverter):
    """For a lookup. It works in the field's indices, with the affine that fits the field best taken out.

    What is left is near the identity even where the field holds a large rotation.
    """

    def __init__(self, locator: "Locator", lookup: Lookup, backwards: Inverse) -> None:
        super().__init__(backwards)
        self._lookup, self._name = lookup, backwards.name
        self._point_from_index = inverse(lookup.index_from_point, f"The grid of {self._name}")
        by_index = lookup.after(self._point_from_index).unbounded()
        nodes = by_index.nodes
        self._goal_from_point = inverse(self._best_affine(locator, by_index, nodes))
        exact = by_index.then(self._goal_from_point)
        self._exact = _Equation(locator, exact)
        self._first, self._last = transform(nodes.world_from_index, nodes.corners()[[0, -1]])

        found = measure_folding(locator, [nodes.world_from_index, exact], nodes)
        self.folded, self._has_holes = found.folded, found.blank > 0
        # Going on straight past the edge, so that no stray step meets a fold that only the edge rule makes.
        smooth = replace(exact, from_excess=np.eye(3) - exact.matrix[:3, :3])
        fillable = self._has_holes and not exact.spline
        self._smooth = _Equation(locator, without_holes(locator, exact) if fillable else smooth)
        if self.folded:
            warn(
                "folding",
                f"{self._name} folds at {100 * self.folded:.2g}% of its voxels, where it has no single "
                "inverse. Use the inverse that the registration wrote, or a smoother field.",
            )

    def _best_affine(self, locator: "Locator", by_index: Lookup, nodes: Grid) -> Array:
        ticks = [np.linspace(0, n - 1, min(n, 17)) if n > 1 else np.array([0.0, 1.0]) for n in nodes.shape]
        u = transform(nodes.world_from_index, np.stack(np.meshgrid(*ticks), axis=-1))
        moved = locator.locate([by_index], u).reshape(-1, 3)
        known = np.isfinite(moved).all(1)
        design = np.column_stack([u.reshape(-1, 3), np.ones(len(moved))])[known]
        fit, _, rank, _ = np.linalg.lstsq(design, moved[known])
        matrix = affine(fit[:3].T, fit[3])
        if rank < 4 or is_singular(matrix):
            raise InputError(
                f"{self._name} flattens space or is nearly all blank, so it has no inverse.",
                hint="Check its format, and whether it holds positions or displacements.",
            )
        return matrix

    def _within(self, u: Array, slack: float = 0.0) -> Array:
        low, high = np.subtract(self._lookup.low, slack), np.add(self._lookup.high, slack)
        return np.asarray(((u >= low) & (u < high)).all(1))

    def __call__(self, positions: Array) -> Array:
        points = positions.reshape(-1, 3)
        goals = transform(self._goal_from_point, points)
        with np.errstate(all="ignore"):
            u, residuals = self._smooth.solve(goals, goals)
            blank = self._exact.is_blank(u) if self._has_holes else np.zeros(len(u), bool)
            past = np.flatnonzero(((u < self._first - _AIM) | (u > self._last + _AIM)).any(1))
            beyond, at_rest = self._beyond(points[past])
            # Only the edge rule's own equation is exact past the nodes. Far out, the rule for beyond decides.
            redo = past[~blank[past] & (~at_rest | self._within(u[past], slack=2))]
            u[redo], residuals[redo] = self._exact.solve(goals[redo], u[redo])
        found = transform(self._point_from_index, u)
        solved = (residuals <= _ACCEPTED) & ~blank
        found[~solved] = np.nan
        decided = at_rest & ~(solved[past] & self._within(u[past], slack=_RIM))
        found[past[decided]], solved[past[decided]] = beyond[decided], True
        residuals[past[decided]] = 0
        self._count_gap(u[past[solved[past] & ~at_rest]])
        self._record(residuals[solved], np.isfinite(goals[~solved & ~blank]).all(1).sum())
        return found.reshape(positions.shape)

    def _count_gap(self, u: Array) -> None:
        """Count the solutions that only the field's continued edge gives, and `outside=` contradicts."""
        with self._lock:
            self.in_gap += int(np.count_nonzero(~self._within(u, slack=_ACCEPTED)))

    def _beyond(self, points: Array) -> tuple[Array, Array]:
        """Invert the `outside=` rule alone. Also return which solutions do lie outside the field."""
        if np.isinf(self._lookup.low).all():
            return points, np.zeros(len(points), bool)
        if is_singular(self._lookup.beyond):
            return np.full_like(points, np.nan), np.ones(len(points), bool)
        back = transform(inverse(self._lookup.beyond), points)
        return back, ~self._within(transform(self._lookup.index_from_point, back))
