"""A snapshot as JSON."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from streameval.core.batches import NOT_STORED
from streameval.core.findings import Finding
from streameval.core.metrics import Sample
from streameval.core.snapshot import ExampleQuery, ModelReport, Snapshot, WindowReport
from streameval.core.times import END, NEVER, iso
from streameval.store.formats import SLICE_PREFIX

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
        "has_labels": snapshot.config.has_labels,
        "has_examples": snapshot.config.examples > 0,
        "kinds_of_mistake": snapshot.kinds_of_mistake,
        "champion": snapshot.config.champion,
        "can_explain": snapshot.config.has_labels and bool(snapshot.config.slices or snapshot.config.features),
        "slice_fields": snapshot.config.slices,
        "scale": getattr(snapshot.config, "scale", None),
        "models": [
            {"window": window.name, "model": name, "pairs": one.pairs, "predictions": one.predictions}
            for window in snapshot.windows
            for name, one in window.models.items()
        ],
        "samples": [sample_json(sample) for sample in snapshot.samples()],
        "intervals": [interval for window in snapshot.windows for interval in _intervals_json(window)],
        "comparisons": [
            {"window": window.name} | comparison for window in snapshot.windows for comparison in window.comparisons
        ],
        "rejections": [note._asdict() for note in snapshot.rejections],
        "warnings": [notice.text for notice in snapshot.notices],
        "findings": findings_json(snapshot),
        "learning": list(snapshot.caveats),
        "smallest_drops": [one._asdict() for one in snapshot.smallest_drops],
    }
    if with_details:
        document |= {"details": details_json(snapshot), "features": parts_json(snapshot, "features")}
        document["examples"] = examples_json(snapshot, {})
    return document


def finding_json(finding: Finding) -> dict[str, Any]:
    names = {
        key: getattr(finding, key) for key in ("kind", "severity", "model", "metric", "slice_by", "slice", "feature")
    }
    moments = {"onset": finding.onset or finding.start, "start": finding.start, "end": finding.end}
    times = {key: None if time is None else iso(time) for key, time in moments.items()}
    figures: dict[str, Any] = {
        "before": finding.before,
        "now": finding.now,
        "latest": finding.latest,
        "summary": finding.summary,
        "suspects": finding.suspects,
    }
    return names | {"class": finding.class_name, "segment": finding.segment} | times | figures


def findings_json(snapshot: Snapshot) -> list[dict[str, Any]]:
    """The open ones, and the latest of the closed."""
    findings = snapshot.findings
    old = set([at for at, one in enumerate(findings) if one.end is not None][:-_MOST_CLOSED])
    return [finding_json(one) for at, one in enumerate(findings) if at not in old]


def stopped_json(monitor: str, cause: str) -> dict[str, Any]:
    """The same keys, for a monitor that has no figures."""
    lists = (
        "windows",
        "headline",
        "kinds_of_mistake",
        "slice_fields",
        "models",
        "samples",
        "intervals",
        "comparisons",
        "smallest_drops",
        "rejections",
        "warnings",
        "findings",
        "learning",
    )
    unknown = dict.fromkeys(("task", "time", "has_labels", "has_examples", "can_explain", "champion", "scale"))
    return {"monitor": monitor, "stopped": cause} | unknown | {key: [] for key in lists}


def details_json(snapshot: Snapshot, window: str | None = None, model: str | None = None) -> list[dict[str, Any]]:
    return [place | one.details() for place, one in _models(snapshot, window, model)]


def parts_json(
    snapshot: Snapshot, parts: Literal["slices", "features"], window: str | None = None, model: str | None = None
) -> list[dict[str, Any]]:
    return [place | part for place, one in _models(snapshot, window, model) for part in getattr(one, parts)()]


def examples_json(snapshot: Snapshot, query: Mapping[str, str], is_bounded: bool = False) -> list[dict[str, Any]]:
    """Those that have the query's model, kind and slice. There are at most `examples` for each model and kind."""
    slices = {query["slice_by"]: query["slice"]} if query.get("slice_by") and query.get("slice") else {}
    if not slices.keys() <= {*snapshot.config.slices}:
        return []
    models = [name for name, one in snapshot.longest_window.models.items() if one.pairs]
    table = snapshot.examples(
        ExampleQuery(models, query.get("model") or None, query.get("kind") or None, slices, is_bounded)
    )
    examples = []
    for row in table.to_pylist() if table else ():
        own = {key: value for key, value in row.items() if not key.startswith(("_", SLICE_PREFIX))}
        values = {field: row[SLICE_PREFIX + field] for field in snapshot.config.slices}
        values = {field: None if value == NOT_STORED else value for field, value in values.items()}
        examples.append(own | {"time": iso(row["time"]) if row["time"] < END else None, "slices": values})
    return examples


def _models(snapshot: Snapshot, window: str | None, model: str | None) -> Iterator[tuple[dict[str, Any], ModelReport]]:
    for report in snapshot.windows:
        for name, one in report.models.items():
            if window in (None, report.name) and model in (None, name):
                yield {"window": report.name, "model": name}, one


def _intervals_json(window: WindowReport) -> Iterator[dict[str, Any]]:
    """The 95% interval of every figure that can have a floor or a ceiling, including those with no gauge for it."""
    for model, report in window.models.items():
        for name, interval in report.intervals.items():
            yield {"name": name, "labels": {"model": model, "window": window.name}} | interval._asdict()
