"""What the tasks with many classes share: reading their scores, and figures for each class and their means."""

import math
import struct
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array, owners_of
from streameval.core.errors import Rejection
from streameval.core.metrics import Figures, Metric, Sample
from streameval.core.snapshot import Notice
from streameval.core.values import kind_of, names_meant_by, numbers, tidy
from streameval.core.vectors import as_vector
from streameval.stats.confusion import Confusion, ratio
from streameval.stats.counts import Counts
from streameval.stats.evidence import worth
from streameval.stats.histogram import Buckets
from streameval.stats.intervals import Share
from streameval.stats.limbs import remainder, values_of
from streameval.stats.profile import ByClass
from streameval.stats.ranking import Bounded, Ranking, rank_each
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import PAIRS, SeriesSummary, Summary
from streameval.stats.tables import CountsTable, HistogramsTable, Tables
from streameval.tasks import scoring
from streameval.tasks.base import figures_of_each
from streameval.tasks.class_codes import BACKGROUND, CLASS_BITS, CODE, ONE_CLASS, Classes
from streameval.tasks.layouts import NUMBER, ClassName, ItemList, Items

SCORE = np.dtype([("code", "<i2"), ("score", "<f8")])
_STRAY_SHARE = 0.01
_NEARLY_ALL = 1 - 1e-12  # sums of weights are rounded
_LABELS_A_CLASS = 10
MAX_CLASSES_IN_GAUGES = 20
MAX_CLASSES_IN_FULL_MATRIX = 2048
CLASS_FLOORS = ("class_precision", "class_recall", "class_f1")
FLOORS = (
    *("accuracy", "precision", "recall", "f1", "fbeta", "roc_auc", "average_precision", "break_even"),
    *(*CLASS_FLOORS, "class_roc_auc", "class_average_precision"),
)

CLASS_SCORES = HistogramsTable("class_scores", 2, ONE_CLASS)
RANKED = CountsTable("ranked", words=ONE_CLASS)
"""The labels of each class among the pairs with scores, and under `SCORED_ROWS` the number of those pairs."""
SCORED_ROWS = 1 << CLASS_BITS


def check_classes(classes: list[str], max_classes: int) -> None:
    if len({tidy(names_meant_by(text)[0]) for text in classes}) < len(classes):
        raise ValueError("`classes` names one class twice")
    if len(classes) > max_classes:
        raise ValueError(f"`classes` has more than max_classes ({max_classes}); raise that limit")


def scores_layout(classes: Classes) -> ItemList:
    return ItemList("scores", Items(SCORE, {"label": ClassName(classes), "score": NUMBER}))


def label_items(classes: Classes) -> Items:
    return Items(CODE, {"label": ClassName(classes, of_labels=True)})


class Scores(NamedTuple):
    codes: list[int]
    values: list[float]

    def packed(self) -> bytes:
        """As an array of `SCORE`."""
        items: list[float] = [0] * (2 * len(self.codes))
        items[::2], items[1::2] = self.codes, self.values
        return struct.pack("<" + "hd" * len(self.codes), *items)


class ScoreReader:
    """`scores`, as a mapping, a list of `{label, score}` items, or a list in the order of `classes`."""

    def __init__(self, config: scoring.ScoredConfig, listed: list[str], classes: Classes) -> None:
        self._config = config
        self._classes = classes
        self.listed_codes = classes.declare(listed, config)
        self._last_names: list[Any] = []
        self._last_codes: list[int] = []

    def read(self, value: Any) -> Scores:
        if not isinstance(value, list) and (vector := as_vector(value)) is not None:
            if len(vector) != len(self.listed_codes):
                raise Rejection(f"is a vector of {len(vector)}, but `classes` names {len(self.listed_codes)}", "scores")
            value = list(vector)
        if isinstance(value, dict) and len(value) == 2 and isinstance(value.get("label"), str) and "score" in value:
            value = [value]
        if isinstance(value, list) and value and isinstance(value[0], dict):
            if not all(isinstance(item, dict) and "label" in item and "score" in item for item in value):
                raise Rejection("is a list of objects, so each needs a `label` and a `score`", "scores")
            scores = self._config.read_scores(numbers([item["score"] for item in value], "scores"), "scores")
            return Scores(self._codes([item["label"] for item in value]), scores)
        if isinstance(value, list):
            if value and len(value) != len(self.listed_codes):
                raise Rejection(f"is a list of {len(value)}, but `classes` names {len(self.listed_codes)}", "scores")
        elif not isinstance(value, dict):
            raise Rejection(f"should map classes to scores, or be a list, but is {kind_of(value)}", "scores")
        if not value:
            return Scores([], [])
        scores = self._config.read_scores(
            numbers(value if isinstance(value, list) else [*value.values()], "scores"), "scores"
        )
        return Scores(self.listed_codes if isinstance(value, list) else self._codes(list(value)), scores)

    def flagged(self, label: Any) -> list[int] | None:
        """The classes of a label that is a row of 0 and 1 in the order of `classes`; otherwise None."""
        label = as_vector(label)
        if not (
            label is not None and len(label) == len(self.listed_codes) > 1 and all(flag in (0, 1) for flag in label)
        ):
            return None
        return [code for code, flag in zip(self.listed_codes, label, strict=True) if flag]

    def _codes(self, names: list[Any]) -> list[int]:
        if names != self._last_names or len(self._classes.codes) > self._classes.shown + 1:
            classes = self._classes.read(names, "scores", self._config)
            if len(set(classes)) < len(classes):
                raise Rejection("names one class twice, in two spellings", "scores")
            self._last_names, self._last_codes = names, self._classes.codes_of(classes)
        return self._last_codes


class ClassCounts(NamedTuple):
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
        return Confusion(0, self.fp.sum().item(), self.fn.sum().item(), self.tp.sum().item())


def report_each_class(counted: ClassCounts, names: list[str]) -> Iterator[Sample]:
    for code, confusion in counted.by_class().items():
        label = {"class": names[code]}
        yield m.CLASS_PRECISION(confusion.precision, **label)
        yield m.CLASS_RECALL(confusion.recall, **label)
        yield m.CLASS_F1(confusion.fbeta(), **label)
        yield m.CLASS_SUPPORT(confusion.tp + confusion.fn, **label)


def class_shares(
    summary: SeriesSummary, counts_in: Callable[[SeriesSummary], ClassCounts], names: list[str], together: float = 1
) -> ByClass:
    """Each class's precision, recall and F1. `together` outcomes count as one, since they come of one pair."""
    squared, largest, pairs = counts_in(summary.squared).by_class(), summary.largest_weight, summary.total(PAIRS)
    return {
        names[code]: {
            f"class_{name}": share._replace(trials=share.trials / together)
            for name, share in scoring.shares_of_decisions(own, squared.get(code, own), largest, pairs).items()
        }
        for code, own in counts_in(summary).by_class().items()
    }


def ranked_class_shares(
    summary: SeriesSummary, counts_in: Callable[[SeriesSummary], ClassCounts], names: list[str]
) -> ByClass:
    """Those, and its AUC and AP."""
    by_class = class_shares(summary, counts_in, names)
    for code, metric, (value, slack), weight in ClassRankings(summary).with_weights():
        by_class.setdefault(names[code], {})[metric.name] = Share(value, worth(summary, weight), slack)
    return by_class


def average_figures(places: Array, confusions: Confusion, size: int) -> Iterator[Figures]:
    """`confusions` has arrays with an item for each class of each series, and `places` says of which series."""
    yield from _averaged(m.PRECISION, lambda one: one.precision, places, confusions, size)
    yield from _averaged(m.RECALL, lambda one: one.recall, places, confusions, size)
    yield from _averaged(m.F1, Confusion.fbeta, places, confusions, size)


def report_fbetas(counted: ClassCounts, betas: list[float]) -> Iterator[Sample]:
    confusions = Confusion(0, *np.array((counted.fp, counted.fn, counted.tp), float))
    for beta in dict.fromkeys(betas):
        figures = _averaged(m.FBETA, partial(Confusion.fbeta, beta=beta), np.zeros(len(counted.tp), int), confusions, 1)
        yield from (m.FBETA(one.value, beta=f"{beta:.15g}", **one.labels) for one in m.samples_at(figures, 0))


def _averaged(
    metric: Metric, figure_of: Callable[[Confusion], Array], places: Array, confusions: Confusion, size: int
) -> Iterator[Figures]:
    """Over the classes seen in a series' labels or predictions. A figure that one of them lacks counts as 0."""

    def total(terms: Array) -> Array:
        return np.bincount(places, terms, size)

    values, supports = np.nan_to_num(figure_of(confusions)), confusions.tp + confusions.fn
    yield Figures(metric, {"average": "macro"}, ratio(total(values), total(confusions.total != 0)))
    yield Figures(metric, {"average": "micro"}, figure_of(Confusion(0, *map(total, confusions[1:]))))
    yield Figures(metric, {"average": "weighted"}, ratio(total(values * supports), total(supports)))


def ranking_tables(
    rows: Rows,
    scores: Array,
    owners: Array,
    hits: Array,
    positives: tuple[Array, Array],
    classes: Classes,
    config: scoring.ScoredConfig,
) -> Tables:
    """One class against the rest, for the whole model. `positives` are each true label's class code and row."""
    rows, (codes, labelled_rows) = rows.whole, positives
    if len(classes.codes) > classes.size:  # the classes past the limit have no one score, and are not ranked
        is_shown, is_shown_label = scores["code"] <= classes.shown, codes <= classes.shown
        scores, owners, hits = scores[is_shown], owners[is_shown], hits[is_shown]
        codes, labelled_rows = codes[is_shown_label], labelled_rows[is_shown_label]
    counts, capacities = np.stack((~hits, hits)).astype(np.int8), (classes.capacity(config), 0)
    by_score = rows.take(owners).histograms(scores["code"], scores["score"], counts, capacities, config.probability)
    totals = Counts.merge([rows.count(SCORED_ROWS), rows.take(labelled_rows).count(codes)])
    return {CLASS_SCORES: by_score, RANKED: totals}


class ClassRankings:
    """A record that gives a class no score ranks last for that class."""

    def __init__(self, summary: SeriesSummary) -> None:
        self._histograms = summary.histograms(CLASS_SCORES)
        totals = summary.counts(RANKED)
        self._positives = dict(zip(totals.keys.tolist(), totals.counts[0].tolist(), strict=True))
        self._rows = self._positives.pop(SCORED_ROWS, 0)
        self.codes = sorted({*self._histograms.keys.tolist(), *self._positives})

    def of_class(self, code: int) -> Ranking:
        return self._completed(self._histograms.buckets(code), self._positives.get(code, 0), self._rows)

    def pooled(self) -> Ranking:
        """A stray class adds only the decisions in which it appears."""
        decisions = sum(self._strays.values()) + self._rows * (len(self.codes) - len(self._strays))
        return self._completed(self._histograms.pooled(), sum(self._positives.values()), decisions)

    def report(self, names: list[str]) -> Iterator[Sample]:
        for metric, figures in zip((m.CLASS_ROC_AUC, m.CLASS_AVERAGE_PRECISION), self._by_class(), strict=True):
            for code, figure in figures.items():
                yield from scoring.report_bounded(metric, figure, **{"class": names[code]})
        yield from scoring.report_curves(self.pooled())

    def with_weights(self) -> Iterator[tuple[int, Metric, Bounded, float]]:
        """Each class's AUC and AP, with the weight of the labels that it rests on."""
        for metric, figures in zip((m.CLASS_ROC_AUC, m.CLASS_AVERAGE_PRECISION), self._by_class(), strict=True):
            for code, figure in figures.items():
                positives = self._positives[code]
                rarer = min(positives, self._rows - positives)
                yield code, metric, figure, rarer if metric is m.CLASS_ROC_AUC else positives

    def report_averages(self) -> Iterator[Sample]:
        pooled = self.pooled()
        for metric, by_class in zip((m.ROC_AUC, m.AVERAGE_PRECISION), self._by_class(), strict=True):
            if figures := {code: figure for code, figure in by_class.items() if code not in self._strays}:
                for average, weights in (("macro", None), ("weighted", [self._positives[code] for code in figures])):
                    mean = Bounded(*np.average(list(figures.values()), axis=0, weights=weights).tolist())
                    yield from scoring.report_bounded(metric, mean, average=average)
            yield from scoring.report_bounded(metric, getattr(pooled, metric.name), average="micro")

    def _by_class(self) -> Iterator[dict[int, Bounded]]:
        """The AUC of the classes that have one, and then the AP."""
        table, codes = self._histograms, np.array(self.codes, np.int64)
        counts = values_of(table.counts, table.places)
        starts = table.starts[table.keys.searchsorted(np.append(codes, SCORED_ROWS))]
        negatives, positives = (np.bincount(owners_of(starts), row, len(codes)) for row in counts)
        labelled = np.array([self._positives.get(code, 0) for code in self.codes], float)
        unscored = remainder(self._rows, labelled + negatives), remainder(labelled, positives)
        low, high = (np.insert(edges, starts[:-1], -np.inf) for edges in (table.low, table.high))
        completed = Buckets(low, high, np.insert(counts, starts[:-1], unscored, axis=1))
        for values, bounds in rank_each(completed, starts + np.arange(len(starts))).reshape(2, 2, len(codes)).tolist():
            yield {
                code: Bounded(*one)
                for code, *one in zip(self.codes, values, bounds, strict=True)
                if not math.isnan(one[0])
            }

    def details(self, names: list[str]) -> dict[str, Any]:
        by_class = {names[code]: self.of_class(code).curves() for code in self.codes}
        return {"curves": self.pooled().curves(), "class_curves": by_class}

    @cached_property
    def _strays(self) -> dict[int, float]:
        """The classes that are probably typing errors, each with the records in which it appears.

        Ranked last in every other record, one would add as many easy negatives as a real class has.
        """
        histograms, appearances = self._histograms, dict(self._positives)
        owners = owners_of(histograms.starts)
        negatives, positives = (np.bincount(owners, counts, len(histograms.keys)) for counts in histograms.counts)
        for code, count in zip(histograms.keys.tolist(), negatives.tolist(), strict=True):
            appearances[code] = appearances.get(code, 0) + count
        has_full_scores = len(negatives) and not remainder(self._rows, negatives + positives).any()
        least = (
            self._rows * _NEARLY_ALL
            if has_full_scores
            else _STRAY_SHARE * sum(appearances.values()) / max(len(appearances), 1)
        )
        return {code: count for code, count in appearances.items() if count < least}

    @staticmethod
    def _completed(buckets: Buckets, positives: float, decisions: float) -> Ranking:
        scored_negatives, scored_positives = buckets.counts.sum(axis=1).tolist()
        negatives = remainder(decisions, positives + scored_negatives).item()
        return Ranking(buckets, (negatives, remainder(positives, scored_positives).item()))


def ranking_figures(summary: Summary, series: Array) -> Iterator[Figures]:
    """Only whole models have the tables for them."""
    places = np.unique(Selection(summary, series).cells(RANKED)[0])
    for metric, labels, own in figures_of_each(
        lambda one: ClassRankings(one).report_averages(), summary, series[places]
    ):
        values = np.full(len(series), np.nan)
        values[places] = own
        yield Figures(metric, labels, values)


def matrix_keys(actual: Array, predicted: Array) -> Array:
    keys: Array = actual.astype(np.int64) << CLASS_BITS | predicted
    return keys


def matrix_cells(table: Counts) -> tuple[Array, Array, Array]:
    """The actual class, the predicted class and the count of each cell that is not empty."""
    return table.keys >> CLASS_BITS, table.keys & BACKGROUND, table.counts[0]


def matrix_details(table: Counts, names: list[str]) -> dict[str, Any]:
    """Rows are actual and columns predicted, by class name, with any background last.

    A full matrix grows with the square of the classes, so a large one lists its occupied cells instead.
    """
    actual, predicted, counts = matrix_cells(table)
    codes = sorted({*actual.tolist(), *predicted.tolist()} - {BACKGROUND}, key=names.__getitem__)
    labels = [names[code] for code in codes]
    if BACKGROUND in actual or BACKGROUND in predicted:
        background = "__background__"
        while background in labels:  # torchvision has a class of that name
            background += "_"
        codes, labels = [*codes, BACKGROUND], [*labels, background]
    place = np.zeros(BACKGROUND + 1, np.int64)
    place[codes] = np.arange(len(codes))
    if len(codes) > MAX_CLASSES_IN_FULL_MATRIX:
        cells = zip(place[actual].tolist(), place[predicted].tolist(), counts.tolist(), strict=True)
        return {"classes": labels, "cells": list(map(list, cells))}
    matrix = np.zeros((len(codes), len(codes)), counts.dtype)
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


def class_notices(
    counted: ClassCounts, predicted: set[int], listed: list[int], names: list[str], least: int
) -> Iterator[Notice]:
    """`predicted` has the classes that were scored or chosen, and `listed` those of the config."""
    support, known = counted.tp + counted.fn, predicted | set(listed)
    labelled, total = np.flatnonzero(support).tolist(), int(support.sum())
    is_disjoint = predicted.isdisjoint(labelled)
    foreign = [code for code in labelled if code not in known and support[code] >= max(least / 10, total / 100)]
    if predicted and labelled and total >= least and (is_disjoint or foreign):
        ours, theirs = (sorted(names[code] for code in codes)[:3] for codes in (foreign or labelled, predicted))
        yield Notice(
            "classes",
            f"{'no label is among' if is_disjoint else 'some labels are none of'} the predicted classes: labels have "
            f"{ours}, and predictions {theirs}. Unless the model never chooses those, make both name the classes "
            "alike; for labels that are indexes, list the indexes as `classes`",
        )
    unseen = [names[code] for code in listed if code < len(names) and not support[code]]
    if unseen and total >= max(least, _LABELS_A_CLASS * len(listed)):
        yield Notice("unseen class", f"no label has been one of {unseen[:3]}; check how `classes` spells them")
