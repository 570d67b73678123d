"""The seam between ingestion and reporting: batches go in, and each window's panes hold their summaries."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from streameval.core.arrays import Array, pieces
from streameval.core.batches import Pairs, Predictions
from streameval.core.columns import Column, lengths_of
from streameval.core.config import MonitorConfig
from streameval.core.errors import Rejection, as_rejection
from streameval.core.messages import BATCH_BYTES
from streameval.core.times import MINUTE, NEVER, Micros
from streameval.stats.rows import Rows
from streameval.stats.summary import PREDICTIONS, Summary, Tables, WindowSummary
from streameval.windows.series import Names, SeriesIndex
from streameval.windows.window import Window

LINGER: Micros = 15 * MINUTE
"""How long a series whose windows have all emptied still reports its zero counts."""
_BUFFERED_BYTES = 3 * BATCH_BYTES


class Summariser(Protocol):
    """Turns a batch into tables. `rows` has the series of each of the batch's rows."""

    def summarise_predictions(self, rows: Rows, predictions: Predictions) -> Tables: ...

    def summarise_pairs(self, rows: Rows, pairs: Pairs) -> Tables: ...


class Panes:
    """Batches are buffered, since summarising costs much the same for ten rows as for ten thousand."""

    def __init__(self, config: MonitorConfig, summariser: Summariser, index: SeriesIndex) -> None:
        self._config = config
        self._summariser = summariser
        self.index = index
        for slice_by in config.slices:
            index.slices.setdefault(slice_by, Names())
        self.windows = [Window(length) for length in config.windows]
        self.now: Micros = NEVER
        self.route: Callable[[Window, Summary], Summary | None] = lambda window, summary: summary
        """What each window gets of a summary. A recount narrows it to what that window lacks."""
        self.on_fault: Callable[[Predictions | Pairs, Rejection], None] = lambda row, fault: None
        self._predictions: list[Predictions] = []
        self._pairs: list[Pairs] = []
        self._buffered_bytes = 0

    def add(self, batch: Predictions | Pairs) -> None:
        is_live = batch.time >= self.horizon
        if not is_live.any():
            return
        batch = batch if is_live.all() else batch.take(is_live)
        if isinstance(batch, Pairs):
            self._pairs.append(batch)
        else:
            self._predictions.append(batch)
        self._buffered_bytes += batch.nbytes
        if self._buffered_bytes >= 2 * _BUFFERED_BYTES:
            self.flush()

    def add_summary(self, time: Micros, summary: Summary) -> None:
        for window in self.windows:
            pane = window.panes_of(np.array([time]))[0]
            if not np.isnan(pane) and (share := self.route(window, summary)):
                window.add(int(pane), share)

    def series_of(self, models: Column, slices: Mapping[str, Column], predicted_at: Array) -> Array:
        whole = self.index.models.encode(models, predicted_at, self._config.max_models)
        series = [whole]
        for slice_by, values in slices.items():
            codes = self.index.slices[slice_by].encode(values, predicted_at, self._config.max_slice_values)
            series.append(self.index.of_slice(slice_by, whole, codes))
        return np.stack(series)

    @property
    def start(self) -> Micros:
        """Where the oldest pane of any window begins."""
        return min(window.start for window in self.windows)

    @property
    def horizon(self) -> Micros:
        """Rows before this are of no interest to any series."""
        return self.start - LINGER

    def advance(self, now: Micros) -> None:
        """This is the best moment to flush: in a backlog, the short windows have just let go of most of the rows."""
        self.now = max(self.now, now)
        for window in self.windows:
            window.advance(self.now)
        if self._buffered_bytes >= _BUFFERED_BYTES:
            self.flush()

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
        buffered_predictions, buffered_pairs = self._predictions, self._pairs
        self._predictions, self._pairs, self._buffered_bytes = [], [], 0
        if buffered_predictions:
            self._count_predictions(Predictions.concatenate(buffered_predictions))
        if buffered_pairs:
            self._count_pairs(Pairs.concatenate(buffered_pairs))
        self.index.forget_before(self.horizon)

    def _count_predictions(self, batch: Predictions) -> None:
        rows = Rows(self.series_of(batch.model, {}, batch.time), np.ones(len(batch), np.int8))
        for time, cell in self._cells(rows, batch.time, lengths_of(batch.payload)):
            self._count(self._summarise_predictions, time, rows.take(cell), batch.take(cell))

    def _summarise_predictions(self, rows: Rows, batch: Predictions) -> Tables:
        return {PREDICTIONS: rows.count(), **self._summariser.summarise_predictions(rows, batch)}

    def _count_pairs(self, batch: Pairs) -> None:
        rows = Rows(self.series_of(batch.model, batch.slices, batch.predicted_at), batch.sign * batch.weight)
        sizes = (lengths_of(batch.prediction) + lengths_of(batch.label)) * len(rows.series)
        for time, cell in self._cells(rows, batch.time, sizes):
            self._count(self._summariser.summarise_pairs, time, rows.take(cell), batch.take(cell))

    def _count(
        self, summarise: Callable[[Rows, Any], Tables], time: Micros, rows: Rows, batch: Predictions | Pairs
    ) -> None:
        """A batch that the task fails on is halved until only the rows at fault are left out."""
        try:
            tables = summarise(rows, batch)
        except Exception as error:
            fault = as_rejection(error)
        else:
            return self.add_summary(time, Summary(tables))
        if len(batch) == 1:
            return self.on_fault(batch, fault)
        for half in (slice(len(batch) // 2), slice(len(batch) // 2, None)):
            self._count(summarise, time, rows.take(half), batch.take(half))
        return None

    def _cells(self, rows: Rows, times: Array, sizes: Array) -> Iterator[tuple[Micros, Array | slice]]:
        """The rows in groups that fall in one pane of every window, so that each is summarised only once."""
        for series in rows.series:
            self.index.touch(series, times)
        extremes = np.array([times.min(), times.max()])
        spans = [(window, window.panes_of(extremes)) for window in self.windows]
        split_by = [window for window, (first, last) in spans if first != last and not np.isnan(last)]
        starts, order = [0], None
        if split_by:
            if (times[1:] < times[:-1]).any():
                order = np.argsort(times, kind="stable")
                times, sizes = times[order], sizes[order]
            panes = np.nan_to_num(np.stack([window.panes_of(times) for window in split_by]), nan=-1e18)
            starts += (np.flatnonzero(np.diff(panes).any(axis=0)) + 1).tolist()
        for start, stop in pairwise([*starts, len(times)]):
            for piece in pieces(sizes[start:stop], BATCH_BYTES) if times[start] >= self.start else ():
                cell = slice(start + piece.start, start + piece.stop)
                yield float(times[start]), cell if order is None else order[cell]
