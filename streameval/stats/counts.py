"""A sparse table of integer counts. Adding, retracting and merging are all one exact sum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streameval.core.arrays import Array, distinct, narrowed


@dataclass(frozen=True, slots=True)
class Counts:
    """Sorted distinct `keys`, and for each a column of `counts`."""

    keys: Array
    counts: Array

    @classmethod
    def of(cls, keys: Array, quantities: Sequence[Array] | Array) -> Self:
        """Total each of the quantities by key."""
        found, place = distinct(keys)
        totals = np.zeros((len(quantities), len(found)), np.int64)
        for total, quantity in zip(totals, quantities, strict=True):
            if len(found) == 1:
                total[0] = quantity.sum(dtype=np.int64)
            else:
                np.add.at(total, place, quantity.astype(np.int64, copy=False))
        used = totals.any(axis=0)
        return cls(found[used], narrowed(totals[:, used]))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls.of(np.concatenate([p.keys for p in parts]), np.concatenate([p.counts for p in parts], axis=1))

    def between(self, start: int, stop: int, origin: int = 0) -> Self:
        """The keys from `start` up to `stop`, less `origin`."""
        first, last = self.keys.searchsorted((start, stop))
        return type(self)(self.keys[first:last] - origin, self.counts[:, first:last])

    def dense(self, size: int) -> Array:
        """One column for each key below `size`."""
        table = np.zeros((len(self.counts), size), np.int64)
        table[:, self.keys] = self.counts
        return table
