"""From panes to samples. It knows nothing of how the panes were filled."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator

from streameval.core import metrics as m
from streameval.core.config import MonitorConfig
from streameval.core.metrics import Sample
from streameval.core.snapshot import WindowReport
from streameval.report.baseline import report_best_cases, report_change
from streameval.report.reference import Reference
from streameval.stats.profile import Profile
from streameval.stats.summary import PAIRS, PREDICTIONS, SeriesSummary, Summary
from streameval.tasks import AnyTask
from streameval.windows.panes import Panes
from streameval.windows.series import SeriesName
from streameval.windows.window import Window


class Reporter:
    def __init__(self, config: MonitorConfig, task: AnyTask, panes: Panes, reference: Reference | None) -> None:
        self._config, self._task, self._panes, self._reference = config, task, panes, reference
        self._longest = max((w for w in panes.windows if w.is_timed), key=lambda window: window.length, default=None)
        self._reports: dict[str, tuple[object, WindowReport]] = {}
        self._baselines: dict[str, tuple[Summary, dict[int, Profile]]] = {}

    def report(self, may_be_stale: Collection[str] = ()) -> list[WindowReport]:
        """A window is worked out again only if something that it depends on has changed."""
        self._panes.flush()
        names = self._panes.index.names()
        for window in self._panes.windows:
            if window.name in self._reports and window.name in may_be_stale:
                continue
            summary, trailing = window.summary(), self._trailing(window)
            inputs = (summary, trailing, names)
            if window.name not in self._reports or self._reports[window.name][0] != inputs:
                self._reports[window.name] = (inputs, self._report(window, summary, trailing, names))
        return [report for _, report in self._reports.values()]

    def _trailing(self, window: Window) -> Summary | None:
        if self._reference or not self._longest or window.length >= self._longest.length:
            return None
        return self._longest.before(window)

    def _baseline(self, window: Window, trailing: Summary | None, series: int, model: str) -> Profile | None:
        if trailing is None:
            return self._reference.of(model) if self._reference else None
        if window.name not in self._baselines or self._baselines[window.name][0] is not trailing:
            self._baselines[window.name] = (trailing, {})
        profiles = self._baselines[window.name][1]
        if series not in profiles:
            profiles[series] = self._task.profile(trailing.series(series))
        return profiles[series]

    def _report(
        self, window: Window, summary: Summary, trailing: Summary | None, names: dict[int, SeriesName]
    ) -> WindowReport:
        report = WindowReport(window.name, [], {}, {})
        for series, name in names.items():
            part = summary.series(series)
            labels = {"monitor": self._config.name, "model": name.model, "window": window.name}
            samples = itertools.chain([m.WINDOW_PAIRS(part.total(PAIRS))], self._task.report(part))
            if part.is_whole:
                report.models[name.model] = part
                profile = report.profiles[name.model] = self._task.profile(part)
                baseline = self._baseline(window, trailing, series, name.model)
                samples = itertools.chain(samples, self._report_model(part, profile, baseline))
            else:
                labels |= {"slice_by": name.slice_by, "slice": name.slice}
            report.samples.extend(self._exported(samples, labels, part.is_whole))
        return report

    def _report_model(self, part: SeriesSummary, profile: Profile, baseline: Profile | None) -> Iterator[Sample]:
        yield m.WINDOW_PREDICTIONS(part.total(PREDICTIONS))
        yield from report_best_cases(profile, self._config.alerts)
        if baseline:
            yield from report_change(profile, baseline)
            yield from self._task.report_estimates(part, baseline)

    def _exported(self, samples: Iterable[Sample], labels: dict[str, str], is_whole: bool) -> Iterator[Sample]:
        wanted = self._config.metrics
        for sample in samples:
            metric = sample.metric if is_whole else sample.metric.for_slices
            if metric is None or sample.value is None or not math.isfinite(sample.value):
                continue
            if wanted is None or metric.name in wanted:
                yield Sample(metric, labels | sample.labels if sample.labels else labels, sample.value)
