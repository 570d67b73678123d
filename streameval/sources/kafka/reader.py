"""One monitor's reading of Kafka: where it stands in each partition, through outages and changes to the topics."""

import copy
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median_low
from typing import Literal

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.errors import Unavailable
from streameval.core.metrics import Sample
from streameval.core.times import MAX_CLOCK_SKEW, MINUTE, NEVER, SECOND, Micros, wall_clock
from streameval.engine.checkpoint import TopicPosition
from streameval.sources.kafka.client import Client, Fetched, Partition, Topic

log = logging.getLogger(__name__)

MAX_LEAD: Micros = 10 * MINUTE
"""A partition this far ahead of stream time is paused, since all that it brings would have to wait in memory."""
_MAX_RECORDS_AHEAD = 25_000
"""So is a busy one with this many records ahead, or they would leave the cache before their partners are read.

It is a few fetches' worth, since librdkafka drops what it has prefetched at each pause.
"""
_LEAST_LEAD: Micros = 5 * SECOND  # stream time trails the clock by a probe or two, even when all is read
_TIMESTAMPS_KEPT = 99
_READS_KEPT = 10_000
_POLL_SECONDS = 0.25
_PROBE_SECONDS = 1.0
_DISCOVERY_SECONDS = 5.0
_MAX_BACKOFF_SECONDS = 10.0

Start = Literal["start", "end"] | Micros


@dataclass
class _Progress:
    time: Micros = NEVER
    end: int = 0
    goal: tuple[int, Micros] | None = None
    """An end offset and when the broker gave it: on reaching that offset, the partition stands at that time."""
    has_caught_up: bool = False
    paused: bool = False
    reads: deque[tuple[Micros, int]] = field(default_factory=lambda: deque(maxlen=_READS_KEPT))
    """The time and offset after each read that stream time has not reached."""
    timestamps: deque[Micros] = field(default_factory=lambda: deque(maxlen=_TIMESTAMPS_KEPT))

    def note_read(self, offset: int, arrivals: Array, wall: Micros) -> None:
        """Time never goes back, so one producer's wrong clock must not move it: the latest records vote."""
        self.timestamps.extend(arrivals[arrivals <= wall + MAX_CLOCK_SKEW][-_TIMESTAMPS_KEPT:].tolist())
        if self.timestamps:
            self.time = max(self.time, min(median_low(self.timestamps), wall))
        self.reads.append((self.time, offset))

    def is_far_ahead(self, now: Micros) -> bool:
        while self.reads and self.reads[0][0] <= now:
            self.reads.popleft()
        share = 0.5 if self.paused else 1.0  # so that it does not pause and resume at every turn
        records = self.reads[-1][1] - self.reads[0][1] if self.reads else 0
        lead = _LEAST_LEAD if records > share * _MAX_RECORDS_AHEAD else MAX_LEAD
        return now > NEVER and self.time > now + share * lead


class Reader:
    """`positions` are those of the records handed out; the caller stores them once it has counted those records."""

    def __init__(
        self,
        name: str,
        connect: Callable[[], Client],
        topics: list[str],
        positions: dict[str, TopicPosition],
        start: Start,
    ) -> None:
        self._name, self._connect, self._topic_names, self._start = name, connect, topics, start
        self._positions = copy.deepcopy(positions)
        self._client: Client | None = None
        self._topics: dict[str, Topic] | None = None
        self._progress: dict[Partition, _Progress] = {}
        self._next_attempt = self._next_probe = self._next_discovery = 0.0
        self._failures = 0
        self._probed_at: Micros = NEVER
        self.is_up = False

    def poll(self) -> list[Fetched]:
        """Waits a moment if there is nothing to read. An outage is logged and retried, never raised."""
        if time.monotonic() < self._next_attempt:
            time.sleep(_POLL_SECONDS)
            return []
        try:
            client = self._connected()
            if time.monotonic() >= self._next_probe:
                self._probe(client)
            if not self._progress:
                time.sleep(_POLL_SECONDS)
                return []
            fetched = client.poll(_POLL_SECONDS)
        except Unavailable as error:
            self._fail(error)
            return []
        self._note_read(fetched)
        return fetched

    def positions(self) -> dict[str, TopicPosition]:
        return {
            topic: TopicPosition(one.id, dict(one.offsets), dict(one.lost), one.resets)
            for topic, one in self._positions.items()
        }

    def progress(self, topics: list[str]) -> Micros:
        """The time up to which all of these topics have been read."""
        if self._topics is None:
            return NEVER
        times = [progress.time for partition, progress in self._progress.items() if partition.topic in topics]
        # A topic that has never existed is as good as empty. One that has vanished may come back with a backlog.
        missing = [self._positions[topic] for topic in topics if topic not in self._topics]
        return min(times + [NEVER if position.offsets else self._probed_at for position in missing])

    def pace(self, now: Micros, exempt: list[str]) -> None:
        """Pause the partitions that are far ahead of `now`, and resume those that no longer are."""
        wanted = {
            partition: progress.is_far_ahead(now) and partition.topic not in exempt
            for partition, progress in self._progress.items()
        }
        for paused in (True, False):
            changing = [one for one, progress in self._progress.items() if progress.paused != wanted[one] == paused]
            if changing and self._client:
                try:
                    self._client.set_paused(changing, paused)
                except Unavailable as error:
                    self._fail(error)
                    return
                for partition in changing:
                    self._progress[partition].paused = paused

    def has_read_backlog(self, counting_paused: bool) -> bool:
        """A vanished topic holds time still, so what it has paused counts as read too."""
        missing = (self._positions.keys() & self._topic_names) - (self._topics or {}).keys()
        counting_paused = counting_paused or any(self._positions[topic].offsets for topic in missing)
        done = (one.has_caught_up or (counting_paused and one.paused) for one in self._progress.values())
        return self._probed_at > NEVER and all(done)

    def commit(self, positions: dict[str, TopicPosition]) -> None:
        """Tell the consumer group, for the sake of lag tools. Nothing here ever reads it back."""
        offsets = {
            one: positions[one.topic].offsets.get(one.number) for one in self._progress if one.topic in positions
        }
        if self._client and (known := {one: offset for one, offset in offsets.items() if offset is not None}):
            try:
                self._client.commit(known)
            except Unavailable as error:
                log.warning(
                    "%s: could not commit offsets to the group, which only lag tools read: %s", self._name, error
                )

    def samples(self) -> list[Sample]:
        samples = []
        for topic in self._topic_names if self._topics is not None else ():
            samples.append(m.KAFKA_TOPIC_MISSING(int(topic not in (self._topics or {})), topic=topic))
            samples.append(m.KAFKA_TOPIC_RESETS(self._positions[topic].resets, topic=topic))
        for (topic, number), progress in self._progress.items():
            labels, position = {"topic": topic, "partition": str(number)}, self._positions[topic]
            samples.append(m.KAFKA_LAG(max(progress.end - position.offsets[number], 0), **labels))
            samples.append(m.KAFKA_LOST(position.lost.get(number, 0), **labels))
        return samples

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _connected(self) -> Client:
        if self._client and time.monotonic() >= self._next_discovery:
            self._next_discovery = time.monotonic() + _DISCOVERY_SECONDS
            if self._client.topics(self._topic_names) != self._topics:
                self.close()  # a fresh client has no fetches in flight against the old layout
        if self._client is None:
            self._client = self._connect()
            self._assign(self._client, self._client.topics(self._topic_names))
            self._next_probe, self._next_discovery = 0.0, time.monotonic() + _DISCOVERY_SECONDS
        return self._client

    def _assign(self, client: Client, topics: dict[str, Topic]) -> None:
        partitions = [Partition(name, number) for name, topic in topics.items() for number in topic.partitions]
        firsts, ends = (client.offsets(partitions, at) if partitions else {} for at in ("start", "end"))
        unread = [partition for partition in partitions if partition.topic not in self._positions]
        starts = client.offsets(unread, self._start) if unread else {}
        for name in self._topic_names:
            position = self._positions.setdefault(name, TopicPosition())
            if name not in topics:
                log.warning("%s: the topic %s does not exist; waiting for it", self._name, name)
                continue
            if position.id and topics[name].id and position.id != topics[name].id:
                log.error("%s: the topic %s was deleted and made again; reading it from its start", self._name, name)
                position.resets, position.offsets = position.resets + 1, {}
            position.id = topics[name].id
        for partition in partitions:
            first, end = firsts[partition] or 0, ends[partition] or 0
            start = starts.get(partition, first)
            self._settle_offset(partition, end if start is None else start, first, end)
            known = self._progress.get(partition, _Progress())
            self._progress[partition] = _Progress(known.time, end, None, known.has_caught_up)
        self._progress = {partition: self._progress[partition] for partition in partitions}
        self._topics = topics
        if partitions:
            client.assign({one: self._positions[one.topic].offsets[one.number] for one in partitions})

    def _settle_offset(self, partition: Partition, default: int, first: int, end: int) -> None:
        topic, number = partition
        position = self._positions[topic]
        offset = position.offsets.get(number, default)
        if offset < first:
            log.error(
                "%s: RECORDS LOST: Kafka deleted offsets %d to %d of topic %s partition %d before they were read",
                *(self._name, offset, first - 1, topic, number),
            )
            position.lost[number] = position.lost.get(number, 0) + first - offset
            offset = first
        elif offset > end:
            resumed = end if position.id else first  # without an id, a shorter topic is most likely a new one
            log.error(
                "%s: topic %s partition %d now ends at offset %d, but was read to %d; reading on from %d",
                *(self._name, topic, number, end, offset, resumed),
            )
            position.resets, offset = position.resets + 1, resumed
        position.offsets[number] = offset

    def _probe(self, client: Client) -> None:
        """An outage is silent to a consumer, and so is the end of a partition. Asking for the ends reveals both."""
        asked_at, partitions = wall_clock(), list(self._progress)
        ends = client.offsets(partitions, "end") if partitions else {}
        for partition, offset in (client.positions(partitions) if partitions else {}).items():
            offsets = self._positions[partition.topic].offsets
            offsets[partition.number] = max(offsets[partition.number], offset)
        for partition, end in ends.items():
            progress = self._progress[partition]
            progress.end = end or 0
            self._check_goal(partition)
            progress.goal = progress.goal or (progress.end, asked_at)
            self._check_goal(partition)
        if self._failures and not self.is_up:
            log.info("%s: Kafka answers again", self._name)
        self._probed_at, self.is_up = asked_at, True
        self._next_probe = time.monotonic() + _PROBE_SECONDS

    def _check_goal(self, partition: Partition) -> None:
        progress = self._progress[partition]
        if progress.goal and self._positions[partition.topic].offsets[partition.number] >= progress.goal[0]:
            progress.time, progress.goal, progress.has_caught_up = max(progress.time, progress.goal[1]), None, True

    def _note_read(self, fetched: list[Fetched]) -> None:
        wall = wall_clock()
        for batch in fetched:
            for partition, (offset, arrivals) in batch.last.items():
                self._positions[partition.topic].offsets[partition.number] = offset + 1
                self._progress[partition].note_read(offset, arrivals, wall)
                self._check_goal(partition)
        if fetched or time.monotonic() > self._next_attempt + _MAX_BACKOFF_SECONDS:
            self._failures = 0

    def _fail(self, error: Unavailable) -> None:
        self.close()
        delay = min(0.25 * math.pow(2, min(self._failures, 10)), _MAX_BACKOFF_SECONDS)
        self._failures, self.is_up = self._failures + 1, False
        self._next_attempt = time.monotonic() + delay
        log.warning("%s: cannot read from Kafka (%s); trying again in %.2g s", self._name, error, delay)
