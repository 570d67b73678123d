"""A draft from files works as it is, or says what it lacks."""

import csv
import json
import random
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from harness.daemon import Page
from streameval.cli.main import app
from streameval.config.yaml_text import parse_yaml
from streameval.core.errors import Failure

ROWS, START = 120, 1_767_225_600
MAE, MRR = "mean_absolute_error", "mean_reciprocal_rank"
PETS = ["cat", "dog", "no"]


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def written(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def files(folder, prediction, label, suffix=".jsonl"):
    """Both streams, under names for the id and the time that differ. Each label is two hours late."""
    made = [{"Ref": f"r{n}", "made": iso(START + 60 * n)} | prediction(n) for n in range(ROWS)]
    given = [{"case no": f"r{n}", "closed_at": START + 60 * n + 7200} | label(n) for n in range(ROWS)]
    random.Random(0).shuffle(given)
    return "--predictions", written(folder / f"p{suffix}", made), "--labels", written(folder / f"l{suffix}", given)


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def drafted(folder, *inputs):
    """The draft's monitor, and what `replay` makes of it."""
    config = folder / "draft.yaml"
    invoke("init", *inputs, "-o", config)
    assert "FILL IN" not in config.read_text(encoding="utf-8")
    page = Page(invoke("replay", "-c", config, *inputs, "--format", "prometheus").stdout)
    assert (page("rejections_total"), page("window_pairs", window="all")) == (0, ROWS)
    return parse_yaml(config.read_bytes(), "draft")["monitors"][0], page


def peaked(n):
    return [0.8 if at == n % 3 else 0.1 for at in range(3)]


def pet(n):
    return {"answer": PETS[n % 3]}


def bit(n):
    return {"answer": n % 2}


def chance(n):
    return 0.2 + 0.6 * (n % 2) + n / 1000


# For each shape: the task, a prediction, its label, and a metric that is 1 only if both are read as meant.
SHAPES = {
    "words": ("binary", lambda n: {"x": chance(n)}, lambda n: {"answer": ["fine", "fraud"][n % 2]}, "f1"),
    "two scores": ("binary", lambda n: {"out": [1 - chance(n), chance(n)]}, bit, "f1"),
    "two named scores": ("binary", lambda n: {"out": {"no": 1 - chance(n), "yes": chance(n)}}, bit, "f1"),
    "score called prediction": ("binary", lambda n: {"prediction": chance(n)}, bit, "f1"),
    "decision": ("binary", lambda n: {"blocked": bool(n % 2)}, lambda n: {"bad": bool(n % 2)}, "f1"),
    "mapping": ("multiclass", lambda n: {"out": dict(zip(PETS, peaked(n), strict=True))}, pet, "accuracy"),
    "list": ("multiclass", lambda n: {"out": peaked(n)}, pet, "accuracy"),
    "columns": ("multiclass", lambda n: {f"p_{c}": p for c, p in zip(PETS, peaked(n), strict=True)}, pet, "accuracy"),
    "class": ("multiclass", lambda n: {"said": n % 5}, lambda n: {"was": n % 5}, "accuracy"),
    "tags": ("multilabel", lambda n: {"out": peaked(n)}, lambda n: {"tags": [PETS[n % 3]]}, "accuracy"),
    "minutes": ("regression", lambda n: {"km": n / 70, "eta": n + 1.5}, lambda n: {"took": n + 0.5}, MAE),
    "counts": ("regression", lambda n: {"demand": n + 1}, lambda n: {"sold": n}, MAE),
    "boxes": (
        "detection",
        lambda n: {"found": [{"class": "cat", "score": 0.9, "bbox": [50, 60, 10, 20]}]},
        lambda n: {"drawn": [{"class": "cat", "bbox": [50, 60, 10, 20]}]},
        "mean_iou",
    ),
    "click": ("ranking", lambda n: {"shown": [f"i{n}", "z"]}, lambda n: {"bought": f"i{n}"}, MRR),
    "clicks": ("ranking", lambda n: {"shown": [n, 999]}, lambda n: {"bought": [n]}, MRR),
    "stars": ("rating", lambda n: {"tokens": n}, lambda n: {"Stars": 1}, "mean_rating"),
    "thumbs": ("rating", lambda n: {"tokens": n}, lambda n: {"said": "up"}, "mean_rating"),
}


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_draft_replays_as_it_is(tmp_path, shape, suffix):
    task, prediction, label, metric = SHAPES[shape]
    monitor, page = drafted(tmp_path, *files(tmp_path, prediction, label, suffix))
    assert (monitor["task"], monitor["label_wait"]) == (task, "6h")
    assert page(metric, window="all") == pytest.approx(1)


def test_the_parts_of_boxes_are_renamed(tmp_path):
    inputs = files(
        tmp_path,
        lambda n: {"out": {"found": [{"name": "cat", "conf": 0.9, "corners": [0.1, 0.1, 0.5, 0.5]}][: n % 2]}},
        lambda n: {"drawn": [{"category": "cat", "rect": [0.1, 0.1, 0.5, 0.5]}]},
    )
    monitor, page = drafted(tmp_path, *inputs)
    assert (monitor["box_format"], monitor["box_units"], page("recall", window="all")) == ("xyxy", "fraction", 0.5)


def test_other_fields_become_the_model_slices_and_features(tmp_path):
    def prediction(n):
        inputs = {"age": n, "plan": "ab"[n % 2]}
        return {"riskScore": chance(n), "modelVersion": "v3", "user_id": n // 2, "note": f"text {n}", "in": inputs}

    monitor, _ = drafted(tmp_path, *files(tmp_path, prediction, lambda n: {"is_bad": n % 2, "user_id": n // 2}))
    fields = {"id": "Ref", "timestamp": "made", "model": "modelVersion", "score": "riskScore"}
    assert (monitor["predictions"]["fields"], monitor["slices"], monitor["features"]) == (
        fields,
        ["in.plan"],
        ["in.age"],
    )
    lines = (tmp_path / "draft.yaml").read_text().splitlines()[1:]
    assert [line for line in lines if not line.endswith(":") and "# guessed: " not in line] == []


@pytest.mark.parametrize("text", ["null", "010", "a: b # c", "${HOME}", "“x”", "it's, [so]", "a\nb", "$x.y", "größe"])
def test_names_and_values_stay_text(tmp_path, text):
    key = text.replace("]", "")
    inputs = files(tmp_path, lambda n: {key: chance(n)}, lambda n: {key: [f"not {text}", text][n % 2]})
    monitor, page = drafted(tmp_path, *inputs)
    assert (monitor["positive"], page("f1", window="all")) == ([text], 1)


def test_one_file_may_hold_both_without_ids(tmp_path):
    rows = [{"day": f"{n % 28 + 1}/01/2026", "y_pred": f"0,{2 + n % 2 * 6}", "y_true": n % 2} for n in range(ROWS)]
    monitor, page = drafted(tmp_path, "--predictions", written(tmp_path / "churn.csv", rows))
    assert (monitor["name"], monitor["labels"]["timestamp_format"]) == ("churn", "%d/%m/%Y")
    assert page("f1", window="all") == 1


def test_a_date_that_is_a_number_is_the_time_and_no_feature(tmp_path):
    rows = [{"date": 20260101 + n % 28, "y_pred": chance(n), "y_true": n % 2} for n in range(ROWS)]
    monitor, page = drafted(tmp_path, "--predictions", written(tmp_path / "churn.parquet", rows))
    assert (monitor["predictions"]["timestamp_format"], "features" in monitor) == ("%Y%m%d", False)
    assert page("stream_timestamp_seconds") == START + 27 * 86_400


@pytest.mark.parametrize("names", [("P10", "P50", "P90"), ("sales_q0.1", "sales_q0.5", "sales_q0.9")])
def test_a_forecasts_quantiles_are_found(tmp_path, names):
    inputs = files(tmp_path, lambda n: dict(zip(names, (n - 5, n, n + 5), strict=True)), lambda n: {"sold": n + 2})
    monitor, page = drafted(tmp_path, *inputs)
    assert (monitor["task"], "features" in monitor, page(MAE, window="all")) == ("regression", False, 2)
    assert [page("quantile_coverage", window="all", quantile=level) for level in ("0.1", "0.9")] == [0, 1]


def test_quantiles_beside_no_known_label_are_no_scores_and_numbered_features_are_no_quantiles(tmp_path):
    forecasts = [{"P10": n - 0.5, "P50": n + 0.5, "P90": n + 5.5, "sold": n} for n in range(ROWS)]
    scored = [{"p10": n % 7, "p11": n % 5, "score": chance(n)} for n in range(ROWS)]
    timed = [{"latency_p50": 20 + n % 7, "latency_p99": 90 + n % 5, "score": chance(n)} for n in range(ROWS)]
    for rows, task in ((forecasts, "regression"), (scored, "binary"), (timed, "binary")):
        draft = invoke("init", "--predictions", written(tmp_path / f"{task}.csv", rows)).stdout
        assert parse_yaml(draft, "draft")["monitors"][0]["task"] == task


def test_predictions_alone_are_watched_without_labels(tmp_path):
    made = written(tmp_path / "p.csv", [{"proba": chance(n), "age": n} for n in range(ROWS)])
    invoke("init", "--predictions", made, "-o", tmp_path / "draft.yaml")
    page = Page(invoke("replay", "-c", tmp_path / "draft.yaml", "--predictions", made, "--format", "prometheus").stdout)
    assert page("feature_mean", window="all", feature="age") == pytest.approx((ROWS - 1) / 2)


@pytest.mark.parametrize(
    ("prediction", "label", "asked"),
    [
        (lambda n: {"p": chance(n)}, lambda n: {"a": n % 2, "b": n % 3}, "# label:  # FILL IN: the path of the truth"),
        (lambda n: {"p": chance(n), "Ref": "x"}, bit, "# id:  # FILL IN"),
        (lambda n: {"p": chance(n), "made": "01/02/2026"}, bit, "'%d/%m/%Y' or '%m/%d/%Y'"),
        (lambda n: {"logit": n - 60.5}, bit, "FILL IN: the score at which you act"),
        (lambda n: {"probs": [*peaked(n), 0.0]}, pet, "FILL IN: the 4 classes"),
        (lambda n: {"p": chance(n) if n else "oops"}, bit, "1 of 120; at "),
    ],
)
def test_it_says_what_to_fill_in(tmp_path, prediction, label, asked):
    result = invoke("init", *files(tmp_path, prediction, label))
    assert asked in result.stdout
    assert "fill in " in result.stderr
    assert parse_yaml(result.stdout, "draft")["monitors"][0]["name"] == "p"


def test_it_asks_for_a_task_that_it_cannot_tell(tmp_path):
    inputs = files(tmp_path, lambda n: {"note": "hello"}, pet)
    with pytest.raises(Failure, match=r"cannot tell the task.*'note'.*give --task"):
        invoke("init", *inputs)
    assert "# scores:  # FILL IN" in invoke("init", *inputs, "--task", "multiclass").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "mine.yaml"], "mine.yaml exists"),
        (["-o", "nowhere/new.yaml"], "cannot write nowhere/new.yaml"),
        (["--task", "binery"], "did you mean `binary`"),
        (["--kafka", "no-port"], "is not HOST:PORT"),
        (["-c", "mine.yaml"], "has no `kafka` section"),
        (["--labels", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_gets_a_clear_error(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("listen: here")
    with pytest.raises(Failure, match=message):
        invoke("init", *files(tmp_path, lambda n: {"p": chance(n)}, bit), *flags)
    assert (tmp_path / "mine.yaml").read_text() == "listen: here"


@pytest.mark.parametrize("predictions", ["results.json", "rows.csv"])
def test_coco_files_are_known(predictions, tmp_path):
    box = {"image_id": 1, "category_id": 1, "bbox": [5, 5, 10, 10]}
    truth = {"images": [{"id": 1}], "categories": [{"id": 1, "name": "cat"}], "annotations": [box]}
    (tmp_path / "results.json").write_text(json.dumps([box | {"score": 0.9}]))
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    (tmp_path / "rows.csv").write_text("image_id,label,conf,x,y,w,h\n1,cat,0.9,5,5,10,10\n")
    inputs = ("--predictions", tmp_path / predictions, "--labels", tmp_path / "truth.json")
    invoke("init", *inputs, "-o", tmp_path / "draft.yaml")
    page = Page(invoke("replay", "-c", tmp_path / "draft.yaml", *inputs, "--format", "prometheus").stdout)
    assert page("mean_iou", window="24h") == 1


def chargebacks(folder, details, suffix=".parquet"):
    """Every tenth payment, or so, picked out of a dataframe whose row numbers come along."""
    made = pd.DataFrame({"txn_id": [f"t{n}" for n in range(ROWS)], "at": START, "amount": range(ROWS)})
    is_fraud = [n % 10 == 0 or n == 1 for n in range(ROWS)]
    given = made[is_fraud][["txn_id"]].assign(at=START + 7200, **details)
    made["score"] = [0.9 if one else 0.1 for one in is_fraud]
    for name, frame in (("p", made), ("l", given)):
        (frame.to_parquet if suffix == ".parquet" else frame.to_csv)(folder / f"{name}{suffix}")
    return "--predictions", folder / f"p{suffix}", "--labels", folder / f"l{suffix}"


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
@pytest.mark.parametrize(
    ("details", "is_asked"),
    [
        ({}, False),
        ({"Unnamed: 0": range(13)}, False),
        ({"is_fraud": True}, False),
        ({"kind": "chargeback"}, True),
        ({"amount": [20.5 * n for n in range(13)]}, True),
        ({"amount": range(13), "reason": list("abcabcabcabca")}, True),
        ({"reason": list("abcabcabcabca")}, True),
    ],
)
def test_a_file_of_positives_alone_is_binary_with_a_default_label(tmp_path, details, is_asked, suffix):
    inputs, config = chargebacks(tmp_path, details, suffix), tmp_path / "draft.yaml"
    invoke("init", *inputs, "-o", config)
    text = config.read_text()
    assert ("FILL IN" in text, "__index" in text, "Unnamed" in text) == (is_asked, False, False)
    later = f"--at={iso(START + 7 * 3600)}"
    page = Page(invoke("replay", "-c", config, *inputs, later, "--format", "prometheus").stdout)
    assert (page("window_pairs", window="all"), page("f1", window="all")) == (ROWS, 1)


def every_fourth_list(folder, label):
    lists = [{"id": f"q{n}", "items": [f"i{n}", "z"], "at": iso(START + n)} for n in range(ROWS)]
    labels = [{"id": f"q{n}", "clicked": label(n), "at": iso(START + n + 5)} for n in range(0, ROWS, 4)]
    return "--predictions", written(folder / "p.jsonl", lists), "--labels", written(folder / "l.jsonl", labels)


def test_lists_that_got_no_click_count_as_misses(tmp_path):
    inputs, config = every_fourth_list(tmp_path, lambda n: f"i{n}"), tmp_path / "draft.yaml"
    invoke("init", *inputs, "-o", config)
    later = f"--at={iso(START + 7 * 3600)}"
    page = Page(invoke("replay", "-c", config, *inputs, later, "--format", "prometheus").stdout)
    assert (page("window_pairs", window="all"), page("hit_rate", window="all")) == (ROWS, 0.25)


def test_lists_of_relevant_items_may_be_clicks_unless_some_are_empty(tmp_path):
    never_empty = invoke("init", *every_fourth_list(tmp_path, lambda n: [f"i{n}"])).stdout
    some_empty = invoke("init", *every_fourth_list(tmp_path, lambda n: [f"i{n}"] if n % 3 else [])).stdout
    assert "FILL IN: `[]` if the labels are clicks" in never_empty
    assert ("task: ranking" in some_empty, "default_label" in some_empty) == (True, False)


def test_two_values_on_few_ids_may_be_verdicts_or_reasons(tmp_path):
    draft = invoke("init", *chargebacks(tmp_path, {"reason": list("ababababababa")})).stdout
    assert "label: reason  # FILL IN: check that this is the truth" in draft


def test_a_sample_that_was_reviewed_gets_no_default_label(tmp_path):
    draft = invoke("init", *chargebacks(tmp_path, {"bad": [n % 2 for n in range(13)]})).stdout
    assert ("label: bad  # guessed" in draft, "default_label" in draft) == (True, False)
