"""From the timeline to each window's samples."""

import math
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streameval.core import metrics as m
from streameval.core.config import MonitorConfig
from streameval.core.metrics import Figures, Sample
from streameval.core.snapshot import Interval, ModelReport, WindowReport
from streameval.core.times import NEVER, Duration, Micros
from streameval.report.baseline import report_best_cases, report_change
from streameval.report.compare import compare_with_champion, shared_by
from streameval.report.features import describe_features, report_features
from streameval.report.notices import notices_of
from streameval.report.reference import Reference
from streameval.report.reportable import Reportable
from streameval.report.series import absent_figures, series_figures
from streameval.report.slices import describe_slices
from streameval.stats.evidence import limited_figures
from streameval.stats.profile import Profile
from streameval.stats.summary import PAIRS, PREDICTIONS, SeriesName, Summary
from streameval.timeline.baseline import Span, baseline_of
from streameval.timeline.features import FeatureIndex
from streameval.timeline.view import Layer, Sums


class Moment(NamedTuple):
    """All that a report is made from."""

    now: Micros
    counts: Layer
    features: Layer
    series: list[SeriesName]
    """Those that are reported even where a window lacks them."""
    faults: Mapping[str, Sequence[Span]]
    """For each model, the time that its baseline leaves out."""
    least: int
    """How many records it takes to show an absence. It is 1 once all have been read."""


class Reporter:
    def __init__(self, config: MonitorConfig, task: Reportable, features: FeatureIndex, reference: Reference | None):
        sums = _Summing(Sums(), Sums())
        self._windows = [_Window(config, task, features, reference, one, sums.sibling()) for one in config.windows]

    def report(self, moment: Moment, may_be_stale: Collection[str] = ()) -> list[WindowReport]:
        """The windows named may keep their last report."""
        return [one.last if one.last and one.name in may_be_stale else one.report(moment) for one in self._windows]

    def longest_profiles(self, moment: Moment) -> dict[str, Profile]:
        longest = max(self._windows, key=lambda window: window.length)
        totals = longest.totals.over(moment, [longest.span(moment.now)])
        return {name.model: longest.profile(totals, name.model) for name in totals.counts.names if not name.slice_by}


class _Totals(NamedTuple):
    counts: Summary
    features: Summary


class _Summing:
    def __init__(self, counts: Sums, features: Sums) -> None:
        self._counts, self._features = counts, features

    def sibling(self) -> "_Summing":
        return _Summing(self._counts.sibling(), self._features.sibling())

    def over(self, moment: Moment, spans: Sequence[Span]) -> _Totals:
        return _Totals(self._counts.total(moment.counts, spans), self._features.total(moment.features, spans))


class _Window:
    """It works a report out again only if the sums behind it have changed."""

    def __init__(
        self,
        config: MonitorConfig,
        task: Reportable,
        features: FeatureIndex,
        reference: Reference | None,
        length: Duration,
        totals: _Summing,
    ) -> None:
        self._config, self._task, self._features, self._reference = config, task, features, reference
        self.name, self.length = length.text, length.micros
        self.totals = totals
        self.last: WindowReport | None = None
        self._inputs: object = None
        self._baseline_sums: dict[tuple[Span, ...], _Summing] = {}
        self._baselines: dict[str, tuple[_Totals, Profile]] = {}
        self._slice_sums = Sums(lambda name: name.is_slice)
        self._reading_slices = threading.Lock()

    def span(self, now: Micros) -> Span:
        if math.isinf(self.length):
            return NEVER, math.inf
        return max(now - self.length, -1e18), math.inf

    def report(self, moment: Moment) -> WindowReport:
        totals, slices = self.totals.over(moment, [self.span(moment.now)]), self._config.slices
        names = sorted(one for one in {*moment.series, *totals.counts.names} if one.slice_by in ("", *slices))
        before = self._before(moment, [name.model for name in names if not name.slice_by])
        inputs = (totals, names, before, moment.least)
        if self.last is None or inputs != self._inputs:
            self.last, self._inputs = self._report(moment, totals, names, before), inputs
        # The slices' baselines are read when they are asked for, so they hold the latest view and no older one.
        models = {
            model: one._replace(slices=partial(self._slices, moment, totals.counts, names, model))
            for model, one in self.last.models.items()
        }
        self.last.models.update(models)
        return self.last

    def profile(self, totals: _Totals, model: str) -> Profile:
        own = totals.counts.named(SeriesName(model))
        profile = replace(self._task.profile(own), features=self._features.profiles(totals.features, model))
        if weight := own.total(PAIRS):
            profile.typical_weight = own.squared.total(PAIRS) / weight
        return profile

    def _baseline_spans(self, moment: Moment, model: str) -> tuple[Span, ...]:
        if math.isinf(self.length) or moment.now == NEVER:
            return ()
        since = self._config.alerts.baseline_time
        is_in_force = since is not None and since <= moment.now
        return baseline_of(
            moment.now - self.length, moment.faults.get(model, ()), since if is_in_force and since else NEVER
        )

    def _before(self, moment: Moment, models: list[str]) -> dict[str, _Totals]:
        """Models that have had the same faults share their sums."""
        if self._reference:
            return {}
        faults = {model: tuple(moment.faults.get(model, ())) for model in models}
        self._baseline_sums = {
            own: self._baseline_sums.get(own) or _Summing(Sums(lambda name: not name.slice_by), Sums())
            for own in faults.values()
        }
        one_with = {own: model for model, own in faults.items()}
        totals = {
            own: self._baseline_sums[own].over(moment, self._baseline_spans(moment, one))
            for own, one in one_with.items()
        }
        return {model: totals[own] for model, own in faults.items()}

    def _baseline(self, model: str, before: dict[str, _Totals]) -> Profile | None:
        if self._reference:
            return self._reference.of(model)
        if SeriesName(model) not in before[model].counts.rows:
            return None
        if model not in self._baselines or self._baselines[model][0] != before[model]:
            self._baselines[model] = before[model], self.profile(before[model], model)
        return self._baselines[model][1]

    def _slices(self, moment: Moment, now: Summary, names: list[SeriesName], model: str) -> list[dict[str, Any]]:
        with self._reading_slices:
            before = self._slice_sums.total(moment.counts, self._baseline_spans(moment, model))
        return describe_slices(self._task, now, before, [one for one in names if one.slice_by and one.model == model])

    def _report(
        self, moment: Moment, totals: _Totals, names: list[SeriesName], before: dict[str, _Totals]
    ) -> WindowReport:
        counts, place = totals.counts, {"monitor": self._config.name, "window": self.name}
        # Rows must rise, so the series that the window lacks come last.
        ordered = sorted(names, key=lambda name: counts.rows.get(name, len(counts)))
        rows = np.array([counts.rows.get(name, len(counts) + at) for at, name in enumerate(ordered)], np.int64)
        figures, notices = series_figures(self._task, counts, rows, self._config.has_weights)
        samples, profiles, models = self._of_every_series(figures, ordered), {}, {}
        self._baselines = {model: one for model, one in self._baselines.items() if model in before}
        for model in (name.model for name in names if not name.slice_by):
            try:
                profiles[model] = self.profile(totals, model)
                models[model], own = self._of_model(counts, model, profiles[model], self._baseline(model, before))
                samples += self._exported(own, place | {"model": model})
                if self.length == max(window.micros for window in self._config.windows):
                    notices += notices_of(self._task, counts.named(SeriesName(model)), moment.least)
            except Exception as error:
                notices.append(absent_figures(error))
        comparisons = compare_with_champion(
            profiles, self._config.champion, partial(shared_by, counts, self._task.duelled)
        )
        return WindowReport(self.name, samples, models, comparisons, notices)

    def _of_model(
        self, counts: Summary, model: str, profile: Profile, baseline: Profile | None
    ) -> tuple[ModelReport, list[Sample]]:
        own, features = counts.named(SeriesName(model)), (profile.features, baseline.features if baseline else {})
        samples = [*self._task.report(own, baseline), *report_features(*features)]
        samples += [m.WINDOW_PREDICTIONS(own.total(PREDICTIONS))]
        samples += report_best_cases(limited_figures(self._task, own, profile, self._config.alerts_of(model).limits))
        samples += report_change(profile, baseline) if baseline else ()
        details, described = partial(self._task.details, own), partial(describe_features, *features)
        return ModelReport(profile.pairs, profile.predictions, _intervals(profile), details, list, described), samples

    def _of_every_series(self, figures: list[Figures], names: list[SeriesName]) -> list[Sample]:
        wanted, samples, labels = self._config.metrics, [], []
        for name in names:
            labels.append({"monitor": self._config.name, "model": name.model, "window": self.name})
            labels[-1] |= {"slice_by": name.slice_by, "slice": name.slice} if name.slice_by else {}
        is_slice = np.array([bool(name.slice_by) for name in names], bool)
        for metric, own, values in figures:
            for twin, is_its in ((metric, ~is_slice), (metric.for_slices, is_slice)):
                if twin and (wanted is None or twin.name in wanted):
                    places = np.flatnonzero(is_its & np.isfinite(values))
                    found = zip(places.tolist(), values[places].tolist(), strict=True)
                    samples += [Sample(twin, labels[at] | own if own else labels[at], value) for at, value in found]
        return samples

    def _exported(self, samples: Iterable[Sample], labels: dict[str, str]) -> Iterator[Sample]:
        wanted = self._config.metrics
        for metric, own, value, _ in samples:
            if value is not None and math.isfinite(value) and (wanted is None or metric.name in wanted):
                yield Sample(metric, labels | own if own else labels, value)


def _intervals(profile: Profile) -> dict[str, Interval]:
    figures = profile.shares | profile.errors
    return {name: Interval(*map(float, (figure.value, *figure.interval()))) for name, figure in figures.items()}
