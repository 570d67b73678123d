"""The baseline for spans of several days, which a stream with few labels needs in order to show a drop."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from streameval.core.arrays import Array
from streameval.judge.past import DaysOff, Past
from streameval.judge.signals import MEAN_PREDICTION, Readings, Signal, read
from streameval.stats import tally

_LASTING_SHARE = 0.25
"""Of the variance by which days differ beyond chance. A healthy stream wanders, so this much never averages out."""
_SHARE_OF_SWINGS, _MOST_FROM_SWINGS = 0.3, 5.0
_WEEKLY_SWING = 1.2
_ASSUMED_WANDER, _DAYS_TO_KNOW_IT = 0.01, 12
"""Of a day's figures. The first week may have been calm by chance, so this is assumed, and fades as days are learnt."""
_WANDER_LASTS = 2 / 3
"""In days. Within a whole day, some of it has averaged out."""


class LikeDays:
    def __init__(self, signals: Sequence[Signal], past: Past, learnt: list[int], days_off: DaysOff) -> None:
        self._signals, self._days, self._days_off = signals, np.array(learnt), days_off
        self._parts = np.stack([past.days[day] for day in learnt])
        """Hour by hour, if the past has that. Away from UTC, a day is partly off."""
        self._pairs = self._parts[..., tally.PAIRS].sum(axis=1)
        self._is_off = self._are_off(learnt)

    def compare(self, now: Array, firsts: Array, pairs: Array, baseline: Array | None = None) -> Readings:
        """`now` has a tally from each of `firsts` to the end of today, and `pairs` is for each of those days.

        Its baseline is the days before that first, weighed so that days off have as large a share of the pairs.
        """
        today = int(firsts.min()) + len(pairs) - 1
        is_earlier, days = self._days < firsts[:, None], np.arange(firsts.min(), today + 1)
        of_kind_now = np.tensordot(
            (days >= firsts[:, None]) * pairs, self._are_off(days.tolist())[:, None] == self._is_off, 1
        )
        of_kind_before = np.tensordot(is_earlier * self._pairs, self._is_off[:, None] == self._is_off, 1)
        weights = is_earlier[..., None] * of_kind_now.clip(0) / np.where(of_kind_before > 0, of_kind_before, np.inf)
        weights = _as_worth(np.where(weights.any(axis=1, keepdims=True), weights, is_earlier[..., None]))
        readings = read(self._signals, now, np.tensordot(weights, self._parts) if baseline is None else baseline)
        lengths = today + 1 - firsts
        chance = 1 / lengths + 1 / np.maximum(weights.sum(axis=1).mean(axis=1), 1)
        excess = np.stack([self._excess(own) for own in is_earlier], axis=1)
        growth = self.growth(now[:, tally.PAIRS] / lengths)
        return readings._replace(z=readings.z / np.sqrt(growth * _variance(chance, excess) / chance))

    def growth(self, pairs_a_day: Array) -> Array:
        """How many times as busy as a usual day, beyond the week's own swing. The wander stands out that much more."""
        growth: Array = (pairs_a_day / (_WEEKLY_SWING * np.median(self._pairs))).clip(1)
        return growth

    def wander(self, days: Array) -> Array:
        """For each signal, how many times as far as by chance a healthy span of up to a day strays."""
        excess = self._own_excess(np.ones(len(self._days), bool)) * [not one.has_wobble for one in self._signals]
        wander: Array = np.sqrt(1 + np.multiply.outer(excess, np.minimum(days / _WANDER_LASTS, 1)))
        return wander

    def doubts(self, length: int) -> tuple[Array, Array]:
        """The standard error of each signal's effect over one day, and over so many days with their wander."""
        of_a_day, size = self._doubts_of_a_day, len(self._days)
        variance = _variance(1 / length + 1 / size, self._excess(np.ones(size, bool)))
        return of_a_day, of_a_day * np.sqrt(variance / (1 + 1 / size))

    @cached_property
    def _doubts_of_a_day(self) -> Array:
        errors = (np.abs(effect[z != 0] / z[z != 0]) for effect, z in zip(*self._of_each_day[2:], strict=True))
        return np.array([np.median(own) if len(own) else np.nan for own in errors][:-1])

    @cached_property
    def _of_each_day(self) -> Readings:
        """Against the other days of its kind. The last signal is the mean prediction."""
        are_alike = (self._is_off[:, None] == self._is_off) & ~np.eye(len(self._days), dtype=bool)[..., None]
        others = are_alike.sum(axis=1, keepdims=True)
        own = (self._parts * (others > 0).transpose(0, 2, 1)).sum(axis=1)
        before = np.tensordot(_as_worth(are_alike / np.maximum(others, 1)), self._parts)
        return read([*self._signals, MEAN_PREDICTION], own, before)

    def _excess(self, is_counted: Array) -> Array:
        """For each signal, how many times the variance of chance those days have beyond it, less the doubt of that.

        Few labels hide it. But where the predictions swing from day to day, so does the world, and with it the quality.
        """
        from_swings = np.minimum(_SHARE_OF_SWINGS * _beyond_chance(self._of_each_day.z[-1:]), _MOST_FROM_SWINGS)
        allowed: Array = np.maximum(self._own_excess(is_counted), from_swings)
        return allowed

    def _own_excess(self, is_counted: Array) -> Array:
        unknown = np.clip(2 - 2 * is_counted.sum() / _DAYS_TO_KNOW_IT, 0, 1)
        assumed = unknown * (_ASSUMED_WANDER / np.maximum(self._doubts_of_a_day, 1e-12)) ** 2
        excess: Array = np.fmax(_beyond_chance(self._of_each_day.z[:-1] * is_counted), assumed)
        return excess

    def _are_off(self, days: list[int]) -> Array:
        return np.array([self._days_off.parts_of(day, self._parts.shape[1]) for day in days], bool)


def _as_worth(weights: Array) -> Array:
    """Unequal weights are worth fewer days than they cover. The last axes are the days and their parts."""
    covered, squares = ((weights**power).sum(axis=(1, 2), keepdims=True) for power in (1, 2))
    scaled: Array = weights * covered / np.maximum(squares, 1e-12)
    return scaled


def _beyond_chance(z: Array) -> Array:
    """The variance of each row's z over 1, less the doubt of that. A z of 0 is no day."""
    size = np.maximum(np.count_nonzero(z, axis=1), 2)
    variance = ((z**2).sum(axis=1) - z.sum(axis=1) ** 2 / size) / (size - 1)
    excess: Array = (variance - 1 - np.sqrt(2 / size)).clip(0)
    return excess


def _variance(chance: Array | float, excess: Array) -> Array:
    """Of the gap between two runs of days, in units of one day's variance by chance."""
    variance: Array = chance + excess * (chance + _LASTING_SHARE)
    return variance
