"""A thousand series with three full windows."""

import copy
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import workload
from benchmarks.measure import cpu_seconds, in_new_process, megabytes, print_table
from benchmarks.workload import START
from streameval.core.times import SECOND
from streameval.engine.engine import Engine
from streameval.export.prometheus import render
from streameval.stats.rows import Rows
from streameval.stats.summary import PAIRS, PREDICTIONS
from streameval.store.directory import StateDirectory

_PAIRS_A_SECOND = 20_000


def fill_windows(engine: Engine, predictions: np.ndarray, labels: np.ndarray, series: np.ndarray, now: float) -> None:
    """The same rows into every pane of every window, each pane with arrays of its own."""
    rows = Rows(series, np.ones(len(labels), np.int8), predictions, labels)
    for kind, own in ((PAIRS, rows), (PREDICTIONS, rows.whole)):
        engine.panes.add_rows(kind, np.full(len(labels), now), own)
    engine.panes.flush()
    ((_, summary),) = engine.panes.windows[0].panes()
    for window in engine.panes.windows:
        for back in range(1, 61):
            window.add(int(now // window.pane_width) - back, copy.deepcopy(summary))
            engine.checkpoint()
    engine.advance(now)


def _measure(models: int, countries: int, scale: float) -> tuple[object, ...]:
    rng, per_pane = np.random.default_rng(0), int(300_000 * scale)
    with tempfile.TemporaryDirectory() as folder:
        engine = workload.engine(
            StateDirectory(Path(folder), 128 << 20).open("bench"), slices=["country"] * bool(countries)
        )
        scores, labels = workload.scored(rng, per_pane)
        slices = {"country": [f"C{n}" for n in rng.integers(countries, size=per_pane)]} if countries else {}
        series = engine.panes.series_of([f"fraud-v{n}" for n in rng.integers(models, size=per_pane)], slices, scores)
        fill_windows(engine, np.column_stack((scores, scores >= 0.5)), labels, series, START)
        first = cpu_seconds(lambda: render(engine.report().samples()))
        ingesting, refreshes, step = 0.0, [], int(10 * _PAIRS_A_SECOND * scale)
        for round_ in range(5):
            times = np.rint(START + (round_ + np.arange(step) / step) * 10 * SECOND)
            traffic = workload.traffic(rng, times, times, models, max(countries, 1))

            def ingest(traffic: workload.Traffic = traffic, times: np.ndarray = times) -> None:
                workload.feed(engine, "predictions", traffic.predictions, times)
                workload.feed(engine, "labels", traffic.labels, times)
                engine.advance(times[-1])
                engine.checkpoint()

            ingesting += cpu_seconds(ingest)
            refreshes.append(cpu_seconds(lambda: render(engine.report().samples())))
        figures = (
            f"{megabytes():,.0f}",
            f"{np.median(refreshes):.2f}",
            f"{first:.2f}",
            f"{10 * step / ingesting:,.0f}",
        )
        return f"{len(engine.panes.index.latest):,}", *figures


def run(scale: float) -> None:
    print_table(
        ["Series", "Peak resident MB", "Refresh and render, CPU-s", "The first after a start", "Records a CPU-second"],
        (in_new_process(_measure, *shape, scale) for shape in ((1, 0), (10, 99))),
    )
