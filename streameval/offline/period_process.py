"""The process that answers one request of a route that asks the ledger. `export/period.py` starts it."""

import math
import os
import pickle
import resource
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from streameval.core import metrics as m
from streameval.core.config import Config
from streameval.core.errors import ConfigError, Failure
from streameval.core.snapshot import Baseline, Notice, Point
from streameval.core.times import NEVER
from streameval.export.as_json import examples_json, monitor_json
from streameval.export.history import history_json
from streameval.export.period import FAILED, MOST_BYTES, MOST_SECONDS, REFUSED, Question
from streameval.export.period_json import period_json
from streameval.offline.context import against, baseline_in, extent_of, history_in
from streameval.offline.explain import explain_ledger
from streameval.offline.past import Past
from streameval.offline.period import Answer, period_of_ledger, require_fields, why_empty
from streameval.stats.summary import PREDICTIONS, SeriesName
from streameval.timeline.view import Sums

_LEAST_PAIRS = 20
_MOST_STEPS = 2000
_MOST_READ_BYTES = 64 << 20
"""For the page's period, its baseline and its history, each. Past that they are sampled."""


def answer(question: Question) -> bytes:
    whole = Config(monitors=[question.config], state_dir=question.state_dir, spark=question.spark)
    past = Past(whole, question.config, question.config)
    require_fields(past.config, question.period, past.features)
    routes = {"period": _period, "history": _history, "explain": _explain}
    return msgspec.json.encode(routes[question.route](past, question))


def _period(past: Past, question: Question) -> dict[str, Any]:
    period, most_bytes = question.period, _MOST_READ_BYTES if question.has_baseline else math.inf
    found = period_of_ledger(past, period, most_bytes=most_bytes)
    if _is_private(question):
        found = _without_small_groups(found)
    elif reason := why_empty(found.snapshot, period):
        found = found._replace(
            snapshot=replace(found.snapshot, notices=[*found.snapshot.notices, Notice("empty", reason)])
        )
    if not question.has_baseline:
        return monitor_json(found.snapshot, with_details=True)
    snapshot, baseline = found.snapshot, None
    if summed := baseline_in(found.records, found, period, past.faults, most_bytes):
        before = _without_small_groups(summed[0]) if _is_private(question) else summed[0]
        snapshot = against(found, before)
        baseline = Baseline(before.snapshot, summed[1]) if before.snapshot.longest_window.models else None
    return period_json(snapshot, baseline, period.first) | {"examples": examples_json(snapshot, {}, is_bounded=True)}


def _history(past: Past, question: Question) -> dict[str, Any]:
    period, records, points, caveats = question.period, past.records_of(question.period), list[Point](), list[str]()
    if extent := extent_of(records):
        own = period._replace(first=max(period.first, extent[0]), last=min(period.last, extent[1]))
        if own.last - own.first > _MOST_STEPS * question.step:
            raise ConfigError(f"step: with `where`, history has at most {_MOST_STEPS} steps; give a longer one")
        points, caveats = history_in(past.config, records, own, question.step, _MOST_READ_BYTES)
    if _is_private(question):
        size = m.WINDOW_PAIRS if past.config.has_labels else m.WINDOW_PREDICTIONS
        points = [kept for point in points if (kept := _of_large_models(point, size)).samples]
        caveats.append(f"with `examples: 0`, no figure is shown of a step with under {_LEAST_PAIRS} pairs")
    return {"history": history_json(points), "warnings": caveats}


def _explain(past: Past, question: Question) -> dict[str, Any]:
    found = explain_ledger(past, question.period).as_json()
    if not question.config.examples:
        found["segments"] = [one for one in found["segments"] if one["pairs"] >= _LEAST_PAIRS]
    if _is_private(question) and found["pairs"] < _LEAST_PAIRS:
        text = f"with `examples: 0`, no figure is shown of a `where` with under {_LEAST_PAIRS} pairs"
        found |= {"pairs": None, "warnings": [text]}
    return found


def _is_private(question: Question) -> bool:
    return bool(question.period.conditions) and not question.config.examples


def _of_large_models(point: Point, size: m.Metric) -> Point:
    large = {one.labels["model"] for one in point.samples if one.metric is size and (one.value or 0) >= _LEAST_PAIRS}
    return point._replace(samples=[one for one in point.samples if one.labels["model"] in large])


def _without_small_groups(found: Answer) -> Answer:
    """A model or a slice within the conditions is one more condition, so each must be large enough by itself."""
    (engine, snapshot, _), window = found, found.snapshot.longest_window
    total = Sums().total(engine.timeline.view().layer(engine.state.counts.layer), [(NEVER, math.inf)])
    sizes = {
        name: total.named(name).pairs if snapshot.config.has_labels else total.named(name).total(PREDICTIONS)
        for name in total.names
    }
    shown = {name for name, size in sizes.items() if size >= _LEAST_PAIRS}

    def slices_of(model: str) -> list[dict[str, Any]]:
        every = window.models[model].slices()
        return [one for one in every if SeriesName(model, one["slice_by"], one["slice"]) in shown]

    models = {
        name: one._replace(slices=partial(slices_of, name))
        for name, one in window.models.items()
        if SeriesName(name) in shown
    }
    samples = [
        one
        for one in window.samples
        if SeriesName(one.labels["model"], one.labels.get("slice_by", ""), one.labels.get("slice", "")) in shown
    ]
    comparisons = [one for one in window.comparisons if one["model"] in models and one["against"] in models]
    notices = snapshot.notices
    if len(models) < len(window.models) or not models:  # the others may tell of the pairs that are held back
        notices = [one for one in notices if one.kind in ("reach", "end", "sample")]
    if len(samples) < len(window.samples) or not models:
        text = f"with `examples: 0`, no figure is shown of a `where`, model or slice with under {_LEAST_PAIRS} pairs"
        notices = [*notices, Notice("private", text)]
    windows = [replace(window, samples=samples, models=models, comparisons=comparisons)]
    return found._replace(snapshot=replace(snapshot, windows=windows, notices=notices))


def main() -> int:
    """The limit on memory leaves out the mapped files. That on time ends it even if the daemon has been killed."""
    os.nice(10)
    for kind, most in ((resource.RLIMIT_DATA, MOST_BYTES), (resource.RLIMIT_CPU, MOST_SECONDS)):
        soft, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (most if soft == resource.RLIM_INFINITY else min(most, soft), hard))
    try:
        sys.stdout.buffer.write(answer(pickle.load(sys.stdin.buffer)))
    except Failure as failure:
        print(failure)
        return REFUSED if isinstance(failure, ConfigError) else FAILED
    except MemoryError:
        print(f"the query needs over {MOST_BYTES >> 20} MB; narrow it, or use `streameval replay`")
        return FAILED
    return 0


if __name__ == "__main__":
    sys.exit(main())
