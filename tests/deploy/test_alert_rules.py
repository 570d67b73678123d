import re
from typing import NamedTuple

import pytest

from harness.programs import ROOT
from streameval.core.metrics import DECLARED
from tests.deploy.scenarios import ALERTS, MODEL, ONSET, RULES_FILE, Replica, after_onset, check, counting
from tests.support.engine import T0, Driven
from tests.support.prometheus import promtool

OF_MODEL, OF_JOB = {"monitor": "fraud", "model": MODEL}, {"job": "eval"}
OF_MONITOR = OF_JOB | {"monitor": "fraud"}


class Case(NamedTuple):
    alert: str
    harm: object
    """Does its damage to a replica, to a given degree."""
    harmless: float
    harmful: float
    labels: dict
    minute: int
    message: str


def becomes(name, before, **labels):
    return lambda replica, degree: replica.set(name, after_onset(before, degree), **labels)


def lasts(name, before, after):
    return lambda replica, minutes: replica.set(name, after_onset(before, after, ONSET + minutes))


SINCE = "since 1970-01-01 00:16:00 +0000 UTC."
LATEST = "The latest figure is 0.6."
CLASS = 'cat "big" \\ {a}'


def finding(alert, labels, message, **own):
    return Case(alert, lambda replica, minutes: replica.finds(minutes, **own), 0, 30, labels, ONSET + 1, message)


def of_model(alert, kind, metric, words, labels=OF_MODEL, **own):
    of_class = f"the class {own['class']} of " if "class" in own else ""
    message = f"{metric} of {of_class}{MODEL} in fraud {words}, {SINCE} {LATEST}"
    return finding(alert, labels | own, message, kind=kind, model=MODEL, metric=metric, **own)


def drop(alert, metric):
    return of_model(alert, "drop", metric, "has gone from 0.8 to 0.65")


def floor(metric, **own):
    words, labels = "is 0.65, past its limit of 0.8", OF_MODEL | {"metric": metric}
    return of_model("BelowFloor", "past_limit", metric, words, labels, **own)


def ceiling(metric):
    message = f"{metric} of {MODEL} in fraud is 0.95, past its limit of 0.8, {SINCE} The latest figure is 0.9."
    labels = OF_MODEL | {"metric": metric}
    return finding("AboveCeiling", labels, message, now=0.95, kind="past_limit", model=MODEL, metric=metric)


def class_drop(name):
    return of_model("ClassDrop", "class_drop", "recall", "has gone from 0.8 to 0.65", **{"class": name})


def silence(stream):
    message = f"fraud has been without usable {stream} for too long, {SINCE}"
    return finding("StreamSilent", OF_MONITOR | {"stream": stream}, message, kind="stream", metric=f"{stream}_silence")


def rejects(replica, minutes):
    replica.finds(minutes, kind="stream", metric="labels_rejected")
    replica.set("rejections_total", counting(0, 5), stream="labels", reason="bad_value")


def lags(replica, growth):
    replica.set("stream_timestamp_seconds", after_onset(lambda m: 60 * m, lambda m: 60 * m - 600))
    replica.set("kafka_lag_records", after_onset(0, lambda minute: 9000 + growth * (minute - ONSET)))


def stops_saving(replica, minutes):
    replica.set("checkpoint_timestamp_seconds", after_onset(lambda m: 60 * m, 60 * ONSET, ONSET + minutes))


CASES = [
    drop("PrecisionDrop", "precision"),
    drop("PrecisionDrop", "false_positive_rate"),
    drop("RecallDrop", "recall"),
    drop("AucDrop", "roc_auc"),
    drop("AccuracyDrop", "accuracy"),
    drop("AccuracyDrop", "f1"),
    drop("ErrorRise", "mean_absolute_error"),
    of_model("QualityDrop", "drop", "ndcg", "has gone from 0.8 to 0.65", OF_MODEL | {"metric": "ndcg"}),
    of_model("ChallengerWorse", "challenger_worse", "roc_auc", "is 0.65, where the champion has 0.8"),
    floor("mean_error"),
    floor("class_recall", **{"class": CLASS}),
    ceiling("log_loss"),
    class_drop(CLASS),
    of_model("Miscalibrated", "miscalibrated", "calibration_error", "has gone from 0.8 to 0.65"),
    of_model(
        "SliceDrop", "slice_drop", "recall", "is 0.65 for country BR, against 0.8", slice_by="country", slice="BR"
    ),
    of_model("SliceDrop", "slice_drop", "roc_auc", "is 0.65 for a=b & c>1, against 0.8", segment="a=b & c>1"),
    finding(
        "PredictionDrift",
        OF_MODEL,
        f"The predictions of {MODEL} in fraud have changed, {SINCE}",
        kind="prediction_drift",
        model=MODEL,
        metric="prediction_psi",
    ),
    finding(
        "FeatureBroken",
        OF_MODEL | {"feature": "income", "metric": "out_of_range"},
        f"The feature income of {MODEL} in fraud is out of range, {SINCE}",
        kind="feature_broken",
        model=MODEL,
        feature="income",
        metric="out_of_range",
    ),
    finding(
        "FeatureBroken",
        OF_MODEL | {"feature": "embedding", "metric": "shifted"},
        f"The feature embedding of {MODEL} in fraud has shifted from its usual mean, {SINCE}",
        kind="feature_broken",
        model=MODEL,
        feature="embedding",
        metric="shifted",
    ),
    silence("predictions"),
    silence("labels"),
    finding(
        "IdsNotMatching", OF_MONITOR, f"Labels of fraud meet no predictions, {SINCE}", kind="stream", metric="unmatched"
    ),
    Case(
        "RecordsRejected",
        rejects,
        0,
        30,
        OF_MONITOR | {"stream": "labels"},
        25,
        f"fraud rejects over 1% of its labels, mostly as bad_value, {SINCE}",
    ),
    finding(
        "DataMisread",
        OF_MONITOR | {"metric": "late"},
        "fraud has a warning about late. The status page names the likely mend.",
        kind="stream",
        metric="late",
    ),
    Case(
        "LimitReached",
        lambda replica, pace: replica.set("overflow_total", lambda minute: 7 + pace * minute),
        0,
        2,
        OF_MONITOR | {"limit": "max_models"},
        70,
        "fraud went past max_models about 120 times in 1h.",
    ),
    Case(
        "MonitorDown",
        lasts("monitor_up", 1, 0),
        1,
        30,
        OF_MONITOR,
        22,
        "fraud has stopped on 2 replica(s). The log and the status page give the cause.",
    ),
    Case(
        "FallingBehind",
        lags,
        -10,
        100,
        OF_MONITOR,
        30,
        "fraud is 10m 0s behind, so its models are not judged; 10000 records are unread.",
    ),
    Case(
        "RecordsLost",
        becomes("kafka_lost_records_total", 0),
        0,
        500,
        OF_JOB | {"topic": "t"},
        20,
        "About 500 records of t were deleted before they were read.",
    ),
    Case(
        "TopicMissing",
        lasts("monitor_topic_missing", 0, 1),
        4,
        30,
        OF_MONITOR | {"topic": "t"},
        25,
        "The topic t of fraud has been missing for at least 5m.",
    ),
    Case(
        "KafkaDown",
        lasts("kafka_up", 1, 0),
        4,
        30,
        OF_JOB,
        25,
        "Kafka has not answered 2 replica(s) of eval for at least 5m.",
    ),
    Case("CheckpointStale", stops_saving, 6, 30, OF_JOB, 28, "The last checkpoint of eval is 8m 0s old."),
    Case(
        "ReloadFailed",
        lasts("config_reload_failed", 0, 1),
        4,
        30,
        OF_JOB,
        25,
        "2 replica(s) of eval refused the edited config. The log gives the cause.",
    ),
    Case(
        "Absent",
        lambda replica, minutes: replica.down(ONSET, ONSET + minutes),
        4,
        30,
        {},
        25,
        "No replica of streameval has been scraped for at least 5m.",
    ),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.alert)


def two_replicas(harm, degree, alert_labels=None):
    replicas = [Replica(name, alert_labels=alert_labels) for name in "ab"]
    for replica in replicas:
        harm(replica, degree)
    return replicas


@each_case
def test_one_cause_on_two_replicas_fires_one_alert_with_the_figures(case, tmp_path):
    at = {(case.minute, case.alert): [(case.labels, case.message)]}
    check(tmp_path, two_replicas(case.harm, case.harmful), [(case.alert, case.labels)], at)


@each_case
def test_a_monitors_own_labels_reach_each_of_its_alerts(case, tmp_path):
    own = {"team": 'risk "EU"', "channel": "#fraud"}
    labels = case.labels | own if "monitor" in case.labels else case.labels
    at = {(case.minute, case.alert): [(labels, case.message)]}
    check(tmp_path, two_replicas(case.harm, case.harmful, own), [(case.alert, labels)], at)


@pytest.mark.parametrize("alert", ["PrecisionDrop", "ChallengerWorse", "BelowFloor", "AboveCeiling", "SliceDrop"])
def test_a_description_keeps_its_figures_when_a_failed_scrape_makes_them_stale(alert, tmp_path):
    """A scrape can fail after the recording rules have read its target, and before a template does."""
    case = next(case for case in CASES if case.alert == alert)
    replica = Replica()
    case.harm(replica, case.harmful)
    replica.set("finding_onset_timestamp_seconds", after_onset(None, 60 * ONSET - 240, until=27))
    replica.set("finding_before", after_onset(None, 0.8, until=25))
    replica.set("finding_now", after_onset(None, 0.95 if alert == "AboveCeiling" else 0.65, until=26))
    at = {(minute, alert): [(case.labels, case.message)] for minute in (25, 26)}
    check(tmp_path, [replica], [(alert, case.labels)], at)


@pytest.mark.parametrize("own", [{}, {"team": "risk"}])
def test_each_class_has_its_own_alert_and_figures(own, tmp_path):
    cases, replica = [class_drop("cat"), class_drop("dog")], Replica(alert_labels=own)
    for case in cases:
        case.harm(replica, case.harmful)
    replica.set("finding_latest", after_onset(None, 0.1), **{"class": "dog"})
    messages = [cases[0].message, cases[1].message.replace(LATEST, "The latest figure is 0.1.")]
    firing = [(case.labels | own, message) for case, message in zip(cases, messages, strict=True)]
    check(tmp_path, [replica], [("ClassDrop", labels) for labels, _ in firing], {(25, "ClassDrop"): firing})


def test_a_finding_that_lacks_a_figure_is_still_described(tmp_path):
    replica = Replica().finds(30, kind="drop", model=MODEL, metric="recall").set("finding_before", None)
    replica.set("finding_latest", None)
    at = {(25, "RecallDrop"): [(OF_MODEL, f"recall of {MODEL} in fraud has gone to 0.65, {SINCE}")]}
    check(tmp_path, [replica], [("RecallDrop", OF_MODEL)], at)


def test_falling_behind_keeps_its_lag_when_a_failed_scrape_makes_it_stale(tmp_path):
    case, replica = next(case for case in CASES if case.alert == "FallingBehind"), Replica()
    lags(replica, case.harmful)
    replica.set("kafka_lag_records", after_onset(0, lambda minute: None if minute == 30 else 10_000))
    check(tmp_path, [replica], [(case.alert, case.labels)], {(30, case.alert): [(case.labels, case.message)]})


@each_case
def test_nothing_fires_short_of_its_condition(case, tmp_path):
    check(tmp_path, two_replicas(case.harm, case.harmless))


def test_every_alert_has_a_case_a_severity_and_a_runbook_section():
    assert {case.alert for case in CASES} == set(ALERTS)
    sections = re.findall(r"^### (\w+)$", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE)
    assert sections == [rule["alert"] for rule in ALERTS.values()]
    for rule in ALERTS.values():
        assert rule["labels"]["severity"] in ("critical", "warning")
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"


def test_the_rules_pass_promtool_and_read_only_declared_metrics():
    assert promtool("check", "rules", "--lint-fatal", RULES_FILE).returncode == 0
    used = set(re.findall(r"streameval_(\w+)", RULES_FILE.read_text()))
    assert {name.removesuffix("_count") for name in used} <= set(DECLARED)


def test_the_gauges_that_the_first_releases_rules_read_are_still_exported():
    keys = {"windows": ["5m", "1h"], "alerts": {"floors": {"recall": 0.5}}}
    binary, regression = (
        Driven(**keys),
        Driven("regression", **keys | {"alerts": {"ceilings": {"mean_absolute_error": 1}}}),
    )
    for driven, field in ((binary, "score"), (regression, "value")):
        for at in (T0, T0 + 1800):
            driven.pairs([{field: n / 300} for n in range(300)], [{"label": n % 2} for n in range(300)], at).advance(at)
    drops = [f"{name}_drop" for name in ("precision", "recall", "roc_auc", "accuracy")]
    for name in (
        *drops,
        "least_drop",
        "floor",
        "best_case",
        "prediction_psi_lower",
        "max_psi",
        "silence_limit_seconds",
    ):
        assert binary.page(name) is not None, name
    assert (regression.page("mean_absolute_error_rise"), regression.page("ceiling")) == (0, 1)


def test_an_alert_outlives_a_restart(tmp_path):
    replica = Replica().finds(20, kind="drop", model=MODEL, metric="precision").down(25, 28)
    firing = [(OF_MODEL, CASES[0].message)]
    check(
        tmp_path, [replica], [("PrecisionDrop", OF_MODEL)], {(27, "PrecisionDrop"): firing, (47, "PrecisionDrop"): []}
    )


def catching_up(instance="a"):
    """Restarts at minute 23, a day behind, and reads until minute 70 through a past in which all went wrong."""

    def meanwhile(usually, then):
        return after_onset(usually, then, until=70)

    def stream_time(minute):
        return 60 * minute - (1700 * (70 - minute) if ONSET <= minute < 70 else 0)

    replica = Replica(instance).set("stream_timestamp_seconds", stream_time)
    replica.set("kafka_lag_records", meanwhile(0, lambda minute: 100_000 * (70 - minute)))
    for kind, metric in (("drop", "precision"), ("past_limit", "recall"), ("stream", "labels_silence")):
        replica.finds(50, start=-90_000, kind=kind, model=MODEL, metric=metric)
    return replica.down(ONSET, 23)


def test_a_catch_up_after_a_restart_fires_nothing(tmp_path):
    check(tmp_path, [catching_up()])


def test_a_replica_that_catches_up_neither_hides_nor_colours_the_drop_that_another_sees(tmp_path):
    current = Replica("b")
    CASES[0].harm(current, 30)
    at = {(30, "PrecisionDrop"): [(OF_MODEL, CASES[0].message)]}
    check(tmp_path, [catching_up(), current], [("PrecisionDrop", OF_MODEL)], at)


def test_a_long_load_of_the_state_is_not_kafka_being_down(tmp_path):
    replica = Replica().set("kafka_up", after_onset(1, 0, until=40))
    check(tmp_path, [replica.set("checkpoint_timestamp_seconds", after_onset(lambda m: 60 * m, None, until=40))])


def test_stream_time_held_by_max_silence_is_silence_and_not_lag(tmp_path):
    replica = Replica().finds(99, kind="stream", metric="labels_silence")
    replica.set("stream_timestamp_seconds", lambda minute: 60 * min(minute, ONSET))
    replica.set("kafka_lag_records", lambda minute: 100 * max(minute - ONSET, 0))
    case = silence("labels")
    check(tmp_path, [replica], [(case.alert, case.labels)], {(80, case.alert): [(case.labels, case.message)]})


def test_kafka_being_down_is_not_also_lag(tmp_path):
    replica = Replica().set("kafka_up", after_onset(1, 0))
    check(tmp_path, [replica.set("stream_timestamp_seconds", counting(60, 0))], [("KafkaDown", OF_JOB)])


def test_records_lost_between_one_instance_and_its_successor_are_seen(tmp_path):
    old, new = Replica("old").down(ONSET), Replica("new").set("kafka_lost_records_total", 500).down(0, ONSET + 3)
    check(tmp_path, [old, new], [("RecordsLost", OF_JOB | {"topic": "t"})])


def test_a_deployment_is_absent_only_when_none_of_its_replicas_answers(tmp_path):
    check(tmp_path, [Replica("a"), Replica("b").down(ONSET)])
    check(tmp_path, [Replica("a"), Replica("b", job="other").down(ONSET)], [("Absent", {"job": "other"})])
