"""How many predictions a model has made, also before the ticks that are being judged."""

from functools import cached_property

import numpy as np

from streameval.core.arrays import Array
from streameval.judge.past import TICKS_A_DAY, TICKS_AN_HOUR, Stretch
from streameval.stats import tally

LARGE_CHANGE, Z_OF_A_CHANGE = 1.5, 3.0


class Volume:
    """It is exact in the day before the tick that is judged, and goes by whole hours before that.

    A stretch may have more ticks, but then findings would depend on how many are judged at once.
    """

    def __init__(self, stretch: Stretch) -> None:
        self._stretch = stretch

    def between(self, starts: Array, stops: Array, judged: Array) -> Array:
        made: Array = self._up_to(stops, judged) - self._up_to(starts, judged)
        return made

    def first_served(self, starts: Array, ends: Array) -> Array:
        """The first tick of each span that has a prediction, or its start if none has."""
        ticks, made = self._running
        firsts = ticks[made.searchsorted(self._up_to(starts, ends), "right") - 1]
        firsts = np.where(firsts < ends - TICKS_A_DAY, firsts // TICKS_AN_HOUR * TICKS_AN_HOUR, firsts)
        return np.where(firsts < ends, np.maximum(firsts, starts), starts)

    def _up_to(self, times: Array, judged: Array) -> Array:
        is_older = times < judged - TICKS_A_DAY
        return np.where(is_older, np.interp(times, *self._running_by_hour), np.interp(times, *self._running))

    @cached_property
    def _running_by_hour(self) -> tuple[Array, Array]:
        ticks, made = self._running
        is_hour = ticks % TICKS_AN_HOUR == 0
        return ticks[is_hour], made[is_hour]

    @cached_property
    def _running(self) -> tuple[Array, Array]:
        """Each hour before the stretch and each tick in it, and the model's own predictions up to then."""
        stretch, past = self._stretch, self._stretch.past
        days = range(min([*past.days, stretch.first // TICKS_A_DAY]), stretch.first // TICKS_A_DAY + 1)
        is_own = past.days.keys() - past.inherited.keys()
        by_hour = np.hstack([past.days[day][:, tally.PREDICTIONS] if day in is_own else np.zeros(24) for day in days])
        hours = np.arange(days[0] * TICKS_A_DAY, stretch.first, TICKS_AN_HOUR)
        made = np.cumsum([0, *by_hour[: len(hours)], *np.diff(stretch.sums[:, tally.PREDICTIONS])])
        return np.append(hours, stretch.first + np.arange(len(stretch.sums))), made


def change_between(now: Array, then: Array) -> Array:
    """The sign of a large and sure change between two counts, or else 0."""
    low, high = np.minimum(now, then), np.maximum(now, then)
    is_changed = (high > LARGE_CHANGE * low) & ((high - low) ** 2 > Z_OF_A_CHANGE**2 * (high + low))
    return np.where(is_changed, np.sign(now - then), 0)
