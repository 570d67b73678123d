"""Positives often come in bursts that look alike, such as one ring's frauds. One burst proves little."""

import numpy as np

from streameval.core.arrays import Array
from streameval.judge.past import LOOK_BACK, TICKS_AN_HOUR, Stretch, Usual
from streameval.stats import tally

_SURPLUS_Z = 2.5
_LONGEST = 3
"""In ticks. A surplus of positives that lasts longer is counted from then on."""
_OF_A_JOB = 2.0
"""An hour whose usual odds are so many times the day's has a job that brings positives. Its baseline allows for it."""
_SWAYED = np.r_[
    [tally.SHARES[name] + side for name in ("precision", "recall", "f1") for side in (0, 1)],
    tally.NEGATIVES,
    tally.POSITIVES,
]
"""The false positive rate is not, so it still shows at once if labels are turned round."""


def without_bursts(stretch: Stretch, usual: Usual | None) -> Stretch | None:
    """None if it has none. Only a whole binary model has positives and negatives enough to tell them by."""
    ticks = np.arange(stretch.first - LOOK_BACK, stretch.stop)
    columns = stretch.past.ticks(ticks[0], stretch.stop).T
    positives, negatives = _sides(columns)
    if stretch.past.parts_of_a_day == 1 or not negatives.any():
        return None
    with np.errstate(all="ignore"):
        lately = [_before(own, TICKS_AN_HOUR) for own in (positives, negatives)]
        squares = [_before(own, TICKS_AN_HOUR) for own in _sides(columns[-tally.WIDTH :])]
        odds, has_job = lately[0] / lately[1], np.zeros(len(ticks), bool)
        if usual:
            of_hour = np.divide(*_sides(usual.around(ticks, ticks + 1).whole().T))
            odds, has_job = np.fmax(odds, of_hour), of_hour > _OF_A_JOB * np.divide(*_sides(usual.overall))
        variance = odds * negatives * (squares[0] / lately[0] + odds * squares[1] / lately[1])
        has_surplus = (positives - odds * negatives > _SURPLUS_Z * np.sqrt(variance)) & (negatives > 0)
    is_burst = has_surplus & ~has_job & (_before(has_surplus, 2 * _LONGEST) < _LONGEST)
    swayed = np.concatenate([_SWAYED + half for half in range(0, stretch.past.width, tally.WIDTH)])
    return stretch.without(is_burst[LOOK_BACK:], swayed) if is_burst[LOOK_BACK:].any() else None


def _sides(columns: Array) -> tuple[Array, Array]:
    positives, negatives = tally.SHARES["recall"], tally.SHARES["false_positive_rate"]
    return columns[positives] + columns[positives + 1], columns[negatives] + columns[negatives + 1]


def _before(values: Array, count: int) -> Array:
    """For each, the sum of so many values before it."""
    return np.convolve(values, [0.0] + [1.0] * count)[: len(values)]
