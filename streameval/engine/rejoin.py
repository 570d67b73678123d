"""Filling the ledger from the join, and the join from the ledger."""

import math
from collections.abc import Generator, Iterator
from itertools import chain

from streameval.core.batches import Labels, Pairs, Predictions
from streameval.core.config import MonitorConfig
from streameval.core.counters import Counters
from streameval.core.times import NEVER, Micros
from streameval.engine.edits import paired_from
from streameval.engine.joins import open_join
from streameval.engine.recall import as_read
from streameval.engine.state import State
from streameval.join.hashing import shards_of
from streameval.join.join import Join, Joined
from streameval.ledger.ledger import Ledger
from streameval.ledger.records import Records
from streameval.ledger.tables import DUELS, EARLY, LABELS, PAIRS, PREDICTIONS, TABLES
from streameval.store import formats
from streameval.store.store import Store
from streameval.tasks import AnyTask


def start_ledger(config: MonitorConfig, state: State, join: Join, ledger: Ledger) -> None:
    """For the state of an earlier release, whose only records are those that the join remembers."""
    ledger.empty(*TABLES)
    for batch in filter(len, chain(join.records(), join.counted())):
        ledger.append(batch, state.now)
    stored = ledger.stored
    stored.reach = max(stored.reach, state.counted_to, join.log.forgotten_to if config.has_labels else state.now)
    stored.paired_from = stored.reach + (config.label_wait.micros if config.default_label is not None else 0)
    stored.given_from = max([NEVER, *state.clock.last_arrival.values()])


def rejoined(
    config: MonitorConfig, task: AnyTask, state: State, store: Store, old: Join, ledger: Ledger, cache_bytes: int
) -> Generator[int, None, Join]:
    """A join that has read every record again under today's rules. The pairs that it makes replace the ledger's.

    It pauses after each batch, and gives the number of its records.
    """
    now, counters, (number, shards) = state.now, state.counters, ledger.owner
    ledger.write(now)
    records = ledger.records()  # all at once, since files may give way while the new pairs are written
    reach = max([ledger.stored.reach, *(one.last for one in records.damaged(PREDICTIONS, LABELS))])
    days = sorted({one.first // ledger.span for one in records.files if one.table in (PREDICTIONS, LABELS)})
    ledger.empty(PAIRS, DUELS, EARLY)
    # Its files are numbered on from the old join's, which stay until the next commit.
    first = formats.Join(next_row=old.log.stored(old.settled_to).next_row)
    join = open_join(config, task, state, store.folder("join"), cache_bytes, first, Counters())

    def keep(joined: Joined) -> None:
        for batch in joined:
            if isinstance(batch, Pairs) and batch:
                ledger.append(batch, now)

    def step_to(time: Micros) -> None:
        while join.is_behind(time):
            keep(join.step_to(time))

    for batch in old.records() if reach > NEVER else ():
        if beyond_the_ledger := batch.take(batch.time <= reach):
            keep(join.add(beyond_the_ledger))
    for start, stop in zip(days, [*days[1:], math.inf], strict=False):
        step_to(min(start * ledger.span, now))
        for batch in _read_again(records.between(max(start * ledger.span, reach + 1), stop * ledger.span)):
            if shards > 1:  # a file from before the shards were dealt has the ids of all
                batch = batch.take(shards_of(batch.id, shards) == number)
            if batch:
                keep(join.add(batch))
                yield len(batch)
    step_to(now)
    ledger.stored.paired_from = paired_from(config, reach, old.log.forgotten_to, now)
    for stream, waited in old.waiting_now().items():  # a shorter wait has ended for some
        counters.unmatched[stream] += min(
            max(waited - join.counters.waiting[stream], 0), join.counters.unmatched[stream]
        )
    old.log.forget(math.inf)
    counters.waiting.update(join.counters.waiting)
    join.counters = counters
    return join


def _read_again(records: Records) -> Iterator[Predictions | Labels]:
    return filter(len, map(as_read, chain(records.batches(PREDICTIONS), records.batches(LABELS))))
