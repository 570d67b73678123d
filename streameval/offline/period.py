"""The figures of a period, summed from a ledger."""

import logging
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from msgspec import structs

from streameval.core.batches import Labels, Pairs, Predictions, Revisions
from streameval.core.config import MonitorConfig
from streameval.core.paths import FeaturePath
from streameval.core.snapshot import Notice, Snapshot
from streameval.core.times import NEVER, Duration
from streameval.engine.engine import Engine
from streameval.engine.examples import every_mistake, newest_mistakes
from streameval.export.mistakes import write_mistakes
from streameval.ledger.conditions import require_known_fields
from streameval.ledger.period import OpenRecords, Period
from streameval.ledger.sampling import Stretches
from streameval.ledger.tables import Codec
from streameval.offline.past import Past, as_predictions
from streameval.store.store import Store

log = logging.getLogger(__name__)

Rows = Iterable[tuple[str, pa.RecordBatch]]

MOST_BYTES_KEPT_EXACTLY = 1 << 30
"""Of files. With more, a detector's replay makes do with histograms, whose memory is bounded."""


class Answer(NamedTuple):
    engine: Engine
    """It holds the sums."""
    snapshot: Snapshot
    records: OpenRecords
    """What they were summed from."""


def period_of_ledger(past: Past, period: Period, mistakes: Path | None = None, most_bytes: float = math.inf) -> Answer:
    require_fields(past.config, period, past.features)
    found = period_of(past.config, past.records_of(period), period, mistakes, most_bytes)
    notices = [*past.notices(period), *found.snapshot.notices]
    return found._replace(snapshot=replace(found.snapshot, time=min(period.last, past.last_time), notices=notices))


def require_fields(config: MonitorConfig, period: Period, stored_features: Collection[str]) -> None:
    named = [text for text in config.features if not FeaturePath(text).is_group]
    require_known_fields(period.conditions, [*config.slices, *named, *stored_features])


def period_of(
    config: MonitorConfig, records: OpenRecords, period: Period, mistakes: Path | None, most_bytes: float = math.inf
) -> Answer:
    """As the window `all`. The streams' counters are left out, since they are not kept by time.

    A period whose files are over `most_bytes` is sampled, and a notice says so.
    """
    config = structs.replace(config, windows=[Duration("all")])
    spans = [(period.first, period.last + 1)]
    stretches = Stretches.of(records, spans, most_bytes)
    if most_bytes == math.inf and Stretches.of(records, spans, MOST_BYTES_KEPT_EXACTLY).share == 1:
        config = config.exactly()
    engine = summed(config, stretches.rows(period.conditions, config.slices), {})
    if busiest := engine.state.series.busiest(config):  # only now is it known which they are
        engine = summed(config, stretches.rows(period.conditions, config.slices), busiest)
    if mistakes:
        save_mistakes(mistakes, config, records, period)
    examples = partial(newest_mistakes, config, records, period)
    snapshot = engine.report(has_read_all=True)
    notices = [Notice("sample", text) for text in stretches.caveats("every figure and count")]
    notices += notices_of_the_wait(config, period)
    # Those that meet a condition may well all lack a field that others have.
    notices += [one for one in snapshot.notices if not (period.conditions and one.kind.startswith("slice "))]
    return Answer(engine, replace(snapshot, stream_samples=[], examples=examples, notices=notices), records)


def notices_of_the_wait(config: MonitorConfig, period: Period) -> Iterator[Notice]:
    """A user who types in a finding's onset, which is a time of predictions, would get those of a wait earlier."""
    if config.default_label is not None and config.window_by == "label" and period.first > NEVER:
        text = "with a default label a pair is dated by the end of its wait, so this period has the predictions made"
        yield Notice("wait", f"{text} {config.label_wait} before it")


def save_mistakes(path: Path, config: MonitorConfig, records: OpenRecords, period: Period) -> None:
    log.info("wrote %s mistakes to %s", f"{write_mistakes(path, every_mistake(config, records, period)):,}", path)


def why_empty(snapshot: Snapshot, period: Period) -> str | None:
    window, has_labels = snapshot.longest_window, snapshot.config.has_labels
    if window.pairs if has_labels else any(model.predictions for model in window.models.values()):
        return None
    when = " in that period" * (math.isfinite(period.first) or math.isfinite(period.last))
    where = f" with {' and '.join(map(str, period.conditions))}" if period.conditions else ""
    return f"there is no {'pair' if has_labels else 'prediction'}{where}{when}"


def summed(config: MonitorConfig, rows: Rows, only: dict[str, set[str]]) -> Engine:
    """`only` has the models and the values of slices that get series of their own, if that is settled."""
    engine = Engine(config, Store())
    engine.state.series.chosen.update(only)
    for batch in countable(engine, rows):
        engine.count(batch)
    engine.flush()
    return engine


def countable(engine: Engine, rows: Rows) -> Iterator[Predictions | Pairs]:
    config = engine.config
    codec = Codec(engine.task.layouts, config.stored_slices, config.has_weights)
    for table, own in rows:
        batch = codec.batch(table, own)
        assert not isinstance(batch, Labels)
        if isinstance(batch, Revisions):
            yield as_predictions(config, batch)
            batch = replace(batch, numbers={}, categories={}).take(batch.sign < 0)
        yield batch
