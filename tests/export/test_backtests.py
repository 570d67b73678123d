"""A backtest shows each finding's class, onset and latest figure."""

import csv
from dataclasses import replace

from rich.console import Console

from streameval.core.findings import Finding
from streameval.core.snapshot import Backtest
from streameval.core.times import SECOND
from streameval.export.backtests import WRITERS, as_tables
from tests.support.engine import T0, Driven

CLASS = "=<b>[red]cat"


def test_the_formats_of_text_show_them_and_keeps_the_class_as_text():
    times = {"onset": T0 * SECOND, "start": (T0 + 600) * SECOND}
    finding = Finding(kind="class_drop", metric="recall", class_name=CLASS, now=0.5, latest=0.375, summary="x", **times)
    snapshot = replace(Driven().advance(T0 + 900).engine.report(), findings=[finding])
    backtest, console = Backtest(snapshot=snapshot, history=[], start=T0 * SECOND), Console(width=80, record=True)
    console.print(*as_tables(backtest))
    cells = ["2026-03-01T10:00:00Z", "2026-03-01T10:10:00Z", "still open", "class_drop", CLASS, "0.375", "x"]
    words = f"began {cells[0]} x opened {cells[1]} class_drop, class {CLASS}, latest 0.375 still open"
    assert words in " ".join(console.export_text().split())
    (row,) = csv.DictReader(WRITERS["csv"](backtest).decode().splitlines())
    assert (row["class"], row["onset"], row["latest"]) == (f"'{CLASS}", cells[0], "0.375")
    assert f'class="{CLASS}"' in WRITERS["openmetrics"](backtest).decode()


def test_a_csv_has_the_same_columns_with_findings_and_without():
    healthy = Driven().advance(T0 + 900).engine.report()
    paged = replace(healthy, findings=[Finding(kind="drop", metric="f1", start=T0 * SECOND, summary="x")])
    without, with_one = (
        WRITERS["csv"](Backtest(snapshot=snapshot, history=[], start=T0 * SECOND)).splitlines()
        for snapshot in (healthy, paged)
    )
    assert without == with_one[:1]
    assert b"severity" in without[0]
