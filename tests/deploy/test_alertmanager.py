import subprocess

import pytest

from harness.programs import require
from tests.deploy.alertmanager import CONFIG_FILE, HOW_TO_GET_IT, Alertmanager
from tests.deploy.scenarios import ALERTS


def amtool(*arguments):
    command = [require("amtool", HOW_TO_GET_IT), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def alert(name, **labels):
    return {"alertname": ALERTS[name]["alert"]} | ALERTS[name]["labels"] | labels


def test_the_config_is_valid_and_only_critical_alerts_page():
    assert "SUCCESS" in amtool("check-config", CONFIG_FILE)
    for name in ALERTS:
        labels = alert(name)
        matchers = [f"{key}={value}" for key, value in labels.items()]
        receiver = amtool("config", "routes", "test", f"--config.file={CONFIG_FILE}", *matchers).strip()
        assert receiver == {"critical": "page", "warning": "ticket"}[labels["severity"]]


def of_model(*names):
    return [alert(name, monitor="fraud", model="champion") for name in names]


def of_class(name, class_name):
    return of_model(name)[0] | {"class": class_name}


def silent(stream, job="eval"):
    return alert("StreamSilent", job=job, monitor="fraud", stream=stream)


RANKED = ["PrecisionDrop", "RecallDrop", "AucDrop", "AccuracyDrop", "ChallengerWorse", "BelowFloor", "PredictionDrift"]
BEHIND = alert("FallingBehind", job="eval", monitor="fraud")
TOPIC_MISSING = alert("TopicMissing", job="eval", monitor="fraud", topic="t")
CAUSES_AND_SYMPTOMS = [
    *(of_model(*RANKED[first:]) for first in range(len(RANKED) - 1)),
    of_model("ErrorRise", "AboveCeiling", "PredictionDrift"),
    [*of_model("AccuracyDrop", "Miscalibrated"), of_class("ClassDrop", "cat")],
    [of_class("BelowFloor", "cat"), of_class("ClassDrop", "cat")],
    [silent("predictions"), silent("labels")],
    [alert("RecordsRejected", job="eval", monitor="fraud", stream="labels"), silent("labels")],
    [TOPIC_MISSING, silent("labels"), BEHIND],
    of_model("QualityDrop", "BelowFloor", "PredictionDrift"),
    [alert("KafkaDown", job="eval"), silent("labels"), BEHIND],
    [alert("CheckpointStale", job="eval"), BEHIND],
]


@pytest.mark.parametrize("alerts", CAUSES_AND_SYMPTOMS, ids=lambda alerts: alerts[0]["alertname"])
def test_a_cause_inhibits_its_symptoms_and_nothing_else(alerts, tmp_path):
    unrelated = [alert("PredictionDrift", monitor="fraud", model="challenger"), silent("labels", job="other")]
    if alerts[0] is TOPIC_MISSING:
        unrelated.append(silent("labels") | {"monitor": "churn"})
    if "class" in alerts[0]:
        unrelated.append(of_class("ClassDrop", "dog"))
    expected = [alerts[0], *unrelated]
    with Alertmanager(tmp_path) as alertmanager:
        alertmanager.post(alerts + unrelated)
        left = alertmanager.until(lambda: len(left := alertmanager.uninhibited()) <= len(expected) and left)
    assert all(labels in left for labels in expected)
