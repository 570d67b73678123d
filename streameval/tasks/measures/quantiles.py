"""How good a forecast's quantiles are. Each is counted under its own level, so an edit needs no recount."""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.metrics import Figures
from streameval.stats.confusion import ratio
from streameval.stats.counts import Counts
from streameval.stats.evidence import variant_key
from streameval.stats.intervals import Mean, Share
from streameval.stats.profile import Evidence
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import SeriesSummary, Summary
from streameval.stats.sums import read_exact_sums
from streameval.stats.tables import CountsTable, Tables, merged_tables
from streameval.stats.weights import Outcomes, mean_of, share_of
from streameval.tasks.measures.base import Measure
from streameval.tasks.regression_config import LEVEL_UNIT, RegressionConfig, spell_level
from streameval.tasks.regression_tables import Errors, float_sums, sums_of

_COVERED = CountsTable("quantile_pairs", 2)
"""By level: the pairs whose label is over that quantile, and those whose label is not."""
_LOSSES = CountsTable("quantile_losses", 3)
"""Under twice the level the sum of the losses, and then that of their squares."""


class Quantiles(Measure[Errors]):
    floors = ("quantile_coverage",)
    ceilings = ("quantile_coverage", "pinball_loss")

    def __init__(self, config: RegressionConfig) -> None:
        self._levels = {spell_level(level): level for level in config.paths_by_level}
        self.lacks = None if self._levels else "quantiles"
        names = tuple(self._levels)
        self.ranges = {"pinball_loss": (0, np.inf)}
        self.variants = dict.fromkeys(self.ceilings, names)
        self.headline = [m.QUANTILE_COVERAGE(None, quantile=name) for name in dict.fromkeys(names[:1] + names[-1:])]

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        selection = Selection(summary, series)
        places, levels, counts = selection.cells(_COVERED)
        losses = float_sums(selection, _LOSSES, [2 * level for level in self._levels.values()])
        for (name, level), loss in zip(self._levels.items(), losses, strict=True):
            over, covered = (np.bincount(places, one * (levels == level), len(series)) for one in counts)
            yield Figures(m.PINBALL_LOSS, {"quantile": name}, ratio(loss, over + covered))
            yield Figures(m.QUANTILE_COVERAGE, {"quantile": name}, ratio(covered, over + covered))

    def evidence(self, summary: SeriesSummary) -> Evidence:
        return {
            variant_key(metric, name): partial(bound, summary, level)
            for metric, bound in zip(self.ceilings, (_of_coverage, _of_loss), strict=True)
            for name, level in self._levels.items()
        }


def quantile_tables(rows: Rows, levels: Array, excesses: Array) -> Tables:
    """From a row for each quantile of each pair, with how far the label is over it.

    They are counted whether or not the config still asks for them, so that a correction takes back what was added.
    """
    shares = levels / LEVEL_UNIT
    losses = np.maximum(shares * excesses, (shares - 1) * excesses)
    tables: list[Tables] = []
    for level in np.unique(levels).tolist():
        at = np.flatnonzero(levels == level)
        own, loss, is_over = rows.take(at), losses[at], excesses[at] > 0
        covered = own.count(0, (is_over, ~is_over))
        sums = [sums_of(own, 2 * level, loss), sums_of(own, 2 * level + 1, loss**2)]
        tables.append({_COVERED: covered.with_keys(covered.keys | level), _LOSSES: Counts.merge(sums)})
    return merged_tables(tables)


def _outcomes(level: int, summary: SeriesSummary) -> Outcomes:
    over, covered = summary.counts(_COVERED).between(level, level + 1, level).dense(1)[:, 0].tolist()
    return over, covered


def _of_coverage(summary: SeriesSummary, level: int, value: float) -> Share | None:
    return share_of(summary, partial(_outcomes, level))


def _of_loss(summary: SeriesSummary, level: int, value: float) -> Mean:
    def sums_in(one: SeriesSummary) -> tuple[Fraction, Fraction, Fraction]:
        sums = read_exact_sums(one.counts(_LOSSES))
        return Fraction(sum(_outcomes(level, one))), sums[2 * level], sums[2 * level + 1]

    return mean_of(summary, sums_in)
