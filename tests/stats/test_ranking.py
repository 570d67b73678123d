import itertools
import math

import numpy as np
import pytest
from sklearn import metrics as sk

from streameval.stats.histogram import Buckets
from streameval.stats.ranking import Ranking


def ranked(*buckets, unscored=(0, 0)):
    """From (negatives, positives, whether the bucket holds several scores), best first."""
    negatives, positives, mixed = np.array(buckets[::-1]).T
    low = np.arange(len(buckets), dtype=float)
    return Ranking(Buckets(low, low + mixed / 2, np.array([negatives, positives])), unscored)


def sample(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(60) < 0.4
    scores = rng.normal(labels).round(1)
    values, place = np.unique(scores, return_inverse=True)
    counts = np.array([np.bincount(place[labels == side], minlength=len(values)) for side in (False, True)])
    return labels, scores, Ranking(Buckets(values, values, counts))


def average_precision(labels):
    labels = np.array(labels, bool)
    return (labels.cumsum() / np.arange(1, len(labels) + 1))[labels].mean()


@pytest.mark.parametrize("seed", range(2))
def test_ties_are_scored_as_scikit_learn_scores_them(seed):
    labels, scores, ranking = sample(seed)
    assert ranking.roc_auc == pytest.approx((sk.roc_auc_score(labels, scores), 0))
    assert ranking.average_precision == pytest.approx((sk.average_precision_score(labels, scores), 0))


def test_the_curves_are_scikit_learns():
    labels, scores, ranking = sample(0)
    precision, recall, _ = sk.precision_recall_curve(labels, scores)
    fpr, tpr, thresholds = (list(column[1:]) for column in sk.roc_curve(labels, scores, drop_intermediate=False))
    assert ranking.curves() == {
        "pr": {"threshold": thresholds, "recall": list(recall[-2::-1]), "precision": list(precision[-2::-1])},
        "roc": {"threshold": thresholds, "fpr": fpr, "tpr": tpr},
    }


def test_with_one_class_only_what_is_defined_is_given():
    negatives, positives = ranked((3, 0, False)), ranked((0, 3, False))
    assert [negatives.roc_auc, negatives.average_precision, negatives.break_even(), positives.roc_auc] == [None] * 4
    assert (negatives.curves(), list(positives.curves()), positives.average_precision) == ({}, ["pr"], (1, 0))


def test_the_unscored_tie_for_last_place_and_have_no_threshold():
    ranking = ranked((1, 2, False), (2, 1, False), unscored=(4, 2))
    tied = ranked((1, 2, False), (2, 1, False), (4, 2, False))
    assert (ranking.roc_auc, ranking.average_precision) == (tied.roc_auc, tied.average_precision)
    assert ranking.curves()["roc"]["threshold"] == [1, 0, None]


@pytest.mark.parametrize("buckets", [[(1, 2), (3, 2), (0, 1)], [(2, 1), (1, 3)], [(0, 1), (4, 1)], [(3, 1), (0, 2)]])
def test_mixed_buckets_give_the_mean_over_their_inner_orders_and_a_bound_on_all(buckets):
    inner = [set(itertools.permutations([0] * negatives + [1] * positives)) for negatives, positives in buckets]
    orders = [np.concatenate(parts) for parts in itertools.product(*inner)]
    aucs = [order.cumsum()[order == 0].mean() / order.sum() for order in orders]
    precisions = np.array([average_precision(order) for order in orders])
    ranking = ranked(*((*bucket, True) for bucket in buckets))
    assert ranking.roc_auc == pytest.approx((np.mean(aucs), max(aucs) - np.mean(aucs)))
    assert ranking.average_precision.value == pytest.approx(precisions.mean())
    assert ranking.average_precision.error_bound >= np.abs(precisions - precisions.mean()).max() - 1e-12


@pytest.mark.parametrize(("before", "size"), [(0, 256), (0, 257), (100, 400), (256, 30), (257, 300), (5000, 7000)])
def test_a_lone_positive_in_a_large_bucket_is_as_likely_at_each_rank(before, size):
    expected = math.fsum(1 / rank for rank in range(before + 1, before + size + 1)) / size
    value, bound = ranked((before, 0, False), (size - 1, 1, True)).average_precision
    assert value == pytest.approx(expected, rel=1e-10, abs=0)
    assert bound == pytest.approx(1 / (before + 1) - expected)


def test_the_bound_on_average_precision_reaches_down_to_the_worst_order():
    value, bound = ranked((0, 2, False), (1, 30, True)).average_precision
    assert value - bound == pytest.approx(average_precision([1, 1, 0] + [1] * 30))


@pytest.mark.parametrize("seed", range(2))
def test_aucs_trials_follow_from_delongs_variance(seed):
    labels, scores, ranking = sample(seed)
    wins = (np.sign(scores[labels, None] - scores[~labels]) + 1) / 2
    spread = wins.mean() * (1 - wins.mean())
    variance = sum(side.var() / len(side) + spread / len(side) ** 2 for side in (wins.mean(0), wins.mean(1)))
    assert ranking.roc_auc_trials() == pytest.approx(spread / variance)


@pytest.mark.parametrize("buckets", [[(0, 3), (8, 0)], [(0, 8), (3, 0)], [(8, 0), (0, 3)]])
def test_an_auc_of_0_or_1_has_as_many_trials_as_the_rarer_class(buckets):
    assert ranked(*((*bucket, False) for bucket in buckets)).roc_auc_trials() == 3


def test_a_bucket_that_the_top_splits_gives_its_share():
    ranking = ranked((1, 3, False), (6, 2, False), (5, 1, False))
    assert [ranking.hits_in_top(n) for n in (0, 2, 4, 8, 18, 99)] == [0, 1.5, 3, 4, 6, 6]
    assert ranking.break_even() == 3.5 / 6


def test_precision_is_read_at_the_highest_threshold_that_reaches_the_recall():
    labels, scores, ranking = sample(1)
    precision, recall, _ = sk.precision_recall_curve(labels, scores)
    recalls = np.arange(21) / 20
    expected = [precision[recall >= max(wanted, 1e-9)][-1] for wanted in recalls]
    assert ranking.precision_at(recalls) == pytest.approx(expected)


def test_precision_inside_a_mixed_bucket_counts_its_share_of_the_false_alarms():
    ranking = ranked((1, 0, False), (8, 4, True))
    assert ranking.precision_at(np.array([0, 0.5, 0.6, 1])) == pytest.approx([1 / 4, 2 / 7, 3 / 10, 4 / 13])


def test_a_recall_that_rounds_up_does_not_ask_for_one_more_hit():
    assert 0.07 * 100 > 7
    assert ranked((0, 7, False), (50, 93, False)).precision_at(np.array([0.07])) == [1]


def test_the_roc_curve_is_straight_across_a_tie_and_at_its_top_where_it_rises():
    ranking = ranked((0, 1, False), (4, 2, False), (0, 3, False), (1, 2, False), (5, 2, False))
    rates = np.array([0, 0.1, 0.4, 0.45, 0.75, 1])
    assert ranking.true_positive_rate_at(rates) == pytest.approx([0.1, 0.15, 0.6, 0.7, 0.9, 1])


def test_the_roc_curve_starts_at_the_origin():
    assert ranked((4, 2, False)).true_positive_rate_at(np.array([0, 0.25, 1])) == pytest.approx([0, 0.25, 1])


def test_a_rate_that_rounds_down_still_reaches_its_rise():
    assert 0.29 * 100 < 29
    assert ranked((29, 0, False), (0, 1, False), (71, 0, False)).true_positive_rate_at(np.array([0.29])) == [1]
