"""How often the corrected figure's interval holds the truth, and how wide it is, with a biased grader."""

import math

import numpy as np
from ppi_py import classical_mean_ci, ppi_mean_ci

from benchmarks.measure import print_table
from harness.grading import SOURCES, graded, merits
from streameval import Monitor

_TRIALS, _ANSWERS, _TRUTH = 400, 5000, 0.86


def _intervals(checks: int, seed: int) -> list[tuple[float, float]]:
    rows = graded("binary", _ANSWERS, np.random.default_rng(seed)).rename_axis("id")
    monitor = Monitor("binary", labels=SOURCES)
    monitor.add_predictions(rows[["prediction"]])
    monitor.add_labels(rows.proxy.to_frame("label"), "grader")
    monitor.add_labels(rows.true[:checks].to_frame("label"), "checks")
    figures = monitor.table().to_pandas().set_index("name").value
    true, by_proxy = merits("binary", rows, "true")[:checks], merits("binary", rows, "proxy")
    theirs = ppi_mean_ci(true, by_proxy[:checks], by_proxy[checks:], alpha=0.05)
    ours = figures.corrected_accuracy_lower, figures.corrected_accuracy_upper
    return [ours, tuple(np.ravel(theirs)), classical_mean_ci(true, alpha=0.05)]


def _row(checks: int, trials: int) -> list[object]:
    lower, upper = np.array([_intervals(checks, seed) for seed in range(trials)]).transpose(2, 1, 0)
    held, widths = ((lower <= _TRUTH) & (upper >= _TRUTH)).mean(axis=1), (upper - lower).mean(axis=1)
    return [checks, *(f"{share:.1%}, {width:.3f}" for share, width in zip(held, widths, strict=True))]


def run(scale: float) -> None:
    rows = (_row(checks, math.ceil(_TRIALS * scale)) for checks in (50, 200, 1000))
    print_table(["Checks", "streameval", "ppi-python", "The checks alone"], rows)
