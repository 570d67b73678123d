import numpy as np
import pytest
from pycocotools.cocoeval import Params

from streameval.stats.box_precision import COCO_RECALLS, VOC_2007_RECALLS, box_average_precisions
from streameval.stats.histogram import Buckets

each_protocol = pytest.mark.parametrize("recalls", [COCO_RECALLS, VOC_2007_RECALLS, None], ids=["coco", "2007", "voc"])


def ours(hits, false_alarms, objects, recalls, mixed=False):
    """From a row of buckets for each threshold, best first."""
    counts = np.vstack((hits, false_alarms))[:, ::-1]
    low = np.arange(counts.shape[1], dtype=float)
    return box_average_precisions(Buckets(low, low + mixed / 2, counts), objects, recalls)


def reference(outcomes, objects, recalls):
    """As pycocotools and the VOC kit compute it from a list of hits and false alarms."""
    hits = np.cumsum(outcomes)
    precision = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    if recalls is None:
        return precision @ outcomes / objects
    return np.append(precision, 0)[np.searchsorted(hits / objects, recalls)].mean()


def in_order(hits, false_alarms, arrange):
    return [outcome for bucket in zip(hits, false_alarms, strict=True) for outcome in arrange(*bucket)]


def hits_first(hits, false_alarms):
    return [1] * hits + [0] * false_alarms


def hits_last(hits, false_alarms):
    return [0] * false_alarms + [1] * hits


def evenly(hits, false_alarms):
    return hits_last(1, false_alarms // hits) * hits


@each_protocol
@pytest.mark.parametrize("objects", [20, 25, 50, 100])
def test_distinct_scores_give_the_reference_figure_at_each_threshold(recalls, objects):
    rng = np.random.default_rng(objects)
    hits = np.array([np.arange(3 * objects) % 3 == 0, np.arange(3 * objects) < objects // 2], int)
    rng.shuffle(hits[1])
    for row, figure in zip(hits, ours(hits, 1 - hits, objects, recalls), strict=True):
        assert figure == pytest.approx((reference(row, objects, recalls), 0))


@each_protocol
@pytest.mark.parametrize("seed", range(3))
def test_a_tie_is_one_point_and_its_bound_reaches_the_best_order(recalls, seed):
    hits, false_alarms = np.random.default_rng(seed).integers(4, size=(2, 8))
    worst, best = (reference(in_order(hits, false_alarms, way), 25, recalls) for way in (hits_last, hits_first))
    assert ours(hits, false_alarms, 25, recalls)[0] == pytest.approx((worst, best - worst))


@pytest.mark.parametrize(
    ("hits", "false_alarms"), [([3, 4, 2, 5], [0, 8, 6, 5]), ([1, 6], [0, 60]), ([2, 2], [2, 2]), ([30, 9], [0, 9])]
)
def test_other_buckets_are_taken_as_evenly_mixed_and_bounded_by_both_orders(hits, false_alarms):
    worst, even, best = (
        reference(in_order(hits, false_alarms, way), 40, COCO_RECALLS) for way in (hits_last, evenly, hits_first)
    )
    [figure] = ours(hits, false_alarms, 40, COCO_RECALLS, mixed=True)
    assert figure == pytest.approx((even, max(best - even, even - worst)))


def test_over_all_points_a_mixed_bucket_is_read_at_its_middle_hit():
    [figure] = ours([2, 3], [0, 6], 10, None, mixed=True)
    assert figure.value == pytest.approx((2 + 3 * 4 / (4 + 4)) / 10)


@each_protocol
def test_without_hits_it_is_0(recalls):
    assert ours([0, 0], [0, 3], 5, recalls) == [(0, 0)]


def test_a_tie_and_a_mixed_bucket_are_each_read_in_their_own_way():
    [figure] = ours([2, 4], [2, 12], 6, VOC_2007_RECALLS, mixed=np.array([True, False]))  # by rising score
    assert figure.value == pytest.approx(reference(hits_last(2, 2) + evenly(4, 12), 6, VOC_2007_RECALLS))


def test_a_lone_hit_in_a_tie_might_have_come_first():
    assert ours([1], [3], 1, None) == [(0.25, 0.75)]


def test_precision_is_read_at_the_protocols_own_recalls():
    assert COCO_RECALLS.tolist() == Params("bbox").recThrs.tolist()
    assert VOC_2007_RECALLS.tolist() == [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
