"""Questions about the past, asked of a ledger whose engine still holds the lock."""

import json
import socket
import time
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn import metrics
from typer.testing import CliRunner

from streameval.cli.main import app
from streameval.core.config import Address, HttpConfig
from streameval.core.errors import ConfigError, Failure, StateError
from streameval.core.times import SECOND
from streameval.export import period as route
from streameval.export.as_json import examples_json, monitor_json
from streameval.export.board import Board
from streameval.export.http import Server
from streameval.ledger.period import Period
from streameval.offline import period_process
from streameval.store.directory import StateDirectory
from streameval.tasks.detection.records import DetectionConfig
from tests.export.sites import Status
from tests.judge.test_findings import EXAMPLES
from tests.support.engine import T0, Driven

DAY, ROWS = 86400, 600
ODD = "x' OR 1=1"
KEYS = {"slices": ["country"], "features": ["age", "device"], "label_wait": "1h"}
TUESDAY = ("--from", T0 + DAY, "--at", T0 + 2 * DAY - 1)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streameval.core.logs.log_to_stderr", lambda with_times: None)
    with closing(StateDirectory(Path("streameval-state"))) as directory:

        def make(task="binary", **keys):
            keys = KEYS | keys
            Path("c.yaml").write_text(json.dumps({"monitors": [{"name": "m", "task": task} | keys]}))
            return Driven(task, directory.open("m"), **keys)

        yield make


def filled(driven):
    """Three days, in which every fifth label is corrected after a commit. Gives the rows as they then stand."""
    rng, task, rows = np.random.default_rng(0), driven.engine.config.task, []
    for day in range(3):
        own = [
            {
                "id": f"{day}-{n}",
                "model": "default",
                "country": str(rng.choice(["BR", "DE", ODD])),
                "age": int(rng.integers(18, 90)),
                "device": str(rng.choice(["phone", "tablet"])),
                "score": round(rng.random(), 2),
                "value": rng.normal(),
                "prediction": str(rng.integers(3)),
                "timestamp": T0 + day * DAY + n,
            }
            for n in range(ROWS)
        ]
        unused = "score" if task == "multiclass" else "prediction"
        own = [{key: value for key, value in one.items() if key != unused} for one in own]
        at = T0 + day * DAY + 2000
        driven.send("predictions", own, at)
        for later, some in ((0, own), (5, own[::5])):
            for n, one in enumerate(some):
                one["label"] = int(rng.integers(3 if task == "multiclass" else 2))
                one["delay"] = one.get("delay", 10 + n % 2 * 600)
            labels = [
                {"id": one["id"], "label": one["label"], "timestamp": one["timestamp"] + one["delay"] + later}
                for one in some
            ]
            driven.send("labels", labels, at).advance(at).engine.checkpoint()
        rows += [one | {"day": day} for one in own]
    return rows


def run(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "-c", "c.yaml", "--format=json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def figure(document, name, **labels):
    (value,) = [
        one["value"] for one in document["samples"] if one["name"] == name and labels.items() <= one["labels"].items()
    ]
    return value


def column(rows, key):
    return [one[key] for one in rows]


ORACLES = {
    "binary": ("roc_auc", lambda rows: metrics.roc_auc_score(column(rows, "label"), column(rows, "score"))),
    "regression": (
        "mean_absolute_error",
        lambda rows: metrics.mean_absolute_error(column(rows, "label"), column(rows, "value")),
    ),
    "multiclass": (
        "accuracy",
        lambda rows: metrics.accuracy_score(column(rows, "label"), list(map(int, column(rows, "prediction")))),
    ),
}
CONDITIONS = [
    ([], lambda row: True),
    ([f"country={ODD}"], lambda row: row["country"] == ODD),
    (["country != BR", "age>=65"], lambda row: row["country"] != "BR" and row["age"] >= 65),
    (["device='tablet'", "model=default"], lambda row: row["device"] == "tablet"),
]


@pytest.mark.parametrize("task", ORACLES)
def test_a_period_equals_scikit_learn_after_corrections(task, stored):
    rows, (name, oracle) = filled(stored(task)), ORACLES[task]
    for conditions, holds in CONDITIONS:
        document = run("replay", *TUESDAY, *(f"--where={one}" for one in conditions))
        own = [one for one in rows if one["day"] == 1 and holds(one)]
        assert figure(document, "window_pairs", window="all") == figure(document, "window_predictions") == len(own)
        assert figure(document, name) == pytest.approx(oracle(own), abs=1e-6)
        assert figure(document, "feature_mean", feature="age") == pytest.approx(np.mean(column(own, "age")))


@pytest.mark.parametrize("task", EXAMPLES)
@pytest.mark.parametrize("keys", [[], ["--set=label_wait=2h"]])
def test_the_whole_ledger_gives_what_the_monitor_counted(task, keys, stored, monkeypatch):
    monkeypatch.setattr(DetectionConfig, "exactly", lambda self: self)  # by histograms, as the monitor counts
    predict, label = EXAMPLES[task]
    driven = stored(task, examples=3, **{"box_format": "xywh"} if task == "detection" else {})
    driven.pairs([predict(n % 2) | {"age": n} for n in range(30)], [label(n % 3 % 2) for n in range(30)])
    driven.send("labels", [{"id": 0} | label(1)], T0 + 1).advance(T0 + 2).engine.checkpoint()
    live, document = monitor_json(driven.engine.report(), with_details=True), run("replay", *keys)
    assert document["examples"] == live["examples"] != []
    assert len(document["samples"]) > 5
    assert [one for one in document["samples"] if one not in live["samples"]] == []


def test_other_settings_count_and_join_the_records_again(stored):
    rows = [one for one in filled(stored()) if one["day"] == 1 and one["age"] < 50]
    document = run("replay", *TUESDAY, "--where=age<50", "--set=threshold=0.705")
    expected = metrics.precision_score(column(rows, "label"), [one["score"] > 0.705 for one in rows])
    assert figure(document, "precision") == pytest.approx(expected)
    document = run("replay", *TUESDAY, "--where=age<50", "--set=label_wait=5m", "--set=slices=device")
    quick = [one for one in rows if one["delay"] < 300]
    assert figure(document, "roc_auc") == pytest.approx(ORACLES["binary"][1](quick))
    assert figure(document, "slice_window_pairs", slice="phone") == column(quick, "device").count("phone")


def test_files_take_a_period_and_other_settings_too(stored):
    rows = filled(stored())
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    document = run("replay", "--predictions=rows.jsonl", *TUESDAY, "--where=age>65", "--set=threshold=0.705")
    own = [one for one in rows if one["day"] == 1 and one["age"] > 65]
    expected = metrics.recall_score(column(own, "label"), [one["score"] > 0.705 for one in own])
    assert figure(document, "recall", window="all") == pytest.approx(expected)


def test_a_period_gives_its_mistakes_and_a_reference(stored):
    rows = [one for one in filled(stored()) if one["day"] == 1 and one["device"] == "phone"]
    asked = ("replay", *TUESDAY, "--where=device=phone", "--set=threshold=0.505")
    run(*asked, "--mistakes=out.parquet", "--save-reference=good.json")
    wrong = [one["id"] for one in rows if (one["score"] > 0.505) != one["label"]]
    assert sorted(pq.read_table("out.parquet")["id"].to_pylist()) == sorted(wrong)
    assert figure(run(*asked, "--set=reference=good.json"), "feature_psi", feature="age") == pytest.approx(0, abs=1e-9)


def test_a_backtest_of_the_ledger_is_that_of_the_same_records_in_files(stored):
    driven = stored(alerts={"floors": {"accuracy": 0.1}}, windows=["1h"], slices=[], features=[])
    rows = [{"id": n, "score": 0.9, "label": int(n < 3000 or n % 2), "timestamp": T0 + 3 * n} for n in range(6000)]
    times = column(rows, "timestamp")
    driven.send("predictions", rows, times).send("labels", rows, times).advance(times[-1]).engine.checkpoint()
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    played = run("backtest", "--set=alerts.floors.accuracy=0.8")
    assert played == run("backtest", "--set=alerts.floors.accuracy=0.8", "--predictions=rows.jsonl")
    assert len(played["findings"]) > len(run("backtest")["findings"])


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--where=contry=BR", "did you mean `country`"),
        ("--where=country", "is no condition"),
        ("--where=age=>3", "is no condition"),
        ("--where=age>old", "needs a number"),
        ("--from=tuesday", "--from: 'tuesday' is neither"),
        ("--set=slices=city", "has no field `city`"),
        ("--set=unlabelled_where.action=block", "unlabelled_where: the ledger has no field `action`"),
        ("--set=labels.fields.label=y", "cannot read them another way"),
        ("--set=negative=ok", "negative: the ledger has the records as they were read without it"),
        ("--labels=l.csv", "give --predictions"),
    ],
)
def test_a_bad_question_gets_a_clear_error(argument, message, stored):
    stored(positive=[1]).pairs([{"score": 1}], [{"label": 1}]).engine.checkpoint()
    with pytest.raises(ConfigError, match=message):
        run("replay", argument)


def test_a_condition_knows_other_spellings_and_leaves_out_the_time_before_its_slice_was_stored(stored):
    keys = {"slices": ["tier", "vip", "plan"], "features": []}
    driven = stored(**keys).restarted(slices=["tier", "vip"])
    driven.pairs([{"score": 1, "tier": 2, "vip": True, "plan": "x"}] * 5, [{"label": 1}] * 5)
    driven = driven.restarted(**keys).pairs([{"score": 1, "plan": "y"}, {"score": 1}], [{"label": 1}] * 2)
    driven.engine.checkpoint()
    conditions = {"tier=2.0": 5, "vip=True": 5, "plan!=x": 2, "plan=__missing__": 1}
    answers = {text: run("replay", f"--where={text}") for text in conditions}
    assert {text: figure(one, "window_pairs") for text, one in answers.items()} == conditions
    assert not [text for text in answers["plan=__missing__"]["warnings"] if "has had the field" in text]


def test_unlabelled_where_can_be_tried_on_a_stored_feature(stored):
    driven = stored(default_label=0)
    driven.send("predictions", [{"id": n, "score": 1, "device": "phone" if n else "tablet"} for n in range(5)])
    driven.advance(T0 + DAY).engine.checkpoint()
    assert figure(run("replay"), "window_pairs") == 5
    assert figure(run("replay", "--set=unlabelled_where.device=tablet"), "window_pairs") == 4


def test_a_period_with_a_default_label_says_which_predictions_it_has(stored):
    stored(default_label=0).send("predictions", [{"id": 1, "score": 1}]).advance(T0 + DAY).engine.checkpoint()
    answers = (run("replay", "--from", T0, *more) for more in ([], ["--set=window_by=prediction"]))
    assert [any("made 1h before it" in text for text in one["warnings"]) for one in answers] == [True, False]


def test_a_period_from_before_an_upgrade_says_that_its_features_were_not_stored(stored):
    driven = stored().pairs([{"score": 1}], [{"label": 1}]).pairs([{"score": 1}], [{"label": 1}], T0 + DAY)
    driven.engine.ledger.stored.given_from = T0 * SECOND
    driven.engine.checkpoint()
    answers = (run("replay", "--from", start) for start in (T0, T0 + DAY))
    assert [any("no features were stored" in text for text in one["warnings"]) for one in answers] == [True, False]


def test_a_period_that_the_ledger_does_not_reach_says_so(stored):
    filled(stored(keep="36h"))
    assert "only since 2026-03-01T10:" in run("replay")["warnings"][0]
    assert not any("ledger" in text for text in run("replay", *TUESDAY)["warnings"])
    with pytest.raises(Failure, match="no pair with country=FR"):
        run("replay", "--where=country=FR")


def damage_the_first_day(driven):
    first = min((one for one in driven.engine.ledger.files if one.table == "pairs"), key=lambda one: one.first)
    Path("streameval-state/monitors/m/ledger/pairs", first.file.name).write_bytes(b"0" * first.file.size)
    return first.file.name


def test_a_damaged_file_costs_only_the_answers_that_need_it(stored):
    filled(driven := stored(examples=3))
    with pytest.raises(StateError, match=damage_the_first_day(driven)):
        run("replay")
    assert figure(run("replay", *TUESDAY), "window_pairs") == ROWS
    assert [one["id"][:2] for one in examples_json(driven.engine.report(), {})] == ["2-"] * 6


def served(driven):
    board = Board(["m"])
    board.publish(driven.engine.report())
    return closing(Server(board, Status(), Address("127.0.0.1", 0), HttpConfig(), "streameval-state"))


def ask(server, route="period", **query):
    try:
        with urllib.request.urlopen(f"{server.url}/api/v1/monitors/m/{route}?{urlencode(query, doseq=True)}") as answer:
            return json.load(answer)
    except urllib.error.HTTPError as error:
        with error:
            return f"{error.code} {error.read().decode()}"


def test_the_route_is_replay_but_hides_small_groups(stored):
    driven = stored()
    rows = [one for one in filled(driven) if one["day"] == 1]
    tuesday, damaged = {"from": TUESDAY[1], "to": TUESDAY[3]}, damage_the_first_day(driven)
    with served(driven) as server:
        expected = run("replay", *TUESDAY, "--where=age>30", "--where=device=phone")
        assert ask(server, where=["age>30", "device=phone"], **tuesday) == expected
        assert expected["examples"] == []
        few, some = ask(server, where="age=40", **tuesday), ask(server, where="age<22", **tuesday)
        assert 0 < column(rows, "age").count(40) < 20
        assert [few[key] for key in ("samples", "models", "intervals", "details", "features")] == [[]] * 5
        assert figure(some, "window_pairs") == sum(one["age"] < 22 for one in rows)
        assert not any("slice" in one["labels"] for one in some["samples"])
        assert ask(server, where="age").startswith("400 where: 'age' is no condition")
        assert (refusal := ask(server)).startswith("503")
        assert damaged in refusal


@pytest.mark.parametrize(("limit", "answer"), [("MOST_SECONDS", "503 the query was stopped"), ("MOST_AT_ONCE", "429")])
def test_a_query_past_a_limit_is_stopped_or_refused(limit, answer, stored, monkeypatch):
    with served(stored()) as server:
        monkeypatch.setattr(route, limit, 0)
        assert ask(server).startswith(answer)


def answered(driven, period, **more):
    """As the route's process would, without starting one."""
    return json.loads(
        period_process.answer(route.Question("streameval-state", None, driven.engine.config, period, **more))
    )


def day(number, *conditions):
    return Period.typed(str(T0 + number * DAY), str(T0 + (number + 1) * DAY - 1), conditions, ("from", "to", "where"))


@pytest.mark.parametrize("task", ORACLES)
def test_a_segments_baseline_and_history_equal_scikit_learn_and_leave_out_a_fault(task, stored, monkeypatch):
    driven, (name, oracle) = stored(task, examples=1), ORACLES[task]
    rows = [one for one in filled(driven) if one["age"] > 40]
    days = [[one for one in rows if one["day"] == number] for number in range(3)]
    document = answered(driven, day(2, "age>40"), has_baseline=True)
    assert figure(document, name) == pytest.approx(oracle(days[2]), abs=1e-6)
    assert figure(document["baseline"], name) == pytest.approx(oracle(days[0] + days[1]), abs=1e-6)
    (brazil,) = [one for one in document["slices"] if one["slice"] == "BR"]
    assert brazil["pairs_before"] == column(days[0] + days[1], "country").count("BR")
    (age,) = [one for one in document["features"] if one["feature"] == "age"]
    assert age["mean_before"] == pytest.approx(np.mean(column(days[0] + days[1], "age")))

    faults = {"default": [((T0 + DAY) * SECOND, (T0 + 1.5 * DAY) * SECOND)]}
    monkeypatch.setattr(period_process.Past, "faults", faults)
    before = answered(driven, day(2, "age>40"), has_baseline=True)["baseline"]
    assert figure(before, name) == pytest.approx(oracle(days[0]), abs=1e-6)
    history = answered(driven, Period(conditions=day(0, "age>40").conditions), route="history")["history"]
    assert [figure(point, name) for point in history] == pytest.approx([*map(oracle, days)], abs=1e-6)


def test_without_examples_no_baseline_slice_or_step_of_a_few_pairs_is_shown(stored):
    rows = filled(driven := stored())
    assert 20 < sum(one["age"] < 22 and one["day"] == 1 for one in rows) < 45
    document = answered(driven, day(1, "age<22"), has_baseline=True)
    assert (len(document["models"]), document["slices"], document["examples"]) == (1, [], [])
    early = day(0, "age<22")._replace(first=(T0 + 100) * SECOND)
    document = answered(driven, early, has_baseline=True)
    assert (len(document["models"]), document["baseline"]) == (1, None)
    assert [one["missing_rate_before"] for one in document["features"]] == [None, None]
    assert answered(driven, day(1, "age=40"), route="history")["history"] == []
    assert answered(driven, day(1, "age=40"), route="explain")["pairs"] is None


def test_a_period_too_large_for_the_page_is_sampled_evenly_and_says_so(stored, monkeypatch):
    driven, rng = stored(slices=[], features=[]), np.random.default_rng(0)
    for hour in range(4):  # each has its own precision, so a sample from one end would be far off
        times = (T0 + 3600 * (hour + np.arange(4000) / 4000)).tolist()
        rows = [{"id": at, "score": 1, "label": rng.random() < hour / 3, "timestamp": at} for at in times]
        driven.send("predictions", rows, times).send("labels", rows, times).advance(times[-1]).engine.checkpoint()
    size = sum(one.file.size for one in driven.engine.ledger.files if one.table != "labels")
    monkeypatch.setattr(period_process, "_MOST_READ_BYTES", size / 5)
    sampled = answered(driven, Period(), has_baseline=True)
    assert figure(sampled, "window_pairs") == pytest.approx(16_000 / 5, rel=0.1)
    assert figure(sampled, "precision") == pytest.approx(0.5, abs=0.04)
    assert "is of a sample" in sampled["warnings"][0]
    assert figure(answered(driven, Period()), "window_pairs") == 16_000


def test_the_route_explain_names_a_segment_that_the_route_period_accepts(stored):
    driven = stored(features=["device"])
    segments = [{"country": country, "device": device} for country in ("BR", "DE") for device in ("phone", "tablet")]
    for later in (0, DAY):
        made = [segments[n % 4] | {"score": 0.9 if n % 5 and not (later and n % 4 == 1) else 0.1} for n in range(2000)]
        driven.pairs(made, [{"label": n % 5 > 0} for n in range(2000)], T0 + later).engine.checkpoint()
    with served(driven) as server:
        found = ask(server, "explain", **{"from": T0 + DAY})
        assert (found["against"], found["segments"][0]["where"]) == ("baseline", ["country=BR", "device=tablet"])
        assert figure(ask(server, where=found["segments"][0]["where"], **{"from": T0 + DAY}), "recall") == 0
        assert ask(server, "explain", baseline="true").startswith("400 there is no parameter `baseline`")


def test_a_query_whose_client_has_left_is_ended(stored, monkeypatch):
    start, started = route.subprocess.Popen, []

    def endless(command, **options):
        started.append(start([command[0], "-c", "import time; time.sleep(600)"], **options))
        return started[0]

    monkeypatch.setattr(route.subprocess, "Popen", endless)
    with served(stored()) as server:
        with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as client:
            client.sendall(b"GET /api/v1/monitors/m/period HTTP/1.1\r\nHost: here\r\n\r\n")
            while not started:
                time.sleep(0.01)
        assert started[0].wait(route.MOST_SECONDS / 2) < 0
