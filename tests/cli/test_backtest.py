import csv
import json
import time

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from sklearn import metrics as sk

from harness.daemon import streameval
from harness.habits import DAY, REGIONS, START, healthy, with_fault
from harness.trials import Trial
from streameval.export.as_json import finding_json
from streameval.store.directory import stored_manifest
from tests.support.prometheus import promtool

DAYS = 11
HOSTILE = '=<img src=x onerror="alert(1)">'


def columns_of(traffic, start=START, model="v1"):
    def stamps(times):
        return np.floor((start + times) * 1000).astype(np.int64)

    ids, region = np.arange(len(traffic.time)), np.take(["a", "b"], traffic.region == REGIONS.index("r10"))
    known = np.flatnonzero(traffic.label_time <= traffic.time[-1])
    predictions = {"id": ids, "timestamp": stamps(traffic.time), "score": traffic.score, "region": region}
    labels = {"id": known, "timestamp": stamps(traffic.label_time[known]), "label": traffic.label[known]}
    return pyarrow.table(predictions | {"model": np.full(len(ids), model)}), pyarrow.table(labels)


def backtest(folder, tables, *flags):
    """The rows are shuffled, since their order must not matter."""
    for name, table in zip("pl", tables, strict=True):
        pyarrow.parquet.write_table(
            table.take(np.random.default_rng(0).permutation(len(table))), folder / f"{name}.parquet"
        )
    done = streameval("backtest", "--task=binary", "--predictions=p.parquet", "--labels=l.parquet", *flags, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def comparable(findings):
    keys = ("kind", "model", "metric", "slice", "start", "end", "summary")
    return [[finding[key] for key in keys] + [pytest.approx(finding["now"])] for finding in findings]


@pytest.fixture(scope="module")
def traffic():
    traffic = with_fault(healthy("cycles", DAYS, seed=1, a_minute=8), "dead", 1.4, 1.7)
    return with_fault(with_fault(traffic, "slice10", 8.5, 9), "dead", 10.6)


def test_it_finds_what_the_benchmarks_judge_finds(traffic, tmp_path):
    found = json.loads(backtest(tmp_path, columns_of(traffic), "--format=json", "--every=1d"))
    expected = [finding_json(one) for one in Trial(regions=[]).play(traffic, DAYS)]
    assert comparable(found["findings"]) == comparable(expected)
    assert [one["end"] is None for one in found["findings"] if one["kind"] == "drop"][::-1][:2] == [True, False]
    of_second_day = (traffic.label_time >= DAY) & (traffic.label_time < 2 * DAY)
    figures = {one["name"]: one["value"] for one in found["history"][1]["samples"] if one["labels"]["window"] == "24h"}
    assert (len(found["history"]), found["history"][1]["time"]) == (DAYS - 1, "2026-03-04T00:00:00Z")
    assert figures["f1"] == pytest.approx(
        sk.f1_score(traffic.label[of_second_day], traffic.score[of_second_day] >= 0.5)
    )


def test_the_daemon_finds_the_same_through_a_broker_and_a_kill(traffic, broker, daemon, tmp_path):
    start = START + (time.time() - START - DAYS * DAY) // (7 * DAY) * 7 * DAY  # a Monday, as the traffic takes it to be
    tables, topics = columns_of(traffic, start), {"predictions": broker.topic(2), "labels": broker.topic(2)}
    flags = ("--format=json", "--set=slices=region", "--set=alerts.floors.recall=0.3")
    expected = json.loads(backtest(tmp_path, tables, *flags))
    for topic, table in zip(topics.values(), tables, strict=True):
        rows = table.sort_by("timestamp").to_pylist()
        broker.send(topic, rows, [row["timestamp"] / 1000 + 0.0001 for row in rows])
    monitor = topics | {"slices": ["region"], "alerts": {"floors": {"recall": 0.3}}}
    first = daemon(monitor, checkpoint_interval="1s")
    first.until(lambda: (stored := stored_manifest(tmp_path / "state", "m")) and stored.commits > 3)
    first.kill()
    running = daemon(monitor)
    running.until(lambda: running.status("/-/ready") == 200, timeout=300)
    last = expected["history"][-1]["time"]

    def as_of_then(findings):
        return [one | {"end": min(one["end"] or last, last)} for one in findings if one["start"] < last]

    found = as_of_then(running.json("/api/v1/findings")["findings"])
    assert comparable(found) == comparable(as_of_then(expected["findings"]))
    assert {one["kind"] for one in found} >= {"drop", "past_limit", "slice_drop"}
    history = running.json("/api/v1/monitors/m/history")["history"]
    assert [one["time"] for one in history[: len(expected["history"])]] == [one["time"] for one in expected["history"]]


def test_every_format_shows_the_findings_and_keeps_names_as_text(traffic, tmp_path):
    tables = columns_of(traffic.between(0.5, 2), model=HOSTILE)
    table, page, text, rows = (
        backtest(tmp_path, tables, f"--format={one}") for one in ("table", "html", "openmetrics", "csv")
    )
    assert "1 page(s)" in table
    assert (page.count('"severity":"critical"'), "<img" in page) == (1, False)
    (finding,) = [row for row in csv.DictReader(rows.splitlines()) if row["kind"] == "drop"]
    assert finding["model"] == f"'{HOSTILE}"
    (tmp_path / "history.txt").write_text(text)
    made = promtool("tsdb", "create-blocks-from", "openmetrics", tmp_path / "history.txt", tmp_path / "blocks")
    assert (made.returncode, 'streameval_finding{kind="drop"' in text) == (0, True), made.stderr


@pytest.mark.parametrize(
    ("flag", "code", "words"), [("--every=1h", 1, "needs the time of each record"), ("--every=7m", 2, "multiple of 5m")]
)
def test_what_it_cannot_do_is_said(tmp_path, flag, code, words):
    (tmp_path / "rows.csv").write_text("score,label\n0.9,1\n")
    done = streameval("backtest", "--task=binary", "--predictions", tmp_path / "rows.csv", flag)
    assert (done.returncode, words in done.stderr) == (code, True)
