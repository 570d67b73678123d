"""Tables of histograms against a plain dictionary of buckets."""

from collections import defaultdict

import numpy as np
import pytest

from streameval.core.arrays import order_in_groups
from streameval.stats.histogram import Histograms, order_keys


def drawn(seed, probability, groups=(3, 4, 9), size=60):
    rng = np.random.default_rng(seed)
    scores = (rng.random(size) if probability else rng.normal(0, 3, size)).round(2)
    return rng.choice(groups, size), scores, rng.integers(1, 100, (2, size)).astype(np.int8)


def plain(scores, counts, capacity, probability, least_shift=0):
    """The least shift that fits, and the (low, high, *counts) of each bucket."""
    keys = order_keys(scores, probability).tolist()
    shift = next(bits for bits in range(least_shift, 65) if len({key % 2**64 >> bits for key in keys}) <= capacity)
    members = defaultdict(list)
    for at, key in enumerate(keys):
        members[key % 2**64 >> shift].append(at)
    return shift, sorted((min(scores[at]), max(scores[at]), *counts[:, at].sum(axis=1)) for at in members.values())


def listed(buckets):
    assert buckets.counts.dtype == np.int64
    return list(zip(buckets.low, buckets.high, *buckets.counts, strict=True))


def described(table):
    assert table.capacities.dtype == table.shifts.dtype == np.int64
    groups = zip(table.keys.tolist(), table.capacities.tolist(), table.shifts.tolist(), strict=True)
    assert (table.starts[0], table.starts[-1], len(table.starts)) == (0, len(table.low), len(table.keys) + 1)
    return table.probability, {group: (limit, shift, listed(table.buckets(group))) for group, limit, shift in groups}


def expected(groups, scores, counts, capacities, probability):
    return probability, {
        group: (limit, *plain(scores[groups == group], counts[:, groups == group], limit, probability))
        for group, limit in capacities.items()
    }


def one_group(scores, counts, capacity=8, group=0, **more):
    return Histograms.of(np.full(len(scores), group), np.array(scores), np.array([counts]), capacity, True, **more)


@pytest.mark.parametrize(
    ("probability", "scores"),
    [
        (True, [0, 5e-324, 1e-9, 0.25, np.nextafter(0.5, 0), 0.5, np.nextafter(0.5, 1), 0.75, 1 - 1e-16, 1]),
        (False, [-1e308, -2, -1, -5e-324, 0, 5e-324, 0.5, 1, 1e308]),
    ],
)
def test_keys_rise_with_the_scores_and_there_is_one_zero(probability, scores):
    keys = order_keys(np.array(scores), probability).tolist()
    assert keys == sorted(set(keys))
    assert order_keys(np.array([-0.0, 0.0]), probability).tolist() == [0, 0]


def test_probabilities_resolve_as_finely_near_1_as_near_0():
    steps = np.diff(order_keys(np.array([0, 2**-30, 0.25, 0.5, 0.75, 1 - 2**-30, 1]), True)).tolist()
    assert steps == steps[::-1]


@pytest.mark.parametrize("probability", [True, False])
@pytest.mark.parametrize("capacities", [{5: 7}, {5: 100}, {3: 1, 4: 6, 9: 100}, {0: 4, 1: 5}])
def test_each_group_is_as_fine_as_its_capacity_allows(probability, capacities):
    groups, scores, counts = drawn(0, probability, list(capacities))
    table = Histograms.of(groups, scores, counts, np.array([capacities[group] for group in groups]), probability)
    assert described(table) == expected(groups, scores, counts, capacities, probability)


@pytest.mark.parametrize("capacity", [1, 2, 3, 4])
@pytest.mark.parametrize("steps", [(0, 1, 2, 3), (0, 2**60 - 1, 2**60, 2**60 + 1)])
def test_keys_that_differ_in_their_last_bit_or_in_all_are_bucketed_alike(capacity, steps):
    groups, scores, counts = np.zeros(4, int), np.array(steps).view(float), np.ones((1, 4), int)
    table = Histograms.of(groups, scores, counts, capacity, False)
    assert described(table) == expected(groups, scores, counts, {0: capacity}, False)


def test_more_groups_than_a_byte_can_number_stay_apart():
    groups = np.arange(300)[::-1]
    table = Histograms.of(groups, groups % 7 / 7, groups[None] + 1, 4, True)
    assert (table.low.tolist(), table.counts.tolist()) == ([n % 7 / 7 for n in range(300)], [list(range(1, 301))])


@pytest.mark.parametrize("probability", [True, False])
def test_a_merge_is_the_histogram_of_all_at_the_least_capacity(probability):
    groups, scores, counts = drawn(1, probability, size=90)
    parts = [
        Histograms.of(groups[part], scores[part], counts[:, part], capacity, probability)
        for part, capacity in ((slice(40), 9), (slice(40, 90), 6))
    ]
    whole = expected(groups, scores, counts, dict.fromkeys((3, 4, 9), 6), probability)
    assert described(Histograms.merge(parts)) == whole
    assert described(Histograms.merge(parts[:1])) == described(parts[0])


def test_a_merge_is_no_finer_than_its_coarsest_part():
    coarse = one_group([0.25], [1], highs=np.array([0.3]), shift=52)
    merged = Histograms.merge([one_group([0.26, 0.4, 0.1], [1, 1, 1]), coarse])
    assert described(merged) == (True, {0: (8, 52, [(0.1, 0.1, 1), (0.25, 0.4, 3)])})


def test_a_retraction_frees_its_buckets_and_groups():
    added = [one_group([0.1, 0.2], [1, 2], 5 + group, group, shift=group) for group in (0, 1, 2)]
    retracted = [one_group([0.1], [-1], group=0), one_group([0.1, 0.2], [-1, -2], group=1)]
    merged = Histograms.merge(added + retracted)
    assert described(merged) == (True, {0: (5, 0, [(0.2, 0.2, 2)]), 2: (7, 2, [(0.1, 0.1, 1), (0.2, 0.2, 2)])})
    assert len(merged.low) == 3


def test_a_bucket_that_cancels_within_a_batch_is_not_read():
    assert listed(one_group([0.1, 0.2, 0.1, 0.3], [1, 4, -1, 5]).buckets()) == [(0.2, 0.2, 4), (0.3, 0.3, 5)]


def test_a_range_of_groups_is_renumbered_from_its_origin():
    table = Histograms.of(*drawn(2, True, (1, 3, 4, 9)), 5, True)
    groups = described(table)[1]
    assert described(table.between(3, 9)) == (True, {3: groups[3], 4: groups[4]})
    assert described(table.between(4, 10, 4)) == (True, {0: groups[4], 5: groups[9]})
    assert described(table.between(5, 9)) == (True, {})
    assert listed(table.buckets(2)) == []


@pytest.mark.parametrize("probability", [True, False])
@pytest.mark.parametrize("capacity", [5, 100])
def test_pooled_groups_are_as_fine_as_the_coarsest(probability, capacity):
    groups, scores, counts = drawn(3, probability)
    table = Histograms.of(groups, scores, counts, capacity, probability)
    assert listed(table.pooled()) == plain(scores, counts, 100, probability, int(table.shifts.max()))[1]


def test_pooling_keeps_neighbouring_floats_apart():
    assert listed(one_group([0.0, 5e-324], [1, 2]).pooled()) == [(0, 0, 1), (5e-324, 5e-324, 2)]


def test_an_empty_table_can_be_read_and_merged():
    empty, other = one_group([], np.zeros(0, int)), one_group([0.5], [3])
    assert (described(empty), listed(empty.buckets()), listed(empty.pooled())) == ((True, {}), [], [])
    assert described(Histograms.merge([empty, other])) == described(other)


@pytest.mark.parametrize("probability", [True, False])
def test_a_merge_of_a_few_groups_at_a_time_is_the_whole_merge(probability, monkeypatch):
    draws = [drawn(seed, probability, groups) for seed, groups in enumerate([(3, 4, 9), (0, 4), range(2, 12)])]
    parts = [Histograms.of(*one, 16, probability) for one in draws]
    monkeypatch.setattr("streameval.stats.histogram._BUCKETS_AT_ONCE", 10)
    groups, scores, counts = map(np.hstack, zip(*draws, strict=True))
    capacities = dict.fromkeys(np.unique(groups).tolist(), 16)
    assert described(Histograms.merge(parts)) == expected(groups, scores, counts, capacities, probability)


@pytest.mark.parametrize("groups", [1, 3, 5000])
@pytest.mark.parametrize("size", [1, 2, 64, 3000])
def test_rows_are_ordered_as_by_lexsort_even_where_only_the_lowest_bits_differ(groups, size):
    rng, widest = np.random.default_rng(size), np.iinfo(np.int64)
    for centres in ([0], [widest.min, 7, widest.max - 50], rng.integers(widest.min, widest.max - 50, size)):
        keys, places = rng.choice(centres, size) + rng.integers(50, size=size), rng.integers(groups, size=size)
        assert order_in_groups(places, keys).tolist() == np.lexsort((keys, places)).tolist()
