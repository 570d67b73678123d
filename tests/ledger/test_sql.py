"""`streameval sql` shows the records as they now stand."""

import csv
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn import metrics
from typer.testing import CliRunner

from streameval.cli.main import app
from streameval.config.load import load_files
from streameval.core.errors import Failure
from streameval.offline.sql import ask
from streameval.store.directory import monitor_folder
from streameval.store.store import DiskStore
from tests.judge.test_findings import play
from tests.ledger.test_edits import KEYS, fed, hour_of
from tests.support.engine import T0, Driven
from tests.support.oracles import ORACLES


class Monitor:
    def __init__(self, root, judges=False, **keys):
        self.folder, self.config = monitor_folder(root / "state", "m"), root / "config.yaml"
        self.folder.parent.mkdir(parents=True)
        (root / "state" / "format").write_text("3\n")
        self.driven = Driven(store=DiskStore(self.folder), judges=judges, **keys)
        monitors = [{"name": "m", "task": "binary"} | keys]
        self.config.write_text(json.dumps({"state_dir": str(root / "state"), "monitors": monitors}))

    def printed(self, query, output):
        self.driven.engine.checkpoint()
        arguments = ["sql", "-c", str(self.config), query, "--format", output]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout_bytes

    def rows(self, query):
        return json.loads(self.printed(query, "json"))

    def count(self, rest):
        return self.rows(f"SELECT count(*) AS n FROM {rest}")[0]["n"]


@pytest.fixture
def busy(tmp_path):
    monitor = Monitor(tmp_path, **KEYS)
    fed(monitor.driven, range(12, 16))  # over midnight
    return monitor


def test_pairs_give_scikit_learns_figures_and_the_gauges_after_corrections(busy):
    expected = {}
    for predictions, labels in map(hour_of, range(12, 16)):
        made = {one["id"]: one for one in predictions}
        for one in labels:
            expected[one["id"]] = (made[one["id"]]["score"], one["label"] == "fraud", made[one["id"]]["country"])
    rows = busy.rows("FROM pairs")
    assert sorted((one["id"], (one["score"], one["label"], one["country"])) for one in rows) == sorted(expected.items())
    auc = metrics.roc_auc_score([one["label"] for one in rows], [one["score"] for one in rows])
    assert busy.driven.page("roc_auc", window="all") == pytest.approx(auc)
    assert busy.count("labels") == busy.driven.page("records_total", stream="labels", outcome="accepted")


@pytest.mark.parametrize("task", ORACLES)
def test_every_task_has_its_views_with_or_without_records(task, tmp_path):
    oracle, rng = ORACLES[task], np.random.default_rng(0)
    monitor = Monitor(tmp_path, task=task, **oracle.keys)
    assert [monitor.count(view) for view in ("predictions", "labels", "pairs", "findings")] == [0] * 4
    made = [oracle.make(rng) for _ in range(9)]
    monitor.driven.pairs([one for one, _ in made], [{oracle.label_field: labels[0]} for _, labels in made])
    monitor.driven.engine.checkpoint()
    corrections = [{"id": n, oracle.label_field: labels[1]} for n, (_, labels) in enumerate(made)]
    monitor.driven.send("labels", corrections, T0 + 5)
    assert [oracle.label_field in one for one in monitor.rows("FROM pairs")] == [True] * 9
    assert len(pq.read_table(io.BytesIO(monitor.printed("FROM pairs", "parquet")))) == 9
    assert len(monitor.printed("FROM predictions", "csv").splitlines()) == 10
    assert b"label_time" in monitor.printed("SELECT label_time, label_time - prediction_time FROM pairs", "table")


def test_an_earlier_prediction_replaces_the_one_read_first(tmp_path):
    monitor = Monitor(tmp_path)
    monitor.driven.pairs([{"score": 0.9, "timestamp": T0}], [{"label": 1}]).engine.checkpoint()
    monitor.driven.send("predictions", [{"id": 0, "score": 0.1, "timestamp": T0 - 5}])
    assert [monitor.rows(f"SELECT score FROM {view}") for view in ("predictions", "pairs")] == [[{"score": 0.1}]] * 2


def test_odd_paths_and_values_stay_text(tmp_path):
    monitor = Monitor(tmp_path, slices=["it's", "Score", "a.b", "Zone", "zone"], features=["weight", "age"])
    fields = {"it's": "=1+1", "Score": "x' OR 1=1", "a": {"b": "c"}, "Zone": "A", "zone": "b", "weight": 70, "age": 3}
    monitor.driven.pairs([{"score": 0.5} | fields], [{"label": 1}])
    (row,) = monitor.rows("""FROM pairs WHERE "a.b" = 'c' AND "slice:zone" = 'b' AND age > 2""")
    expected = {"it's": "=1+1", "slice:Score": "x' OR 1=1", "Zone": "A", "number:weight": 70, "weight": 1, "age": 3}
    assert {name: row.get(name) for name in expected} == expected
    assert next(csv.DictReader(io.StringIO(monitor.printed("FROM pairs", "csv").decode())))["it's"] == "'=1+1"


def test_a_feature_has_a_column_of_numbers_beside_its_text_only_if_it_has_had_both(tmp_path):
    monitor = Monitor(tmp_path, features=["device", "zip"])
    monitor.driven.pairs([{"score": 0.5, "device": "phone", "zip": one} for one in (10115, "SW1")], [{"label": 1}] * 2)
    assert [name for name in monitor.rows("FROM pairs")[0] if name.startswith("number:")] == ["number:zip"]


def test_findings_are_those_of_the_judge(tmp_path):
    monitor = Monitor(tmp_path, judges=True, windows=["1h"], alerts={"floors": {"recall": 0.8}})
    monitor.driven.advance(T0).pairs([{"score": 0.1}] * 500, [{"label": 1}] * 500, T0 + 1).advance(T0 + 1200)
    expected = [{"severity": one.severity, "summary": one.summary} for one in monitor.driven.findings]
    assert expected
    assert sorted(monitor.rows("SELECT severity, summary FROM findings"), key=str) == sorted(expected, key=str)


def test_a_stored_drop_has_the_suspects_that_the_daemon_shows(tmp_path):
    monitor = Monitor(tmp_path, judges=True, features=["x", "y"])
    play(monitor.driven, range(6), x=lambda n: n, y=lambda n: n)
    play(monitor.driven, [6], lambda n: n % 10 < 6, y=lambda n: n, model=lambda n: "v2" if n < 2 else "default")
    (row,) = monitor.rows("SELECT suspects FROM findings WHERE kind = 'drop'")
    assert json.loads(row["suspects"]) == [{"feature": "x", "signal": "missing"}, {"model": "v2"}]


def test_an_answer_outlives_the_files_that_it_began_with(busy):
    pairs = busy.count("pairs")
    asked = ask(load_files(busy.config).config, busy.driven.engine.config, "FROM pairs", lambda kind: False)
    before = {*busy.folder.glob("ledger/*/*")}
    fed(busy.driven, range(16, 40))
    assert before - {*busy.folder.glob("ledger/*/*")}
    with asked as rows:
        assert len(rows.read_all()) == pairs


@pytest.mark.parametrize(("table", "spared"), [("pairs", "predictions"), ("predictions", "pairs")])
def test_a_damaged_file_is_named_and_costs_only_the_queries_that_need_it(busy, table, spared):
    queries = (spared, f"{table} WHERE time >= '2026-03-02'")
    counts = [*map(busy.count, queries)]
    oldest = min((one for one in busy.driven.engine.ledger.files if one.table == table), key=lambda one: one.first)
    (busy.folder / "ledger" / table / oldest.file.name).write_bytes(bytes(oldest.file.size))
    assert [*map(busy.count, queries)] == counts
    with pytest.raises(Failure, match=f"the ledger is damaged.*{oldest.file.name}"):
        busy.count(table)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELEC 1", "syntax error"),
        ("SELECT scor FROM pairs", "score"),
        ("SELECT id::INT FROM pairs", "convert"),
        ("", "gives no rows"),
        ("FROM 'other.csv'", "disabled"),
        ("SET memory_limit = '9GB'", "locked"),
    ],
)
def test_a_bad_query_gets_a_clear_error(busy, query, words):
    with pytest.raises(Failure, match=words):
        busy.rows(query)
