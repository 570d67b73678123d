"""Streams that are unlike a busy binary one with prompt labels, each with a fault or a harmless change put in."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from harness.habits import DAY, HOUR, START
from streameval.config.monitor import parse_monitor
from streameval.core.arrays import Array
from streameval.core.config import STREAMS
from streameval.core.findings import Kind
from streameval.core.snapshot import Backtest
from streameval.core.times import SECOND, Micros
from streameval.offline.backtest import backtest

CLASSES = ["ant", "bee", "fly", "gnat", "moth", "wasp"]
_CLASS_SHARES = np.array([30, 25, 20, 12, 8, 5]) / 100
_BOXES_AN_IMAGE = 3
_HOURS_BEHIND_UTC = 10
"""Honolulu's, which has no summer time."""


class Draw(NamedTuple):
    """One entry for each prediction."""

    rng: np.random.Generator
    time: Array
    """In seconds from `START`."""
    is_changed: Array
    skill: Array
    """About 1. A healthy model's wanders from day to day."""


class Columns(NamedTuple):
    predictions: dict[str, Any]
    labels: dict[str, Any]
    delay: Array | float = 40.0
    """Of each label, in seconds. An infinite one never comes."""


@dataclass(frozen=True)
class Regime:
    make: Callable[[Draw], Columns]
    a_day: float
    wanted: Kind | None
    """None if the change is harmless."""
    change_day: float = 15.4
    days: int = 19
    mend_day: float = np.inf
    growth: float = 1
    """Of the volume, at the change."""
    keys: dict[str, Any] = field(default_factory=dict)

    def tables(self, seed: int) -> tuple[pa.Table, pa.Table]:
        """The predictions, and the labels that have come by the end."""
        draw = self._draw(np.random.default_rng(seed))
        columns, ids = self.make(draw), np.arange(len(draw.time))
        label_time = draw.time + columns.delay
        predictions = pa.table({"id": ids, "timestamp": START + draw.time} | columns.predictions)
        labels = pa.table({"id": ids, "timestamp": START + label_time} | columns.labels)
        return predictions, labels.filter(label_time < self.days * DAY).sort_by("timestamp")

    def backtest(self, seed: int) -> Backtest:
        config = parse_monitor({"name": "regime", "task": "binary", "windows": ["1h"]} | self.keys)
        with tempfile.TemporaryDirectory() as folder:
            paths = {stream: [Path(folder, f"{stream}.parquet")] for stream in STREAMS}
            for (path,), table in zip(paths.values(), self.tables(seed), strict=True):
                pyarrow.parquet.write_table(table, path)
            return backtest(config, paths, time_of(self.days) + 60 * SECOND, None)

    def _draw(self, rng: np.random.Generator) -> Draw:
        hours = np.arange(self.days * 24)
        rates = self.a_day / 24 * (1 + 0.4 * np.sin(2 * np.pi * (hours - 8) / 24))
        counts = rng.poisson(rates * np.where(hours >= self.change_day * 24, self.growth, 1))
        time = np.sort((np.repeat(hours, counts) + rng.random(counts.sum())) * HOUR)
        skill = np.interp(time / DAY, np.arange(self.days + 1), rng.normal(1, 0.015, self.days + 1))
        return Draw(rng, time, (time >= self.change_day * DAY) & (time < self.mend_day * DAY), skill)


def time_of(day: float) -> Micros:
    return (START + day * DAY) * SECOND


def binary(draw: Draw, rate: Array | float = 0.3, changed_gap: float = 0.8, gap: float = 1.7) -> Columns:
    """The classes' evidence lies `gap` standard deviations apart, for which the scores are calibrated."""
    label = draw.rng.random(len(draw.time)) < rate
    evidence = draw.rng.normal(label * draw.skill * np.where(draw.is_changed, changed_gap, gap))
    odds = rate / (1 - rate) * np.exp(gap * evidence - gap**2 / 2)
    return Columns({"score": odds / (1 + odds)}, {"label": label})


def healthy(draw: Draw, rate: Array | float = 0.3) -> Columns:
    return binary(draw, rate, changed_gap=1.7)


def maturing(draw: Draw, mean_days: float = 4, flagged_sooner: float = 1) -> Columns:
    """Only positives get a label."""
    columns = binary(draw, rate=0.08, gap=2.2, changed_gap=1.1)
    delay = draw.rng.gamma(1.5, mean_days * DAY / 1.5, len(draw.time))
    delay /= np.where(columns.predictions["score"] >= 0.5, flagged_sooner, 1)
    return columns._replace(delay=np.where(columns.labels["label"], delay, np.inf))


def crowded(draw: Draw) -> Columns:
    columns = binary(draw)
    return columns._replace(predictions={"score": 0.41 + 0.02 * columns.predictions["score"]})


def overconfident(draw: Draw) -> Columns:
    """The order of the scores, and their side of the threshold, stay as they were."""
    columns = healthy(draw)
    score, power = columns.predictions["score"], np.where(draw.is_changed, 2.5, 1)
    return columns._replace(predictions={"score": score**power / (score**power + (1 - score) ** power)})


def biased(draw: Draw) -> Columns:
    """By 0.3 standard deviations of the error, which adds only 4% to its size."""
    truth = draw.rng.gamma(9, 10, len(draw.time))
    return Columns({"value": truth + draw.rng.normal(2.4 * draw.is_changed, 8 / draw.skill)}, {"label": truth})


def collapsing(draw: Draw) -> Columns:
    """The rarest class is taken for the commonest."""
    truth, guess = draw.rng.choice(len(CLASSES), (2, len(draw.time)), p=_CLASS_SHARES)
    said = np.where(draw.rng.random(len(truth)) < 0.8 * draw.skill, truth, guess)
    said[draw.is_changed & (said == len(CLASSES) - 1)] = 0
    return Columns({"prediction": np.take(CLASSES, said)}, {"label": np.take(CLASSES, truth)})


def boxes(draw: Draw, changed_jitter: float = 2.5, vanishing: str = "") -> Columns:
    """Objects are 80 pixels wide, and do not overlap. Jitter is in pixels."""
    rng, shape = draw.rng, (len(draw.time), _BOXES_AN_IMAGE)
    names = rng.choice(CLASSES, shape, p=_CLASS_SHARES)
    true = np.full((*shape, 4), 80.0)
    true[..., 0] = 100 + 200 * np.arange(_BOXES_AN_IMAGE)
    jitter = np.where(draw.is_changed, changed_jitter, 2.5) / draw.skill
    is_astray = rng.random(shape) < 0.08
    found = true + rng.normal(0, jitter[:, None, None], true.shape)
    found[is_astray, 1] += 300
    scores = rng.beta(np.where(is_astray, 3, 7), 2)
    is_found = (rng.random(shape) < 0.93) & ~(draw.is_changed[:, None] & (names == vanishing))
    detections = _lists(is_found, {"class": names, "score": scores, "bbox": found})
    return Columns(
        {"detections": detections}, {"objects": _lists(np.ones(shape, bool), {"class": names, "bbox": true})}
    )


def holiday(draw: Draw) -> Columns:
    """Days off in Honolulu are harder. The day of the change is one."""
    day = (draw.time - _HOURS_BEHIND_UTC * HOUR) // DAY
    return binary(draw._replace(is_changed=(day % 7 >= 5) | (day == day[draw.is_changed][0])), changed_gap=1.1)


def nightly_job(draw: Draw) -> Columns:
    """It labels most of the missed positives, at 03:00 and after the change at 04:30."""
    columns = healthy(draw)
    is_missed = columns.labels["label"] & (columns.predictions["score"] < 0.5)
    run = np.ceil((draw.time - 3 * HOUR) / DAY) * DAY + 3 * HOUR
    run += 1.5 * HOUR * (run >= draw.time[draw.is_changed].min(initial=np.inf))
    is_left = is_missed & (draw.rng.random(len(run)) < 0.7)
    return columns._replace(delay=np.where(is_left, run - draw.time + draw.rng.uniform(0, 600, len(run)), 40))


def _lists(is_kept: Array, fields: dict[str, Array]) -> pa.Array:
    items = pa.StructArray.from_arrays([pa.array(one[is_kept].tolist()) for one in fields.values()], list(fields))
    return pa.ListArray.from_arrays(np.append(0, is_kept.sum(axis=1).cumsum()), items)


_CHARGEBACKS = {"default_label": 0, "label_wait": "16d"}
_DETECTION = {"task": "detection", "box_format": "xywh"}
_HONOLULU = {"calendar": {"timezone": "Pacific/Honolulu", "holidays": ["2026-03-18"]}}

REGIMES = {
    "few pairs": Regime(binary, 150, "drop", 22.4, 32),
    "rare positives": Regime(partial(binary, rate=0.004, gap=2.4, changed_gap=1.2), 5000, "drop", 22.4, 34),
    "maturing labels": Regime(maturing, 4000, "drop", 24.4, 33, keys=_CHARGEBACKS),
    "flagged sooner": Regime(partial(maturing, flagged_sooner=8), 4000, "drop", 24.4, 33, keys=_CHARGEBACKS),
    "crowded scores": Regime(crowded, 12_000, "drop"),
    "overconfidence": Regime(overconfident, 12_000, "miscalibrated"),
    "bias": Regime(biased, 12_000, "miscalibrated", keys={"task": "regression"}),
    "a class collapses": Regime(collapsing, 6000, "class_drop", keys={"task": "multiclass"}),
    "a class of boxes vanishes": Regime(partial(boxes, vanishing="wasp"), 2000, "class_drop", keys=_DETECTION),
    "sloppy boxes": Regime(partial(boxes, changed_jitter=6), 2000, "drop", keys=_DETECTION),
    "a holiday": Regime(holiday, 12_000, None, 16.5, keys=_HONOLULU),
    "a job moves": Regime(nightly_job, 12_000, None),
    "tenfold growth": Regime(healthy, 4000, None, growth=10),
}
