"""A fraud model whose labels come late, or for only some records, and how well its figures are projected."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streameval.config.monitor import parse_monitor
from streameval.core.batches import Labels, Predictions
from streameval.core.columns import Column
from streameval.core.messages import Delivery
from streameval.core.times import DAY, HOUR
from streameval.engine.engine import Engine, Setup
from streameval.store.store import Store

START = 20_000 * DAY
WAIT, WINDOW = 30, 7
FIGURES = ("precision", "recall", "positive_rate")


class Regime(NamedTuple):
    chargeback_days: tuple[float, float] | None = None
    """The median delay of a positive label, for the unflagged and for the flagged. No negative one is sent."""
    reviewed: tuple[float, float] = (0, 0)
    review_hours: tuple[float, float] = (6, 6)
    """The median delay of a negative verdict, and of a positive one."""
    overlooked: float = 0
    """The share of the positives that a review calls negative."""
    worse_for_days: float = 0
    has_default: bool = True


REGIMES = {
    "maturing": Regime((4, 4)),
    "delays by side": Regime((8, 1.5)),
    "review": Regime(reviewed=(0.05, 0.9), has_default=False),
    "review, slow to confirm": Regime(reviewed=(0.05, 0.9), review_hours=(3, 36), has_default=False),
    "review, with a default": Regime(reviewed=(0.05, 0.9)),
    "both": Regime((4, 4), (0.05, 0.9), overlooked=0.2),
    "maturing, worse for 1 day": Regime((4, 4), worse_for_days=1),
    "maturing, worse for 3 days": Regime((4, 4), worse_for_days=3),
    "both, worse for 2 days": Regime((4, 4), (0.05, 0.9), overlooked=0.2, worse_for_days=2),
    "review, worse for 1 day": Regime(reviewed=(0.05, 0.9), worse_for_days=1, has_default=False),
}


class Traffic(NamedTuple):
    now: float
    made: np.ndarray
    flagged: np.ndarray
    final: np.ndarray
    """Each prediction's label once all are in."""
    label_of: np.ndarray
    label_time: np.ndarray
    label: np.ndarray


def traffic(regime: Regime, days: float, per_day: int, seed: int) -> Traffic:
    """One in twenty is positive. Precision is 0.6 and recall 0.75, and they fall to 0.33 and 0.4."""
    rng, size, now = np.random.default_rng(seed), int(days * per_day), START + days * DAY
    made = np.sort(np.rint(rng.uniform(START, now, size)))
    truth, is_worse = rng.random(size) < 0.05, made > now - regime.worse_for_days * DAY
    flagged = rng.random(size) < np.where(truth, np.where(is_worse, 0.4, 0.75), np.where(is_worse, 0.043, 0.0263))
    reviewed = np.flatnonzero(rng.random(size) < np.take(regime.reviewed, flagged))
    verdicts = (truth & (rng.random(size) >= regime.overlooked))[reviewed]
    charged = np.flatnonzero(truth & bool(regime.chargeback_days))
    medians = (np.take(regime.review_hours, verdicts) * HOUR, np.take(regime.chargeback_days or (0, 0), flagged) * DAY)
    delays = np.append(medians[0], medians[1][charged]) * rng.lognormal(0, 0.8, len(reviewed) + len(charged))
    label_of, label = np.append(reviewed, charged), np.append(verdicts, truth[charged])
    order = np.argsort(delays)
    order = order[delays[order] <= WAIT * DAY]
    final = truth
    if regime.has_default:
        final = np.zeros(size, bool)
        final[label_of[order]] = label[order]
    return Traffic(now, made, flagged, final, label_of[order], np.rint(made[label_of] + delays)[order], label[order])


def final_figures(sent: Traffic, days: float = WINDOW) -> dict[str, float]:
    is_in_window = sent.made >= (sent.now - days * DAY) // HOUR * HOUR
    flagged, final = sent.flagged[is_in_window], sent.final[is_in_window]
    return {"precision": final[flagged].mean(), "recall": flagged[final].mean(), "positive_rate": final.mean()}


def projected(regime: Regime, sent: Traffic) -> dict[str, float]:
    """The gauges of a monitor that has read all that has come by now."""
    keys = {"name": "m", "task": "binary", "windows": [f"{WINDOW}d"], "label_wait": f"{WAIT}d"}
    config = parse_monitor(keys | ({"default_label": 0} if regime.has_default else {}))
    engine = Engine(config, Store(), Setup(finest_step=HOUR))
    engine.slide_windows(sent.now)

    def payloads(both: list[bytes], which: np.ndarray) -> Column:
        return pa.array(both, pa.binary()).take(which.astype(np.int8))

    ids, come = pa.array(np.arange(len(sent.made))).cast(pa.string()), sent.label_time <= sent.now
    scores = payloads([engine.task.read_prediction(score, None) for score in (0.1, 0.9)], sent.flagged)
    labels, times = payloads([engine.task.read_label(one) for one in (0, 1)], sent.label[come]), sent.label_time[come]
    batches = [
        ("predictions", Predictions(ids, sent.made, sent.made, scores, pa.repeat("default", len(ids)), {})),
        ("labels", Labels(ids.take(sent.label_of[come]), times, times, labels)),
    ]
    engine.ingest(Delivery(batches, sent.now))
    return {sample.metric.name: sample.value or 0 for sample in engine.report().windows[0].samples}


def trials(regime: Regime, days: float, per_day: int, seeds: range) -> dict[str, np.ndarray]:
    """For each figure, a row for each trial that gave it: whether the interval held, and its width."""
    rows: dict[str, list[tuple[bool, float]]] = {name: [] for name in FIGURES}
    for seed in seeds:
        sent = traffic(regime, days, per_day, seed)
        gauges = projected(regime, sent)
        for name, final in final_figures(sent).items():
            if f"projected_{name}" in gauges:
                lower, upper = (gauges[f"projected_{name}_{end}"] for end in ("lower", "upper"))
                rows[name].append((lower - 1e-12 <= final <= upper + 1e-12, upper - lower))
    return {name: np.array(own, float).reshape(-1, 2) for name, own in rows.items()}
