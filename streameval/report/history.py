"""Figures over time, worked out from the timeline when they are asked for."""

import math
import threading
from collections.abc import Iterator, Sequence

import numpy as np

from streameval.core import metrics as m
from streameval.core.metrics import Sample
from streameval.core.snapshot import HistoryQuery, Point
from streameval.core.times import NEVER, Duration, Micros
from streameval.report.features import report_features
from streameval.report.reportable import Reportable
from streameval.report.series import series_figures
from streameval.stats.summary import PREDICTIONS, WEIGHTS, SeriesName, Summary
from streameval.store.formats import Points
from streameval.timeline.features import FeatureIndex
from streameval.timeline.tiers import STEPS
from streameval.timeline.view import FEATURES, Layer, Piece, Sums, View

_QUERIES_REMEMBERED = 4

_Known = dict[object, list[Sample]]


class History:
    """Any thread may ask. It remembers the figures of the last few queries, so asking again costs little."""

    def __init__(self, task: Reportable, features: FeatureIndex, migrated: Points) -> None:
        self._task, self._features, self._migrated = task, features, migrated
        self._lock = threading.Lock()
        self._known: dict[object, _Known] = {}

    def points(self, view: View, layers: Sequence[tuple[Micros, Micros, str]], query: HistoryQuery) -> list[Point]:
        """`layers` has each stretch of time, in order, with the layer of counts to read it from."""
        with self._lock:
            kind = (*query.lengths.items(), *query._replace(lengths={}, start=0, stop=0)[1:])
            reader = _Reader(self._task, self._features, query, self._known.pop(kind, {}))
            points = list(self._migrated_points(query))
            start = max(query.start, points[-1].time if points else NEVER)
            for since, until, layer in layers:
                points += reader.points(
                    view.layer(layer), view.layer(FEATURES), max(start, since), min(query.stop, until)
                )
            self._known = dict([*self._known.items(), (kind, reader.known)][-_QUERIES_REMEMBERED:])
            return points

    def _migrated_points(self, query: HistoryQuery) -> Iterator[Point]:
        """They are of whole models, in the windows of their time. A step gets the window that is most like it."""
        for time, figures in () if query.slice_by else self._migrated:
            if not query.start < time <= query.stop or time % query.every:
                continue
            samples = [Sample(m.DECLARED[name], labels, value) for name, labels, value in figures]
            samples = [one for one in samples if query.model in (None, one.labels["model"])]
            if query.metrics is not None:
                windows = {one.labels["window"] for one in samples}
                nearest = min(windows, key=lambda text: abs(math.log(_length_of(text) / query.every)), default=None)
                samples = [one for one in samples if one.labels["window"] == nearest and _is_asked(query, one.metric)]
            if samples:
                yield Point(time, samples)


class _Reader:
    def __init__(self, task: Reportable, features: FeatureIndex, query: HistoryQuery, earlier: _Known) -> None:
        self._task, self._features, self._query, self._earlier = task, features, query, earlier
        self.known: _Known = {}
        asked = query.metrics if query.metrics is not None else [one.metric.name for one in task.headline]
        compares = not query.slice_by and (not asked or any("slice_by" in m.DECLARED[one].labels for one in asked))
        self._compared = task.compared_slices if compares else ()
        self._counts = {name: Sums(self._is_wanted) for name in query.lengths}
        self._of_features = Sums(lambda name: query.model in (None, name.model))

    def points(self, counts: Layer, features: Layer, start: Micros, stop: Micros) -> Iterator[Point]:
        every, longest, time = self._query.every, max(self._query.lengths.values()), start
        # The time in which no window holds a step is jumped over.
        while (first := counts.next_stop(time + every - longest if time > NEVER else NEVER)) < math.inf:
            time = max(math.ceil(first / every), time // every + 1 if time > NEVER else NEVER) * every
            if time > stop:
                return
            samples = [one for name in self._query.lengths for one in self._samples(counts, features, name, time)]
            if samples:
                yield Point(time, samples)

    def _samples(self, counts: Layer, features: Layer, window: str, time: Micros) -> list[Sample]:
        length = self._query.lengths[window]
        pieces = counts.pieces(time - length, time)
        steps = {piece.part.step for piece in pieces}
        # Points that follow each other would share such steps out unevenly.
        is_uneven = length == self._query.every and any(length % step for step in steps.intersection(STEPS))
        if not pieces or max(steps) > length or is_uneven:
            return []
        key = (window, *(piece.key for piece in pieces))
        if key not in self.known:
            found = self._earlier.get(key)
            self.known[key] = found or self._worked_out(window, pieces, features.pieces(time - length, time))
        return self.known[key]

    def _worked_out(self, window: str, pieces: list[Piece], of_features: list[Piece]) -> list[Sample]:
        query, summary, samples = self._query, self._counts[window].of_pieces(pieces), []
        figures = series_figures(self._task, summary, np.arange(len(summary)), WEIGHTS in summary.tables)[0]
        for name, row in (one for one in summary.rows.items() if one[0].slice_by == query.slice_by):
            own = m.samples_at(figures, row)
            if query.metrics is None:
                own = [*own[:1], *m.picked(own, self._task.headline)]
            if name.slice_by:
                place = {"slice_by": name.slice_by, "slice": name.slice}
                own = [twin(one.value, **place, **one.labels) for one in own if (twin := one.metric.for_slices)]
            else:
                own.insert(1, m.WINDOW_PREDICTIONS(summary.series(row).total(PREDICTIONS)))
                own += self._of_classes_and_features(summary, name, of_features) if query.metrics is not None else ()
            labels = {"model": name.model, "window": window}
            samples += [one._replace(labels=labels | one.labels) for one in own if _is_asked(query, one.metric)]
        return [one for one in samples if one.value is not None]

    def _of_classes_and_features(self, counts: Summary, name: SeriesName, features: list[Piece]) -> Iterator[Sample]:
        def is_asked(label: str) -> bool:
            return not self._query.metrics or any(label in m.DECLARED[one].labels for one in self._query.metrics)

        if len(counts.words) > 1 and is_asked("class"):
            yield from (one for one in self._task.report(counts.named(name), None) if "class" in one.labels)
        if features and is_asked("feature"):
            yield from report_features(self._features.profiles(self._of_features.of_pieces(features), name.model), {})

    def _is_wanted(self, name: SeriesName) -> bool:
        query = self._query
        is_asked = name.slice_by == query.slice_by and query.slice in (None, name.slice)
        return query.model in (None, name.model) and (is_asked or name.slice_by in self._compared)


def _is_asked(query: HistoryQuery, metric: m.Metric) -> bool:
    return not query.metrics or metric.name in query.metrics


def _length_of(window: str) -> Micros:
    """A rounded window may be spelled with a fraction, as 1.5h is."""
    return float(window[:-1]) * Duration(f"1{window[-1]}").micros if "." in window else Duration(window).micros
