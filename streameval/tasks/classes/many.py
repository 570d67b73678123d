"""What the tasks with many classes share: reading their scores, and figures for each class and their means."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.errors import Rejection
from streameval.core.metrics import Metric, Sample
from streameval.core.values import kind_of, number_array
from streameval.stats.confusion import Confusion
from streameval.stats.counts import Counts
from streameval.stats.histogram import Buckets
from streameval.stats.ranking import Bounded, Ranking
from streameval.stats.rows import Rows
from streameval.stats.summary import CountsTable, HistogramsTable, SeriesSummary, Tables
from streameval.tasks import scoring
from streameval.tasks.classes.codes import CLASS_BITS, Classes

SCORE = np.dtype([("code", "<i2"), ("score", "<f8")])
MAX_CLASSES_IN_GAUGES = 20
MAX_CLASSES_IN_FULL_MATRIX = 2048
BACKGROUND = (1 << CLASS_BITS) - 1
"""The code of no class, in a confusion matrix of boxes."""

CLASS_SCORES = HistogramsTable("class_scores", 2)
RANKED = CountsTable("ranked")
"""The labels of each class among the pairs with scores, and under `SCORED_ROWS` the number of those pairs."""
SCORED_ROWS = 1 << CLASS_BITS


def check_classes(classes: list[str], max_classes: int) -> None:
    if len(set(classes)) < len(classes):
        raise ValueError("`classes` names one class twice")
    if len(classes) > max_classes:
        raise ValueError(f"`classes` has more than max_classes ({max_classes}); raise that limit")


class ScoreReader:
    """`scores`, as a mapping or as a list in the order of `classes`, to a packed array of SCORE."""

    def __init__(self, config: scoring.ScoredConfig, listed: list[str], classes: Classes) -> None:
        self._config = config
        self._classes = classes
        self._listed_codes = classes.declare(listed, config)
        self._last_names: list[Any] = []
        self._last_codes: list[int] = []

    def read(self, value: Any) -> Array:
        if isinstance(value, list):
            if value and len(value) != len(self._listed_codes):
                raise Rejection(f"is a list of {len(value)}, but `classes` names {len(self._listed_codes)}", "scores")
        elif not isinstance(value, dict):
            raise Rejection(f"should map classes to scores, or be a list, but is {kind_of(value)}", "scores")
        packed = np.empty(len(value), SCORE)
        if not value:
            return packed
        packed["score"] = scores = number_array(value if isinstance(value, list) else list(value.values()), "scores")
        self._config.check_scale(scores.min(), scores.max(), "scores")
        packed["code"] = codes = self._listed_codes if isinstance(value, list) else self._codes(list(value))
        if codes.count(0) > 1:  # classes past the limit are one class, with the highest of their scores
            shared = np.flatnonzero(packed["code"] == 0)
            packed = np.delete(packed, np.delete(shared, scores[shared].argmax()))
        return packed

    def _codes(self, names: list[Any]) -> list[int]:
        if names != self._last_names or 0 in self._last_codes:
            self._last_codes = [self._classes.code(text, "scores", self._config) for text in names]
            self._last_names = names
        return self._last_codes


class Tally(NamedTuple):
    """True positives, false positives and false negatives, indexed by class code."""

    tp: Array
    fp: Array
    fn: Array

    def by_class(self) -> dict[int, Confusion]:
        """The classes seen in the window's labels or predictions."""
        seen = np.flatnonzero(self.tp + self.fp + self.fn)
        counts = zip(seen.tolist(), *(column[seen].tolist() for column in self), strict=True)
        return {code: Confusion(0, fp, fn, tp) for code, tp, fp, fn in counts}

    def pooled(self) -> Confusion:
        return Confusion(0, int(self.fp.sum()), int(self.fn.sum()), int(self.tp.sum()))


def report_each_class(tally: Tally, names: list[str]) -> Iterator[Sample]:
    for code, confusion in tally.by_class().items():
        label = {"class": names[code]}
        yield m.CLASS_PRECISION(confusion.precision, **label)
        yield m.CLASS_RECALL(confusion.recall, **label)
        yield m.CLASS_F1(confusion.fbeta(), **label)
        yield m.CLASS_SUPPORT(confusion.tp + confusion.fn, **label)


def report_averages(tally: Tally, betas: list[float]) -> Iterator[Sample]:
    confusions, pooled = list(tally.by_class().values()), tally.pooled()
    if not confusions:
        return
    supports = [confusion.tp + confusion.fn for confusion in confusions]

    def means(metric: Metric, figures: list[float | None], **labels: str) -> Iterator[Sample]:
        *by_class, micro = figures
        values = np.array([figure or 0.0 for figure in by_class])
        yield metric(float(values.mean()), **labels, average="macro")
        yield metric(micro, **labels, average="micro")
        yield metric(float(values @ supports / sum(supports)) if any(supports) else None, **labels, average="weighted")

    confusions.append(pooled)
    yield from means(m.PRECISION, [confusion.precision for confusion in confusions])
    yield from means(m.RECALL, [confusion.recall for confusion in confusions])
    yield from means(m.F1, [confusion.fbeta() for confusion in confusions])
    for beta in dict.fromkeys(betas):
        yield from means(m.FBETA, [confusion.fbeta(beta) for confusion in confusions], beta=f"{beta:.15g}")


def ranking_tables(
    rows: Rows,
    scores: Array,
    owners: Array,
    hits: Array,
    positives: tuple[Array, Array],
    capacity: int,
    probability: bool,
) -> Tables:
    """One class against the rest, for the whole model. `positives` are each true label's class code and row."""
    rows, (codes, labelled_rows) = rows.whole, positives
    counts = np.stack((~hits, hits)).astype(np.int8)
    by_score = rows.take(owners).histograms(scores["code"], scores["score"], counts, (capacity, 0), probability)
    totals = Counts.merge([rows.count(SCORED_ROWS), rows.take(labelled_rows).count(codes)])
    return {CLASS_SCORES: by_score, RANKED: totals}


class Rankings:
    """A record that gives a class no score ranks last for that class."""

    def __init__(self, summary: SeriesSummary) -> None:
        self._histograms = summary.histograms(CLASS_SCORES)
        totals = summary.counts(RANKED)
        self._positives = dict(zip(totals.keys.tolist(), totals.counts[0].tolist(), strict=True))
        self._rows = self._positives.pop(SCORED_ROWS, 0)
        self.codes = sorted({*self._histograms.groups.tolist(), *self._positives})

    def of_class(self, code: int) -> Ranking:
        return self._completed(self._histograms.buckets(code), self._positives.get(code, 0), self._rows)

    def pooled(self) -> Ranking:
        return self._completed(self._histograms.pooled(), sum(self._positives.values()), self._rows * len(self.codes))

    def report(self, names: list[str]) -> Iterator[Sample]:
        by_class = {code: self.of_class(code) for code in self.codes}
        pooled = self.pooled()
        for metric, of_class in ((m.ROC_AUC, m.CLASS_ROC_AUC), (m.AVERAGE_PRECISION, m.CLASS_AVERAGE_PRECISION)):
            figures: dict[int, Bounded] = {c: f for c, r in by_class.items() if (f := getattr(r, metric.name))}
            for code, figure in figures.items():
                yield from scoring.report_bounded(of_class, figure, **{"class": names[code]})
            if figures:
                for average, weights in (("macro", None), ("weighted", [self._positives[code] for code in figures])):
                    mean = Bounded(*np.average(list(figures.values()), axis=0, weights=weights).tolist())
                    yield from scoring.report_bounded(metric, mean, average=average)
            yield from scoring.report_bounded(metric, getattr(pooled, metric.name), average="micro")
        yield from scoring.report_curves(pooled)

    def details(self, names: list[str]) -> dict[str, Any]:
        by_class = {names[code]: self.of_class(code).curves() for code in self.codes}
        return {"curves": self.pooled().curves(), "class_curves": by_class}

    @staticmethod
    def _completed(buckets: Buckets, positives: int, decisions: int) -> Ranking:
        scored_negatives, scored_positives = buckets.counts.sum(axis=1).tolist()
        return Ranking(buckets, (decisions - positives - scored_negatives, positives - scored_positives))


def matrix_keys(actual: Array, predicted: Array) -> Array:
    keys: Array = actual.astype(np.int64) << CLASS_BITS | predicted
    return keys


def matrix_cells(table: Counts) -> tuple[Array, Array, Array]:
    """The actual class, the predicted class and the count of each cell that is not empty."""
    return table.keys >> CLASS_BITS, table.keys & BACKGROUND, table.counts[0].astype(np.int64)


def matrix_details(table: Counts, names: list[str]) -> dict[str, Any]:
    """Rows are actual and columns predicted, by class name, with any background last.

    A full matrix grows with the square of the classes, so a large one lists its occupied cells instead.
    """
    actual, predicted, counts = matrix_cells(table)
    codes = sorted({*actual.tolist(), *predicted.tolist()} - {BACKGROUND}, key=names.__getitem__)
    labels = [names[code] for code in codes]
    if BACKGROUND in actual or BACKGROUND in predicted:
        codes, labels = [*codes, BACKGROUND], [*labels, "__background__"]
    place = np.zeros(BACKGROUND + 1, np.int64)
    place[codes] = np.arange(len(codes))
    if len(codes) > MAX_CLASSES_IN_FULL_MATRIX:
        return {"classes": labels, "cells": np.column_stack((place[actual], place[predicted], counts)).tolist()}
    matrix = np.zeros((len(codes), len(codes)), np.int64)
    np.add.at(matrix, (place[actual], place[predicted]), counts)
    return {"classes": labels, "counts": matrix.tolist()}


def report_matrix(table: Counts, names: list[str]) -> Iterator[Sample]:
    if len(np.setdiff1d(np.concatenate(matrix_cells(table)[:2]), BACKGROUND)) <= MAX_CLASSES_IN_GAUGES:
        matrix = matrix_details(table, names)
        for actual, row in zip(matrix["classes"], matrix["counts"], strict=True):
            for predicted, count in zip(matrix["classes"], row, strict=True):
                yield m.CONFUSION(count, actual=actual, predicted=predicted)


def named_counts(table: Counts, names: list[str]) -> dict[str, int]:
    return {names[code]: count for code, count in zip(table.keys.tolist(), table.counts[0].tolist(), strict=True)}
