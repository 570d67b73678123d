"""One sliding window: its panes in time order, and cached merges of them."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
from sortedcontainers import SortedDict

from streameval.core.arrays import Array
from streameval.core.findings import TICK
from streameval.core.times import DAY, HOUR, NEVER, SECOND, Duration, Micros
from streameval.stats.summary import WHOLE_SERIES, Summary

PANES_PER_WINDOW = 60
_PANES_PER_BLOCK = 8
_BUSY_PANES = 2
_MAX_UNMERGED = 8
_COARSE_PANES = 24
_COARSE_WIDTHS = (TICK, 3 * TICK, HOUR, 6 * HOUR, DAY)
_LONGEST_COARSE: Micros = 90 * DAY


def pane_width(window_length: Micros) -> Micros:
    return max(window_length / PANES_PER_WINDOW, SECOND)


class _Merges:
    """Remembers the merges asked for in the last round, by the identity of their parts."""

    def __init__(self, view: Callable[[Summary], Summary] = lambda summary: summary) -> None:
        self._view = view
        self._this_round: dict[tuple[Summary, ...], Summary] = {}
        self._last_round: dict[tuple[Summary, ...], Summary] = {}

    def of_panes(self, panes: list[tuple[int, Summary]]) -> Summary:
        """Blocks of old panes rarely change, so a new pane costs a dozen merges' worth rather than sixty."""
        self._last_round, self._this_round = self._this_round, {}
        quiet, busy = panes[:-_BUSY_PANES], panes[-_BUSY_PANES:]
        blocks = groupby(quiet, key=lambda pane: pane[0] // _PANES_PER_BLOCK)
        closed = self._merge([self._merge([summary for _, summary in block]) for _, block in blocks])
        return self._merge([closed, *(summary for _, summary in busy)])

    def _merge(self, parts: Sequence[Summary]) -> Summary:
        key = tuple(parts)
        known = self._this_round.get(key) or self._last_round.get(key)
        self._this_round[key] = known or Summary.merge([self._view(part) for part in parts])
        return self._this_round[key]


class Window:
    def __init__(self, length: Duration, coarse_width: Micros | None = None) -> None:
        self.name = length.text
        self.length = length.micros
        self.is_timed = math.isfinite(self.length)
        self.is_coarse = coarse_width is not None
        self.pane_width = coarse_width or pane_width(self.length)
        self.has_slices = True
        self.start: Micros = NEVER
        """Where the oldest pane that it still holds begins."""
        self.changed: set[int] = set()
        """The panes changed or evicted since the last checkpoint."""
        self._first_pane = NEVER
        self._panes: SortedDict[int, list[Summary]] = SortedDict()
        self._merges = _Merges()
        self._baselines: dict[str, _Merges] = {}

    def panes_of(self, times: Array) -> Array:
        """The pane of each time; NaN where it has been evicted."""
        if not self.is_timed:
            return np.zeros(len(times))
        panes = np.floor(times / self.pane_width)
        return np.where(panes >= self._first_pane, panes, np.nan)

    def add(self, pane: int, summary: Summary) -> None:
        parts = self._panes.setdefault(pane, [])
        parts.append(summary)
        self.changed.add(pane)
        if len(parts) > _MAX_UNMERGED:
            self.pane(pane)

    def pane(self, pane: int) -> Summary | None:
        parts = self._panes.get(pane)
        if parts is None:
            return None
        if len(parts) > 1:
            parts[:] = [Summary.merge(parts)]
        return parts[0]

    def panes(self, before: Micros = math.inf) -> list[tuple[int, Summary]]:
        ended = [pane for pane in self._panes if before == math.inf or (pane + 1) * self.pane_width <= before]
        return [(pane, summary) for pane in ended if (summary := self.pane(pane))]

    def advance(self, now: Micros) -> None:
        if self.is_timed and now > NEVER:
            self._first_pane = math.floor((now - self.length) / self.pane_width)
            self.start = self._first_pane * self.pane_width
            for pane in list(self._panes.irange(maximum=self._first_pane - 1)):
                del self._panes[pane]
                self.changed.add(pane)

    def rewrite(self, change: Callable[[Summary], Summary]) -> None:
        for pane, summary in self.panes():
            self._panes[pane] = [change(summary)]
            self.changed.add(pane)

    def clear(self) -> None:
        self.changed.update(self._panes)
        self._panes.clear()

    def summary(self, before: Micros = math.inf) -> Summary:
        """The same object for as long as nothing has changed."""
        return self._merges.of_panes(self.panes(before))

    def before(self, other: "Window") -> Summary:
        """The whole models' part of this window that lies before another, shorter one."""
        merges = self._baselines.setdefault(other.name, _Merges(lambda summary: summary.between(0, WHOLE_SERIES)))
        return merges.of_panes(self.panes(before=other.start))


def coarse_window(length: Micros) -> Window:
    """A window as the judge sees it: of whole ticks, in fewer panes, and with an end."""
    length = math.ceil(min(length, _LONGEST_COARSE) / TICK) * TICK
    width = next((one for one in _COARSE_WIDTHS if length <= _COARSE_PANES * one), _COARSE_WIDTHS[-1])
    return Window(Duration.of(length), width)


def removed_windows(lengths: list[Micros], kept: list[Window]) -> list[Window]:
    """The windows of lengths that are no longer configured, with their coarse copies unless another shares those."""
    coarse = {window.length: window for window in map(coarse_window, lengths)}
    shared = {window.length for window in kept if window.is_coarse}
    return [*(Window(Duration.of(length)) for length in lengths), *(coarse[one] for one in coarse.keys() - shared)]
