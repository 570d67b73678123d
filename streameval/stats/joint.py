"""The table of two binary models' scores on the ids that both scored."""

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.counts import Counts
from streameval.stats.paired import BIN_BITS, score_bins, spreads_of_differences
from streameval.stats.rows import Rows
from streameval.stats.summary import SeriesSummary
from streameval.stats.tables import CountsTable, Tables

JOINT = CountsTable("joint")
"""Duels by their label, and by the side and the score's bin of each model."""
_SHIFTS = (1, 2 + BIN_BITS)


def joint_tables(rows: Rows, labels: Array, both: list[tuple[Array, Array]], probability: bool) -> Tables:
    """`both` has the scores and sides of the rows' own model, and then of their rival."""
    cells = labels.astype(np.int64)
    for shift, (scores, sides) in zip(_SHIFTS, both, strict=True):
        cells |= (score_bins(np.nan_to_num(scores), probability) << 1 | sides) << shift
    return {JOINT: Counts.of(rows.keys(cells), [rows.weights])}


def paired_spreads(duels: SeriesSummary) -> dict[str, float]:
    """The standard errors of a model's differences from its rival. It has none where the task fills no such table."""
    table, squared = duels.counts(JOINT), duels.squared.counts(JOINT)
    keys, at, squared_at = np.intersect1d(table.keys, squared.keys, assume_unique=True, return_indices=True)
    weights, squares = table.counts[0, at], squared.counts[0, squared_at]
    if not (is_held := (weights > 0) & (squares > 0)).any():
        return {}
    keys, weights, units = keys[is_held], weights[is_held], squares[is_held] / weights[is_held]
    if np.ptp(units):  # as in `weights.py`: an imagined heaviest negative, which only the first model flags
        keys = np.append(keys, 1 << _SHIFTS[0])
        weights, units = np.append(weights, units.max()), np.append(units, units.max())
    both = np.stack([keys >> shift & (2 << BIN_BITS) - 1 for shift in _SHIFTS])
    return spreads_of_differences(keys & 1, both & 1, both >> 1, weights / units, units)
