"""Sorted score histograms, many to a table.

A score maps to an integer key that keeps its order. Only occupied buckets are kept. A histogram starts at full
resolution, and drops low bits from its keys only when it holds more buckets than its capacity. Each bucket remembers
its lowest and highest score, so what is read from it is exact where the two are equal and bounded where they differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from streameval.core.arrays import Array, distinct, narrowed, order_in_groups, pieces, starts_of
from streameval.stats.limbs import Places, as_limbs, joined, values_of

_HALF_BITS = int(np.float64(0.5).view(np.int64))
_NEW_GROUP = 65
_BUCKETS_AT_ONCE = 1 << 15
"""A merge takes several times the memory of its parts, and is quicker while that fits the processor's cache."""


def order_keys(scores: Array, probability: bool) -> Array:
    """Integers in the order of the scores. Probabilities are mirrored, to resolve as finely near 1 as near 0."""
    if probability:
        bits = np.minimum(scores + 0.0, 1 - scores).view(np.int64)
        mirrored: Array = bits + (scores > 0.5) * (2 * (_HALF_BITS - bits))  # faster than a choice that branches
        return mirrored
    bits = (scores + 0.0).view(np.int64)  # the sum turns -0.0 into 0.0
    keys: Array = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
    return keys


class Buckets(NamedTuple):
    """One histogram, by rising score. `counts` has a row for each quantity counted."""

    low: Array
    high: Array
    counts: Array


@dataclass(frozen=True, slots=True)
class Histograms:
    """A histogram for each of the sorted `keys`. The buckets of the i-th are `starts[i]` up to `starts[i + 1]`."""

    keys: Array
    capacities: Array
    shifts: Array
    starts: Array
    low: Array
    high: Array
    counts: Array
    probability: bool
    places: Places = ()
    """Where the quantities are weighted; see `limbs.py`."""

    @classmethod
    def of(
        cls,
        groups: Array,
        scores: Array,
        counts: Array,
        capacities: Array | int,
        probability: bool,
        highs: Array | None = None,
        shift: int = 0,
    ) -> Self:
        """Count scores by group. Negative counts retract, once merged with the table that holds those scores.

        With `highs` and `shift`, each entry is a bucket made elsewhere, from its score up to its high.
        """
        found, place = distinct(groups)
        limits = np.empty(len(found), np.int64)
        limits[place if np.ndim(capacities) else slice(None)] = capacities
        shifts = np.full(len(found), shift)
        limbs, places = as_limbs(counts)
        return cls._bucketed(found, limits, shifts, place, scores, highs, np.asarray(limbs), places, probability)

    @classmethod
    def of_rows(cls, groups: Array, values: Array, capacity: int) -> Self:
        """One histogram for each of the rising `groups`, from its row of `values`, in which NaN is no value."""
        ordered = np.sort(values, axis=1)  # several times faster than the argsort that mixed groups need
        is_value = ~np.isnan(ordered)
        sizes = is_value.sum(axis=1)
        groups, sizes, low = groups[sizes > 0], sizes[sizes > 0], ordered[is_value]
        capacities = np.full(len(groups), capacity)
        shifts, starts, firsts = _runs(order_keys(low, False), sizes, capacities, np.zeros(len(groups), np.int64))
        stops = np.append(firsts[1:], len(low))[: len(firsts)]
        return cls(
            groups, capacities, shifts, starts, low[firsts], low[stops - 1], narrowed(stops - firsts)[None], False
        )

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """The sum of the parts, each group at the coarsest resolution among them."""
        if sum(len(p.low) for p in parts) <= 2 * _BUCKETS_AT_ONCE or any((np.diff(p.keys) < 0).any() for p in parts):
            return cls._merged(parts)
        keys = np.concatenate([p.keys for p in parts])
        order, sizes = np.argsort(keys), np.concatenate([np.diff(p.starts) for p in parts])
        edges = np.unique(
            [*(keys[order[some.start]] for some in pieces(sizes[order], _BUCKETS_AT_ONCE)), keys.max() + 1]
        )
        sums = [cls._merged([p.between(start, stop) for p in parts]) for start, stop in pairwise(edges)]
        columns = ("keys", "capacities", "shifts", "low", "high", "counts")
        whole: dict[str, Any] = {name: np.hstack([getattr(one, name) for one in sums]) for name in columns}
        return replace(sums[0], starts=starts_of(np.hstack([np.diff(one.starts) for one in sums])), **whole)

    @classmethod
    def _merged(cls, parts: Sequence[Self]) -> Self:
        found, place = distinct(np.concatenate([p.keys for p in parts]))
        capacities = np.full(len(found), np.iinfo(np.int64).max)
        np.minimum.at(capacities, place, np.concatenate([p.capacities for p in parts]))
        shifts = np.zeros(len(found), np.int64)
        np.maximum.at(shifts, place, np.concatenate([p.shifts for p in parts]))
        merged = cls._bucketed(
            found,
            capacities,
            shifts,
            np.repeat(place, np.concatenate([np.diff(p.starts) for p in parts])),
            np.concatenate([p.low for p in parts]),
            np.concatenate([p.high for p in parts]),
            *joined([(p.counts, p.places) for p in parts]),
            parts[0].probability,
        )
        return merged._without_empty_buckets()

    def between(self, start: int, stop: int, origin: int = 0) -> Self:
        """The groups from `start` up to `stop`, less `origin`."""
        first, last = self.keys.searchsorted((start, stop))
        starts = self.starts[first : last + 1]
        buckets = slice(starts[0], starts[-1])
        return type(self)(
            self.keys[first:last] - origin,
            self.capacities[first:last],
            self.shifts[first:last],
            starts - starts[0],
            self.low[buckets],
            self.high[buckets],
            self.counts[:, buckets],
            self.probability,
            self.places,
        )

    def only(self, is_kept: Array) -> Self:
        """Some of the groups."""
        sizes = np.diff(self.starts)
        buckets = np.repeat(is_kept, sizes)
        of_groups = (self.keys[is_kept], self.capacities[is_kept], self.shifts[is_kept], starts_of(sizes[is_kept]))
        of_buckets = (self.low[buckets], self.high[buckets], self.counts[:, buckets])
        return type(self)(*of_groups, *of_buckets, self.probability, self.places)

    def with_keys(self, keys: Array) -> Self:
        """Unless they rise, it must be merged before it is read."""
        return replace(self, keys=keys)

    def valued(self) -> Self:
        """To be read, and not merged any more: it has one row for each quantity."""
        return replace(self, counts=values_of(self.counts, self.places), places=()) if self.places else self

    def buckets(self, group: int = 0) -> Buckets:
        first, last = self.starts[self.keys.searchsorted((group, group + 1))]
        counts = self.counts[:, first:last]
        used = counts.any(axis=0)
        if used.all():
            return Buckets(self.low[first:last], self.high[first:last], values_of(counts, self.places))
        return Buckets(self.low[first:last][used], self.high[first:last][used], values_of(counts[:, used], self.places))

    def pooled(self) -> Buckets:
        """All groups as one histogram, as fine as the coarsest of them."""
        one_group = np.zeros(len(self.low), np.int64)
        shift = int(self.shifts.max(initial=0))
        counts = self.valued().counts
        return self.of(one_group, self.low, counts, len(self.low), self.probability, self.high, shift).buckets()

    @classmethod
    def _bucketed(
        cls,
        groups: Array,
        capacities: Array,
        least_shifts: Array,
        place: Array,
        low: Array,
        high: Array | None,
        counts: Array,
        places: Places,
        probability: bool,
    ) -> Self:
        if not len(low):
            return cls(groups, capacities, least_shifts, np.zeros(1, np.int64), low, low, counts, probability, places)
        keys = order_keys(low, probability)
        order = order_in_groups(place, keys)
        sizes = np.bincount(place) if len(groups) > 1 else np.array([len(low)])
        shifts, starts, firsts = _runs(keys.take(order), sizes, capacities, least_shifts)
        lasts = np.append(firsts[1:], len(low)) - 1
        return cls(
            groups,
            capacities,
            shifts,
            starts,
            low.take(order.take(firsts)),
            low.take(order.take(lasts)) if high is None else _run_highs(high.take(order), firsts),
            narrowed(_run_totals(counts, order, lasts)),
            probability,
            places,
        )

    def _without_empty_buckets(self) -> Self:
        # Only after a merge: in a lone batch, an addition and a retraction may cancel while widening a bucket.
        used = self.counts.any(axis=0)
        if used.all():
            return self
        starts = np.append(0, used.cumsum())[self.starts]
        alive = np.diff(starts) > 0
        return type(self)(
            self.keys[alive],
            self.capacities[alive],
            self.shifts[alive],
            np.append(starts[:-1][alive], starts[-1]),
            self.low[used],
            self.high[used],
            self.counts[:, used],
            self.probability,
            self.places,
        )


def _runs(keys: Array, sizes: Array, capacities: Array, least_shifts: Array) -> tuple[Array, Array, Array]:
    """For keys sorted within groups of these sizes: each one's shift and first bucket, and each bucket's first key."""
    group_starts = np.cumsum(sizes) - sizes
    gaps = _first_differing_bits(keys)
    gaps[group_starts] = _NEW_GROUP
    shifts = np.maximum(least_shifts, _shifts_to_fit(gaps, sizes, capacities))
    firsts = np.flatnonzero(gaps > np.repeat(shifts, sizes))
    return shifts, np.append(firsts.searchsorted(group_starts), len(firsts)), firsts


def _run_highs(high: Array, firsts: Array) -> Array:
    """As `np.maximum.reduceat`, which is slow on runs this short."""
    runs = np.zeros(len(high), np.int64)
    runs[firsts[1:]] = 1
    highs = high.take(firsts)
    np.maximum.at(highs, runs.cumsum(), high)
    return highs


def _run_totals(counts: Array, order: Array, lasts: Array) -> Array:
    totals = np.stack([row.take(order).cumsum(dtype=np.int64).take(lasts) for row in counts])
    totals[:, 1:] -= totals[:, :-1].copy()
    return totals


def _first_differing_bits(keys: Array) -> Array:
    """For each sorted key, the least shift that puts it in one bucket with the key before it."""
    differing = np.zeros(len(keys), np.uint64)
    np.bitwise_xor(keys[1:], keys[:-1], out=differing[1:].view(np.int64))
    differing &= ~(differing >> 1)  # so that the conversion to a float cannot round up to the next power of two
    return np.maximum((differing.astype(np.float64).view(np.int64) >> 52) - 1022, 0)


def _shifts_to_fit(gaps: Array, sizes: Array, capacities: Array) -> Array | int:
    if (sizes <= capacities).all():
        return 0
    width = _NEW_GROUP + 1
    cells = np.repeat(np.arange(len(sizes)) * width, sizes) + gaps if len(sizes) > 1 else gaps
    by_gap = np.bincount(cells, minlength=len(sizes) * width).reshape(-1, width)
    occupied_at_shift = sizes[:, None] - by_gap.cumsum(axis=1)
    shifts: Array = (occupied_at_shift > capacities[:, None]).sum(axis=1)
    return shifts
