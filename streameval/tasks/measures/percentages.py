"""A regression's errors as shares of its labels."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.metrics import Figures
from streameval.stats.confusion import ratio
from streameval.stats.counts import Counts
from streameval.stats.intervals import Bounds, Mean
from streameval.stats.profile import Evidence
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import PAIRS, SeriesSummary, Summary
from streameval.stats.sums import read_exact_sums
from streameval.stats.tables import CountsTable, Tables
from streameval.stats.weights import mean_of
from streameval.tasks.measures.base import Measure
from streameval.tasks.regression_tables import (
    ABSOLUTE,
    ABSOLUTE_SQUARED,
    SUMS,
    Errors,
    float_sums,
    moments,
    sums_of,
)

_SUMS = CountsTable("percentage_sums", 3)
_ZEROS, _RELATIVE, _RELATIVE_SQUARED, _LABEL, _LABEL_SQUARED = _TERMS = range(5)
_COUNTED = CountsTable("percentage_pairs")
"""The pairs that are in those sums. A state of an earlier release has pairs that are not."""
_LEAST_LABEL = np.finfo(float).eps  # as in scikit-learn


class Percentages(Measure[Errors]):
    ceilings = ("mean_absolute_percentage_error", "weighted_absolute_percentage_error")
    ranges = dict.fromkeys(ceilings, (0, math.inf))

    def tables(self, rows: Rows, read: Errors) -> Tables:
        sizes = np.abs(read.labels)
        zeros, label = read.mean(sizes == 0), read.mean(sizes)
        relative = read.mean(np.abs(read.errors) / np.maximum(sizes, _LEAST_LABEL) * (sizes > 0))
        terms = (zeros, relative, relative**2 / np.where(zeros < 1, 1 - zeros, 1), label, label**2)
        return {_SUMS: Counts.merge([sums_of(rows, *one) for one in enumerate(terms)]), _COUNTED: rows.count()}

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        selection = Selection(summary, series)
        pairs, counted = (selection.dense(table)[0, 0] for table in (PAIRS, _COUNTED))
        sums = float_sums(selection, _SUMS, _TERMS)
        is_known = np.isclose(counted, pairs, rtol=1e-13, atol=0) & (sums[_LABEL] > 0)
        (absolute,) = float_sums(selection, SUMS, [ABSOLUTE])
        yield Figures(m.MEAN_ABSOLUTE_PERCENTAGE_ERROR, {}, ratio(sums[_RELATIVE], (pairs - sums[_ZEROS]) * is_known))
        yield Figures(m.WEIGHTED_ABSOLUTE_PERCENTAGE_ERROR, {}, ratio(absolute, sums[_LABEL] * is_known))

    def evidence(self, summary: SeriesSummary) -> Evidence:
        return dict(zip(self.ceilings, (partial(_of_mean, summary), partial(_of_weighted, summary)), strict=True))


def _of_mean(summary: SeriesSummary, value: float) -> Mean:
    def sums_in(one: SeriesSummary) -> tuple[Fraction, Fraction, Fraction]:
        sums = read_exact_sums(one.counts(_SUMS))
        return Fraction(one.total(PAIRS)) - sums[_ZEROS], sums[_RELATIVE], sums[_RELATIVE_SQUARED]

    return mean_of(summary, sums_in)


def _of_weighted(summary: SeriesSummary, value: float) -> Bounds:
    """Each end takes the errors at one of their bounds and the labels at the other."""
    least_error, most_error = mean_of(summary, partial(moments, ABSOLUTE, ABSOLUTE_SQUARED)).proven()
    least_label, most_label = mean_of(summary, partial(moments, _LABEL, _LABEL_SQUARED, table=_SUMS)).proven()
    return Bounds(value, least_error / most_label, most_error / least_label if least_label else math.inf)
