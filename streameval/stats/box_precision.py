"""Interpolated average precision, as COCO and VOC define it, from hits and false alarms, or a histogram of them."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.histogram import Buckets
from streameval.stats.limbs import step_of
from streameval.stats.ranking import Bounded

COCO_RECALLS = np.linspace(0, 1, 101)
VOC_2007_RECALLS = np.arange(11) / 10


class Outcomes(NamedTuple):
    """Of detections by falling score. The first two have a bit for each IoU threshold."""

    hits: Array
    false_alarms: Array
    weights: Array


def exact_average_precisions(outcomes: Outcomes, thresholds: int, objects: float, recalls: Array | None) -> Array:
    """AP at each IoU threshold. Precision is read at `recalls`, or with None at every hit."""
    # Most detections are false alarms at every threshold, and one running sum does for all of those.
    is_stray = outcomes.false_alarms == (1 << thresholds) - 1
    rest = np.flatnonzero(~is_stray & (outcomes.hits | outcomes.false_alarms != 0))
    bits, weights = np.arange(thresholds, dtype=np.uint16)[:, None], outcomes.weights[rest]
    hits, false_alarms = ((side[rest] >> bits & 1) * weights for side in (outcomes.hits, outcomes.false_alarms))
    found = hits.cumsum(axis=1)
    seen = found + false_alarms.cumsum(axis=1) + (outcomes.weights * is_stray).cumsum()[rest]
    precisions = _envelope(found / np.where(seen > 0, seen, 1))
    if recalls is None:
        areas: Array = (hits * precisions).sum(axis=1) / objects
        return areas
    if outcomes.weights.dtype.kind == "f" and (weights % 1).any():  # rounding must not put the last hit out of reach
        objects *= 1 - 1e-13
    places = (own.searchsorted(recalls) for own in found / objects)
    return np.array([own[at[at < len(own)]].sum() / len(recalls) for own, at in zip(precisions, places, strict=True)])


def box_average_precisions(buckets: Buckets, objects: float, recalls: Array | None) -> list[Bounded]:
    """AP at each IoU threshold. The histogram's rows are the hits at each threshold, then the false alarms.

    Precision is read at `recalls`, or with None at every hit. A tie is one point of the curve, and any other bucket is
    taken as evenly mixed. The bound covers every order within either, since the reference tools order ties by image.
    """
    step = step_of(buckets.counts)
    hits, false_alarms = np.split(buckets.counts[:, ::-1] / step, 2)
    if isinstance(objects, float):  # a sum of weights, which rounding must not put out of the last hit's reach
        objects = objects / step * (1 - 1e-13)
    mixed = (buckets.low != buckets.high)[::-1]
    hits_so_far, false_alarms_so_far = hits.cumsum(axis=1), false_alarms.cumsum(axis=1)
    worst = _envelope(hits_so_far / np.maximum(hits_so_far + false_alarms_so_far, 1))
    best = _envelope(hits_so_far / np.maximum(hits_so_far + false_alarms_so_far - false_alarms, 1))
    results = []
    for row, reached in enumerate(hits_so_far):
        if recalls is None:
            at = np.flatnonzero(hits[row])
            wanted, weights = reached[at] - (hits[row, at] - 1) / 2, hits[row, at] / objects
        else:
            wanted = np.maximum(np.ceil(recalls * objects), 1)
            # The reference tools compare hits / objects with the recall; the product can round to the next hit.
            wanted -= ((wanted - 1) / objects >= recalls) & (wanted > 1)
            wanted += wanted / objects < recalls
            at = reached.searchsorted(wanted)
            wanted, at = wanted[at < len(reached)], at[at < len(reached)]
            weights = np.full(len(at), 1 / len(recalls))
        false_alarms_then = (
            false_alarms_so_far[row, at] - false_alarms[row, at] * (reached[at] - wanted) / hits[row, at]
        )
        precisions = np.where(
            mixed[at], np.maximum(wanted / (wanted + false_alarms_then), worst[row, at]), worst[row, at]
        )
        value, lowest = float(weights @ precisions), float(weights @ worst[row, at])
        highest = float(weights @ np.maximum(best[row, at], precisions))
        results.append(Bounded(value, max(highest - value, value - lowest)))
    return results


def _envelope(precisions: Array) -> Array:
    """The best precision at this recall or any higher."""
    return np.maximum.accumulate(precisions[:, ::-1], axis=1)[:, ::-1]
