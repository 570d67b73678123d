"""The last value of each key of the counts topic, from which each update's signed change is worked out."""

from collections.abc import Iterator

import msgspec

from streameval.core.times import NEVER, SECOND, Micros
from streameval.flink.records import COUNTER, Cell
from streameval.store.store import Change, Store

_COUNTERS = b"~"
_BYTES_PER_CELL = 500
_PANE_DIGITS = 12
_PANE_OFFSET = 10**11  # keeps the panes before 1970 positive


def key_of(cell: Cell) -> bytes:
    """Cells sort by pane, so the expired ones are a range. Counters sort after them."""
    prefix = _COUNTERS if cell.kind == COUNTER else _pane_prefix(cell.pane)
    return prefix + msgspec.json.encode(msgspec.structs.astuple(cell))


class LastValues:
    """Changes stay in memory until they are taken for a checkpoint."""

    def __init__(self, store: Store, cache_bytes: int) -> None:
        self._store = store
        self._most_changed = cache_bytes // _BYTES_PER_CELL
        self._changed: dict[bytes, list[int]] = {}
        self._expired_up_to = b""

    @property
    def is_full(self) -> bool:
        return len(self._changed) > self._most_changed

    def replace(self, values: dict[bytes, list[int]]) -> list[list[int]]:
        """Returns the values that these replace, with zeros for a new key."""
        before = []
        for (key, value), stored in zip(values.items(), self._store.get(list(values)), strict=True):
            if key in self._changed:
                before.append(self._changed[key])
            elif stored:
                before.append(msgspec.msgpack.decode(stored))
            else:
                before.append([0] * len(value))
        self._changed |= values
        return before

    def stored_cells(self) -> Iterator[tuple[Cell, list[int]]]:
        for key, value in self._store.scan(b"", _COUNTERS):
            yield Cell(*msgspec.json.decode(key[_PANE_DIGITS:])), msgspec.msgpack.decode(value)

    def take_changes(self, oldest_pane: Micros) -> list[Change]:
        """In key order. Cells before `oldest_pane` are deleted."""
        cutoff = _pane_prefix(int(oldest_pane // SECOND)) if oldest_pane > NEVER else b""
        changes: dict[bytes, bytes | None] = {}
        if cutoff > self._expired_up_to:
            changes = dict.fromkeys(key for key, _ in self._store.scan(self._expired_up_to, cutoff))
            self._expired_up_to = cutoff
        for key, value in self._changed.items():
            changes[key] = msgspec.msgpack.encode(value) if key >= cutoff and any(value) else None
        self._changed = {}
        return sorted(changes.items())


def _pane_prefix(pane: int) -> bytes:
    """Digits of a fixed width, so that keys sort as their panes do."""
    return str(pane + _PANE_OFFSET).zfill(_PANE_DIGITS).encode()
