"""A 64-bit hash of each id. Index files hold it, so it is part of the stored format."""

import numpy as np

from streameval.core.arrays import Array
from streameval.core.columns import Column, bytes_of

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def hash_ids(ids: Column) -> Array:
    """Mixes in eight bytes of every id at a time."""
    data, starts = bytes_of(ids)
    padded = np.concatenate((data[starts[0] : starts[-1]], np.zeros(8, np.uint8)))
    if len(ids) and (np.diff(starts) == (length := int(starts[1] - starts[0]))).all() and length:
        return _of_one_length(padded, len(ids), length)
    word_at_byte = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    rows, at, left = np.arange(len(ids)), starts[:-1] - np.int64(starts[0]), np.diff(starts).astype(np.int64)
    hashes, mixed = np.empty(len(ids), np.uint64), left.astype(np.uint64)
    while len(rows):
        words = word_at_byte[at]
        has_last = left.min() <= 8
        mixed = _mix(mixed ^ (words & _LOW_BYTES[np.minimum(left, 8)] if has_last else words))
        at, left = at + 8, left - 8
        if has_last:
            hashes[rows] = mixed
            goes_on = np.flatnonzero(left > 0)
            rows, at, left, mixed = rows[goes_on], at[goes_on], left[goes_on], mixed[goes_on]
    return _mix(hashes)


def _of_one_length(padded: Array, count: int, length: int) -> Array:
    """The same hashes. UUIDs and the like need no search for their bytes."""
    words = np.ndarray((-(-length // 8), count), "<u8", padded, strides=(8, length))
    mixed = np.full(count, length, np.uint64)
    for own in words[:-1]:
        mixed = _mix(mixed ^ own)
    return _mix(_mix(mixed ^ words[-1] & _LOW_BYTES[length - 8 * (len(words) - 1)]))


def shards_of(ids: Column, shards: int) -> Array:
    """By the hash's low bits, since an index tells ids apart by the high ones."""
    places: Array = (hash_ids(ids) & np.uint64(0xFFFFFF)).astype(np.int32) % shards
    return places


def _mix(values: Array) -> Array:
    product: Array = values * _MULTIPLIER
    product ^= product >> 29
    return product
