"""How soon a shifted embedding is found, how often a healthy one is taken for one, and the memory that it takes."""

import math
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import in_new_process, megabytes, print_table
from harness.embeddings import DAY, HOUR, MONDAY, Embeddings, send
from streameval.config.monitor import parse_monitor
from streameval.core.times import SECOND, TICK
from streameval.engine.engine import Engine, Setup
from streameval.store.store import Store

_SHIFT = 0.5
_TRAFFIC = {
    "Variances fall as 1/n": {},
    "All variances equal": {"decay": 0},
    "Twice the cycle and the wander": {"cycle": 1, "wander": 0.1},
}


def _played(keys: dict[str, float], seed: int, days: int, a_minute: int) -> list[object]:
    """After the healthy days, each of three main directions is shifted for two hours, every other day."""
    traffic, rng = Embeddings(512, seed, **keys), np.random.default_rng(seed)
    shifts = {(days + 2 * at) * DAY + rng.uniform(0, 20) * HOUR: direction for at, direction in enumerate((0, 2, 9))}
    config = parse_monitor({"name": "m", "task": "binary", "labels": [], "features": ["embedding"]})
    with tempfile.TemporaryDirectory() as folder:
        engine, spent = Engine(config, Store(Path(folder)), Setup(has_judge=True, finest_step=TICK)), 0.0
        for hour in range(24 * (days + 5)):
            seconds = np.sort(hour + rng.random(60 * a_minute)) * HOUR
            vectors = traffic.at(seconds)
            for start, direction in shifts.items():
                vectors[(seconds >= start) & (seconds < start + 2 * HOUR)] += _SHIFT * traffic.directions[direction]
            spent -= time.process_time()
            for rows in np.array_split(np.arange(len(seconds)), math.ceil(len(seconds) / 2000)):
                send(engine, seconds[rows], vectors[rows])
            if hour % 6 == 5:
                engine.advance((MONDAY + (hour + 1) * HOUR) * SECOND)
                engine.checkpoint()
            spent += time.process_time()
        opened = [one.start / SECOND - MONDAY for one in engine.report().findings if one.feature]
    waits = [min((at - start for at in opened if 0 < at - start < 3 * HOUR), default=math.inf) for start in shifts]
    false, rate = sum(at < days * DAY for at in opened), (days + 5) * 1440 * a_minute / spent
    return [false, *(f"{wait / 60:.0f}" for wait in waits), f"{rate:,.0f}", f"{megabytes():.0f}"]


def run(scale: float) -> None:
    days, a_minute = (30, 60) if scale >= 0.5 else (0, 1)
    runs = [(name, keys, days, a_minute) for name, keys in _TRAFFIC.items()]
    runs += [("The first, with 3 healthy days", {}, 3, a_minute), ("The first, at a tenth of the rate", {}, days, 6)]
    header = ["", "False warnings", "Minutes to find direction 1", "3", "10", "Vectors a CPU-second", "Peak MB"]
    rows = ([name, *in_new_process(_played, keys, seed, *size)] for seed, (name, keys, *size) in enumerate(runs))
    print_table(header, rows if scale >= 0.5 else [next(rows)])
