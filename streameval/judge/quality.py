"""Judging one model over a run of ticks: against a rival, against its own past, and part by part."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig
from streameval.core.findings import Kind, SmallestDrop
from streameval.core.times import TICK
from streameval.judge import wording
from streameval.judge.ages import age_series, ages_of, settling_age
from streameval.judge.book import FEATURES, PREDICTIONS, QUALITY, RIVAL, subject_of
from streameval.judge.comparisons import AgainstPast, AgainstRival, Evidence, Spans, measure_together
from streameval.judge.learning import GROSS_BAR, LEAST_BAR, LEAST_DAYS, bars_of, known_peaks, learnt_days, note_peaks
from streameval.judge.past import HORIZONS, TICKS_A_DAY, TICKS_AN_HOUR, DaysOff, Past, Stretch, Usual
from streameval.judge.shifts import LEAST_SHIFT, LEAST_SHIFT_WHILE_LEARNING
from streameval.judge.signals import DRIFT, FALSE_POSITIVE_RATE, OF_CLASSES, OF_FEATURES, Signal
from streameval.judge.silences import LabelSilences
from streameval.judge.stating import Gauge
from streameval.judge.stragglers import RivalStragglers, Stragglers
from streameval.judge.watch import Watch, follow
from streameval.stats import tally
from streameval.stats.summary import AGE, CALIBRATION, CLASS, SeriesName

_CAUTION = {"high": 3.0, "normal": 4.0, "low": 6.0}
_BARS_OF_DAYS = {"high": 4.0, "normal": 4.5, "low": 5.5}
_LEAST_OF_A_PART, _LEAST_FEATURE_SHARE, _LEAST_MISCALIBRATION = 0.05, 0.1, 0.15
_KINDS: dict[str, Kind] = {"": "drop", AGE: "drop", CLASS: "class_drop", CALIBRATION: "miscalibrated"}
_TIMES_ITS_PEAKS = 2
_FEW_PARTS = 20
_DAYS_AS_HEIR = 7
_TICKS_AT_ONCE = 32
"""Series are measured together until their ticks add up to this, since a few ticks cost little but numpy's calls."""


class Standards(NamedTuple):
    config: MonitorConfig
    signals: Sequence[Signal]
    overall_signals: Sequence[Signal]
    """Those on which two models can be compared, even if they trade precision for recall differently."""
    calibration_signals: Sequence[Signal]
    reference_of: Callable[[str], Array | None]
    silences: LabelSilences


class ModelJudge:
    """It opens and closes the model's findings in the book, and notes today's peaks in the pasts."""

    def __init__(self, standards: Standards, evidence: Evidence, model: str, gauge: Gauge | None = None) -> None:
        self._standards, self._evidence, self._model, self._gauge = standards, evidence, SeriesName(model), gauge
        self._alerts, self._wait = standards.config.alerts_of(model), settling_age(standards.config)
        self._stretches: dict[SeriesName, Stretch] = {}
        self._of_model: dict[tuple[str, bool], AgainstPast] = {}
        self._part_count = 0

    def judge(self, parts: list[SeriesName]) -> Callable[[], SmallestDrop | None]:
        """`parts` are its slices, classes, features and calibration. Gives a way to ask what its stream can show."""
        book, by_age = self._evidence.book, self._by_age(self._model.model)
        left_to_rival = self._follow_rival(by_age)
        watches = [self._watch(series, QUALITY) for series in by_age if self._is_due(series)]
        for watch in watches:
            watch.may_open &= ~left_to_rival(watch)
            watch.since = np.maximum(watch.since, self._end_of_rivalry(watch))
        if (case := book.open_case(subject_of(QUALITY, self._model))) and case.lead not in map(self._lead, by_age):
            book.close(case.subject, int(self._evidence.ends[0]) * TICK)
        self._follow_and_learn(watches)
        self._follow_apart([self._watch(self._model, PREDICTIONS)])
        self._part_count, parts = self._count_parts(), [one for one in parts if self._is_due(one)]
        at_once = max(_TICKS_AT_ONCE // len(self._evidence.ends), 1)
        for first in range(0, len(parts), at_once):
            self._stretches.clear()
            self._follow_apart([watch for part in parts[first : first + at_once] for watch in self._watches_of(part)])
        return lambda: next(filter(None, map(self._smallest_drop, watches)), None)

    def _count_parts(self) -> int:
        """Those with records the day before yesterday, which are the same however much of today is judged at once."""
        model, day, pasts = self._model.model, self._evidence.today - 2, self._evidence.pasts
        return sum(one.model == model and one.slice_by not in ("", AGE) and day in pasts[one].days for one in pasts)

    def _by_age(self, model: str) -> list[SeriesName]:
        """The series of its pairs, the settled ones first."""
        series = [SeriesName(model), *(age_series(model, age) for age in reversed(ages_of(self._standards.config)))]
        return [one for one in series if one in self._evidence.pasts]

    def _lead(self, series: SeriesName) -> int:
        return self._wait - int(series.slice) if series.slice_by == AGE else 0

    def _ends(self, series: SeriesName) -> Array:
        """A slice or a class with less than a record a tick gains nothing from being judged at each."""
        past, ends = self._evidence.pasts[series], self._evidence.ends
        last_day = past.days.get(self._evidence.today - 2)
        is_thin = (
            past.parts_of_a_day == 1
            and last_day is not None
            and last_day[0, : tally.PREDICTIONS + 1].max() < TICKS_A_DAY
        )
        return ends[ends % TICKS_AN_HOUR == 0] if past.is_hourly or is_thin else ends

    def _is_due(self, series: SeriesName) -> bool:
        return len(self._ends(series)) > 0

    def _watches_of(self, part: SeriesName) -> Iterator[Watch]:
        watches = (QUALITY, PREDICTIONS) if part.is_slice else (FEATURES if part.is_feature else QUALITY,)
        return (self._watch(part, watch) for watch in watches)

    def _watch(self, series: SeriesName, watch: str) -> Watch:
        evidence, is_whole = self._evidence, series.slice_by in ("", AGE)
        lead, is_quality = self._lead(series), watch == QUALITY
        comparison = self._comparison(series, watch, series.slice_by == CLASS)
        known = known_peaks(evidence.book, evidence.pasts[series], comparison.subject, evidence.today, lead)
        signals, bar_of_days = comparison.signals, _BARS_OF_DAYS[self._alerts.sensitivity] + (not is_whole) / 2
        least = np.full(len(signals), self._least(series, watch))
        # A mean of many vectors is so sure that any other mix of records, such as a weekend's, stands out.
        is_first_day_off = (
            (is_quality or series.dimensions > 0) and comparison.usual is not None and not comparison.usual.knows_today
        )
        if has_learnt := len(known) >= LEAST_DAYS and not is_first_day_off:
            # Parts are many, and neither drift nor miscalibration is proof of harm.
            is_no_proof = watch == PREDICTIONS or series.slice_by == CALIBRATION
            # Vectors are few, and days differ in them smoothly, with no storms.
            caution = _CAUTION[self._alerts.sensitivity] + (-1 if series.dimensions else not is_whole)
            bars = bars_of([*known.values()], caution + 3 * is_no_proof)
            if watch == FEATURES:  # what is gross must not hide behind the doubt of having few days
                bars = np.minimum(bars, np.maximum(GROSS_BAR, _TIMES_ITS_PEAKS * np.max([*known.values()], axis=0)))
        else:
            bars = np.full((len(signals), len(HORIZONS)), GROSS_BAR)
            if series.dimensions and comparison.usual and _knows_all_hours(comparison.usual, evidence.pasts[series]):
                least = np.maximum(least, LEAST_SHIFT_WHILE_LEARNING)
            elif comparison.reference is None:
                least = np.maximum(least, [signal.gross for signal in signals])
        # More questions need a higher bar, to be answered wrongly no more often.
        more = 2 * math.log(max(self._part_count / _FEW_PARTS, 1))
        kind = _KINDS.get(series.slice_by, "slice_drop") if is_quality else "prediction_drift"
        made = Watch(
            comparison.subject,
            "feature_broken" if watch == FEATURES else kind,
            comparison,
            self._ends(series),
            np.sqrt(bars**2 + more),
            least,
            has_learnt=has_learnt,
        )
        if series.slice_by == CALIBRATION:  # any burst of labels sways it
            made.shortest = TICKS_AN_HOUR * (8 if comparison.has_sharp_habits else 2)
        return self._of_pairs(made, lead, math.sqrt(bar_of_days**2 + more)) if is_quality else made

    def _of_pairs(self, watch: Watch, lead: int, bar_of_days: float) -> Watch:
        watch.bar_of_days, watch.lead, watch.delay, watch.gauge = bar_of_days, lead, self._wait - lead, self._gauge
        if self._wait:
            watch.since, watch.has_labels = self._standards.silences.trust(watch.ends, watch.delay)
        else:  # with a default label, pairs are compared at the same age
            watch.stragglers = self._stragglers(watch)
        return watch

    def _stragglers(self, watch: Watch) -> Stragglers | RivalStragglers:
        comparison, wait = watch.comparison, self._standards.config.label_wait.micros
        counts_negatives = any(one.metric == FALSE_POSITIVE_RATE.metric for one in self._standards.signals)
        if isinstance(comparison, AgainstRival):
            return RivalStragglers(comparison.stretch, comparison.theirs, wait, counts_negatives)
        whole = self._comparison(self._model, QUALITY, False)
        born, minds_rises = whole.stretch.past.first_tick, watch.kind == "miscalibrated"
        return Stragglers(whole.stretch, whole.baseline_of, wait, counts_negatives, born, minds_rises)

    def _comparison(self, series: SeriesName, watch: str, is_for_classes: bool) -> AgainstPast:
        evidence, standards, past, lead = (
            self._evidence,
            self._standards,
            self._evidence.pasts[series],
            self._lead(series),
        )
        if series == self._model and (known := self._of_model.get((watch, is_for_classes))):
            return known
        of_quality = standards.calibration_signals if series.slice_by == CALIBRATION else standards.signals
        signals = {QUALITY: OF_CLASSES if is_for_classes else of_quality, PREDICTIONS: [DRIFT], FEATURES: OF_FEATURES}
        subject = subject_of(watch, self._model if series.slice_by == AGE else series)
        learnt = learnt_days(evidence.book, past, subject, evidence.today, lead)
        if series.dimensions and evidence.shift_of:
            signals[FEATURES] = [evidence.shift_of(series, learnt, evidence.today)]
        days_off = DaysOff(standards.config.calendar, self._wait - lead if watch == QUALITY else 0)
        usual = Usual(past, learnt, evidence.today, days_off) if learnt else None
        stretch = self._stretches[series] = self._stretches.get(series) or evidence.stretch(series)
        reference = None if series.slice_by else standards.reference_of(series.model)
        is_compared = series.is_slice or series.slice_by == CLASS
        of_model = self._comparison(self._model, watch, is_for_classes) if is_compared else None
        comparison = AgainstPast(evidence, subject, signals[watch], stretch, usual, reference, of_model)
        if series == self._model:
            self._of_model[watch, is_for_classes] = comparison
        return comparison

    def _follow_apart(self, watches: list[Watch]) -> None:
        """Each is of a subject of its own."""
        book = self._evidence.book
        alike: defaultdict[object, list[Watch]] = defaultdict(list)
        for watch in watches:
            if _has_records(watch) or book.open_case(watch.subject):
                series = watch.subject.series  # each vector has a signal of its own
                alike[watch.kind, len(watch.ends), series.dimensions and series].append(watch)
        for own in alike.values():
            comparisons = [one.comparison for one in own if isinstance(one.comparison, AgainstPast)]
            for watch, readings in zip(
                own, measure_together(comparisons, [one.spans(book) for one in own]), strict=True
            ):
                watch.measured = readings
                self._follow_and_learn([watch])

    def _follow_and_learn(self, watches: list[Watch]) -> None:
        evidence = self._evidence
        watches = [one for one in watches if one.measured or _has_records(one) or evidence.book.open_case(one.subject)]
        if watches:
            follow(evidence.book, watches)
        for watch in watches:
            comparison = watch.comparison
            if isinstance(comparison, AgainstPast) and comparison.usual and comparison.usual.is_sound:
                starts, z = (np.concatenate(own, axis=-1) for own in zip(*watch.judged, strict=True))
                # A reference may be better than the model has ever been. That gap is no habit, and must not be learnt.
                if comparison.reference is not None:
                    z = comparison.overall(Spans(starts, watch.ends[None], watch.ends)).z
                peaks = comparison.stretch.past.peaks.setdefault(watch.subject.watch, {})
                note_peaks(peaks, evidence.today, z, np.inf if (watch.bars >= GROSS_BAR).all() else 2 * watch.bars)

    def _follow_rival(self, by_age: list[SeriesName]) -> Callable[[Watch], Array]:
        """Gives the ticks at which this comparison stands in for a watch of the past, so that one fault pages once."""
        evidence, champion, model = self._evidence, self._standards.config.champion, self._model.model
        book, past, subject = evidence.book, evidence.pasts[self._model], subject_of(RIVAL, self._model)
        is_new = past.heir_of is not None and evidence.today < past.first_tick // TICKS_A_DAY + _DAYS_AS_HEIR
        rival = champion or (past.heir_of if is_new or book.open_case(subject) else None) or model
        shared = [one for one in by_age if rival != model and one._replace(model=rival) in evidence.pasts]
        if (case := book.open_case(subject)) and case.lead not in map(self._lead, shared):
            book.close(subject, int(evidence.ends[0]) * TICK)
        signals, least = self._standards.overall_signals, self._alerts.least_drop
        bars, is_beside_rival = np.full((len(signals), len(HORIZONS)), LEAST_BAR), {}
        watches = []
        for series in filter(self._is_due, shared):
            comparison, ends = AgainstRival(evidence, series, rival, signals, least), self._ends(series)
            watch = Watch(
                subject,
                "challenger_worse" if champion else "drop",
                comparison,
                ends,
                bars,
                np.full(len(signals), least),
            )
            watches.append(self._of_pairs(watch, self._lead(series), LEAST_BAR))
            is_beside_rival[watch.lead] = comparison.is_rival_busy(ends) & is_new
            watch.may_open &= is_beside_rival[watch.lead] | bool(champion)
        if watches:
            follow(book, watches)

        def stands_in(watch: Watch) -> Array:
            is_open = [one.is_open_at(watch.ends) for one in book.cases_of(subject)]
            either: Array = np.any([is_beside_rival.get(watch.lead, np.zeros(len(watch.ends), bool)), *is_open], axis=0)
            return either

        return stands_in

    def _end_of_rivalry(self, watch: Watch) -> Array:
        """For each tick, when the last finding against a rival closed. Its fault must not page again."""
        ends = np.zeros(len(watch.ends), np.int64)
        for case in self._evidence.book.cases_of(subject_of(RIVAL, self._model)):
            if case.finding.end is not None:
                closed_at = int(case.finding.end // TICK)
                ends[watch.ends >= closed_at] = closed_at + case.lead - watch.lead
        return ends

    def _least(self, series: SeriesName, watch: str) -> float:
        if series.dimensions:
            return LEAST_SHIFT
        if watch != QUALITY:
            return _LEAST_FEATURE_SHARE if watch == FEATURES else self._alerts.max_psi
        if series.slice_by == CALIBRATION:
            return _LEAST_MISCALIBRATION
        return (
            self._alerts.least_drop if series.slice_by in ("", AGE) else max(self._alerts.least_drop, _LEAST_OF_A_PART)
        )

    def _smallest_drop(self, watch: Watch) -> SmallestDrop | None:
        """One that is a standard error over the bar, and so is found five times in six."""
        comparison, overall = watch.comparison, [one.metric for one in self._standards.overall_signals]
        if not (isinstance(comparison, AgainstPast) and comparison.like_days and watch.bar_of_days):
            return None
        doubts = np.array(comparison.like_days.doubts(7))
        known = np.flatnonzero(np.isfinite(doubts[0])).tolist()
        if not known or (watch.least > self._alerts.least_drop).any():
            return None
        at = min(known, key=lambda at: comparison.signals[at].metric not in overall)
        day, week = np.maximum(
            doubts[:, at] * (watch.bars[at, -1] + 1, watch.bar_of_days + 1), watch.least[at]
        ).tolist()
        metric, week = comparison.signals[at].metric, min(day, week)
        return SmallestDrop(self._model.model, metric, day, week, wording.smallest_drop(self._model, metric, day, week))


def _knows_all_hours(usual: Usual, past: Past) -> bool:
    """The first day may have begun late."""
    return usual.days != [past.first_tick // TICKS_A_DAY] or past.first_tick % TICKS_A_DAY < TICKS_AN_HOUR


def _has_records(watch: Watch) -> bool:
    return any(watch.comparison.stretch.sums[:, one.columns].any() for one in watch.comparison.signals)
