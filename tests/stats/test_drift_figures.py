import math

import numpy as np
import pytest
from scipy import stats

from streameval.stats.drift import class_psi, ks_distance, score_edges, score_psi
from streameval.stats.histogram import Buckets


def exact(scores):
    """The counts are split over two rows, as those of negatives and positives are."""
    values, counts = np.unique(np.asarray(scores, float), return_counts=True)
    return Buckets(values, values, np.array([counts // 2, counts - counts // 2]))


def spread(*buckets):
    low, high, counts = np.array(buckets, float).T
    return Buckets(low, high, counts[None].astype(int))


def psi(before, now):
    before, now = np.divide(before, sum(before)), np.divide(now, sum(now))
    return stats.entropy(before, now) + stats.entropy(now, before)


def below(score):
    return math.nextafter(score, -math.inf)


@pytest.mark.parametrize("seed", range(3))
def test_ks_is_scipys(seed):
    rng = np.random.default_rng(seed)
    one, other = rng.normal(0, 1, 60).round(1), rng.normal(0.3, 2, 45).round(1)
    expected = stats.ks_2samp(one, other, method="asymp").statistic
    assert (ks_distance(exact(one), exact(other)), ks_distance(exact(other), exact(one))) == pytest.approx(
        (expected, expected)
    )


@pytest.mark.parametrize(("score", "share_below"), [(1, 0), (2, 0), (3, 0.1), (7, 0.4), (8.5, 0.475)])
def test_a_buckets_scores_are_taken_as_evenly_spread(score, share_below):
    assert ks_distance(spread((2, 6, 4), (8, 12, 6)), exact([score])) == pytest.approx(1 - share_below)


def test_a_bucket_as_wide_as_the_floats_does_not_overflow():
    assert ks_distance(spread((-1.6e308, 1.6e308, 8)), exact([-0.8e308])) == pytest.approx(0.75)


def test_a_score_is_the_same_after_a_float32():
    scores = np.repeat([-7.1, 0.1, 0.7, 3e30], 50)
    assert ks_distance(exact(scores), exact(scores.astype(np.float32))) == 0
    assert score_psi(exact(scores), exact(scores.astype(np.float32)), (200, 200)) == (0, 0)
    assert score_psi(exact(scores.astype(np.float32)), exact(scores), (200, 200)) == (0, 0)


@pytest.mark.parametrize("score", [1e-60, -1e-60, 1e60, -1e60])
def test_scores_that_no_float32_holds_stay_apart(score):
    assert ks_distance(exact([score]), exact([2 * score])) == 1


def test_psi_is_over_the_baselines_deciles():
    rng = np.random.default_rng(0)
    baseline, window = (rng.normal(mean, 1, size).astype(np.float32) for mean, size in ((0, 1000), (0.8, 700)))
    deciles = np.sort(baseline)[99:-1:100]
    expected = psi(*(np.bincount(deciles.searchsorted(side)) for side in (baseline, window)))
    chance = (math.sqrt(9) + 3.7) * math.sqrt(1 / 1000 + 1 / 700)
    assert score_psi(exact(baseline), exact(window), (1000, 700)) == pytest.approx(
        (expected, (math.sqrt(expected) - chance) ** 2)
    )


def test_bins_that_both_sides_leave_empty_are_not_counted():
    baseline, window = exact([0] * 500 + [1] * 500), exact([0] * 900 + [1] * 100)
    expected = class_psi({"0": 500, "1": 500}, {"0": 900, "1": 100}, (1000, 1000))
    assert score_psi(baseline, window, (1000, 1000)) == pytest.approx(expected)


@pytest.mark.parametrize("moved_to", [0.25, 0.75])
def test_a_constant_score_that_moves_either_way_is_drift(moved_to):
    floor = 0.5 / 200
    value = score_psi(exact([0.5] * 400), exact([moved_to] * 200), (400, 200)).value
    assert value == pytest.approx(2 * (1 - floor) * math.log(1 / floor))


def test_a_score_that_a_tenth_share_has_a_bin_of_its_own():
    scores = [*range(1, 41), *[41] * 10, *range(51, 101)]
    assert score_edges(exact(scores)).tolist() == [10, 20, 30, 40, below(41), 41, 60, 70, 80, 90]


def test_a_score_that_fewer_share_has_none():
    scores = [*range(1, 41), *[41] * 10, *range(51, 102)]
    assert score_edges(exact(scores)).tolist() == [11, 21, 31, 41, 51, 61, 71, 81, 91]


@pytest.mark.parametrize(
    ("zeros", "edges"),
    [
        (980, [below(0), 0, below(1), 4, 8, 12, 16, 20]),
        (20, [below(0), 0, below(1), 4, 8, 12, 16, 20]),
        (19, [below(0), 0, 1, 5, 9, 13, 17]),
    ],
)
def test_the_rest_get_five_bins_once_shared_scores_are_half_of_the_baseline(zeros, edges):
    assert score_edges(exact([0] * zeros + list(range(1, 21)))).tolist() == edges


def test_even_one_other_score_gets_a_bin():
    assert score_edges(exact([0] * 99 + [5])).tolist() == [below(0), 0, below(5), 5]


def test_class_psi_and_the_part_that_chance_cannot_explain():
    expected = psi([600, 300, 100], [100, 150, 250])
    chance = (math.sqrt(2) + 3.7) * math.sqrt(1 / 800 + 1 / 400)
    found = class_psi({"a": 600, "b": 300, "c": 100}, {"c": 250, "b": 150, "a": 100}, (800, 400))
    assert found == pytest.approx((expected, (math.sqrt(expected) - chance) ** 2))


def test_two_classes_have_one_degree_of_freedom():
    value, proven = class_psi({"a": 900, "b": 100}, {"a": 100, "b": 900}, (1000, 1000))
    assert proven == pytest.approx((math.sqrt(value) - 4.7 * math.sqrt(2 / 1000)) ** 2)


def test_a_small_difference_proves_nothing():
    found = class_psi({"a": 500, "b": 500}, {"a": 520, "b": 480}, (1000, 1000))
    assert found == pytest.approx((psi([500, 500], [520, 480]), 0))


def test_classes_with_under_20_expected_in_the_smaller_sample_share_a_bin():
    baseline = {"common": 900, "just enough": 80, "rare": 38, "gone": 6}
    window = {"common": 220, "just enough": 5, "rare": 19, "new": 12}
    assert class_psi(baseline, window, (1024, 256)).value == pytest.approx(psi([900, 80, 44], [220, 5, 31]))


def test_a_long_tail_of_classes_seen_once_is_no_drift():
    baseline, window = ({"common": 500} | {f"{side}{n}": 1 for n in range(500)} for side in "ab")
    assert class_psi(baseline, window, (1000, 1000)) == pytest.approx((0, 0))
