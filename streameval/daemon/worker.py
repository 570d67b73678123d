"""The thread that owns one monitor: it reads Kafka into the engine, checkpoints it, and publishes its snapshots."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace

from streameval.cluster.dealing import deal
from streameval.core import metrics as m
from streameval.core.config import STREAMS, Config, MonitorConfig
from streameval.core.messages import BATCH_BYTES, Delivery, TopicPosition
from streameval.core.metrics import Sample
from streameval.core.times import END, NEVER, Micros, wall_clock
from streameval.daemon.clock_guard import ClockCameBack, ClockGuard
from streameval.daemon.engines import open_engine
from streameval.daemon.refresh import Refresher
from streameval.daemon.turns import Turns
from streameval.engine.driver import drive
from streameval.engine.engine import Closed, Engine
from streameval.export.board import Board
from streameval.ledger.room import Room
from streameval.sources.kafka.client import Client
from streameval.sources.kafka.fetch import as_messages
from streameval.sources.kafka.reader import Reader, Start
from streameval.store.directory import StateDirectory
from streameval.store.store import Store
from streameval.timeline.tiers import step_of

log = logging.getLogger(__name__)

_TURNS = Turns(at_once=2, patience_seconds=2)
"""Two, since numpy and Arrow let another thread run."""
_LEAST_BYTES_FOR_A_TURN = BATCH_BYTES // 8


def start_of(config: Config, monitor: MonitorConfig, backfilled_to: Micros = END) -> Start:
    """Where to read a topic that has no stored position. A pair in the longest window may have waited before that."""
    longest = max(window.micros for window in monitor.windows)
    reach = longest + step_of(longest) + monitor.memory
    if config.kafka.start == "latest" and backfilled_to == END:
        return "end"
    since = min(wall_clock() - reach, backfilled_to)
    return "start" if config.kafka.start == "earliest" or since <= 0 else since


class Worker(threading.Thread):
    """No call to Kafka holds the engine, so another thread can take the last checkpoint wherever this one is stuck."""

    _reader_type = Reader

    def __init__(
        self,
        config: Config,
        monitor: MonitorConfig,
        directory: StateDirectory,
        room: Room,
        connect: Callable[[], Client],
        board: Board,
        stop: threading.Event,
        may_drop_waiting: bool,
        on_failure: Callable[[Exception], None],
    ) -> None:
        """Raises if the monitor cannot start."""
        super().__init__(name=monitor.name, daemon=True)
        self._config, self._monitor, self._directory = config, monitor, directory
        self._connect, self._board, self._stopping = connect, board, stop
        self._room, self._may_drop_waiting = room, may_drop_waiting
        self._logged_notices: set[str] = set()
        self._on_failure = on_failure
        self.has_failed = False
        self.heartbeat = time.monotonic()
        self.kafka_samples: list[Sample] = []
        self.checkpointed_at = time.time()
        self._open()

    @property
    def kafka_is_up(self) -> bool:
        return self._reader.is_up

    def run(self) -> None:
        try:
            with suppress(Closed):
                while self._engine.rejoin_step():
                    if not self._pause(0):
                        return
                self._count_until_stopped()
        except Exception as error:
            self.has_failed = True
            self._on_failure(error)
        finally:
            self._room.forget(self.name)
            self._reader.close()

    def finish(self) -> None:
        """Take the last checkpoint, unless it has been taken or the monitor has failed."""
        with suppress(Closed):
            if not self.has_failed:
                self._engine.checkpoint(is_last=True)

    def _open(self) -> None:
        config, monitor = self._config, self._monitor
        store, started_at = self._directory.open(monitor.name), NEVER if self._may_drop_waiting else wall_clock()
        if monitor.shards > 1 and store.old_state():  # opening it converts it
            open_engine(config, monitor, store, started_at, self._room)
        if not store.old_state():
            deal(config, monitor, store)
        self._engine = self._opened(store, started_at)
        self._board.publish(self._engine.report())
        self._clock = ClockGuard(monitor.name, self._directory, store)
        self._open_reader()
        self._refresher = Refresher(self._engine, len(config.monitors))
        self._next_checkpoint = time.monotonic() + config.checkpoint_interval.seconds
        self._is_held = self.is_ready = False

    def _opened(self, store: Store, started_at: Micros) -> Engine:
        return open_engine(self._config, self._monitor, store, started_at, self._room)

    def _open_reader(self) -> None:
        topics, backfill, positions = self._monitor.topics, self._engine.state.backfill, self._engine.positions
        start = start_of(self._config, self._monitor, backfill.covers if backfill else END)
        self._reader = self._reader_type(self.name, self._connect, topics, positions, start)
        # After a crash "the end" would be a later one, so it is stored as soon as it is known.
        self._unstored_starts = {*topics} - {*positions} if start == "end" else set()

    def _count_until_stopped(self) -> None:
        while True:
            try:
                drive(self._engine, self._deliveries(), self._stream_time, pause=self._pause)
                return self._checkpoint(is_last=True)
            except ClockCameBack as sign:
                log.warning("%s: %s, which was probably wrong before; going back to the state of then", self.name, sign)
            self._engine.checkpoint(is_last=True)
            self._reader.close()
            self._directory.go_back(self.name)
            self._open()

    def _deliveries(self) -> Iterator[Delivery]:
        while self._pause(0):
            fetches, batches = self._reader.poll(), []
            is_large = sum(fetch.size() for fetch in fetches) >= _LEAST_BYTES_FOR_A_TURN
            with _TURNS.turn() if is_large else nullcontext():
                for source in self._monitor.sources():
                    if own := [fetch for fetch in fetches if fetch.partition.topic in source.keys.topics]:
                        batches.append((source.key, as_messages(own)))
                positions, engine = self._reader.positions(), self._engine
                wall = self._clock.check(fetches, engine.now, engine.last_arrival(*STREAMS), is_live=self.is_ready)
                yield Delivery(batches, wall, positions)
                self._after_a_delivery(bool(fetches), positions)

    def _after_a_delivery(self, had_records: bool, positions: dict[str, TopicPosition]) -> None:
        if had_records:
            self._refresher.note_records()
        if self._unstored_starts & positions.keys():
            self._checkpoint()
            self._unstored_starts -= positions.keys()
        self._publish()

    def _stream_time(self) -> Micros:
        """The least progress of the partitions, unless a silent stream holds time back."""
        monitor = self._engine.config
        topics = {source.key: source.keys.topics for source in monitor.sources()}
        progress = {key: self._reader.progress(own) for key, own in topics.items()}
        limits = self._engine.silence_limits(progress)
        now = min(*progress.values(), *limits.values())
        silent = [key for key in topics if limits[key] <= now and math.isfinite(now)]
        exempt = [topic for key in silent for topic in topics[key]]
        held_at = min(limits.values()) if math.isfinite(now) else math.inf
        self._reader.pace(max(now, self._engine.now), held_at, exempt)
        self._is_held = bool(silent)
        return now

    def _pause(self, seconds: float) -> bool:
        self._stopping.wait(seconds)
        self.heartbeat = time.monotonic()
        if time.monotonic() >= self._next_checkpoint:
            self._checkpoint()
        return not self._stopping.is_set()

    def _checkpoint(self, is_last: bool = False) -> None:
        if is_last or self._engine.needs_checkpoint:
            self._engine.checkpoint(is_last)
        self.checkpointed_at = time.time()
        self._next_checkpoint = time.monotonic() + self._config.checkpoint_interval.seconds
        if self._config.kafka.group_id:
            self._reader.commit(self._engine.positions)

    def _publish(self) -> None:
        becomes_ready = not self.is_ready and self._reader.has_read_backlog(counting_held=self._is_held)
        if becomes_ready or self._refresher.is_due(is_in_backlog=not self.is_ready):
            is_in_backlog = not (self.is_ready or becomes_ready)
            snapshot = self._refresher.report(is_in_backlog, every_window=becomes_ready)
            notices = self._clock.notices + ([] if is_in_backlog else snapshot.notices)
            for kind, text in notices:
                if kind not in self._logged_notices:
                    log.warning("%s: %s", self.name, text)
            self._logged_notices = {kind for kind, _ in notices}
            self._board.publish(replace(snapshot, notices=notices))
            interval = m.CHECKPOINT_INTERVAL(self._config.checkpoint_interval.seconds, monitor=self.name)
            self.kafka_samples = [*self._reader.samples(), interval]
        if becomes_ready:
            self.is_ready = True
            log.info("%s: the backlog is read", self.name)
