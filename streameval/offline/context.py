"""What a period is seen against: its baseline, and its history. Both are summed from a ledger, for any conditions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.compute as pc
from msgspec import structs

from streameval.core import metrics as m
from streameval.core.columns import as_mask
from streameval.core.config import MonitorConfig
from streameval.core.metrics import Sample
from streameval.core.snapshot import Notice, Point, Snapshot
from streameval.core.times import END, NEVER, Duration, Micros, spell
from streameval.engine.engine import Engine
from streameval.engine.summing import Frame, Summing, within
from streameval.ledger.conditions import MODEL
from streameval.ledger.period import OpenRecords, Period
from streameval.ledger.sampling import Stretches
from streameval.ledger.tables import PAIRS, PREDICTIONS, micros_of
from streameval.offline.period import Answer, Rows, countable, summed
from streameval.report.baseline import report_change
from streameval.report.features import describe_features
from streameval.report.series import series_figures
from streameval.stats import summary
from streameval.store.store import Store
from streameval.tasks import make_task
from streameval.timeline.baseline import Span, baseline_of
from streameval.timeline.features import FeatureIndex
from streameval.timeline.tiers import Grid

Faults = Mapping[str, Sequence[Span]]

_MOST_UNMERGED = 8


def baseline_spans(found: Answer, period: Period, faults: Faults) -> dict[str, list[Span]]:
    """For each of the period's models, oldest first."""
    since = found.snapshot.config.alerts.baseline_time
    since = since if since is not None and since <= min(period.last, found.snapshot.time) else NEVER
    models = found.snapshot.longest_window.models if period.first > NEVER else {}
    return {model: sorted(baseline_of(period.first, faults.get(model, ()), since)) for model in models}


def baseline_in(
    records: OpenRecords, found: Answer, period: Period, faults: Faults, most_bytes: float
) -> tuple[Answer, Micros] | None:
    """The same conditions before the period, and the time of the first such record. None if there is none."""
    config, spans = found.engine.config, baseline_spans(found, period, faults)
    stretches, times = Stretches.of(records, _united(list(spans.values())), most_bytes), list[Micros]()

    def rows() -> Rows:
        for table, some in stretches.rows(period.conditions, config.slices):
            time, is_kept = micros_of(some["time"]), np.zeros(len(some), bool)
            for model, own in spans.items():
                is_kept |= as_mask(pc.equal(some[MODEL], model)) & within(time, own)
            if is_kept.any():
                times.extend((float(time[is_kept].min()), float(time[is_kept].max())))
                yield table, some if is_kept.all() else some.filter(is_kept)

    engine = summed(config, rows(), {name: {*own.codes} for name, own in found.engine.state.series.fields.items()})
    if not times:
        return None
    notices = [Notice("sample", text) for text in stretches.caveats("the baseline")]
    snapshot = replace(engine.report(has_read_all=True), time=max(times), stream_samples=[], notices=notices)
    return Answer(engine, snapshot, records), min(times)


def against(found: Answer, before: Answer) -> Snapshot:
    """With the drift of its predictions and features from that baseline. A `reference` has given those already."""
    snapshot, window = found.snapshot, found.snapshot.longest_window
    snapshot = replace(snapshot, notices=[*snapshot.notices, *before.snapshot.notices])
    if snapshot.config.reference:
        return snapshot
    now, earlier = (one.engine.reporting.profiles(one.engine.timeline) for one in (found, before))
    models, samples = dict(window.models), list(window.samples)
    for model in sorted(models.keys() & before.snapshot.longest_window.models.keys() & now.keys() & earlier.keys()):
        features = partial(describe_features, now[model].features, earlier[model].features)
        models[model] = models[model]._replace(features=features)
        labels = {"model": model, "window": window.name}
        samples += [one._replace(labels=labels | one.labels) for one in report_change(now[model], earlier[model])]
    return replace(snapshot, windows=[replace(window, models=models, samples=samples)])


def extent_of(records: OpenRecords) -> Span | None:
    """Of the predictions and pairs that have a time, or a little more."""
    opened, tables = records(NEVER, END), (PREDICTIONS, PAIRS)
    ends = [end for one in opened.files if one.table in tables for end in (one.first, one.last)]
    for times in (micros_of(rows["time"]) for table in tables for rows in opened.unwritten(table) if rows):
        ends += (float(times.min()), float(times.max()))
    return (min(ends), max(end for end in ends if end < END)) if ends else None


def history_in(
    config: MonitorConfig, records: OpenRecords, period: Period, step: Micros, most_bytes: float
) -> tuple[list[Point], list[str]]:
    """Each model's counts and headline figures in every step that the period touches, and any caveat."""
    start, stop = period.first // step * step, (period.last // step + 1) * step
    stretches = Stretches.of(records, [(start, stop)], most_bytes)
    compared = list(make_task(config).compared_slices)
    plain = structs.replace(config, windows=[Duration("all")], slices=compared, features=[], reference=None)
    engine = Engine(plain, Store())
    summing = Summing(plain, engine.task, engine.state.series, FeatureIndex(plain, engine.state.features))
    frame, parts = Frame(Grid(np.array([step]), np.array([start])), None, [(NEVER, math.inf)], None, None), []
    for batch in filter(None, countable(engine, stretches.rows(period.conditions, config.slices))):
        parts.append(summing.of(batch, frame).counts)
        if len(parts) > _MOST_UNMERGED:
            parts = [summary.Summary.merge(parts)]
    by_time = defaultdict(list)
    for time, sample in _samples_of(engine, summary.Summary.merge(parts), spell(step)):
        by_time[time].append(sample)
    return [Point(time, by_time[time]) for time in sorted(by_time)], stretches.caveats("the history")


def _samples_of(engine: Engine, steps: summary.Summary, window: str) -> Iterator[tuple[Micros, Sample]]:
    figures = series_figures(engine.task, steps, np.arange(len(steps)), engine.config.has_weights)[0]
    for row, (place, (_, stop)) in enumerate(zip(steps.name_of.tolist(), steps.spans.tolist(), strict=True)):
        if not (name := steps.names[place]).slice_by:
            pairs, *others = m.samples_at(figures, row)
            predictions = m.WINDOW_PREDICTIONS(steps.series(row).total(summary.PREDICTIONS))
            for one in (pairs, predictions, *m.picked(others, engine.task.headline)):
                yield stop, one._replace(labels={"model": name.model, "window": window} | one.labels)


def _united(spans_of_each: list[list[Span]]) -> list[Span]:
    united: list[Span] = []
    for start, stop in sorted(span for spans in spans_of_each for span in spans):
        if united and start <= united[-1][1]:
            start, stop = united[-1][0], max(stop, united.pop()[1])
        united.append((start, stop))
    return united
