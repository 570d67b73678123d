"""`streameval replay --format html`: a period with its baseline, history, findings and segments."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from streameval.core.config import MonitorConfig, Stream
from streameval.core.errors import Failure
from streameval.core.findings import Finding
from streameval.core.snapshot import Baseline, Notice, Point
from streameval.core.times import DAY, HOUR, NEVER, TICK, Micros
from streameval.export.report import report_html
from streameval.ledger.period import OpenRecords, Period
from streameval.offline.backtest import backtest
from streameval.offline.context import Faults, against, baseline_in, baseline_spans, extent_of, history_in
from streameval.offline.explain import explain_records
from streameval.offline.on_cluster import Cluster
from streameval.offline.past import Past
from streameval.offline.period import Answer
from streameval.offline.playback import Progress

_MOST_BYTES = 1 << 30
"""Of the ledger, for the baseline and for the history. The period itself is read whole."""
_STEPS = (TICK, 3 * TICK, HOUR, 6 * HOUR, DAY, 7 * DAY)
_MOST_POINTS, _PAIRS_A_POINT = 300, 200


def of_ledger(found: Answer, period: Period, past: Past) -> str:
    earliest = min((own[0][0] for own in baseline_spans(found, period, past.faults).values() if own), default=math.inf)
    around = _around(period, (NEVER, past.last_time))
    records = past.records_of(Period(min(earliest, around.first), around.last))
    return page_of(found, period, records, past.findings, past.faults, [])


def of_files(
    found: Answer,
    period: Period,
    judged: MonitorConfig,
    paths: dict[Stream, list[Path]],
    on_progress: Progress,
    encoding: str,
    cluster: Cluster | None,
) -> str:
    """The findings are those of a backtest of the monitor `judged`."""
    try:
        if any(path.is_fifo() for own in paths.values() for path in own):
            raise Failure("a pipe cannot be read a second time")
        played = backtest(
            judged, paths, period.last if period.last < math.inf else None, None, on_progress, encoding, cluster
        )
    except Failure as failure:
        return page_of(found, period, found.records, (), {}, [f"no findings were looked for: {failure}"])
    found = found._replace(snapshot=replace(found.snapshot, caveats=played.snapshot.caveats))
    return page_of(found, period, found.records, played.snapshot.findings, played.faults, [])


def page_of(
    found: Answer, period: Period, records: OpenRecords, findings: Sequence[Finding], faults: Faults, notes: list[str]
) -> str:
    config, snapshot, extent = found.snapshot.config, found.snapshot, extent_of(records)
    baseline, history = None, list[Point]()
    if before := baseline_in(records, found, period, faults, _MOST_BYTES):
        snapshot, baseline = against(found, before[0]), Baseline(before[0].snapshot, before[1])
    start = period.first if period.first > NEVER or not extent else extent[0]
    if extent and (around := _around(period, extent)).first <= around.last:
        step = _step_for(around, snapshot.longest_window.pairs, min(period.last, extent[1]) - max(start, extent[0]))
        history, caveats = history_in(config, records, around, step, _MOST_BYTES)
        notes = [*notes, *caveats]
    can_explain = config.has_labels and (config.slices or config.features)
    segments = explain_records(config, records, period, faults).as_json() if can_explain else None
    own = [one for one in findings if (one.onset or one.start) <= period.last and (one.end or math.inf) >= period.first]
    snapshot = replace(snapshot, findings=own, notices=[*snapshot.notices, *(Notice("report", one) for one in notes)])
    return report_html(snapshot, baseline, history, segments, start, [str(one) for one in period.conditions])


def _around(period: Period, extent: tuple[Micros, Micros]) -> Period:
    """With twice its length before it and its length after it, as far as there are records."""
    first, last = max(period.first, extent[0]), min(period.last, extent[1])
    length = max(last - first, HOUR)
    return Period(max(first - 2 * length, extent[0]), min(last + length, extent[1]), period.conditions)


def _step_for(shown: Period, pairs: int, length: Micros) -> Micros:
    """Long enough that a point is more than noise, unless the period would then have too few."""
    steady = min(length * _PAIRS_A_POINT / max(pairs, 1), length / 24)
    least = max((shown.last - shown.first) / _MOST_POINTS, steady)
    return next((step for step in _STEPS if step >= least), math.ceil(least / _STEPS[-1]) * _STEPS[-1])
