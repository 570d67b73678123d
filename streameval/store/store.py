"""The sorted key-value store that a monitor's state lives in.

Ids are keys as they stand. Every other key starts with the byte 0xFF, which UTF-8 never uses.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol

from sortedcontainers import SortedDict

Change = tuple[bytes, bytes | None]
"""A key and its new value; None deletes."""

RESERVED = b"\xff"
EXPIRY_QUEUE = RESERVED + b"e"
METADATA = RESERVED + b"m"
PANES = RESERVED + b"p"
SETTLING_QUEUE = RESERVED + b"s"


def end_of(prefix: bytes) -> bytes:
    """The first key after all that start with the prefix."""
    return prefix[:-1] + bytes([prefix[-1] + 1])


class Store(Protocol):
    def get(self, keys: list[bytes]) -> list[bytes | None]: ...

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]: ...

    def commit(self, changes: Iterable[Change]) -> None:
        """Apply all of the changes or none. They come in key order, each key once."""


class MemoryStore:
    def __init__(self) -> None:
        self._values: SortedDict[bytes, bytes] = SortedDict()

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        return list(map(self._values.get, keys))

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        return ((key, self._values[key]) for key in self._values.irange(start, stop, (True, False)))

    def commit(self, changes: Iterable[Change]) -> None:
        listed = list(changes)
        for key, value in listed:
            if value is None:
                self._values.pop(key, None)
        self._values.update({key: value for key, value in listed if value is not None})
