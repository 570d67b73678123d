"""A queue of ids by time that lives in the store, in sorted chunks."""

import heapq
import itertools
import struct
from typing import NamedTuple

import msgspec
import numpy as np

from streameval.core.arrays import Array
from streameval.core.times import END, Micros
from streameval.store.store import Change, Store, end_of

_CHUNK = 4096
_TIME_OFFSET = 1 << 63  # makes the keys of times before 1970 sort first
_decode = msgspec.msgpack.Decoder(tuple[bytes, list[bytes]]).decode


class _Chunk(NamedTuple):
    earliest: Micros
    serial: int
    times: Array
    ids: list[bytes]


class Deadlines:
    def __init__(self, store: Store, prefix: bytes, next_serial: int) -> None:
        self._store = store
        self._prefix = prefix
        self.next_serial = next_serial
        self._in_memory: list[_Chunk] = []
        self._taken_keys: list[bytes] = []
        self._unread_from = prefix

    def add(self, times: Array, ids: list[bytes]) -> None:
        timed = times < END
        if not timed.all():
            times, ids = times[timed], list(itertools.compress(ids, timed.tolist()))
        if ids:
            self.next_serial += 1
            heapq.heappush(self._in_memory, _Chunk(float(times.min()), self.next_serial, times, ids))

    def pop(self, until: Micros, limit: int) -> list[bytes]:
        """Remove about `limit` of the ids whose time is at most `until`. Empty only when none is left."""
        due: list[bytes] = []
        if until == -np.inf:
            return due
        self._load(until, limit)
        while self._in_memory and self._in_memory[0].earliest <= until and len(due) < limit:
            chunk = heapq.heappop(self._in_memory)
            later = chunk.times > until
            due += itertools.compress(chunk.ids, (~later).tolist())
            self.add(chunk.times[later], list(itertools.compress(chunk.ids, later.tolist())))
        return due

    def take_changes(self) -> list[Change]:
        changes: dict[bytes, bytes | None] = dict.fromkeys(self._taken_keys)
        if self._in_memory:
            times = np.concatenate([chunk.times for chunk in self._in_memory])
            ids = np.array(list(itertools.chain.from_iterable(chunk.ids for chunk in self._in_memory)), object)
            order = np.argsort(times, kind="stable")
            for start in range(0, len(order), _CHUNK):
                part = order[start : start + _CHUNK]
                self.next_serial += 1
                key = self._key(times[part[0]], self.next_serial)
                changes[key] = msgspec.msgpack.encode((times[part].astype("<f8").tobytes(), ids[part].tolist()))
                self._unread_from = min(self._unread_from, key)
        self._in_memory, self._taken_keys = [], []
        return sorted(changes.items())

    def _load(self, until: Micros, limit: int) -> None:
        stop = self._key(until + 1, 0) if until < END else end_of(self._prefix)
        if stop <= self._unread_from:
            return
        for key, value in self._store.scan(self._unread_from, stop):
            times, ids = _decode(value)
            self.add(np.frombuffer(times, "<f8"), ids)
            self._taken_keys.append(key)
            limit -= len(ids)
            if limit <= 0:
                stop = key + b"\0"
                break
        self._unread_from = stop

    def _key(self, time: Micros, serial: int) -> bytes:
        return self._prefix + struct.pack(">QQ", max(int(time) + _TIME_OFFSET, 0), serial)
