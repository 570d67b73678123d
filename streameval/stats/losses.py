"""A metric pair by pair, so that it can be worked out for any subset of the pairs."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array


class LossMetric(NamedTuple):
    name: str
    best: float = 1.0
    """The metric at a mean loss of 0."""
    at_one: float = 0.0
    is_bounded: bool = True
    """Whether a loss is at most 1."""
    is_auc: bool = False
    """Then a pair's loss depends on the other pairs; see `misplacements`."""

    def figure(self, loss: float) -> float:
        return self.best + loss * (self.at_one - self.best)

    def loss(self, figure: float) -> float:
        return (figure - self.best) / (self.at_one - self.best)


class Losses(NamedTuple):
    """The metric follows the mean of `values`, each counted `counts` times. A pair with NaN is no part of it."""

    metric: LossMetric
    values: Array
    """For an AUC, the scores."""
    counts: Array | float = 1.0
    labels: Array | int = 0
    """For an AUC."""


def losses_of_decisions(hits: Array, false_alarms: Array, misses: Array) -> list[Losses]:
    """Precision and recall, from each pair's counts."""
    flagged, true = hits + false_alarms, hits + misses
    return [
        Losses(LossMetric("precision"), false_alarms / np.maximum(flagged, 1), flagged),
        Losses(LossMetric("recall"), misses / np.maximum(true, 1), true),
    ]


def misplacements(ranks: Array, labels: Array, weights: Array) -> tuple[Array, Array]:
    """For each pair, the share of the other class that it is on the wrong side of, and its share of its own class.

    The weighted mean of the first is 1 - AUC. Equal scores have equal ranks, and count half.
    """
    cells, size = 2 * ranks + labels, 2 * (int(ranks.max(initial=0)) + 1)
    shares = np.bincount(cells, weights, size).reshape(-1, 2)
    totals = np.array([shares[:, 0].sum(), shares[:, 1].sum()])
    if not totals.all():
        return np.zeros(len(ranks)), np.zeros(len(ranks))
    negatives_below, positives_below = (one.cumsum() - one / 2 for one in (shares / totals).T)
    return np.stack((positives_below, 1 - negatives_below), axis=1).ravel()[cells], weights / totals[labels]
