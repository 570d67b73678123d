"""`streameval demo`: the simulated traffic through the real engine, directly or by way of a broker."""

import logging
import shutil
import signal
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec import structs

from streameval.config.load import Loaded, parse_config
from streameval.core.alerts_config import AlertsConfig
from streameval.core.config import STREAMS, Address, Config, MonitorConfig
from streameval.core.errors import Failure
from streameval.core.messages import Delivery, Messages
from streameval.core.metrics import Sample
from streameval.core.times import Micros, wall_clock
from streameval.daemon import run as daemon
from streameval.daemon.demo.traffic import Sent, Traffic, monitor_configs, topic_of
from streameval.engine.driver import drive
from streameval.engine.engine import Engine, Setup
from streameval.export.board import Board
from streameval.export.http import Server
from streameval.store.directory import StateDirectory, monitor_folder
from streameval.store.store import Store


def run_demo(listen: str, kafka: str | None, traffic_only: bool, stop: threading.Event) -> None:
    config = parse_config({"listen": listen, "monitors": monitor_configs()})
    with tempfile.TemporaryDirectory(prefix="streameval-") as config.state_dir:
        if kafka is None:
            _run_without_broker(config, stop)
        else:
            config.kafka.bootstrap_servers = kafka
            _run_through_broker(config, traffic_only, stop)


def _run_through_broker(config: Config, traffic_only: bool, stop: threading.Event) -> None:
    with ThreadPoolExecutor(1) as background:
        history_is_sent, started = threading.Event(), wall_clock()
        sending = background.submit(_send, config, started, history_is_sent, stop)
        sending.add_done_callback(lambda _: stop.set())
        sending.add_done_callback(lambda _: history_is_sent.set())
        try:
            history_is_sent.wait()
            if traffic_only:
                stop.wait()
            elif not stop.is_set():
                _store_the_past(config, started)
                daemon.run(Loaded(config), stop, on_listening=_announce)
        finally:
            stop.set()
        sending.result()


def _store_the_past(config: Config, started: Micros) -> None:
    """As `backfill` would, since Kafka seldom holds weeks. The limits are left out, being slow to judge."""
    with closing(StateDirectory(Path(config.state_dir))) as directory:
        for monitor in config.monitors:
            if past := Traffic(monitor.name, started).past():
                plain, end = structs.replace(monitor, alerts=AlertsConfig()), past[-1].time
                engine = _engine(plain, directory.open(monitor.name), end)
                _feed(engine, past, end)
                engine.checkpoint(is_last=True)


def _engine(monitor: MonitorConfig, store: Store, now: Micros) -> Engine:
    engine = Engine(monitor, store, Setup(has_judge=True, has_ledger=True))
    engine.slide_windows(now)
    return engine


def _announce(url: str) -> None:
    print(f"The demo is at {url} (metrics at {url}/metrics).")
    print("A few minutes ago a feature broke in one country, and the fraud champion lost precision. The page says why.")
    print("Ctrl-C stops the demo.", flush=True)


def _all_filled(
    config: Config, directory: StateDirectory, started: Micros, board: Board
) -> list[tuple[Engine, Traffic]]:
    """The first monitor's past takes as long as all else, so another process makes it meanwhile."""
    (first, *others), aside = config.monitors, Path(config.state_dir, "past")
    traffic = {monitor.name: Traffic(monitor.name, started) for monitor in config.monitors}
    with ProcessPoolExecutor(1, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)) as process:
        stored = process.submit(_store_the_past, structs.replace(config, state_dir=str(aside)), started)
        sent = {name: own.until(started) for name, own in traffic.items()}
        engines = [_filled(monitor, directory.open(monitor.name), sent[monitor.name], started) for monitor in others]
        snapshots = [engine.report() for engine in engines]
        stored.result()
    shutil.copytree(monitor_folder(aside, first.name), monitor_folder(Path(config.state_dir), first.name))
    engines.insert(0, _filled(first, directory.open(first.name), sent[first.name], started))
    for snapshot in (engines[0].report(), *snapshots):
        board.publish(snapshot)
    return list(zip(engines, traffic.values(), strict=True))


def _filled(monitor: MonitorConfig, store: Store, sent: list[Sent], started: Micros) -> Engine:
    engine = _engine(monitor, store, started)
    _feed(engine, sent, started)
    engine.checkpoint()
    return engine


class _Status:
    def __init__(self, is_filled: threading.Event) -> None:
        self._is_filled = is_filled

    def samples(self) -> list[Sample]:
        return []

    def why_unhealthy(self) -> str | None:
        return None

    def why_not_ready(self) -> str | None:
        return None if self._is_filled.is_set() else "filling the windows"


def _run_without_broker(config: Config, stop: threading.Event) -> None:
    started, board = wall_clock(), Board(monitor.name for monitor in config.monitors)
    is_filled = threading.Event()
    server = Server(board, _Status(is_filled), Address.parse(config.listen), config.http, config.state_dir)
    with ExitStack() as cleanup:
        cleanup.callback(server.close)
        directory = cleanup.enter_context(closing(StateDirectory(Path(config.state_dir))))
        logging.disable(logging.WARNING)  # the history's few bad records would bury the address
        running = _all_filled(config, directory, started, board)
        logging.disable(logging.NOTSET)
        is_filled.set()
        _announce(server.url)
        for seconds in count(1):
            if stop.wait(1):
                return
            for engine, traffic in running:
                now = wall_clock()
                _feed(engine, traffic.until(now), now)
                if seconds % config.checkpoint_interval.seconds == 0:  # the route `period` reads the last one
                    engine.checkpoint()
                board.publish(engine.report())


def _feed(engine: Engine, sent: list[Sent], now: Micros) -> None:
    batches = []
    for stream in STREAMS:
        own = [record for record in sent if record.stream == stream]
        values, times = pa.array([one.value for one in own], pa.binary()), np.array([one.time for one in own])
        batches.append((stream, Messages(values, lambda at: "the demo's traffic", times)))
    drive(engine, [Delivery(batches, now)], lambda: now)


def _send(config: Config, started: Micros, history_is_sent: threading.Event, stop: threading.Event) -> None:
    from kafka import KafkaAdminClient, KafkaProducer
    from kafka.errors import KafkaError

    from streameval.sources.kafka.kafka_python import connection_settings

    settings = connection_settings(config.kafka)
    traffic = {monitor.name: Traffic(monitor.name, started) for monitor in config.monitors}
    try:
        with KafkaAdminClient(**settings) as admin:
            missing = {topic for monitor in config.monitors for topic in monitor.topics} - set(admin.list_topics())
            if missing:
                admin.create_topics({topic: {"num_partitions": 1} for topic in missing}, wait_for_metadata=True)
        producer = KafkaProducer(**settings, linger_ms=50, batch_size=1 << 18)
        try:
            while not stop.is_set():
                for name, source in traffic.items():
                    for time, stream, value in source.until(wall_clock()):
                        producer.send(topic_of(name, stream), value, timestamp_ms=int(time // 1000))
                producer.flush(30)
                history_is_sent.set()
                stop.wait(0.5)
        finally:
            producer.close(timeout=1)
    except KafkaError as error:
        raise Failure(f"cannot send to Kafka at {config.kafka.servers}: {error}") from None
