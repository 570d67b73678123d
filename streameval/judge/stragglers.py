"""How much of a gap may be due only to the timing of labels, after the traffic has changed.

Some outcomes are labelled later than others. So when a model is retired, or its traffic falls, the labels that still
come are mostly of those outcomes. When its traffic rises, they are scarce for a while. The model is no worse for that.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.core.times import DAY, Micros
from streameval.judge.past import TICKS_A_DAY, TICKS_AN_HOUR, Stretch
from streameval.judge.signals import Readings, Signal
from streameval.stats import tally

_CHANGE, _Z_OF_A_CHANGE = 1.5, 3.0
_MOST_DAYS_LATE, _LAST_HOURS = 7, 2 * TICKS_AN_HOUR
_TIMES_THE_USUAL_ERROR = 10
"""What a straggler may have, where a figure has no worst value."""
_FOR_CHANCE = 2
_LEAST_SHARE = 0.02
"""Of the pairs. Any weekend leaves so many stragglers."""


class _Change(NamedTuple):
    sign: int
    earlier: float | None
    """The predictions that a span would have had without it. A model in its first day has no such figure."""


@dataclass
class Stragglers:
    """Of a whole model. A fault of its own changes neither the volume, nor the share of positive labels."""

    stretch: Stretch
    baseline_of: Callable[[int, int], Array]
    """The tally that a span is compared with."""
    label_wait: Micros
    counts_negatives: bool
    """Whether its tallies have a false positive rate. A detector keeps its box errors in those columns."""
    born: int
    """The first tick of the model, or of a younger rival. In the day after it, no earlier day shows a change."""
    minds_rises: bool = False
    """The pairs that are still to come tend to be the hard ones, so their lack harms only calibration."""

    def z_without(self, signals: Sequence[Signal], readings: Readings, starts: Array, ends: Array) -> Array:
        """The z of as much of each effect as they cannot explain."""
        changes, earlier = self._changes_of_volume(starts, ends)
        is_new = (starts < self.born + TICKS_A_DAY) & (not self.minds_rises)
        changes, sways = np.where(is_new, -1, changes), np.zeros(readings.z.shape)
        for at in zip(*np.nonzero(changes if self.minds_rises else changes < 0), strict=True):
            span = int(np.clip(self.born, starts[at], ends[at])), int(ends[at])
            now, before = self.stretch.between(*span), self.baseline_of(*span)
            if before[tally.PREDICTIONS] and now[tally.PAIRS] > 0:
                change = _Change(changes[at], None if is_new[at] else earlier[at])
                sways[:, *at] = self._sways(signals, readings.before[:, *at], now, before, change)
        z: Array = readings.z * (1 - sways / np.maximum(readings.effect, 1e-12)).clip(0)
        return z

    def _sways(self, signals: Sequence[Signal], usual: Array, now: Array, before: Array, change: _Change) -> Array:
        """For each signal, the largest effect that they can have on one span."""
        labelled, pairs = before[tally.PAIRS] / before[tally.PREDICTIONS], now[tally.PAIRS]
        expected = labelled * now[tally.PREDICTIONS]
        surplus = max(-change.sign * (pairs - expected), 0)
        is_usual_pause = labelled > _CHANGE  # as between the runs of a batch job
        if change.earlier is None and (is_usual_pause or surplus**2 <= expected):
            return np.zeros(len(signals))
        sways = np.array([surplus / pairs * (1 if one.scale else _TIMES_THE_USUAL_ERROR) for one in signals])
        if change.earlier is not None:  # mistakes come no faster than they did before the traffic fell
            missing = _FOR_CHANCE * abs(labelled * change.earlier / pairs - 1) * (surplus > _LEAST_SHARE * pairs)
            sways = np.fmin(sways, missing * np.array([*map(_shortfall, signals, usual)]))
        if self.counts_negatives:
            sways = np.fmax(sways, _sway_by_outcome(now, before, surplus))
        return sways

    def _changes_of_volume(self, starts: Array, ends: Array) -> tuple[Array, Array]:
        """The fields of `_Change`, from the same hours of the days whose labels may still have come in each span.

        A change may be as recent as a span's last hours, but a thin stream shows it only in a whole day.
        """
        changes, earlier = np.zeros(starts.shape, int), np.zeros(starts.shape)
        for days in range(math.ceil(min(self.label_wait / DAY, _MOST_DAYS_LATE))):
            back = TICKS_A_DAY * (np.ceil((ends - starts) / TICKS_A_DAY) + days)
            earlier = np.where(changes, earlier, self._made(starts - back, ends - back))
            for firsts in (np.maximum(starts, ends - length) for length in (TICKS_A_DAY, _LAST_HOURS)):
                now, then = self.stretch.totals(firsts, ends)[tally.PREDICTIONS], self._made(firsts - back, ends - back)
                changes = np.where(changes, changes, _change(now, then))
        return changes, earlier

    def _made(self, starts: Array, ends: Array) -> Array:
        made: Array = np.interp(ends, *self._made_by_hour) - np.interp(starts, *self._made_by_hour)
        return made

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


def _change(now: Array, then: Array) -> Array:
    """The sign of a large and sure change between two counts, or else 0."""
    low, high = np.minimum(now, then), np.maximum(now, then)
    is_changed = (high > _CHANGE * low) & ((high - low) ** 2 > _Z_OF_A_CHANGE**2 * (high + low))
    return np.where(is_changed, np.sign(now - then), 0)


def _shortfall(signal: Signal, before: float) -> float:
    """How far the baseline is from perfect, in the unit of the signal's effect."""
    if signal.scale is None:
        return 1.0
    worst, best = signal.scale
    return (best - before) / (best - worst)


def _sway_by_outcome(now: Array, before: Array, surplus: float) -> float:
    """A few stragglers can be most of a binary model's rarer outcome. No rate has moved by more than that share."""
    outcomes, usual = _outcomes(now), _outcomes(before)
    if not usual.all():
        return 0.0
    expected = usual * outcomes.sum() / usual.sum()
    if (shift := abs(outcomes[0] - expected[0])) < _Z_OF_A_CHANGE * math.sqrt(max(min(expected), 0)):
        return 0.0
    return float(min(surplus, shift) / max(min(*outcomes, *expected), 1))


def _outcomes(total: Array) -> Array:
    """The positives and the negatives."""
    return np.array([total[tally.SHARES[name] :][:2].sum() for name in ("recall", "false_positive_rate")])
