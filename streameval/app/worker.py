"""The thread that owns one monitor: it reads Kafka into the engine, checkpoints it, and publishes its snapshots."""

import logging
import math
import threading
import time
from collections.abc import Callable

from streameval.core import metrics as m
from streameval.core.config import STREAMS, Config, MonitorConfig, Stream
from streameval.core.errors import Unavailable
from streameval.core.messages import Decoded, Messages
from streameval.core.metrics import Sample
from streameval.core.times import SECOND, wall_clock
from streameval.engine.engine import Engine
from streameval.export.board import Board
from streameval.flink.engine import CountsEngine
from streameval.sources.kafka.client import Client, Fetched
from streameval.sources.kafka.reader import Reader, Start
from streameval.windows.window import PANES_PER_WINDOW

log = logging.getLogger(__name__)

_LEAST_REFRESH_SECONDS = 0.5
_REFRESH_SHARE = 0.05
"""The most of its time that a monitor spends on reports, until they are `_MAX_REFRESH_SECONDS` apart."""
_BACKLOG_REFRESH_SHARE = 0.01
_MAX_REFRESH_SECONDS = 30.0


def start_of(config: Config, monitor: MonitorConfig) -> Start:
    """Where to read a topic that has no stored position. A pair in the longest window may have waited before that."""
    if monitor.counts_topic:
        return "start"
    longest = max(window.micros for window in monitor.windows)
    reach = longest + max(longest / PANES_PER_WINDOW, SECOND) + monitor.memory
    if config.kafka.start == "latest":
        return "end"
    return "start" if config.kafka.start == "earliest" or reach >= wall_clock() else wall_clock() - reach


class Worker(threading.Thread):
    """The engine changes only under `_lock`, and never while a client call blocks.

    So another thread can always take the last checkpoint, wherever this one is stuck.
    """

    def __init__(
        self,
        config: Config,
        engine: Engine | CountsEngine,
        connect: Callable[[], Client],
        board: Board,
        stop: threading.Event,
    ) -> None:
        super().__init__(name=engine.config.name, daemon=True)
        self._config, self._engine, self._board, self._stopping = config, engine, board, stop
        monitor = engine.config
        topics = [monitor.counts_topic] if monitor.counts_topic else monitor.topics
        start = start_of(config, monitor)
        self._reader = Reader(monitor.name, connect, topics, engine.state.positions, start)
        # After a crash "the end" would be a later one, so it is stored as soon as it is known.
        self._unstored_starts = {*topics} - {*engine.state.positions} if start == "end" else set()
        self._lock = threading.Lock()
        self._is_finished = False
        self._next_refresh = 0.0
        self._fresh_until: dict[str, float] = {}
        self._next_checkpoint = time.monotonic() + config.checkpoint_interval.seconds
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
            while not self._stopping.is_set():
                self.heartbeat = time.monotonic()
                self._turn()
            self.finish()
            self._commit_to_group()
        except Exception as error:
            self.failure = self.failure or error
            self._stopping.set()
        finally:
            self._reader.close()

    def finish(self) -> None:
        """Take the last checkpoint, unless a failure has left the engine half way through a change."""
        self._exclusively(self._engine.checkpoint, last=True)

    def _exclusively(self, change: Callable[[], object], last: bool = False) -> object:
        with self._lock:
            if self._is_finished:
                return None
            self._is_finished = True  # and stays so if the change raises
            result = change()
            self._is_finished = last
            return result

    def _turn(self) -> None:
        engine, fetched = self._engine, self._reader.poll()
        if isinstance(engine, CountsEngine):
            self._exclusively(lambda: self._ingest_counts(engine, fetched))
        elif (batches := self._decoded(engine, fetched)) is not None:
            self._exclusively(lambda: self._ingest(engine, batches))
        else:
            return
        is_held = self._advance()
        if time.monotonic() >= self._next_checkpoint or self._unstored_starts & engine.state.positions.keys():
            self._checkpoint()
            self._unstored_starts -= engine.state.positions.keys()
        becomes_ready = not self.is_ready and self._reader.has_read_backlog(counting_paused=is_held)
        if becomes_ready or time.monotonic() >= self._next_refresh:
            self._exclusively(lambda: self._refresh(whole=becomes_ready))
        if becomes_ready:
            self.is_ready = True
            log.info("%s: the backlog is read", self.name)

    def _decoded(self, engine: Engine, fetched: list[Fetched]) -> list[tuple[Stream, Messages, Decoded]] | None:
        """While a schema registry is down the same records are tried again, so none is rejected or passed over."""
        monitor, delay = engine.config, 0.5
        wanted = [(s, batch.messages) for s in STREAMS for batch in fetched if batch.topic in monitor.stream(s).topics]
        while not self._stopping.is_set():
            try:
                return [(s, messages, engine.decoders[s].decode(messages, wall_clock())) for s, messages in wanted]
            except Unavailable as error:
                log.warning("%s: paused, %s; trying again in %.2g s", self.name, error, delay)
                self._stopping.wait(delay)
                self.heartbeat, delay = time.monotonic(), min(2 * delay, 10)
                if time.monotonic() >= self._next_checkpoint:
                    self._checkpoint()
        return None

    def _ingest(self, engine: Engine, batches: list[tuple[Stream, Messages, Decoded]]) -> None:
        for stream, messages, decoded in batches:
            engine.ingest(stream, messages, decoded, wall_clock())
        engine.state.positions = self._reader.positions()

    def _ingest_counts(self, engine: CountsEngine, fetched: list[Fetched]) -> None:
        for batch in fetched:
            engine.read(batch.messages, wall_clock())
        engine.state.positions = self._reader.positions()

    def _advance(self) -> bool:
        """Move stream time on. True if a silent stream holds it back."""
        engine = self._engine
        progress = {stream: self._reader.progress(engine.config.topics_read(stream)) for stream in STREAMS}
        limits = engine.state.clock.limits(engine.config, progress)
        now = min(*progress.values(), *limits.values())
        more: object = True
        while more and not self._stopping.is_set():
            self.heartbeat = time.monotonic()
            more = self._exclusively(lambda: engine.step_to(now))
            if engine.is_full:
                self._checkpoint()
        holding = [stream for stream in STREAMS if limits[stream] <= now and math.isfinite(now)]
        self._reader.pace(engine.state.now, [topic for s in holding for topic in engine.config.topics_read(s)])
        return bool(holding)

    def _checkpoint(self) -> None:
        self._exclusively(self._engine.checkpoint)
        self.checkpointed_at = time.time()
        self._next_checkpoint = time.monotonic() + self._config.checkpoint_interval.seconds
        self._commit_to_group()

    def _commit_to_group(self) -> None:
        if self._config.kafka.group_id:
            self._reader.commit(self._engine.state.positions)

    def _refresh(self, whole: bool) -> None:
        """When reports are costly they come less often, and least often for the long windows, which change slowly."""
        self._engine.panes.flush()
        started, cpu = time.monotonic(), time.thread_time()
        stale = [name for name, until in self._fresh_until.items() if started < until and not whole]
        self._board.publish(self._engine.report(stale))
        self.kafka_samples = [*self._reader.samples(), self._interval_sample()]
        share = _REFRESH_SHARE if self.is_ready or whole else _BACKLOG_REFRESH_SHARE
        pause = min((time.thread_time() - cpu) / share, _MAX_REFRESH_SECONDS)
        self._next_refresh = started + max(pause, _LEAST_REFRESH_SECONDS)
        if pause > 4 * _LEAST_REFRESH_SECONDS:
            for window in sorted(self._engine.panes.windows, key=lambda window: window.length)[1:]:
                if window.name not in stale:
                    self._fresh_until[window.name] = started + min(window.pane_width / SECOND / 2, 3 * pause)

    def _interval_sample(self) -> Sample:
        return m.CHECKPOINT_INTERVAL(self._config.checkpoint_interval.seconds, monitor=self.name)
