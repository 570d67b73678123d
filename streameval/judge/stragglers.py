"""How much of a gap may be due only to the timing of labels, after the traffic has changed.

Some outcomes are labelled later than others. So when a model is retired, or its traffic falls, the labels that still
come are mostly of those outcomes. When its traffic rises, they are scarce for a while. The model is no worse for that.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.core.times import DAY, Micros
from streameval.judge.past import TICKS_A_DAY, TICKS_AN_HOUR, Stretch
from streameval.judge.signals import Readings, Signal
from streameval.judge.volume import LARGE_CHANGE, Z_OF_A_CHANGE, Volume, change_between
from streameval.stats import tally

_MOST_DAYS_LATE, _LAST_HOURS = 7, 2 * TICKS_AN_HOUR
_TIMES_THE_USUAL_ERROR = 10
"""What a straggler may have, where a figure has no worst value."""
_FOR_CHANCE = 2
_LEAST_SHARE = 0.02
"""Of the pairs. Any weekend leaves so many stragglers."""


class _Change(NamedTuple):
    sign: int
    earlier: float | None
    """The predictions that a span would have had without it. None in a model's first day, and once it is retired."""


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
    """The model's first tick. In the day after it, no earlier day shows a change."""
    minds_rises: bool = False
    """The pairs that are still to come tend to be the hard ones, so their lack harms only calibration."""

    def z_without(self, signals: Sequence[Signal], readings: Readings, starts: Array, ends: Array) -> Array:
        """The z of as much of each effect as they cannot explain."""
        changes, earlier = self._changes_of_volume(starts, ends)
        is_new = (starts < self.born + TICKS_A_DAY) & (not self.minds_rises)
        is_new &= self._has_fallen_since_birth(starts, ends)
        changes, sways = np.where(is_new, -1, changes), np.zeros(readings.z.shape)
        for at in zip(*np.nonzero(changes if self.minds_rises else changes < 0), strict=True):
            span = int(np.clip(self.born, starts[at], ends[at])), int(ends[at])
            now, before = self.stretch.between(*span), self.baseline_of(*span)
            if before[tally.PREDICTIONS] and now[tally.PAIRS] > 0:
                is_retired = changes[at] < 0 and not now[tally.PREDICTIONS]
                change = _Change(changes[at], None if is_new[at] or is_retired else earlier[at])
                sways[:, *at] = self._sways(signals, readings.before[:, *at], now, before, change)
        return _unexplained(readings, sways)

    def _sways(self, signals: Sequence[Signal], usual: Array, now: Array, before: Array, change: _Change) -> Array:
        """For each signal, the largest effect that they can have on one span."""
        labelled, pairs = before[tally.PAIRS] / before[tally.PREDICTIONS], now[tally.PAIRS]
        expected = labelled * now[tally.PREDICTIONS]
        surplus = max(-change.sign * (pairs - expected), 0)
        is_usual_pause = labelled > LARGE_CHANGE  # as between the runs of a batch job
        if change.earlier is None and (is_usual_pause or surplus**2 <= expected):
            return np.zeros(len(signals))
        sways: Array = surplus / pairs * _worst(signals)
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
        for days in _days_late(self.label_wait):
            back = TICKS_A_DAY * (np.ceil((ends - starts) / TICKS_A_DAY) + days)
            earlier = np.where(changes, earlier, self._volume.between(starts - back, ends - back, ends))
            for firsts in (np.maximum(starts, ends - length) for length in (TICKS_A_DAY, _LAST_HOURS)):
                now, then = (self._volume.between(firsts - shift, ends - shift, ends) for shift in (0, back))
                changes = np.where(changes, changes, change_between(now, then))
        return changes, earlier

    def _has_fallen_since_birth(self, starts: Array, ends: Array) -> Array:
        firsts = np.maximum(starts, ends - _LAST_HOURS)
        earlier = self._volume.between(np.full_like(firsts, self.born), firsts, ends)
        made, rate = self._volume.between(firsts, ends, ends), earlier / np.maximum(firsts - self.born, 1)
        has_fallen: Array = (made == 0) | (change_between(made, rate * (ends - firsts)) < 0)
        return has_fallen

    @cached_property
    def _volume(self) -> Volume:
        return Volume(self.stretch)


class RivalStragglers:
    """Of a model beside its rival. A change in both their traffic moves both alike, but a shift favours the gainer."""

    def __init__(self, ours: Stretch, theirs: Stretch, label_wait: Micros, counts_negatives: bool) -> None:
        self._ours, self._theirs, self._volumes = ours, theirs, (Volume(ours), Volume(theirs))
        self._label_wait, self._counts_negatives = label_wait, counts_negatives

    def z_without(self, signals: Sequence[Signal], readings: Readings, starts: Array, ends: Array) -> Array:
        """The z of as much of each effect as late labels cannot explain."""
        changes, sways = np.array([*self._changes_of_share(starts, ends)]), np.zeros(readings.z.shape)
        has_lost = (changes < 0).any(axis=0) | (self._volumes[0].between(starts, ends, ends) == 0)
        joined = np.maximum(*(one.first_served(starts, ends) for one in self._volumes))
        for at in zip(*np.nonzero(has_lost | changes.any(axis=0)), strict=True):
            span = int(joined[at]), int(ends[at])
            whole = self._ours.between(int(starts[at]), span[1])
            now, rivals = self._ours.between(*span), self._theirs.between(*span)
            if rivals[tally.PREDICTIONS] and whole[tally.PAIRS] > 0:
                expected = rivals[tally.PAIRS] * now[tally.PREDICTIONS] / rivals[tally.PREDICTIONS]
                # The pairs from before both were serving have nothing to be compared with.
                surplus = whole[tally.PAIRS] - (min(expected, now[tally.PAIRS]) if has_lost[at] else now[tally.PAIRS])
                by_outcome = _sway_by_outcome(whole, rivals, surplus) if self._counts_negatives else 0
                sways[:, *at] = np.fmax(surplus / whole[tally.PAIRS] * _worst(signals), by_outcome)
        return _unexplained(readings, sways)

    def _changes_of_share(self, starts: Array, ends: Array) -> Iterator[Array]:
        """The signs of changes in our share of the traffic, from around each span's start to its last hours or day."""
        day_ends = (starts - TICKS_A_DAY * back for back in _days_late(self._label_wait))
        earlier = [(starts, np.minimum(starts + TICKS_A_DAY, ends)), (starts - _LAST_HOURS, starts)]
        earlier += [(stops - TICKS_A_DAY, stops) for stops in day_ends]
        recent = [(np.maximum(starts, ends - length), ends) for length in (TICKS_A_DAY, _LAST_HOURS)]
        made = ([self._made(first, stop, ends) for first, stop in spans] for spans in (recent, earlier))
        for now, then in product(*made):
            total = np.minimum(now.sum(axis=0), then.sum(axis=0))
            ours, theirs = change_between(*(one * total / one.sum(axis=0).clip(1) for one in (now, then)))
            yield np.where(ours, ours, -theirs)  # a small share may double while the large one hardly moves

    def _made(self, starts: Array, stops: Array, judged: Array) -> Array:
        return np.array([one.between(starts, stops, judged) for one in self._volumes])


def _days_late(label_wait: Micros) -> range:
    return range(math.ceil(min(label_wait / DAY, _MOST_DAYS_LATE)))


def _unexplained(readings: Readings, sways: Array) -> Array:
    z: Array = readings.z * (1 - sways / np.maximum(readings.effect, 1e-12)).clip(0)
    return z


def _worst(signals: Sequence[Signal]) -> Array:
    """The effect on each, were all pairs stragglers."""
    return np.array([1 if one.scale else _TIMES_THE_USUAL_ERROR for one in signals])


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
    if (shift := abs(outcomes[0] - expected[0])) < Z_OF_A_CHANGE * math.sqrt(max(min(expected), 0)):
        return 0.0
    return float(min(surplus, shift) / max(min(*outcomes, *expected), 1))


def _outcomes(total: Array) -> Array:
    """The positives and the negatives."""
    return np.array([total[tally.SHARES[name] :][:2].sum() for name in ("recall", "false_positive_rate")])
