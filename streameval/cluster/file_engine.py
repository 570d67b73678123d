"""The engine on Spark's driver, for files: all are decoded first, and then joined at once or a stretch at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from streameval.cluster.engine import ClusterEngine
from streameval.cluster.joining import Joined
from streameval.cluster.reading import Input, Read, blocks_by_shard
from streameval.cluster.spark import Shuffled
from streameval.core.config import STREAMS, Source
from streameval.core.errors import Failure
from streameval.core.times import Micros, wall_clock
from streameval.engine.stretches import Extent, by_stretch, end_of
from streameval.tasks import AnyTask

_MOST_BUCKETS, _LEAST_BUCKETS, _MOST_KEYS = 512, 8, 1 << 15


class FileEngine(ClusterEngine):
    _shuffled: Shuffled
    _seconds_for_a_query = 0  # no other process sees its commits

    def count_in_no_order(self, inputs: Sequence[Input], at: Micros | None) -> None:
        """No wait ends. The windows end `at` that time, or else at the last record."""
        shuffled = self.decoded(inputs, wall := wall_clock())
        with self._changing():
            self._take_reads(shuffled.notes, wall)
        self.slide_windows(self.last_arrival(*STREAMS) if at is None else at)
        joined = self.joined(shuffled, range(self.config.shards), None)
        self._take_all(shuffled.notes, joined, self.now)
        for one in joined:
            for name, rows in one.busiest.items():
                self.state.series.fields[name].rows.update(rows)

    def put_in_order(self, inputs: Sequence[Input]) -> Extent:
        """One shuffle for all the stretches. Each has a bucket of keys, so that its job reads only its own blocks."""
        pack, wall, extent = partial(_blocks_by_stretch, self._buckets), wall_clock(), Extent()
        self._shuffled = self.decoded(inputs, wall, pack, self._buckets * self.config.shards)
        with self._changing():
            self._take_reads(self._shuffled.notes, wall)
        for read in self._shuffled.notes:
            extent.add(read.extent)
        return extent

    def count_stretches(self, end: Micros) -> Iterator[tuple[Micros, int]]:
        """Gives the end of each, and its number of records, once it is counted. Time goes no further than `end`."""
        shards, reads = self.config.shards, self._shuffled.notes
        for stretch in sorted({stretch for read in reads for stretch in read.stretches}):
            own = [read.stretches[stretch] for read in reads if stretch in read.stretches]
            first, now = stretch % self._buckets * shards, min(end_of(stretch), end)
            keys, select = range(first, first + shards), partial(_blocks_of, stretch)
            joined = self.joined(self._shuffled._replace(notes=own), keys, now, select)
            with self._changing():
                self._observe(own)
            self._take_all(own, joined, now)
            yield end_of(stretch), sum(read.records for read in own)

    def step_to(self, now: Micros) -> bool:
        if self.now < now:  # the shards' waits end with it
            self.count_batch([], wall_clock(), now, {})
        return super().step_to(now)

    @property
    def _buckets(self) -> int:
        """Fixed before the records' times are known, so stretches that lie far apart may share one."""
        return min(max(_MOST_KEYS // self.config.shards, _LEAST_BUCKETS), _MOST_BUCKETS)

    def _take_all(self, reads: list[Read], joined: list[Joined], now: Micros) -> None:
        if sum(one.records for one in joined) != sum(one.records for one in reads):
            raise Failure("a file gave other records when a task read it again; it must not change while it is read")
        with self._changing():
            self._take_joined(joined, now)


def _blocks_by_stretch(
    buckets: int, read: Read, task: AnyTask, source: Source, batch: Any, shards: int
) -> Iterator[tuple[int, Any]]:
    read.extent.add(Extent.of(source.stream, batch, task.layouts[source.stream]))
    for stretch, own in by_stretch(batch):
        noted = read.stretches.setdefault(stretch, Read(read.number, read.state))
        for shard, block in blocks_by_shard(noted, task, source, own, shards):
            yield stretch % buckets * shards + shard, (stretch, block)


def _blocks_of(stretch: int, bucket: Iterator[tuple[int, bytes]]) -> Iterator[bytes]:
    return (block for own, block in bucket if own == stretch)
