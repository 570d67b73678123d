"""Fetched records wait here, so that they are handed out in about the order of their times.

Kafka gives one partition's records for hours before the next one's. Counted in that order, they would fill thousands
of steps that stream time has yet to reach.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median_low

import numpy as np

from streameval.core.arrays import Array
from streameval.core.messages import BATCH_BYTES
from streameval.core.times import MAX_CLOCK_SKEW, NEVER, Micros
from streameval.sources.kafka.fetch import Fetch, Partition

_TIMESTAMPS_KEPT = 99


@dataclass
class _Waiting:
    fetch: Fetch
    due: Array
    """For each record, the earliest time among it and those after it."""
    size: int
    is_copied: bool

    @classmethod
    def of(cls, fetch: Fetch, is_copied: bool = False) -> "_Waiting":
        times = np.where(np.isnan(fetch.arrivals), np.inf, fetch.arrivals)
        return cls(fetch, np.minimum.accumulate(times[::-1])[::-1].copy(), fetch.size(), is_copied)


@dataclass
class Queue:
    """One partition's records that have been fetched and not yet handed out."""

    fetched_offset: int
    fetched_to: Micros = NEVER
    """The time up to which the partition has been fetched."""
    _waiting: deque[_Waiting] = field(default_factory=deque)
    _timestamps: deque[Micros] = field(default_factory=lambda: deque(maxlen=_TIMESTAMPS_KEPT))

    def __bool__(self) -> bool:
        return bool(self._waiting)

    @property
    def size(self) -> int:
        return sum(one.size for one in self._waiting)

    @property
    def offset(self) -> int:
        """That of the next record to hand out."""
        return int(self._waiting[0].fetch.offsets[0]) if self._waiting else self.fetched_offset

    @property
    def time(self) -> Micros:
        """The time up to which the partition has been handed out."""
        return min(float(self._waiting[0].due[0]), self.fetched_to) if self._waiting else self.fetched_to

    def add(self, fetch: Fetch, wall: Micros) -> None:
        """Time never goes back, so one producer's wrong clock must not move it: the latest records vote."""
        arrivals = fetch.arrivals
        self._timestamps.extend(arrivals[arrivals <= wall + MAX_CLOCK_SKEW][-_TIMESTAMPS_KEPT:].tolist())
        if self._timestamps:
            self.fetched_to = max(self.fetched_to, min(median_low(self._timestamps), wall))
        self._waiting.append(_Waiting.of(fetch))
        self.fetched_offset = int(fetch.offsets[-1]) + 1

    def due_times(self, up_to: Micros) -> Array:
        """Those of the oldest records that are due by then, for about a batch of them at most."""
        if len(self._waiting) > 1 and self._waiting[0].size < BATCH_BYTES // 2:
            parts, size = [], 0
            while self._waiting and size < BATCH_BYTES:
                parts.append(self._waiting.popleft().fetch)
                size += parts[-1].size()
            self._waiting.appendleft(_Waiting.of(Fetch.joined(parts), is_copied=True))
        times = np.minimum(self._waiting[0].due, self.fetched_to)
        return times[: times.searchsorted(up_to, side="right")]

    def size_of_first(self, rows: int) -> int:
        return self._waiting[0].fetch.size(rows)

    def take(self, rows: int) -> Fetch:
        oldest = self._waiting[0]
        taken = oldest.fetch if rows == len(oldest.fetch) else oldest.fetch[:rows]
        if rows == len(oldest.fetch):
            self._waiting.popleft()
        else:
            oldest.fetch, oldest.due, oldest.size = oldest.fetch[rows:], oldest.due[rows:], oldest.size - taken.size()
        return taken

    def keep_newest(self) -> None:
        """Call it when records are left to wait."""
        if self._waiting and not (newest := self._waiting[-1]).is_copied:
            newest.fetch, newest.is_copied = Fetch.joined([newest.fetch]), True


def take_oldest(queues: Mapping[Partition, Queue], limits: Mapping[str, Micros]) -> list[Fetch]:
    """About `BATCH_BYTES` of the oldest records, of those that are due by their topic's limit."""
    ready = [(queue, limits[one.topic]) for one, queue in queues.items() if queue and queue.time <= limits[one.topic]]
    due = [(queue, queue.due_times(limit)) for queue, limit in ready]
    total = sum(queue.size_of_first(len(times)) for queue, times in due)
    if total > BATCH_BYTES:
        all_times = np.concatenate([times for _, times in due])
        rank = len(all_times) * BATCH_BYTES // total
        cut = np.partition(all_times, rank)[rank]
        due = sorted(((queue, times[times <= cut]) for queue, times in due), key=lambda one: one[0].time)
    taken, room = [], 2 * BATCH_BYTES  # records of one time may be many
    for queue, times in due:
        if len(times) and room > 0:
            taken.append(queue.take(len(times)))
            room -= taken[-1].size()
    return taken
