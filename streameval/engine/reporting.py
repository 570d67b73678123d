"""Gathering a monitor's snapshot from its timeline, its judge and its counters."""

import math
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from streameval.core import metrics as m
from streameval.core.config import MonitorConfig
from streameval.core.metrics import Sample
from streameval.core.snapshot import ExampleQuery, HistoryQuery, Notice, Point, RejectionNote, Snapshot
from streameval.core.times import END, NEVER, SECOND, Micros
from streameval.engine.state import State
from streameval.judge.judge import Judge
from streameval.report.history import History
from streameval.report.notices import gather_notices, notices_of, telling_names, unseen_slices
from streameval.report.projections import Projections
from streameval.report.reference import Reference, save_reference
from streameval.report.reporter import Moment, Reporter
from streameval.report.series import absent_figures
from streameval.report.stream import report_findings, report_stream
from streameval.stats.profile import Profile
from streameval.stats.summary import SeriesName
from streameval.store.formats import Points
from streameval.tasks import AnyTask
from streameval.timeline.baseline import Span
from streameval.timeline.features import FeatureIndex
from streameval.timeline.parts import Part
from streameval.timeline.series import LINGER, MODELS, limit_key
from streameval.timeline.tiers import step_of
from streameval.timeline.timeline import Timeline
from streameval.timeline.view import DELAYS, FEATURES, SPREADS, Sums, View

LEAST_FOR_A_NOTICE = 100


class Reporting:
    def __init__(
        self,
        config: MonitorConfig,
        task: AnyTask,
        state: State,
        features: FeatureIndex,
        reference: Reference | None,
        migrated_history: Points,
    ) -> None:
        self._config, self._task, self._state = config, task, state
        self._reporter = Reporter(config, task, features, reference)
        self._projections = Projections(config, task)
        self.history = History(task, features, migrated_history)
        self._whole_models, self._noticed_at = Sums(_is_whole), NEVER
        self._names: dict[int, list[SeriesName]] = {}
        self._longest = max(window.micros for window in config.windows)

    def start_of_windows(self, now: Micros) -> Micros:
        start = now - self._longest
        return start // step_of(self._longest) * step_of(self._longest) if math.isfinite(start) else start

    def snapshot(
        self,
        timeline: Timeline,
        judge: Judge | None,
        notices: list[Notice],
        rejections: list[RejectionNote],
        examples: Callable[[ExampleQuery], pa.Table | None],
        may_be_stale: Collection[str],
        least: int,
        is_of_old_settings: bool,
    ) -> Snapshot:
        config, state, task = self._config, self._state, self._task
        moment = self._moment(timeline, judge, least)
        windows = self._reporter.report(moment, may_be_stale)
        if state.recount_from is None and not is_of_old_settings:
            windows = self._projections.added_to(windows, timeline.view().layer(DELAYS), timeline.now, may_be_stale)
        notices = [*notices, *gather_notices(config, windows, moment.series, least), *self._of_limits(timeline.now)]
        overflows = {**state.series.overflows(), "max_classes": state.classes.overflows}
        overflows |= {"max_features": state.features.overflows} if config.features else {}
        findings, caveats, smallest = (
            (judge.findings(), judge.caveats(), judge.smallest_drops()) if judge else ((), (), ())
        )
        stream = report_stream(config, state.counters, overflows, state.clock.last_arrival, state.now)
        stream += [*report_findings(config.name, findings), *self._of_memories(timeline, is_of_old_settings)]
        history = partial(self._history_of, timeline.view(), {one.layer: [*one.covers] for one in state.layers})
        figures = (task.headline, windows, stream, rejections, notices, findings, caveats, smallest, history)
        return Snapshot(config, state.now, *figures, task.kinds_of_mistake, examples)

    def _history_of(self, view: View, covers: dict[str, list[Span]], query: HistoryQuery) -> list[Point]:
        return self.history.points(view, _layers_by_time(covers, query.every), query)

    def _of_memories(self, timeline: Timeline, is_of_old_settings: bool) -> Iterator[Sample]:
        state, monitor, view, now = self._state, self._config.name, timeline.view(), timeline.now
        began = min(view.layer(one.layer).first_start for one in state.layers)
        chosen = self._config.metrics
        for window in self._config.windows if chosen is None or m.WINDOW_COVERAGE.name in chosen else ():
            share = _coverage(state.counts.covers, max(now - window.micros, min(began, now)), now)
            yield m.WINDOW_COVERAGE(0 if is_of_old_settings else share, monitor=monitor, window=window.text)
        yield m.LEDGER_BYTES(sum(one.file.size for one in state.ledger.files), monitor=monitor)
        if state.ledger.oldest < END:
            yield m.LEDGER_OLDEST(state.ledger.oldest / SECOND, monitor=monitor)

    def notices_at(self, view: View, time: Micros) -> Iterator[Notice]:
        """Those that the longest window gave at that time, for the judge."""
        span = (time - max(self._config.windows_in_ticks.values()), time)
        if span[0] >= self._noticed_at:  # nothing is in both windows, and a first total is the quicker kind
            self._whole_models = Sums(_is_whole)
        pieces, self._noticed_at = view.layer(self._state.counts.layer).pieces(*span), time
        total = self._whole_models.of_pieces(pieces)
        models = [total.named(name) for name in total.names]
        try:
            yield from [notice for model in models for notice in notices_of(self._task, model, LEAST_FOR_A_NOTICE)]
        except Exception as error:
            yield absent_figures(error)
        if sum(model.pairs for model in models) >= LEAST_FOR_A_NOTICE:
            yield from unseen_slices(self._config, self._slices_in([piece.part for piece in pieces]))

    def _slices_in(self, parts: list[Part]) -> Iterator[SeriesName]:
        """The live series will not do: after a backlog, the judge is at a time whose series have been forgotten."""
        if self._config.slices:
            self._names = {
                part.serial: self._names.get(part.serial) or telling_names(part.summary().names) for part in parts
            }
            yield from chain.from_iterable(self._names.values())

    def save_reference(self, path: Path, timeline: Timeline) -> None:
        save_reference(path, self._task.reference_settings, self.profiles(timeline))

    def profiles(self, timeline: Timeline) -> dict[str, Profile]:
        """Each model's, over the longest window."""
        return self._reporter.longest_profiles(self._moment(timeline, None, 1))

    def _moment(self, timeline: Timeline, judge: Judge | None, least: int) -> Moment:
        view, since = timeline.view(), self.start_of_windows(timeline.now) - LINGER
        series: list[SeriesName] = [name for name, latest in self._state.series.latest.items() if latest > since]
        counts, faults = view.layer(self._state.counts.layer), judge.faults() if judge else {}
        features = view.layer(FEATURES).beside(view.layer(SPREADS))
        return Moment(timeline.now, counts, features, series, faults, least)

    def _of_limits(self, now: Micros) -> Iterator[Notice]:
        for field, admitted in self._state.series.overflowing(self._config).items():
            if admitted.latest_overflow >= self.start_of_windows(now) - self._config.memory:
                what, key = "models" if field == MODELS else f"values of `{field}`", limit_key(field)
                limit = getattr(self._config, key)
                text = f"there are more {what} than {key} ({limit}), so some count as __other__; raise {key}"
                if admitted.has_room(limit):
                    text = f"some older pairs count as __other__, from when there were too many {what} for {key}"
                yield Notice(f"limit {field}", text)


def _is_whole(series: SeriesName) -> bool:
    return not series.slice_by


def _layers_by_time(covers: dict[str, list[Span]], every: Micros) -> list[tuple[Micros, Micros, str]]:
    """Each stretch of time with the newest layer that covers it. One that begins within a step yields to an older."""

    def covering(start: Micros, stop: Micros) -> list[str]:
        return [layer for layer, own in covers.items() if any(first <= start and stop <= last for first, last in own)]

    edges = np.unique([span for own in covers.values() for span in own])
    edges = np.union1d(edges, np.ceil(edges / every) * every)
    stretches: list[tuple[Micros, Micros, str]] = []
    for start, stop in pairwise(edges.tolist()):
        if own := covering(np.floor(start / every) * every, stop) or covering(start, stop):
            if stretches and stretches[-1][1:] == (start, own[-1]):
                start = stretches.pop()[0]
            stretches.append((start, stop, own[-1]))
    return stretches


def _coverage(covers: list[tuple[Micros, Micros]], start: Micros, now: Micros) -> float:
    if not start < now:
        return float(covers[-1][0] <= max(start, now))
    return sum(max(min(stop, now) - max(first, start), 0) for first, stop in covers) / (now - start)
