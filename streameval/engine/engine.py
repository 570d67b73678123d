"""One monitor: the stages, called in order.

    records ─► decode ─► shard ─► timeline ─► report, judge
                     (join, ledger)

One step is `ingest` and then `step_to`, as `driver.py` calls them. `ingest` takes records to the shard, which gives
back sums for the timeline when it has gathered enough, or when it is flushed. `step_to` moves time and runs the judge.
The engine does no I/O but through its store, and reads no clock.
"""

import copy
import logging
import math
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from streameval.core.batches import Labels, Pairs, Predictions
from streameval.core.config import MonitorConfig, Source, Stream
from streameval.core.errors import Unavailable
from streameval.core.messages import Delivery, TopicPosition
from streameval.core.snapshot import Snapshot
from streameval.core.times import DAY, NEVER, SECOND, Micros
from streameval.engine import migration
from streameval.engine.counting import Counting
from streameval.engine.edits import PAIRING_KEYS, complete_after, memory_of, refuse_dropping, task_and_edits
from streameval.engine.examples import newest_mistakes
from streameval.engine.intake import Intake, Reading
from streameval.engine.rejoin import start_ledger
from streameval.engine.reporting import LEAST_FOR_A_NOTICE, Reporting
from streameval.engine.shard import BUFFERED_BYTES, Seen, Shard
from streameval.engine.state import Attachments, State
from streameval.engine.summing import Summed
from streameval.explain.sample import Sampler
from streameval.judge.judge import Judge
from streameval.ledger.period import Period
from streameval.ledger.room import Room
from streameval.report.reference import load_reference
from streameval.store import formats
from streameval.store.legacy.version_2 import OldState
from streameval.store.store import Store
from streameval.tasks import make_task
from streameval.timeline.features import FeatureIndex
from streameval.timeline.series import LINGER
from streameval.timeline.tiers import HISTORY, TRENDS, Tiers
from streameval.timeline.timeline import Timeline

log = logging.getLogger(__name__)

_RECORDS_A_STEP = 250_000


class Closed(Exception):
    """The engine has taken its last checkpoint, or a failure has left it half way through a change."""


class Setup(NamedTuple):
    """What differs among the commands that drive an engine."""

    has_judge: bool = False
    """With it, the timeline also keeps history."""
    reading: Reading = Reading()
    cache_bytes: int = 256 << 20
    """For the join."""
    finest_step: Micros = SECOND
    """The shortest step of the timeline. A command that shows no live windows is quicker with a longer one."""
    findings_kept_for: Micros = 90 * DAY
    started_at: Micros = NEVER
    """An edit is refused if it would drop records that still wait at this time."""
    has_ledger: bool = False
    room: Room | None = None
    removed_sources: Mapping[str, int | None] = {}
    """Of the monitor whose ledger it reads again; see `formats.Settings`."""


class Engine:
    """Starts from the store's last checkpoint. One thread drives it, and any other may take its last checkpoint."""

    def __init__(self, config: MonitorConfig, store: Store, setup: Setup = Setup()) -> None:  # noqa: B008
        self.config, self._store, self._setup = config, store, setup
        self._lock, self._is_closed = threading.Lock(), False
        old = store.old_state()  # in an earlier release's format, and converted below
        self.state = state = State.of(old.manifest() if old else store.manifest())
        before = state.settings
        self.task, state.settings, edited = task_and_edits(config, state)
        state.settings.removed_sources |= setup.removed_sources
        task, reference = self.task, load_reference(config, self.task.reference_settings)

        self._features = FeatureIndex(config, state.features)
        self._intake = Intake(config, task, state, self._features, setup.reading)
        keep = config.kept_for if setup.has_ledger else 0
        self.shard = Shard(config, task, state, self._features, store, setup.cache_bytes, keep, setup.room)
        self.ledger, self._attachments = self.shard.ledger, Attachments(store, state)
        self.timeline = self._open_timeline(migration.pane_edges(old) if old else state.timeline.panes)
        if old:
            migration.convert(config, old, state, self.timeline, self._attachments)
        stored_judge = self._attachments.get("judge", formats.Judge)
        sampler = Sampler(config, make_task(config), self.ledger.records) if keep and config.has_segments else None
        kept_for = setup.findings_kept_for
        self.judge = Judge(config, task, reference, stored_judge, kept_for, sampler) if setup.has_judge else None
        self._counting = Counting(config, state, self.timeline, self.judge)
        points = self._attachments.get("history", formats.Points) or []
        self.reporting = Reporting(config, task, state, self._features, reference, points)
        self.has_news = False
        """Whether a checkpoint would save anything but that time has passed."""

        self._age_timeline(state.now)
        if old:
            self._take_over(old)
        if before and setup.started_at > NEVER and config.memory < memory_of(config, before):
            refuse_dropping(config, before, self._would_drop(before, setup.started_at))
        if self.judge:
            self.judge.follow_config(state.now, state.features.features)
        self._editing = self._follow_edit(before, edited) if before and edited else None
        # Until a long edit is through, the old counts are shown. They must be of the kind that today's task reads.
        may_take_long = not old and PAIRING_KEYS.issuperset(edited) and "weights" not in edited
        self._edit_on(_RECORDS_A_STEP if may_take_long else math.inf)
        if old:
            self.checkpoint()

    # The step

    def ingest(self, delivery: Delivery) -> None:
        """Raises `Unavailable`, with nothing changed, while a service that decoding needs is down."""
        extracted = self._intake.extract(delivery)
        with self._changing():
            self._edit_on(math.inf)
            for source, records in extracted:
                with self.state.counters.crediting(source):
                    usable, rejected_at = self._intake.decode(source, records, delivery.wall)
                    self._take([Seen(f"{source.stream}_rejected", rejected_at)])
                    if usable:
                        self._join_in(source, usable)
            self.has_news |= bool(extracted) or delivery.positions not in (None, self.state.positions)
            if delivery.positions is not None:
                self.state.positions = delivery.positions

    def _join_in(self, source: Source, batch: Predictions | Labels) -> None:
        counters, join = self.state.counters, self.shard.join
        self.state.clock.observe(self.config, source, batch.arrival)
        self._intake.note_ids(source.stream, batch.id)
        late, disagreements = sum(counters.late.values()), join.disagreements
        self._take(self.shard.add(source, batch, self._counting.frame()))
        late, disagreements = sum(counters.late.values()) - late, join.disagreements - disagreements
        self._intake.note_troubles(late, disagreements, float(batch.arrival.max()))

    def _take(self, results: Iterable[Seen | Summed], is_recount: bool = False) -> None:
        for one in results:
            if isinstance(one, Summed):
                self._counting.add(one, is_recount)
                for fault in one.faults:
                    self._intake.reject(fault)
            elif self.judge and len(one.times):
                self.judge.count(*one)

    def _flush(self) -> None:
        self._take(self.shard.flush(self._counting.frame()))
        self._forget_unused()

    def step_to(self, now: Micros) -> bool:
        """Move stream time on, and do a bounded part of the work that is then due. True if more remains."""
        with self._changing():
            self._edit_on(math.inf)
            now = self.state.now = max(self.state.now, float(now))
            self._age_timeline(now)
            self._take(self.shard.step_to(now, self._counting.frame()))
            self._recount_step()
            if (is_behind := self.shard.join.is_behind(now)) or self._counting.is_recounting or not self.judge:
                return is_behind
            if not self.judge.is_due(now):
                # Stream time may be held by a silent source's `max_silence`, and then no tick would come to say so.
                self.judge.judge_hold(self.state.clock.last_arrival, now)
                return False
            self._flush()
            view = self.timeline.view()
            judged_at = self.judge.step_to(now, view, self.state.counts.layer, self.state.ledger.oldest)
            notices = [*self._intake.notices(LEAST_FOR_A_NOTICE), *self.reporting.notices_at(view, judged_at)]
            self.judge.judge_notices(notices, judged_at)
            return True

    def checkpoint(self, is_last: bool = False) -> None:
        """Commit the waiting records, the timeline, the counters and the positions as one."""
        with self._changing(then_close=is_last):
            if self._editing:  # nothing has been read since the last commit, and a restart begins the edit again
                return
            self._flush()
            state = self.state
            state.commits += 1
            self.shard.write()
            state.timeline = self.timeline.stored()
            if self.judge and self.judge.is_changed:
                self._attachments.put("judge", self.judge.stored())
            self._store.commit(state.manifest())
            self.has_news = False

    def report(self, may_be_stale: Collection[str] = (), has_read_all: bool = False) -> Snapshot:
        """The windows named may keep their last report."""
        least = 1 if has_read_all else LEAST_FOR_A_NOTICE
        with self._changing():
            self._flush()
            self._intake.note_reported()
            notes = [*self._intake.notices(least)], list(self._intake.rejections.latest)
            in_windows = Period(self.reporting.start_of_windows(self.timeline.now))
            examples = partial(newest_mistakes, self.config, self.ledger.records, in_windows)
            return self.reporting.snapshot(
                self.timeline, self.judge, *notes, examples, may_be_stale, least, is_of_old_settings=bool(self._editing)
            )

    # For those who drive it

    @property
    def now(self) -> Micros:
        """Stream time."""
        return self.state.now

    @property
    def positions(self) -> dict[str, TopicPosition]:
        return copy.deepcopy(self.state.positions)

    @property
    def needs_checkpoint(self) -> bool:
        has_news = self.has_news or self.shard.has_news or bool(self.judge and self.judge.is_changed)
        return has_news or bool(self.ledger.due(self.state.now))

    def last_arrival(self, *streams: Stream) -> Micros:
        return max(self.state.clock.last_arrival.get(stream, NEVER) for stream in streams)

    def decode(self, delivery: Delivery) -> Iterator[tuple[Source, Predictions | Labels]]:
        """Only the first stage, for records that are to be put in order and then delivered again."""
        for source, records in self._intake.extract(delivery):
            with self._changing(), self.state.counters.crediting(source):
                usable, rejected_at = self._intake.decode(source, records, delivery.wall)
                self._take([Seen(f"{source.stream}_rejected", rejected_at)])
            if usable:
                yield source, usable

    def count(self, batch: Predictions | Labels | Pairs) -> None:
        """Only the stages after the join, for rows of a ledger."""
        with self._changing():
            self._age_timeline(self.state.now)
            self._take(self.shard.collect(iter([batch]), self._counting.frame()))

    def rejoin_step(self) -> bool:
        """A bounded part of joining the ledger again, which must end before reading goes on. True if more remains."""
        with self._changing():
            self._edit_on(_RECORDS_A_STEP)
            return self._editing is not None

    def silence_limits(self, read_to: dict[str, Micros]) -> dict[str, Micros]:
        """For each source, how far its `max_silence` lets stream time go."""
        with self._changing():
            return self.state.clock.limits(self.config, read_to)

    def slide_windows(self, to: Micros) -> None:
        """Move the windows on without ending any wait, for records that come in no order."""
        with self._changing():
            self._age_timeline(to)
            self._take(self.shard.flush(self._counting.frame(), BUFFERED_BYTES))

    def advance(self, now: Micros) -> None:
        while self.step_to(now) or self._counting.is_recounting:
            pass

    def flush(self) -> None:
        """Summarise what is buffered, which the next report or checkpoint would otherwise do."""
        with self._changing():
            self._flush()

    # Housekeeping

    def _open_timeline(self, panes: list[Micros]) -> Timeline:
        """`panes` are the edges of the steps that an earlier release counted in."""
        setup = self._setup
        history = HISTORY | TRENDS if setup.has_judge else {}
        tiers = Tiers.of([window.micros for window in self.config.windows], history, setup.finest_step)
        self.state.timeline.panes = panes
        return Timeline(tiers, self._store.folder("timeline"), self.state.timeline)

    def _age_timeline(self, now: Micros) -> None:
        self.timeline.advance(now, self.judge.unjudged_since if self.judge else now)

    def _forget_unused(self) -> None:
        """Free the names that no window holds. The judge needs a feature's for 28 days and one more."""
        start = self.reporting.start_of_windows(self.timeline.now)
        self.state.series.forget_before(start - LINGER)
        self._features.forget_before(min(start, self.timeline.now - 29 * DAY if self.judge else start) - LINGER)

    def _take_over(self, old: OldState) -> None:
        """The waiting records of an earlier release, which also begin the ledger."""
        if old.has_entries_in_rocks:
            moved = migration.move_entries(self.config, old, self.state, self.shard.join)
            self._take(self.shard.collect(moved, self._counting.frame()))
            self._flush()
        start_ledger(self.config, self.state, self.shard.join, self.ledger)

    def _edit_on(self, most_records: float) -> None:
        for records in self._editing or ():
            if (most_records := most_records - records) <= 0:
                return
        self._editing = None

    def _follow_edit(self, before: formats.Settings, keys: list[str]) -> Iterator[int]:
        log.warning("%s: %s changed; counting the ledger again", self.config.name, ", ".join(keys))
        if PAIRING_KEYS.intersection(keys) and self.config.has_labels:
            yield from self._rejoin()
        start = self._counting.begin_recount(before, complete_after(self.state.ledger, keys))
        if self.judge:
            self.judge.follow_recount(keys, start)
        self._recount_step()

    def _recount_step(self) -> None:
        while self._counting.is_recounting:
            self._flush()
            start, stop = self._counting.next_span(self.ledger)
            damaged = None
            try:
                while start < stop and (found := self._recount(start, stop)):
                    damaged = max(found, key=lambda one: one.last)
                    start = min(self.timeline.grid.next_edge(damaged.last), stop)
            except Unavailable as error:
                log.warning("%s: the recount waits, since %s", self.config.name, error)
                return
            self._counting.note_recounted(start, damaged, self.ledger)
            self.has_news = True
            if not damaged:
                return

    # On a cluster, these three are left to the shards there.

    def _recount(self, start: Micros, stop: Micros) -> list[formats.LedgerFile]:
        """Counts nothing if files of that time are damaged, and gives those."""
        damaged, results = self.shard.recount(start, stop, self._counting.frame(is_recount=True))
        self._take(results, is_recount=True)
        return damaged

    def _rejoin(self) -> Iterable[int]:
        return self.shard.rejoin()

    def _would_drop(self, before: formats.Settings, wall: Micros) -> int:
        return self.shard.would_drop(before, wall)

    @contextmanager
    def _changing(self, then_close: bool = False) -> Iterator[None]:
        """Hold the lock. A change that raises closes the engine, so that half of it is never checkpointed."""
        with self._lock:
            if self._is_closed:
                raise Closed
            self._is_closed = True  # and stays so if the change raises
            yield
            self._is_closed = then_close
