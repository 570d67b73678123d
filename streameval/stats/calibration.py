"""Whether scores mean what they say, and what they mean if not."""

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.histogram import Buckets

BINS = 10
EPSILON = float(np.finfo(np.float64).eps)


def bin_of(probabilities: Array) -> Array:
    """Ten even bins, each with its upper edge, as in scikit-learn's calibration curve."""
    bins: Array = np.maximum(np.ceil(probabilities * BINS).astype(np.int64) - 1, 0)
    return bins


def surprise(probabilities_of_truth: Array) -> Array:
    losses: Array = -np.log(np.clip(probabilities_of_truth, EPSILON, 1 - EPSILON))
    return losses


def isotonic_curve(labelled: Buckets) -> tuple[Array, Array]:
    """Points (score, chance of a positive) of the best rising fit, by pooling adjacent violators."""
    firsts, hits = np.arange(len(labelled.low)), labelled.counts[1].astype(float)
    totals = hits + labelled.counts[0]
    while not (rises := hits[:-1] * totals[1:] < hits[1:] * totals[:-1]).all():
        kept = np.flatnonzero(np.append(True, rises))
        firsts, hits, totals = firsts[kept], np.add.reduceat(hits, kept), np.add.reduceat(totals, kept)
    lasts = np.append(firsts[1:], len(labelled.low)) - 1
    return np.column_stack((labelled.low[firsts], labelled.high[lasts])).ravel(), np.repeat(hits / totals, 2)
