"""A healthy model draws no finding when its traffic changes, and a fault at such a time is still found."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from harness.habits import DAY, HOUR, Traffic, healthy, with_fault
from harness.regimes import Columns, Regime, time_of
from harness.trials import Trial
from streameval.judge.like_days import LikeDays
from streameval.judge.past import DaysOff, Past
from streameval.judge.signals import ACCURACY
from tests.judge.tallies import wrong
from tests.judge.test_learning import day_of

LEARNT, DAYS = 16, 30
FRIDAY, SATURDAY = 18, 19


@cache
def traffic_of(kind):
    return healthy(kind, DAYS, seed=0)


def drawn(traffic, shares):
    """`shares` has each share of the records, by the day from which it holds."""
    of_each = np.take([*shares.values()], np.searchsorted([*shares], traffic.time / DAY, "right") - 1)
    return np.random.default_rng(0).random(len(of_each)) < of_each


def with_volume(traffic, shares):
    is_kept = drawn(traffic, shares)
    return Traffic(*(column[is_kept] for column in vars(traffic).values()))


def with_new_model(traffic, shares):
    return replace(traffic, is_new_model=drawn(traffic, {0: 0} | shares))


def found(traffic, days=DAYS, task="binary"):
    findings = Trial(task, regions=[]).play(traffic, days)
    return [one for one in findings if one.kind in ("drop", "miscalibrated") and day_of(one.start) > LEARNT]


def test_growth_does_not_make_the_harder_weekend_a_drop():
    assert found(with_volume(traffic_of("weekends"), {0: 0.1, SATURDAY: 1}), SATURDAY + 3) == []


def test_days_off_have_as_large_a_share_of_the_baseline_as_of_the_days_that_are_judged():
    working, off = wrong(100), wrong(300)
    week = {4: 10 * working, 5: 10 * working, 6: working, 7: working, 8: working, 9: off, 10: off}  # from a Monday
    like_days = LikeDays(
        [ACCURACY], Past(1, 0, 0, days={day: one[None] for day, one in week.items()}), [*week], DaysOff()
    )
    readings = like_days.compare((3 * working + off)[None], np.array([15]), np.array([3000, 1000]))
    assert (readings.before.item(), readings.now.item()) == pytest.approx((0.85, 0.85))


def test_a_new_model_that_got_its_traffic_on_a_weekend_is_no_worse_than_its_elder():
    assert found(with_new_model(traffic_of("weekends"), {22.5: 0.01, 24.5: 0.1, 26: 0.9}), 29) == []


def test_a_canary_that_served_only_the_harder_hours_is_no_worse_than_its_elder():
    assert found(with_new_model(traffic_of("cycles"), {17.35: 0.3, 17.7: 0}), 19, "regression") == []


@pytest.mark.parametrize(
    ("change", "shares"), [(with_new_model, {FRIDAY: 1}), (with_volume, {0: 1, FRIDAY: 0.1})], ids=["retired", "fallen"]
)
def test_the_late_labels_of_earlier_traffic_are_no_drop(change, shares):
    assert found(change(traffic_of("nightly"), shares), FRIDAY + 4) == []


@pytest.mark.parametrize("kind", ["weekends", "nightly"])
@pytest.mark.parametrize("shares", [{0: 1, 17.5: 0.3}, {0: 0.3, 17.5: 1}], ids=["falls", "rises"])
def test_a_fault_that_comes_with_a_change_of_volume_is_found_within_the_hour(kind, shares):
    findings = found(with_fault(with_volume(traffic_of(kind), shares), "dead", 17.5), 18)
    assert [0 < day_of(one.start) - 17.5 < 1 / 24 for one in findings if one.kind == "drop"] == [True]


def slow_mistakes(task, share_after, draw):
    """One prediction in ten is a mistake until the change, and those are labelled hours after the others."""
    is_wrong = draw.rng.random(len(draw.time)) < np.where(draw.is_changed, share_after, 0.1)
    label = draw.rng.integers(2, size=len(is_wrong))
    predictions, labels = {
        "binary": ({"score": np.where(label ^ is_wrong, 0.9, 0.1)}, label),
        "multiclass": ({"prediction": label + is_wrong}, label),
        "regression": ({"value": 20 + draw.rng.normal(0, np.where(is_wrong, 9, 1))}, 20 + label / 9),
        "rating": ({}, 1 - is_wrong),
    }[task]
    return Columns(predictions, {"label": labels}, draw.rng.exponential(np.where(is_wrong, 4 * HOUR, 60)))


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression", "rating"])
def test_mistakes_that_are_labelled_late_page_after_a_fall_in_traffic_only_if_they_are_more(task):
    def pages(share_after):
        regime = Regime(partial(slow_mistakes, task, share_after), 8000, None, 2.3, 3, growth=0.05, keys={"task": task})
        return [one.start > time_of(2.3) for one in regime.backtest(0).snapshot.findings if one.kind == "drop"]

    assert (pages(0.1), pages(0.9)) == ([], [True])


@pytest.mark.parametrize("keys", [{}, {"champion": "v1"}, {"champion": "v2"}])
def test_a_model_that_is_rolled_back_on_its_first_day_pages_once_and_only_if_it_was_worse(keys):
    def tried(share, draw):
        columns = slow_mistakes("multiclass", share, draw)
        return columns._replace(predictions=columns.predictions | {"model": np.where(draw.is_changed, "v2", "v1")})

    def paged(share):
        regime = Regime(partial(tried, share), 8000, None, 2.1, 3, mend_day=2.6, keys={"task": "multiclass"} | keys)
        return [one.model for one in regime.backtest(0).snapshot.findings if one.severity == "critical"]

    assert (paged(0.1), paged(0.6)) == ([], ["v2"])


@pytest.mark.parametrize(
    ("shares", "champion"),
    [
        pytest.param({0: 0, 1.2: 1}, None, id="retired before a day is learnt"),
        pytest.param({0: 0, 2.1: 1, 3.4: 0}, None, id="rolled back on its second day"),
        pytest.param({0: 0, 2.1: 1, 3.4: 0}, "v1", id="rolled back to the champion"),
        pytest.param({0: 0, 2.1: 1, 2.2: 0}, "v2", id="the champion is rolled back"),
        pytest.param({0: 0.5, 2.3: 0.1, 3.2: 0.5}, "v2", id="the champion wins its traffic back"),
    ],
)
def test_traffic_that_moves_between_two_equal_models_draws_no_page(shares, champion):
    def shared(draw):
        columns = slow_mistakes("multiclass", 0.1, draw)
        models = np.where(drawn(draw, shares), "v2", "v1")
        return columns._replace(predictions=columns.predictions | {"model": models})

    regime = Regime(shared, 20_000, None, days=int(max(shares)) + 1, keys={"task": "multiclass", "champion": champion})
    assert [one.summary for one in regime.backtest(1).snapshot.findings if one.severity == "critical"] == []
