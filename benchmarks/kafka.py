"""The daemon on a real broker, beside a bare poll loop, a script with river, and Quix Streams."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import workload
from benchmarks.measure import cpu_seconds_at_exit, cpu_seconds_of, medians, print_table, ratio_row, rounds
from streameval.core.times import HOUR, SECOND, wall_clock
from tests.support.daemon import Served, write_config
from tests.support.kafka import Broker
from tests.support.programs import ROOT

PEERS = Path(__file__).with_name("peers")
_SCRAPE_SECONDS = 5
_CLIENTS = ("kafka-python", "confluent")
_COMPARED = [
    ("kafka-python", "a bare poll loop"),
    *((client, peer) for peer in ("the river script", "Quix Streams") for client in _CLIENTS),
]


def _fill(broker: Broker, pairs: int, delay: float) -> dict[str, str]:
    """A backlog that ends now. Late labels come in no order, so no two in a row share a block on disk."""
    rng = np.random.default_rng(0)
    times = wall_clock() - delay - 100.0 * np.arange(pairs)[::-1]
    order = rng.permutation(pairs) if delay > HOUR else np.arange(pairs)
    traffic = workload.traffic(rng, times, times[np.argsort(order)] + delay)
    topics = {"predictions": broker.topic(2), "labels": broker.topic(2)}
    broker.send(
        topics["predictions"],
        [(*row, None) for row in zip(traffic.ids, traffic.predictions, strict=True)],
        times / SECOND,
    )
    labels = [(traffic.ids[at], traffic.labels[at], None) for at in order.tolist()]
    broker.send(topics["labels"], labels, (times + delay) / SECOND)
    return topics


def _daemon(broker: Broker, topics: dict[str, str], pairs: int, client: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder), broker, [workload.MONITOR | topics], {"client": client})
        with Served(["run", "-c", config], Path(folder, "log")) as running:
            scraped = time.monotonic()
            while running.status("/-/ready") != 200:
                time.sleep(0.25)
                if time.monotonic() > scraped + _SCRAPE_SECONDS:
                    scraped = time.monotonic()
                    running.page()
            assert running.page()("window_pairs", window="24h") == pairs
            running.popen.terminate()
            return 2 * pairs / cpu_seconds_at_exit(running.popen)


def _script(broker: Broker, topics: dict[str, str], pairs: int, name: str, *mode: str) -> float:
    return 2 * pairs / cpu_seconds_of(sys.executable, PEERS / name, *mode, broker.address, 2 * pairs, *topics.values())


def _quix(broker: Broker, topics: dict[str, str], pairs: int) -> float:
    environment = ROOT / ".cache" / "quix"
    if not (environment / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run(
            [environment / "bin/pip", "install", "-q", "--disable-pip-version-check", "quixstreams", "river"],
            check=True,
        )
        (environment / "installed").touch()
    with tempfile.TemporaryDirectory() as folder:
        command = (environment / "bin/python", PEERS / "quix_job.py", broker.address, pairs, folder, *topics.values())
        return 2 * pairs / cpu_seconds_of(*command)


def run(scale: float) -> None:
    pairs = int(1_000_000 * scale)
    with tempfile.TemporaryDirectory() as folder, closing(Broker(folder)) as broker:

        def rows() -> Iterator[tuple[str, ...]]:
            for title, delay in (("prompt", 3 * SECOND), ("late", 2 * HOUR)):
                job = (broker, _fill(broker, pairs, delay), pairs)
                runs = {client: partial(_daemon, *job, client) for client in _CLIENTS}
                runs["a bare poll loop"] = partial(_script, *job, "poll_loop.py")
                runs["the river script"] = partial(_script, *job, "river_script.py", "kafka")
                runs |= {"Quix Streams": partial(_quix, *job)} if title == "prompt" else {}
                rates = [{name: rate() for name, rate in runs.items()} for _ in range(rounds(scale))]
                for client, peer in _COMPARED:
                    if peer in runs:
                        figures = medians([(one[client], one[peer]) for one in rates])
                        yield ratio_row(f"{client}, {title} labels, beside {peer}", figures)

        print_table(["Records a CPU-second", "streameval", "Beside", "Ratio"], rows())
