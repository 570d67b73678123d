"""A snapshot as JSON."""

from typing import Any

from streameval.metrics import Sample
from streameval.report.compare import compare_with_busiest
from streameval.report.snapshot import Snapshot
from streameval.times import END, NEVER, iso


def sample_json(sample: Sample) -> dict[str, Any]:
    labels = {name: value for name, value in sample.labels.items() if name != "monitor"}
    return {"name": sample.metric.name + sample.suffix, "labels": labels, "value": sample.value}


def monitor_json(snapshot: Snapshot, with_details: bool = False) -> dict[str, Any]:
    document = {
        "monitor": snapshot.monitor,
        "task": snapshot.task.config.task,
        "time": iso(snapshot.time) if NEVER < snapshot.time < END else None,
        "windows": [window.name for window in snapshot.windows],
        "headline": [{"name": sample.metric.name, "labels": sample.labels} for sample in snapshot.task.headline()],
        "samples": [sample_json(sample) for sample in snapshot.samples()],
        "comparisons": [
            {"window": window.name} | comparison
            for window in snapshot.windows
            for comparison in compare_with_busiest(window.profiles)
        ],
        "rejections": [note._asdict() for note in snapshot.rejections],
    }
    return document | {"details": details_json(snapshot)} if with_details else document


def details_json(snapshot: Snapshot, window: str | None = None, model: str | None = None) -> list[dict[str, Any]]:
    return [
        {"window": report.name, "model": name} | snapshot.details(report, name)
        for report in snapshot.windows
        for name in report.models
        if window in (None, report.name) and model in (None, name)
    ]
