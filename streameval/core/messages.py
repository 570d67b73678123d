"""What a source hands over: records that nothing has decoded yet, and how far it has read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
from msgspec import Struct

from streameval.core.arrays import Array
from streameval.core.batches import Labels, Predictions
from streameval.core.columns import Column
from streameval.core.errors import Rejection
from streameval.core.times import Micros

BATCH_BYTES = 4 << 20
"""About the most that a stage takes at once. A single record may be larger."""

Headers = dict[str, bytes | None]
Locator = Callable[[int], str]
"""Words for where the record at an index came from."""


@dataclass(frozen=True)
class Messages:
    """Records as bytes. A null value is a tombstone."""

    values: Column
    locate: Locator
    arrivals: Array | None = None
    """Kafka's timestamps; NaN where a record has none."""
    keys: Column | None = None
    headers: Sequence[Headers] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def only(self, at: int) -> "Messages":
        one = slice(at, at + 1)
        return Messages(
            self.values[one],
            lambda _: self.locate(at),
            None if self.arrivals is None else self.arrivals[one],
            None if self.keys is None else self.keys[one],
            None if self.headers is None else self.headers[one],
        )


@dataclass(frozen=True)
class Documents:
    """Records that a reader has parsed. A `Rejection` stands for one that it could not."""

    values: list[Any]
    locate: Locator


@dataclass(frozen=True)
class Table:
    """Records that came as typed columns."""

    columns: pa.RecordBatch
    locate: Locator


Undecoded = Messages | Documents | Table
Records = Undecoded | Predictions | Labels


class Rejected(NamedTuple):
    index_in_batch: int
    rejection: Rejection


class TopicPosition(Struct):
    id: str | None = None
    """Kafka's id of the topic, which changes when it is deleted and made again."""
    offsets: dict[int, int] = {}
    lost: dict[int, int] = {}
    resets: int = 0


class Delivery(NamedTuple):
    """One turn's records, each batch under the name of the input that it is for."""

    batches: Sequence[tuple[str, Records]]
    wall: Micros
    positions: dict[str, TopicPosition] | None = None
    """Where reading goes on once these are counted."""
