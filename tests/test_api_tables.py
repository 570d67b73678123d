"""The Python API on dataframes, and its ledgers."""

import html
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import yaml
from sklearn.metrics import accuracy_score, roc_auc_score

from streameval import Ledger, Monitor
from streameval.core.errors import ConfigError
from tests.support.replaying import command, refusal

START = datetime(2026, 3, 1, tzinfo=UTC)
FAULT = datetime(2026, 3, 4, tzinfo=UTC)
KEYS = {"slices": ["site"], "features": ["age"]}


@pytest.fixture(scope="module")
def rows():
    """From the fourth day, the scores of people over 60 are noise."""
    rng, size = np.random.default_rng(0), 4000
    times = pd.date_range(START, periods=size, freq="90s")
    rows = pd.DataFrame({"id": range(size), "timestamp": times, "label": rng.random(size) < 0.4})
    rows = rows.assign(site=rng.choice(["north", "<b>south"], size), age=rng.integers(20, 80, size))
    is_broken = (rows.timestamp >= FAULT) & (rows.age > 60)
    return rows.assign(score=np.where(is_broken, rng.random(size), rng.random(size) * 0.6 + 0.4 * rows.label))


FORMS = {
    "pandas": lambda rows: rows,
    "indexed": lambda rows: rows.set_index("id").astype({"site": "category"}).rename(columns=str.title),
    "polars": pl.from_pandas,
    "polars categories": lambda rows: pl.from_pandas(rows).cast({"site": pl.Categorical}),
    "arrow": lambda rows: pa.concat_tables([pa.table(rows[:7]), pa.table(rows[7:])]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_gives_the_figures_of_its_dicts(rows, form):
    by_table, by_dicts = Monitor("binary", **KEYS), Monitor("binary", **KEYS)
    for monitor, records in ((by_table, FORMS[form](rows)), (by_dicts, rows.to_dict("records"))):
        monitor.add_labels(records)
        monitor.add_predictions(records)
    assert by_table.value("roc_auc") == pytest.approx(roc_auc_score(rows.label, rows.score))
    assert by_table.table() == by_dicts.table()


def test_rows_with_both_halves_need_no_ids_and_add_up(rows):
    monitor = Monitor("binary")
    for part in (rows[:100], pl.from_pandas(rows[100:])):
        monitor.add(part[["score", "label"]])
    figures = monitor.table().to_pandas().set_index("name").value
    assert (figures.window_pairs, figures.accuracy) == (4000, accuracy_score(rows.label, rows.score >= 0.5))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_nan_is_missing(make):
    monitor = Monitor("regression")
    monitor.add(make({"value": [1.0, 2.0, 3.0], "label": [2.0, np.nan, 3.0]}))
    assert (
        monitor.value("mean_absolute_error"),
        monitor.value("records_total", stream="labels", outcome="skipped"),
    ) == (0.5, 1)


def test_only_the_bad_rows_of_a_mixed_column_are_rejected():
    monitor = Monitor("binary")
    monitor.add(pd.DataFrame({"score": [0.9, "high", 0.2], "label": [1, 1, pd.NA], "unused": [object()] * 3}))
    assert (
        monitor.value("window_pairs"),
        monitor.value("rejections_total", stream="predictions", reason="bad_value"),
    ) == (1, 1)


def test_cells_may_hold_arrays_and_mappings():
    ranked, classes = Monitor("ranking"), Monitor("multiclass")
    ranked.add(pd.DataFrame({"items": [np.array([3, 4]), np.array([5, 6])], "relevant": [[4], [5]]}))
    classes.add(pd.DataFrame({"scores": [{"a": 0.8, "b": 0.2}, {"b": 0.4, "c": 0.6}], "label": ["a", "b"]}))
    assert (ranked.value("mean_reciprocal_rank"), classes.value("accuracy")) == (0.75, 0.5)


DAYS = pd.date_range("2026-03-01", periods=2)


@pytest.mark.parametrize(
    ("column", "names"),
    [
        (DAYS, ["2026-03-01", "2026-03-02"]),
        (DAYS + pd.Timedelta("90min"), ["2026-03-01 01:30:00", "2026-03-02 01:30:00"]),
        (DAYS.to_period("D"), ["2026-03-01", "2026-03-02"]),
        (pd.cut([20, 70], [0, 65, 99]), ["(0, 65]", "(65, 99]"]),
    ],
    ids=["days", "times", "periods", "bands"],
)
def test_days_and_bands_are_slices_and_parts_of_ids(column, names):
    table, keys = (
        pd.DataFrame({"store": 1, "part": column, "value": 3, "label": 2}),
        {"fields": {"id": ["store", "part"]}},
    )
    monitor = Monitor("regression", slices=["part"], predictions=keys, labels=keys)
    monitor.add_predictions(table)
    monitor.add_labels(table.to_dict("records"))
    assert [monitor.value("slice_mean_error", slice=name) for name in names] == [1, 1]


def test_a_parquet_file_of_periods_is_refused_and_not_read_as_1970(tmp_path):
    path = tmp_path / "days.parquet"
    pd.DataFrame({"timestamp": DAYS.to_period("D"), "score": 0.9, "label": 1}).to_parquet(path)
    assert "`timestamp` has pandas' periods" in refusal("replay", "--task=binary", "--predictions", path)


def test_features_of_any_type_reject_no_row():
    odd = {"zip": [10115, "SW1"], "age": pd.to_timedelta([1, 2], unit="D"), "file": [Path("a"), Path("b")]}
    monitor = Monitor("binary", features=["*"])
    monitor.add(pd.DataFrame({"score": [0.9, 0.1], "label": [1, 0]} | odd))
    assert monitor.value("window_pairs") == 2


def test_a_mapping_may_be_a_struct_that_lacks_some_keys_or_a_column_for_each():
    lists = [{"items": ["a", "b"], "relevant": {"b": 2}}, {"items": ["c"], "relevant": {"c": 1}}]
    scores = [{"scores": {"cat": 0.7, "dog": 0.3}, "label": "dog"}, {"scores": {"cow": 1.0}, "label": "cow"}]
    for task, records, table in (("ranking", lists, pl.DataFrame), ("multiclass", scores, pd.json_normalize)):
        by_table, by_dicts = Monitor(task), Monitor(task)
        by_table.add(table(records))
        by_dicts.add_predictions(numbered := [one | {"id": n} for n, one in enumerate(records)])
        by_dicts.add_labels(numbered)
        assert by_table.value("window_pairs") == 2
        assert by_table.table() == by_dicts.table()


def test_a_column_for_each_class_is_read_beside_a_column_of_mixed_types_and_from_dicts():
    table = pd.DataFrame({"id": [1, "b"], "scores.cat": [0.7, np.nan], "scores.dog": [0.3, 1], "label": "dog"})
    for records in (table, table.to_dict("records")):
        monitor = Monitor("multiclass")
        monitor.add_predictions(records)
        monitor.add_labels(records)
        assert (monitor.value("window_pairs"), monitor.value("accuracy")) == (2, 0.5)


def test_what_a_monitor_cannot_take_is_refused_with_the_cause():
    with pytest.raises(ConfigError, match="only files can be gathered"):
        Monitor("ranking", predictions={"gather": True})
    with pytest.raises(TypeError, match="one column"):
        Monitor("binary").add(pd.Series([1]))


def test_a_notebook_gets_a_page_in_a_frame_in_which_names_stay_text(rows):
    monitor = Monitor("binary", **KEYS)
    monitor.add(rows)
    shown = monitor._repr_html_()
    assert (shown.count("<"), html.unescape(shown.split('srcdoc="')[1].split('"')[0])) == (2, monitor.html())
    assert ("south" in monitor.html(), "<b>south" in monitor.html()) == (True, False)


@pytest.fixture(params=["of a monitor", "of a daemon"])
def ledger(request, rows, tmp_path):
    if request.param == "of a monitor":
        monitor = Monitor("binary", **KEYS)
        monitor.add(rows)
        return monitor.ledger
    topics = {"predictions": {"topic": "p"}, "labels": {"topic": "l"}}
    config = {"state_dir": str(tmp_path / "state"), "monitors": [{"name": "m", "task": "binary"} | topics | KEYS]}
    (path := tmp_path / "streameval.yaml").write_text(yaml.safe_dump(config))
    rows.to_parquet(tmp_path / "rows.parquet")
    command("backfill", "-c", str(path), f"--predictions={tmp_path / 'rows.parquet'}")
    return Ledger(path)


def test_a_ledger_answers_sql_periods_and_explain(ledger, rows):
    assert ledger.sql("SELECT count(*) AS n FROM pairs WHERE age > 60").to_pylist() == [{"n": (rows.age > 60).sum()}]
    own, period = rows[(rows.timestamp >= FAULT) & (rows.age > 60)], ledger.period(FAULT, where="age>60")
    assert period.value("roc_auc") == pytest.approx(roc_auc_score(own.label, own.score))
    assert "age>60" in period.html()
    assert [one["where"] for one in ledger.explain(FAULT)["segments"]] == [["age>60"]]
    with pytest.raises(ValueError, match="`agee` is no slice or feature"):
        ledger.period(where="agee>60")


def test_a_monitors_ledger_forgets_with_its_ids_and_says_so(rows):
    monitor = Monitor("binary", label_wait="1d", **KEYS)
    monitor.add(rows)
    monitor.advance(rows.timestamp.max())
    assert 0 < monitor.ledger.sql("FROM pairs").num_rows <= 960
    assert "raise `keep`" in monitor.explain()["warnings"][0]
