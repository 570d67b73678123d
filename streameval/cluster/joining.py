"""The second stage, on an executor: one shard joins its blocks, writes new files, and gives back sums."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from streameval.cluster.reading import opened
from streameval.core.config import MonitorConfig
from streameval.core.counters import Counters
from streameval.core.messages import BATCH_BYTES
from streameval.core.times import Micros
from streameval.engine.shard import Results, Seen, Shard
from streameval.engine.state import State
from streameval.engine.summing import Frame, Summed
from streameval.store import formats
from streameval.store.shared import SharedFolder
from streameval.store.store import Store
from streameval.tasks import AnyTask, make_task
from streameval.timeline.features import FeatureIndex

_CACHE_BYTES = 256 << 20
_SUMS_BEFORE_A_MERGE = 8

Select = Callable[[Iterator[Any]], Iterator[bytes]]
"""Picks the blocks to join from all that lie under a key."""


class Joined(NamedTuple):
    """What the driver learns from one shard. Its size does not grow with the records."""

    state: State
    """With only this task's counters, and with its own join and ledger as they now stand."""
    given: list[formats.LedgerFile]
    """The files of the ledger that it began with."""
    results: list[Seen | Summed]
    records: int
    disagreements: int
    busiest: dict[str, Counter[str]]
    """The rows of each field's commonest values."""
    damaged: Sequence[formats.LedgerFile] = ()
    """The files that kept it from a recount."""


class Joining(NamedTuple):
    monitor: MonitorConfig
    state: bytes
    """Pickled, since each task changes its own."""
    shared: SharedFolder
    frame: Frame
    keep: Micros
    chosen: dict[str, set[str]]
    """`SeriesIndex.chosen`, which is no part of the state."""

    def add(self, now: Micros | None, select: Select, key: int, blocks: Iterator[Any]) -> Joined:
        """Then time moves to `now`, unless the records come in no order."""
        task, state, shard = self._opened(key % self.monitor.shards)
        sources, records = {source.key: source for source in self.monitor.sources()}, [0]

        def results() -> Results:
            for source, batch in _gathered(task, list(sources), select(blocks)):
                records[0] += len(batch)
                with state.counters.crediting(sources[source]):
                    yield from shard.add(sources[source], batch, self.frame)
            state.now = max(state.now, state.now if now is None else now)
            while now is not None and shard.join.is_behind(now):
                yield from shard.step_to(now, self.frame)

        return self._finished(state, shard, results())._replace(records=records[0])

    def recount(self, start: Micros, stop: Micros, number: int) -> Joined:
        """The files are dealt out among the shards, whichever wrote them."""
        _, state, shard = self._opened(number, is_any_file=True)
        damaged, results = shard.recount(start, stop, self.frame)
        return self._finished(state, shard, results)._replace(damaged=damaged)

    def rejoin(self, number: int) -> Joined:
        _, state, shard = self._opened(number)
        given = list(state.ledger.files)
        sum(shard.rejoin())  # which runs it to its end
        return self._finished(state, shard, iter(()))._replace(given=given)

    def waiting(self, before: formats.Settings, wall: Micros, number: int) -> int:
        return self._opened(number)[2].would_drop(before, wall)

    def _opened(self, number: int, is_any_file: bool = False) -> tuple[AnyTask, State, Shard]:
        monitor, state = self.monitor, pickle.loads(self.state)
        task, files, owner = make_task(monitor, state.classes), state.ledger.files, (number, monitor.shards)
        state.join, state.shards, state.counters = state.shards[number], [], Counters()
        # A file from before the shards were last dealt may hold any id.
        of_its_ids = [one for one in files if one.owner == owner or one.owner[1] != monitor.shards]
        state.ledger.files = files[number :: monitor.shards] if is_any_file else of_its_ids
        state.series.chosen.update(self.chosen)
        for admitted in state.series.fields.values():
            admitted.overflows = 0
        store, features = Store(shared=self.shared), FeatureIndex(monitor, state.features)
        return task, state, Shard(monitor, task, state, features, store, _CACHE_BYTES, self.keep, owner=owner)

    def _finished(self, state: State, shard: Shard, results: Results) -> Joined:
        given, seen, sums = list(state.ledger.files), list[Seen](), list[Summed]()
        for stage in (results, shard.flush(self.frame)):
            for one in stage:
                if isinstance(one, Seen):
                    seen.append(one.by_tick())
                else:
                    sums = [*sums, one] if len(sums) < _SUMS_BEFORE_A_MERGE else [Summed.merged([*sums, one])]
        shard.write()
        busiest = {name: admitted.rows for name, admitted in state.series.fields.items()}
        return Joined(state, given, [*Seen.merged(seen), Summed.merged(sums)], 0, shard.join.disagreements, busiest)


def _gathered(task: AnyTask, keys: list[str], blocks: Iterator[bytes]) -> Iterator[tuple[str, Any]]:
    """Small blocks are joined together, and a large one in pieces. Sources take turns as in one process."""
    waiting: defaultdict[str, list[Any]] = defaultdict(list)

    def taken(key: str) -> Iterator[tuple[str, Any]]:
        whole = waiting[key][0].concatenate(waiting.pop(key))
        rows = max(len(whole) * 2 * BATCH_BYTES // whole.nbytes, 1)
        return ((key, whole.take(slice(at, at + rows))) for at in range(0, len(whole), rows))

    for key, batch in (opened(task, block) for block in blocks):
        waiting[key].append(batch)
        if sum(one.nbytes for one in waiting[key]) >= BATCH_BYTES:
            yield from taken(key)
    for key in sorted(waiting, key=keys.index):
        yield from taken(key)
