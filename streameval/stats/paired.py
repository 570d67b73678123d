"""Two models on the same ids. They tend to fail together, so their difference is surer than either figure."""

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.histogram import order_keys
from streameval.stats.ranking import Rankings

_MOST_CORRELATION = 0.95
_LEAST_DUELS = 30
_RESAMPLES = 100
BIN_BITS = 9


def loss_terms(ours: Array, theirs: Array) -> list[Array]:
    """What `correlation` needs the sums of."""
    is_known = ~(np.isnan(ours) | np.isnan(theirs))
    ours, theirs = (np.where(is_known, one, 0.0) for one in (ours, theirs))
    return [is_known * 1.0, ours, theirs, ours**2, theirs**2, ours * theirs]


def mistake_terms(ours: Array, theirs: Array) -> list[Array]:
    """Those of pairs that hold many decisions. Each model has a row of counts for each kind of mistake.

    A crowded image has more mistakes whatever the model, so the counts themselves would look correlated. These terms
    take each mistake for a trial, as F1's variance does, and leave of that variance the squares of the differences.
    """
    own, other, gaps = (one.sum(axis=0).astype(float) for one in (ours, theirs, np.abs(ours - theirs)))
    nothing = np.zeros(len(own))
    return [nothing + 1, nothing, nothing, own, other, (own + other - gaps**2) / 2]


def correlation(sums: Array, our_pairs: Array | float, their_pairs: Array | float, weight: Array | float = 1) -> Array:
    """That of two models' mean losses, from the sums of `loss_terms` over the ids that both scored.

    With weights, the sums and the pairs are those with squared weights, and `weight` is Σw²/Σw.
    """
    duels, ours, theirs, our_squares, their_squares, products = np.moveaxis(sums, -1, 0)
    with np.errstate(all="ignore"):
        spreads = np.sqrt(our_squares - ours**2 / duels) * np.sqrt(their_squares - theirs**2 / duels)
        shared = np.minimum(2 * duels / np.add(our_pairs, their_pairs), 1)
        found = (products - ours * theirs / duels) / spreads * shared
    return np.where(np.isfinite(found) & (duels >= _LEAST_DUELS * weight**2), found, 0).clip(0, _MOST_CORRELATION)


def score_bins(scores: Array, probability: bool) -> Array:
    """In the order of the scores, eight to each doubling, in `BIN_BITS` bits."""
    half = 1 << BIN_BITS - 1
    keys = order_keys(scores, probability) >> 49
    if probability:
        bins: Array = (keys - (order_keys(np.array([0.5]), True) >> 49)).clip(-half, half - 1) + half
        return bins
    sizes = (np.abs(keys) - (order_keys(np.array([2.0**-12]), False) >> 49)).clip(0, half - 1)
    signed: Array = np.where(keys < 0, half - 1 - sizes, half + sizes)
    return signed


def spreads_of_differences(labels: Array, sides: Array, bins: Array, counts: Array, units: Array) -> dict[str, float]:
    """The standard error of the difference in each figure of two binary models, by a seeded bootstrap of the cells.

    `sides` and `bins` have a row for each model. A cell is worth `counts` pairs that each weigh its `units`.
    """
    weights = np.random.default_rng(0).poisson(counts, (_RESAMPLES, len(counts))) * units
    with np.errstate(all="ignore"):
        ours, theirs = (_figures(labels, *one, weights) for one in zip(sides, bins, strict=True))
        spreads = {name: float(np.std(ours[name] - theirs[name])) for name in ours}
    return {name: spread for name, spread in spreads.items() if np.isfinite(spread) and counts.sum() >= _LEAST_DUELS}


def _figures(labels: Array, sides: Array, bins: Array, weights: Array) -> dict[str, Array]:
    found, places = np.unique(-bins, return_inverse=True)
    cells = np.arange(len(weights))[:, None] * 2 * len(found) + labels * len(found) + places
    by_score = np.bincount(cells.ravel(), weights.ravel(), 2 * len(found) * len(weights)).reshape(len(weights), 2, -1)
    negative, positive = by_score[:, 0], by_score[:, 1]
    hits, seen = positive.cumsum(axis=1), (negative + positive).cumsum(axis=1)
    positives, counts = hits[:, -1], np.stack((negative.ravel(), positive.ravel()))
    rankings = Rankings(counts, np.zeros(negative.size, bool), np.arange(len(weights) + 1) * len(found))
    return {
        "roc_auc": rankings.roc_auc()[0],
        "average_precision": rankings.average_precision()[0],
        "break_even": np.array([np.interp(*one) for one in zip(positives, seen, hits, strict=True)]) / positives,
        "f1": 2 * (weights @ (labels * sides)) / (weights @ sides + positives),
    }
