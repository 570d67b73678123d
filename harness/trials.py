"""Handing simulated traffic straight to the judge, as tallies. A test shows that `backtest` finds the same."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from harness.habits import DAY, REGIONS, START, Traffic
from streameval.config.monitor import parse_monitor
from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig
from streameval.core.findings import Finding
from streameval.core.times import SECOND, TICK, Micros
from streameval.judge.judge import Judge, Judged
from streameval.judge.tallying import Tally, tallies_summary
from streameval.stats import tally
from streameval.stats.calibration import bin_of
from streameval.stats.summary import CALIBRATION, SeriesName
from streameval.store import formats
from streameval.store.store import Store
from streameval.tasks import make_task
from streameval.tasks.binary import SIDES
from streameval.timeline.tiers import HISTORY, Tiers
from streameval.timeline.timeline import Timeline
from streameval.timeline.view import TALLIES, counts_layer

Terms = list[tuple[Array | int, Array | float]]
"""For each row of some traffic, a column of the tally and what it adds there."""


class Bench:
    """A judge, and a timeline that holds nothing but its tallies."""

    def __init__(self, config: MonitorConfig, task: Judged) -> None:
        self.judge = Judge(config, task, None, None, math.inf)
        self.timeline = Timeline(Tiers.of([], HISTORY), Store().folder("timeline"), formats.Timeline())

    def add(self, tallies: Sequence[Tally]) -> None:
        self.timeline.add(TALLIES, self.judge.watch(tallies_summary(tallies)))

    def judge_to(self, time: Micros) -> None:
        settled = time + TICK / 2
        while self.judge.is_due(settled):
            self.timeline.advance(settled, self.judge.unjudged_since)
            self.judge.step_to(settled, self.timeline.view(), counts_layer(0))

    def branch(self) -> "Bench":
        parts = [piece.part for piece in self.timeline.view().layer(TALLIES).pieces(0, math.inf)]
        return copy.deepcopy(self, {id(one): one for one in (*parts, self.timeline._files, self.judge._task)})


class Trial:
    def __init__(self, task: str = "binary", regions: list[str] = REGIONS, **keys: Any) -> None:
        """`regions` names the slices; with none, the monitor has no slices."""
        config = parse_monitor({"name": "trial", "task": task} | keys)
        self._task, self._regions, self._bench = task, regions, Bench(config, make_task(config))
        self.day = 0

    def branch(self, has_slices: bool = True) -> "Trial":
        other = copy.copy(self)
        other._bench = self._bench.branch()
        if not has_slices:
            other._regions, pasts = [], other._bench.judge._pasts
            for name in [name for name in pasts if name.is_slice]:
                del pasts[name]
        return other

    def play(self, traffic: Traffic, stop_day: int) -> list[Finding]:
        """Counts the predictions of the days up to that one with all their labels, and judges those days."""
        while self.day < stop_day:
            day = traffic.between(self.day, self.day + 1)
            for column, times in (("predictions", day.time), ("labels", day.label_time), ("matches", day.label_time)):
                self._bench.judge.count(column, (START + times) * SECOND)
            if len(day.time):
                self._bench.add(list(self._tallies(day, day.time, self._of_predictions(day))))
                self._bench.add(list(self._tallies(day, day.label_time, self._of_pairs(day))))
                of_calibration = self._tallies(day, day.label_time, self._of_calibration(day), CALIBRATION)
                self._bench.add(list(of_calibration))
            self.day += 1
            self._bench.judge_to((START + self.day * DAY) * SECOND)
        return self._bench.judge.findings()

    def _of_predictions(self, day: Traffic) -> Terms:
        is_binary = self._task == "binary"
        values = day.score if is_binary else day.value
        terms: Terms = [(tally.PREDICTIONS, 1.0), (tally.SCORES.start + tally.drift_bins(values, is_binary), 1.0)]
        terms += [(tally.MOMENTS.start + power, values**power) for power in range(3)]
        sides = tally.CLASSES.start + tally.class_bins(list(SIDES))[(day.score >= 0.5).astype(int)]
        return [*terms, (sides, 1.0)] if is_binary else terms

    def _of_pairs(self, day: Traffic) -> Terms:
        if self._task == "regression":
            errors = np.abs(day.value - day.truth)
            return [
                (tally.PAIRS, 1.0),
                (tally.ERRORS, errors),
                (tally.ERROR_SQUARES, errors**2),
                (tally.LABEL_SQUARES, day.truth**2),
            ]
        is_flagged, shares = day.score >= 0.5, tally.SHARES
        is_right = is_flagged == day.label
        return [
            (tally.PAIRS, 1.0),
            (shares["precision"] + is_right, is_flagged),
            (shares["recall"] + is_right, day.label),
            (shares["false_positive_rate"] + is_right, ~day.label),
            (shares["f1"] + is_right, np.where(is_right, day.label, 0.5)),
            (np.where(day.label, tally.POSITIVES.start, tally.NEGATIVES.start) + tally.rank_bins(day.score, True), 1.0),
        ]

    def _of_calibration(self, day: Traffic) -> Terms:
        if self._task == "regression":
            errors = day.value - day.truth
            return [(tally.PAIRS, 1.0), (tally.ERRORS, errors), (tally.ERROR_SQUARES, errors**2)]
        sums = ((tally.BIN_SIZES, 1.0), (tally.BIN_OUTCOMES, day.label), (tally.BIN_SCORES, day.score))
        return [(tally.PAIRS, 1.0), *((columns.start + bin_of(day.score), values) for columns, values in sums)]

    def _tallies(self, day: Traffic, times: Array, terms: Terms, slice_by: str = "") -> Iterator[Tally]:
        """With `slice_by`, they are of that part of each model."""
        names = [] if slice_by else self._regions
        ticks = ((START + times) * SECOND // TICK).astype(int)
        first = int(ticks.min())
        shape = (2, max(len(names), 1), int(np.ptp(ticks)) + 1, tally.WIDTH)
        regions = day.region if names else 0
        cells = ((day.is_new_model * shape[1] + regions) * shape[2] + ticks - first) * tally.WIDTH
        sums = np.zeros(shape)
        for columns, values in terms:
            np.add.at(sums.reshape(-1), cells + columns, np.asarray(values, float))
        for series, rows in self._series(sums, slice_by, names):
            for at in np.flatnonzero(rows[:, tally.PAIRS] + rows[:, tally.PREDICTIONS]).tolist():
                yield series, (first + at) * TICK, (first + at + 1) * TICK, rows[at]

    def _series(self, sums: Array, slice_by: str, names: list[str]) -> Iterator[tuple[SeriesName, Array]]:
        for model, own in zip(("v1", "v2"), sums, strict=True):
            yield SeriesName(model, slice_by), own.sum(axis=0)
            yield from ((SeriesName(model, "region", name), rows) for name, rows in zip(names, own, strict=False))
