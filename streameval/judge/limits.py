"""Judging floors and ceilings, on the figures of the monitor's own windows."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from streameval.core.alerts_config import AlertsConfig
from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig
from streameval.core.errors import as_rejection
from streameval.core.findings import Finding
from streameval.core.metrics import Figures
from streameval.core.times import DAY, HOUR, TICK, Micros
from streameval.judge import wording
from streameval.judge.book import Book, Case, Subject, subject_of
from streameval.stats.intervals import Mean, Share
from streameval.stats.profile import Profile
from streameval.stats.summary import SeriesName, SeriesSummary, Summary
from streameval.timeline.view import Layer, Sums

LIMIT = "limit "

_TICKS_BETWEEN_SLICES = 3
_FROM_HISTOGRAMS = {"roc_auc", "average_precision", "mean_average_precision"}
_STRIDES = (TICK, 3 * TICK, HOUR, 6 * HOUR, DAY)
"""A window's start moves in the shortest of these that is a 24th of it, so that its sums seldom need merging anew.
Its end moves in the same steps, but at least hourly."""

log = logging.getLogger(__name__)


class Profiling(Protocol):
    def figures(self, summary: Summary, series: Array) -> Iterable[Figures]: ...

    def profile(self, summary: SeriesSummary) -> Profile: ...


class _Window:
    """A window at one tick. Its series are some of a summary's rows."""

    def __init__(self, summary: Summary, is_own: Array, looks_past: Array) -> None:
        self._summary, self._is_own = summary, is_own
        self.in_doubt = {summary.names[at] for at in summary.name_of[is_own & looks_past].tolist()}

    @cached_property
    def total(self) -> Summary:
        return self._summary.only(self._is_own)


class Limits:
    def __init__(self, config: MonitorConfig, task: Profiling, book: Book) -> None:
        self._config, self._task, self._book = config, task, book
        limited = {name for model in ("", *config.models) for name in config.alerts_of(model).limits}
        self._windows = config.windows_in_ticks if limited else {}
        self.lengths = list(self._windows.values())
        self._fields, self._by_rank = ("", *config.slices), bool(limited & _FROM_HISTOGRAMS)
        self._sums = {name: Sums(self._is_wanted, self._by_rank) for name in self._windows}

    def __bool__(self) -> bool:
        return bool(self._windows)

    def close_removed(self, time: Micros) -> None:
        def is_removed(subject: Subject) -> bool:
            limits = self._config.alerts_of(subject.model).limits
            return subject.watch.startswith(LIMIT) and subject.watch.removeprefix(LIMIT) not in limits

        self._book.close_all(is_removed, time)

    def judge(self, counts: Layer, ticks: range) -> None:
        try:
            windows = {name: self._at_each(ticks, name, counts) for name in self._windows}
            for tick in ticks if self else ():
                self._judge_at(tick, {name: own[tick] for name, own in windows.items()})
        except Exception as error:  # raised, it would stop the monitor at every start
            log.error("%s: limits are not judged: the windows' counts %s", self._config.name, as_rejection(error).cause)

    def _judge_at(self, tick: int, windows: dict[str, _Window]) -> None:
        in_trouble = (case.subject.series for case in self._book.open_cases() if case.subject.watch.startswith(LIMIT))
        for series in sorted({*in_trouble, *(name for window in windows.values() for name in window.in_doubt)}):
            if not series.slice_by or tick % _TICKS_BETWEEN_SLICES == 0:
                profiles = {
                    name: (self._windows[name], self._task.profile(part))
                    for name, window in windows.items()
                    if (part := window.total.named(series)).pairs
                }
                judge_limits(self._book, self._config.alerts_of(series.model), series, profiles, tick * TICK)

    def _at_each(self, ticks: range, name: str, counts: Layer) -> dict[int, _Window]:
        length = self._windows[name]
        stride = next((one for one in _STRIDES if length <= 24 * one), DAY)
        if stride == TICK:
            sums = self._sliding_sums(counts, length, ticks)
            looks_past, stops = self._looks_past(sums), sums.spans[:, 1] / TICK
            return {tick: _Window(sums, stops == tick, looks_past) for tick in ticks}
        windows: dict[int, _Window] = {}
        every = int(min(stride, HOUR) // TICK)
        for tick in range(ticks.start // every * every, ticks.stop, every):
            total = self._sums[name].total(counts, [((tick * TICK - length) // stride * stride, tick * TICK)])
            window = _Window(total, np.ones(len(total), bool), self._looks_past(total))
            windows |= dict.fromkeys(range(tick, tick + every), window)
        return windows

    def _sliding_sums(self, counts: Layer, length: Micros, ticks: range) -> Summary:
        """Each tick's window, under the span of that tick. One merge for all of them is far quicker than one each."""
        first, last = ticks[0] * TICK, ticks[-1] * TICK
        parts = (one if self._by_rank else one.without_histograms() for one in counts.steps(first - length, last))
        steps = Summary.merge([one.of_series(self._is_wanted) for one in parts])
        steps = steps.respanned(np.ceil(steps.spans[:, 1:] / TICK) * TICK - (TICK, 0))
        moved = (replace(steps, spans=steps.spans + shift) for shift in np.arange(0, length, TICK))
        is_whole = np.array([not name.slice_by for name in steps.names], bool)[steps.name_of]

        def judged(rows: Summary) -> Summary:
            stops = rows.spans[:, 1]
            return rows.only(
                (stops >= first) & (stops <= last) & (is_whole | (stops / TICK % _TICKS_BETWEEN_SLICES == 0))
            )

        return Summary.merge(list(map(judged, moved)))

    def _looks_past(self, sums: Summary) -> Array:
        """For each row, whether any figure is beyond its limit. Only then is it worth asking for proof."""
        looks_past = np.zeros(len(sums), bool)
        alerts = [self._config.alerts_of(name.model) for name in sums.names]
        for metric, _, values in self._task.figures(sums, np.arange(len(sums))) if len(sums) else ():
            floors = np.array([one.floors.get(metric.name, -np.inf) for one in alerts])
            ceilings = np.array([one.ceilings.get(metric.name, np.inf) for one in alerts])
            looks_past |= (values < floors[sums.name_of]) | (values > ceilings[sums.name_of])
        return looks_past

    def _is_wanted(self, series: SeriesName) -> bool:
        return series.slice_by in self._fields


def judge_limits(
    book: Book, alerts: AlertsConfig, series: SeriesName, windows: Mapping[str, tuple[Micros, Profile]], time: Micros
) -> None:
    """`windows` has each one's length and profile, shortest first."""
    for metric, limit in alerts.limits.items():
        subject, is_floor = subject_of(LIMIT + metric, series), metric in alerts.floors
        figures = {
            name: (length, figure)
            for name, (length, profile) in windows.items()
            if (figure := (profile.shares | profile.errors).get(metric))
        }
        verdicts = {name: _is_past(figure, limit, is_floor) for name, (_, figure) in figures.items()}
        if case := book.open_case(subject):
            proven = [verdict for verdict in verdicts.values() if verdict is not None]
            looks_past = any((figure.value < limit) == is_floor for _, figure in list(figures.values())[-1:])
            if not (proven[0] if proven else looks_past):  # the shortest window that proves anything decides
                book.close(case.subject, time)
            continue
        if series.slice_by and book.open_case(subject_of(LIMIT + metric, SeriesName(series.model))):
            continue
        # A window that reaches back before the last close still holds the fault that was mended.
        closed_at = book.closed_at(subject)
        for name, (length, figure) in figures.items():
            if verdicts[name] and (closed_at is None or time - length >= closed_at * TICK):
                side = "under its floor" if is_floor else "over its ceiling"
                summary = f"{wording.figure_of(metric, series)} is {figure.value:.3g} over {name}, {side} of {limit:g}"
                finding = Finding(
                    kind="slice_drop" if series.slice_by else "past_limit",
                    model=series.model,
                    metric=metric,
                    slice_by=series.slice_by or None,
                    slice=series.slice or None,
                    start=time,
                    before=limit,
                    now=figure.value,
                    summary=summary,
                )
                book.open(Case(subject, finding))
                break


def _is_past(figure: Share | Mean, limit: float, is_floor: bool) -> bool | None:
    """None unless one or the other is proven."""
    lowest, highest = figure.proven()
    return None if lowest <= limit <= highest else (highest < limit) == is_floor
