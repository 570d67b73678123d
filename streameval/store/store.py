"""Where a monitor's state lives: a sorted key-value store, and files that its values name."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from sortedcontainers import SortedDict

from streameval.store.files import Files, MemoryFiles

Change = tuple[bytes, bytes | None]
"""A key and its new value; None deletes."""


def end_of(prefix: bytes) -> bytes:
    """The first key after all that start with the prefix."""
    return prefix[:-1] + bytes([prefix[-1] + 1])


class Store(Protocol):
    files: Files

    def get(self, keys: list[bytes]) -> list[bytes | None]: ...

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]: ...

    def commit(self, changes: Iterable[Change]) -> None:
        """Apply all of the changes or none. They come in key order, each key once.

        The files written so far are made durable first, and the discarded ones are removed afterwards.
        """

    def drop(self, start: bytes, stop: bytes) -> None:
        """Delete a range of keys, however many, outside any commit."""


class MemoryStore:
    """For an engine that is not restarted. Given files on disk, it holds no waiting records in memory."""

    def __init__(self, files: Files | None = None) -> None:
        self.files = files or MemoryFiles()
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

    def drop(self, start: bytes, stop: bytes) -> None:
        self.commit([(key, None) for key, _ in self.scan(start, stop)])
