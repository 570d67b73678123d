"""The kinds of table that a summary holds, and the handles that name them.

A key has a series in its high bits and, in its low bits, whatever the task tells apart: a class, a bin.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from streameval.core.arrays import Array, run_starts
from streameval.stats.counts import Counts
from streameval.stats.histogram import Histograms

DETAIL_BITS = 31
DETAILS = (1 << DETAIL_BITS) - 1


@dataclass(frozen=True, slots=True)
class Vectors:
    """Sorted distinct `keys`, and for each a row of floats."""

    keys: Array
    values: Array

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        keys, values = np.concatenate([part.keys for part in parts]), np.concatenate([part.values for part in parts])
        order = np.argsort(keys, kind="stable")
        starts = run_starts(keys[order])
        sums, sizes = values[order[starts]], np.diff(starts, append=len(keys))
        for rank in range(1, sizes.max(initial=0)):  # several times as fast as `reduceat` is along this axis
            longer = np.flatnonzero(sizes > rank)
            sums[longer] += values[order[starts[longer] + rank]]
        return cls(keys[order[starts]], sums)

    def between(self, start: int, stop: int, origin: int = 0) -> Self:
        first, last = self.keys.searchsorted((start, stop))
        return type(self)(self.keys[first:last] - origin, self.values[first:last])

    def only(self, is_kept: Array) -> Self:
        return type(self)(self.keys[is_kept], self.values[is_kept])

    def with_keys(self, keys: Array) -> Self:
        return type(self)(keys, self.values)


@dataclass(frozen=True, slots=True)
class Kept:
    """Sorted `keys`, which may repeat, and for each an object. It grows with the records, so it is never stored."""

    keys: Array
    items: Array

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        keys, items = np.concatenate([part.keys for part in parts]), np.concatenate([part.items for part in parts])
        order = np.argsort(keys, kind="stable")
        return cls(keys[order], items[order])

    def between(self, start: int, stop: int, origin: int = 0) -> Self:
        first, last = self.keys.searchsorted((start, stop))
        return type(self)(self.keys[first:last] - origin, self.items[first:last])

    def only(self, is_kept: Array) -> Self:
        return type(self)(self.keys[is_kept], self.items[is_kept])

    def with_keys(self, keys: Array) -> Self:
        return type(self)(keys, self.items)

    def valued(self) -> Self:
        return self


@dataclass(frozen=True, slots=True)
class Handle:
    name: str
    """It is stored."""
    width: int = field(default=1, compare=False)
    """How many quantities each key has."""
    words: tuple[int, ...] = field(default=(), compare=False)
    """A mask for each part of a key that is a place in the summary's `words`."""


class CountsTable(Handle):
    __slots__ = ()


class HistogramsTable(Handle):
    __slots__ = ()


class VectorsTable(Handle):
    __slots__ = ()


class KeptTable(Handle):
    __slots__ = ()


Table = Counts | Histograms | Vectors | Kept
Tables = dict[Handle, Table]


def merged_tables(parts: Iterable[Tables]) -> Tables:
    """Their keys must be of the same rows. They need not be sorted."""
    by_handle: defaultdict[Handle, list[Any]] = defaultdict(list)
    for part in parts:
        for handle, table in part.items():
            by_handle[handle].append(table)
    return {
        handle: first if not others and (first.keys[1:] > first.keys[:-1]).all() else first.merge([first, *others])
        for handle, (first, *others) in by_handle.items()
    }
