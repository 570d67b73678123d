"""A period beside its baseline, as the page's cards read it."""

from typing import Any

from streameval.core.snapshot import Baseline, Snapshot
from streameval.core.times import END, NEVER, Micros, iso
from streameval.export.as_json import details_json, monitor_json, parts_json


def period_json(snapshot: Snapshot, baseline: Baseline | None, start: Micros = NEVER) -> dict[str, Any]:
    """It holds no id."""
    document: dict[str, Any] = _figures_json(snapshot, start) | {"rejections": [], "baseline": None}
    document |= {"features": parts_json(snapshot, "features"), "slices": parts_json(snapshot, "slices")}
    if baseline:
        before = _figures_json(baseline.snapshot, baseline.start)
        kept = ("from", "time", "windows", "models", "samples", "intervals", "comparisons", "details")
        document["baseline"] = {key: before[key] for key in kept}
        earlier = {_name_of(one): one for one in parts_json(baseline.snapshot, "slices")}
        document["slices"] = [_beside(one, earlier.get(_name_of(one))) for one in document["slices"]]
    return document


def _figures_json(snapshot: Snapshot, start: Micros) -> dict[str, Any]:
    """Without the gauges of slices and the curves of classes, which would be most of it."""
    document = monitor_json(snapshot)
    return document | {
        "from": iso(start) if NEVER < start < END else None,
        "samples": [one for one in document["samples"] if "slice" not in one["labels"]],
        "details": [one | {"class_curves": {}} if "class_curves" in one else one for one in details_json(snapshot)],
    }


def _name_of(part: dict[str, Any]) -> tuple[str, str, str]:
    return part["model"], part["slice_by"], part["slice"]


def _beside(now: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
    if before is None:
        return now
    figures = [one | {"before": was["now"]} for one, was in zip(now["figures"], before["figures"], strict=True)]
    return now | {"pairs_before": before["pairs"], "figures": figures}
