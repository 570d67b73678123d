"""The tables of a model's input features, and what they say of one feature. Each feature is a series of its own.

Numbers and categories are counted apart. Only a report decides which of the two a feature is, by which it has more of.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.counts import Counts
from streameval.stats.histogram import Buckets, Histograms
from streameval.stats.summary import FEATURE, FEATURE_ENTRY, OTHER, SeriesName, SeriesSummary, Summary
from streameval.stats.sums import exact_sums, read_exact_sums
from streameval.stats.tables import DETAIL_BITS, DETAILS, CountsTable, HistogramsTable, Tables
from streameval.stats.vectors import VectorProfile

BUCKETS = 512
NO_CATEGORY = -1
SUM_SCALE = 2.0**32
"""Values are divided by this before they are added up, so that no sum overflows."""

NUMBERS = HistogramsTable("feature_numbers")
CATEGORIES = CountsTable("feature_categories", words=(DETAILS,))
SUMS = CountsTable("feature_sums", 3)
ROWS = CountsTable("feature_rows")
"""For each entry of the config's `features`, the predictions that were read while it was there."""


@dataclass(frozen=True)
class FeatureValues:
    """Each array has a row for each feature and a column for each prediction."""

    names: list[str]
    """Sorted."""
    numbers: Array
    """NaN where the value is a category or is missing."""
    textual: Array
    """Which of the features have rows in the two arrays below."""
    categories: Array
    """Places in `words`, or `NO_CATEGORY`."""
    hashes: Array
    """Of the categories' names, which tell apart even those that count as `__other__`."""
    words: tuple[str, ...]

    def take(self, which: Array | slice) -> "FeatureValues":
        columns = (self.numbers[:, which], self.textual, self.categories[:, which], self.hashes[:, which])
        return FeatureValues(self.names, *columns, self.words)


def summarise_steps(steps: Sequence[FeatureValues], spans: Array, model: str, entries: list[str]) -> Summary:
    """Of one batch, in rising spans. They are padded to one length, so they should be of about the same."""
    first, sizes = steps[0], np.array([one.numbers.shape[1] for one in steps])
    numbers = _stacked([one.numbers for one in steps], np.nan).reshape(len(steps) * len(first.names), sizes.max())
    categories = _stacked([one.categories for one in steps], NO_CATEGORY)
    names = [SeriesName(model, FEATURE_ENTRY, entry) for entry in sorted(entries)]
    names += [SeriesName(model, FEATURE, name) for name in first.names]
    rows = np.arange(len(steps) * len(names)).reshape(len(steps), -1)
    of_entries, own = np.hsplit(rows << DETAIL_BITS, [len(entries)])
    sums = np.nansum(numbers / SUM_SCALE, axis=1)
    keys = (own[:, first.textual, None] | categories)[categories != NO_CATEGORY]
    tables: Tables = {
        NUMBERS: Histograms.of_rows(own.ravel(), numbers, BUCKETS),
        CATEGORIES: Counts.of(keys, [np.ones(len(keys), np.int8)]),
        SUMS: exact_sums(own.ravel(), sums, np.ones(len(sums), np.int8)),
        ROWS: Counts.of(of_entries.ravel(), [sizes.repeat(len(entries))]),
    }
    return Summary(tables, tuple(names), rows.ravel() % len(names), spans.repeat(len(names), axis=0), first.words)


def _stacked(tables: list[Array], padding: float) -> Array:
    if len(tables) == 1:
        return tables[0][None]
    stack = np.full((len(tables), len(tables[0]), max(one.shape[1] for one in tables)), padding, tables[0].dtype)
    for layer, table in zip(stack, tables, strict=True):
        layer[:, : table.shape[1]] = table
    return stack


class FeatureProfile(NamedTuple):
    rows: int
    numbers: Buckets
    mean: float | None
    categories: dict[str, int]
    vectors: Mapping[int, VectorProfile] = {}
    """By their length."""

    @classmethod
    def of(cls, feature: SeriesSummary, rows: int) -> "FeatureProfile":
        numbers, categories = feature.histograms(NUMBERS).buckets(), feature.counts(CATEGORIES)
        size, total = int(numbers.counts.sum()), read_exact_sums(feature.counts(SUMS))[0]
        words = map(feature.summary.words.__getitem__, categories.keys.tolist())
        named = dict(zip(words, categories.counts[0].tolist(), strict=True))
        return cls(rows, numbers, float(total / size) * SUM_SCALE if size else None, named)

    @property
    def numeric_excess(self) -> int:
        """How many more of its values are numbers than categories."""
        return int(self.numbers.counts.sum()) - sum(self.categories.values())

    def as_categories(self) -> Counter[str]:
        """With its numbers among them, spelled as ids are."""
        counts = Counter(self.categories)
        low, high, (sizes,) = (part.tolist() for part in self.numbers)
        for lowest, highest, size in zip(low, high, sizes, strict=True):
            counts[str(lowest).removesuffix(".0") if lowest == highest else OTHER] += size
        return counts

    def categorical(self) -> "FeatureProfile":
        """For one that the config has since declared to be so."""
        return FeatureProfile(self.rows, Buckets(*(one[..., :0] for one in self.numbers)), None, self.as_categories())
