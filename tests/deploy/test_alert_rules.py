import re
from typing import NamedTuple

import pytest

from streameval.core.metrics import DECLARED
from tests.deploy.scenarios import ALERTS, MODEL, ONSET, RULES_FILE, Replica, after_onset, check, counting
from tests.support.programs import ROOT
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


def drop(alert, metric, title, more=""):
    def harm(replica, degree):
        replica.set(f"{metric}_drop", after_onset(0, degree / 2), window="1h")
        replica.set(f"{metric}_drop", after_onset(0, degree), window="5m")
        replica.set(metric, after_onset(0.8, 0.65), window="5m")

    message = f"{title} of {MODEL} in fraud has fallen by at least 0.100, to 0.650 over 5m{more}."
    return Case(alert, harm, 0.02, 0.1, OF_MODEL, 22, message)


def floor(metric, harmless, floor_text):
    harm = becomes("best_case", 0.9, metric=metric, window="1h")
    figures = f"is at most 0.250 over 1h, at a positive rate of 0.2; its floor is {floor_text}."
    return Case(
        "BelowFloor", harm, harmless, 0.25, OF_MODEL | {"metric": metric}, 22, f"{metric} of {MODEL} in fraud {figures}"
    )


def silence(stream):
    def harm(replica, minutes):
        stopped = after_onset(lambda minute: 60 * minute, 60 * ONSET, ONSET + minutes)
        replica.set("last_record_timestamp_seconds", stopped, stream=stream)

    message = f"fraud has had no usable {stream} for at least 32m 0s."
    return Case("StreamSilent", harm, 29, 60, OF_MONITOR | {"stream": stream}, 52, message)


def matches(replica, a_minute):
    replica.set("label_delay_seconds_count", counting(100, a_minute))


def rejects(replica, a_minute):
    replica.set("records_total", counting(0, a_minute), stream="labels", outcome="rejected")
    replica.set("records_total", counting(0, 5000), stream="labels", outcome="skipped")
    replica.set("rejections_total", counting(0, a_minute), stream="labels", reason="bad_value")


def lags(replica, growth):
    replica.set("stream_timestamp_seconds", after_onset(lambda m: 60 * m, lambda m: 60 * m - 600))
    replica.set("kafka_lag_records", after_onset(0, lambda minute: 9000 + growth * (minute - ONSET)))


def stops_saving(replica, minutes):
    replica.set("checkpoint_timestamp_seconds", after_onset(lambda m: 60 * m, 60 * ONSET, ONSET + minutes))


CASES = [
    drop("PrecisionDrop", "precision", "Precision", ", at a positive rate of 0.2"),
    drop("RecallDrop", "recall", "Recall"),
    drop("AucDrop", "roc_auc", "ROC AUC"),
    drop("AccuracyDrop", "accuracy", "Accuracy"),
    Case(
        "ErrorRise",
        becomes("mean_absolute_error_rise", 0, window="5m"),
        0.07,
        0.5,
        OF_MODEL,
        22,
        f"Mean absolute error of {MODEL} in fraud has risen by at least 0.5, to 4 over 5m.",
    ),
    floor("precision", 0.6, "0.6"),
    floor("mean_average_precision", 0.3, "0.3"),
    Case(
        "AboveCeiling",
        becomes("best_case", 3, metric="mean_absolute_error"),
        5,
        6.5,
        OF_MODEL | {"metric": "mean_absolute_error"},
        22,
        f"mean_absolute_error of {MODEL} in fraud is at least 6.5; its ceiling is 5.",
    ),
    Case(
        "PredictionDrift",
        becomes("prediction_psi_lower", 0),
        0.25,
        0.4,
        OF_MODEL,
        25,
        f"The predictions of {MODEL} in fraud have a PSI of at least 0.40; the limit is 0.25.",
    ),
    silence("predictions"),
    silence("labels"),
    Case(
        "IdsNotMatching",
        matches,
        1,
        0,
        OF_MONITOR,
        61,
        "None of about 3000 labels that fraud read in 30m met a prediction.",
    ),
    Case(
        "RecordsRejected",
        rejects,
        1,
        25,
        OF_MONITOR | {"stream": "labels"},
        37,
        "fraud rejects 20% of its labels, mostly as bad_value.",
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
        lasts("kafka_topic_missing", 0, 1),
        4,
        30,
        OF_JOB | {"topic": "t"},
        25,
        "The topic t has been missing for at least 5m.",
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


def two_replicas(harm, degree):
    replicas = [Replica("a"), Replica("b")]
    for replica in replicas:
        harm(replica, degree)
    return replicas


@each_case
def test_one_cause_on_two_replicas_and_three_windows_fires_one_alert_with_the_figures(case, tmp_path):
    at = {(case.minute, case.alert): [(case.labels, case.message)]}
    check(tmp_path, two_replicas(case.harm, case.harmful), [(case.alert, case.labels)], at)


@each_case
def test_nothing_fires_just_short_of_the_limit(case, tmp_path):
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


def test_a_drop_must_last_two_minutes_and_then_outlives_a_pause(tmp_path):
    check(tmp_path, [Replica().set("precision_drop", after_onset(0, 0.1, until=ONSET + 2))])
    replica = Replica().set("precision_drop", after_onset(0, 0.1, until=30), window="5m")
    message = (
        f"Precision of {MODEL} in fraud has fallen by at least 0.100, to 0.800 over 5m, at a positive rate of 0.2."
    )
    at = {(44, "PrecisionDrop"): [(OF_MODEL, message)], (46, "PrecisionDrop"): []}
    check(tmp_path, [replica], [("PrecisionDrop", OF_MODEL)], at)


def catching_up(instance="a"):
    """Restarts at minute 23, a day behind, and reads until minute 70 through a past in which all went wrong."""

    def meanwhile(usually, then):
        return after_onset(usually, then, until=70)

    def stream_time(minute):
        return 60 * minute - (1700 * (70 - minute) if ONSET <= minute < 70 else 0)

    replica = Replica(instance).set("stream_timestamp_seconds", stream_time)
    replica.set("last_record_timestamp_seconds", stream_time)
    replica.set("kafka_lag_records", meanwhile(0, lambda minute: 100_000 * (70 - minute)))
    for name in ("precision_drop", "recall_drop", "roc_auc_drop", "accuracy_drop", "mean_absolute_error_rise"):
        replica.set(name, meanwhile(0, 0.3))
    replica.set("prediction_psi_lower", meanwhile(0, 2)).set("best_case", meanwhile(0.9, 0.1), metric="precision")
    replica.set("best_case", meanwhile(3, 9), metric="mean_absolute_error")
    replica.set("records_total", lambda minute: 50 * max(min(minute, 70) - ONSET, 0), outcome="rejected")
    replica.set("label_delay_seconds_count", lambda minute: 100 * (min(minute, ONSET) + max(minute - 69, 0)))
    return replica.down(ONSET, 23)


def test_a_catch_up_after_a_restart_fires_nothing(tmp_path):
    check(tmp_path, [catching_up()])


def test_a_replica_that_catches_up_neither_hides_nor_colours_the_drop_that_another_sees(tmp_path):
    current = Replica("b")
    CASES[0].harm(current, 0.1)
    at = {(30, "PrecisionDrop"): [(OF_MODEL, CASES[0].message)]}
    check(tmp_path, [catching_up(), current], [("PrecisionDrop", OF_MODEL)], at)


def test_a_long_load_of_the_state_is_not_kafka_being_down(tmp_path):
    replica = Replica().set("kafka_up", after_onset(1, 0, until=40))
    check(tmp_path, [replica.set("checkpoint_timestamp_seconds", after_onset(lambda m: 60 * m, None, until=40))])


def test_a_model_with_three_percent_of_its_records_labelled_fires_nothing(tmp_path):
    replica = Replica().set("records_total", counting(3, 3), stream="labels", outcome="accepted")
    replica.set("last_record_timestamp_seconds", lambda minute: 60 * minute - 20, stream="labels")
    check(tmp_path, [replica.set("label_delay_seconds_count", counting(3, 3))])


def test_a_stream_that_never_had_a_record_is_silent(tmp_path):
    replica = Replica().set("last_record_timestamp_seconds", None, stream="labels")
    labels = OF_MONITOR | {"stream": "labels"}
    message = "fraud has had no usable labels for at least 32m 0s."
    at = {(29, "StreamSilent"): [], (32, "StreamSilent"): [(labels, message)]}
    check(tmp_path, [replica], [("StreamSilent", labels)], at)


def test_stream_time_held_by_max_silence_is_silence_and_not_lag(tmp_path):
    last = 60 * ONSET
    replica = Replica().set("last_record_timestamp_seconds", lambda m: min(60 * m, last), stream="labels")
    replica.set("stream_timestamp_seconds", lambda minute: min(60 * minute, last + 1800))
    replica.set("kafka_lag_records", lambda minute: 100 * max(minute - 50, 0))
    check(tmp_path, [replica], [("StreamSilent", OF_MONITOR | {"stream": "labels"})])


def test_kafka_being_down_is_not_also_lag(tmp_path):
    replica = Replica().set("kafka_up", after_onset(1, 0))
    check(tmp_path, [replica.set("stream_timestamp_seconds", counting(60, 0))], [("KafkaDown", OF_JOB)])


def test_records_lost_between_one_instance_and_its_successor_are_seen(tmp_path):
    old, new = Replica("old").down(ONSET), Replica("new").set("kafka_lost_records_total", 500).down(0, ONSET + 3)
    check(tmp_path, [old, new], [("RecordsLost", OF_JOB | {"topic": "t"})])


def test_a_deployment_is_absent_only_when_none_of_its_replicas_answers(tmp_path):
    check(tmp_path, [Replica("a"), Replica("b").down(ONSET)])
    check(tmp_path, [Replica("a"), Replica("b", job="other").down(ONSET)], [("Absent", {"job": "other"})])
