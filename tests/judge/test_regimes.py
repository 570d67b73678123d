"""The judge in `backtest`, on the smallest streams that show each point. The benchmark `regimes` has larger ones."""

import io
import json
import math
from dataclasses import replace
from functools import partial
from statistics import NormalDist

import numpy as np
import pytest
from rich.console import Console
from sklearn.metrics import roc_auc_score

from harness import regimes
from harness.habits import DAY
from harness.regimes import REGIMES, Regime, time_of
from streameval.core.times import HOUR, MINUTE
from streameval.export import backtests

CHANGE = 10.4
"""The judge has had eight days to learn."""


def small(name, a_day, **changes):
    return replace(REGIMES[name], **{"a_day": a_day, "change_day": CHANGE, "days": 11} | changes)


def findings_of(regime):
    return regime.backtest(seed=0).snapshot.findings


def hours_after(time, day=CHANGE):
    return (time - time_of(day)) / HOUR


@pytest.fixture(scope="module")
def thin():
    return Regime(partial(regimes.binary, changed_gap=0.9), 120, "drop", 14.4, 27, mend_day=22).backtest(seed=0)


def test_a_thin_streams_drop_opens_within_days_stays_open_and_closes_after_the_mend(thin):
    (finding,) = [one for one in thin.snapshot.findings if one.kind != "stream"]
    assert (finding.kind, 24 < hours_after(finding.start, 14.4) < 7 * 24) == ("drop", True)
    assert 0 < hours_after(finding.end, 22) <= 5 * 24


def test_the_smallest_drop_that_a_stream_can_show_is_said(thin):
    (drop,) = json.loads(backtests.as_json(thin))["smallest_drops"]
    assert (drop["model"], drop["metric"]) == ("default", "roc_auc")
    assert drop["day"] / 5 < drop["week"] < 0.885 - 0.738 < drop["day"]  # its AUC fell so, and that took days to find
    assert f"must fall by {drop['day']:.2g} to be found within a day" in drop["summary"]
    assert drop["summary"] in " ".join(printed(thin).split())


def printed(backtest):
    console = Console(file=io.StringIO())
    for one in backtests.as_tables(backtest):
        console.print(one)
    return console.file.getvalue()


def test_a_class_that_collapses_is_named_and_does_not_page():
    (finding,) = [one for one in findings_of(small("a class collapses", 2000)) if one.kind != "prediction_drift"]
    assert (finding.kind, finding.class_name, finding.metric, finding.end) == ("class_drop", "wasp", "recall", None)
    assert (0 < hours_after(finding.start) < 8, finding.latest) == (True, 0)


@pytest.mark.parametrize(("name", "metric"), [("overconfidence", "calibration_error"), ("bias", "mean_error")])
def test_predictions_that_rank_as_well_as_before_can_be_miscalibrated(name, metric):
    (finding,) = [one for one in findings_of(small(name, 6000)) if one.kind != "prediction_drift"]
    assert (finding.kind, finding.metric, finding.end) == ("miscalibrated", metric, None)
    assert hours_after(finding.start) > 0
    assert abs(finding.now) > 2 * abs(finding.before)


def test_sloppy_boxes_page_for_their_map():
    (finding,) = [one for one in findings_of(small("sloppy boxes", 300)) if one.severity == "critical"]
    assert (finding.metric, finding.end, hours_after(finding.start) > 0) == ("mean_average_precision", None, True)
    assert finding.now < finding.before - 0.2


def test_crowded_scores_have_their_auc_judged():
    regime = small("crowded scores", 3000)
    (finding,) = findings_of(regime)
    predictions, labels = regime.tables(seed=0)
    rows = labels["id"].to_numpy()
    is_before = predictions["timestamp"].to_numpy()[rows] * 1e6 < time_of(CHANGE)
    before = roc_auc_score(labels["label"].to_numpy()[is_before], predictions["score"].to_numpy()[rows][is_before])
    assert (finding.kind, finding.metric, 0 < hours_after(finding.start) < 8) == ("drop", "roc_auc", True)
    assert finding.before == pytest.approx(before, abs=0.02)


def flattened(draw):
    """No score is flagged, before or after, so only the AUC can tell."""
    columns = regimes.healthy(draw)
    score = np.where(draw.is_changed, draw.rng.uniform(0.41, 0.42, len(draw.time)), 0.49 * columns.predictions["score"])
    return columns._replace(predictions={"score": score})


def test_a_drop_stays_open_though_the_faults_scores_are_crowded():
    (finding,) = [one for one in findings_of(Regime(flattened, 500, "drop", 8.4, 14)) if one.kind == "drop"]
    assert (finding.metric, finding.end, finding.latest) == ("roc_auc", None, pytest.approx(0.5, abs=0.25))


def test_the_onset_of_a_sharp_fault_is_within_a_quarter_of_an_hour_and_latest_follows_it():
    def easing(draw):
        return regimes.binary(draw, changed_gap=np.where(draw.time < 0.7 * DAY, 0, 0.4))

    (finding,) = [one for one in findings_of(Regime(easing, 20_000, "drop", 0.41, 1)) if one.kind == "drop"]
    assert abs(finding.onset - time_of(0.41)) <= 15 * MINUTE
    recall_by_then = 1 - NormalDist(0.4).cdf(1.7 / 2 + math.log(0.7 / 0.3) / 1.7)
    assert (finding.metric, finding.latest) == ("recall", pytest.approx(recall_by_then, abs=0.06))
    assert finding.latest > finding.now + 0.05


def test_a_holiday_pages_unless_the_calendar_has_it():
    def pages(holidays):
        keys = {"calendar": {"timezone": "Pacific/Honolulu", "holidays": holidays}}
        findings = findings_of(small("a holiday", 4000, change_day=9.5, days=11, keys=keys))
        return [hours_after(one.start, 9.4) // 24 for one in findings if one.severity == "critical"]

    assert (pages([]), pages(["2026-03-11"])) == ([0], [])


def test_a_nightly_job_that_moves_does_not_page():
    assert findings_of(small("a job moves", 4000, days=12)) == []


def test_a_burst_of_missed_positives_pages_only_if_it_lasts():
    def ring(minutes, draw):
        columns, since = regimes.healthy(draw), draw.time - 0.5 * DAY
        is_in_ring = (since >= 0) & (since < 60 * minutes) & (draw.rng.random(len(since)) < 0.5)
        columns.predictions["score"][is_in_ring], columns.labels["label"][is_in_ring] = 0.01, True
        return columns

    def kinds(minutes):
        return [one.kind for one in findings_of(Regime(partial(ring, minutes), 30_000, None, days=1))]

    assert ("drop" in kinds(10), "drop" in kinds(60)) == (False, True)


WAITING = {"default_label": 0, "label_wait": "2d"}


def positives_only(draw, changed_gap):
    columns = regimes.binary(draw, changed_gap=changed_gap)
    return columns._replace(delay=np.where(columns.labels["label"], draw.rng.exponential(1800, len(draw.time)), np.inf))


def test_with_a_default_label_a_drop_is_found_before_the_wait_ends():
    regime = Regime(partial(positives_only, changed_gap=-0.5), 3000, "drop", 1.4, 2, keys=WAITING)
    (finding,) = [one for one in findings_of(regime) if one.kind == "drop"]
    assert 0 < hours_after(finding.start, 1.4) < 6
    assert abs(hours_after(finding.onset, 1.4)) < 2


def test_default_labels_prove_nothing_while_the_source_of_labels_is_silent():
    def silent(draw):
        columns = positives_only(draw, changed_gap=1.7)
        return columns._replace(delay=np.where(draw.time + columns.delay < 3.4 * DAY, columns.delay, np.inf))

    findings = findings_of(Regime(silent, 3000, None, days=6, keys=WAITING))
    assert [one.metric for one in findings if one.severity == "critical" or "silence" in one.metric] == [
        "labels_silence"
    ]


def test_a_slice_beyond_the_300th_is_judged():
    def shops(draw):
        shop = draw.rng.integers(0, 320, len(draw.time))
        shop[(draw.time > 0.1 * DAY) & (draw.rng.random(len(shop)) < 0.05)] = 999
        columns = regimes.binary(draw._replace(is_changed=draw.is_changed & (shop == 999)), changed_gap=-1.7)
        return columns._replace(predictions=columns.predictions | {"shop": shop})

    findings = findings_of(Regime(shops, 20_000, None, 0.5, 1, keys={"slices": ["shop"], "max_slice_values": 400}))
    (finding,) = [one for one in findings if one.kind != "prediction_drift"]
    assert (finding.kind, finding.slice, finding.start % HOUR) == ("slice_drop", "999", 0)
