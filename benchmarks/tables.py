"""`Monitor` on a dataframe, beside `replay` on the same rows as Parquet, and beside dicts."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from benchmarks.measure import cpu_seconds, print_table, rounds
from streameval import Monitor
from streameval.config.monitor import OFFLINE_DEFAULTS, parse_monitor
from streameval.offline.inputs import paths_of
from streameval.offline.replay import replay

_KEYS = {"slices": ["country"]}


def _through_a_monitor(records: object) -> None:
    monitor = Monitor("binary", **_KEYS)
    monitor.add_predictions(records)
    monitor.add_labels(records)
    monitor.value("roc_auc")


def _through_replay(path: Path) -> None:
    config = parse_monitor(OFFLINE_DEFAULTS | {"task": "binary"} | _KEYS)
    replay(config, paths_of(config, [path], None, "utf-8")).report()


def _warm_cpu_seconds(work: Callable[[], None]) -> float:
    """Otherwise whichever follows `replay` pays for the memory that it gave back."""
    work()
    return cpu_seconds(work)


def run(scale: float) -> None:
    size, rng = int(1_000_000 * scale), np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.arange(size), "timestamp": 1.77e9 + np.arange(size), "score": rng.random(size)})
    rows = rows.assign(label=rng.random(size) < rows.score, country=rng.choice(["US", "DE", "BR", "IN"], size))
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(path := Path(folder, "rows.parquet"))
        forms = {"pandas": rows, "Polars": pl.from_pandas(rows), "Arrow": pa.table(rows)}
        runs = {"`replay` of Parquet": (size, partial(_through_replay, path))}
        runs |= {name: (size, partial(_through_a_monitor, table)) for name, table in forms.items()}
        runs["Dicts"] = size // 10, partial(_through_a_monitor, rows[: size // 10].to_dict("records"))
        rates = [{name: n / _warm_cpu_seconds(work) for name, (n, work) in runs.items()} for _ in range(rounds(scale))]
    print_table(["", "Pairs a CPU-second"], ([name, f"{median(one[name] for one in rates):,.0f}"] for name in runs))
