"""Consecutive records of one partition, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streameval.core.arrays import Array, starts_of
from streameval.core.columns import Column, bytes_of
from streameval.core.messages import Headers, Messages
from streameval.core.times import Micros

BYTES_BESIDE_VALUE = 32
EARLIEST_TIMESTAMP: Micros = 1e14
"""The year 1973. A Kafka timestamp before it is not in milliseconds."""


class Partition(NamedTuple):
    topic: str
    number: int


@dataclass(frozen=True)
class Fetch:
    """Keys and headers cost time, so they are there only if they were asked for."""

    partition: Partition
    offsets: Array
    arrivals: Array
    values: Column
    keys: Column | None = None
    headers: list[Headers] | None = None
    envelope_bytes: int = 0
    """The mean size of a record's key and headers."""

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: slice) -> "Fetch":
        keys, headers = (None if column is None else column[rows] for column in (self.keys, self.headers))
        columns = (self.offsets[rows], self.arrivals[rows], self.values[rows], keys, headers)
        return Fetch(self.partition, *columns, self.envelope_bytes)

    def size(self, rows: int | None = None) -> int:
        """Roughly the bytes of its first so many rows, or of all."""
        rows, starts = len(self) if rows is None else rows, bytes_of(self.values)[1]
        return int(starts[rows] - starts[0]) + rows * (BYTES_BESIDE_VALUE + self.envelope_bytes)

    @classmethod
    def joined(cls, parts: Sequence["Fetch"]) -> "Fetch":
        """The records in memory of their own, so that they keep no other partition's alive."""
        offsets = np.concatenate([one.offsets for one in parts])
        arrivals = np.concatenate([one.arrivals for one in parts])
        values = pa.concat_arrays([one.values for one in parts])
        if parts[0].headers is None:
            return cls(parts[0].partition, offsets, arrivals, values)
        keys = pa.concat_arrays([one.keys for one in parts])
        headers = list(chain.from_iterable(one.headers or () for one in parts))
        envelope = sum(one.envelope_bytes * len(one) for one in parts) // len(offsets)
        return cls(parts[0].partition, offsets, arrivals, values, keys, headers, envelope)


def arrivals_of(kafka_timestamps_ms: Array) -> Array:
    """Some producers give no timestamp, and some give seconds."""
    scale = np.where(kafka_timestamps_ms < EARLIEST_TIMESTAMP / 1000, 1e6, 1e3)
    return np.where(kafka_timestamps_ms < 1e9, np.nan, kafka_timestamps_ms * scale)


def envelope_bytes(keys: Column, headers: list[Headers]) -> int:
    in_headers = sum(len(value or b"") + 100 for one in headers for value in one.values())
    return int(keys.nbytes + in_headers) // max(len(headers), 1)


def as_messages(fetches: Sequence[Fetch]) -> Messages:
    starts = starts_of(np.array([len(fetch) for fetch in fetches]))

    def locate(at: int) -> str:
        which = int(starts.searchsorted(at, side="right")) - 1
        topic, number = fetches[which].partition
        return f"topic {topic} partition {number} offset {fetches[which].offsets[at - starts[which]]}"

    whole = fetches[0] if len(fetches) == 1 else Fetch.joined(fetches)
    return Messages(whole.values, locate, whole.arrivals, whole.keys, whole.headers)
