"""The part of a monitor that grows with its records: the join, the ledger and the summing, for some of the ids.

A monitor has one shard in its own process, or several on a cluster. Each method gives sums and times, which are small.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, distinct
from streameval.core.batches import Labels, Predictions
from streameval.core.config import MonitorConfig, Source
from streameval.core.messages import BATCH_BYTES
from streameval.core.times import END, NEVER, TICK, Micros
from streameval.engine import migration
from streameval.engine.edits import waiting_to_be_dropped
from streameval.engine.joins import open_join
from streameval.engine.recall import Recall
from streameval.engine.rejoin import rejoined
from streameval.engine.state import State
from streameval.engine.summing import COUNTED, Frame, Summed, Summing
from streameval.join.join import Joined, Matches
from streameval.ledger.ledger import Ledger
from streameval.ledger.room import Room
from streameval.ledger.tables import Codec
from streameval.store import formats
from streameval.store.store import Store
from streameval.tasks import AnyTask
from streameval.timeline.features import FeatureIndex
from streameval.timeline.summarising import Buffer

BUFFERED_BYTES = 3 * BATCH_BYTES


class Seen(NamedTuple):
    """When records came, were rejected or met their other halves, for the judge to watch the streams by."""

    what: str
    times: Array
    counts: Array | None = None
    """How many there were at each time, if not one."""

    def by_tick(self) -> "Seen":
        is_timed = np.isfinite(self.times) & (self.times < END)
        ticks, places = distinct((self.times[is_timed] // TICK).astype(np.int64))
        counts = np.bincount(places, None if self.counts is None else self.counts[is_timed])
        return Seen(self.what, ticks * TICK, counts.astype(np.int64))

    @classmethod
    def merged(cls, by_tick: Iterable["Seen"]) -> list["Seen"]:
        kinds = (list(own) for _, own in groupby(sorted(by_tick, key=lambda one: one.what), lambda one: one.what))
        columns = ((own[0].what, [one.times for one in own], [one.counts for one in own]) for own in kinds)
        return [cls(what, np.hstack(times), np.hstack(counts)).by_tick() for what, times, counts in columns]  # type: ignore[arg-type]


Results = Iterator[Seen | Summed]
"""The work is done as they are read, so read all of them."""


class Shard:
    def __init__(
        self,
        config: MonitorConfig,
        task: AnyTask,
        state: State,
        features: FeatureIndex,
        store: Store,
        cache_bytes: int,
        keep: Micros,
        room: Room | None = None,
        owner: tuple[int, int] = (0, 1),
    ) -> None:
        """`owner` is its number, and how many shards there are."""
        self._config, self._task, self._state, self._store, self._cache_bytes = config, task, state, store, cache_bytes
        store.folder("join").restore(state.join.files)
        self.join = open_join(config, task, state, store.folder("join"), cache_bytes, state.join, state.counters)
        codec = Codec(task.layouts, config.stored_slices, config.has_weights)
        self.ledger = Ledger(config.name, store, codec, state.ledger, keep, room, owner)
        self._recall, self._buffer = Recall(config, self.ledger, cache_bytes // 4), Buffer()
        self._summing = Summing(config, task, state.series, features)
        self.has_news = False

    def add(self, source: Source, batch: Predictions | Labels, frame: Frame) -> Results:
        state, join = self._state, self.join
        if (is_counted := batch.arrival <= state.counted_to).any():  # by Flink, before the state was converted
            if self._config.has_labels:
                yield from self.collect(migration.join_again(join, source.stream, batch.take(is_counted), state), frame)
            if not (batch := batch.take(~is_counted)):
                return
        for key in dict.fromkeys((source.stream, source.key)):  # once, if the two have one name
            yield Seen(key, batch.arrival)
        if isinstance(batch, Predictions) and not self._config.has_labels:  # nothing will come to join them with
            unseen = (
                self._recall.unseen(batch) if state.backfill and batch.time.min() <= state.backfill.covers else batch
            )
            state.counters.count_read(source.stream, len(unseen), len(batch) - len(unseen))
            yield from self.collect(iter([unseen]), frame)
            return
        if batch.time.min() - self._config.label_wait.micros <= join.log.forgotten_to:
            yield from self.flush(frame)  # the other half may have been forgotten, and not yet be in the ledger
        if self._recall.is_needed(batch, join.log.forgotten_to):
            for forgotten in self._recall.forgotten(batch, join.log.forgotten_to):
                join.restore(forgotten)
        if batch.arrival.min() <= join.log.forgotten_to:
            yield from self.flush(frame)  # which tells how far the ledger reaches
        if late := self._recall.too_late(batch, join.log.forgotten_to):
            state.counters.late[source.stream] = state.counters.late.get(source.stream, 0) + late
        yield from self.collect(join.add(batch), frame, arrived_at=float(batch.arrival.min()))

    def step_to(self, now: Micros, frame: Frame) -> Results:
        """A bounded part of what stream time has made due."""
        # This is the best moment to flush: in a backlog, most rows have just become too old for the finest steps.
        yield from self.flush(frame, least_bytes=BUFFERED_BYTES)
        yield from self.collect(migration.uncounted(self.join.step_to(now), self._state.counted_to), frame)

    def collect(self, joined: Joined, frame: Frame, arrived_at: Micros = NEVER) -> Results:
        for batch in joined:
            if isinstance(batch, Matches):
                yield Seen("matches", np.maximum(batch.times, arrived_at))
            elif batch:
                self._buffer.add(batch)
                self.has_news = True
                yield from self.flush(frame, least_bytes=2 * BUFFERED_BYTES)

    def flush(self, frame: Frame, least_bytes: int = 0) -> Results:
        """Append what is buffered to the ledger, and sum it."""
        for batch in self._buffer.take() if self._buffer.nbytes >= least_bytes else ():
            self.ledger.append(batch, self._state.now)
            if not isinstance(batch, Labels):
                yield self._summing.of(batch, frame)

    def write(self) -> None:
        """Its files, for a commit to name. Nothing may be left in the buffer."""
        self._state.join, self.has_news = self.join.log.stored(self.join.settled_to), False
        self.ledger.write(self._state.now)

    # After an edit

    def recount(self, start: Micros, stop: Micros, frame: Frame) -> tuple[list[formats.LedgerFile], Results]:
        """The damaged files of that time or, if there are none, its sums."""
        records = self.ledger.records(start, stop)
        damaged = records.damaged(*COUNTED)
        return damaged, iter(()) if damaged else self._summing.again(records, frame)

    def rejoin(self) -> Iterator[int]:
        self.join = yield from rejoined(
            self._config, self._task, self._state, self._store, self.join, self.ledger, self._cache_bytes
        )

    def would_drop(self, before: formats.Settings, wall: Micros) -> int:
        return waiting_to_be_dropped(self._config, before, self.join, self._state.now, wall)
