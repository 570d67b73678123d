import numpy as np
import pytest
from pycocotools import mask

from streameval.stats import boxes
from streameval.stats.boxes import UNMATCHED

SQUARE, HALF, LEFT, RIGHT = [10, 0, 10, 10], [10, 0, 10, 5], [8, 0, 10, 10], [12, 0, 10, 10]


def overlaps(detections, objects, least=0.5, crowds=None, is_voc=False, edge=0.0):
    """Within one group."""
    detections, objects = (np.array(listed, float).reshape(-1, 4) for listed in (detections, objects))
    crowds = np.array(crowds or [False] * len(objects), bool)
    groups, object_groups = np.zeros(len(detections), int), np.zeros(len(objects), int)
    return boxes.overlaps(detections, groups, objects, object_groups, crowds, least, is_voc, edge)


def objects_of(found, matches):
    return np.append(found.object, UNMATCHED)[matches].ravel().tolist()


def coco(detections, objects, thresholds=(0.5,), ignored=None, crowds=None):
    found = overlaps(detections, objects, min(thresholds), crowds)
    ignored, crowds = (np.array(flags or [False] * len(objects), bool) for flags in (ignored, crowds))
    groups = np.zeros(len(detections), int)
    return objects_of(found, boxes.match_greedily(found, groups, np.array(thresholds), ignored[:, None], crowds))


def voc(detections, objects, difficult=None):
    found, difficult = overlaps(detections, objects, is_voc=True), np.array(difficult or [False] * len(objects), bool)
    return objects_of(found, boxes.match_best_only(found, len(detections), difficult))


@pytest.mark.parametrize("pairs_at_once", [7, 200_000])
def test_overlaps_are_pycocotools_within_each_group(pairs_at_once, monkeypatch):
    monkeypatch.setattr(boxes, "_PAIRS_AT_ONCE", pairs_at_once)
    rng = np.random.default_rng(0)
    detections, objects = (rng.uniform(0, [0.4, 0.4, 0.9, 0.9], (size, 4)) for size in (30, 20))
    groups, object_groups = np.sort(rng.integers(5, size=30)), np.sort(rng.choice([0, 2, 3, 6], 20))
    crowds = rng.random(20) < 0.3
    ious = mask.iou(detections, objects, crowds.astype(np.uint8))
    near = np.argwhere((ious >= 0.1) & (groups[:, None] == object_groups)).tolist()
    near.sort(key=lambda pair: (pair[0], ious[*pair]))
    found = boxes.overlaps(detections, groups, objects, object_groups, crowds, 0.1, False, 0.0)
    assert np.column_stack((found.detection, found.object)).tolist() == near
    assert found.iou == pytest.approx([ious[*pair] for pair in near])
    assert found.detection.dtype == found.object.dtype == np.int32


def test_voc_counts_both_end_pixels_and_measures_a_crowd_as_any_object():
    found = overlaps([[0, 0, 9, 4]], [[5, 0, 9, 9]], 0.1, crowds=[True], is_voc=True, edge=1.0)
    assert found.iou.tolist() == [25 / (50 + 100 - 25)]


def test_boxes_without_area_overlap_nothing():
    assert overlaps([[1, 1, 0, 0]], [[1, 1, 0, 0]], least=0).iou.tolist() == [0]
    assert overlaps([[12, 2, 0, 0]] * 9, [SQUARE], least=0, crowds=[True]).iou.tolist() == [0] * 9


@pytest.mark.parametrize("rule", [coco, voc])
def test_either_side_may_be_empty(rule):
    assert (rule([], [SQUARE]), rule([SQUARE], [])) == ([], [UNMATCHED])


@pytest.mark.parametrize("rule", [coco, voc])
def test_an_overlap_of_exactly_the_threshold_matches(rule):
    assert (rule([HALF], [SQUARE]), rule([[10, 0, 10, 4.999]], [SQUARE])) == ([0], [UNMATCHED])


def test_each_threshold_is_matched_on_its_own():
    matches = coco([[10, 0, 10, 7.5], SQUARE], [SQUARE], (0.5, 0.75, 0.8))
    assert matches == [0, 0, UNMATCHED, UNMATCHED, UNMATCHED, 0]


@pytest.mark.parametrize("objects", [[LEFT, RIGHT], [RIGHT, LEFT]])
def test_of_equal_overlaps_coco_takes_the_last_object_and_voc_the_first(objects):
    assert (coco([SQUARE], objects), voc([SQUARE], objects)) == ([1], [0])


def test_when_the_best_object_is_taken_coco_takes_the_next_and_voc_none():
    assert coco([SQUARE] * 3, [SQUARE, LEFT]) == [0, 1, UNMATCHED]
    assert voc([SQUARE] * 3, [SQUARE, LEFT]) == [0, UNMATCHED, UNMATCHED]


def test_coco_prefers_an_object_that_counts_to_a_closer_one_that_is_ignored():
    assert coco([SQUARE] * 3, [SQUARE, LEFT], ignored=[True, False]) == [1, 0, UNMATCHED]


def test_a_crowd_or_a_difficult_object_takes_any_number_of_detections():
    assert coco([SQUARE, HALF], [SQUARE], ignored=[True], crowds=[True]) == voc([SQUARE, HALF], [SQUARE], [True])
    assert voc([SQUARE, HALF], [SQUARE], [True]) == [0, 0]
