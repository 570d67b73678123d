import csv
import json
from unittest.mock import ANY

import pyarrow.parquet
import pytest

from harness.daemon import streameval
from streameval.export.as_json import examples_json, monitor_json
from tests.judge.test_findings import EXAMPLES
from tests.support.engine import T0, Driven

SHOWN = {
    "binary": [{"kind": "false_negative", "score": 0.1, "label": 1}],
    "multiclass": [{"kind": "wrong_class", "predicted": "0", "label": "1", "score": None}],
    "multilabel": [
        {"kind": kind, "wrongly_flagged": ["0"], "missed": ["1"]} for kind in ("false_positive", "false_negative")
    ],
    "regression": [{"kind": "under", "value": 1, "label": 10, "error": -9}],
}
SHOWN["ranking"] = [{"kind": "missed", "items": 1, "relevant": 1, "first_relevant_rank": None}]
SHOWN["rating"] = [{"kind": "low_rating", "label": 0}]
SHOWN["detection"] = [one | {"box_errors": [ANY]} for one in SHOWN["multilabel"]]


def ids(driven, **query):
    return [one["id"] for one in examples_json(driven.engine.report(), query)]


@pytest.mark.parametrize("task", EXAMPLES)
def test_a_mistake_is_kept_through_a_restart_until_its_label_is_corrected(task):
    predict, label = EXAMPLES[task]
    driven = Driven(task, examples=5, slices=["site"], **{"box_format": "xywh"} if task == "detection" else {})
    driven = driven.pairs([predict(0) | {"site": "a"}], [label(1)]).restarted()
    common = {"id": "0", "time": "2026-03-01T10:00:00Z", "model": "default", "slices": {"site": "a"}}
    assert examples_json(driven.engine.report(), {}) == [common | own for own in SHOWN[task]]
    driven.send("labels", [{"id": 0} | (label(0) if task != "regression" else {"label": 1})], T0 + 1)
    assert ids(driven) == ids(driven.restarted()) == []


def test_corrections_within_one_batch_leave_the_last_word():
    driven = Driven(examples=5).pairs([{"score": 0.9}] * 2, [{"label": 0}] * 2)
    driven.send("labels", [{"id": 0, "label": 1}, {"id": 1, "label": 1}], T0 + 1)
    assert ids(driven.send("labels", [{"id": 1, "label": 0}], T0 + 2)) == ["1"]


def test_the_newest_are_kept_for_each_kind_model_and_slice_until_they_leave_the_windows():
    driven = Driven(examples=2, slices=["site"], windows=["1h"])
    for n in range(8):
        prediction = {"score": 0.9 * (n != 1), "site": "rare" if n == 0 else "usual", "model": "b" if n == 2 else "a"}
        driven.pairs([prediction], [{"label": int(n == 1)}], T0 + n).engine.flush()
    assert ids(driven) == ["7", "6", "2", "1"]
    assert [ids(driven, model="b"), ids(driven, kind="false_negative")] == [["2"], ["1"]]
    assert [ids(driven, slice_by="site", slice="rare"), ids(driven, slice_by="other", slice="x")] == [["0"], []]
    assert ids(driven.advance(T0 + 7200)) == []


def test_a_new_threshold_gives_its_own_mistakes():
    driven = Driven(examples=5).pairs([{"score": 0.6}, {"score": 0.4}], [{"label": 0}, {"label": 0}])
    assert [ids(driven), ids(driven := driven.restarted(threshold=0.3)), ids(driven.restarted(threshold=0.7))] == [
        ["0"],
        ["0", "1"],
        [],
    ]


def test_no_id_is_shown_while_examples_are_off():
    driven = Driven(examples=5).send("predictions", [{"id": "secret", "score": 1}])
    driven = driven.send("labels", [{"id": "secret", "label": 0}]).restarted(examples=0)
    assert "secret" not in json.dumps(monitor_json(driven.engine.report(), with_details=True))
    assert ids(driven.restarted(examples=5)) == ["secret"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_replay_writes_every_mistake_that_stands(suffix, tmp_path):
    predictions = [{"id": n, "score": 0.9, "site": "=1+1"} for n in range(3000)]
    labels = [{"id": n, "label": n % 2, "timestamp": T0} for n in range(3000)] + [
        {"id": 0, "label": 1, "timestamp": T0 + 1}
    ]
    for name, records in (("predictions", predictions), ("labels", labels)):
        (tmp_path / name).write_text("\n".join(map(json.dumps, records)))
    files = ["--predictions=predictions", "--labels=labels", f"--mistakes=out.{suffix}"]
    assert streameval("replay", "--task=binary", "--set=slices=site", *files, cwd=tmp_path).returncode == 0
    path = tmp_path / f"out.{suffix}"
    rows = (
        [*csv.DictReader(path.read_text().splitlines())]
        if suffix == "csv"
        else pyarrow.parquet.read_table(path).to_pylist()
    )
    assert sorted(int(row["id"]) for row in rows) == list(range(2, 3000, 2))
    assert {(row["kind"], row["site"]) for row in rows} == {("false_positive", "'" * (suffix == "csv") + "=1+1")}


def test_replay_never_writes_its_mistakes_over_an_input(tmp_path):
    (path := tmp_path / "rows.csv").write_text("score,label\n1,0\n")
    done = streameval("replay", "--task=binary", "--predictions", path, "--mistakes", path)
    assert (done.returncode, "overwrite" in done.stderr, path.read_text()) == (2, True, "score,label\n1,0\n")
