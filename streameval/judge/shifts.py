"""The signal of a vector feature: how far its mean has moved, in the standard deviations of earlier days."""

from functools import partial

import numpy as np

from streameval.core.times import DAY
from streameval.judge.signals import Contrast, Readings, Signal
from streameval.stats.summary import SeriesName
from streameval.stats.vectors import COUNT, Spread
from streameval.timeline.baseline import Span
from streameval.timeline.view import Layer, Sums

LEAST_SHIFT = 0.35
LEAST_SHIFT_WHILE_LEARNING = 0.4
"""Once each hour's usual mean is known, but not yet how far days differ."""

_GROSS_SHIFT, _SHARP_SHIFT = 2.0, 0.35
_LEAST_VECTORS = 30


class Shifts:
    """It remembers each series' spread for the day."""

    def __init__(self) -> None:
        self._signals: dict[SeriesName, tuple[tuple[Span, ...], Signal]] = {}

    def signal(self, spreads: Layer, series: SeriesName, learnt: list[int], today: int) -> Signal:
        """Until a day is learnt, yesterday gives the spread."""
        spans: tuple[Span, ...] = tuple((day * DAY, (day + 1) * DAY) for day in learnt or [today - 1])
        if series not in self._signals or self._signals[series][0] != spans:
            spread = Spread.of(Sums(series.__eq__).total(spreads, spans), series)
            signal = Signal("shifted", partial(_shift, spread), _GROSS_SHIFT, COUNT, sharp=_SHARP_SHIFT)
            self._signals[series] = spans, signal
        return self._signals[series][1]

    def forget(self) -> None:
        self._signals.clear()


def _shift(spread: Spread | None, contrast: Contrast) -> Readings:
    if spread is None:
        return Readings(*np.full(4, np.nan))
    now, before = (side.whole() for side in contrast.sides)
    distance, z = spread.shift(now, before)
    is_enough = np.minimum(now[..., COUNT], before[..., COUNT]) >= _LEAST_VECTORS
    return Readings(np.zeros(()), distance, distance, np.where(is_enough, z, np.nan))
