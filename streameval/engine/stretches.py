"""The stretches of time in which files are played, and what is known of all their records before the first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array, run_starts
from streameval.core.batches import Labels, Predictions
from streameval.core.columns import Column, pack
from streameval.core.config import Stream
from streameval.core.layout import Layout
from streameval.core.times import DAY, END, MINUTE, NEVER, Micros
from streameval.join.hashing import hash_ids

STRETCH: Micros = DAY
"""Within one, the order does not matter: the join is blind to it, and the judge goes by each record's own time."""
_PAST_MIDNIGHT: Micros = MINUTE
"""A stretch ends a little after its day, so that the judge can take the whole day in one step."""


def by_stretch(batch: Predictions | Labels) -> Iterator[tuple[int, Predictions | Labels]]:
    """With the number of each. Records without a time are left out."""
    order = np.argsort(batch.time, kind="stable")[: np.count_nonzero(batch.time < END)]
    stretches = (batch.time[order] - _PAST_MIDNIGHT) // STRETCH
    for start, stop in pairwise([*run_starts(stretches).tolist(), len(order)]):
        yield int(stretches[start]), batch.take(order[start:stop])


def end_of(stretch: int) -> Micros:
    return (stretch + 1) * STRETCH + _PAST_MIDNIGHT


@dataclass
class Extent:
    records: int = 0
    timeless: int = 0
    first_time: Micros = END
    last_times: dict[Stream, Micros] = field(default_factory=dict)
    digest: int = 0

    @classmethod
    def of(cls, stream: Stream, batch: Predictions | Labels, layout: Layout) -> "Extent":
        times = batch.time[batch.time < END]
        columns = [*layout.columns(batch.payload).values()]
        # A payload holds the codes of its classes, which depend on the order of reading. Its columns hold their names.
        said = _hash_rows(columns) if any(_has_names(one.type) for one in columns) else hash_ids(batch.payload)
        digest = ((hash_ids(batch.id) | 1) * (batch.time.view(np.uint64) | 1) ^ said).sum()
        first, last = float(times.min(initial=END)), float(times.max(initial=NEVER))
        return cls(len(times), len(batch) - len(times), first, {stream: last}, int(digest))

    @property
    def fingerprint(self) -> str:
        """The same for the same records, in any order and any batches."""
        return f"{self.records}-{self.digest % (1 << 64):016x}"

    def add(self, other: "Extent") -> None:
        self.records += other.records
        self.timeless += other.timeless
        self.digest += other.digest
        self.first_time = min(self.first_time, other.first_time)
        for stream, last in other.last_times.items():
            self.last_times[stream] = max(self.last_times.get(stream, NEVER), last)


def _has_names(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or any(_has_names(kind.field(at).type) for at in range(kind.num_fields))


def _hash_rows(columns: list[Column]) -> Array:
    return hash_ids(pack(np.column_stack([_hash_values(one) for one in columns]).view(f"V{8 * len(columns)}").ravel()))


def _hash_values(column: Column) -> Array:
    """A list's hash is blind to the order of its items, which may be that of their codes."""
    if pa.types.is_struct(column.type):
        return _hash_rows(column.flatten())
    if pa.types.is_list(column.type):
        sums = np.zeros(len(column), np.uint64)
        np.add.at(sums, pc.list_parent_indices(column).to_numpy(), _hash_values(column.flatten()))
        return sums
    return hash_ids(column if pa.types.is_string(column.type) else pack(column.cast(pa.float64()).to_numpy(False)))
