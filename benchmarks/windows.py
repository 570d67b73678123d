"""Windows and histograms alone."""

import numpy as np

from benchmarks import workload
from benchmarks.measure import cpu_seconds, paired, print_table, ratio_row, rounds
from benchmarks.peers.river_script import WINDOW, RollingMetrics
from benchmarks.workload import BATCH, START
from streameval.core.times import DAY, MINUTE, SECOND


def _ours(pairs: int, window: str, history: float = 0) -> float:
    """Pairs a CPU-second at 100,000 a second, with a report for each second of them, into an already full window."""
    rng, engine = np.random.default_rng(0), workload.engine(slices=[], windows=[window])
    for end in np.linspace(START - history, START, 62 if history else 0):
        workload.count_pairs(engine, np.full(BATCH, round(end)), *workload.scored(rng, BATCH))
    engine.advance(START)
    engine.report()
    times, (scores, labels) = START + np.arange(pairs) * SECOND / 100_000, workload.scored(rng, pairs)

    def work() -> None:
        for at in range(0, pairs, BATCH):
            workload.count_pairs(engine, times[at : at + BATCH], scores[at : at + BATCH], labels[at : at + BATCH])
            engine.advance(times[at])
            if (at + BATCH) % WINDOW == 0:
                engine.report()
        engine.report()

    return pairs / cpu_seconds(work)


def _river(pairs: int) -> float:
    rolling = RollingMetrics()
    scores, labels = workload.scored(np.random.default_rng(0), pairs)
    rows = list(zip(labels.astype(bool).tolist(), scores.tolist(), strict=True))

    def work() -> None:
        for start in range(0, pairs, WINDOW):
            for label, score in rows[start : start + WINDOW]:
                rolling.update(label, score)
            str(rolling)

    return pairs / cpu_seconds(work)


def run(scale: float) -> None:
    pairs, times = max(int(3_000_000 * scale), BATCH), rounds(scale)
    against_river = paired(lambda: _ours(pairs, "5m", 5 * MINUTE), lambda: _river(pairs // 3), times)
    long_window = paired(lambda: _ours(pairs, "24h", DAY), lambda: _ours(pairs, "5m", 5 * MINUTE), times)
    print_table(
        ["Pairs a CPU-second", "streameval", "Beside", "Ratio"],
        [
            ratio_row("A full 5m window, beside river", against_river),
            ratio_row("A full 24h window, beside 5m", long_window),
        ],
    )
