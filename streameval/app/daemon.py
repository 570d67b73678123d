"""`streameval run`: a worker for each monitor, an HTTP server, and an orderly stop."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from streameval.app.config.load import require_topics
from streameval.app.engines import needs_envelopes, open_engine
from streameval.app.worker import Worker
from streameval.core import metrics as m
from streameval.core.config import Address, Config
from streameval.core.errors import ConfigError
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
    on_listening: Callable[[str], None] = lambda url: None,
) -> None:
    require_topics(config)
    names = [monitor.name for monitor in config.monitors]
    if unknown := set(rebuild_monitors).difference(names):
        raise ConfigError(f"--rebuild-monitor: the config has no monitor {min(unknown)}")
    connectors = {wanted: connector(config.kafka, wanted) for wanted in (False, True)}
    workers: list[Worker] = []
    board = Board(names)
    board.daemon_samples = lambda: _daemon_samples(workers)
    board.why_unhealthy = lambda: _why_unhealthy(workers, config)
    board.why_not_ready = lambda: _why_not_ready(workers, names)
    with ExitStack() as cleanup:
        directory = StateDirectory(Path(config.state_dir), (config.cache_megabytes << 20) // 8)
        cleanup.callback(directory.close)
        server = Server(board, Address.parse(config.listen), config.http)
        cleanup.callback(server.close)
        log.info("listening on %s", server.url)
        on_listening(server.url)
        if rebuild or rebuild_monitors:
            directory.set_aside(None if rebuild else list(rebuild_monitors))
        loaded = []
        for monitor in config.monitors:
            store = directory.open(monitor.name)
            cleanup.callback(store.close)
            engine = open_engine(config, monitor, store)
            loaded.append(Worker(config, engine, connectors[needs_envelopes(monitor)], board, stop))
        for path in directory.unused(names):
            log.warning("no monitor uses the state in %s; it is kept until you delete it", path)
        for worker in loaded:
            worker.start()
            workers.append(worker)
        stop.wait()
        _finish(workers)
    log.info("stopped after a last checkpoint")


def _finish(workers: list[Worker]) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in workers:
        worker.join(max(deadline - time.monotonic(), 0))
    for worker in workers:
        worker.finish()
    for worker in workers:
        if worker.failure:
            raise worker.failure


def _why_unhealthy(workers: list[Worker], config: Config) -> str | None:
    for worker in workers:
        if worker.failure or not worker.is_alive():
            return f"ingestion has stopped for {worker.name}"
        if time.monotonic() - worker.heartbeat > config.stall_timeout.seconds:
            return f"ingestion for {worker.name} has not moved for {config.stall_timeout}"
    return None


def _why_not_ready(workers: list[Worker], names: list[str]) -> str | None:
    if len(workers) < len(names):
        return "loading the state"
    waiting = [worker for worker in workers if not worker.is_ready]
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
