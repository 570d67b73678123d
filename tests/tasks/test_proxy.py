"""A proxy's labels, corrected by a few true ones."""

import numpy as np
import pytest
from ppi_py import classical_mean_ci, ppi_mean_ci, ppi_mean_pointestimate

from harness.grading import SOURCES, graded, merits
from streameval import Monitor
from streameval.config.monitor import parse_monitor, require_topics_of
from streameval.core.errors import ConfigError
from streameval.stats import proxy
from streameval.stats.intervals import Z_95
from streameval.stats.rows import Rows
from streameval.stats.tables import DETAIL_BITS
from tests.support.engine import T0, Driven
from tests.support.replaying import refusal

TASKS = {"binary": "corrected_accuracy", "multiclass": "corrected_accuracy", "rating": "corrected_mean_rating"}
HOUR = 3600


def monitor(task, **keys):
    return Driven(task, **{"labels": SOURCES} | ({"scale": [1, 5]} if task == "rating" else {}) | keys)


def labels_of(rows, by):
    return [{"id": at, "label": label} for at, label in rows[by].items()]


def predictions_of(rows):
    return [
        {"id": at, "prediction": row.get("prediction"), "site": "ab"[at % 2]}
        for at, row in rows.to_dict("index").items()
    ]


def figures(driven, name, **labels):
    return [driven.page(name + end, **labels) for end in ("", "_lower", "_upper")]


def oracle(task, rows, checked):
    data = (
        merits(task, checked, "true"),
        merits(task, checked, "proxy"),
        merits(task, rows.drop(checked.index), "proxy"),
    )
    return [float(np.ravel(one)[0]) for one in (ppi_mean_pointestimate(*data), *ppi_mean_ci(*data, alpha=0.05))]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (1, 3, 0, 2)])
def test_the_figures_are_ppi_pythons_in_any_order_with_corrections_and_after_a_recount(task, order):
    rows = graded(task, 3000, np.random.default_rng(0))
    checked, driven = rows.iloc[::5], monitor(task, slices=["site"])
    overruled = labels_of(rows.iloc[:500].assign(proxy=1), "proxy")
    sends = [
        ("predictions", predictions_of(rows), T0),
        ("labels/grader", overruled, T0 + 1),
        ("labels/checks", labels_of(checked, "true"), T0 + 2),
        ("labels/grader", labels_of(rows, "proxy"), T0 + 3),
    ]
    for at in order:
        driven = driven.send(*sends[at]).restarted()
    for own in (driven, driven.restarted(window_by="prediction")):
        assert figures(own, TASKS[task]) == pytest.approx(oracle(task, rows, checked), abs=1e-6)
        assert own.page("source_agreement", source="grader") == pytest.approx((checked.true == checked.proxy).mean())
    of_slice = oracle(task, rows.iloc[::2], rows.iloc[::10])[0]
    assert driven.page(f"slice_{TASKS[task]}", slice="a") == pytest.approx(of_slice, abs=1e-6)


def test_a_source_can_become_a_proxy_and_the_ledger_is_counted_again():
    rows = graded("multiclass", 2000, np.random.default_rng(1))
    driven = monitor("multiclass", labels=[{"name": "grader"}, {"name": "checks"}], judges=True)
    driven.send("predictions", predictions_of(rows)).send("labels/checks", labels_of(rows.iloc[::4], "true"))
    driven = driven.send("labels/grader", labels_of(rows, "proxy"), T0 + 1).advance(T0 + HOUR).restarted(labels=SOURCES)
    expected = oracle("multiclass", rows, rows.iloc[::4])
    assert figures(driven.advance(T0 + 2 * HOUR), "corrected_accuracy") == pytest.approx(expected, abs=1e-6)


def test_without_a_true_label_there_is_no_figure_and_without_the_proxy_it_is_theirs():
    rows = graded("rating", 200, np.random.default_rng(2))
    graded_only, checked_only = (monitor("rating").send("predictions", predictions_of(rows)) for _ in range(2))
    page = graded_only.send("labels/grader", labels_of(rows, "proxy")).page
    assert [one.name for one in page.samples if "rating" in one.name] == ["streameval_mean_rating"]
    assert checked_only.send("labels/checks", labels_of(rows, "true")).page("corrected_mean_rating") == pytest.approx(
        rows.true.mean()
    )


@pytest.mark.parametrize("checks", [50, 400])
def test_the_intervals_hold_the_truth_and_are_narrower_than_those_of_the_true_labels(checks):
    rng, trials, size = np.random.default_rng(3), 2000, 1200
    rows = graded("binary", trials * size, rng)
    true, by_proxy = merits("binary", rows, "true"), merits("binary", rows, "proxy")
    true[np.arange(len(true)) % size >= checks] = np.nan
    series = np.arange(len(true))[None] // size
    table = proxy.merits_table(Rows(series, np.ones(len(true), np.int8), series), true, [by_proxy])
    sums = np.zeros((proxy.SIZE, trials))
    sums[table.keys & 0xFF, table.keys >> DETAIL_BITS] = proxy.sums_in(table.counts)
    found = proxy.estimate(proxy.Merits(*sums))
    reach = Z_95 * np.sqrt(found.variance)
    assert (np.abs(found.mean - 0.86) <= reach).mean() >= 0.93
    alone = [np.ptp(classical_mean_ci(own[:checks], alpha=0.05)) / 2 for own in true.reshape(trials, -1)[:200]]
    assert reach.mean() < np.mean(alone)


def hours(driven, task, numbers, **how):
    for hour in numbers:
        rows = graded(task, 400, np.random.default_rng(hour), **how)
        rows.index += 400 * hour
        time = T0 + hour * HOUR + 1
        driven.send("predictions", predictions_of(rows), time).send("labels/grader", labels_of(rows, "proxy"), time)
        driven.send("labels/checks", labels_of(rows.iloc[::3], "true"), time + 60).advance(time + HOUR)
    return [(one.kind, one.metric) for one in driven.findings if one.kind != "stream"]


@pytest.mark.parametrize("task", ["binary", "rating"])
def test_the_judge_pages_for_a_drop_that_the_grader_hides_and_only_warns_if_the_grader_breaks(task):
    driven = monitor(task, judges=True, windows=["1h"])
    assert hours(driven, task, range(6)) == []
    assert ("drop", TASKS[task]) in hours(driven.restarted(), task, range(6, 10), quality=0.45, fooled=0.85)
    driven = monitor(task, judges=True, windows=["1h"])
    hours(driven, task, range(6), quality=0.55, fooled=0.05)
    assert hours(driven, task, range(6, 10), quality=0.55, fooled=1) == [("miscalibrated", "source_agreement")]


def test_a_floor_on_the_corrected_figure_pages_where_the_graders_would_not():
    driven = monitor("binary", judges=True, windows=["6h"], alerts={"floors": {"corrected_accuracy": 0.8}})
    assert hours(driven, "binary", range(4), quality=0.65, fooled=0.8) == [("past_limit", "corrected_accuracy")]
    assert driven.page("accuracy") > 0.8


def test_checks_that_all_contradict_the_grader_have_an_interval_and_break_a_floor():
    driven = monitor("rating", judges=True, windows=["1h"], alerts={"floors": {"corrected_mean_rating": 4}})
    driven.send("predictions", [{"id": n} for n in range(500)])
    driven.send("labels/grader", [{"id": n, "label": 5} for n in range(500)])
    driven.send("labels/checks", [{"id": n, "label": 1} for n in range(30)]).advance(T0 + HOUR / 2)
    value, lower, upper = figures(driven, "corrected_mean_rating")
    assert value == lower == 1 < upper < 2
    assert "past_limit" in [one.kind for one in driven.findings]


@pytest.mark.parametrize(("broken", "segments"), [("checks", [["site=a"]]), ("grader", [])])
def test_a_segment_is_one_where_the_true_labels_are_worse(broken, segments):
    rng, api = np.random.default_rng(0), Monitor("rating", labels=SOURCES, slices=["site"])
    sites = rng.choice([*"abcd"], 4000)
    api.add_predictions({"id": n, "site": site} for n, site in enumerate(sites))
    for source, every in (("grader", 1), ("checks", 8)):
        marks = rng.random(len(sites)) < np.where((sites == "a") & (source == broken), 0.2, 0.9)
        api.add_labels([{"id": n, "label": mark} for n, mark in enumerate(marks)][::every], source)
    assert [one["where"] for one in api.explain()["segments"]] == segments


def test_labels_that_would_be_their_own_check_are_refused(tmp_path):
    (path := tmp_path / "both.csv").write_text("id,label\n1,1\n")
    keys = ["--task=rating", "--set=labels=[{name: grader, proxy: true}, {name: checks}]"]
    said = refusal("replay", *keys, "--predictions", path, "--labels", path)
    assert "both as the proxy `grader` and as the true labels `checks`" in said
    with pytest.raises(ConfigError, match="name the `source`"):
        Monitor("rating", labels=SOURCES).add_labels([{"id": 1, "label": 1}])
    topics = {"predictions": {"topic": "p"}, "labels": [one | {"topic": "marks"} for one in SOURCES]}
    with pytest.raises(ConfigError, match="the topic marks would count both"):
        require_topics_of(None, parse_monitor({"name": "m", "task": "rating"} | topics), "m")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"task": "regression"}, "only the tasks"),
        ({"labels": {"proxy": True}}, "needs a source of true labels"),
        ({"default_label": 0}, "default_label"),
        ({"predictions": {"fields": {"weight": "w"}}}, "weights"),
        ({"predictions": {"proxy": True}}, "only for the sources of `labels`"),
    ],
)
def test_a_proxy_that_makes_no_sense_is_refused(keys, cause):
    with pytest.raises(ConfigError, match=f"proxy.*{cause}"):
        parse_monitor({"name": "m", "task": "binary", "labels": SOURCES} | keys)
