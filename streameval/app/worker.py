"""The thread that owns one monitor: it reads Kafka into the engine, checkpoints it, and publishes its snapshots."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from streameval.app.refresh import Refresher
from streameval.core import metrics as m
from streameval.core.config import STREAMS, Config, MonitorConfig
from streameval.core.messages import Delivery
from streameval.core.metrics import Sample
from streameval.core.times import Micros, wall_clock
from streameval.engine.driver import drive
from streameval.engine.engine import Closed, Engine
from streameval.export.board import Board
from streameval.sources.kafka.client import Client
from streameval.sources.kafka.fetch import as_messages
from streameval.sources.kafka.reader import Reader, Start
from streameval.windows.window import pane_width

log = logging.getLogger(__name__)


def start_of(config: Config, monitor: MonitorConfig) -> Start:
    """Where to read a topic that has no stored position. A pair in the longest window may have waited before that."""
    if monitor.counts_topic:
        return "start"
    longest = max(window.micros for window in monitor.windows)
    reach = longest + pane_width(longest) + monitor.memory
    if config.kafka.start == "latest":
        return "end"
    return "start" if config.kafka.start == "earliest" or reach >= wall_clock() else wall_clock() - reach


class Worker(threading.Thread):
    """No call to Kafka holds the engine, so another thread can take the last checkpoint wherever this one is stuck."""

    def __init__(
        self, config: Config, engine: Engine, connect: Callable[[], Client], board: Board, stop: threading.Event
    ) -> None:
        super().__init__(name=engine.config.name, daemon=True)
        self._config, self._engine, self._board, self._stopping = config, engine, board, stop
        monitor = engine.config
        topics = list(dict.fromkeys(topic for own in monitor.inputs.values() for topic in own))
        start = start_of(config, monitor)
        self._reader = Reader(monitor.name, connect, topics, engine.positions, start)
        # After a crash "the end" would be a later one, so it is stored as soon as it is known.
        self._unstored_starts = {*topics} - {*engine.positions} if start == "end" else set()
        self._refresher = Refresher(engine)
        self._next_checkpoint = time.monotonic() + config.checkpoint_interval.seconds
        self._is_held = False
        self.failure: Exception | None = None
        self.heartbeat = time.monotonic()
        self.is_ready = False
        self.kafka_samples: list[Sample] = []
        self.checkpointed_at = time.time()
        board.publish(engine.report())

    @property
    def kafka_is_up(self) -> bool:
        return self._reader.is_up

    def run(self) -> None:
        try:
            with suppress(Closed):
                drive(self._engine, self._deliveries(), self._stream_time, pause=self._pause)
                self._checkpoint(is_last=True)
        except Exception as error:
            self.failure = error
            self._stopping.set()
        finally:
            self._reader.close()

    def finish(self) -> None:
        """Take the last checkpoint, unless it has been taken, or a failure has left the engine in mid-change."""
        with suppress(Closed):
            self._engine.checkpoint(is_last=True)

    def _deliveries(self) -> Iterator[Delivery]:
        while self._pause(0):
            fetches, batches = self._reader.poll(), []
            for name, topics in self._engine.config.inputs.items():
                if own := [fetch for fetch in fetches if fetch.partition.topic in topics]:
                    batches.append((name, as_messages(own)))
            positions = self._reader.positions()
            yield Delivery(batches, wall_clock(), positions)
            if self._unstored_starts & positions.keys():
                self._checkpoint()
                self._unstored_starts -= positions.keys()
            self._publish()

    def _stream_time(self) -> Micros:
        """The least progress of the partitions, unless a silent stream holds time back."""
        monitor = self._engine.config
        progress = {stream: self._reader.progress(monitor.topics_read(stream)) for stream in STREAMS}
        limits = self._engine.silence_limits(progress)
        now = min(*progress.values(), *limits.values())
        silent = [stream for stream in STREAMS if limits[stream] <= now and math.isfinite(now)]
        exempt = [topic for stream in silent for topic in monitor.topics_read(stream)]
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
        self._engine.checkpoint(is_last)
        self.checkpointed_at = time.time()
        self._next_checkpoint = time.monotonic() + self._config.checkpoint_interval.seconds
        if self._config.kafka.group_id:
            self._reader.commit(self._engine.positions)

    def _publish(self) -> None:
        becomes_ready = not self.is_ready and self._reader.has_read_backlog(counting_held=self._is_held)
        if becomes_ready or self._refresher.is_due:
            is_in_backlog = not (self.is_ready or becomes_ready)
            self._board.publish(self._refresher.report(is_in_backlog, every_window=becomes_ready))
            interval = m.CHECKPOINT_INTERVAL(self._config.checkpoint_interval.seconds, monitor=self.name)
            self.kafka_samples = [*self._reader.samples(), interval]
        if becomes_ready:
            self.is_ready = True
            log.info("%s: the backlog is read", self.name)
