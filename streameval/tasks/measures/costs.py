"""What a binary model's mistakes cost, and the threshold at which they would have cost least."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.metrics import Figures
from streameval.stats.amounts import AMOUNTS, squared_amounts
from streameval.stats.confusion import ratio
from streameval.stats.histogram import Buckets
from streameval.stats.intervals import Z_PROOF, Bounds
from streameval.stats.profile import Evidence
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import PAIRS, SeriesSummary, Summary
from streameval.stats.tables import HistogramsTable, Tables
from streameval.tasks.binary_config import MISTAKES, BinaryConfig
from streameval.tasks.binary_tables import SCORES_BY_LABEL, Scored
from streameval.tasks.measures.base import Measure

_MISTAKES = [1, 2]
"""Their cells in a confusion table. By label, they are also the only mistakes that a pair can be."""
_Z_OF_ALL_THRESHOLDS = Z_PROOF + 1
"""The cheapest threshold was chosen among many, so chance favours it more than any one named beforehand."""
_ROUNDING = 1e-12


class _Curve(NamedTuple):
    """Each place flags one more bucket, by falling score. The first flags nothing."""

    buckets: Buckets
    """By falling score, with the cost of each bucket's negatives if flagged, and of its positives if not."""
    parts: Array
    """For each place, the total cost of the false positives and of the false negatives."""
    weight: float

    @property
    def totals(self) -> Array:
        totals: Array = self.parts.sum(axis=0)
        return totals

    @property
    def best(self) -> int:
        """Of equally cheap places, the one that flags least."""
        totals = self.totals
        return int(np.argmax(totals <= totals.min() + _ROUNDING * abs(totals.min())))

    @property
    def least_parts(self) -> Array:
        """As `parts`, had the scores within the bucket before each place been in their best order."""
        parts, is_mixed = self.parts.copy(), self.buckets.low != self.buckets.high
        parts[0, 1:] = np.where(is_mixed, parts[0, :-1], parts[0, 1:])
        return parts


class Costs(Measure[Scored]):
    floors = ("best_threshold",)
    ceilings = ("mean_cost", "best_mean_cost", "best_threshold")

    def __init__(self, config: BinaryConfig) -> None:
        prices = config.costs.prices if config.costs else [0.0, 0.0]
        self.lacks = None if config.costs else "costs"
        self._config, self._is_amount = config, np.array([price is None for price in prices])
        self._prices = np.array([1.0 if price is None else price for price in prices])
        by_amount = [kind for kind, price in zip(MISTAKES, prices, strict=True) if price is None]
        # A fixed price is applied when the sums are read, so an edit of it needs no recount.
        self._by_score = HistogramsTable(" ".join(["scores by", *by_amount]), 2) if by_amount else SCORES_BY_LABEL
        self.counting, self.headline = {"costs": by_amount}, [m.MEAN_COST(None)]
        self.ranges = dict.fromkeys(("mean_cost", "best_mean_cost"), (0, np.inf))
        self.ranges |= {} if config.probability else {"best_threshold": (-np.inf, np.inf)}

    def tables(self, rows: Rows, read: Scored) -> Tables:
        if not self._is_amount.any():
            return {}
        units = np.stack((1 - read.labels, read.labels)) * np.where(self._is_amount[:, None], read.amounts, 1.0)
        capacities = (self._config.buckets, self._config.slice_buckets)
        return {self._by_score: rows.whole.histograms(0, read.scores, units, capacities, self._config.probability)}

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        if not self._is_amount.any() or summary.tables.keys() & {AMOUNTS, self._by_score}:
            pairs, amounts = (Selection(summary, series).dense(table, 4)[0] for table in (PAIRS, AMOUNTS))
            units = np.where(self._is_amount[:, None], amounts[_MISTAKES], pairs[_MISTAKES])
            yield Figures(m.MEAN_COST, {}, ratio(self._prices @ units, pairs.sum(axis=0)))
        best = np.full((3, len(series)), np.nan)
        for place, row in enumerate(series.tolist() if self._by_score in summary.tables else ()):
            if curve := self._curve(summary.series(row)):
                at, least = curve.best, curve.least_parts.sum(axis=0).min()
                threshold, total = curve.buckets.low[at - 1] if at else np.nan, curve.totals[at]
                best[:, place] = threshold, total / curve.weight, (total - least) / curve.weight
        for metric, values in zip(
            (m.BEST_THRESHOLD, m.BEST_MEAN_COST, m.BEST_MEAN_COST_ERROR_BOUND), best, strict=True
        ):
            yield Figures(metric, {}, values)

    def evidence(self, summary: SeriesSummary) -> Evidence:
        bounds = {"mean_cost": self._of_mean, "best_mean_cost": self._of_best, "best_threshold": self._of_threshold}
        if self._is_amount.any() and np.isinf(squared_amounts(summary)).all():
            return dict.fromkeys(bounds, lambda value: None)
        return {name: partial(bound, summary) for name, bound in bounds.items()}

    def details(self, summary: SeriesSummary) -> dict[str, Any]:
        if not (curve := self._curve(summary)):
            return {}
        unflagged, *means = (curve.totals / curve.weight).tolist()
        in_use = self._config.model_cuts.get(summary.name.model, self._config.cut)
        thresholds = curve.buckets.low.tolist()
        return {"costs": {"threshold": thresholds, "mean_cost": means, "unflagged": unflagged, "in_use": in_use}}

    def _curve(self, summary: SeriesSummary) -> _Curve | None:
        if not summary.is_whole or self._by_score not in summary.summary.tables:
            return None
        if (weight := float(summary.histograms(SCORES_BY_LABEL).counts.sum())) <= 0:
            return None
        low, high, units = (one[..., ::-1] for one in summary.histograms(self._by_score).buckets())
        costs = units * self._prices[:, None]
        parts = np.stack((np.append(0, costs[0].cumsum()), np.append(costs[1, ::-1].cumsum()[::-1], 0)))
        return _Curve(Buckets(low, high, costs), parts, weight)

    def _sizes(self, summary: SeriesSummary) -> tuple[Array, Array]:
        """For each cell, were its pairs mistakes: the sum of their costs, and that of the squares of those."""
        is_amount, prices = self._is_amount.repeat(2), self._prices.repeat(2)
        pairs, squared = (one.counts(PAIRS).dense(4)[0] for one in (summary, summary.squared))
        if is_amount.any():
            pairs = np.where(is_amount, summary.counts(AMOUNTS).dense(4)[0], pairs)
            squared = np.where(is_amount, squared_amounts(summary), squared)
        return pairs * prices, squared * prices**2

    def _typical_costs(self, summary: SeriesSummary) -> Array:
        """For each label, what turns a sum of its costs into the sum of their squares."""
        sums, squares = (one.reshape(2, 2).sum(axis=1) for one in self._sizes(summary))
        typical: Array = np.nan_to_num(ratio(squares, sums))
        return typical

    def _of_mean(self, summary: SeriesSummary, value: float) -> Bounds:
        squares, weight = self._sizes(summary)[1][_MISTAKES].sum(), summary.total(PAIRS)
        reach = _reach(squares, self._typical_costs(summary).max()) / weight
        return Bounds(value, max(value - reach, 0), value + reach)

    def _of_best(self, summary: SeriesSummary, value: float) -> Bounds | None:
        if not (curve := self._curve(summary)):
            return None
        typical, least = self._typical_costs(summary), curve.least_parts
        lowest = (least.sum(axis=0) - _reach(typical @ least, typical.max())).min()
        highest = (curve.totals + _reach(typical @ curve.parts, typical.max(), _Z_OF_ALL_THRESHOLDS)).min()
        return Bounds(value, max(lowest, 0) / curve.weight, highest / curve.weight)

    def _of_threshold(self, summary: SeriesSummary, value: float) -> Bounds | None:
        """From the lowest to the highest threshold that is not proven dearer. Only the pairs between two differ."""
        if not (curve := self._curve(summary)):
            return None
        typical = self._typical_costs(summary)
        gaps = curve.least_parts - curve.parts[:, [curve.best]]
        reach = _reach(typical @ np.abs(gaps), typical.max(), _Z_OF_ALL_THRESHOLDS)
        places, high = np.flatnonzero(gaps.sum(axis=0) <= reach), curve.buckets.high
        return Bounds(value, np.append(high, -math.inf)[places[-1]], np.append(math.inf, high)[places[0]])


def _reach(squares: Any, typical: float, z: float = Z_PROOF) -> Any:
    """How far chance can move a sum of rare costs, from the sum of their squares (Bernstein's bound)."""
    skew = z**2 / 3 * typical
    return skew + np.sqrt(skew**2 + z**2 * np.maximum(squares, 0))
