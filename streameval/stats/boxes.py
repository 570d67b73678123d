"""Matching detections to objects, for many images at once.

Boxes are rows of x, y, width and height. Detections and objects may match only within one group (an image, or a class
in an image). Both come sorted by group, and a group's detections by falling score.
"""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, pieces, ranks_in_runs, run_starts, starts_of

UNMATCHED = -1
_PAIRS_AT_ONCE = 200_000
_PREFERRED = 1 << 30
"""More than there are candidates."""


class Overlaps(NamedTuple):
    """Candidate matches, by detection and then by rising overlap."""

    detection: Array
    object: Array
    iou: Array

    def only(self, is_kept: Array) -> "Overlaps":
        return Overlaps(*(column[is_kept] for column in self))


def overlaps(
    boxes: Array,
    groups: Array,
    object_boxes: Array,
    object_groups: Array,
    crowds: Array,
    least: float,
    is_voc: bool,
    edge: float,
) -> Overlaps:
    """The pairs that overlap by at least `least`. `edge` is added to each side: VOC counts both end pixels."""
    first, last = object_groups.searchsorted(groups), object_groups.searchsorted(groups, side="right")
    found, object_boxes = [], np.ascontiguousarray(object_boxes)
    for part in pieces(last - first, _PAIRS_AT_ONCE) or [slice(0, 0)]:
        detection = np.repeat(np.arange(part.start, part.stop), last[part] - first[part])
        target = first[detection] + ranks_in_runs(detection)
        # COCO measures a detection in a crowd region against its own area alone.
        iou = _iou(boxes[detection], object_boxes.take(target, axis=0), crowds[target] & (not is_voc), edge)
        near = np.flatnonzero(iou >= least)
        # Of equal overlaps, COCO takes the last object and VOC the first.
        near = near[np.lexsort((-target[near] if is_voc else target[near], iou[near], detection[near]))]
        found.append((detection[near].astype(np.int32), target[near].astype(np.int32), iou[near]))
    return Overlaps(*map(np.concatenate, zip(*found, strict=True)))


def _iou(one: Array, other: Array, is_over_own_area: Array, edge: float) -> Array:
    def common(start: Array, length: Array, other_start: Array, other_length: Array) -> Array:
        side: Array = np.minimum(start + length, other_start + other_length) - np.maximum(start, other_start)
        return np.maximum(side + edge, 0)

    shared = common(*one.T[::2], *other.T[::2]) * common(*one.T[1::2], *other.T[1::2])
    area, other_area = ((own[:, 2] + edge) * (own[:, 3] + edge) for own in (one, other))
    union = np.where(is_over_own_area, area, area + other_area - shared)
    iou: Array = np.divide(shared, union, out=np.zeros(len(shared)), where=union > 0)
    return iou


def match_greedily(found: Overlaps, groups: Array, thresholds: Array, ignored: Array, crowds: Array) -> Array:
    """COCO's rule: each detection in turn takes the free object that it overlaps most, preferring those not ignored.

    `ignored` is objects × settings. The result is detections × settings × thresholds, and holds an index into `found`
    or UNMATCHED. Round r serves the r-th detection of every group.
    """
    matches = np.full((len(groups), ignored.shape[1], len(thresholds)), UNMATCHED, np.int32)
    taken = np.zeros((len(ignored), *matches.shape[1:]), bool)
    starts = run_starts(found.detection)
    rounds = np.repeat(ranks_in_runs(groups[found.detection[starts]]), np.diff(starts, append=len(found.iou)))
    by_round = np.argsort(rounds, kind="stable")
    for candidates in np.split(by_round, run_starts(rounds[by_round]))[1:]:
        objects, detections = found.object[candidates], found.detection[candidates]
        allowed = (found.iou[candidates, None, None] >= thresholds) & (~taken[objects] | crowds[objects, None, None])
        preference = (candidates[:, None] + ~ignored[objects] * _PREFERRED).astype(np.int32)
        offers, firsts = np.where(allowed, preference[:, :, None], UNMATCHED), run_starts(detections)
        best, sizes = offers[firsts], np.diff(firsts, append=len(offers))
        if (several := sizes > 1).any():  # `reduceat` is slow, and most detections lie on one object
            best[several] = np.maximum.reduceat(offers[np.repeat(several, sizes)], starts_of(sizes[several])[:-1])
        matches[detections[firsts]] = np.where(best < 0, UNMATCHED, best & _PREFERRED - 1)
        taken[objects] |= allowed & (offers == np.repeat(best, sizes, axis=0))
    return matches


def match_best_only(found: Overlaps, detections: int, difficult: Array) -> Array:
    """VOC's rule: a detection gets the object that it overlaps most or, if that is taken, nothing."""
    matches = np.full(detections, UNMATCHED, np.int32)
    best = np.append(run_starts(found.detection), len(found.iou))[1:] - 1
    wins = difficult[found.object[best]]
    wins[np.unique(found.object[best], return_index=True)[1]] = True
    matches[found.detection[best[wins]]] = best[wins]
    return matches[:, None, None]
