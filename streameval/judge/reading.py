"""Reading the series' pasts from the timeline, for one run of ticks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from streameval.core.arrays import Array
from streameval.core.times import DAY, TICK, Micros
from streameval.judge.past import LOOK_BACK, TICKS_A_DAY, Past
from streameval.judge.tallying import CROWDED_SCORES, OF_MODELS
from streameval.stats import tally
from streameval.stats.histogram import Histograms
from streameval.stats.summary import AGE, SeriesName, Summary
from streameval.stats.tables import DETAIL_BITS, Vectors
from streameval.timeline.view import Layer

_Day = dict[SeriesName, Array]
_DAYS_OF_ONE_SET_OF_EDGES = 7


class PastReader:
    """It remembers the days that it last read, since no tally is taken for a time so long ago."""

    def __init__(self) -> None:
        self._days: dict[object, _Day] = {}
        self._edges_of: int | None = None
        self._edges: Array | None = None

    def fill(self, pasts: Mapping[SeriesName, Past], tallies: Layer, since: int, ticks: range) -> None:
        """`ticks` go into each past's `recent`, and what lies between `since` and them into its `days`."""
        self._choose_edges(tallies, since, (ticks.stop - 1) // TICKS_A_DAY)
        earlier, self._days = self._days, {}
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

    def _choose_edges(self, tallies: Layer, since: int, today: int) -> None:
        """From one day's scores. They change once a week, since all days must then be read again."""
        first_day = max(since * TICK, min(tallies.first_start, today * DAY)) // DAY
        day = int(max((today - 2) // _DAYS_OF_ONE_SET_OF_EDGES * _DAYS_OF_ONE_SET_OF_EDGES, first_day))
        if day != self._edges_of and day < today:
            steps = [one for one in tallies.steps(day * DAY, (day + 1) * DAY) if CROWDED_SCORES[0] in one.tables]
            total, edges = (
                Summary.total([one.of_series(lambda name: name.slice_by in ("", AGE)) for one in steps]),
                None,
            )
            if isinstance(scores := total.tables.get(CROWDED_SCORES[0]), Histograms):
                edges = tally.own_edges(scores.pooled(), scores.probability)
            if edges is not None or self._edges is not None:
                self._days = {}
            self._edges_of, self._edges = day, edges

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
        summary = Summary.merge([self._binned(one) for one in steps if len(one) and one.spans[0, 0] < stop])
        for table in summary.tables.values():
            assert isinstance(table, Vectors)
            rows = table.keys >> DETAIL_BITS
            starts, stops = summary.spans[rows].T
            names = np.where((starts >= start) & (starts < stop), summary.name_of[rows], -1)
            order = np.argsort(names, kind="stable")
            for own in np.split(order, np.flatnonzero(np.diff(names[order])) + 1) if len(order) else ():
                if names[own[0]] >= 0 and (name := summary.names[names[own[0]]]) in pasts:
                    yield name, starts[own], stops[own], table.values[own]

    def _binned(self, step: Summary) -> Summary:
        """Without its histograms. Where scores are crowded, they take the place of the fixed bins."""
        table = step.tables.get(OF_MODELS)
        if self._edges is None or not isinstance(table, Vectors):
            return step.without_histograms()
        rows = table.values.copy()
        for half, handle in zip(range(0, rows.shape[1], tally.WIDTH), CROWDED_SCORES, strict=False):
            rows[:, half + tally.NEGATIVES.start : half + tally.POSITIVES.stop] = 0
            if isinstance(scores := step.tables.get(handle), Histograms):
                places = np.repeat(table.keys.searchsorted(scores.keys), np.diff(scores.starts))
                bins = half + self._edges.searchsorted(scores.low / 2 + scores.high / 2)
                for columns, counts in zip((tally.NEGATIVES, tally.POSITIVES), scores.valued().counts, strict=True):
                    np.add.at(rows, (places, columns.start + bins), counts)
        return step.with_tables(step.without_histograms().tables | {OF_MODELS: replace(table, values=rows)})
