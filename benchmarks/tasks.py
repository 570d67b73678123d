"""The memory of many classes."""

import tempfile

import numpy as np
import pyarrow as pa

from benchmarks import workload
from benchmarks.measure import in_new_process, megabytes
from benchmarks.series import fill_windows
from benchmarks.workload import START
from streameval.export.prometheus import render
from streameval.tasks import make_task


def _many_classes(per_step: int) -> float:
    rng, classes = np.random.default_rng(0), 200
    with tempfile.TemporaryDirectory() as folder:
        engine = workload.engine(
            workload.disk_store(folder), task="multiclass", classes=list(range(classes)), slices=[]
        )
        labels, task = rng.integers(classes, size=per_step), make_task(engine.config)
        weights = np.exp(rng.normal(6 * np.eye(classes)[labels], 2))
        predictions = pa.array([task.read_prediction((row / row.sum()).tolist(), None) for row in weights])
        truths = pa.array([task.read_label(label) for label in labels.tolist()])
        fill_windows(engine, workload.pairs_of(np.full(per_step, START), predictions, truths), START)
        render(engine.report().samples())
    return megabytes()


def run(scale: float) -> None:
    peak = in_new_process(_many_classes, max(int(4000 * scale), 50))
    print(f"200 classes with three full windows peak at {peak:,.0f} MB resident.")
