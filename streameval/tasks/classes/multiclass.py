"""A classifier that picks one of many classes."""

import math
import operator
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array, distinct, run_starts
from streameval.core.batches import Duels, Pairs, Predictions
from streameval.core.columns import Column, as_mask, items_of, kept_where, pack, unpack
from streameval.core.config import Positive, Stream
from streameval.core.errors import Rejection
from streameval.core.metrics import Figures, Sample
from streameval.core.mistakes import Mistakes
from streameval.core.snapshot import Notice
from streameval.core.values import Kind, absent
from streameval.judge import signals as watch
from streameval.judge.calibration import CALIBRATION_ERROR
from streameval.stats.calibration import surprise
from streameval.stats.confusion import Confusion, ratio
from streameval.stats.counts import Counts
from streameval.stats.duels import duel_tables
from streameval.stats.evidence import among
from streameval.stats.intervals import Bounds, Share, mean_of_shares
from streameval.stats.losses import Losses, LossMetric
from streameval.stats.profile import Evidence, Profile
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import PAIRS, PREDICTIONS, SeriesSummary, Summary
from streameval.stats.tables import CountsTable, Tables
from streameval.stats.tally import Tallies
from streameval.tasks import scoring
from streameval.tasks.base import Task
from streameval.tasks.class_codes import BACKGROUND, CLASS_BITS, CODE, TWO_CLASSES, Classes
from streameval.tasks.classes import many
from streameval.tasks.layouts import ClassName, ClassThenList, OneItem

_CELLS = CountsTable(PAIRS.name, words=TWO_CLASSES)
RANKS = CountsTable("ranks")
"""Pairs by how many classes were scored above their label."""
UNRANKED = 1 << CLASS_BITS


class MulticlassConfig(scoring.ScoredConfig, kw_only=True):
    classes: list[str] = []
    top_k: list[Positive] = []
    beta: list[scoring.Beta] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        many.check_classes(self.classes, self.max_classes)


class Multiclass(Task[MulticlassConfig]):
    """A prediction's payload is the predicted class with a score of 0, then its scores. A label's is its class."""

    config_type = MulticlassConfig
    prediction_fields: ClassVar[dict[str, Kind]] = {"scores": "structure", "prediction": "name"}
    label_kind = "name"
    floors = (*many.FLOORS, "balanced_accuracy", "mcc", "top_k_accuracy")
    ceilings = scoring.OF_PROBABILITIES
    signals = (watch.ACCURACY, watch.POOLED_ROC_AUC)
    overall_signals = (watch.ACCURACY,)
    calibration_signals = (CALIBRATION_ERROR,)
    kinds_of_mistake = ("wrong_class",)

    def __init__(self, config: MulticlassConfig, classes: Classes) -> None:
        super().__init__(config, classes, {"score_type": config.score_type})
        averaged = (m.F1, m.PRECISION, m.RECALL, m.ROC_AUC, m.AVERAGE_PRECISION)
        self.headline = [m.ACCURACY(None), *(metric(None, average="macro") for metric in averaged)]
        self.limitable.unexported = scoring.unexported(
            config, fbeta=("beta", config.beta), top_k_accuracy=("top_k", config.top_k)
        )
        self.limitable.ranges |= scoring.RANGES | {"brier_score": (0, 2)}
        self.limitable.main_labels = {"average": "micro"} | scoring.first_of_each(beta=config.beta, k=config.top_k)
        self._scores = many.ScoreReader(config, config.classes, classes)
        self.layouts = {
            "predictions": ClassThenList("prediction", ClassName(classes), many.scores_layout(classes)),
            "labels": OneItem(many.label_items(classes)),
        }

    def read_prediction(self, *values: Any) -> bytes:
        raw_scores, stated = values
        stated_class = [] if absent(stated) else self.classes.read([stated], "prediction", self.config)
        scores = self._scores.read({} if absent(raw_scores) else raw_scores)
        if not (stated_class or scores.codes):
            raise Rejection("is missing or empty, and there is no `prediction`", "scores", "missing_field")
        best = max(scores.values, default=0.0)
        (code,) = self.classes.codes_of(stated_class) if stated_class else [scores.codes[scores.values.index(best)]]
        if len(scores.codes) > 1:
            self._note_total(sum(scores.values), is_complete=len(scores.codes) >= self.classes.size - 1)
        if len(scores.codes) > 1 and stated_class:
            self.signs["stated"] += 1
            self.signs["not best"] += code not in scores.codes or scores.values[scores.codes.index(code)] < best
        return many.Scores([code, *scores.codes], [0.0, *scores.values]).packed()

    def read_label(self, value: Any) -> bytes:
        flagged = self._scores.flagged(value)
        if isinstance(value, list) if flagged is None else len(flagged) != 1:
            raise Rejection("is a list, so it must have a single 1, and a 0 for each other one of `classes`", "label")
        return (flagged[0] if flagged else self.classes.code(value, "label", self.config)).to_bytes(
            CODE.itemsize, "little"
        )

    def read_columns(self, stream: Stream, *columns: Column) -> Column:
        if stream == "labels":
            codes = self.classes.known_codes(columns[0], self.config)
            return kept_where(pack(codes.fill_null(0).to_numpy().astype(CODE)), as_mask(codes.is_valid()))
        scores, stated = columns
        codes = self.classes.known_codes(stated, self.config)
        packed = np.zeros(len(codes), many.SCORE)
        packed["code"] = codes.fill_null(0).to_numpy()
        return kept_where(pack(packed), as_mask(codes.is_valid()) & as_mask(scores.is_null()))

    def summarise_predictions(self, rows: Rows, predictions: Predictions) -> Tables:
        predicted, scores, owners = _unpacked(predictions.payload)
        starts = run_starts(owners)
        top = np.maximum.reduceat(scores["score"], starts)
        ones, capacity = np.ones((1, len(top)), np.int8), (self.config.buckets, self.config.slice_buckets)
        by_score = rows.take(owners[starts]).histograms(0, top, ones, capacity, self.config.probability)
        return {scoring.PREDICTED: rows.count(self.classes.folded(predicted)), scoring.PREDICTED_SCORES: by_score}

    def summarise_pairs(self, rows: Rows, pairs: Pairs) -> Tables:
        (predicted, scores, owners), labels = _unpacked(pairs.prediction), items_of(pairs.label, CODE)
        tables: Tables = {_CELLS: rows.count(self.cell_keys(labels, predicted))}
        starts = run_starts(owners)
        rows, labels, values = rows.take(owners[starts]), labels[owners[starts]], scores["score"]
        owners = np.repeat(np.arange(len(rows)), np.diff(starts, append=len(owners)))
        hits = scores["code"] == labels[owners]
        true_at = np.full(len(rows), -1)
        true_at[owners[hits]] = np.flatnonzero(hits)
        truth = np.where(true_at >= 0, values[true_at], 0.0)
        # Among equal scores the class listed later ranks higher, as in scikit-learn's top-k accuracy.
        ahead = (values > truth[owners]) | ((values == truth[owners]) & (np.arange(len(values)) > true_at[owners]))
        tables[RANKS] = rows.count(np.where(true_at >= 0, np.bincount(owners[ahead], minlength=len(rows)), UNRANKED))
        tables |= many.ranking_tables(
            rows, scores, owners, hits, (labels, np.arange(len(rows))), self.classes, self.config
        )
        if self.config.probability:
            squared_errors = np.bincount(owners, (values - hits) ** 2, len(rows)) + (true_at < 0)
            tables |= scoring.loss_tables(rows, squared_errors, surprise(truth))
            top = np.maximum.reduceat(values, starts)
            first_top = np.minimum.reduceat(
                np.where(values == top[owners], np.arange(len(values)), len(values)), starts
            )
            tables[scoring.CALIBRATION] = scoring.calibration_table(rows, top, first_top == true_at)
        return tables

    def cell_keys(self, labels: Array, predicted: Array) -> Array:
        """A mistake between two classes past the limit is kept off the diagonal, under `BACKGROUND`."""
        actual, chosen = self.classes.folded(labels), self.classes.folded(predicted)
        return many.matrix_keys(actual, np.where((actual == chosen) & (labels != predicted), BACKGROUND, chosen))

    def summarise_duels(self, rows: Rows, duels: Duels) -> Tables:
        return duel_tables(rows, _is_wrong(duels), _is_wrong(duels.of_rivals))

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        selection = Selection(summary, series)
        places, confusions = _confusions(selection)

        def total(terms: Array) -> Array:
            return np.bincount(places, terms, len(series))

        supports = confusions.tp + confusions.fn
        yield Figures(m.ACCURACY, {}, ratio(total(confusions.tp), total(supports)))
        yield Figures(m.BALANCED_ACCURACY, {}, ratio(total(np.nan_to_num(confusions.recall)), total(supports != 0)))
        counts = np.array((confusions.tp, confusions.fp, confusions.fn))
        starts = places.searchsorted(np.arange(len(series) + 1)).tolist()
        yield Figures(
            m.MCC, {}, np.array([_matthews(counts[:, first:stop]) for first, stop in pairwise(starts)], float)
        )
        yield from many.average_figures(places, confusions, len(series))
        owners, ranks, (pairs,) = selection.cells(RANKS)
        for k in dict.fromkeys(self.config.top_k):
            within, ranked = (
                np.bincount(owners, one, len(series)) for one in (pairs * (ranks < min(k, UNRANKED)), pairs)
            )
            yield Figures(m.TOP_K_ACCURACY, {"k": str(k)}, ratio(within, ranked))
        yield from scoring.loss_figures(selection)
        yield from many.ranking_figures(summary, series)

    def report(self, summary: SeriesSummary, baseline: Profile | None) -> Iterator[Sample]:
        counted, names = self._class_counts(summary), self.classes.names
        yield from many.report_fbetas(counted, self.config.beta)
        yield from scoring.report_calibration(summary)
        yield from scoring.report_interval(m.ACCURACY, self._shares(summary).get("accuracy"))
        yield from many.report_each_class(counted, names)
        yield from many.report_matrix(_matrix(summary), names)
        yield from many.ClassRankings(summary).report(names)

    def profile(self, summary: SeriesSummary) -> Profile:
        profile = Profile(summary.pairs, summary.total(PREDICTIONS))
        profile.scores = summary.histograms(scoring.PREDICTED_SCORES).buckets()
        profile.classes = many.named_counts(summary.counts(scoring.PREDICTED), self.classes.names)
        profile.shares = self._shares(summary)
        scoring.profile_ranking(profile, many.ClassRankings(summary).pooled(), summary.largest_weight)
        profile.read_classes = partial(many.ranked_class_shares, summary, self._class_counts, self.classes.names)
        profile.read_evidence = partial(self._evidence, summary)
        return profile

    def tally(self, tallies: Tallies) -> None:
        tallies.add_classes(scoring.PREDICTED, self.classes.names)
        tallies.add_scores(scoring.PREDICTED_SCORES)
        tallies.add_class_scores(many.CLASS_SCORES, 1 << CLASS_BITS, iter)
        scoring.tally_calibration(tallies)
        if tallies.has(PAIRS):
            places, cells, (counts,) = tallies.cells(PAIRS)
            actual, predicted = cells >> CLASS_BITS, cells & BACKGROUND
            right, wrong, none = counts * (actual == predicted), counts * (actual != predicted), 0 * counts
            tallies.add_share("accuracy", places, wrong, right)
            tallies.add_decisions(places, right, none, wrong, actual)
            tallies.add_decisions(places, none, wrong, none, predicted % BACKGROUND)

    def losses(self, pairs: Pairs) -> list[Losses]:
        return [Losses(LossMetric(m.ACCURACY.name), _is_wrong(pairs))]

    def mistakes(self, pairs: Pairs) -> Mistakes:
        return Mistakes({"wrong_class": _is_wrong(pairs)}, lambda rows: self._describe(pairs.take(rows)))

    def notices(self, summary: SeriesSummary, least: int) -> Iterator[Notice]:
        counted, signs = self._class_counts(summary), self.signs
        predicted = {
            *np.flatnonzero(counted.tp + counted.fp).tolist(),
            *summary.histograms(many.CLASS_SCORES).keys.tolist(),
        }
        of_classes = [*many.class_notices(counted, predicted, self._scores.listed_codes, self.classes.names, least)]
        yield from of_classes
        if signs["scored"] >= least and signs["bad total"] > signs["scored"] / 10:
            yield Notice(
                "total",
                "the `scores` of a record add up to far from 1; if they are no probabilities set `score_type: raw`, "
                "and if several classes can apply use the task multilabel",
            )
        mend = "check the order of `classes`, and that a higher score means more likely"
        if signs["stated"] >= least and signs["not best"] > signs["stated"] / 2:
            yield Notice("reversed", f"the stated `prediction` is mostly not the class with the highest score; {mend}")
        elif not of_classes and scoring.is_reversed(many.ClassRankings(summary).pooled(), summary.largest_weight):
            yield Notice("reversed", f"the AUC is provably under 0.5; {mend}")

    def details(self, summary: SeriesSummary) -> dict[str, Any]:
        names = self.classes.names
        return many.ClassRankings(summary).details(names) | {"confusion": many.matrix_details(_matrix(summary), names)}

    def _evidence(self, summary: SeriesSummary) -> Evidence:
        def balanced_accuracy(value: float) -> Bounds:
            by_class = many.class_shares(summary, self._class_counts, self.classes.names).values()
            return mean_of_shares(value, [own["class_recall"] for own in by_class if "class_recall" in own])

        tp, fp, fn = counted = self._class_counts(summary)
        return {
            "balanced_accuracy": balanced_accuracy,
            "top_k_accuracy": among(summary, summary.total(RANKS)),
            **scoring.fbeta_evidence(summary, counted.pooled(), self.config.beta),
            **scoring.mcc_evidence(summary, tp + fn, tp + fp),
            **scoring.probability_evidence(summary, summary.histograms(many.CLASS_SCORES).pooled, is_of_one_class=True),
        }

    def _describe(self, pairs: Pairs) -> dict[str, Column | Array]:
        (predicted, scores, owners), score = _unpacked(pairs.prediction), np.full(len(pairs), np.nan)
        is_chosen = scores["code"] == predicted[owners]
        score[owners[is_chosen]] = scores["score"][is_chosen]
        named = self.classes.named
        return {"predicted": named(predicted), "score": score, "label": named(items_of(pairs.label, CODE))}

    def _note_total(self, total: float, is_complete: bool) -> None:
        """The scores of only the best few classes may add up to little."""
        self.signs["scored"] += 1
        self.signs["bad total"] += self.config.probability and (total > 1.1 or (is_complete and total < 0.9))

    def _shares(self, summary: SeriesSummary) -> dict[str, Share]:
        shares = scoring.decision_shares(summary, lambda one: self._class_counts(one).pooled())
        return {"accuracy": shares["recall"]} | shares if shares else {}

    def _class_counts(self, summary: SeriesSummary) -> many.ClassCounts:
        actual, predicted, counts = many.matrix_cells(summary.counts(PAIRS))
        right, size = actual == predicted, self.classes.size
        sides = ((actual, right), (predicted % BACKGROUND, ~right), (actual, ~right))
        return many.ClassCounts(
            *(np.bincount(codes, counts * kept, size).astype(counts.dtype) for codes, kept in sides)
        )


def _unpacked(payloads: Column) -> tuple[Array, Array, Array]:
    """Each row's predicted class; and all the scores, each with its row."""
    items, owners = unpack(payloads, many.SCORE)
    firsts = run_starts(owners)
    scores = np.delete(items.view(f"V{items.itemsize}"), firsts).view(many.SCORE)  # copied whole, not field by field
    return items["code"][firsts], scores, np.delete(owners, firsts)


def _is_wrong(pairs: Pairs) -> Array:
    is_wrong: Array = _unpacked(pairs.prediction)[0] != items_of(pairs.label, CODE)
    return is_wrong


def _confusions(selection: Selection) -> tuple[Array, Confusion]:
    """For each class that a series has met: the place of that series, and the class against the rest."""
    places, cells, (counts,) = selection.cells(PAIRS)
    actual, predicted = cells >> CLASS_BITS, cells & BACKGROUND
    keys, at = distinct((places << CLASS_BITS | np.stack((actual, predicted % BACKGROUND))).ravel())
    (of_actual, of_predicted), right = at.reshape(2, len(cells)), actual == predicted
    sides = ((of_predicted, ~right), (of_actual, ~right), (of_actual, right))
    return keys >> CLASS_BITS, Confusion(0, *(np.bincount(own, counts * kept, len(keys)) for own, kept in sides))


def _matrix(summary: SeriesSummary) -> Counts:
    actual, predicted, counts = many.matrix_cells(summary.counts(PAIRS))
    return Counts.of(many.matrix_keys(actual, predicted % BACKGROUND), [counts]).valued()


def _matthews(counts: Array) -> float | None:
    """From rows of tp, fp and fn. In fractions, since its differences would lose light pairs beside heavy ones."""
    tp, fp, fn = ([int(one) if one % 1 == 0 else Fraction(one) for one in row] for row in counts.tolist())
    actual, predicted = ([hits + wrong for hits, wrong in zip(tp, own, strict=True)] for own in (fn, fp))

    def apart(counts: list[Any]) -> float:
        return math.sqrt(sum(counts) ** 2 - sum(count**2 for count in counts))

    covariance = sum(tp) * sum(actual) - sum(map(operator.mul, actual, predicted))
    spread = apart(actual) * apart(predicted)
    return float(covariance) / spread if spread else None
