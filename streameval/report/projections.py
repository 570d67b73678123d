"""From the layer of delays to each window's projected figures."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig
from streameval.core.metrics import Sample
from streameval.core.readable import Readable
from streameval.core.snapshot import WindowReport
from streameval.core.times import DAY, END, NEVER, Micros
from streameval.stats.counts import Counts
from streameval.stats.delays import BARRED, DELAYS, KINDS, MADE, Cells
from streameval.stats.projection import Projection, Projector
from streameval.stats.summary import Summary
from streameval.stats.tables import DETAIL_BITS, DETAILS
from streameval.timeline.view import Layer

_LEAST_LEARNING: Micros = 7 * DAY
_START, _STOP, _DETAIL, _SUMS = 0, 1, 2, 3
"""The rows of a model's table, which has a column for each cell."""


class Projections:
    def __init__(self, config: MonitorConfig, task: Readable) -> None:
        self._default_label = None if config.default_label is None else task.read_label(config.default_label)
        self._config, self._wait = config, max(config.label_wait.micros, 1)
        self._learning = max(2 * self._wait, _LEAST_LEARNING)
        self._lengths = {window.text: window.micros for window in config.windows}
        self._tables: dict[int, dict[str, Array]] = {}
        """By the serial of a part, so that no file is read twice."""
        self._inputs: object = None
        self._last: dict[str, list[Sample]] = {}
        self._found: dict[tuple[str, str], tuple[float, Projection]] = {}

    def added_to(
        self, windows: list[WindowReport], layer: Layer, now: Micros, may_be_stale: Collection[str]
    ) -> list[WindowReport]:
        if now == NEVER or layer.first_start == np.inf:
            return windows
        for window in windows:
            if window.name not in may_be_stale or window.name not in self._last:
                self._work_out(layer, now)
                self._last[window.name] = list(self._samples(window))
        return [replace(one, samples=[*one.samples, *self._last[one.name]]) for one in windows]

    def _samples(self, window: WindowReport) -> Iterator[Sample]:
        wanted = self._config.metrics
        for model, report in window.models.items():
            predictions, projection = self._found.get((window.name, model), (0, Projection()))
            if predictions < report.predictions:  # some are from before an upgrade, or an edit
                continue
            figures = [(m.LABEL_MATURITY, projection.maturity)]
            for name, metric in m.PROJECTED.items():
                figures += zip((metric, *m.INTERVALS[metric]), getattr(projection, name) or (), strict=False)
            for metric, value in figures:
                if value is not None and (wanted is None or metric.name in wanted):
                    yield metric(value, monitor=self._config.name, window=window.name, model=model)

    def _work_out(self, layer: Layer, now: Micros) -> None:
        since = max(now - max(self._learning, *self._lengths.values()), -1e18)
        parts = [piece.part for piece in layer.pieces(since, np.inf)]
        if (inputs := (now, [part.serial for part in parts])) == self._inputs:
            return
        self._tables = {part.serial: self._tables.get(part.serial) or _by_model(part.summary()) for part in parts}
        by_model = defaultdict(list)
        for tables in self._tables.values():
            for model, table in tables.items():
                by_model[model].append(table)
        self._inputs, self._found = inputs, {}
        for model, own in by_model.items():
            for window, found in self._of_model(np.hstack(own), now):
                self._found[window, model] = found

    def _of_model(self, table: Array, now: Micros) -> Iterator[tuple[str, tuple[float, Projection]]]:
        stops, (bins, kinds) = table[_STOP], np.divmod(table[_DETAIL].astype(np.int64), KINDS)
        is_timeless, is_made = stops >= END, (kinds >= MADE) & (kinds <= BARRED + 1)
        youngest, oldest = (
            np.where(is_timeless, 1, (now - table[edge]).clip(0) / self._wait) for edge in (_STOP, _START)
        )
        cells = Cells(youngest, oldest, kinds, bins, *table[_SUMS:])
        # Labels from before the first prediction were counted only if they came late, and so were some in its step.
        first = stops[is_made].min(initial=np.inf)
        learnt_after = max(now - self._learning, first if (stops < first).any() else NEVER)
        default_side = self._default_label[0] if self._default_label else None
        projector = Projector(cells, (stops > learnt_after) & ~is_timeless, default_side)
        for window, length in self._lengths.items():
            is_in_window = stops > now - length
            predictions = float(cells.number[is_in_window & is_made].sum())
            yield window, (predictions, projector.project(is_in_window))


def _by_model(summary: Summary) -> dict[str, Array]:
    counts = summary.tables[DELAYS]
    assert isinstance(counts, Counts)
    rows, sums = counts.keys >> DETAIL_BITS, counts.valued().counts
    table = np.vstack((summary.spans[rows].T, counts.keys & DETAILS, np.broadcast_to(sums, (3, len(rows)))))
    return {name.model: table[:, summary.name_of[rows] == at] for at, name in enumerate(summary.names)}
