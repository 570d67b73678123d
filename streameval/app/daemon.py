"""`streameval run`: a worker for each monitor, an HTTP server, and an orderly stop."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from streameval.app import logs
from streameval.app.engines import needs_envelopes
from streameval.app.worker import Worker
from streameval.core import metrics as m
from streameval.core.config import Address, Config
from streameval.core.errors import ConfigError, Failure
from streameval.core.metrics import Sample
from streameval.export.board import Board
from streameval.export.http import Server
from streameval.sources.kafka.client import connector
from streameval.store.directory import StateDirectory

log = logging.getLogger(__name__)

_GRACE_SECONDS = 1.5


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop


def run(
    config: Config,
    stop: threading.Event,
    rebuild: bool = False,
    rebuild_monitors: Sequence[str] = (),
    drop_waiting: Sequence[str] = (),
    faults: Mapping[str, ConfigError] = {},
    on_listening: Callable[[str], None] = lambda url: None,
) -> None:
    """`faults` has the monitors whose own keys are wrong. It raises only if no monitor can run."""
    names = [*(monitor.name for monitor in config.monitors), *faults]
    for flag, named in (("--rebuild-monitor", rebuild_monitors), ("--drop-waiting", drop_waiting)):
        if unknown := set(named).difference(names):
            raise ConfigError(f"{flag}: the config has no monitor {min(unknown)}")
    crew = _Crew(names, config, stop)
    for name, fault in faults.items():
        crew.fail(name, fault)
    crew.raise_if_none_is_left()
    connectors = {wanted: connector(config.kafka, wanted) for wanted in (False, True)}
    with ExitStack() as cleanup:
        directory = StateDirectory(Path(config.state_dir), (config.cache_megabytes << 20) // 8)
        cleanup.callback(directory.close)
        server = Server(crew.board, Address.parse(config.listen), config.http)
        cleanup.callback(server.close)
        log.info("listening on %s", server.url)
        on_listening(server.url)
        if rebuild or rebuild_monitors:
            directory.set_aside(None if rebuild else list(rebuild_monitors))
        for monitor in config.monitors:
            try:
                connect, may_drop = connectors[needs_envelopes(monitor)], monitor.name in drop_waiting
                crew.start(Worker(config, monitor, directory, connect, crew.board, stop, may_drop))
            except Exception as error:
                crew.fail(monitor.name, error)
        for path in directory.unused(names):
            log.warning("no monitor uses the state in %s; it is kept until you delete it", path)
        stop.wait()
        crew.finish()
    log.info("stopped after a last checkpoint")


class _Crew:
    """The workers. A monitor that fails is stopped alone, and the process with the last of them."""

    def __init__(self, names: list[str], config: Config, stop: threading.Event) -> None:
        self._names, self._stall_timeout, self._stop = names, config.stall_timeout, stop
        self._workers: list[Worker] = []
        self._failures: dict[str, Exception] = {}
        self.board = Board(names)
        self.board.daemon_samples = self._samples
        self.board.why_unhealthy, self.board.why_not_ready = self._why_unhealthy, self._why_not_ready

    def start(self, worker: Worker) -> None:
        worker.on_failure = partial(self.fail, worker.name)
        worker.start()
        self._workers.append(worker)

    def fail(self, name: str, error: Exception) -> None:
        is_explained = isinstance(error, Failure)
        cause = str(error) if is_explained else f"an internal error, {type(error).__name__}; the log has more"
        if len(self._names) > 1:  # otherwise the process is about to say it as it exits
            log.error(
                "%s: stopped, with its state as it was: %s", name, cause, exc_info=None if is_explained else error
            )
        self.board.stop(name, logs.redacted(cause))
        self._failures[name] = error
        if len(self._failures) == len(self._names):
            self._stop.set()

    def raise_if_none_is_left(self) -> None:
        if len(self._failures) == len(self._names):
            raise self._failures[self._names[0]]

    def finish(self) -> None:
        deadline, failed_before = time.monotonic() + _GRACE_SECONDS, set(self._failures)
        for worker in self._workers:
            worker.join(max(deadline - time.monotonic(), 0))
        for worker in self._workers:
            try:
                worker.finish()
            except Exception as error:
                self.fail(worker.name, error)
        self.raise_if_none_is_left()
        if unsaved := self._failures.keys() - failed_before:
            raise self._failures[min(unsaved)]

    def _running(self) -> list[Worker]:
        return [worker for worker in self._workers if worker.name not in self._failures]

    def _samples(self) -> list[Sample]:
        states = [m.MONITOR_UP(int(name not in self._failures), monitor=name) for name in self._names]
        return states + _daemon_samples(self._running())

    def _why_unhealthy(self) -> str | None:
        if len(self._failures) == len(self._names):
            return "every monitor has stopped"
        for worker in self._running():
            if time.monotonic() - worker.heartbeat > self._stall_timeout.seconds:
                return f"ingestion for {worker.name} has not moved for {self._stall_timeout}"
        return None

    def _why_not_ready(self) -> str | None:
        running = self._running()
        if not running or len(running) + len(self._failures) < len(self._names):
            return "loading the state"
        waiting = [worker for worker in running if not worker.is_ready]
        if any(not worker.kafka_is_up for worker in waiting):
            return "waiting for Kafka"
        return f"reading the backlog of {', '.join(worker.name for worker in waiting)}" if waiting else None


def _daemon_samples(workers: list[Worker]) -> list[Sample]:
    """Where several monitors read one partition, the worst figure stands."""
    worst: dict[object, Sample] = {}
    for sample in (sample for worker in workers for sample in worker.kafka_samples):
        key = (sample.metric, *sample.labels.values())
        worst[key] = max(sample, worst.get(key, sample), key=lambda one: one.value or 0)
    is_up = bool(workers) and all(worker.kafka_is_up for worker in workers)
    checkpoint = [m.CHECKPOINT_TIMESTAMP(min(worker.checkpointed_at for worker in workers))] if workers else []
    return [m.KAFKA_UP(int(is_up)), *checkpoint, *worst.values()]
