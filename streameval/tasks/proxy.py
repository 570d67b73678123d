"""The tasks that can have a proxy: a source of many cheap labels, which a few true ones correct."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyarrow.compute as pc

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.batches import IS_TRUE, PROXY_PREFIX, Pairs
from streameval.core.columns import as_mask
from streameval.core.metrics import Figures, Group, Metric, Sample
from streameval.judge.proxy import AGREEMENT, corrected_signal
from streameval.stats import proxy, tally
from streameval.stats.confusion import ratio
from streameval.stats.counts import Counts
from streameval.stats.intervals import Z_95, Share
from streameval.stats.losses import Losses, LossMetric
from streameval.stats.profile import Profile
from streameval.stats.proxy import MERITS, Merits
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import SeriesSummary, Summary
from streameval.stats.tables import Tables
from streameval.stats.tally import Tallies
from streameval.tasks.base import Task
from streameval.tasks.binary import Binary
from streameval.tasks.class_codes import Classes
from streameval.tasks.classes.multiclass import Multiclass
from streameval.tasks.rating import MEAN_RATING, Rating

_in = Group("With a proxy")
CORRECTED_ACCURACY = _in("corrected_accuracy", "The accuracy that true labels would show.", sliced=True)
CORRECTED_MEAN_RATING = _in("corrected_mean_rating", "The mean rating that true labels would show.", sliced=True)
_in.intervals(CORRECTED_ACCURACY, CORRECTED_MEAN_RATING)
SOURCE_AGREEMENT = _in("source_agreement", "How often a proxy agrees with the true labels.", "source", sliced=True)


class _Proxied(Task[Any]):
    """Goes before a task among a class's bases. The task's own figures take each pair's best label."""

    corrected: ClassVar[Metric] = CORRECTED_ACCURACY
    tallied_merits = CORRECTED_ACCURACY.name
    blended: ClassVar[Metric] = m.ACCURACY
    """Its interval is not shown, since it would be that of the proxy's bias."""

    def __init__(self, config: Any, classes: Classes) -> None:
        super().__init__(config, classes)
        low, high = getattr(config, "scale", (0, 1))
        self._proxies, self._range = config.proxies, (low, high)
        self.signals = self.overall_signals = (corrected_signal(self.corrected.name, self._range),)
        self.calibration_signals = (AGREEMENT,)
        self.limitable.ranges[self.corrected.name] = self._range
        agreements = (SOURCE_AGREEMENT(None, source=name) for name in self._proxies)
        self.headline = [self.corrected(None), *agreements, *self.headline]

    def merits(self, pairs: Pairs) -> Array:
        merits: Array = 1.0 - np.any([*self.mistakes(pairs).sizes.values()], axis=0)
        return merits

    @abstractmethod
    def agree(self, pairs: Pairs, others: Pairs) -> Array: ...

    def summarise_pairs(self, rows: Rows, pairs: Pairs) -> Tables:
        is_true, merits, has_both, agrees = as_mask(pairs.extras[IS_TRUE]), [], [], []
        for labels in (pairs.extras[PROXY_PREFIX + name] for name in self._proxies):
            has_label, graded = as_mask(labels.is_valid()), replace(pairs, label=pc.coalesce(labels, pairs.label))
            merits.append(np.where(has_label, self.merits(graded), np.nan))
            has_both.append(has_label & is_true)
            agrees.append(has_both[-1] & self.agree(pairs, graded))
        of_merits = proxy.merits_table(rows, np.where(is_true, self.merits(pairs), np.nan), merits)
        own: Tables = {MERITS: Counts.merge([of_merits, proxy.agreements_table(rows, has_both, agrees)])}
        return super().summarise_pairs(rows, pairs) | own  # type: ignore[safe-super]

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        yield from super().figures(summary, series)  # type: ignore[safe-super]
        sums = proxy.sums_in(Selection(summary, series).dense(MERITS, proxy.SIZE + 2 * len(self._proxies)))
        yield Figures(self.corrected, {}, self._on_scale(proxy.estimate(Merits(*sums[: proxy.SIZE])).mean))
        for name, checked, agreed in zip(self._proxies, sums[proxy.SIZE :: 2], sums[proxy.SIZE + 1 :: 2], strict=True):
            yield Figures(SOURCE_AGREEMENT, {"source": name}, ratio(agreed, checked))

    def report(self, summary: SeriesSummary, baseline: Profile | None) -> Iterator[Sample]:
        samples = super().report(summary, baseline)  # type: ignore[safe-super]
        yield from (one for one in samples if one.metric not in m.INTERVALS[self.blended])
        mean, variance = self._estimate(summary)
        for metric, side in zip(m.INTERVALS[self.corrected], (-1, 1), strict=True):
            yield metric(float(self._on_scale(mean + side * Z_95 * math.sqrt(variance))))

    def profile(self, summary: SeriesSummary) -> Profile:
        profile, (mean, variance) = super().profile(summary), self._estimate(summary)  # type: ignore[safe-super]
        profile.shares.pop(self.blended.name, None)
        if math.isfinite(mean):
            inner = min(max(mean, math.sqrt(variance)), 1 - math.sqrt(variance))
            trials = max(inner * (1 - inner) / variance, 1)
            profile.add(self.corrected.name, Share(float(self._on_scale(mean)), trials, 0, *self._range))
        return profile

    def tally(self, tallies: Tallies) -> None:
        super().tally(tallies)  # type: ignore[safe-super]
        tallies.rows[:, tally.NEGATIVES], tallies.ranked = 0, None
        tallies.of_parts = []  # a class's or the calibration's would follow the proxy, and not the model
        if tallies.has(MERITS):
            places, keys, counts = tallies.cells(MERITS)
            sums, is_merit = proxy.sums_in(counts), keys < proxy.SIZE
            tallies.add(places[is_merit], tally.MERITS.start + keys[is_merit], sums[is_merit])
            checked, agreed = (sums * ~is_merit * ((keys - proxy.SIZE) % 2 == side) for side in (0, 1))
            bad = tally.SHARES["accuracy"]
            for column, values in ((tally.PAIRS, checked), (bad, checked - agreed), (bad + 1, agreed)):
                tallies.add_to_calibration(places, column, values)

    def losses(self, pairs: Pairs) -> list[Losses]:
        """By the true labels alone, since the proxy may be wrong in just one segment."""
        low, high = self._range
        is_true = as_mask(pairs.extras[IS_TRUE])
        return [Losses(LossMetric(self.corrected.name, high, low), 1 - self.merits(pairs), is_true)]

    def _estimate(self, summary: SeriesSummary) -> tuple[float, float]:
        sums = proxy.sums_in(summary.counts(MERITS).between(0, proxy.SIZE, 0).dense(proxy.SIZE))
        found = proxy.estimate(Merits(*sums))
        return float(found.mean), float(found.variance)

    def _on_scale(self, merits: Array | float) -> Array:
        low, high = self._range
        values: Array = low + np.clip(merits, 0, 1) * (high - low)
        return values


class _OfClasses(_Proxied):
    def agree(self, pairs: Pairs, others: Pairs) -> Array:
        return as_mask(pc.equal(pairs.label, others.label))


class ProxiedBinary(_OfClasses, Binary):
    floors = (*Binary.floors, CORRECTED_ACCURACY.name, SOURCE_AGREEMENT.name)  # type: ignore[assignment]


class ProxiedMulticlass(_OfClasses, Multiclass):
    floors = (*Multiclass.floors, CORRECTED_ACCURACY.name, SOURCE_AGREEMENT.name)  # type: ignore[assignment]


class ProxiedRating(_Proxied, Rating):
    corrected, blended = CORRECTED_MEAN_RATING, MEAN_RATING
    tallied_merits = CORRECTED_MEAN_RATING.name
    floors = (CORRECTED_MEAN_RATING.name, SOURCE_AGREEMENT.name)  # type: ignore[assignment]

    def merits(self, pairs: Pairs) -> Array:
        return self._shares(pairs)

    def agree(self, pairs: Pairs, others: Pairs) -> Array:
        return proxy.are_alike(self._shares(pairs), self._shares(others))


PROXIED: dict[str, type[Task[Any]]] = {
    "binary": ProxiedBinary,
    "multiclass": ProxiedMulticlass,
    "rating": ProxiedRating,
}
