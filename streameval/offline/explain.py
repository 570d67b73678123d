"""`streameval explain`: the segments of a period, from a ledger or from files."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import structs

from streameval.core.config import MonitorConfig, Stream
from streameval.core.errors import ConfigError
from streameval.core.times import NEVER, Duration
from streameval.explain.finder import Caution
from streameval.explain.sample import Sampler
from streameval.explain.segments import Explanation, ModelPairs, Segment, models_in
from streameval.ledger.conditions import features_in
from streameval.ledger.period import OpenRecords, Period
from streameval.offline.on_cluster import Cluster
from streameval.offline.past import Past
from streameval.offline.period import require_fields
from streameval.offline.replay import replay, require_pairs
from streameval.tasks import make_task
from streameval.timeline.baseline import Span, baseline_of

_VALUES_A_SIDE = 36_000_000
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
    at, whole = period.last if period.last < math.inf else None, structs.replace(config, windows=[Duration("all")])
    engine = replay(whole, paths, at, on_progress, None, encoding, is_for_a_query=True, cluster=cluster)
    snapshot = engine.report(has_read_all=True)
    require_pairs(snapshot)
    require_fields(config, period, features_in(engine.ledger.stored.columns))
    found = explain_records(config, engine.ledger.records, period._replace(last=math.inf))  # a row may have no time
    return found._replace(warnings=[*(one.text for one in snapshot.notices), *found.warnings])


def require_explainable(config: MonitorConfig) -> None:
    if not config.has_labels:
        raise ConfigError(f"monitor {config.name} has no labels, so there is no quality to explain")
    if not (config.slices or config.features):
        raise ConfigError("a segment is made of `slices` and `features`, and the monitor has neither")


def explain_records(
    config: MonitorConfig, records: OpenRecords, period: Period, faults: Mapping[str, Sequence[Span]] | None = None
) -> Explanation:
    """A period with a start is held against its baseline, which leaves out each model's `faults`."""
    sampler, warnings = Sampler(config, make_task(config), records), []
    most = min(sampler.rows_with(_VALUES_A_SIDE), _MOST_PAIRS_A_SIDE)
    if not (now := sampler.sample([(period.first, period.last + 1)], most, period.conditions)):
        return Explanation(period.first > NEVER, 0, [], ["there is no pair in that period"])
    models, since = models_in(now), config.alerts.baseline_time
    before = None
    if period.first > NEVER:
        at_fault = [span for model in models for span in (faults or {}).get(model, ())]
        spans = baseline_of(period.first, at_fault, since if since and since < period.first else NEVER)
        if not (before := sampler.sample(spans, most, period.conditions)):
            warnings.append("no pair lies before the period, so each segment is held against the rest")
    caution = Caution(Caution().false_share / len(models))
    segments: list[Segment] = []
    for model in models:
        segments += ModelPairs(model, sampler.metrics, now, before).segments(caution)
    return Explanation(bool(before), round(now["stands_for"].to_numpy().sum(dtype=float)), segments, warnings)
