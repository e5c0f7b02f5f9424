"""How far a local rigid registration carries a map. One that a registration made stays where it is."""

import math
from itertools import combinations

import numpy as np

from warpcli.analysis.alignment import has_contrast
from warpcli.analysis.identify.regional_information import RegionalInformation
from warpcli.analysis.identify.scoring import SmallGreyCopy, Trial
from warpcli.geometry.grid import same_place
from warpcli.geometry.matrices import Array, transform
from warpcli.resample.at_points import within

_DRAWN, _KEPT, _FEWEST = 1 << 17, 1 << 16, 1 << 9
# In coarse samples. Finer steps would feel the noise, so a parabola finds the top between them.
_STEP, _SETTLED = 0.5, 0.03
_SWEEPS = 10
# This many samples from a peak, under this share of its information is left.
_FOOT, _FALLEN = 2, 0.97


class Climb:
    """A search from a trial's map for the shift and turn that give the most information.

    Distances are root mean squares over the overlap, in samples of the coarser small copy.
    """

    def __init__(self, trial: Trial, points: Array, indices: Array) -> None:
        start, end = trial.start, trial.end
        self._start, self._points = start, points
        self._information = RegionalInformation(
            points * start.grid.spacing, end.at(indices), start.at(points)
        )
        sample = _coarse_sample(trial, points, indices)
        self._moves = _rigid_moves(start, points) * sample
        self._travelled = np.zeros(len(self._moves))
        unmoved = start.grid.index_from_world @ same_place(start.grid, end.grid) @ end.grid.world_from_index
        gaps = (transform(unmoved, indices) - points) * start.grid.spacing
        self.from_no_transform = float(np.sqrt((gaps**2).sum(axis=1).mean())) / sample

    @staticmethod
    def of(trial: Trial) -> "Climb | None":
        """None where the overlap is too small or too flat to search in."""
        points, indices = _overlap(trial)
        usable = len(points) >= _FEWEST and has_contrast(trial.start.at(points))
        return Climb(trial, points, indices) if usable and has_contrast(trial.end.at(indices)) else None

    def drift(self, enough: float = math.inf) -> float:
        """Search until the top is reached or the map has moved far `enough`, and return how far it moved."""
        for _ in range(_SWEEPS):
            amounts = []
            for move in self._moves:
                amounts.append(self._best_amount(move))
                self._points = self._points + amounts[-1] * move
            self._travelled += amounts
            if np.linalg.norm(amounts) < _SETTLED or np.linalg.norm(self._travelled) > enough:
                break
        return float(np.linalg.norm(self._travelled))

    def is_on_a_peak(self) -> bool:
        """Whether the information falls away on every side of where the search stands: no ridge or plain."""
        around = [self._after(amount * move) for move in self._moves for amount in (-_FOOT, _FOOT)]
        return max(around) < _FALLEN * self._after(0)

    def _after(self, move: Array | float) -> float:
        return self._information(self._start.at(self._points + move))

    def _best_amount(self, move: Array) -> float:
        """How much of `move` gives the most information, up to a step either way."""
        less, here, more = (self._after(amount * move) for amount in (-_STEP, 0, _STEP))
        bend = 2 * here - less - more
        steps = (more - less) / (2 * bend) if bend > 0 else np.sign(more - less)
        return _STEP * float(np.clip(steps, -1, 1))


def _overlap(trial: Trial) -> tuple[Array, Array]:
    """Points of `start` in the overlap, and their indices in `end`. A search needs more than a score."""
    seen = trial.start.points[within(trial.indices, trial.end.grid)]
    if not len(seen):
        return seen, seen
    points = np.random.default_rng(1).uniform(seen.min(axis=0), seen.max(axis=0), (_DRAWN, 3))
    indices = trial.locate(points)
    kept = np.flatnonzero(within(indices, trial.end.grid))[:_KEPT]
    return points[kept], indices[kept]


def _coarse_sample(trial: Trial, points: Array, indices: Array) -> float:
    """The mean edge of the coarser copy's samples, in the units of `start`, which `end` may not share."""
    start, end, ndim = trial.start, trial.end, trial.start.grid.ndim
    # The ratio of the two clouds' sizes is the scale of the map.
    scale = np.linalg.norm(points.std(axis=0) * start.grid.spacing) / np.linalg.norm(
        indices.std(axis=0) * end.grid.spacing
    )
    return float(max(start.sample_size[:ndim].prod(), (scale * end.sample_size[:ndim]).prod()) ** (1 / ndim))


def _rigid_moves(image: SmallGreyCopy, points: Array) -> Array:
    """Shifts and small turns as `[move, point, 3]` changes of index, each of one unit and square to the rest.

    Points count by the detail around them: how far a turn moves the empty corners is of no interest.
    """
    spacing, axes = image.grid.spacing, np.flatnonzero(np.array(image.grid.shape) > 1)
    reaches = np.diag(image.sample_size / spacing)[axes]
    slopes = np.array(
        [image.at(points + reach).astype(float) - image.at(points - reach) for reach in reaches]
    )
    weights = (slopes**2).sum(axis=0)[:, None] + np.finfo(float).tiny
    weights /= weights.sum()
    world = points * spacing
    found = [np.broadcast_to(np.eye(3)[axis], world.shape) for axis in axes]
    for a, b in combinations(axes, 2):
        found.append(np.zeros_like(world))
        found[-1][:, a], found[-1][:, b] = -world[:, b], world[:, a]
    moves: list[Array] = []
    for move in found:
        rest = move - sum(earlier * (weights * earlier * move).sum() for earlier in moves)
        moves.append(rest / np.sqrt((weights * rest**2).sum()))
    return np.asarray(np.array(moves) / spacing)
