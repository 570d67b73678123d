"""Adding sums to the timeline: as they come, and again from the ledger after an edit.

Counts are kept in a layer for each set of settings. An edit begins a new layer, which is filled from the ledger,
newest first. `covers` is the time that a layer holds in full, and it takes no row of any other time. During a
recount its first span starts where the recount has got to. What the ledger lacks then comes from earlier layers.
"""

import logging
from collections.abc import Collection
from functools import partial
from itertools import compress, pairwise

import numpy as np

from streameval.core.config import MonitorConfig
from streameval.core.times import DAY, END, NEVER, TICK, Micros
from streameval.engine.edits import counting_of, differing
from streameval.engine.migration.sums import remainder
from streameval.engine.state import State
from streameval.engine.summing import COUNTED, Frame, Summed, within
from streameval.judge.features import Norm
from streameval.judge.judge import Judge
from streameval.ledger.ledger import Ledger
from streameval.stats.summary import ALL_TIME, Summary
from streameval.store import formats
from streameval.timeline.baseline import Span
from streameval.timeline.timeline import Timeline
from streameval.timeline.view import DELAYS, FEATURES, SPREADS, TALLIES, Layer, Sums, counts_layer

log = logging.getLogger(__name__)

_ROWS_A_STEP = 1_000_000


class Counting:
    def __init__(self, config: MonitorConfig, state: State, timeline: Timeline, judge: Judge | None) -> None:
        self._config, self._state, self._timeline, self._judge = config, state, timeline, judge

    @property
    def is_recounting(self) -> bool:
        return self._state.recount_from is not None

    def frame(self, is_recount: bool = False) -> Frame:
        grid, judge, state = self._timeline.grid, self._judge, self._state
        ticks = (grid.from_step(TICK) if is_recount else judge.ticks) if judge else None
        norms_of = partial(judge.norms.of, self._timeline.view().layer(FEATURES)) if judge and not is_recount else None
        return Frame(grid, ticks, state.counts.covers, state.recount_from, norms_of)

    def frame_for_a_cluster(self, now: Micros, days: Collection[int]) -> Frame:
        """As it will be at that time, and fit to be sent. `days` are those of the predictions to be summed."""
        frame, names, norms = self.frame(), list(self._state.features.features), {}
        if frame.ticks and frame.norms_of:
            for day in sorted(day for day in days if frame.ticks.starts[0] < (day + 1) * DAY < END):
                norms[day] = dict(zip(names, frame.norms_of(day, names), strict=True))
        grid = self._timeline.grid_at(now, self._judge.unjudged_since if self._judge else now)
        return frame._replace(grid=grid, norms_of=partial(_known_norms, norms))

    def add(self, summed: Summed, is_recount: bool) -> None:
        timeline, judge = self._timeline, self._judge
        self._state.series.touch(summed.counts)
        timeline.add(self._state.counts.layer, summed.counts)
        timeline.add(FEATURES, summed.features)
        timeline.add(SPREADS, summed.spreads)
        timeline.add(DELAYS, summed.delays)
        if judge:
            timeline.add(TALLIES, judge.tally(summed.by_label_time, is_recount))
            timeline.add(TALLIES, judge.watch(summed.feature_tallies))

    def begin_recount(self, before: formats.Settings, complete_after: Micros) -> Micros:
        """Gives the time from which it will count."""
        state, timeline, settings = self._state, self._timeline, self._state.settings
        assert settings
        edited_at = timeline.grid.next_edge(max(state.now, complete_after, *state.clock.last_arrival.values()))
        state.counts.covers = _up_to(state.counts.covers, edited_at)
        state.counts.counting = counting_of(before)
        state.layers.append(formats.Counts(counts_layer(state.edits + 1), {}, [(np.inf, np.inf)]))
        start = self._first_to_count(complete_after)
        state.edits, state.recount_from = state.edits + 1, start
        is_of_no_use = before.counting.get("weights", []) != settings.counting["weights"]  # as they have another width
        timeline.move(TALLIES, TALLIES, lambda rows: _tallies_before(rows, NEVER if is_of_no_use else start))
        timeline.move(DELAYS, DELAYS, lambda rows: Summary())
        return start

    def next_span(self, ledger: Ledger) -> Span:
        """Of a bounded number of rows, just before what is counted."""
        stop, rows = self._state.counts.covers[0][0], self._config.shards * _ROWS_A_STEP
        return min(max(_start_of_step(ledger, stop, rows), self._floor(ledger)), stop), stop

    def note_recounted(self, start: Micros, damaged: formats.LedgerFile | None, ledger: Ledger) -> None:
        """The time of a damaged file is left out, and the recount goes on before it."""
        covers = self._state.counts.covers
        covers[0] = (start, covers[0][1])
        if damaged:
            step = self._timeline.grid.spans_of(np.array([damaged.first]))[0][0]
            start = min(float(step[0]) if step[0] > NEVER else damaged.first, start)
            covers.insert(0, (start, start))
        if start <= self._floor(ledger):
            self._end_recount()

    def _floor(self, ledger: Ledger) -> Micros:
        floor, reach = self._state.recount_from, ledger.stored.reach
        assert floor is not None
        return floor if reach < floor else self._first_to_count(reach)

    def _end_recount(self) -> None:
        state = self._state
        state.counts.covers, state.recount_from = _joined(state.counts.covers), None
        for old in self._layers_like_today()[::-1]:
            self._fill_gaps_from(old)
            state.layers.remove(old)
        log.info("%s: the recount is done", self._config.name)

    def _fill_gaps_from(self, old: formats.Counts) -> None:
        timeline, new = self._timeline, self._state.counts
        gaps = _without(old.covers, new.covers)
        if gaps and gaps[0][0] == old.covers[0][0]:
            timeline.add(new.layer, _older_than_any_step(timeline.view().layer(old.layer)))
        timeline.move(old.layer, new.layer, lambda rows: rows.only(within(rows.spans[:, 1] - 1, gaps)))
        new.covers = _joined([*new.covers, *gaps])

    def _layers_like_today(self) -> list[formats.Counts]:
        """The earlier ones that were counted under the same settings."""
        state = self._state
        assert state.settings
        today = counting_of(state.settings)
        return [one for one in state.layers[:-1] if not differing(one.counting, today, state.series.models)]

    def _first_to_count(self, complete_after: Micros) -> Micros:
        """An earlier layer can give only whole steps, or all that is older than any step."""
        grid, ends = self._timeline.grid, [stop for one in self._layers_like_today() for _, stop in one.covers]
        if complete_after == NEVER or complete_after >= max(ends, default=NEVER):
            is_in_a_pane = complete_after < max(grid.panes, default=NEVER)  # which may be longer than label_wait
            return complete_after + 1 if is_in_a_pane else grid.next_edge(complete_after)
        first_step = max([float(grid.starts.min(initial=np.inf)), *grid.panes[:1]])
        return max(grid.next_edge(complete_after), min(first_step, max(ends)))


def _older_than_any_step(layer: Layer) -> Summary:
    """What only its sum of all time still holds."""
    steps = Summary()
    for step in layer.steps(NEVER, END):
        steps = Summary.total([steps, step])
    whole = Sums().total(layer, [ALL_TIME])
    return remainder(whole, steps, ALL_TIME) if len(whole) else whole


def _start_of_step(ledger: Ledger, stop: Micros, most_rows: int) -> Micros:
    """Each file's rows are taken to be spread evenly over its time."""
    files = [(one.first, one.last + 1, one.rows) for one in ledger.files if one.table in COUNTED]
    firsts, stops, rows = np.array(files, float).reshape(-1, 3).T
    edges = np.unique(np.minimum(np.concatenate([firsts, stops, [min(stop, END)]]), stop))
    before = np.zeros(len(edges))
    for first, last, count in zip(firsts, stops, rows, strict=True):
        before += count * ((edges - first) / (last - first)).clip(0, 1)
    if before[-1] <= most_rows:
        return NEVER
    return min(float(np.interp(before[-1] - most_rows, before, edges) // 1), stop - 1)


def _known_norms(norms: dict[int, dict[str, Norm]], day: int, names: list[str]) -> list[Norm]:
    return [norms.get(day, {}).get(name, Norm()) for name in names]


def _tallies_before(tallies: Summary, time: Micros) -> Summary:
    """Those of features stay, since no edit changes them."""
    is_of_feature = np.array([name.is_feature for name in tallies.names], bool)[tallies.name_of]
    return tallies.only(is_of_feature | (tallies.spans[:, 1] <= time))


def _up_to(spans: list[Span], time: Micros) -> list[Span]:
    return [(start, min(stop, time)) for start, stop in spans if start < min(stop, time)]


def _without(spans: list[Span], others: list[Span]) -> list[Span]:
    edges = np.unique(np.ravel([*spans, *others]))
    is_kept = within(edges[:-1], spans) & ~within(edges[:-1], others)
    return _joined(list(compress(pairwise(edges.tolist()), is_kept)))


def _joined(spans: list[Span]) -> list[Span]:
    """In order, and without the empty ones."""
    joined: list[Span] = []
    for start, stop in sorted(span for span in spans if span[0] < span[1]):
        joined.append((joined.pop()[0] if joined and joined[-1][1] >= start else start, stop))
    return joined
