"""How large a monitor will be, from a sample."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streameval.core.batches import Labels, Pairs, Predictions
from streameval.core.config import MonitorConfig
from streameval.core.times import NEVER
from streameval.ledger import parquet
from streameval.ledger.tables import Codec, Recorded
from streameval.report.reporter import Moment, Reporter
from streameval.stats.summary import Summary
from streameval.store import formats
from streameval.store.files import MemoryFiles
from streameval.tasks import AnyTask
from streameval.timeline.features import FeatureIndex, WatchedFeatures
from streameval.timeline.parts import coarsened
from streameval.timeline.series import SeriesIndex
from streameval.timeline.summarising import Summariser
from streameval.timeline.tiers import HISTORY, Tiers
from streameval.timeline.timeline import Timeline
from streameval.timeline.view import FEATURES, counts_layer

_TURNS = 4
"""With more labels than one each, a small slice gets the figures that need both classes."""
_SUMS_A_WINDOW = 40
"""About how many merges of its blocks a window keeps in memory."""


class Size(NamedTuple):
    series: int
    samples: int
    window_bytes: int
    timeline_bytes: int


def size_when_full(config: MonitorConfig, task: AnyTask, predictions: list[Any], labels: list[Any]) -> Size:
    """As if every step held the sample. The labels are dealt out in turn, since they may be for other predictions."""
    made, index = Predictions.concatenate(predictions), SeriesIndex()
    times, ones = np.zeros(len(made)), np.ones(len(made), np.int8)
    batches: list[Predictions | Pairs] = [replace(made, time=times)]
    given = [batch.payload for batch in labels]
    given += [] if config.default_label is None else [pa.array([task.read_label(config.default_label)])]
    for turn in range(_TURNS if given else 0):
        payloads, weights = pa.concat_arrays(given), ones * 1.0 if config.has_weights else ones
        dealt = payloads.take(np.random.default_rng(turn).integers(len(payloads), size=len(made)))
        batches.append(Pairs(made.id, times, ones, weights, times, times, made.payload, dealt, made.model, made.slices))
    tiers = Tiers.of([window.micros for window in config.windows], HISTORY)
    timeline, summariser = Timeline(tiers, MemoryFiles(), formats.Timeline()), Summariser(config, task, index)
    step = Summary.merge([summariser.summarise(batch, timeline.grid).counts for batch in batches])
    index.touch(step)
    timeline.add(counts_layer(0), step)
    view, reporter = timeline.view(), Reporter(config, task, FeatureIndex(config, WatchedFeatures()), None)
    windows = reporter.report(Moment(NEVER, view.layer(counts_layer(0)), view.layer(FEATURES), [], {}, least=1))
    sizes = {
        length: (coarsened(step) if tiers.exact_for < age / 2 else step).nbytes for length, age in tiers.kept.items()
    }
    on_disk = sum(age / length * sizes[length] for length, age in tiers.kept.items())
    samples = sum(len(window.samples) for window in windows)
    return Size(len(index.latest), samples, _SUMS_A_WINDOW * len(windows) * step.nbytes, int(on_disk))


class RowBytes(NamedTuple):
    prediction: float
    label: float
    pair: float


def ledger_row_bytes(config: MonitorConfig, task: AnyTask, predictions: list[Any], labels: list[Any]) -> RowBytes:
    """Measured by writing the sample as the ledger would. Its labels are dealt out, as for `size_when_full`."""
    codec = Codec(task.layouts, config.stored_slices, config.has_weights)

    def each(batch: Recorded) -> float:
        sink = pa.BufferOutputStream()
        parquet.write(pa.table(codec.table(batch, 0)), sink)
        return int(sink.getvalue().size) / len(batch)

    made = Predictions.concatenate(predictions)
    if not labels:
        return RowBytes(each(made), 0, 0)
    given, ones = Labels.concatenate(labels), np.ones(len(made), np.int8)
    dealt = given.take(np.arange(len(made)) % len(given))
    times = (made.time, dealt.time)
    pairs = Pairs(made.id, dealt.time, ones, ones, *times, made.payload, dealt.payload, made.model, made.slices)
    return RowBytes(each(made), each(given), each(pairs))
