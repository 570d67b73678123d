"""What a source hands to a decoder, and what the decoder makes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

from streameval.core.arrays import Array
from streameval.core.errors import Rejection

Headers = Sequence[tuple[str, bytes | None]]


@dataclass
class Messages:
    """Raw records. `values` are bytes (None for a tombstone) or, if `parsed`, documents that a reader has made."""

    values: list[Any]
    locate: Callable[[int], str]
    """Words for where the record at an index came from."""
    arrivals: Array | None = None
    """Kafka's timestamps; NaN where a record has none."""
    keys: list[bytes | None] | None = None
    headers: list[Headers | None] | None = None
    parsed: bool = False

    def only(self, at: int) -> "Messages":
        one = slice(at, at + 1)
        arrivals = None if self.arrivals is None else self.arrivals[one]
        keys, headers = self.keys and self.keys[one], self.headers and self.headers[one]
        return Messages(self.values[one], lambda _: self.locate(at), arrivals, keys, headers, self.parsed)


class Rejected(NamedTuple):
    index_in_batch: int
    rejection: Rejection


@dataclass
class Decoded:
    """The usable records as columns, and what became of the others."""

    ids: list[bytes]
    times: Array
    arrivals: Array
    payloads: list[Any]
    models: list[str] = field(default_factory=list)
    slices: dict[str, list[str]] = field(default_factory=dict)
    skipped: int = 0
    rejected: list[Rejected] = field(default_factory=list)
    size: int = 0
    """Roughly the bytes that the payloads take, beyond those of a plain number."""

    def keep(self, which: Array) -> None:
        flags = which.tolist()
        self.times, self.arrivals = self.times[which], self.arrivals[which]
        self.ids, self.payloads = list(compress(self.ids, flags)), list(compress(self.payloads, flags))
        self.models = list(compress(self.models, flags))
        self.slices = {name: list(compress(column, flags)) for name, column in self.slices.items()}
