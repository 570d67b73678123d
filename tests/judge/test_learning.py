"""The judge on simulated weeks, handed to it as tallies. The benchmark `paging` has many more."""

import numpy as np
import pytest

from harness.habits import DAY, START, healthy, with_fault
from harness.regimes import Columns, Regime, binary, time_of
from harness.regimes import healthy as healthy_binary
from harness.trials import Trial
from streameval.core.times import SECOND, iso

LEARNT = 16
FAULT = LEARNT + 0.5


def day_of(time):
    return (time / SECOND - START) / DAY


def summary(findings):
    return [(one.kind, one.model, one.slice, one.end is None) for one in drops(findings)]


def drops(findings):
    """Shuffled scores are miscalibrated too."""
    return [one for one in findings if one.kind not in ("prediction_drift", "miscalibrated")]


@pytest.fixture(scope="module")
def traffic():
    return healthy("cycles", 30, seed=0, a_minute=30)


@pytest.fixture(scope="module")
def learnt(traffic):
    trial = Trial()
    assert trial.play(traffic, LEARNT) == []
    return trial


def test_a_lasting_fault_pages_once_and_is_not_learnt(traffic, learnt):
    (finding,) = drops(learnt.branch(has_slices=False).play(with_fault(traffic, "shuffle", FAULT), 30))
    assert (finding.kind, finding.end) == ("drop", None)
    assert 0 < day_of(finding.start) - FAULT < 2 / 24
    assert f" from {finding.before:.3g} to {finding.now:.3g} over " in finding.summary


def test_a_mended_fault_closes_and_no_slice_is_blamed_for_sharing_in_it(traffic, learnt):
    findings = learnt.branch().play(with_fault(traffic, "dead", FAULT, FAULT + 0.25), LEARNT + 2)
    assert summary(findings) == [("drop", "v1", None, False)]
    assert 0 < day_of(drops(findings)[0].end) - FAULT - 0.25 < 1.5 / 24


def test_an_outage_is_not_learnt_so_the_next_one_pages_as_soon_and_the_days_between_are_quiet():
    def twice_out(draw):
        columns, day = healthy_binary(draw), draw.time / DAY
        is_out = ((day > 11.4) & (day < 13.4)) | ((day > 17.6) & (day < 18.6))
        return columns._replace(predictions={"score": np.where(is_out, 0, columns.predictions["score"])})

    findings = Regime(twice_out, 2000, None, days=20).backtest(0).snapshot.findings
    for kind in ("drop", "prediction_drift"):
        days = [(one.start - time_of(0)) / SECOND / DAY for one in findings if one.kind == kind]
        assert days == pytest.approx([11.45, 17.65], abs=0.05)


def test_a_dip_that_comes_each_day_from_some_day_on_is_learnt():
    def dipping(draw):
        return binary(draw._replace(is_changed=draw.is_changed & (draw.time % DAY < 2 * 3600)), changed_gap=0)

    findings = Regime(dipping, 6000, None, change_day=11, days=22).backtest(0).snapshot.findings
    days = [(one.start - time_of(0)) / SECOND / DAY for one in findings if one.kind == "drop"]
    assert 11 < min(days) <= max(days) < 17


def test_rare_huge_errors_page_once_though_some_minutes_have_none():
    def in_wrong_units(draw):
        truth = draw.rng.lognormal(3, 0.4, len(draw.time))
        is_wrong = draw.is_changed & (draw.rng.random(len(truth)) < 0.08)
        value = truth * draw.rng.lognormal(0, 0.2, len(truth))
        return Columns({"value": np.where(is_wrong, 60 * value, value)}, {"label": truth})

    regime = Regime(in_wrong_units, 3000, None, change_day=9.4, days=12, keys={"task": "regression"})
    assert [one.end for one in regime.backtest(0).snapshot.findings if one.kind == "drop"] == [None]


def test_a_canary_that_is_withdrawn_after_a_week_pages_no_second_time():
    def with_canary(draw):
        is_canary = draw.is_changed & (draw.rng.random(len(draw.time)) < 0.2)
        columns = binary(draw._replace(is_changed=is_canary))
        return columns._replace(predictions=columns.predictions | {"model": np.where(is_canary, "v2", "v1")})

    regime = Regime(with_canary, 2000, None, change_day=15, mend_day=22, days=26, keys={"champion": "v1"})
    kinds = [one.kind for one in regime.backtest(0).snapshot.findings if one.severity == "critical"]
    assert kinds == ["challenger_worse"]


def test_a_broken_slice_is_named(traffic, learnt):
    findings = learnt.branch().play(with_fault(traffic, "slice2", FAULT), LEARNT + 2)
    assert summary(findings) == [("slice_drop", "v1", "r2", True)]


def test_a_slow_slide_pages(traffic, learnt):
    findings = learnt.branch(has_slices=False).play(with_fault(traffic, "slide", FAULT), LEARNT + 7)
    assert summary(findings) == [("drop", "v1", None, True)]


@pytest.mark.parametrize(("fault", "expected"), [("canary", [("drop", "v2", None, True)]), ("twin", [])])
def test_a_new_model_is_held_against_the_one_before_it(traffic, learnt, fault, expected):
    assert summary(learnt.branch(has_slices=False).play(with_fault(traffic, fault, FAULT), LEARNT + 3)) == expected


def test_a_challenger_is_held_against_the_champion_from_the_first_day(traffic):
    findings = Trial(regions=[], champion="v1").play(with_fault(traffic, "canary", 0.3), 2)
    assert summary(findings) == [("challenger_worse", "v2", None, True)]


def test_baseline_since_accepts_a_lasting_change(traffic):
    trial = Trial(regions=[], alerts={"baseline_since": iso((START + 12 * DAY) * SECOND)})
    (finding,) = drops(trial.play(with_fault(traffic, "shuffle", 10.5), 24))
    assert (day_of(finding.start) < 11, day_of(finding.end)) == (True, 12)
    assert summary(trial.play(with_fault(with_fault(traffic, "shuffle", 10.5), "shuffle", 24.5, seed=1), 26))[1:] == [
        ("drop", "v1", None, True)
    ]


def test_a_higher_sensitivity_pages_sooner(traffic):
    faulty = with_fault(traffic, "slide", 11)
    high, low = (Trial(regions=[], alerts={"sensitivity": one}).play(faulty, 19)[0].start for one in ("high", "low"))
    assert high < low


def test_errors_that_follow_the_day_hide_no_rise(traffic):
    (finding,) = Trial("regression", regions=[]).play(with_fault(traffic, "errors", FAULT), LEARNT + 1)
    assert (finding.metric, 0 < day_of(finding.start) - FAULT < 8 / 24) == ("mean_absolute_error", True)
