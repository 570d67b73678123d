"""Tallying features against their norms: the range, the categories and the dominant value of earlier days."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from streameval.core.arrays import Array, distinct
from streameval.core.times import DAY, END, TICK
from streameval.judge.book import FEATURES, Book
from streameval.judge.past import TICKS_A_DAY
from streameval.judge.tallying import Tally, tallies_summary
from streameval.stats import tally
from streameval.stats.drift import LEAST_PREDICTIONS
from streameval.stats.features import NO_CATEGORY, FeatureProfile, FeatureValues
from streameval.stats.histogram import Buckets
from streameval.stats.summary import FEATURE, OTHER, SeriesName, Summary
from streameval.timeline.baseline import Span, baseline_of
from streameval.timeline.features import FeatureStep
from streameval.timeline.view import Layer, Sums

_RARE = 0.001
_MARGIN = 0.25
"""Of the range's width, added at each end."""
_WEIGHT_OF_DOMINANT = 0.01
"""As a value in range. It is not nothing, so that a constant has a baseline."""


class Norm(NamedTuple):
    """Of a numeric feature, or else of a categorical one. NaN is unknown."""

    low: float = np.nan
    high: float = np.nan
    dominant: float | str = np.nan
    """The number, or the category, that over half of the values have."""
    usual_categories: frozenset[str] | None = None


NormsOf = Callable[[int, list[str]], list[Norm]]
"""Those of some features on one day."""


class FeatureTallier:
    def __init__(self) -> None:
        self._talliers: defaultdict[str, Tallier] = defaultdict(Tallier)

    def tallies(self, steps: list[FeatureStep], norms_of: NormsOf) -> Summary:
        tallies: list[Tally] = []
        for (start, _), model, values in (step for step in steps if step.span[0] < END - TICK):
            day, start = int(start // DAY), start // TICK * TICK
            rows = self._talliers[model].rows(values, norms_of(day, values.names))
            tallies += [
                ((model, FEATURE, name), start, start + TICK, row) for name, row in zip(values.names, rows, strict=True)
            ]
        return tallies_summary(tallies)


def tallies_of_vectors(means: Summary) -> Summary:
    """Their sums are tallies as they stand."""
    means = means.only(np.isfinite(means.spans[:, 0]))
    return means.respanned(means.spans[:, :1] // TICK * TICK + (0, TICK))


class Norms:
    """A day's norms come from the days before yesterday. Those have been judged, however far ahead the reading is."""

    def __init__(self, book: Book) -> None:
        self._book, self._sums = book, Sums()
        self._norms: dict[tuple[int, str], Norm] = {}

    def of(self, features: Layer, day: int, names: list[str]) -> list[Norm]:
        if unknown := [name for name in names if (day, name) not in self._norms]:
            self._work_out(day, unknown, features)
        return [self._norms[day, name] for name in names]

    def _work_out(self, day: int, names: list[str], features: Layer) -> None:
        """With all models as one."""
        self._norms = {key: norm for key, norm in self._norms.items() if key[0] >= day - 1}
        totals: dict[tuple[Span, ...], Summary] = {}
        for name in names:
            spans = baseline_of((day - 1) * DAY, self._faults(name))
            if spans not in totals:
                totals[spans] = self._sums.total(features, spans).renamed(lambda one: one._replace(model=""))
            self._norms[day, name] = norm_of(FeatureProfile.of(totals[spans].named(SeriesName("", FEATURE, name)), 0))

    def _faults(self, feature: str) -> list[Span]:
        """A new category soon becomes usual. A wrong range does not, while its finding is open."""
        cases = (
            one for one in self._book.open_cases() if (one.subject.watch, one.subject.slice) == (FEATURES, feature)
        )
        return [(case.onset // TICKS_A_DAY * DAY, np.inf) for case in cases if case.finding.metric != "unseen"]


def norm_of(days: FeatureProfile) -> Norm:
    numbers, total = days.numbers.counts.sum(), sum(days.categories.values())
    if max(numbers, total) < LEAST_PREDICTIONS:
        return Norm()
    if numbers > total:
        return _numeric_norm(days.numbers)
    usual = {name: count for name, count in days.categories.items() if count >= max(_RARE * total, 2) and name != OTHER}
    dominant = next((name for name, count in usual.items() if count > total / 2), np.nan)
    return Norm(dominant=dominant, usual_categories=frozenset(usual))


def _numeric_norm(numbers: Buckets) -> Norm:
    (counts,) = numbers.counts
    is_dominant = counts > counts.sum() / 2
    # It may share its bucket with a few neighbours, but a common value is a round one, and those start a bucket.
    dominant = float(numbers.low[is_dominant][0]) if is_dominant.any() else np.nan
    others = np.where(is_dominant & (numbers.low == numbers.high), 0, counts) if len(counts) > 1 else counts
    first, last = (others.cumsum() / others.sum()).searchsorted([_RARE, 1 - _RARE])
    low, high = float(numbers.low[first]), float(numbers.high[last])
    margin = _MARGIN * high - _MARGIN * low
    # Towards zero the margin is at most a half, so that a change to larger units leaves the range too.
    below, above = min(margin, low / 2) if low > 0 else margin, min(margin, -high / 2) if high < 0 else margin
    return Norm(low - below, high + above, dominant)


class Tallier:
    """One model's. It remembers each feature's last values, so that a repeat is seen across batches."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, str], float] = {}

    def rows(self, values: FeatureValues, norms: Iterable[Norm]) -> Array:
        """A tally for each feature."""
        rows, size = np.zeros((len(values.names), tally.FEATURE_WIDTH)), values.numbers.shape[1]
        rows[:, [tally.PAIRS, tally.PREDICTIONS]] = size
        texts, none = zip(values.categories, values.hashes, strict=True), np.zeros(0)
        for row, feature, numbers, is_textual, norm in zip(
            rows, values.names, values.numbers, values.textual, norms, strict=True
        ):
            categories, hashes = next(texts) if is_textual else (none, none)
            for name, (bad, total) in self._shares(feature, numbers, categories, hashes, norm, values.words).items():
                row[tally.FEATURE_SHARES[name] :][:2] = bad, total - bad
        return rows

    def _shares(
        self, feature: str, numbers: Array, categories: Array, hashes: Array, norm: Norm, words: tuple[str, ...]
    ) -> dict[str, tuple[Any, float]]:
        """How many values are bad in each way, and out of how many."""
        size, is_text = len(numbers), categories != NO_CATEGORY
        numbers, categories, hashes = numbers[~np.isnan(numbers)], categories[is_text], hashes[is_text]
        shares: dict[str, tuple[Any, float]] = {}
        if not np.isnan(norm.low):
            present, others = numbers, numbers[numbers != norm.dominant]
            weight = len(others) + _WEIGHT_OF_DOMINANT * (len(numbers) - len(others))
            shares["out_of_range"] = np.count_nonzero((others < norm.low) | (others > norm.high)), weight
        elif norm.usual_categories is not None:
            codes, places = distinct(categories.astype(int))
            is_usual = np.array([words[code] in norm.usual_categories for code in codes.tolist()], bool)[places]
            is_other = np.array([words[code] != norm.dominant for code in codes.tolist()], bool)[places]
            present, others = np.append(hashes, numbers), hashes[is_other]
            shares["unseen"] = len(present) - np.count_nonzero(is_usual), len(present)
        else:
            present, others = np.append(hashes, numbers), numbers[:0]
        shares["missing"] = size - len(present), size
        for name, own in (("repeats", present), ("other_repeats", others)):
            if len(own):
                before = np.append(self._last.get((feature, name), np.nan), own[:-1])
                shares[name], self._last[feature, name] = (np.count_nonzero(own == before), len(own)), own[-1]
        return shares
