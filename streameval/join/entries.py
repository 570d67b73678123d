"""The entries of all remembered ids: a write-back cache in front of the store."""

from collections.abc import Iterator
from itertools import compress, filterfalse

import msgspec

from streameval.join.id_filter import IdFilter
from streameval.join.rules import NO_ENTRY, Entry
from streameval.store.store import RESERVED, Change, Store

_ENTRY_BYTES = 520  # an id, one prediction and one label as Python objects, measured on the benchmark's records
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder().decode


class Entries:
    """`changed` holds what the next checkpoint will write; `NO_ENTRY` there deletes.

    What the last checkpoint wrote is kept beside it, so that prompt labels never wait for the disk. Each of the two
    gets half of the budget that the filter leaves.
    """

    def __init__(self, store: Store, budget_bytes: int) -> None:
        self._store = store
        self._filter = IdFilter(store, budget_bytes // 8)
        self._budget = budget_bytes * 7 // 16
        self.changed: dict[bytes, Entry] = {}
        self._written: dict[bytes, Entry] = {}
        self.extra_bytes = 0

    @property
    def is_full(self) -> bool:
        return len(self.changed) * _ENTRY_BYTES + self.extra_bytes >= self._budget

    def load(self, ids: list[bytes]) -> None:
        """Bring into `changed` those of the ids that are known."""
        absent = list(filterfalse(self.changed.__contains__, self._filter.possibly_stored(ids)))
        if self._written:
            recent = list(filter(self._written.__contains__, absent))
            if recent:
                self.changed.update(zip(recent, map(self._written.__getitem__, recent), strict=True))
                absent = list(filterfalse(self.changed.__contains__, absent))
        if absent:
            values = self._store.get(absent)
            found = list(filter(None, values))
            self.changed.update(zip(compress(absent, values), map(_decode, found), strict=True))
            self.extra_bytes += sum(map(len, found))

    def stored(self, start: bytes = b"") -> Iterator[tuple[bytes, Entry]]:
        """The ids and their entries as of the last checkpoint."""
        return ((key, _decode(value)) for key, value in self._store.scan(start, RESERVED))

    def take_changes(self) -> Iterator[Change]:
        self._written, self.changed, self.extra_bytes = self.changed, {}, 0
        # Encoded in the order in which they were made, and so lie in memory; in key order it costs several times more.
        ids = list(self._written)
        values = [None if entry is NO_ENTRY else _encode(entry) for entry in self._written.values()]
        kept = list(compress(ids, values))
        self._filter.note(kept, len(ids) - len(kept))
        order = sorted(range(len(ids)), key=ids.__getitem__)
        return zip(map(ids.__getitem__, order), map(values.__getitem__, order), strict=True)
