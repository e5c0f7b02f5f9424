"""Which alignment scores are too low for their step."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

_FEWEST_SCORES = 5
# Iglewicz and Hoaglin's cut for the modified z-score, and the factor from a MAD to a normal's deviation.
_DEVIATIONS, _DEVIATIONS_A_MAD = 3.5, 1.4826
# Where nearly all scores are alike, the MAD is near 0 and any difference would count.
_LEAST_DROP = 0.15

RULE = (
    f"An outlier scores more than {_DEVIATIONS} robust deviations ({_DEVIATIONS_A_MAD} times the median "
    f"absolute deviation) and more than {_LEAST_DROP:.0%} below the median of its step. A step needs "
    f"{_FEWEST_SCORES} scores for that."
)


class ScoreSummary(NamedTuple):
    """How many alignment scores a step has, their median, and the limit below which one is an outlier."""

    scores: int
    median: float
    lowest_usual: float | None
    """None where there are too few scores to tell."""

    @staticmethod
    def of(scores: Sequence[float]) -> "ScoreSummary":
        middle = median(scores)
        deviation = _DEVIATIONS_A_MAD * median(abs(score - middle) for score in scores)
        lowest = max(0, middle - max(_DEVIATIONS * deviation, _LEAST_DROP * middle))
        return ScoreSummary(len(scores), middle, lowest if len(scores) >= _FEWEST_SCORES else None)

    def is_outlier(self, score: float) -> bool:
        return self.lowest_usual is not None and score < self.lowest_usual
