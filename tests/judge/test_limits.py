"""Floors and ceilings on every metric and on single classes, behind a real engine."""

import pytest

from streameval.config.monitor import parse_monitor
from streameval.config.yaml_text import parse_yaml
from streameval.core.errors import ConfigError
from streameval.core.times import SECOND
from tests.judge.test_findings import TICK, judged, play
from tests.support.engine import T0, Driven


def past_limit(driven):
    return [one for one in driven.findings if one.kind == "past_limit"]


def monitor(task, text):
    return parse_monitor({"name": "m", "task": task} | parse_yaml(text, "test"))


@pytest.mark.parametrize(
    ("task", "met", "broken"),
    [
        ("binary", {"floors": {"mcc": 0.7}}, {"floors": {"balanced_accuracy": 0.97}}),
        ("binary", {"ceilings": {"log_loss": 0.4}}, {"ceilings": {"false_positive_rate": 0.03}}),
        ("binary", {"ceilings": {"calibration_error": 0.01}}, {"ceilings": {"log_loss": 0.2}}),
        ("multilabel", {"floors": {"class_f1": {"0": 0.85}}}, {"floors": {"class_roc_auc": {"1": 0.97}}}),
        ("regression", {"floors": {"mean_error": 0.5}}, {"floors": {"r2": 0.9}}),
        ("detection", {"floors": {"mean_iou": 0.9}}, {"floors": {"class_box_average_precision": {"1": 0.99}}}),
    ],
)
def test_a_limit_pages_only_if_it_is_broken(task, met, broken):
    alerts = {key: met.get(key, {}) | broken.get(key, {}) for key in ("floors", "ceilings")}
    ((metric,),) = broken.values()
    assert [one.metric for one in past_limit(play(judged(task, alerts=alerts), range(3)))] == [metric]


@pytest.mark.parametrize(
    ("spelled", "sent", "exported"), [("no", "no", "no"), ("7", 7, "7"), ("7.0", 7, "7"), ("True", True, "true")]
)
def test_a_limit_on_one_class_names_it_and_follows_it_through_a_restart(spelled, sent, exported):
    def tick(driven, at, missed):
        predictions = [{"prediction": "yes" if n < missed or n >= 200 else sent} for n in range(400)]
        driven.pairs(predictions, [{"label": sent if n < 200 else "yes"} for n in range(400)], T0 + at * TICK + 1)
        return driven.advance(T0 + (at + 1) * TICK + 20)

    driven = judged(
        "multiclass", **parse_yaml(f"alerts: {{floors: {{class_recall: {{{spelled}: 0.9, yes: 0.9}}}}}}", "test")
    )
    for at, missed in enumerate((0, 100, 80)):
        driven = tick(driven, at, missed).restarted()
    (found,) = past_limit(driven)
    assert (found.class_name, found.now, found.latest, found.end) == (exported, 0.5, 0.6, None)
    assert found.summary == f"Recall of default for the class {exported} is 0.5 over 5m, under its floor of 0.9"
    assert driven.page("floor", metric="class_recall", **{"class": spelled}) == 0.9
    assert 0.73 < driven.page("best_case", window="1h", metric="class_recall", **{"class": spelled}) < 0.8
    assert past_limit(tick(driven, 3, 0))[0].end == (T0 + 4 * TICK) * SECOND


def test_the_onset_is_when_the_figure_went_past_and_latest_is_of_the_window_that_opened_it():
    driven = Driven(judges=True, windows=["1h"], alerts={"floors": {"accuracy": 0.8}})
    play(play(driven, range(8), size=200), range(8, 16), lambda n: n % 10 < 4, size=200)
    (found,) = past_limit(driven)
    assert found.onset == (T0 + 8 * TICK) * SECOND < found.start - 3 * TICK * SECOND
    assert found.latest == pytest.approx((4 * 0.9 + 8 * 0.6) / 12)


def test_a_long_window_that_is_still_mostly_healthy_closes_no_finding():
    driven = judged("rating", alerts={"floors": {"mean_rating": 0.8}})
    for at, (good, bad) in enumerate([(2000, 0), (0, 40), (2, 2), (0, 40)]):
        marks = [{"label": mark} for mark in [1] * good + [0] * bad]
        driven.pairs([{}] * len(marks), marks, T0 + at * TICK + 1).advance(T0 + (at + 1) * TICK + 20)
    assert [one.end for one in past_limit(driven)] == [None]


def test_a_fault_of_the_whole_model_opens_nothing_in_its_slices_once_it_is_mended():
    driven = judged("rating", slices=["site"], alerts={"floors": {"mean_rating": 0.8}})
    for at, mark in enumerate([0, 0, 0, 1, 1, 1, 1, 1]):
        driven.pairs([{"site": "a"}] * 200, [{"label": mark}] * 200, T0 + at * TICK + 1)
        driven.advance(T0 + (at + 1) * TICK + 20)
    assert [(one.kind, one.end is None) for one in driven.findings] == [("past_limit", False)]


def test_a_metric_may_have_both_a_floor_and_a_ceiling():
    driven = judged("regression", alerts={"floors": {"mean_error": -0.5}, "ceilings": {"mean_error": 0.5}})
    for at, bias in enumerate((0, 2, -2, -2, 0)):
        driven.pairs([{"value": bias + n % 3 - 1} for n in range(300)], [{"label": 0}] * 300, T0 + at * TICK + 1)
        driven.advance(T0 + (at + 1) * TICK + 20)
    assert [(one.before, one.now, bool(one.end)) for one in past_limit(driven)] == [(0.5, 2, True), (-0.5, -2, True)]


def test_a_models_limit_for_one_class_leaves_the_monitors_for_the_others():
    text = (
        "alerts: {floors: {class_recall: {a: 0.5, 1: 0.6}}}\nmodels: {v2: {alerts: {floors: {class_recall: {a: 0.7}}}}}"
    )
    assert monitor("multiclass", text).alerts_of("v2").floors == {"class_recall": {"a": 0.7, "1": 0.6}}
    given = {"name": "m", "task": "multiclass", "alerts": {"floors": {"class_recall": {1: 0.5, False: 1}}}}
    assert parse_monitor(given).alerts.floors == {"class_recall": {"1": 0.5, "false": 1}}


@pytest.mark.parametrize(
    ("task", "text", "problem"),
    [
        ("binary", "alerts: {floors: {mean_iou: 0.8}}", "alerts.floors: `mean_iou` is unknown here"),
        ("binary", "alerts: {floors: {log_loss: 0.8}}", "`log_loss` is better when it is lower"),
        ("binary", "alerts: {floors: {fbeta: 0.8}}", "`fbeta` is not exported .* the key `beta`"),
        ("binary", "alerts: {floors: {amount_recall: 0.8}}", "`amount_recall` is not exported"),
        ("binary", "alerts: {floors: {recall: .nan}}", "recall: '.nan' is not a number"),
        ("multiclass", "alerts: {floors: {recall: {cat: 0.8}}}", "`recall` has no figure for one class"),
        ("multiclass", "alerts: {floors: {class_recall: 0.8}}", "`class_recall` needs a class"),
        ("multiclass", "alerts: {floors: {class_recall: {cat: high}}}", "class_recall.cat: 'high' is not a number"),
        ("multiclass", "classes: [cat, dog]\nalerts: {floors: {class_f1: {catt: 1}}}", "`catt`.* mean `cat`"),
        ("rating", "models: {b: {alerts: {ceilings: {r2: 1}}}}", "models.b.alerts.ceilings: `r2` is unknown"),
        ("regression", "alerts: {floors: {mean_error: 1}, ceilings: {mean_error: -1}}", "above its ceiling"),
        ("binary", "alerts: {floors: {recall: 80}}", "`recall` is never over 1.* write 80% as 0.8"),
        ("regression", "alerts: {ceilings: {mean_absolute_error: -1}}", "`mean_absolute_error` is never under 0"),
        ("rating", "scale: [1, 5]\nalerts: {floors: {mean_rating: 0.8}}", "`mean_rating` is never under 1"),
        ("multiclass", "fairness: sex", "fairness: unknown key for the task multiclass; it is for binary"),
    ],
)
def test_a_limit_that_could_never_be_judged_is_refused_by_name(task, text, problem):
    with pytest.raises(ConfigError, match=problem):
        monitor(task, text)
