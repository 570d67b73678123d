"""`replay` beside a script with river."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import workload
from benchmarks.measure import cpu_seconds_of, paired, print_table, ratio_row, rounds
from streameval.core.times import SECOND


def run(scale: float) -> None:
    pairs = int(500_000 * scale)
    times = workload.START + np.arange(pairs) * 100.0
    traffic = workload.traffic(np.random.default_rng(0), times, times + 3 * SECOND)
    with tempfile.TemporaryDirectory() as folder:
        predictions, labels = Path(folder, "predictions.jsonl"), Path(folder, "labels.jsonl")
        predictions.write_bytes(b"\n".join(traffic.predictions))
        labels.write_bytes(b"\n".join(traffic.labels))
        keys = ["--set=windows=[5m, 1h, 24h]", "--set=slices=country", "--set=label_wait=24h"]
        ours = ["-m", "streameval", "replay", "--task=binary", *keys, "--predictions", predictions, "--labels", labels]
        theirs = [Path(__file__).with_name("peers") / "river_script.py", "files", predictions, labels]
        figures = paired(
            *(lambda one=one: pairs / cpu_seconds_of(sys.executable, *one) for one in (ours, theirs)), rounds(scale)
        )
    print_table(
        ["Pairs a CPU-second", "streameval", "Beside", "Ratio"], [ratio_row("replay, beside the river script", figures)]
    )
