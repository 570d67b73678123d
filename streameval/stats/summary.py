"""A summary is a set of named tables that hold every series of a monitor at once.

A table's key is a series in its high bits and, in its low bits, whatever the task tells apart: a class, a bin. Merging,
retracting and storing are the same for every task, and cost a few array operations however many series there are.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from streameval.stats.arrays import Array, distinct
from streameval.stats.counts import Counts
from streameval.stats.histogram import Histograms

Table = Counts | Histograms
Tables = dict[str, Table]

DETAIL_BITS = 31
WHOLE_SERIES = 1 << 10
"""Series below this are whole models; the rest are slices."""
PAIRS = "pairs"
PREDICTIONS = "predictions"

_NOTHING = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False, slots=True)
class Summary:
    """Immutable, so it can be shared with HTTP threads and cached by identity."""

    tables: Tables

    @classmethod
    def merge(cls, parts: Sequence["Summary"]) -> "Summary":
        if len(parts) == 1:
            return parts[0]
        by_name: defaultdict[str, list[Any]] = defaultdict(list)
        for part in parts:
            for name, table in part.tables.items():
                by_name[name].append(table)
        return cls({name: same[0].merge(same) if len(same) > 1 else same[0] for name, same in by_name.items()})

    def between(self, first: int, stop: int) -> Self:
        """The series from `first` up to `stop`."""
        start_key, stop_key = first << DETAIL_BITS, stop << DETAIL_BITS
        return type(self)({name: table.between(start_key, stop_key) for name, table in self.tables.items()})

    def only(self, ranges: Iterable[tuple[int, int]]) -> "Summary":
        return self.merge([self.between(*limits) for limits in ranges])

    @property
    def nbytes(self) -> int:
        arrays = (getattr(table, field.name) for table in self.tables.values() for field in fields(table))
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))

    def series(self, series: int) -> "SeriesSummary":
        return SeriesSummary(self.tables, series)


class SeriesSummary:
    """One series of a summary, keyed by the task's own details."""

    def __init__(self, tables: Tables, series: int) -> None:
        self._tables = tables
        self._range = (series << DETAIL_BITS, (series + 1) << DETAIL_BITS, series << DETAIL_BITS)
        self.is_whole = series < WHOLE_SERIES

    def counts(self, name: str, width: int = 1) -> Counts:
        table = self._tables.get(name)
        return table.between(*self._range) if isinstance(table, Counts) else Counts(_NOTHING, np.zeros((width, 0), int))

    def histograms(self, name: str, width: int) -> Histograms:
        table = self._tables.get(name)
        if isinstance(table, Histograms):
            return table.between(*self._range)
        return Histograms.of(_NOTHING, np.zeros(0), np.zeros((width, 0), int), 0, False)

    def total(self, name: str) -> int:
        return int(self.counts(name).counts[0].sum())


@dataclass(frozen=True)
class Rows:
    """Pairs, or predictions alone, for a task to summarise. A weight of -1 retracts."""

    series: Array
    """The whole model's series for each row, then those of each slice field."""
    weights: Array
    predictions: Array
    labels: Array

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, which: Array | slice) -> "Rows":
        return Rows(self.series[:, which], self.weights[which], self.predictions[which], self.labels[which])

    @staticmethod
    def concatenate(parts: Sequence["Rows"]) -> "Rows":
        return Rows(
            np.concatenate([part.series for part in parts], axis=1),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.predictions for part in parts]),
            np.concatenate([part.labels for part in parts]),
        )

    @property
    def whole(self) -> "Rows":
        """The same rows, to be counted for the whole model only."""
        return replace(self, series=self.series[:1]) if len(self.series) > 1 else self

    def items(self, owners: Array) -> "Rows":
        """A row for each item (a class's score, a box), with the series and weight of the row that owns it."""
        return replace(self, series=self.series[:, owners], weights=self.weights[owners])

    def keys(self, details: Array | int = 0) -> Array:
        keys: Array = (self.series << DETAIL_BITS | details).ravel()
        return keys

    def tiled(self, values: Array) -> Array:
        """Each row's values, once for each of its series, in the order of `keys`."""
        return values if len(self.series) == 1 else np.concatenate([values] * len(self.series), axis=-1)

    def count(self, details: Array | int = 0, quantities: Sequence[Array | int] = (1,)) -> Counts:
        # Counted under small keys, which need no sort, and only then given their real ones.
        series, places = self._distinct_series
        width = int(np.max(details, initial=0)) + 1
        weighted = [self.tiled(self._weighted(quantity)) for quantity in quantities]
        table = Counts.of((places * width + details).ravel(), weighted)
        return Counts(series[table.keys // width] << DETAIL_BITS | table.keys % width, table.counts)

    def histograms(
        self, details: Array | int, scores: Array, counts: Array, capacities: tuple[int, int], probability: bool
    ) -> Histograms:
        """`capacities` are those of a whole model and of a slice."""
        slices = len(self.series) - 1
        limits = np.repeat(capacities, (len(self), slices * len(self))) if slices else capacities[0]
        weighted = self.tiled(self._weighted(counts))
        if isinstance(details, np.ndarray):
            return Histograms.of(self.keys(details), self.tiled(scores), weighted, limits, probability)
        series, places = self._distinct_series
        table = Histograms.of(places.ravel(), self.tiled(scores), weighted, limits, probability)
        return replace(table, groups=series << DETAIL_BITS | details)

    @cached_property
    def _distinct_series(self) -> tuple[Array, Array]:
        series, places = distinct(self.series.ravel())
        return series, places.reshape(self.series.shape)

    @cached_property
    def _only_adds(self) -> bool:
        return bool((self.weights == 1).all())

    def _weighted(self, quantity: Array | int) -> Array:
        return quantity if self._only_adds and isinstance(quantity, np.ndarray) else self.weights * quantity
