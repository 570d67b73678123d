"""How sure a weighted figure is.

Under review sampling a pair's weight depends on its outcome, so the variance is the linearised Σw²(y − p)² / (Σw)².
A sample that met none of the heavy pairs would look far surer than it is. So the variance is taken as if one more
pair had come at the largest weight, on whichever side leaves more doubt.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.intervals import Mean, Share
from streameval.stats.rows import Rows
from streameval.stats.summary import BIN_OF_ONE, PAIRS, SQUARED, WEIGHT_BINS_A_DOUBLING, WEIGHTS, SeriesSummary
from streameval.stats.tables import Tables

Outcomes = tuple[Any, Any]
"""The bad and the good, as numbers or as arrays."""

_ENOUGH_SEEN = 100
"""With many more outcomes of a kind than this, and none of them heavy, a heavy one is unlikely to come."""


def weighted_tables(summarise: Callable[[Rows], Tables], rows: Rows) -> Tables:
    """The tables, their twins with squared weights, and the count of the weights themselves."""
    sizes = np.abs(rows.weights)
    doublings = np.log2(sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    bins = (np.ceil(doublings * WEIGHT_BINS_A_DOUBLING).astype(np.int64) + BIN_OF_ONE) * (sizes > 0)
    return {WEIGHTS: rows.unweighted.count(bins)} | summarise(rows) | squared_tables(summarise, rows)


def squared_tables(summarise: Callable[[Rows], Tables], rows: Rows) -> Tables:
    squared = summarise(replace(rows, weights=rows.weights * np.abs(rows.weights)))
    return {replace(handle, name=handle.name + SQUARED): table for handle, table in squared.items()}


def effective_trials(outcomes: Outcomes, squares: Outcomes, largest: Any) -> Array:
    """How many coin flips would leave the same doubt about the share of the good."""
    total, trials = np.add(*outcomes), []
    with np.errstate(all="ignore"):
        for side in (0, 1):
            seen = np.nan_to_num(np.divide(np.square(outcomes[side]), squares[side]))
            extra = largest / np.sqrt(1 + seen / _ENOUGH_SEEN)
            own, other = (outcomes[side] + extra) / (total + extra), outcomes[1 - side] / (total + extra)
            variance = ((squares[side] + extra**2) * other**2 + squares[1 - side] * own**2) / (total + extra) ** 2
            trials.append(own * other / variance)
        # With a few light pairs the imagined one is nearly all of the weight, and must not stand in for trials.
        as_if_light = total * np.fmax(*(np.divide(outcomes[side], squares[side]) for side in (0, 1)))
    least: Array = np.nan_to_num(np.fmin(np.fmin(*trials), as_if_light))
    return least


def share_of(summary: SeriesSummary, outcomes_in: Callable[[SeriesSummary], Outcomes]) -> Share | None:
    """The share of the good. Several outcomes of one pair rise and fall together, so they count as one at most."""
    outcomes = outcomes_in(summary)
    squares = outcomes_in(summary.squared) if summary.is_weighted else outcomes
    return weighted_share(outcomes, squares, summary.largest_weight, summary.total(PAIRS))


def weighted_share(outcomes: Outcomes, squares: Outcomes, largest: float, pairs: float) -> Share | None:
    """`largest` is 0 without weights, and `pairs` is the weight of the pairs that the outcomes are of."""
    bad, good = outcomes
    if not bad + good:
        return None
    trials, slack = bad + good, 0.0
    if largest:
        trials = float(effective_trials(outcomes, squares, largest))
        # While a side has few pairs, the imagined one would move the share as well.
        seen = [own**2 / square if square else 0 for own, square in zip(outcomes, squares, strict=True)]
        moves = [other / (bad + good) * largest / (bad + good + largest) for other in (good, bad)]
        slack = max(move / (1 + count) for move, count in zip(moves, seen, strict=True))
    return Share(good / (bad + good), max(trials * min(pairs / (bad + good), 1), 1e-9), slack)


def mean_of(summary: SeriesSummary, sums_in: Callable[[SeriesSummary], tuple[Any, Any, Any]]) -> Mean:
    """From the sums of the weights, the values and their squares. Given as fractions, they lose nothing."""
    weight, total, _ = sums_in(summary)
    mean, (squared_weight, squared_total, squares) = total / weight, sums_in(summary.squared)
    variance = (squares - 2 * mean * squared_total) / squared_weight + mean**2
    size = weight**2 / (float(squared_weight) + summary.largest_weight**2) if summary.is_weighted else weight
    return Mean(float(mean), max(float(variance), 0.0), float(size))
