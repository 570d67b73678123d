"""What the judge knows of one series, and what it takes for usual."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, distinct
from streameval.core.calendar import Calendar
from streameval.core.times import DAY, TICK
from streameval.judge.totals import Totals, weights_for
from streameval.stats import tally

TICKS_A_DAY = int(DAY / TICK)
TICKS_AN_HOUR = TICKS_A_DAY // 24
HORIZONS = np.array([1, 3, *(int(hours * TICKS_AN_HOUR) for hours in (0.5, 1, 2, 4, 8, 24))])
"""In ticks, as all times here are. The stored peaks have a column for each, so they are part of the state's format."""
DAYS_LEARNT = 28
LOOK_BACK = 2 * TICKS_AN_HOUR
"""So many ticks before a stretch are read too, to tell its bursts by."""

_SHARE_OF_ALL_HOURS, _SHARE_OF_ALL_DAYS = 0.002, 0.01
"""Mixed into each hour's baseline, so that an hour which has had no records has one. Most is from like days."""


@dataclass
class Past:
    """The days of a model or a feature are kept hour by hour, and those of a slice or a class whole."""

    parts_of_a_day: int
    first_tick: int
    last_tick: int
    heir_of: str | None = None
    """The model whose days it started with."""
    inherited: dict[int, str] = field(default_factory=dict)
    """Those days, each with the model that had it."""
    width: int = tally.WIDTH
    recent: dict[int, Array] = field(default_factory=dict)
    """The tally of each tick being judged, and of the day before. This and `days` are read from the timeline."""
    days: dict[int, Array] = field(default_factory=dict)
    peaks: dict[str, dict[int, Array]] = field(default_factory=dict)
    """For each kind of watch and each day, the highest z of each signal and horizon."""
    is_hourly: bool = False
    """Whether it is tallied by the hour. An hour's tally then stands in its last tick."""

    def total(self, days: Collection[int]) -> Array:
        return sum((self.days[day] for day in days), np.zeros((self.parts_of_a_day, self.width)))

    def ticks(self, first: int, stop: int) -> Array:
        return np.array(list(map(self.recent.get, range(first, stop), repeat(np.zeros(self.width)))))


def start_of_stretch(first_end: int) -> int:
    """The whole hour from which the ticks are read one by one."""
    return (first_end - TICKS_A_DAY) // TICKS_AN_HOUR * TICKS_AN_HOUR


class Stretch:
    """The totals of a series over any spans within a range of ticks."""

    def __init__(self, past: Past, first: int, stop: int) -> None:
        self.past, self.first, self.stop = past, first, stop
        self.sums = _running_sums(past.ticks(first, stop))
        """For each tick from `first` to `stop`, the total from `first` up to it."""

    def without(self, is_left_out: Array, columns: Array) -> "Stretch":
        """Some columns of some ticks."""
        rest, rows = copy.copy(self), self.past.ticks(self.first, self.stop)
        rows[np.ix_(is_left_out, columns)] = 0
        rest.sums = _running_sums(rows)
        return rest

    def totals(self, starts: Array, ends: Array) -> Totals:
        return Totals(self.sums, ends - self.first, starts - self.first)

    def between(self, start: int, end: int) -> Array:
        """It may start before the stretch, where it counts whole hours or days."""
        sums, parts = self.sums, self.past.parts_of_a_day
        total: Array = sums[max(end - self.first, 0)] - sums[max(start - self.first, 0)]
        first, stop = (min(one, self.first) * parts / TICKS_A_DAY for one in (start, end))
        for day in self.past.days.keys() & range(start // TICKS_A_DAY, -(-end // TICKS_A_DAY)) if first < stop else ():
            total += self.past.days[day][max(int(first) - day * parts, 0) : int(np.ceil(stop)) - day * parts].sum(
                axis=0
            )
        return total

    def day(self, day: int) -> Array:
        if (day + 1) * TICKS_A_DAY > self.first:
            return self.between(day * TICKS_A_DAY, (day + 1) * TICKS_A_DAY)
        total: Array = self.past.total([day] if day in self.past.days else []).sum(axis=0)
        return total


class DaysOff(NamedTuple):
    calendar: Calendar = Calendar()
    delay: int = 0
    """How long after their predictions the tallies are filed."""

    def parts_of(self, day: int, parts: int) -> list[bool]:
        """Whether each hour of the day, or the day as a whole, is in a weekend or a holiday."""
        own, hour = divmod(24 * day - self.delay // TICKS_AN_HOUR, 24)
        hours = [*self.calendar.hours_off(own)[hour:], *self.calendar.hours_off(own + 1)[:hour]]
        return hours if parts > 1 else [sum(hours) > 12]


class Usual:
    """The baseline for spans of yesterday and today: the same hours of like days, which are working days or not."""

    def __init__(self, past: Past, learnt: list[int], today: int, days_off: DaysOff = DaysOff()) -> None:  # noqa: B008
        parts = past.parts_of_a_day
        self.days, self.has_hours, self.days_off = learnt, parts > 1, days_off
        self._first, self._ticks_a_part = (today - 2) * TICKS_A_DAY, TICKS_A_DAY // parts
        is_off = np.array([days_off.parts_of(day, parts) for day in learnt])
        is_of_kind = np.stack((~is_off, is_off))
        is_known = is_of_kind.sum(axis=1) > 0
        is_of_kind |= ~is_known[:, None]
        days = np.stack([past.days[day] for day in learnt], axis=1)
        totals = is_of_kind.transpose(2, 0, 1).astype(float) @ days
        self.overall: Array = days.sum(axis=(0, 1))
        # A day more on each side, for a habit that has moved.
        kinds = np.array([days_off.parts_of(day, parts) for day in range(today - 2, today + 2)], int)
        of_kinds = (totals / is_of_kind.sum(axis=1).T[..., None]).sum(axis=0) * len(learnt)
        all_hours = _SHARE_OF_ALL_HOURS * (of_kinds[kinds] + _SHARE_OF_ALL_DAYS * self.overall)
        is_known, counts = (one[kinds, np.arange(parts)] for one in (is_known, is_of_kind.sum(axis=1)))
        self.knows_today = bool(is_known[2].all())
        self.is_sound = bool(is_known[1:3].all()) and learnt != [past.first_tick // TICKS_A_DAY]
        """Whether its gaps from the present say what is usual for a baseline of many days."""
        # All hours weigh as the one with the fewest like days, so that a span across midnight has the right mix.
        rows = totals[np.arange(parts), kinds] * (counts[1:3].min() / counts)[..., None]
        self._sums = _running_sums((rows + all_hours).reshape(-1, past.width))

    def around(self, starts: Array, ends: Array) -> Totals:
        """Of the hours that each span touches."""
        return self._totals(*self._touched(starts, ends))

    def within(self, starts: Array, ends: Array) -> Totals:
        """Of the hours that it covers whole, if any."""
        first, stop = -((self._first - starts) // self._ticks_a_part), (ends - self._first) // self._ticks_a_part
        first_touched, stop_touched = self._touched(starts, ends)
        return self._totals(np.where(stop > first, first, first_touched), np.where(stop > first, stop, stop_touched))

    def in_proportion(self, starts: Array, ends: Array) -> Totals:
        """Of each hour, as much as the span covers."""
        edges, places = distinct(np.append(*np.broadcast_arrays(starts, ends)) - self._first)
        parts, shares = np.divmod(edges / self._ticks_a_part, 1)
        low, high = (self._sums.take(parts.astype(int) + step, axis=0, mode="clip") for step in (0, 1))
        first, stop = places.reshape(2, *np.broadcast(starts, ends).shape)
        return Totals(low + shares[:, None] * (high - low), stop, first)

    def of_span(self, start: int, end: int) -> Array:
        """One tally, also for a span of several days."""
        return self.overall if end - start > TICKS_A_DAY else self.around(np.array([start]), np.array([end])).whole()[0]

    def as_busy_as(self, stretch: Stretch, starts: Array, ends: Array) -> Totals:
        """Each hour has the share of the pairs that it has in the span. That differs where the volume has changed."""
        rows = np.diff(self._sums, axis=0)
        edges = (self._first + self._ticks_a_part * np.arange(len(rows) + 1)).clip(starts[..., None], ends[..., None])
        weights = weights_for(np.diff(stretch.sums[edges - stretch.first, tally.PAIRS]), rows[:, tally.PAIRS])
        return Totals(weights.reshape(-1, len(rows)) @ rows, np.arange(starts.size).reshape(starts.shape))

    def _touched(self, starts: Array, ends: Array) -> tuple[Array, Array]:
        first, stop = (starts - self._first) // self._ticks_a_part, -((self._first - ends) // self._ticks_a_part)
        return np.minimum(first, stop - 1), stop

    def _totals(self, first: Array, stop: Array) -> Totals:
        """Many spans have the same hours, and they share one row."""
        count = len(self._sums)
        keys = stop * count + first % count
        found, places = distinct(keys.ravel())
        return Totals(self._sums[found // count] - self._sums[found % count], places.reshape(keys.shape))


def _running_sums(rows: Array) -> Array:
    """From 0. numpy takes one column at a time, so two are paired as a complex one, which halves the time."""
    sums = np.zeros((len(rows) + 1, rows.shape[1]))
    rows.view(complex).cumsum(axis=0, out=sums[1:].view(complex))
    return sums
