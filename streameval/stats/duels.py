"""The table of duels: ids that a model and a rival both scored. Each such two models are a series of their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.counts import Counts
from streameval.stats.paired import loss_terms
from streameval.stats.rows import Rows
from streameval.stats.summary import SeriesSummary
from streameval.stats.sums import BAND_BITS, exact_sums, sums_as_floats
from streameval.stats.tables import CountsTable, Tables
from streameval.stats.weights import squared_tables

DUELS = CountsTable("duels", 3)
"""The exact sums of `loss_terms`. With weights it only counts the ids, and its twin has the losses."""
FURTHER_DUELS = CountsTable("further_duels", 3)
"""The same for each further metric of a task that has several, one after another."""
_TERMS = 6


def duel_tables(rows: Rows, ours: Array, theirs: Array, *further: tuple[Array, Array]) -> Tables:
    """From both models' losses. A pair whose loss is NaN is no part of that metric."""
    tables = tables_of_terms(rows, loss_terms(ours, theirs))
    if further:
        tables[FURTHER_DUELS] = _summed(rows, [term for both in further for term in loss_terms(*both)])
    return tables


def tables_of_terms(rows: Rows, terms: Sequence[Array]) -> Tables:
    return {DUELS: _summed(rows, terms)}


def weighted_duel_tables(summarise: Callable[[Rows], Tables], rows: Rows, weights: Array) -> Tables:
    """`rows` have only their signs. The variance of a weighted mean goes by the squares of the weights."""
    weighted, no_losses = replace(rows, weights=rows.weights * weights), np.zeros(len(rows))
    tables = summarise(weighted) | squared_tables(summarise, weighted)
    tables.pop(FURTHER_DUELS, None)
    return tables | duel_tables(rows, no_losses, no_losses)


def terms_of(details: Array, counts: Array) -> tuple[Array, Array]:
    """For each cell of the table: which term it adds to, and how much."""
    return details >> BAND_BITS, sums_as_floats(details, counts)


def duel_sums(duels: SeriesSummary, metrics: int) -> Array:
    """A row for each of that many metrics."""
    first, further = duels.counts(DUELS), duels.counts(FURTHER_DUELS)
    sums = np.zeros(metrics * _TERMS)
    for start, table in ((0, first), (_TERMS, further)):
        terms, values = terms_of(table.keys, table.counts)
        np.add.at(sums, start + terms, values)
    return sums.reshape(metrics, _TERMS)


def _summed(rows: Rows, terms: Sequence[Array]) -> Counts:
    keys = [rows.keys(place << BAND_BITS) for place in range(len(terms))]
    return exact_sums(np.concatenate(keys), np.concatenate(terms), np.tile(rows.weights, len(terms)))
