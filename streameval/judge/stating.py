"""What a finding says: its metric, its figures, its onset and its suspects."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from streameval.core.arrays import Array
from streameval.core.findings import Finding, Kind, Suspect
from streameval.core.times import TICK, Micros, spell
from streameval.judge import wording
from streameval.judge.book import Case, Subject
from streameval.judge.comparisons import Comparison, Spans
from streameval.judge.past import TICKS_A_DAY, TICKS_AN_HOUR
from streameval.judge.signals import Readings, Signal, read
from streameval.judge.suspects import Blame, looks_at
from streameval.stats.summary import CLASS, SeriesName
from streameval.timeline.baseline import Span, baseline_of

Gauge = Callable[[SeriesName, str, tuple[Span, ...]], float | None]
"""A metric of a series over some spans, as the gauges would have it."""

_NEARLY_AS_SURE, _SURE_ENOUGH_TO_BLAME = 0.6, 3.0
_TICKS_TO_A_SECOND_LOOK = TICKS_AN_HOUR
"""The onset is estimated again so long after a finding opens, when far more of the fault has been seen."""


@dataclass(frozen=True)
class Stating:
    """`watch.py` describes the fields."""

    subject: Subject
    kind: Kind
    comparison: Comparison
    least: Array
    since: Mapping[int, int]
    """By the tick that is judged."""
    lead: int
    delay: int
    gauge: Gauge | None

    def case(self, readings: Readings, sureness: Array, starts: Array, end: int) -> Case:
        """Of the signals that are nearly as sure as the surest, it names the first."""
        surest, horizon = map(int, np.unravel_index(sureness.argmax(), sureness.shape))
        z, effect = readings.z[:, horizon], readings.effect[:, horizon]
        named = int(
            ((z >= _NEARLY_AS_SURE * z[surest]) & (effect > np.minimum(self.least, effect[surest] / 2))).argmax()
        )
        signals, series, first = self.comparison.signals, self.subject.series, int(starts[horizon])
        before, now = float(readings.before[named, horizon]), float(readings.now[named, horizon])
        exact_before = self._exact(signals[named], baseline_of((first - TICKS_AN_HOUR) * TICK, []))
        exact_now = self._exact(signals[named], ((first * TICK, end * TICK),))
        if exact_before is not None and exact_now is not None and exact_now < exact_before:
            before, now = exact_before, exact_now
        blamed = self._blame(z, surest, named, first, end)
        metric, span = signals[named].metric, spell((end - first) * TICK)
        finding = Finding(
            kind=self.kind,
            model=series.model,
            metric=metric,
            slice_by=series.slice_by if series.is_slice else None,
            slice=series.slice if series.is_slice else None,
            feature=series.slice if series.is_feature else None,
            class_name=series.slice if series.slice_by == CLASS else None,
            onset=self._onset(surest, first, end, end),
            start=end * TICK,
            before=before,
            now=now,
            latest=now,
            summary=wording.change(metric, series, before, now, span, self.comparison.rival) + blamed.words,
            suspects=list(blamed.suspects),
        )
        return Case(self.subject, finding, first, surest, self.comparison.baseline_to_keep(first), lead=self.lead)

    def refresh(self, case: Case, ticks: Array) -> None:
        """`latest` is over as long a span as opened the finding, but at least an hour once the fault is so old."""
        finding, opened, end = case.finding, int(case.finding.start // TICK), int(ticks[-1])
        if opened + _TICKS_TO_A_SECOND_LOOK in ticks:
            onset = self._onset(case.signal, case.onset, opened, opened + _TICKS_TO_A_SECOND_LOOK)
            finding = structs.replace(finding, onset=onset)
        start = max(end - max(opened - case.onset, TICKS_AN_HOUR), case.onset)
        signals = self.comparison.signals
        named = (
            case.signal
            if signals[case.signal].metric == finding.metric
            else [one.metric for one in signals].index(finding.metric)
        )
        if (latest := self._exact(signals[named], ((start * TICK, end * TICK),))) is None:
            latest = self._rough(named, start, end)
        case.finding = structs.replace(finding, latest=latest if math.isfinite(latest) else None)
        slices: list[Suspect] = []
        errors: list[Suspect] = []
        for look in looks_at(case, max(int(ticks[0]) - 1, opened), end)[::-1] if self._has_slices else ():
            own_slices, own_errors, _ = _by_kind(self._slices_to_blame(case, named, look))
            slices, errors = slices or own_slices, errors or own_errors
            if slices and (errors or not signals[named].is_of_boxes):
                break
        # A fault that has been mended fades from the span, so a look that finds nothing changes nothing.
        old_slices, old_errors, segments = _by_kind(finding.suspects)
        suspects = [*(slices or old_slices), *(errors or old_errors), *segments]
        case.finding = structs.replace(case.finding, suspects=suspects)

    @property
    def _has_slices(self) -> bool:
        """The slices have no tallies of a younger age."""
        return self.kind in ("drop", "challenger_worse") and not self.lead

    def _slices_to_blame(self, case: Case, named: int, end: int) -> Sequence[Suspect]:
        start, ticks = max(case.onset, end - TICKS_A_DAY), np.array([end])
        z = self.comparison.measure(Spans(np.array([[start]]), ticks[None], ticks)).z[:, 0, 0]
        return self._blame(z, case.signal, named, start, end).suspects

    def _blame(self, z: Array, surest: int, named: int, first: int, end: int) -> Blame:
        """The slices lack some of what a rough signal needs, so a plain one is preferred."""
        signals = self.comparison.signals
        plain = int((z * [not one.is_rough for one in signals]).argmax())
        to_blame_by = signals[plain if signals[surest].is_rough and z[plain] > _SURE_ENOUGH_TO_BLAME else surest]
        return self.comparison.blame(to_blame_by, signals[named], first, end) if self._has_slices else Blame()

    def _rough(self, which: int, start: int, end: int) -> float:
        if start < end - TICKS_A_DAY:  # a figure of pairs, which needs no baseline
            own = self.comparison.stretch.between(start, end)
            return float(read([self.comparison.signals[which]], own, own).now[0])
        ticks = np.array([end])
        return float(self.comparison.measure(Spans(np.array([[start]]), ticks[None], ticks)).now[which, 0, 0])

    def _onset(self, which: int, first: int, opened: int, end: int) -> Micros:
        """The start from which the evidence is strongest. A span of days already starts there."""
        if first > end - TICKS_A_DAY:
            starts, ticks = np.arange(min(max(end - TICKS_A_DAY, self.since[end]), first), opened), np.array([end])
            z = self.comparison.measure(Spans(starts[:, None], ticks[None], ticks)).z[which, ::-1, 0]
            first = int(starts[::-1][z.argmax()])
        return (first - self.delay) * TICK

    def _exact(self, signal: Signal, spans: tuple[Span, ...]) -> float | None:
        if not (signal.is_rough and self.gauge) or self.comparison.rival:
            return None
        return self.gauge(self.subject.series, signal.metric, spans)


def _by_kind(suspects: Sequence[Suspect]) -> tuple[list[Suspect], list[Suspect], list[Suspect]]:
    """Slices or a change of their mix, types of box error, and segments."""
    errors, segments = ([one for one in suspects if key in one] for key in ("box_error", "where"))
    return [one for one in suspects if one not in errors and one not in segments], errors, segments
