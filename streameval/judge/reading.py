"""Reading the series' pasts from the timeline, for one run of ticks."""

from collections.abc import Iterator, Mapping

import numpy as np

from streameval.core.arrays import Array
from streameval.core.times import DAY, TICK, Micros
from streameval.judge.edges import Edges, binned
from streameval.judge.past import LOOK_BACK, TICKS_A_DAY, Past
from streameval.stats.summary import SeriesName, Summary
from streameval.stats.tables import DETAIL_BITS, Vectors
from streameval.timeline.view import Layer

_Day = dict[SeriesName, Array]


class PastReader:
    """It remembers the days that it last read, since no tally is taken for a time so long ago."""

    def __init__(self, choice: Edges) -> None:
        self._days: dict[object, _Day] = {}
        self._choice = choice
        self._edges: Array | None = None

    def fill(self, pasts: Mapping[SeriesName, Past], tallies: Layer, since: int, ticks: range) -> None:
        """`ticks` go into each past's `recent`, and what lies between `since` and them into its `days`."""
        edges = self._choice.on((ticks.stop - 1) // TICKS_A_DAY, tallies, since, {name.model for name in pasts})
        earlier, self._days, self._edges = self._days if edges is self._edges else {}, {}, edges
        for past in pasts.values():
            past.days, past.recent = {}, {}
        for day in range(since // TICKS_A_DAY, (ticks.start - 1) // TICKS_A_DAY + 1):
            span = max(day * DAY, since * TICK), min((day + 1) * DAY, ticks.start * TICK)
            self._days[span] = earlier[span] if span in earlier else self._day_of(tallies, pasts, *span)
            for name, parts in self._days[span].items():
                if name in pasts:
                    pasts[name].days[day] = parts
        first = max(ticks.start - LOOK_BACK, since) * TICK
        for name, _, stops, rows in self._by_series(tallies.steps(first, ticks.stop * TICK), pasts, first, np.inf):
            pasts[name].recent = dict(zip((stops // TICK - 1).astype(int).tolist(), rows, strict=True))
        for name, past in pasts.items():
            for day, model in past.inherited.items():
                elder = name._replace(model=model)
                own = earlier.get((elder, day)) or self._day_of(tallies, {elder: past}, day * DAY, (day + 1) * DAY)
                self._days[elder, day] = own
                if elder in own:
                    past.days[day] = own[elder]

    def _day_of(self, tallies: Layer, pasts: Mapping[SeriesName, Past], start: Micros, stop: Micros) -> _Day:
        day: _Day = {}
        # A step that reaches past `stop` is an earlier release's, which then held nothing later.
        steps = tallies.steps(start, (start // DAY + 1) * DAY)
        for name, starts, stops, rows in self._by_series(steps, pasts, start, stop):
            count = pasts[name].parts_of_a_day
            is_whole_day = stops - starts > DAY / count  # so old that only the whole day is kept
            shares = np.where(is_whole_day, 1 / count, np.arange(count)[:, None] == starts % DAY * count // DAY)
            day[name] = shares @ rows
        return day

    def _by_series(
        self, steps: list[Summary], pasts: Mapping[SeriesName, Past], start: Micros, stop: Micros
    ) -> Iterator[tuple[SeriesName, Array, Array, Array]]:
        """The starts, the stops and the rows of the steps that start in that time."""
        summary = Summary.merge([binned(one, self._edges) for one in steps if len(one) and one.spans[0, 0] < stop])
        for table in summary.tables.values():
            assert isinstance(table, Vectors)
            rows = table.keys >> DETAIL_BITS
            starts, stops = summary.spans[rows].T
            names = np.where((starts >= start) & (starts < stop), summary.name_of[rows], -1)
            order = np.argsort(names, kind="stable")
            for own in np.split(order, np.flatnonzero(np.diff(names[order])) + 1) if len(order) else ():
                if names[own[0]] >= 0 and (name := summary.names[names[own[0]]]) in pasts:
                    yield name, starts[own], stops[own], table.values[own]
