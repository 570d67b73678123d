"""Array types, and the few array idioms that the other modules share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def narrowed(counts: Array) -> Array:
    """The counts in the smallest integer type that holds them: panes are most of a monitor's memory."""
    largest = max(int(counts.max(initial=0)), -int(counts.min(initial=0)))
    return counts.astype(np.min_scalar_type(-largest - 1), copy=False)


def distinct(values: Array) -> tuple[Array, Array]:
    """The distinct integers in order, and each one's place among them. Faster than `np.unique` when they are few."""
    least, most = (int(values.min()), int(values.max())) if len(values) else (0, 1)
    if least == most:
        return values[:1].copy(), np.zeros(len(values), np.intp)
    if most - least < len(values):
        offsets = values - least
        is_present = np.bincount(offsets) > 0
        return np.flatnonzero(is_present) + least, offsets if is_present.all() else (is_present.cumsum() - 1)[offsets]
    ordered = np.sort(values)
    found = ordered[run_starts(ordered)]
    return found, np.searchsorted(found, values)


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins."""
    first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return np.flatnonzero(first)


def ranks_in_runs(values: Array) -> Array:
    """Each value's position within its run of equal values."""
    starts = run_starts(values)
    ranks: Array = np.arange(len(values)) - np.repeat(starts, np.diff(starts, append=len(values)))
    return ranks


def unpack(blobs: Sequence[bytes] | Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The items of many packed arrays as one array, and the index of the blob that each came from."""
    sizes = np.fromiter(map(len, blobs), np.int64, len(blobs)) // dtype.itemsize
    return np.frombuffer(b"".join(blobs), dtype), np.repeat(np.arange(len(blobs)), sizes)
