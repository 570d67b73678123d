"""The figures of a monitor's two streams, and the settings that its alerts read."""

import itertools
import math
from collections.abc import Iterable, Iterator

from streameval.core import metrics as m
from streameval.core.config import STREAMS, MonitorConfig
from streameval.core.counters import DELAY_BUCKETS, OUTCOMES, Counters
from streameval.core.findings import Finding
from streameval.core.metrics import Sample
from streameval.core.times import END, NEVER, SECOND, Micros


def report_stream(
    config: MonitorConfig, counters: Counters, overflows: dict[str, int], last_arrival: dict[str, Micros], now: Micros
) -> list[Sample]:
    samples = itertools.chain(
        _counters(counters, overflows),
        _times(last_arrival, now),
        _sources(config, counters, last_arrival),
        _alert_settings(config),
    )
    return [
        sample._replace(labels={"monitor": config.name} | sample.labels)
        for sample in samples
        if sample.value is not None and math.isfinite(sample.value)
    ]


def report_findings(monitor: str, findings: Iterable[Finding]) -> Iterator[Sample]:
    """A label that does not apply is empty, which to Prometheus is the same as absent."""
    by_labels = {
        (
            one.kind,
            one.severity,
            one.model or "",
            one.metric,
            one.slice_by or "",
            one.slice or "",
            one.feature or "",
            one.class_name or "",
            " & ".join(one.segment or ()),
        ): one
        for one in findings
        if one.end is None
    }
    for values, finding in by_labels.items():
        labels = dict(zip(m.FINDING.labels, (monitor, *values), strict=True))
        yield Sample(m.FINDING, labels, 1)
        yield Sample(m.FINDING_START, labels, finding.start / SECOND)
        yield Sample(m.FINDING_ONSET, labels, (finding.onset or finding.start) / SECOND)
        figures = ((m.FINDING_BEFORE, finding.before), (m.FINDING_NOW, finding.now), (m.FINDING_LATEST, finding.latest))
        yield from (Sample(metric, labels, value) for metric, value in figures if value is not None)


def _counters(counters: Counters, overflows: dict[str, int]) -> Iterator[Sample]:
    for stream in STREAMS:
        yield from (m.RECORDS(n, stream=stream, outcome=outcome) for outcome, n in counters.records[stream].items())
        yield from (m.REJECTIONS(n, stream=stream, reason=reason) for reason, n in counters.rejections[stream].items())
        yield m.UNMATCHED(counters.unmatched[stream], stream=stream)
        yield m.LATE_RECORDS(counters.late.get(stream, 0), stream=stream)
        yield m.WAITING_RECORDS(counters.waiting[stream], stream=stream)
    yield m.LABEL_CORRECTIONS(counters.corrections)
    for edge, count in zip((*DELAY_BUCKETS, "+Inf"), itertools.accumulate(counters.delay_counts), strict=True):
        yield Sample(m.LABEL_DELAY, {"le": str(edge)}, count, "_bucket")
    yield Sample(m.LABEL_DELAY, {}, sum(counters.delay_counts), "_count")
    yield Sample(m.LABEL_DELAY, {}, counters.delay_seconds, "_sum")
    yield from (m.OVERFLOW(count, limit=limit) for limit, count in overflows.items())


def _times(last_arrival: dict[str, Micros], now: Micros) -> Iterator[Sample]:
    for stream, arrival in last_arrival.items():
        yield m.LAST_RECORD_TIMESTAMP(arrival / SECOND if stream in STREAMS else None, stream=stream)
    if NEVER < now < END:
        yield m.STREAM_TIMESTAMP(now / SECOND)


def _sources(config: MonitorConfig, counters: Counters, last_arrival: dict[str, Micros]) -> Iterator[Sample]:
    for source in (source for source in config.sources() if source.name):
        labels, counts = {"stream": source.stream, "source": source.name}, counters.by_source.get(source.key, {})
        yield from (m.SOURCE_RECORDS(counts.get(outcome, 0), **labels, outcome=outcome) for outcome in OUTCOMES)
        yield m.SOURCE_LAST_RECORD_TIMESTAMP(last_arrival.get(source.key, NEVER) / SECOND, **labels)
        yield m.SOURCE_SILENCE_LIMIT(config.silence_limit(source) / SECOND, **labels)


def _alert_settings(config: MonitorConfig) -> Iterator[Sample]:
    alerts = config.alerts
    yield m.MONITOR_INFO(1, task=config.task)
    for limit in alerts.limits:
        of_class = {"class": limit.class_name} if limit.class_name else {}
        yield (m.FLOOR if limit.is_floor else m.CEILING)(limit.value, metric=limit.metric, **of_class)
    yield m.LEAST_DROP(alerts.least_drop)
    yield m.MAX_PSI(alerts.max_psi)
    for stream in config.streams:
        yield m.SILENCE_LIMIT(min(map(config.silence_limit, config.sources(stream))) / SECOND, stream=stream)
