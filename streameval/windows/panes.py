"""The seam between ingestion and reporting: rows go in, and each window's panes hold their summaries."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig
from streameval.core.times import MINUTE, NEVER, Micros
from streameval.stats.rows import Rows
from streameval.stats.summary import PAIRS, PREDICTIONS, CountsTable, Summary, Tables, WindowSummary
from streameval.tasks import AnyTask
from streameval.windows.series import Names, SeriesIndex
from streameval.windows.window import Window

LINGER: Micros = 15 * MINUTE
"""How long a series whose windows have all emptied still reports its zero counts."""
_MAX_BUFFERED_ROWS = 65_536
_MAX_BUFFERED_BYTES = 8 << 20


class Panes:
    """Rows are buffered, since summarising costs much the same for ten rows as for ten thousand."""

    def __init__(self, config: MonitorConfig, task: AnyTask, index: SeriesIndex) -> None:
        self._config = config
        self._task = task
        self.index = index
        for slice_by in config.slices:
            index.slices.setdefault(slice_by, Names())
        self.windows = [Window(length) for length in config.windows]
        self.now: Micros = NEVER
        self.route: Callable[[Window, Summary], Summary | None] = lambda window, summary: summary
        """What each window gets of a summary. A recount narrows it to what that window lacks."""
        self._buffers: dict[CountsTable, list[tuple[Array, Rows]]] = {PAIRS: [], PREDICTIONS: []}
        self._buffered_rows = self._buffered_bytes = 0

    def add_predictions(self, predictions: Sequence[Sequence[Any]]) -> None:
        if predictions:
            times = _times_of(predictions)
            self._add_stored(PREDICTIONS, times, np.ones(len(times), np.int8), predictions, None)

    def add_pairs(self, times: Array, weights: Array, predictions: Sequence[Sequence[Any]], labels: list[Any]) -> None:
        """`predictions` are rows as the join stores them: time, model, payload and slice values."""
        if predictions:
            self._add_stored(PAIRS, times, weights, predictions, labels)

    def add_rows(self, kind: CountsTable, times: Array, rows: Rows) -> None:
        self._buffers[kind].append((times, rows))
        self._buffered_rows += len(rows)
        if self._buffered_rows >= _MAX_BUFFERED_ROWS or self._buffered_bytes >= _MAX_BUFFERED_BYTES:
            self.flush()

    def add_summary(self, time: Micros, summary: Summary) -> None:
        for window in self.windows:
            pane = window.panes_of(np.array([time]))[0]
            if not np.isnan(pane) and (share := self.route(window, summary)):
                window.add(int(pane), share)

    def series_of(
        self, models: Sequence[str], slices: Mapping[str, Sequence[str | None]], predicted_at: Array
    ) -> Array:
        whole = self.index.models.encode(models, predicted_at, self._config.max_models)
        series = [whole]
        for slice_by, values in slices.items():
            codes = self.index.slices[slice_by].encode(values, predicted_at, self._config.max_slice_values)
            series.append(self.index.of_slice(slice_by, whole, codes))
        return np.stack(series)

    @property
    def horizon(self) -> Micros:
        """Rows before this are of no interest to any series."""
        return min(window.start for window in self.windows) - LINGER

    def advance(self, now: Micros) -> None:
        self.now = max(self.now, now)
        for window in self.windows:
            window.advance(self.now)

    def summaries(self, leaving_out: Collection[str] = ()) -> Iterator[WindowSummary]:
        """With a reference as the baseline, no window needs its `earlier` part."""
        longest = max((one for one in self.windows if one.is_timed), key=lambda one: one.length, default=None)
        for window in self.windows:
            if window.name not in leaving_out:
                has_earlier = longest and window.length < longest.length and not self._config.reference
                yield WindowSummary(
                    window.name, window.summary(), longest.before(window) if longest and has_earlier else None
                )

    def flush(self) -> None:
        for kind, buffer in self._buffers.items():
            if buffer:
                times = np.concatenate([times for times, _ in buffer])
                rows = Rows.concatenate([rows for _, rows in buffer])
                buffer.clear()
                for series in rows.series:
                    self.index.touch(series, times)
                for time, cell in self._cells(times, rows):
                    self.add_summary(time, Summary(self._summarise(kind, cell)))
        self._buffered_rows = self._buffered_bytes = 0
        self.index.forget_before(self.horizon)

    def _add_stored(
        self,
        kind: CountsTable,
        times: Array,
        weights: Array,
        predictions: Sequence[Sequence[Any]],
        labels: list[Any] | None,
    ) -> None:
        live = times >= self.horizon
        if not live.all():
            kept = np.flatnonzero(live).tolist()
            if not kept:
                return
            times, weights, predictions = times[live], weights[live], [predictions[at] for at in kept]
            labels = labels and [labels[at] for at in kept]
        slices = {}
        for position, slice_by in enumerate(self.index.slices, start=3):
            if labels is not None and slice_by in self._config.slices:
                # A prediction stored before a slice field was configured has no place for it.
                slices[slice_by] = [row[position] if len(row) > position else None for row in predictions]
        predicted_at = times if labels is None else _times_of(predictions)
        series = self.series_of(list(map(itemgetter(1), predictions)), slices, predicted_at)
        payloads = list(map(itemgetter(2), predictions))
        self._buffered_bytes += self._task.payload_bytes(payloads)
        label_array = weights if labels is None else self._task.label_array(labels)
        self.add_rows(kind, times, Rows(series, weights, self._task.prediction_array(payloads), label_array))

    def _summarise(self, kind: CountsTable, rows: Rows) -> Tables:
        if kind == PREDICTIONS:
            return {PREDICTIONS: rows.count()} | self._task.summarise_predictions(rows)
        return self._task.summarise_pairs(rows)

    def _cells(self, times: Array, rows: Rows) -> Iterator[tuple[Micros, Rows]]:
        """The rows in groups that fall in one pane of every window, so that each is summarised only once."""
        extremes = np.array([times.min(), times.max()])
        spans = [(window, window.panes_of(extremes)) for window in self.windows]
        split_by = [window for window, (first, last) in spans if first != last and not np.isnan(last)]
        starts = np.zeros(1, np.int64)
        if split_by:
            if (times[1:] < times[:-1]).any():
                order = np.argsort(times, kind="stable")
                times, rows = times[order], rows.take(order)
            panes = np.nan_to_num(np.stack([window.panes_of(times) for window in split_by]), nan=-1e18)
            starts = np.append(0, np.flatnonzero(np.diff(panes).any(axis=0)) + 1)
        oldest = min(window.start for window in self.windows)
        for start, stop in zip(starts.tolist(), [*starts[1:].tolist(), len(times)], strict=True):
            if times[start] >= oldest:
                yield float(times[start]), rows.take(slice(start, stop))


def _times_of(predictions: Sequence[Sequence[Any]]) -> Array:
    return np.fromiter(map(itemgetter(0), predictions), float, len(predictions))
