"""Which ids the store cannot hold, so that a new id costs no read."""

from itertools import compress, islice

import numpy as np

from streameval.core.arrays import Array
from streameval.store.store import RESERVED, Store

_BITS_SET = 3
_IDS_PER_WORD = 4  # about 1% of new ids pass a filter this full
_HOPELESS_IDS_PER_WORD = 32  # about half pass
_SCANNED_PER_ID = 4


class IdFilter:
    """A Bloom filter of a fixed size. However many ids there are it stays right, and only saves fewer reads.

    It is never stored, and cannot forget. So at the start, and again once it is crowded mostly by expired ids, it
    is filled from the store a little with each batch, and passes every id until that is done. If the store holds
    far too many for it, the filling stops for good.
    """

    def __init__(self, store: Store, size_bytes: int) -> None:
        self._store = store
        self._size = max(size_bytes // 8, 1)
        self._start_again()

    def note(self, written: list[bytes], deleted: int) -> None:
        """Call it for every change to the store."""
        self._deleted += deleted
        if self._unscanned_from is None and _IDS_PER_WORD * self._size < self._added < 2 * self._deleted:
            self._start_again()
        self._added += self._set(written)

    def possibly_stored(self, ids: list[bytes]) -> list[bytes]:
        if self._unscanned_from is not None and self._added <= _HOPELESS_IDS_PER_WORD * self._size:
            self._scan(self._unscanned_from, _SCANNED_PER_ID * len(ids) + 1)
        if self._unscanned_from is not None:
            return ids
        if not self._added:
            return []
        words, bits = self._places(ids)
        return list(compress(ids, (self._words[words] & bits == bits).tolist()))

    def _start_again(self) -> None:
        self._words = np.zeros(self._size, np.uint64)
        self._added = self._deleted = 0
        self._unscanned_from: bytes | None = b""

    def _scan(self, start: bytes, limit: int) -> None:
        ids = [key for key, _ in islice(self._store.scan(start, RESERVED), limit)]
        self._set(ids)
        self._added += len(ids)
        self._unscanned_from = ids[-1] + b"\0" if len(ids) == limit else None

    def _set(self, ids: list[bytes]) -> int:
        """Returns how many of them it would have stopped before."""
        words, bits = self._places(ids)
        new = int(np.count_nonzero(self._words[words] & bits != bits))
        np.bitwise_or.at(self._words, words, bits)
        return new

    def _places(self, ids: list[bytes]) -> tuple[Array, Array]:
        """All of an id's bits lie in one word, which makes one cache miss."""
        hashes = np.fromiter(map(hash, ids), np.int64, len(ids)).view(np.uint64)
        bits = np.zeros(len(ids), np.uint64)
        for _ in range(_BITS_SET):
            bits |= np.uint64(1) << (hashes & 63)
            hashes >>= 6
        return (hashes % self._size).view(np.int64), bits
