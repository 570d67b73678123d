"""`explain` on rows with a planted fault. The benchmark `explain` has many more."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from harness.daemon import streameval
from harness.planted import EVERYWHERE, PERIOD_START, is_the_same, simulated
from streameval import Monitor
from streameval.explain import sample
from streameval.ledger import sampling
from streameval.ledger.conditions import Condition
from streameval.offline import explain
from tests.support.replaying import command


def parsed(*texts):
    return [Condition.parse(text) for text in texts]


def wheres(explanation):
    return [one["where"] for one in explanation.as_json()["segments"]]


@pytest.fixture(scope="module")
def rows():
    return simulated(30_000, 6, np.random.default_rng(0))


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize("where", [["x3>62"], ["x0=v2", "x2=v0"], ["x3>30", "x3<=36"], ["x0=v0", "x2=v0", "x3<=40"]])
def test_the_planted_segment_is_the_only_one_and_has_scikit_learns_figures(rows, rng, where):
    faulty = rows.shuffled(inside := rows.meeting(parsed(*where)), rng)
    (segment,) = faulty.explain().as_json()["segments"]
    before, now = (inside & side for side in (~rows.is_now, rows.is_now))
    assert (segment["where"], segment["metric"], segment["pairs"]) == (where, "roc_auc", now.sum())
    figures = [roc_auc_score(rows.label[side], faulty.score[side]) for side in (before, now)]
    assert [segment["before"], segment["now"]] == pytest.approx(figures)
    assert (segment["share"], segment["explains"] > 0.6) == (pytest.approx(now.sum() / rows.is_now.sum()), True)


@pytest.mark.parametrize("how", [None, *EVERYWHERE])
def test_no_segment_is_named_for_a_fault_that_is_everywhere_or_for_none(rows, rng, how):
    assert wheres((rows.broken_everywhere(how, rng) if how else rows).explain()) == []


def test_two_segments_that_break_together_are_both_named(rows, rng):
    is_hit = rows.meeting(parsed("x4=v3")) | rows.meeting(parsed("x0=v2", "x2=v0"))
    assert sorted(wheres(rows.shuffled(is_hit, rng).explain())) == [["x0=v2", "x2=v0"], ["x4=v3"]]


def test_scores_that_sink_in_a_segment_are_named_by_recall(rows):
    inside = rows.meeting(parsed("x4=v1")) & rows.is_now
    faulty = replace(rows, score=np.where(inside, rows.score * 0.6, rows.score))
    (segment,) = faulty.explain().segments
    assert (segment.where, segment.metric) == (tuple(parsed("x4=v1")), "recall")
    assert segment.now == pytest.approx(recall_score(rows.label[inside], faulty.score[inside] >= 0.5))


def test_a_segment_that_was_always_bad_is_named_only_without_a_start(rows):
    found = rows.explain(start=-np.inf).as_json()
    assert (found["against"], found["segments"][0]["where"]) == ("rest", ["x2=v3"])


@pytest.mark.parametrize("value", ["4.0 beta", "=SUM(A1)", "'quoted'", None])
def test_a_new_or_missing_value_is_a_condition_that_reads_back(rows, rng, value):
    inside = rows.is_now & (rng.random(len(rows.time)) < 0.1)
    versions = replace(rows, columns=rows.columns | {"app": np.where(inside, value, "3.9")})
    (where,) = wheres(versions.shuffled(inside, rng).explain())
    assert (versions.meeting(parsed(*where)) == inside).all()


def test_a_clock_among_the_features_is_not_blamed_for_a_fault_that_began_late(rows, rng):
    timed = replace(rows, columns=rows.columns | {"clock": rows.time - rows.time.min()})
    assert wheres(timed.shuffled(rows.time > np.quantile(rows.time, 0.9), rng).explain()) == []


def test_a_sample_of_too_many_pairs_finds_the_same_and_counts_them_all(rows, rng, monkeypatch):
    monkeypatch.setattr(explain, "_MOST_PAIRS_A_SIDE", 5000)
    found = rows.shuffled(inside := rows.meeting(parsed("x0=v2", "x2=v0")), rng).explain()
    assert is_the_same(rows.meeting(found.segments[0].where), inside)
    assert found.pairs == pytest.approx(rows.is_now.sum(), rel=0.05)
    assert found.segments[0].share == pytest.approx(inside.mean(), rel=0.15)


def test_the_command_prints_a_table_or_json_and_refuses_what_has_no_segments(rows, rng, tmp_path):
    rows.shuffled(rows.meeting(parsed("x0=v2", "x2=v0")), rng).write(path := tmp_path / "rows.parquet")
    asked = ["explain", "--task=binary", f"--predictions={path}", f"--from={PERIOD_START}"]
    assert "x0=v2 & x2=v0  default  roc_auc" in command(*asked, "--set=slices=[x0, x2]")
    answer = json.loads(command(*asked, "--set=features=['*']", "--where=x0=v2", "--format=json"))
    assert (answer["against"], [one["where"] for one in answer["segments"]]) == ("baseline", [["x2=v0"]])
    refused = streameval(*asked)
    assert (refused.returncode, "the monitor has neither" in refused.stderr) == (2, True)


def test_of_a_busy_ledger_it_reads_some_stretches_and_counts_for_all(rows, rng, monkeypatch):
    monkeypatch.setattr(explain, "_MOST_PAIRS_A_SIDE", 2000)
    for module in (sample, sampling):
        monkeypatch.setattr(module, "MOST_ROWS_A_GROUP", 1000)
    faulty = rows.shuffled(rows.meeting(parsed("x0=v2")), rng)
    table = {"id": np.arange(len(rows.time)), "timestamp": rows.time, "score": faulty.score, "label": rows.label}
    monitor = Monitor("binary", features=["x0"])
    monitor.add(pa.table(table | rows.columns))
    monitor.ledger.sql("SELECT 1")  # which puts the rows into files
    found = monitor.explain(PERIOD_START)
    assert [one["where"] for one in found["segments"]] == [["x0=v2"]]
    assert found["pairs"] == pytest.approx(rows.is_now.sum(), rel=0.1)
