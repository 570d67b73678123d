"""How soon a shifted embedding is found, how often a healthy one is taken for one, and the memory that it takes."""

import math
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import in_new_process, megabytes, print_table
from harness.embeddings import DAY, HOUR, MONDAY, Embeddings, send
from streameval.config.monitor import parse_monitor
from streameval.core.times import SECOND, TICK
from streameval.engine.engine import Engine, Setup
from streameval.store.store import DiskStore

_SHIFT = 0.5
_TRAFFIC = {
    "Variances fall as 1/n": {},
    "All variances equal": {"decay": 0},
    "Twice the cycle and the wander": {"cycle": 1, "wander": 0.1},
}


def _engine(folder: Path) -> Engine:
    config = parse_monitor({"name": "m", "task": "binary", "labels": [], "features": ["embedding"]})
    return Engine(config, DiskStore(folder), Setup(has_judge=True, finest_step=TICK))


def _play(engine: Engine, traffic: Embeddings, hours: range, a_minute: int, shift: tuple[float, int]) -> float:
    """`shift` is its start and its direction. Gives the engine's CPU-seconds."""
    spent, rng = 0.0, np.random.default_rng(hours.start)
    for hour in hours:
        seconds = np.sort(hour + rng.random(60 * a_minute)) * HOUR
        vectors = traffic.at(seconds)
        vectors[seconds >= shift[0]] += _SHIFT * traffic.directions[shift[1]]
        spent -= time.process_time()
        for rows in np.array_split(np.arange(len(seconds)), math.ceil(len(seconds) / 2000)):
            send(engine, seconds[rows], vectors[rows])
        if hour % 6 == 5 or hour == hours[-1]:
            engine.advance((MONDAY + (hour + 1) * HOUR) * SECOND)
            engine.checkpoint()
        spent += time.process_time()
    return spent


def _openings(engine: Engine) -> list[float]:
    return [one.start / SECOND - MONDAY for one in engine.report().findings if one.feature]


def _played(keys: dict[str, float], seed: int, days: int, a_minute: int) -> list[object]:
    """Each shift is tried on a copy of the state that the healthy days left."""
    traffic, rng, waits = Embeddings(512, seed, **keys), np.random.default_rng(seed), []
    with tempfile.TemporaryDirectory() as scratch:
        engine = _engine(healthy := Path(scratch, "healthy"))
        spent = _play(engine, traffic, range(24 * days), a_minute, (math.inf, 0))
        false, peak = [f"day {int(at // DAY) + 1}" for at in _openings(engine)], megabytes()
        for direction in (0, 2, 9):
            engine = _engine(shutil.copytree(healthy, Path(scratch, str(direction))))
            start = days * DAY + rng.uniform(0, 20) * HOUR
            _play(engine, traffic, range(24 * days, int(start // HOUR) + 4), a_minute, (start, direction))
            waits.append(min((at - start for at in _openings(engine) if at > start), default=math.inf))
    minutes = (f"{wait / 60:.0f}" if wait < math.inf else "over 180" for wait in waits)
    return [", ".join(false) or "none", *minutes, f"{days * 1440 * a_minute / spent:,.0f}", f"{peak:.0f}"]


def run(scale: float) -> None:
    first, *others = ((name, keys, 30, 60) for name, keys in _TRAFFIC.items())
    runs = [first, ("The same, after only 3 days", {}, 3, 60), ("The same, at 6 a minute", {}, 30, 6), *others]
    runs = runs if scale >= 0.5 else [("A day at 1 a minute", {}, 1, 1)]
    header = ["", "False warnings", "Minutes to find direction 1", "3", "10", "Vectors a CPU-second", "Peak MB"]
    rows = ([name, *in_new_process(_played, keys, seed, *size)] for seed, (name, keys, *size) in enumerate(runs, 10))
    print_table(header, rows)
