"""How sure a share of amounts is. A few large amounts may decide it, so their sizes are counted."""

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.counts import Counts
from streameval.stats.intervals import Share
from streameval.stats.rows import Rows
from streameval.stats.summary import PAIRS, SeriesSummary
from streameval.stats.tables import CountsTable
from streameval.stats.weights import effective_trials

AMOUNTS = CountsTable("amounts")
"""As a binary model's `PAIRS`, weighted by the amounts too."""
SIZES = CountsTable("amount_sizes")
"""The pairs by the power of two that is above their amount, and by their cell."""
_CELLS = 4
_BIN_OF_ONE = 256


def sizes_table(rows: Rows, cells: Array, amounts: Array) -> Counts:
    bins = (np.frexp(amounts)[1] + _BIN_OF_ONE).clip(0) * (amounts != 0)
    return rows.count(bins.astype(np.int64) * _CELLS + cells)


def squared_amounts(summary: SeriesSummary) -> Array:
    """For each cell, about the sum of the squares of weight × amount. It is infinite if too few sizes are known."""
    table, sized = summary.squared.counts(SIZES), summary.total(SIZES) / (summary.total(PAIRS) or 1)
    bins, cells = np.divmod(table.keys, _CELLS)
    squares = np.bincount(cells, table.counts[0].clip(0) * np.exp2(bins - _BIN_OF_ONE) ** 2 / 2, _CELLS)
    return squares / sized if sized >= 0.5 else np.full(_CELLS, np.inf)


def share_of_amounts(summary: SeriesSummary, bad: int, good: int, value: float) -> Share | None:
    """`value` is the share of the cell `good` in the amounts of both cells."""
    squares, (bins, cells) = squared_amounts(summary), np.divmod(summary.squared.counts(SIZES).keys, _CELLS)
    if np.isinf(squares).all() or not np.isin(cells, (bad, good)).any():  # most were counted before sizes were
        return None
    tops, both = np.exp2(bins - _BIN_OF_ONE), [bad, good]
    largest = tops[np.isin(cells, both)].max() * (summary.largest_weight or 1)
    outcomes = summary.counts(AMOUNTS).dense(_CELLS)[0]
    trials = float(effective_trials(tuple(outcomes[both]), tuple(squares[both]), largest))
    return Share(value, trials) if trials > 0 else None
