"""A snapshot as JSON."""

from collections.abc import Iterable, Iterator
from typing import Any

from streameval.core import metrics as m
from streameval.core.findings import Finding, Point
from streameval.core.metrics import Sample
from streameval.core.snapshot import Snapshot, WindowReport
from streameval.core.times import END, NEVER, iso

_MOST_CLOSED = 100


def sample_json(sample: Sample) -> dict[str, Any]:
    labels = {name: value for name, value in sample.labels.items() if name != "monitor"}
    return {"name": sample.metric.name + sample.suffix, "labels": labels, "value": sample.value}


def monitor_json(snapshot: Snapshot, with_details: bool = False) -> dict[str, Any]:
    document = {
        "monitor": snapshot.monitor,
        "task": snapshot.config.task,
        "time": iso(snapshot.time) if NEVER < snapshot.time < END else None,
        "windows": [window.name for window in snapshot.windows],
        "headline": [{"name": sample.metric.name, "labels": sample.labels} for sample in snapshot.headline],
        "samples": [sample_json(sample) for sample in snapshot.samples()],
        "intervals": [interval for window in snapshot.windows for interval in _intervals_json(window)],
        "comparisons": [
            {"window": window.name} | comparison for window in snapshot.windows for comparison in window.comparisons
        ],
        "rejections": [note._asdict() for note in snapshot.rejections],
        "warnings": [notice.text for notice in snapshot.notices],
        "findings": findings_json(snapshot),
        "learning": list(snapshot.verdict.caveats),
    }
    return document | {"details": details_json(snapshot)} if with_details else document


def finding_json(finding: Finding) -> dict[str, Any]:
    names = {key: getattr(finding, key) for key in ("kind", "severity", "model", "metric", "slice_by", "slice")}
    times = {"start": iso(finding.start), "end": None if finding.end is None else iso(finding.end)}
    figures: dict[str, Any] = {"before": finding.before, "now": finding.now, "summary": finding.summary, "suspects": []}
    return names | {"feature": None} | times | figures


def findings_json(snapshot: Snapshot) -> list[dict[str, Any]]:
    """The open ones, and the latest of the closed."""
    findings = snapshot.verdict.findings
    recent = set([one for one in findings if one.end is not None][-_MOST_CLOSED:])
    return [finding_json(one) for one in findings if one.end is None or one in recent]


def history_json(points: Iterable[Point]) -> list[dict[str, Any]]:
    return [{"time": iso(point.time), "samples": [sample_json(one) for one in point.samples()]} for point in points]


def stopped_json(monitor: str, cause: str) -> dict[str, Any]:
    """The same keys, for a monitor that has no figures."""
    lists = (
        "windows",
        "headline",
        "samples",
        "intervals",
        "comparisons",
        "rejections",
        "warnings",
        "findings",
        "learning",
    )
    return {"monitor": monitor, "task": None, "time": None, "stopped": cause} | {key: [] for key in lists}


def details_json(snapshot: Snapshot, window: str | None = None, model: str | None = None) -> list[dict[str, Any]]:
    return [
        {"window": report.name, "model": name} | one.details()
        for report in snapshot.windows
        for name, one in report.models.items()
        if window in (None, report.name) and model in (None, name)
    ]


def concerns_json(snapshot: Snapshot) -> list[dict[str, Any]]:
    """The samples that the first release's rules would find past a limit. Programs may read them; nothing here does."""
    alerts, concerns = snapshot.config.alerts, []
    for window in snapshot.windows:
        for sample in window.samples:
            metric, is_floor = sample.metric, False
            if metric is m.BEST_CASE:
                is_floor = sample.labels["metric"] in alerts.floors
                limit = (alerts.floors if is_floor else alerts.ceilings)[sample.labels["metric"]]
            elif metric is m.MEAN_ABSOLUTE_ERROR_RISE:
                limit = alerts.least_drop * window.models[sample.labels["model"]].intervals["mean_absolute_error"].value
            elif metric is m.PREDICTION_PSI_LOWER:
                limit = alerts.max_psi
            elif metric in m.DROPS.values():
                limit = alerts.least_drop
            else:
                continue
            if sample.value is not None and (sample.value < limit if is_floor else sample.value > limit):
                concerns.append(sample_json(sample) | {"limit": limit})
    return concerns


def _intervals_json(window: WindowReport) -> Iterator[dict[str, Any]]:
    """The 95% interval of every figure that can have a floor or a ceiling, including those with no gauge for it."""
    for model, report in window.models.items():
        for name, interval in report.intervals.items():
            yield {"name": name, "labels": {"model": model, "window": window.name}} | interval._asdict()
