"""`streameval explain`: the segments of a period, from a ledger or from files."""

import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pyarrow as pa
from msgspec import structs

from streameval.core.config import MonitorConfig, Stream
from streameval.core.errors import ConfigError
from streameval.core.times import NEVER, Duration
from streameval.engine.engine import Engine, Setup
from streameval.engine.intake import Reading
from streameval.explain.finder import Caution
from streameval.explain.sample import ReadPredictions, Sampler
from streameval.explain.segments import Explanation, ModelPairs, Segment, models_in
from streameval.ledger.conditions import MODEL, features_in
from streameval.ledger.period import OpenRecords, Period
from streameval.ledger.tables import Codec
from streameval.offline.inputs import abreast, open_files
from streameval.offline.on_cluster import Cluster
from streameval.offline.past import Past
from streameval.offline.period import require_fields
from streameval.offline.replay import replay, require_pairs
from streameval.store.store import Store
from streameval.tasks import make_task
from streameval.timeline.baseline import Span, baseline_of

_VALUES_A_SIDE = 30_000_000
_MOST_PAIRS_A_SIDE = 600_000


def explain_ledger(past: Past, period: Period) -> Explanation:
    require_explainable(past.config)
    require_fields(past.config, period, past.features)
    found = explain_records(past.config, past.records_of(period), period, past.faults)
    return found._replace(warnings=[*(one.text for one in past.notices(period)), *found.warnings])


def explain_files(
    config: MonitorConfig,
    paths: dict[Stream, list[Path]],
    period: Period,
    on_progress: Callable[[float], None],
    encoding: str,
    cluster: Cluster | None = None,
) -> Explanation:
    require_explainable(config)
    # Counting and storing the features would take most of the time, so the sample gets its own in a second reading.
    needs_them = any(one.field not in (MODEL, *config.slices) for one in period.conditions)
    is_read_twice = not needs_them and not any(path.is_fifo() for path in paths["predictions"])
    whole = structs.replace(config, windows=[Duration("all")])
    first = structs.replace(whole, features=[], categorical=[]) if is_read_twice else whole
    at = period.last if period.last < math.inf else None
    engine = replay(first, paths, at, on_progress, None, encoding, is_for_a_query=True, cluster=cluster)
    snapshot = engine.report(has_read_all=True)
    require_pairs(snapshot)
    require_fields(config, period, features_in(engine.ledger.stored.columns))
    again = partial(_predictions, whole, paths, encoding) if is_read_twice and config.features else None
    period = period._replace(last=math.inf)  # a row may have no time
    found = explain_records(config, engine.ledger.records, period, predictions=again)
    return found._replace(warnings=[*(one.text for one in snapshot.notices), *found.warnings])


def _predictions(config: MonitorConfig, paths: dict[Stream, list[Path]], encoding: str) -> Iterator[pa.RecordBatch]:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="streameval-")))
        files = open_files(config, paths | {"labels": []}, folder, cleanup, encoding)
        engine = Engine(config, Store(), Setup(reading=Reading(logs_rejections=False)))  # the first reading did
        codec = Codec(engine.task.layouts, config.stored_slices, config.has_weights)
        for delivery in abreast({"predictions": files["predictions"]}, lambda share: None):
            yield from (codec.table(batch, 0) for _, batch in engine.decode(delivery))


def require_explainable(config: MonitorConfig) -> None:
    if not config.has_labels:
        raise ConfigError(f"monitor {config.name} has no labels, so there is no quality to explain")
    if not (config.slices or config.features):
        raise ConfigError("a segment is made of `slices` and `features`, and the monitor has neither")


def explain_records(
    config: MonitorConfig,
    records: OpenRecords,
    period: Period,
    faults: Mapping[str, Sequence[Span]] | None = None,
    predictions: ReadPredictions | None = None,
) -> Explanation:
    """A period with a start is held against its baseline, which leaves out each model's `faults`."""
    sampler, warnings = Sampler(config, make_task(config), records, predictions), []
    most, since = min(sampler.rows_with(_VALUES_A_SIDE), _MOST_PAIRS_A_SIDE), config.alerts.baseline_time
    now, before = sampler.pairs([(period.first, period.last + 1)], most, period.conditions), None
    if now and period.first > NEVER:
        at_fault = [span for model in models_in(now) for span in (faults or {}).get(model, ())]
        spans = baseline_of(period.first, at_fault, since if since and since < period.first else NEVER)
        before = sampler.pairs(spans, most, period.conditions)
    now, before = sampler.with_features(now, before)
    if not now:
        return Explanation(period.first > NEVER, 0, [], ["there is no pair in that period"])
    if period.first > NEVER and not before:
        warnings.append("no pair lies before the period, so each segment is held against the rest")
    models = models_in(now)
    caution = Caution(Caution().false_share / len(models))
    segments: list[Segment] = []
    for model in models:
        segments += ModelPairs(model, sampler.metrics, now, before).segments(caution)
    return Explanation(bool(before), round(now["stands_for"].to_numpy().sum(dtype=float)), segments, warnings)
