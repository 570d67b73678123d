"""The exact ends of the bounds that pages rest on. test_intervals.py measures how often they are wrong."""

import math

import pytest
from scipy import optimize, special, stats

from streameval.stats.intervals import Mean, Share, least_gap, proven_excess, proven_rise

Z = 3.7


def likelihood_ends(share, trials):
    def end(observed, limit):
        def excess(truth):
            return 2 * trials * (special.rel_entr(observed, truth) + special.rel_entr(1 - observed, 1 - truth)) - Z**2

        if not 0 < observed < 1 or excess(abs(limit - 1e-15)) < 0:
            return limit
        return optimize.brentq(excess, observed, abs(limit - 1e-15))

    return end(share - 0.5 / trials, 0), end(share + 0.5 / trials, 1)


@pytest.mark.parametrize(("hits", "trials"), [(0, 7), (1, 2), (40, 50), (9, 9)])
def test_a_shares_interval_is_wilsons_at_any_level(hits, trials):
    share, test = Share(hits / trials, trials), stats.binomtest(hits, trials)
    assert share.interval() == pytest.approx(tuple(test.proportion_ci(0.95, "wilson")))
    assert share.interval(stats.norm.isf(0.1)) == pytest.approx(tuple(test.proportion_ci(0.8, "wilson")))


@pytest.mark.parametrize(
    ("share", "trials"), [(0, 20), (1, 20), (0.5, 1), (0.5, 2), (0.3, 40), (0.99, 5000), (1 - 1e-9, 1e9)]
)
def test_a_shares_proof_is_the_likelihood_ratio_interval(share, trials):
    assert Share(share, trials).proven() == pytest.approx(likelihood_ends(share, trials), abs=2e-9)


def test_a_share_within_rounding_of_half_a_trial_from_1_is_bounded_by_1():
    assert Share(0.95 - 1e-12, 10).proven()[1] == 1


@pytest.mark.parametrize("ends", ["interval", "proven"])
def test_slack_widens_both_ends_as_far_as_0_and_1(ends):
    lower, upper = getattr(Share(0.6, 400), ends)()
    assert getattr(Share(0.6, 400, 0.05), ends)() == pytest.approx((lower - 0.05, upper + 0.05))
    assert getattr(Share(0.6, 400, 0.7), ends)() == (0, 1)


def test_a_means_interval_is_normal_and_never_negative():
    assert Mean(0.9, 4, 100).interval() == pytest.approx(stats.norm.interval(0.95, 0.9, 0.2))
    assert Mean(0.1, 4, 100).interval()[0] == 0


@pytest.mark.parametrize(("size", "tolerance"), [(30, 0.02), (300, 2e-4), (30_000, 1e-7)])
def test_a_means_proof_is_students_t_at_one_in_ten_thousand(size, tolerance):
    t = stats.t.isf(stats.norm.sf(Z), size)
    lower, upper = Mean(50, 4 * size, size).proven()
    assert ((50 - lower) / 2, (upper - 50) / 2) == pytest.approx((t, t), rel=tolerance)


def test_a_mean_of_fewer_than_30_proves_nothing():
    assert Mean(50, 1, 29).proven() == (0, math.inf)
    assert proven_rise(Mean(50, 1, 29), Mean(1, 1, 1000)) == proven_rise(Mean(50, 1, 1000), Mean(1, 1, 29)) == 0


def test_the_doubts_of_two_sides_add_as_the_sides_of_a_right_triangle():
    assert least_gap(20, 17, 8, 12) == 20 - 8 - 5


def test_an_excess_is_what_is_left_of_the_gap_after_both_doubts():
    doubt = math.hypot(0.9 - likelihood_ends(0.9, 500)[0], likelihood_ends(0.6, 200)[1] - 0.6)
    assert proven_excess(Share(0.9, 500), Share(0.6, 200)) == pytest.approx(0.3 - doubt)


@pytest.mark.parametrize("other", [0.59, 0.6, 0.9])
def test_a_gap_that_is_small_absent_or_reversed_is_no_excess(other):
    assert proven_excess(Share(0.6, 500), Share(other, 500)) == 0


@pytest.mark.parametrize(("now", "before"), [(100, 1), (1, 100)])
def test_a_rise_is_judged_with_the_larger_variance_on_both_sides(now, before):
    doubt = Z * math.sqrt(100 / 40_000 + 100 / 90_000)
    assert proven_rise(Mean(6, now, 40_000), Mean(5, before, 90_000)) == pytest.approx(1 - doubt, abs=1e-4)
