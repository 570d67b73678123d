"""The figures of a period, summed from a ledger."""

import logging
import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from streameval.core.batches import Revisions
from streameval.core.config import MonitorConfig
from streameval.core.paths import FeaturePath
from streameval.core.snapshot import Snapshot
from streameval.core.times import Duration
from streameval.engine.engine import Engine
from streameval.engine.examples import every_mistake, newest_mistakes
from streameval.export.mistakes import write_mistakes
from streameval.ledger.conditions import require_known_fields
from streameval.ledger.period import OpenRecords, Period, Selection
from streameval.ledger.tables import DUELS, PAIRS, PREDICTIONS, Codec
from streameval.offline.past import Past, as_predictions
from streameval.store.store import Store

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    engine: Engine
    """It holds the sums."""
    snapshot: Snapshot


def period_of_ledger(past: Past, period: Period, mistakes: Path | None = None) -> Answer:
    require_fields(past.config, period, past.features)
    engine, snapshot = period_of(past.config, past.records_of(period), period, mistakes)
    notices = [*past.notices(period), *snapshot.notices]
    return Answer(engine, replace(snapshot, time=min(period.last, past.last_time), notices=notices))


def require_fields(config: MonitorConfig, period: Period, stored_features: Collection[str]) -> None:
    named = [text for text in config.features if not FeaturePath(text).is_group]
    require_known_fields(period.conditions, [*config.slices, *named, *stored_features])


def period_of(config: MonitorConfig, records: OpenRecords, period: Period, mistakes: Path | None) -> Answer:
    """As the window `all`. The streams' counters are left out, since they are not kept by time."""
    config = structs.replace(config, windows=[Duration("all")])
    selection = Selection(records, period, config.slices)
    engine = _summed(config, selection, {})
    if busiest := engine.state.series.busiest(config):  # only now is it known which they are
        engine = _summed(config, selection, busiest)
    if mistakes:
        save_mistakes(mistakes, config, records, period)
    examples = partial(newest_mistakes, config, records, period)
    return Answer(engine, replace(engine.report(has_read_all=True), stream_samples=[], examples=examples))


def save_mistakes(path: Path, config: MonitorConfig, records: OpenRecords, period: Period) -> None:
    log.info("wrote %s mistakes to %s", f"{write_mistakes(path, every_mistake(config, records, period)):,}", path)


def why_empty(snapshot: Snapshot, period: Period) -> str | None:
    window, has_labels = snapshot.longest_window, snapshot.config.has_labels
    if window.pairs if has_labels else any(model.predictions for model in window.models.values()):
        return None
    when = " in that period" * (math.isfinite(period.first) or math.isfinite(period.last))
    where = f" with {' and '.join(map(str, period.conditions))}" if period.conditions else ""
    return f"there is no {'pair' if has_labels else 'prediction'}{where}{when}"


def _summed(config: MonitorConfig, selection: Selection, only: dict[str, set[str]]) -> Engine:
    engine = Engine(config, Store())
    engine.state.series.chosen.update(only)
    codec = Codec(engine.task.layouts, config.stored_slices, config.has_weights)
    for table, rows in selection.rows(PREDICTIONS, PAIRS, DUELS):
        batch = codec.batch(table, rows)
        if isinstance(batch, Revisions):
            engine.count(as_predictions(config, batch))
            batch = replace(batch, numbers={}, categories={}).take(batch.sign < 0)
        engine.count(batch)
    engine.flush()
    return engine
