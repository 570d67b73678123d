"""How many predictions a model has made, also before the ticks that are being judged."""

from functools import cached_property

import numpy as np

from streameval.core.arrays import Array
from streameval.judge.past import TICKS_A_DAY, TICKS_AN_HOUR, Stretch
from streameval.stats import tally

LARGE_CHANGE, Z_OF_A_CHANGE = 1.5, 3.0


class Volume:
    def __init__(self, stretch: Stretch) -> None:
        self._stretch = stretch

    def between(self, starts: Array, ends: Array) -> Array:
        made: Array = np.interp(ends, *self._running) - np.interp(starts, *self._running)
        return made

    def first_served(self, starts: Array, ends: Array) -> Array:
        """The first tick of each span that has a prediction, or its start if none has."""
        ticks, made = self._running
        firsts = ticks[made.searchsorted(np.interp(starts, ticks, made), "right") - 1]
        return np.where(firsts < ends, np.maximum(firsts, starts), starts)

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
