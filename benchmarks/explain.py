"""How often `explain` finds a planted segment, and names none without one; and its speed beside sliceline."""

import math
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.measure import cpu_seconds, cpu_seconds_of, in_new_process, megabytes, print_table
from benchmarks.peers.sliceline_script import worst_slice
from harness.datasets import DATA
from harness.planted import EVERYWHERE, PERIOD_START, Rows, is_the_same, random_segment, simulated, times_of
from streameval.core.arrays import Array
from streameval.core.config import Config, MonitorConfig
from streameval.core.times import SECOND
from streameval.engine.driver import drive
from streameval.engine.engine import Engine, Setup
from streameval.ledger.conditions import Condition
from streameval.ledger.period import Period
from streameval.offline.explain import explain_ledger, explain_records
from streameval.offline.inputs import abreast, open_files, paths_of
from streameval.offline.past import Past
from streameval.offline.replay import replay
from streameval.store.directory import StateDirectory

_FIRST_SEED, _TRIALS_OF_THE_PEER = 100, 2
_TRIALS, _ROWS, _COLUMNS = 20, 100_000, 12
_OF_FLIGHTS = ("carrier", "origin", "dest", "dep_delay", "sched_hour", "distance", "wind_mph", "visibility")
_PERIOD = Period(PERIOD_START * SECOND)


def _flights(rng: np.random.Generator) -> Rows:
    """They are dealt to the baseline and the period at random, so that nothing differs but what is planted."""
    table = pq.read_table(DATA / "flights" / "rows.parquet").to_pandas()
    columns = {name: table[name].to_numpy(object if at < 3 else float) for at, name in enumerate(_OF_FLIGHTS)}
    return Rows(columns, table["score"].to_numpy(float), table["label"].to_numpy(bool), times_of(len(table), rng))


def _ours(rows: Rows) -> tuple[Array, float]:
    """The period's rows in the first segment, and the CPU seconds from the ledger to the answer."""
    with tempfile.TemporaryDirectory() as folder:
        rows.write(path := Path(folder, "rows.parquet"))
        engine = replay(rows.config, paths_of(rows.config, [path], None, "utf-8"), is_for_a_query=True)
        engine.checkpoint()
        started = time.process_time()
        segments = explain_records(rows.config, engine.ledger.records, _PERIOD).segments
        seconds = time.process_time() - started
    return (rows.meeting(segments[0].where) if segments else np.zeros(len(rows.time), bool))[rows.is_now], seconds


def _theirs(rows: Rows, planted: list[Condition]) -> tuple[Array, float]:
    """It needs numbers in bins: quartiles, or else the two sides of the planted cut, so that it can be right."""
    cuts, codes = {one.field: [float(one.value)] for one in planted if one.operator != "="}, []
    for name, values in rows.columns.items():
        if values.dtype.kind in "UO":
            codes.append(np.unique(values.astype(str), return_inverse=True)[1])
        else:
            codes.append(np.searchsorted(cuts.get(name) or np.nanquantile(values, [0.25, 0.5, 0.75]), values))
    table, errors = np.column_stack(codes)[rows.is_now], (rows.label - rows.score)[rows.is_now] ** 2
    started = time.process_time()
    return worst_slice(table, errors), time.process_time() - started


def _trials(make: Callable[[np.random.Generator], Rows], trials: int) -> dict[str, list[str]]:
    """By case: how many trials we and sliceline got right."""
    ours: defaultdict[str, list[bool]] = defaultdict(list)
    theirs: defaultdict[str, list[bool]] = defaultdict(list)
    seconds = []
    for seed in range(_FIRST_SEED, _FIRST_SEED + trials):
        rows = make(rng := np.random.default_rng(seed))
        planted = {f"Planted with {size}: it comes first": random_segment(rows, size, rng) for size in (1, 2, 3)}
        cases = {title: rows.shuffled(rows.meeting(where), rng) for title, where in planted.items()}
        cases["No fault: none is named"] = rows
        cases["A fault everywhere: none is named"] = rows.broken_everywhere(EVERYWHERE[seed % len(EVERYWHERE)], rng)
        for title, faulty in cases.items():
            where = planted.get(title, [])
            wanted = (rows.meeting(where) if where else np.zeros(len(rows.time), bool))[rows.is_now]
            found, our_seconds = _ours(faulty)
            ours[title].append(is_the_same(found, wanted))
            if where and seed < _FIRST_SEED + _TRIALS_OF_THE_PEER:  # it is slow, and always names some slice
                found, their_seconds = _theirs(faulty, where)
                theirs[title].append(is_the_same(found, wanted))
                seconds.append((our_seconds, their_seconds))
    figures = {title: [_count(own), _count(theirs[title])] for title, own in ours.items()}
    return figures | {"CPU seconds, median": [f"{one:.2f}" for one in np.median(seconds, axis=0)]}


def _count(rights: list[bool]) -> str:
    return f"{sum(rights)} of {len(rights)}" if rights else ""


def _from_the_ledger(state_dir: str, config: MonitorConfig) -> tuple[float, float]:
    past = Past(Config(monitors=[config], state_dir=state_dir), config, config)
    return cpu_seconds(partial(explain_ledger, past, _PERIOD)), megabytes()


def _large(pairs: int, parts: int) -> list[object]:
    """That many parts of so many pairs, each of 50 columns, with a segment of three conditions."""
    rows = simulated(pairs, 50, rng := np.random.default_rng(0))
    planted = random_segment(rows, 3, rng)
    rows = rows.shuffled(rows.meeting(planted), rng)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        directory, path = StateDirectory(Path(folder, "state")), Path(folder, "rows.parquet")
        engine = Engine(rows.config, directory.open(rows.config.name), Setup(has_ledger=True))
        for part in range(parts):
            rows.write(path, first_id=part * pairs)
            files = open_files(
                rows.config, paths_of(rows.config, [path], None, "utf-8"), Path(folder), cleanup, "utf-8"
            )
            drive(engine, abreast(files, lambda share: None), lambda: rows.time.max() * SECOND, in_time_order=False)
            engine.checkpoint()
        seconds, peak = in_new_process(_from_the_ledger, str(Path(folder, "state")), rows.config)
        of_file = ["--task", "binary", "--set", "features=['*']", "--predictions", path, "--from", PERIOD_START]
        whole = f"{cpu_seconds_of(sys.executable, '-m', 'streameval', 'explain', *of_file):.1f}" if parts == 1 else ""
    return [f"{pairs * parts:,}", f"{seconds:.1f}", f"{peak:.0f}", whole]


def run(scale: float) -> None:
    trials, size = math.ceil(_TRIALS * scale), _ROWS if scale >= 0.1 else 5000
    kinds = {"Simulated": partial(simulated, size, _COLUMNS)} | ({"Flights": _flights} if DATA.exists() else {})
    figures = [_trials(make, trials) for make in kinds.values()]
    header = ["", *(name for kind in kinds for name in (kind, "sliceline"))]
    print_table(header, ([title, *(cell for one in figures for cell in one[title])] for title in figures[0]))
    large = (_large(int(1_000_000 * scale), parts) for parts in (1, 10))
    print_table(["Pairs of 50 columns", "From the ledger, CPU-s", "Peak MB", "From a Parquet file, CPU-s"], large)
