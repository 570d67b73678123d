"""The table of duels: ids that a model and its rival both scored."""

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.paired import loss_terms
from streameval.stats.rows import Rows
from streameval.stats.summary import CountsTable, SeriesSummary, Tables
from streameval.stats.sums import BAND_BITS, exact_sums, sums_as_floats

DUELS = CountsTable("duels", 3)
"""For each rival, the exact sums of `loss_terms`."""
RIVAL_SHIFT = 21
"""A detail has the rival's series above this bit."""
_TERMS = 6


def duel_tables(rows: Rows, rivals: Array, ours: Array, theirs: Array) -> Tables:
    keys = [rows.keys(rivals << RIVAL_SHIFT | term << BAND_BITS) for term in range(_TERMS)]
    terms = np.concatenate(loss_terms(ours.astype(float), theirs.astype(float)))
    return {DUELS: exact_sums(np.concatenate(keys), terms, np.tile(rows.weights, _TERMS))}


def terms_of(details: Array, counts: Array) -> tuple[Array, Array]:
    """For each cell of the table: which term it adds to, and how much."""
    return (details & (1 << RIVAL_SHIFT) - 1) >> BAND_BITS, sums_as_floats(details, counts)


def duel_sums(summary: SeriesSummary, rival: int) -> Array:
    table = summary.counts(DUELS).between(rival << RIVAL_SHIFT, rival + 1 << RIVAL_SHIFT)
    return np.bincount(*terms_of(table.keys, table.counts), _TERMS)
