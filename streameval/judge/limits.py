"""Judging floors and ceilings, on the figures of the monitor's own windows."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import structs

from streameval.core.alerts_config import Limit
from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig
from streameval.core.errors import as_rejection
from streameval.core.findings import Finding
from streameval.core.metrics import DECLARED
from streameval.core.times import DAY, HOUR, TICK, Micros
from streameval.judge import wording
from streameval.judge.book import Book, Case, Subject, subject_of
from streameval.stats.evidence import Limited, exported_values, limited_figures
from streameval.stats.intervals import Figure
from streameval.stats.summary import SeriesName, Summary
from streameval.timeline.view import Layer, Sums

LIMIT = "limit "

_TICKS_BETWEEN_SLICES = 3
_COUNTED_GROUPS = ("Confusion", "Amounts", "Fairness", "Regression")
_FROM_COUNTS_ALONE = {
    *(name for name, one in DECLARED.items() if one.group in _COUNTED_GROUPS and name != "r2"),
    *("class_precision", "class_recall", "class_f1", "top_k_accuracy", "brier_score", "calibration_error"),
    *("mean_iou", "mean_average_recall", "mean_cost"),
}
"""Limits on only these need no histograms, which are slow to merge."""
_VARIANTS = {None: "", "class": "for the class", "quantile": "for the quantile", "slice_by": "by"}
_STRIDES = (TICK, 3 * TICK, HOUR, 6 * HOUR, DAY)
"""A window's start moves in the shortest of these that is a 24th of it, so that its sums seldom need merging anew.
Its end moves in the same steps, but at least hourly."""

log = logging.getLogger(__name__)


class Look(NamedTuple):
    """A limited figure over one window."""

    window: str
    length: Micros
    figure: Figure


class _Window:
    """A window at one tick. Its series are some of a summary's rows."""

    def __init__(self, summary: Summary, is_own: Array, looks_past: Array) -> None:
        self._summary, self._is_own = summary, is_own
        self.in_doubt = {summary.names[at] for at in summary.name_of[is_own & looks_past].tolist()}

    @cached_property
    def total(self) -> Summary:
        return self._summary.only(self._is_own)


class Limits:
    def __init__(self, config: MonitorConfig, task: Limited, book: Book) -> None:
        self._config, self._task, self._book = config, task, book
        limited = self._limits = {limit for model in ("", *config.models) for limit in config.alerts_of(model).limits}
        self._windows = config.windows_in_ticks if limited else {}
        self.lengths = list(self._windows.values())
        self._fields, self._by_rank = ("", *config.slices), any(one.metric not in _FROM_COUNTS_ALONE for one in limited)
        self._sums = {name: Sums(self._is_wanted, self._by_rank) for name in self._windows}

    def __bool__(self) -> bool:
        return bool(self._windows)

    def close_removed(self, time: Micros) -> None:
        def is_removed(subject: Subject) -> bool:
            limits = self._config.alerts_of(subject.model).limits
            return subject.watch.startswith(LIMIT) and subject.watch not in map(_watch_of, limits)

        self._book.close_all(is_removed, time)
        for case in self._book.open_cases():  # of a metric that had both a floor and a ceiling
            limits = [
                one for one in self._config.alerts_of(case.subject.model).limits if _watch_of(one) == case.subject.watch
            ]
            if limits and not any(_is_about(case, limit) for limit in limits):
                self._book.close(case.subject, time)

    def judge(self, counts: Layer, ticks: range) -> None:
        try:
            windows = {name: self._at_each(ticks, name, counts) for name in self._windows}
            for tick in ticks if self else ():
                self._judge_at(counts, tick, {name: own[tick] for name, own in windows.items()})
        except Exception as error:  # raised, it would stop the monitor at every start
            log.error("%s: limits are not judged: the windows' counts %s", self._config.name, as_rejection(error).cause)

    def _judge_at(self, counts: Layer, tick: int, windows: dict[str, _Window]) -> None:
        in_trouble = (case.subject.series for case in self._book.open_cases() if case.subject.watch.startswith(LIMIT))
        for series in sorted({*in_trouble, *(name for window in windows.values() for name in window.in_doubt)}):
            if not series.slice_by or tick % _TICKS_BETWEEN_SLICES == 0:
                for limit, looks in self._looks(series, windows).items():
                    class_name = limit.class_name and self._task.limitable.class_named(limit.class_name)
                    onset = partial(self._onset, counts, series, limit, tick * TICK)
                    judge_limit(self._book, limit, series, class_name, looks, tick * TICK, onset)

    def _looks(self, series: SeriesName, windows: Mapping[str, _Window]) -> dict[Limit, list[Look]]:
        looks: dict[Limit, list[Look]] = {limit: [] for limit in self._config.alerts_of(series.model).limits}
        for name, window in windows.items():
            if (part := window.total.named(series)).pairs:
                for limit, figure in limited_figures(self._task, part, self._task.profile(part), looks).items():
                    looks[limit].append(Look(name, self._windows[name], figure))
        return looks

    def _onset(self, counts: Layer, series: SeriesName, limit: Limit, time: Micros, length: Micros) -> Micros:
        """The time, in a window of that length or the last hour, since which the pairs have been furthest past."""
        compared = () if series.slice_by else self._task.compared_slices
        sums = Sums(
            lambda one: one == series or (one.model == series.model and one.slice_by in compared), self._by_rank
        )
        length = max(length, HOUR)
        stride = _stride_of(length)
        steps = list(pairwise([*np.arange((time - length) // stride * stride, time, stride).tolist(), time]))
        parts = [sums.total(counts, [step]) for step in steps]
        rows = Summary.in_steps(
            [part for part in parts if len(part)], [step for step, part in zip(steps, parts, strict=True) if len(part)]
        )
        excess = np.nan_to_num(limit.excess(exported_values(self._task, rows, [limit])[limit]))
        own = [row for row in reversed(range(len(rows))) if rows.series(row).name == series]
        pairs = np.array([rows.series(row).pairs for row in own])
        return float(rows.spans[own, 0][(excess[own] * pairs).cumsum().argmax()]) if own else steps[0][0]

    def _at_each(self, ticks: range, name: str, counts: Layer) -> dict[int, _Window]:
        length = self._windows[name]
        stride = _stride_of(length)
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
        of_wholes = ("", *self._task.compared_slices)
        is_for_whole = np.array([name.slice_by in of_wholes for name in steps.names], bool)[steps.name_of]

        def judged(rows: Summary) -> Summary:
            stops = rows.spans[:, 1]
            return rows.only(
                (stops >= first) & (stops <= last) & (is_for_whole | (stops / TICK % _TICKS_BETWEEN_SLICES == 0))
            )

        return Summary.merge(list(map(judged, moved)))

    def _looks_past(self, sums: Summary) -> Array:
        """For each row, whether any figure is beyond its limit. Only then is it worth asking for proof."""
        looks_past = np.zeros(len(sums), bool)
        limits_of = {model: self._config.alerts_of(model).limits for model in {name.model for name in sums.names}}
        for limit, values in exported_values(self._task, sums, self._limits).items():
            applies = np.array([limit in limits_of[name.model] for name in sums.names], bool)
            looks_past |= applies[sums.name_of] & (limit.excess(values) > 0)
        return looks_past

    def _is_wanted(self, series: SeriesName) -> bool:
        return series.slice_by in self._fields


def judge_limit(
    book: Book,
    limit: Limit,
    series: SeriesName,
    class_name: str | None,
    looks: list[Look],
    time: Micros,
    onset_within: Callable[[Micros], Micros],
) -> None:
    """`looks` has the shortest window first. A case's `signal` is the length, in ticks, of the one that opened it."""
    subject = subject_of(_watch_of(limit), series)
    if case := book.open_case(subject):
        if _is_about(case, limit):
            _follow(book, case, limit, looks, time)
        return
    of_model = subject_of(subject.watch, SeriesName(series.model))
    if book.open_case(of_model):
        return
    # A window that reaches back before the last close still holds the fault that was mended.
    since = max(book.closed_at(one) or -np.inf for one in (subject, of_model)) * TICK
    for window, length, figure in looks:
        if time - length >= since and _is_past(figure, limit):
            what = wording.figure_of(limit.metric.removeprefix("class_"), series)
            what += f" {_VARIANTS[DECLARED[limit.metric].variant_label]} {class_name}" if class_name else ""
            side = "under its floor" if limit.is_floor else "over its ceiling"
            finding = Finding(
                kind="slice_drop" if series.slice_by else "past_limit",
                model=series.model,
                metric=limit.metric,
                slice_by=series.slice_by or None,
                slice=series.slice or None,
                class_name=class_name,
                onset=max(onset_within(length), since),
                start=time,
                before=limit.value,
                now=float(figure.value),
                latest=float(figure.value),
                summary=f"{what} is {figure.value:.3g} over {window}, {side} of {limit.value:g}",
            )
            book.open(Case(subject, finding, signal=int(length // TICK)))
            return


def _follow(book: Book, case: Case, limit: Limit, looks: list[Look], time: Micros) -> None:
    if looks:  # an edit may have removed its window, or that window may be empty
        own = min(looks, key=lambda look: abs(look.length - case.signal * TICK))
        case.finding = structs.replace(case.finding, latest=float(own.figure.value))
        if limit.excess(own.figure.value) > 0:  # longer windows may still be full of the time before the fault
            looks = [look for look in looks if look.length <= own.length]
    proven = [verdict for look in looks if (verdict := _is_past(look.figure, limit)) is not None]
    looks_past = bool(looks) and limit.excess(looks[-1].figure.value) > 0
    if not (proven[0] if proven else looks_past):  # the shortest window that proves anything decides
        book.close(case.subject, time)


def _is_past(figure: Figure, limit: Limit) -> bool | None:
    """None unless one or the other is proven."""
    lowest, highest = figure.proven()
    return None if lowest <= limit.value <= highest else bool(highest < limit.value) == limit.is_floor


def _watch_of(limit: Limit) -> str:
    """A metric's floor and its ceiling share one, so that it has one finding at a time."""
    return LIMIT + limit.metric + (f" {limit.class_name}" if limit.class_name else "")


def _is_about(case: Case, limit: Limit) -> bool:
    return ((case.finding.now or 0) < (case.finding.before or 0)) == limit.is_floor


def _stride_of(length: Micros) -> Micros:
    return next((one for one in _STRIDES if length <= 24 * one), DAY)
