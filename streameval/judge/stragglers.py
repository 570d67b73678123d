"""How much of a gap may be due only to the timing of labels, after the traffic has changed.

Some outcomes are labelled later than others. So when a model is retired, or its traffic falls, the labels that still
come are mostly of those outcomes. When its traffic rises, they are scarce for a while. The model is no worse for that.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streameval.core.arrays import Array
from streameval.core.times import DAY, Micros
from streameval.judge.past import TICKS_A_DAY, TICKS_AN_HOUR, Stretch
from streameval.judge.signals import Readings
from streameval.stats import tally

_CHANGE, _Z_OF_A_CHANGE = 1.5, 3.0
_MOST_DAYS_LATE = 7


@dataclass
class Stragglers:
    """Of a whole binary model. A fault of its own changes neither the volume, nor the share of positive labels."""

    stretch: Stretch
    baseline_of: Callable[[int, int], Array]
    """The tally that a span is compared with."""
    label_wait: Micros
    minds_rises: bool = False
    """The pairs that are still to come tend to be the hard ones, so their lack harms only calibration."""

    def z_without(self, readings: Readings, starts: Array, ends: Array) -> Array:
        """The z of as much of each effect as they cannot explain."""
        changes, sways = self._changes_of_volume(starts, ends), np.zeros(starts.shape)
        for at in zip(*np.nonzero(changes if self.minds_rises else changes < 0), strict=True):
            sways[at] = self._sway(int(starts[at]), int(ends[at]), changes[at])
        z: Array = readings.z * (1 - sways / np.maximum(readings.effect, 1e-12)).clip(0)
        return z

    def _sway(self, start: int, end: int, change: int) -> float:
        """The pairs that may be stragglers, as a share of the rarer outcome. No rate can have moved by more."""
        now, before = self.stretch.between(start, end), self.baseline_of(start, end)
        outcomes, usual = _outcomes(now), _outcomes(before)
        if not (usual.all() and before[tally.PREDICTIONS]):
            return 0.0
        surplus = now[tally.PAIRS] - now[tally.PREDICTIONS] * before[tally.PAIRS] / before[tally.PREDICTIONS]
        expected = usual * outcomes.sum() / usual.sum()
        if (shift := abs(outcomes[0] - expected[0])) < _Z_OF_A_CHANGE * math.sqrt(max(min(expected), 0)):
            return 0.0
        stragglers = min(max(-change * surplus, 0), shift)
        return float(stragglers / max(min(*outcomes, *expected), 1))

    def _changes_of_volume(self, starts: Array, ends: Array) -> Array:
        """The sign of each, from the same hours of the days whose labels may still have come in the span."""
        last_days, changes = np.maximum(starts, ends - TICKS_A_DAY), np.zeros(starts.shape, int)
        now, lengths = self.stretch.totals(last_days, ends)[tally.PREDICTIONS], np.ceil((ends - starts) / TICKS_A_DAY)
        for days in range(math.ceil(min(self.label_wait / DAY, _MOST_DAYS_LATE))):
            first, stop = np.interp(np.stack((last_days, ends)) - TICKS_A_DAY * (lengths + days), *self._made_by_hour)
            low, high = np.minimum(now, stop - first), np.maximum(now, stop - first)
            is_changed = (high > _CHANGE * low) & ((high - low) ** 2 > _Z_OF_A_CHANGE**2 * (high + low))
            changes = np.where(is_changed & (changes == 0), np.sign(now - (stop - first)), changes)
        return changes

    @cached_property
    def _made_by_hour(self) -> tuple[Array, Array]:
        """Each whole hour, and the model's own predictions up to it."""
        stretch, past = self.stretch, self.stretch.past
        days = range(min([*past.days, stretch.first // TICKS_A_DAY]), stretch.first // TICKS_A_DAY + 1)
        is_own = past.days.keys() - past.inherited.keys()
        by_hour = np.hstack([past.days[day][:, tally.PREDICTIONS] if day in is_own else np.zeros(24) for day in days])
        earlier = by_hour[: (stretch.first - days[0] * TICKS_A_DAY) // TICKS_AN_HOUR]
        made = np.cumsum([0, *earlier, *np.diff(stretch.sums[::TICKS_AN_HOUR, tally.PREDICTIONS])])
        return days[0] * TICKS_A_DAY + TICKS_AN_HOUR * np.arange(len(made)), made


def _outcomes(total: Array) -> Array:
    """The positives and the negatives. Only a binary model has both."""
    return np.array([total[tally.SHARES[name] :][:2].sum() for name in ("recall", "false_positive_rate")])
