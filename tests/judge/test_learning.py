"""The judge on simulated weeks, handed to it as tallies. The benchmark `paging` has many more."""

import pytest

from harness.habits import DAY, START, healthy, with_fault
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
