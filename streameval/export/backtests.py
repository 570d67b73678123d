"""A backtest's result, in each of its formats."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import msgspec
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.registry import Collector, CollectorRegistry
from rich.console import Group, RenderableType

from streameval.core import metrics as m
from streameval.core.findings import Finding
from streameval.core.metrics import PREFIX, Sample
from streameval.core.snapshot import Backtest
from streameval.core.times import SECOND, TICK, Micros, iso
from streameval.export.as_json import finding_json
from streameval.export.finding_rows import STILL_OPEN, finding_rows
from streameval.export.history import history_json
from streameval.export.report import backtest_html
from streameval.export.table import plain, table

_SPREADSHEET_FORMULAS = ("=", "+", "-", "@", "\t", "\r")
_FIRST_COLUMNS = ("time", "name", "model", "window", "value")


def as_tables(backtest: Backtest) -> Iterator[RenderableType]:
    snapshot, findings = backtest.snapshot, backtest.snapshot.findings
    for severity, title in (("critical", "pages"), ("warning", "warnings")):
        if rows := finding_rows([one for one in findings if one.severity == severity]):
            yield table(title, ["when", "what"], map(_in_two_cells, rows), numeric=False)
    counts = Counter(finding.severity for finding in findings)
    span = f" from {iso(backtest.start)} to {iso(snapshot.time)}" if backtest.start <= snapshot.time else ""
    total = plain(f"{snapshot.monitor}: {counts['critical']} page(s) and {counts['warning']} warning(s){span}.", "bold")
    yield Group(total, *map(plain, snapshot.caveats), *(plain(one.summary) for one in snapshot.smallest_drops))


def _in_two_cells(row: dict[str, str]) -> tuple[list[str], list[str]]:
    """A column for each would not fit a terminal."""
    when = [row[key] if row[key] == STILL_OPEN else f"{key:6} {row[key]}" for key in ("began", "opened", "closed")]
    details = [f"{key} {row[key]}" for key in ("class", "latest") if row.get(key)]
    return when, [row["what"], ", ".join([row["kind"], *details])]


def as_json(backtest: Backtest) -> bytes:
    snapshot = backtest.snapshot
    findings = [{"monitor": snapshot.monitor} | finding_json(finding) for finding in snapshot.findings]
    document = {"findings": findings, "history": history_json(backtest.history)}
    limits = {"learning": snapshot.caveats, "smallest_drops": [one._asdict() for one in snapshot.smallest_drops]}
    return msgspec.json.encode(document | limits) + b"\n"


def as_csv(backtest: Backtest) -> bytes:
    """The history, a row for each figure, and then a row for each finding, under the name `finding`."""

    def as_text(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.startswith(_SPREADSHEET_FORMULAS) else value

    snapshot, points = backtest.snapshot, backtest.history
    rows = [
        {"time": iso(at.time), "name": one.metric.name, **one.labels, "value": one.value}
        for at in points
        for one in at.samples
    ]
    rows += map(_finding_row, snapshot.findings)
    blank = _finding_row(Finding(kind="drop", metric="", start=0, summary=""))  # a healthy run has these columns too
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(chain(_FIRST_COLUMNS, *rows, blank))))
    writer.writeheader()
    writer.writerows({key: as_text(value) for key, value in row.items()} for row in rows)
    return text.getvalue().encode()


def _finding_row(finding: Finding) -> dict[str, Any]:
    fields = finding_json(finding)
    rest = {key: value for key, value in fields.items() if key not in ("start", "now", "suspects")}
    return {"time": fields["start"], "name": "finding", "value": fields["now"], **rest}


class _Series(Collector):
    """OpenMetrics wants all of a series together, in time order."""

    def __init__(self, backtest: Backtest) -> None:
        self._snapshot, self._history = backtest.snapshot, backtest.history

    def collect(self) -> Iterator[Family]:
        families: dict[m.Metric, Family] = {}
        in_order = sorted(self._timed(), key=lambda one: (one[1].metric.name, sorted(one[1].labels.items()), one[0]))
        for time, (metric, labels, value, _) in in_order:
            family = families.setdefault(metric, Family(PREFIX + metric.name, metric.help, "gauge"))
            family.add_sample(family.name, {"monitor": self._snapshot.monitor} | labels, value or 0, time / SECOND)
        return iter(families.values())

    def _timed(self) -> Iterator[tuple[Micros, Sample]]:
        for point in self._history:
            yield from ((point.time, sample) for sample in point.samples)
        ticks: dict[tuple[tuple[str, str], ...], set[int]] = {}
        for finding in self._snapshot.findings:
            labels = tuple(
                (key, value) for key, value in finding_json(finding).items() if key in m.FINDING.labels and value
            )
            span = range(int(finding.start // TICK), int((finding.end or self._snapshot.time + TICK) // TICK))
            ticks.setdefault(labels, set()).update(span)
        yield from ((tick * TICK, m.FINDING(1, **dict(labels))) for labels, own in ticks.items() for tick in own)


def as_openmetrics(backtest: Backtest) -> bytes:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Series(backtest))
    text: bytes = generate_latest(registry)
    return text


WRITERS: dict[str, Callable[[Backtest], bytes]] = {
    "json": as_json,
    "csv": as_csv,
    "openmetrics": as_openmetrics,
    "html": lambda backtest: backtest_html(backtest).encode(),
}
