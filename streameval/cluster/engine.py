"""The engine on Spark's driver. Its shards run on executors, and it adds up what they give back.

A batch changes nothing until all of its tasks have ended, and then everything at once. So one that fails, or that
runs twice, counts once.
"""

import copy
import logging
import pickle
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial

import numpy as np
from msgspec import structs

from streameval.cluster.joining import Joined, Joining, Select
from streameval.cluster.reading import Decoding, Input, Pack, Read, blocks_by_shard
from streameval.cluster.spark import Shuffled, Spark
from streameval.core.config import STREAMS, Config, MonitorConfig
from streameval.core.errors import ConfigError, StateError, Unavailable
from streameval.core.messages import TopicPosition
from streameval.core.times import NEVER, Micros
from streameval.engine.engine import Engine, Setup
from streameval.engine.state import State
from streameval.engine.summing import Frame
from streameval.join.clock import StreamClock
from streameval.sources.kafka.fetch import Partition
from streameval.store import formats
from streameval.store.shared import CLAIMS, Sweeper, without_secrets
from streameval.store.store import Store

log = logging.getLogger(__name__)


class ClusterEngine(Engine):
    """The store's waiting records must have been dealt out among the config's shards."""

    _seconds_for_a_query = 15 * 60

    def __init__(self, config: Config, monitor: MonitorConfig, store: Store, setup: Setup, spark: Spark) -> None:
        assert store.shared
        self._whole_config, self._shared, self._spark = config, store.shared, spark
        committed = _paths_in(State.of(store.manifest()).ledger)
        self._sweeper = Sweeper(store.shared, self._seconds_for_a_query, committed)
        super().__init__(monitor, store, setup)

    def require_shared_dir(self) -> None:
        """Otherwise each executor would keep its files to itself, and the commit would name them all the same."""
        files = self._shared.files("join")
        probe = files.write("probe", lambda sink: sink.write(b"probe"))  # the next checkpoint deletes it
        try:
            self._spark.map([probe], files.read)
        except StateError:
            raise ConfigError(
                f"an executor does not see the driver's files in spark.dir, {without_secrets(self._shared.uri)}; "
                "name an object store, or a folder that is mounted at the same path on every machine"
            ) from None

    def count_batch(
        self, inputs: Sequence[Input], wall: Micros, now: Micros, positions: dict[str, TopicPosition]
    ) -> dict[Partition, Micros]:
        """One batch, after which time moves to `now`, unless a silence holds it. Gives how far each partition was read.

        Raises `Unavailable`, with nothing counted, if the batch must be tried again.
        """
        shuffled = self.decoded(inputs, wall) if inputs or self._has_work_at(now) else None
        reads: list[Read] = shuffled.notes if shuffled else []
        now = self._held(now, reads) if reads else now
        joined = self.joined(shuffled, range(self.config.shards), now) if shuffled else []
        if sum(one.records for one in joined) != sum(one.records for one in reads):
            raise Unavailable("Kafka gave other records when a task read them again")
        with self._changing():
            self.has_news |= positions != self.state.positions
            self.state.positions = positions
            self._take_reads(reads, wall)
            self._take_joined(joined, now)
        return {partition: time for one in reads for partition, time in one.times.items()}

    def decoded(self, inputs: Sequence[Input], wall: Micros, pack: Pack = blocks_by_shard, keys: int = 0) -> Shuffled:
        """The first stage. The names that it meets get their codes here, so that all shards agree on them."""
        state, known = self.state, (self._pickled_state(), self._intake.experience(), wall)
        decoding = Decoding(self._whole_config, self.config, *known, self._setup.reading, pack)
        shuffled = self._spark.shuffle(list(enumerate(inputs)), decoding.blocks, keys or self.config.shards)
        shuffled.notes.sort(key=lambda read: read.number)
        with self._changing():
            for read in shuffled.notes:
                state.classes.adopt(read.state.classes)
                self._features.adopt(read.state.features)
        return shuffled

    def joined(
        self, shuffled: Shuffled, keys: Sequence[int], now: Micros | None, select: Select = iter
    ) -> list[Joined]:
        """The second stage."""
        days = {day for read in shuffled.notes for day in read.days}

        def run(joining: Joining) -> list[Joined]:
            return self._spark.reduce(shuffled, keys, partial(joining.add, now, select))

        return self._admitted(self._counting.frame_for_a_cluster(now or NEVER, days), run, self._changing)

    @property
    def needs_checkpoint(self) -> bool:
        return super().needs_checkpoint or self._sweeper.is_due

    def checkpoint(self, is_last: bool = False) -> None:
        if self._store.shared and not is_last:  # so that a copy made while it runs is soon out of date
            with suppress(Unavailable):
                self.state.claim = self._store.shared.new_claim()
        super().checkpoint(is_last)
        of_joins = {f"join/{file.name}" for join in self.state.shards for file in join.files}
        claims = [f"{CLAIMS}/{self.state.claim.name}"] if self.state.claim else []
        try:
            if not is_last:  # tasks may still be running, and the next start will do it
                self._sweeper.sweep(_paths_in(self.state.ledger), [*of_joins, *claims])
        except Unavailable as error:
            log.warning("%s: %s", self.config.name, error)

    def _has_work_at(self, now: Micros) -> bool:
        """Whether some wait has ended, or some id is to be forgotten."""
        config, files = self.config, [file for join in self.state.shards for file in join.entries]
        if any(file.arrivals.next < now - config.memory for file in files):
            return True
        ended = now - config.label_wait.micros
        return config.default_label is not None and any(file.prediction_times.next <= ended for file in files)

    def _held(self, now: Micros, reads: list[Read]) -> Micros:
        """A silence may have begun within this batch."""
        self._observe(reads, clock := copy.deepcopy(self.state.clock))
        return min(now, *clock.limits(self.config, {source.key: now for source in self.config.sources()}).values())

    def _observe(self, reads: list[Read], clock: StreamClock | None = None) -> None:
        for source in self.config.sources():
            arrivals = [times for read in reads for own, times in read.arrivals if own == source.key]
            (clock or self.state.clock).observe(self.config, source, np.concatenate([np.zeros(0), *arrivals]))

    def _take_reads(self, reads: list[Read], wall: Micros) -> None:
        state = self.state
        self._observe(reads)
        for read in reads:
            assert read.experience
            state.counters.add(read.state.counters)
            state.classes.overflows += read.state.classes.overflows
            state.features.overflows += read.state.features.overflows
            self._intake.learn(read.experience, wall)
            self._take(read.seen)

    def _take_joined(self, joined: list[Joined], now: Micros) -> None:
        state = self.state
        state.now = max(state.now, now)
        self._age_timeline(state.now)
        for number, one in enumerate(joined):
            state.shards[number], self.has_news = one.state.join, True
            state.counters.add(one.state.counters)
            state.series.add_overflows(one.state.series)
            self._features.adopt(one.state.features)
            self.ledger.adopt(one.given, one.state.ledger)
            self._take(one.results)
            self._intake.note_troubles(sum(one.state.counters.late.values()), one.disagreements, state.now)

    def _admitted(
        self, frame: Frame, run: Callable[[Joining], list[Joined]], changing: Callable[[], AbstractContextManager[None]]
    ) -> list[Joined]:
        """The shards run again if between them they admitted more models or values than may be."""
        while True:
            joined = run(self._joining(frame))
            if any(one.damaged for one in joined):  # none of it will count
                return joined
            with changing():
                if self.state.series.adopt(self.config, [one.state.series for one in joined]):
                    return joined

    def _recount(self, start: Micros, stop: Micros) -> list[formats.LedgerFile]:
        def run(joining: Joining) -> list[Joined]:
            return self._spark.map(range(self.config.shards), partial(joining.recount, start, stop))

        joined = self._admitted(self._counting.frame(is_recount=True), run, nullcontext)  # the caller holds the lock
        if not (damaged := [file for one in joined for file in one.damaged]):
            for one in joined:
                self.state.series.add_overflows(one.state.series)
                self._take(one.results, is_recount=True)
        return damaged

    def _rejoin(self) -> Iterable[int]:
        joined = self._spark.map(range(self.config.shards), self._joining(self._counting.frame(True)).rejoin)
        self.state.counters.waiting.update(dict.fromkeys(STREAMS, 0))
        self._take_joined(joined, self.state.now)
        return ()

    def _would_drop(self, before: formats.Settings, wall: Micros) -> int:
        waiting = partial(self._joining(self._counting.frame(True)).waiting, before, wall)
        return sum(self._spark.map(range(self.config.shards), waiting))

    def _joining(self, frame: Frame) -> Joining:
        return Joining(
            self.config, self._pickled_state(), self._shared, frame, self.ledger.keep, self.state.series.chosen
        )

    def _pickled_state(self) -> bytes:
        """Only what a task needs of it."""
        series = structs.replace(self.state.series, latest={})
        return pickle.dumps(structs.replace(self.state, timeline=formats.Timeline(), positions={}, series=series))


def _paths_in(ledger: formats.Ledger) -> set[str]:
    return {f"ledger/{one.table}/{one.file.name}" for one in ledger.files}
