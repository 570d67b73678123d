"""The standard workload through Flink: its speed, and how the counts topic's traffic grows with the input."""

import re
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import workload
from benchmarks.measure import cpu_seconds_so_far, print_table
from streameval.core.times import wall_clock
from tests.flink.support import Flink, read_topic, topic_settings_in
from tests.support.daemon import Served, streameval, write_config
from tests.support.kafka import Broker

RECORDS_A_SECOND = (250, 1000, 4000, 8000)
BURST_RECORDS = 600_000
_SECONDS_AT_EACH_RATE = 30
_PATIENCE = 1800


class Cost(NamedTuple):
    seconds: float
    flink_cpu: float
    daemon_cpu: float
    counts_records: int
    cells: int
    state_bytes: int


class Pipeline:
    def __init__(self, broker: Broker, topics: dict[str, str], flink: Flink, daemon: Served) -> None:
        self._broker, self._topics, self._flink, self._daemon = broker, topics, flink, daemon
        self._rng = np.random.default_rng(0)
        self._pairs = self._counts_records = 0

    def measure(self, records_a_second: int, seconds: int) -> Cost:
        """From the first record sent until the daemon exposes the last pair."""
        before, started, producer = self._meters(), time.monotonic(), self._broker.producer()
        for second in range(seconds):
            time.sleep(max(started + second - time.monotonic(), 0))
            times = np.full(max(records_a_second // 2, 1), wall_clock())
            traffic = workload.traffic(self._rng, times, times)
            for stream, values in (("predictions", traffic.predictions), ("labels", traffic.labels)):
                for value in values:
                    while len(producer) > 50_000:
                        producer.poll(0.05)
                    producer.produce(self._topics[stream], value)
            producer.flush()
            self._pairs += len(times)
        self._flink.until(self._has_all_pairs, _PATIENCE)
        elapsed, flink_cpu, daemon_cpu, state = (now - then for now, then in zip(self._meters(), before, strict=True))
        written = read_topic(self._broker, self._topics["counts_topic"])[self._counts_records :]
        self._counts_records += len(written)
        return Cost(elapsed, flink_cpu, daemon_cpu, len(written), len(dict(written)), int(state))

    def _has_all_pairs(self) -> bool:
        time.sleep(1)
        return bool(self._daemon.page()("window_pairs", window="24h") == self._pairs)

    def _meters(self) -> tuple[float, ...]:
        sizes = re.findall(r"Completed checkpoint \d+ for job \w+ \((\d+) bytes", self._flink.log) or [0]
        cpu = (cpu_seconds_so_far(process.popen.pid) for process in (self._flink, self._daemon))
        return time.monotonic(), *cpu, int(sizes[-1])


def _print_throughput(pipeline: Pipeline, records: int) -> None:
    cost = pipeline.measure(records, 1)
    figures = (records, records / cost.seconds, records / cost.flink_cpu, cost.cells, 2 * cost.state_bytes / records)
    header = ["Records in one pane", "A second", "A CPU-second of Flink", "Cells", "Checkpoint bytes an id"]
    print_table(header, [[f"{figure:,.0f}" for figure in figures]])


def _traffic_row(pipeline: Pipeline, rate: int, seconds: int) -> list[str]:
    cost = pipeline.measure(rate, seconds)
    written = cost.counts_records / seconds
    return [f"{rate:,}", f"{written:,.0f}", f"{written / rate:.2f}", f"{cost.daemon_cpu / cost.seconds:.1%}"]


def run(scale: float) -> None:
    with tempfile.TemporaryDirectory() as name, closing(Broker(folder := Path(name))) as broker:
        topics = {"predictions": broker.topic(2), "labels": broker.topic(2), "counts_topic": "counts"}
        config = write_config(folder, broker, [workload.MONITOR | topics])
        script = streameval("flink-sql", "-c", config, check=True).stdout
        broker.topic(1, "counts", **topic_settings_in(script))
        with (
            Flink(script, folder, 2, jvm=("-Xmx2g", "-XX:+UseParallelGC")) as flink,
            Served(["run", "-c", config], folder / "daemon.out") as daemon,
        ):
            pipeline, burst = Pipeline(broker, topics, flink, daemon.ready()), max(int(BURST_RECORDS * scale), 6)
            pipeline.measure(burst // 3, 1)  # the JVM compiles its hot code
            _print_throughput(pipeline, burst)
            seconds = max(int(_SECONDS_AT_EACH_RATE * scale), 1)
            print_table(
                ["Input, records a second", "Counts records a second", "For each input record", "Daemon's CPU"],
                (_traffic_row(pipeline, rate, seconds) for rate in RECORDS_A_SECOND),
            )
