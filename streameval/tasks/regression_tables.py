"""What a regression shares with its measures: its pairs as arrays, and tables of exact sums."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.counts import Counts
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import PAIRS, SeriesSummary
from streameval.stats.sums import BAND_BITS, exact_sums_of_rows, read_exact_sums, sums_as_floats
from streameval.stats.tables import CountsTable

SUMS = CountsTable("sums", 3)
# Sums over pairs, and then for each dimension the sums that R² needs.
(ERROR, ABSOLUTE, ABSOLUTE_SQUARED, SQUARED, SQUARED_SQUARED, VECTORS, COSINE, FIRST_DIMENSION) = range(8)


class Errors(NamedTuple):
    """An item for each dimension of each pair."""

    errors: Array
    labels: Array
    owners: Array
    sizes: Array
    """For each pair, its dimensions."""

    def total(self, terms: Array) -> Array:
        """For each pair."""
        return terms * 1.0 if len(terms) == len(self.sizes) else np.bincount(self.owners, terms, len(self.sizes))

    def mean(self, terms: Array) -> Array:
        means: Array = self.total(terms) / self.sizes
        return means


def sums_of(rows: Rows, which: Array | int, terms: Array) -> Counts:
    if not terms.any():  # such as the cosines of lone numbers
        return Counts(np.zeros(0, np.int64), np.zeros((SUMS.width, 0), np.int8))
    return exact_sums_of_rows(rows, which, terms)


def float_sums(selection: Selection, table: CountsTable, wanted: Sequence[int]) -> Array:
    """A row for each of the wanted sums, with a float for each series."""
    places, details, counts = selection.cells(table)
    values, which = sums_as_floats(details, counts), details >> BAND_BITS
    return np.array([np.bincount(places[which == one], values[which == one], selection.size) for one in wanted], float)


def moments(
    first: int, second: int, summary: SeriesSummary, table: CountsTable = SUMS
) -> tuple[Fraction, Fraction, Fraction]:
    sums = read_exact_sums(summary.counts(table).between(0, FIRST_DIMENSION << BAND_BITS))
    return Fraction(summary.total(PAIRS)), sums[first], sums[second]
