"""How often the drop alerts page a healthy model, and how soon they page a broken one.

Simulated pairs go through the real panes and report, with the default windows, once a simulated minute. The rule is
that of deploy/prometheus/alerts.yml: any drop above the least drop for two minutes, firing on for fifteen.
"""

from collections.abc import Iterator
from functools import cache
from statistics import NormalDist, median

import numpy as np

from benchmarks import workload
from benchmarks.measure import print_table
from streameval.core.metrics import DROPS
from streameval.core.times import MINUTE
from streameval.engine.engine import Engine
from streameval.store.store import MemoryStore

DAY = 1440
_HELD_MINUTES, _KEPT_MINUTES = 2, 15
_TRIALS_A_BASELINE = 10
_RECALL, _NEGATIVES_PER_FLAGGED = 0.8, 2


def _engine(store: MemoryStore | None = None) -> Engine:
    return workload.engine(store, slices=[], metrics=[metric.name for metric in DROPS.values()])


def _add_minute(engine: Engine, rng: np.random.Generator, minute: int, flagged: float, precision: float) -> None:
    """Recall stays as it is, and a lower precision comes from more false alarms among as many flagged records."""
    positives = rng.poisson(flagged * precision / _RECALL)
    labels = np.repeat(np.array([1, 0], np.int8), (positives, rng.poisson(flagged * _NEGATIVES_PER_FLAGGED)))
    centres = (NormalDist().inv_cdf((1 - precision) / _NEGATIVES_PER_FLAGGED), NormalDist().inv_cdf(_RECALL))
    scores = np.floor(100 / (1 + np.exp(-rng.normal(np.array(centres)[labels])))) / 100
    now = workload.START + (minute + 1) * MINUTE
    if len(labels):
        workload.count_pairs(engine, np.full(len(labels), now - MINUTE / 2), scores, labels)
    engine.advance(now)


def _pages(
    engine: Engine, rng: np.random.Generator, minutes: int, flagged: float, precision: float
) -> Iterator[tuple[int, str]]:
    """The minute and the metric of each page, from the second day on."""
    true_for, fired_at = dict.fromkeys(DROPS, 0), dict.fromkeys(DROPS, -np.inf)
    for minute in range(1, minutes + 1):
        _add_minute(engine, rng, DAY + minute - 1, flagged, precision)
        samples = [sample for window in engine.report(may_be_stale=["24h"]).windows for sample in window.samples]
        dropped = {sample.metric for sample in samples if (sample.value or 0) > engine.config.alerts.least_drop}
        for name, metric in DROPS.items():
            true_for[name] = true_for[name] + 1 if metric in dropped else 0
            if true_for[name] > _HELD_MINUTES:
                if minute > fired_at[name] + _KEPT_MINUTES:
                    yield minute, name
                fired_at[name] = minute


@cache
def _after_a_healthy_day(flagged: float, seed: int) -> MemoryStore:
    store, rng = MemoryStore(), np.random.default_rng(seed)
    engine = _engine(store)
    for minute in range(DAY):
        _add_minute(engine, rng, minute, flagged, 0.8)
    engine.checkpoint()
    return store


def _minutes_to_page(flagged: float, seed: int) -> float:
    pages = _pages(
        _engine(_after_a_healthy_day(flagged, seed // _TRIALS_A_BASELINE)),
        np.random.default_rng((seed, 1)),
        120,
        flagged,
        0.7,
    )
    return next((minute for minute, name in pages if name == "precision"), np.inf)


def run(scale: float) -> None:
    trials, minutes = max(round(200 * scale), 1), max(round(30 * DAY * scale), 10)
    print_table(
        ["Flagged a minute", f"Median minutes to page a fall from 0.8 to 0.7 ({trials} trials)"],
        ((rate, median(_minutes_to_page(rate, seed) for seed in range(trials))) for rate in (60, 600)),
    )

    def false_pages(rate: float) -> int:
        return len(list(_pages(_engine(_after_a_healthy_day(rate, 0)), np.random.default_rng(1), minutes, rate, 0.8)))

    print_table(
        ["Flagged a minute", f"False pages in {minutes / DAY:.3g} days, of all four drop alerts"],
        ((rate, false_pages(rate)) for rate in (0.5, 6, 60, 600)),
    )
