"""Array types, and the few array idioms that the other modules share."""

from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def narrowed(counts: Array) -> Array:
    """The counts in the smallest integer type that holds them: the sums are most of a monitor's memory."""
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


def order_in_groups(groups: Array, keys: Array) -> Array:
    """As `np.lexsort((keys, groups))`, for integers and small groups. A sort is several times faster than an argsort.

    So each row becomes one number: its group, as many of its key's high bits as fit, and its position.
    """
    position_bits, least = len(keys).bit_length(), keys.min()
    key_bits = 64 - position_bits - int(groups.max()).bit_length()
    dropped = max((int(keys.max()) - int(least)).bit_length() - key_bits, 0)
    packed = (keys - least).view(np.uint64)
    packed >>= dropped
    packed |= groups.astype(np.uint64) << key_bits
    packed <<= position_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    order: Array = (packed & ((1 << position_bits) - 1)).view(np.int64)
    if dropped:
        packed >>= position_bits
        ordered = keys.take(order)
        ties = np.unique(packed[1:][(packed[1:] == packed[:-1]) & (ordered[1:] < ordered[:-1])])
        if len(ties):  # whose keys differ only in the bits that were dropped
            firsts, stops = packed.searchsorted(ties), packed.searchsorted(ties, "right")
            starts = starts_of(stops - firsts)
            rows = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], stops - firsts)
            order[rows] = order[rows[np.lexsort((ordered[rows], packed[rows]))]]
    return order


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


def starts_of(sizes: Array) -> Array:
    """Where each of consecutive runs of these sizes begins, and then where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def owners_of(starts: Array) -> Array:
    """For each item of consecutive runs, the number of its run."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def pieces(sizes: Array, most: int) -> list[slice]:
    """Consecutive slices, each with a total size of about `most` at most. An item larger than that starts one."""
    starts = run_starts((np.cumsum(sizes, dtype=np.int64) - 1).clip(0) // most).tolist()
    return [slice(start, stop) for start, stop in pairwise([*starts, len(sizes)])]


def search_within(values: Array, starts: Array, stops: Array, wanted: Array, side: Literal["left", "right"]) -> Array:
    """As `np.searchsorted`, with each wanted value sought in its own sorted range of `values`."""
    low, high = starts, stops
    while (is_open := low < high).any():
        middle = (low + high) >> 1
        found = values.take(middle, mode="clip")
        goes_right = is_open & (found < wanted if side == "left" else found <= wanted)
        low, high = np.where(goes_right, middle + 1, low), np.where(goes_right, high, middle)
    return low


def previous_smaller(values: Array) -> Array:
    """For each value, the position of the nearest smaller one before it, or -1."""
    previous = np.arange(len(values)) - 1
    unsure = np.arange(1, len(values))
    while len(unsure := unsure[(previous[unsure] >= 0) & (values[previous[unsure]] >= values[unsure])]):
        previous[unsure] = previous[previous[unsure]]
    return previous
