"""Decide which reading is the best, and whether it can be trusted."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from warpcli.analysis.identify.climbing import Climb
from warpcli.analysis.identify.scoring import Trial

# Unrelated images reach this by chance.
_CHANCE = 0.05
# A rival with this share of the best score is too close to call by the scores.
_CLOSE = 0.9
# In samples of the coarser image. A sound registration ends this near to our own top: 1 mm on an EPI.
_STAYS = 1 / 3
# A rival is ruled out if it is carried this far, and twice as far as the best.
_LEAVES = 0.4
# A search that has gone this far will not come back.
_GONE = 1.0
# A map that does not stay must still do all but this share of the way from no transform.
_LEFT_UNDONE = 0.2

_NONE_FITS = (
    "Not sure: no reading lines the images up. Check that they are the two that were registered, "
    "and that this is the whole transform between them, not one link of a chain."
)
_NO_GAIN = (
    "Not sure: no reading is clearly better than no transform at all. "
    "Check that --source is the image from before the registration."
)
_ALIKE = (
    "Not sure: the best readings score too much alike. "
    "Try a transform from the same tool that moves its image further."
)


def verdict(ranked: Sequence[Trial], unmoved: Trial) -> tuple[int, str | None]:
    """Return which of the trials, ranked by score, is the best, and why it cannot be trusted if it cannot."""
    top = ranked[0]
    if unmoved.score > max(top.score, _CHANCE) and _search(unmoved).stays:
        return 0, _NO_GAIN
    if top.score < _CHANCE:
        return 0, _NONE_FITS
    close = [trial for trial in ranked if trial.score >= _CLOSE * top.score]
    gains = unmoved.score < _CLOSE * top.score
    if len(close) == 1 and gains:
        return 0, None if _fits(top) else _NONE_FITS
    # Scores differ little near their top, and shading tilts them, but a search tells which map is on it.
    searches = [_search(trial) for trial in close]
    best = min(range(len(close)), key=lambda index: searches[index].drift)
    found = searches.pop(best)
    if not found.stays:
        return 0, _NONE_FITS if not _is_peak(top) else _ALIKE if gains else _NO_GAIN
    needed = max(_LEAVES, 2 * found.drift)
    if not (gains or _search(unmoved).leaves(needed)):
        return 0, _NO_GAIN
    return (best, None) if all(rival.leaves(needed) for rival in searches) else (0, _ALIKE)


class _Search(NamedTuple):
    drift: float
    """Infinite where no search could be made."""
    stays: bool

    def leaves(self, distance: float) -> bool:
        return distance < self.drift < math.inf


def _search(trial: Trial) -> _Search:
    climb = Climb.of(trial)
    if climb is None:
        return _Search(math.inf, False)
    drift = climb.drift(enough=_GONE)
    return _Search(drift, drift <= _STAYS and climb.is_on_a_peak())


def _fits(trial: Trial) -> bool:
    """Whether a map that has no rival lines the images up, and is not merely the least bad."""
    climb = Climb.of(trial)
    if climb is None:
        return _is_peak(trial)
    drift = climb.drift()
    if drift <= _STAYS:
        return climb.is_on_a_peak() or _is_peak(trial)
    return drift <= _LEFT_UNDONE * climb.from_no_transform and _is_peak(trial)


def _is_peak(trial: Trial) -> bool:
    """Whether every small move lowers the score, as it does near where a registration has ended."""
    left = trial.nudged()
    return bool(left) and max(left) < 1 and sum(left) / len(left) < _CLOSE
