"""Reading Kafka on a cluster: the driver chooses ranges of offsets, and tasks read them."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from streameval.core.errors import Unavailable
from streameval.core.times import DAY, MAX_CLOCK_SKEW, NEVER, SECOND, Micros, wall_clock
from streameval.sources.kafka.client import Client, Topic
from streameval.sources.kafka.fetch import EARLIEST_TIMESTAMP, Fetch, Partition
from streameval.sources.kafka.reader import MAX_LEAD, Reader

_MOST_SECONDS_WITHOUT_A_RECORD = 30

Offsets = dict[Partition, int]


class Range(NamedTuple):
    partition: Partition
    start: int
    stop: int


class Planner(Reader):
    """A reader that hands out ranges in place of records, and keeps its partitions abreast by their timestamps."""

    _held: frozenset[Partition] = frozenset()
    """Those whose next records are too far ahead of a stalled or silent one."""

    def plan(self, most_records: int) -> list[Range]:
        """An outage is logged and retried, never raised."""
        if time.monotonic() < self._next_attempt:
            return []
        try:
            client = self._checked()
            stops, reached = self._stops(client, most_records) if self._progress else ({}, {})
        except Unavailable as error:
            self._fail(error)
            return []
        self._failures, ranges = 0, []
        for partition, progress in self._progress.items():
            if stops[partition] > progress.queue.offset:
                ranges.append(Range(partition, progress.queue.offset, stops[partition]))
                progress.queue.fetched_offset = stops[partition]
                self._positions[partition.topic].offsets[partition.number] = stops[partition]
            progress.check_goal()
        self.note_times({partition: one.queue.fetched_to for partition, one in self._progress.items()})
        self.note_times(reached)
        return ranges

    def note_times(self, times: Mapping[Partition, Micros]) -> None:
        """These partitions have been handed out up to these times."""
        for partition in times.keys() & self._progress.keys():
            self._progress[partition].time = max(self._progress[partition].time, times[partition])

    def has_read_backlog(self, counting_held: bool) -> bool:
        has_vanished = self._least(self._topic_names, lambda _: math.inf) == NEVER
        counting_held = counting_held or has_vanished or any(one.is_blocked for one in self._progress.values())
        unread = {partition for partition, one in self._progress.items() if not one.has_read_backlog}
        return self._probed_at > NEVER and (not unread or (counting_held and unread <= self._held))

    def _assign(self, client: Client, topics: dict[str, Topic]) -> None:
        super()._assign(client, topics)
        self._set_paused(client, list(self._progress), True)  # or librdkafka would fetch them for nothing

    def _stops(self, client: Client, most: int) -> tuple[Offsets, dict[Partition, Micros]]:
        """About so many records, of at most a day, since the judge learns from each day before it tallies the next."""
        partitions, wall = list(self._progress), wall_clock()
        starts = {partition: progress.queue.offset for partition, progress in self._progress.items()}
        ends = {one: max(end or 0, starts[one]) for one, end in client.offsets(partitions, "end").items()}
        since = max(self.progress(self._topic_names), EARLIEST_TIMESTAMP)
        limit, self._held = self._limit(ends), frozenset()
        if starts == ends or (_between(starts, ends) <= most and wall - since <= DAY and limit >= wall):
            return ends, {}
        # One timestamp in the future hides from a search all the records that follow it.
        firsts, futures = (
            client.offsets(partitions, EARLIEST_TIMESTAMP),
            client.offsets(partitions, wall + MAX_CLOCK_SKEW),
        )
        timed = [one for one in partitions if firsts[one] is not None and futures[one] is None]

        def offsets_at(moment: Micros) -> Offsets:
            found = client.offsets(timed, moment) if timed else {}
            return {one: ends[one] if at is None else min(max(at, starts[one]), ends[one]) for one, at in found.items()}

        allowed = offsets_at(max(limit, EARLIEST_TIMESTAMP)) if limit < wall else {}
        allowed = {one: at for one, at in allowed.items() if at < ends[one] and one.topic not in self._exempt}
        ends |= allowed
        first = _latest(since, wall, lambda moment: not _between(starts, offsets_at(moment)))
        last = _latest(first, min(first + DAY, wall), lambda moment: _between(starts, offsets_at(moment)) <= most)
        stops = offsets_at(last)
        # A partition that has got to the end of what may be read may still have an open transaction.
        reached = {one: last for one in timed if stops[one] < ends[one] or ends[one] >= self._progress[one].end}
        reached |= dict.fromkeys(allowed, min(last, limit))
        self._held = frozenset(one for one in allowed if stops[one] == allowed[one])
        if not _between(starts, stops):  # the next second alone holds too many
            stops = _capped(starts, offsets_at(last + 2 * SECOND) if last < wall else ends, most)
        return _capped(starts, ends, most) | stops, reached

    def _limit(self, ends: Offsets) -> Micros:
        """Later records stay in Kafka, or they would fill the timeline with steps that stream time has not reached."""
        stalled = [
            one.time for partition, one in self._progress.items() if one.queue.offset == ends[partition] < one.end
        ]
        slowest = min([*stalled, self._least(self._topic_names, lambda _: math.inf), self._held_at])
        return max(slowest, self._now) + MAX_LEAD


def read(connect: Callable[[], Client], ranges: Sequence[Range]) -> Iterator[Fetch]:
    """Raises `Unavailable` unless it has given every record of the ranges that Kafka holds."""
    stops, moved_at = {one.partition: one.stop for one in ranges}, time.monotonic()
    with closing(connect()) as client:
        client.assign({one.partition: one.start for one in ranges})
        while stops:
            fetches, reached = [one for one in client.poll(0.25, hold_seconds=0.25) if one.partition in stops], {}
            for fetch in fetches:
                if rows := int(fetch.offsets.searchsorted(stops[fetch.partition])):
                    yield fetch[:rows]
                reached[fetch.partition], moved_at = int(fetch.offsets[-1]) + 1, time.monotonic()
            # A range may end with a transaction's marker, which is no record.
            done = [one for one, at in (reached or client.positions(list(stops))).items() if at >= stops[one]]
            stops = {partition: stop for partition, stop in stops.items() if partition not in done}
            if done and stops:
                client.set_paused(done, True)
            if stops and time.monotonic() > moved_at + _MOST_SECONDS_WITHOUT_A_RECORD:
                raise Unavailable("Kafka gave no record of topic {} partition {}".format(*min(stops)))


def _between(starts: Offsets, stops: Offsets) -> int:
    return sum(stop - starts[partition] for partition, stop in stops.items())


def _capped(starts: Offsets, stops: Offsets, most: int) -> Offsets:
    """Each partition gives up the same share."""
    total = max(_between(starts, stops), most)
    return {one: stop - (stop - starts[one]) * (total - most) // total for one, stop in stops.items()}


def _latest(low: Micros, high: Micros, holds: Callable[[Micros], bool]) -> Micros:
    """To within a second. It is `low` if it holds at no later time."""
    if holds(high):
        return high
    while high - low > SECOND:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
