"""Prediction-powered estimates: a mean by a proxy's many labels, corrected by a few true ones (PPI++).

A pair's *merit* is from 0 to 1: whether it is right, or where its mark lies on the scale.
"""

from typing import Any, NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.counts import Counts
from streameval.stats.rows import Rows
from streameval.stats.sums import from_fixed, to_fixed
from streameval.stats.tables import CountsTable

MERITS = CountsTable("merits", 2)
"""For each field of `Merits`, the two parts of its sum. After them, each proxy's checked pairs and agreements."""

_AGREES_WITHIN, _NO_SPREAD = 0.1, 1e-12
_ENOUGH_DISAGREEMENTS, _IMAGINED_DISAGREEMENTS = 25, 3


class Merits(NamedTuple):
    """Sums, as numbers or as arrays. A checked pair has both kinds of label, and a graded one only the proxy's."""

    graded: Any
    graded_sum: Any
    graded_squares: Any
    checked: Any
    true_sum: Any
    true_squares: Any
    proxy_sum: Any
    proxy_squares: Any
    products: Any
    disagreements: Any
    ungraded: Any
    """With a true label alone."""
    ungraded_sum: Any
    ungraded_squares: Any

    @classmethod
    def of_means(cls, mean: float, trials: float) -> "Merits":
        """As so many true coin flips."""
        return cls._make([0.0] * (len(cls._fields) - 3) + [trials, mean * trials, mean * trials])


SIZE = len(Merits._fields)


class Estimate(NamedTuple):
    mean: Array
    """NaN without a true label."""
    variance: Array
    true_labels: Array
    spread: Array
    """The variance of one true label, less what the proxy tells of it."""


def merits_table(rows: Rows, true: Array, by_proxy: list[Array]) -> Counts:
    """A merit is NaN where that label is lacking. Of several proxies, the first that has a label stands for all."""
    proxy = by_proxy[0]
    for other in by_proxy[1:]:
        proxy = np.where(np.isnan(proxy), other, proxy)
    has_true, has_proxy = ~np.isnan(true), ~np.isnan(proxy)
    graded, checked, ungraded = has_proxy & ~has_true, has_proxy & has_true, has_true & ~has_proxy
    y, f = np.nan_to_num(true), np.nan_to_num(proxy)
    terms = [graded * one for one in (1.0, f, f * f)]
    terms += [checked * one for one in (1.0, y, y * y, f, f * f, y * f, 1.0 * (y != f))]
    terms += [ungraded * one for one in (1.0, y, y * y)]
    return _table(rows, terms, 0)


def agreements_table(rows: Rows, has_both: list[Array], agrees: list[Array]) -> Counts:
    return _table(rows, [1.0 * one for both in zip(has_both, agrees, strict=True) for one in both], SIZE)


def are_alike(marks: Array, others: Array) -> Array:
    """For ratings as merits. On a scale of up to ten steps only equal marks are."""
    alike: Array = np.abs(marks - others) <= _AGREES_WITHIN
    return alike


def sums_in(counts: Array) -> Array:
    return from_fixed(*counts)


def estimate(sums: Merits) -> Estimate:
    """The proxy counts for as much as it has been seen to tell. With no pairs of its own, it counts for nothing."""
    n, many = np.asarray(sums.checked, float), np.asarray(sums.graded, float)
    with np.errstate(all="ignore"):
        y, f, graded = sums.true_sum / n, sums.proxy_sum / n, sums.graded_sum / many
        covariance, total = sums.products / n - y * f, sums.proxy_sum + sums.graded_sum
        spread_of_all = (sums.proxy_squares + sums.graded_squares - total**2 / (n + many)) / (n + many - 1)
        trust = np.where(spread_of_all > _NO_SPREAD, covariance / (1 + n / many) / spread_of_all, 0).clip(0, 1)
        spread = sums.true_squares / n - y**2 - 2 * trust * covariance + trust**2 * (sums.proxy_squares / n - f**2)
        # A few checks that nearly all agree must not rule out a disagreement.
        gap = (sums.true_squares - 2 * sums.products + sums.proxy_squares) / sums.disagreements
        imagined = _IMAGINED_DISAGREEMENTS * np.maximum(1 - sums.disagreements / _ENOUGH_DISAGREEMENTS, 0)
        # Checks that all have one label would give an interval of no width, however many of them disagree.
        imagined = np.where(spread < _NO_SPREAD, _IMAGINED_DISAGREEMENTS, imagined)
        spread = spread.clip(0) + imagined * np.where(sums.disagreements > 0, gap, 1) / n
        variance = spread / n + trust**2 * (sums.graded_squares / many - graded**2).clip(0) / many
        powered = Estimate(y + trust * (graded - f), variance, n, spread)

        # While the proxy is away, the true labels alone may say more.
        size = n + sums.ungraded
        mean = (sums.true_sum + sums.ungraded_sum) / size
        spread = ((sums.true_squares + sums.ungraded_squares) / size - mean**2).clip(0) + _IMAGINED_DISAGREEMENTS / size
        alone = Estimate(mean, spread / size, size, spread)
    is_powered = (n > 0) & (many > 0) & ((sums.ungraded <= n) | (powered.variance < alone.variance))
    return Estimate(*(np.where(is_powered, one, other) for one, other in zip(powered, alone, strict=True)))


def _table(rows: Rows, terms: list[Array], first_key: int) -> Counts:
    tables = (rows.count(0, to_fixed(term)) for term in terms)
    return Counts.merge([Counts(one.keys | key, one.counts, one.places) for key, one in enumerate(tables, first_key)])
