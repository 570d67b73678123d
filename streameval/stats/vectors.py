"""The sums of a vector feature, such as an embedding, and how far its mean has moved in standard deviations.

A covariance matrix would be too large to keep. But the vectors are also dealt at random into groups, and the groups'
means vary along any direction as the vectors do. That gives each standard deviation to about 6%, from sums that add up.
"""

import re
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, run_starts
from streameval.stats.drift import LEAST_PREDICTIONS
from streameval.stats.summary import VECTOR, SeriesName, Summary
from streameval.stats.tables import DETAIL_BITS, Vectors, VectorsTable

MOST_DIMENSIONS = 4096
NUMBER = np.dtype("<f4")
GROUPS = 128
COUNT, SUMS = 1, slice(2, None)
"""The columns of a row. As in any tally, the first two both count, and the width is even."""

_CATEGORY = re.compile(r"vector of ([1-9][0-9]{0,3})")
_MOST_DISTANCE = 1000
"""For a direction in which the vectors never varied."""
_DAMPED_AXES, _MOST_DAMPING = 16, 100
_ROUNDING = 1e-7
_BEYOND_CHANCE = 4.0


def category_of(length: int) -> str:
    """A vector also counts as a category, its length. That is all that the ledger keeps of it."""
    return f"vector of {length}"


def length_of(category: str) -> int:
    """0 for any other category."""
    return int(match[1]) if (match := _CATEGORY.fullmatch(category)) else 0


def series_of(model: str, feature: str, length: int) -> SeriesName:
    return SeriesName(model, f"{VECTOR}{length}", feature)


def width_of(length: int) -> int:
    return SUMS.start + length + length % 2


def _table_of(length: int) -> VectorsTable:
    """Its details are 0 for all the vectors, and from 1 on for the groups."""
    return VectorsTable(f"vectors of {length}")


def summarise_vectors(
    vectors: Array, names: list[SeriesName], name_of: Array, spans: Array, span_of: Array, groups: Array | None = None
) -> Summary:
    """Each vector has a place in `names` and one in `spans`. With `groups`, those are summed and not the whole."""
    cells, rows = np.unique(span_of * len(names) + name_of, return_inverse=True)
    keys = rows << DETAIL_BITS | (0 if groups is None else groups + 1)
    order, length = np.argsort(keys, kind="stable"), vectors.shape[1]
    starts = run_starts(keys[order])
    sums = np.zeros((len(starts), width_of(length)))
    sums[:, : SUMS.start] = np.diff(starts, append=len(keys))[:, None]
    for row, own in zip(sums[:, SUMS], np.split(order, starts[1:]), strict=True):  # `reduceat` is far slower
        vectors[own].sum(axis=0, dtype=float, out=row[:length])
    table = Vectors(keys[order[starts]], sums)
    unsorted = Summary({_table_of(length): table}, tuple(names), cells % len(names), spans[cells // len(names)])
    return unsorted.renamed(SeriesName._make)


def _rows_of(total: Summary, series: SeriesName, first: int, stop: int) -> Array:
    table, row = total.tables.get(_table_of(series.dimensions)), total.rows.get(series)
    if not isinstance(table, Vectors) or row is None:
        return np.zeros((0, width_of(series.dimensions)))
    return table.between(row << DETAIL_BITS | first, row << DETAIL_BITS | stop).values


class Spread:
    """`axes.T @ axes` estimates the covariance. The axes are at right angles, so no group's vectors show in them."""

    def __init__(self, rows: Array) -> None:
        variances, rotation = np.linalg.eigh(rows @ rows.T)
        self.axes, self._variances = rotation.T @ rows, variances.clip(0)
        self._damped_from = max(self._variances[-_DAMPED_AXES:][0], self._variances[-1] / _MOST_DAMPING, 1e-300)

    @classmethod
    def of(cls, total: Summary, series: SeriesName) -> "Spread | None":
        groups = _rows_of(total, series, 1, GROUPS + 1)
        counts, sums = groups[:, COUNT, None], groups[:, SUMS]
        if counts.sum() < LEAST_PREDICTIONS or len(groups) < GROUPS // 2:
            return None
        gaps = (sums - counts * sums.sum(axis=0) / counts.sum()) / np.sqrt(counts)
        return cls(gaps / np.sqrt(len(groups) - 1))

    def shift(self, now: Array, before: Array) -> tuple[Array, Array]:
        """Between rows of sums: how far apart the means are in standard deviations, and the z of that.

        It looks along the line between them. Small moves on the widest axes would hide a shift on a narrower one, so it
        looks again with the widest damped, as Mahalanobis would. The surer of the two counts.
        """
        chance = 1 / now[..., COUNT] + 1 / before[..., COUNT]
        usual = before[..., SUMS] / before[..., COUNT, None]
        gaps = now[..., SUMS] / now[..., COUNT, None] - usual
        squared = _squared(gaps) - _ROUNDING**2 * _squared(usual)
        along = (gaps.reshape(-1, gaps.shape[-1]) @ self.axes.T).reshape(*squared.shape, -1) ** 2
        plain, damped = (self._reading(squared, along, chance, one) for one in (np.inf, self._damped_from))
        distance, z = np.where(damped[1] > plain[1], damped, plain)
        return distance, z

    def _reading(self, squared: Array, along: Array, chance: Array, damped_from: float) -> Array:
        """The means of two samples differ by chance in every dimension, and so much is taken off."""
        kept, freedom = 1 / (1 + self._variances / damped_from), len(self.axes) - 1
        # Damping fits the groups better than it will new vectors. This is by how much, as in cross-validation.
        scales = kept / (1 - (1 - kept).sum() / freedom)
        variances = self._variances * scales
        trace, unbiasing = variances.sum(), freedom**2 / ((freedom - 1) * (freedom + 2))
        of_square = max(((variances**2).sum() - trace**2 / freedom) * unbiasing, trace**2 / self.axes.shape[1])
        squared = squared - along @ (1 / (self._variances + damped_from))
        excess = np.maximum(squared - trace * chance, 0)
        variance = np.maximum(along @ scales**2 / np.maximum(squared, 1e-300), excess / _MOST_DISTANCE**2 + 1e-300)
        doubt = np.sqrt(2 * of_square * chance**2 + excess * variance * chance)
        return np.stack((np.sqrt(excess / variance), excess / np.maximum(doubt, 1e-300)))


class VectorProfile(NamedTuple):
    sums: Array
    spread: Spread | None

    @classmethod
    def of(cls, total: Summary, series: SeriesName) -> "VectorProfile | None":
        whole = _rows_of(total, series, 0, 1)
        return cls(whole[0], Spread.of(total, series)) if len(whole) else None

    def distance_from(self, baseline: "VectorProfile") -> float | None:
        """0 if chance explains it."""
        if baseline.spread is None or min(self.sums[COUNT], baseline.sums[COUNT]) < LEAST_PREDICTIONS:
            return None
        distance, z = baseline.spread.shift(self.sums, baseline.sums)
        return float(distance) if z > _BEYOND_CHANCE else 0.0


def _squared(vectors: Array) -> Array:
    lengths: Array = np.einsum("...i,...i->...", vectors, vectors)
    return lengths
