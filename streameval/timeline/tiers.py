"""How finely each age of the past is kept.

A tier keeps steps of one length, in blocks as long as the next tier's step. A block that is old enough becomes one step
of the next tier. A window is read from steps of at most a sixtieth of its length, so it covers at most 61/60 of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, distinct
from streameval.core.times import DAY, HOUR, MINUTE, NEVER, SECOND, TICK, Micros
from streameval.stats.summary import ALL_TIME
from streameval.timeline.baseline import BASELINE

STEPS = (SECOND, 5 * SECOND, MINUTE, TICK, HOUR, DAY)
BLOCK_OF = dict(zip(STEPS, (*STEPS[1:], 32 * DAY), strict=True))
HISTORY = {TICK: 2 * DAY, HOUR: 90 * DAY, DAY: 400 * DAY}
"""How long each step is kept for history and for the judge."""
TRENDS = {MINUTE: HOUR / 2 + TICK}


def step_of(window: Micros) -> Micros:
    return max(step for step in STEPS if step <= max(window / 60, SECOND))


class Tiers(NamedTuple):
    kept: dict[Micros, Micros]
    """For each step in use, rising, the age up to which it is kept."""
    exact_for: Micros
    """Older steps may have coarser histograms."""
    has_total: bool
    """Whether there is a sum of all time too."""

    @classmethod
    def of(cls, windows: Sequence[Micros], history: dict[Micros, Micros], finest: Micros = SECOND) -> "Tiers":
        timed = [length for length in windows if math.isfinite(length)]
        needs = [
            *(need for need in history.items() if need[0] >= finest),
            *((max(step_of(length), finest), length) for length in timed),
        ]
        needs += [(DAY, max(timed) + BASELINE)] if timed else []
        kept = {step: max((age for own, age in needs if own <= step), default=0) for step in STEPS}
        exact_for = max(timed, default=0) if history else math.inf
        return cls({step: age for step, age in kept.items() if age}, exact_for, len(timed) < len(windows))

    def starts(self, now: Micros, unjudged_since: Micros) -> tuple[Micros, ...]:
        """Where each tier begins. The steps that the judge reads age only as it passes them."""
        starts = []
        for step, age in self.kept.items():
            latest = now if step < TICK else min(now, unjudged_since)
            starts.append((latest - age) // BLOCK_OF[step] * BLOCK_OF[step] if latest > NEVER else NEVER)
        return tuple(starts)

    def spread_starts(self, now: Micros, unjudged_since: Micros) -> tuple[Micros, ...]:
        """The days reach back as far as the longest window's baseline may, after a fault of a month."""
        if now == NEVER or not self.kept:
            return (NEVER,) * 3
        longest = self.exact_for if math.isfinite(self.exact_for) else self.kept[DAY]
        oldest = (max(min(now, unjudged_since), now - HISTORY[DAY]) - longest - 2 * BASELINE) // BLOCK_OF[DAY]
        return (now - HOUR) // HOUR * HOUR, (now - DAY) // DAY * DAY, oldest * BLOCK_OF[DAY]


@dataclass(frozen=True)
class Grid:
    """The step that each time falls in, at one moment."""

    steps: Array
    starts: Array
    """Where each tier begins. They fall."""
    panes: Sequence[Micros] = ()
    """The edges of the steps that an earlier release counted in. What lies before the first was never counted here."""
    has_total: bool = False
    """Whether a window holds all time."""
    spread_starts: tuple[Micros, ...] = (NEVER,) * 3
    """Where the ticks, the hours and the days of `for_spreads` begin."""

    @classmethod
    def of_ticks(cls, since: Micros) -> "Grid":
        return cls(np.array([TICK]), np.array([since]))

    def spans_of(self, times: Array) -> tuple[Array, Array]:
        """The distinct steps in order, and each time's place among them. A time too old for any has `ALL_TIME`."""
        widths, is_too_old = self._widths(times)
        starts = np.where(is_too_old, -1 << 62, (np.floor(times / widths) * widths).astype(np.int64) // int(SECOND))
        if len(self.panes) and times.min() < self.panes[-1]:
            return self._with_panes(times)
        found, places = distinct(starts)
        widths, is_too_old = self._widths(found * SECOND)
        spans = np.column_stack((found * SECOND, found * SECOND + widths))
        return np.where(is_too_old[:, None], ALL_TIME, spans), places

    def from_step(self, least: Micros) -> "Grid":
        """Without the tiers of shorter steps."""
        return Grid(self.steps[self.steps >= least], self.starts[self.steps >= least], self.panes)

    def for_delays(self) -> "Grid":
        """Labels may take longer than any window, so their delays are kept by the day for another 416 days."""
        start = self.starts[-1] - 13 * BLOCK_OF[DAY] if len(self.starts) and not self.has_total else NEVER
        return Grid(np.append(self.steps, DAY), np.append(self.starts, start))

    def for_spreads(self) -> "Grid":
        """A step of a vector's spread is large, and it changes slowly. So its steps age sooner."""
        if not len(self.steps):
            return self
        return Grid(np.array([TICK, HOUR, DAY]), np.array(self.spread_starts), (), self.has_total)

    def next_edge(self, time: Micros) -> Micros:
        """The end of the step that it falls in."""
        if math.isinf(time):
            return time
        stop = float(self.spans_of(np.array([time]))[0][0, 1])
        return stop if stop < math.inf else time + 1

    def widened(self, spans: Array) -> Array:
        """Each span as the step of its age, if it lies within one. One that is too old has `ALL_TIME`."""
        widths, is_too_old = self._widths(spans[:, 0])
        with np.errstate(invalid="ignore"):
            starts = np.floor(spans[:, 0] / widths) * widths
        steps = np.where((spans[:, 1] <= starts + widths)[:, None], np.column_stack((starts, starts + widths)), spans)
        is_gone = is_too_old & (spans[:, 1] <= self.starts.min(initial=np.inf))
        return np.where(
            (is_gone | (spans[:, 0] == NEVER))[:, None], ALL_TIME, np.where(is_too_old[:, None], spans, steps)
        )

    def _widths(self, times: Array) -> tuple[Array, Array]:
        tiers = (-self.starts).searchsorted(-times)
        return np.append(self.steps, DAY)[tiers], tiers == len(self.steps)

    def _with_panes(self, times: Array) -> tuple[Array, Array]:
        edges = np.array(self.panes)
        steps, places = Grid(self.steps, self.starts).spans_of(times)
        panes = np.vstack((ALL_TIME, np.column_stack((edges[:-1], edges[1:]))))
        used, places = distinct(np.where(times < edges[-1], edges.searchsorted(times, "right"), len(panes) + places))
        spans, order = np.unique(np.vstack((panes, steps))[used], axis=0, return_inverse=True)
        return spans, order.ravel()[places]
