"""A classifier with two classes."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.batches import Duels, Pairs, Predictions
from streameval.core.columns import (
    Column,
    as_floats,
    as_mask,
    items_of,
    kept_where,
    pack,
    read_distinct,
)
from streameval.core.config import Stream
from streameval.core.errors import Rejection
from streameval.core.metrics import Figures, Sample
from streameval.core.mistakes import Mistakes
from streameval.core.snapshot import Notice
from streameval.core.values import Kind, absent, name, number
from streameval.judge import signals as watch
from streameval.judge.calibration import CALIBRATION_ERROR
from streameval.stats.amounts import AMOUNTS, SIZES, share_of_amounts, sizes_table
from streameval.stats.calibration import surprise
from streameval.stats.confusion import Confusion, ratio
from streameval.stats.drift import LEAST_PREDICTIONS
from streameval.stats.duels import duel_tables
from streameval.stats.evidence import among
from streameval.stats.histogram import Buckets, Histograms
from streameval.stats.intervals import Share
from streameval.stats.joint import joint_tables
from streameval.stats.losses import Losses, LossMetric
from streameval.stats.profile import Evidence, Profile
from streameval.stats.ranking import Ranking, rank_each
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import PAIRS, PREDICTIONS, SeriesSummary, Summary
from streameval.stats.tables import Tables
from streameval.stats.tally import Tallies
from streameval.stats.weights import Outcomes, share_of
from streameval.tasks import scoring
from streameval.tasks.base import Task
from streameval.tasks.binary_config import INITIALS, MISTAKES, USUAL_SPELLINGS, BinaryConfig
from streameval.tasks.binary_notices import binary_notices
from streameval.tasks.binary_tables import (
    SCORES_BY_LABEL,
    SCORES_BY_SIDE,
    Scored,
    confusion_of,
    labelled_scores,
    predicted_scores,
)
from streameval.tasks.class_codes import Classes
from streameval.tasks.layouts import NUMBER, Items, Number, OneItem
from streameval.tasks.measures.base import Measures
from streameval.tasks.measures.costs import Costs
from streameval.tasks.measures.fairness import Fairness

SIDES = ("negative", "positive")
_OF_THE_CONFUSION = (
    m.ACCURACY,
    m.BALANCED_ACCURACY,
    m.PRECISION,
    m.RECALL,
    m.FALSE_POSITIVE_RATE,
    m.MCC,
)
_OF_THE_RANKING = (m.ROC_AUC, m.ROC_AUC_ERROR_BOUND, m.AVERAGE_PRECISION, m.AVERAGE_PRECISION_ERROR_BOUND)

_LEAST_TO_CALIBRATE = 10
_SIDE = np.dtype("i1")
_UNSTATED = -1
_PREDICTION = np.dtype([("score", "<f8"), ("stated", _SIDE)])
"""A score is NaN where there is only a stated side."""


class Binary(Task[BinaryConfig]):
    """A prediction's payload is a `_PREDICTION`, and a label's is its side."""

    config_type = BinaryConfig
    prediction_fields: ClassVar[dict[str, Kind]] = {"score": "number", "prediction": "name"}
    label_kind = "name"
    has_amounts = keeps_given = True
    floors = (
        *("precision", "recall", "accuracy", "balanced_accuracy", "f1", "fbeta", "mcc", "positive_rate"),
        *("roc_auc", "average_precision", "break_even", "precision_at_n", "recall_at_n"),
        *("amount_precision", "amount_recall", *Costs.floors, *Fairness.floors),
    )
    ceilings = ("false_positive_rate", "positive_rate", *scoring.OF_PROBABILITIES, *Costs.ceilings, *Fairness.ceilings)
    signals: Sequence[watch.Signal] = (watch.BINARY_PRECISION, watch.RECALL, watch.ROC_AUC, watch.FALSE_POSITIVE_RATE)
    overall_signals: Sequence[watch.Signal] = (watch.ROC_AUC, watch.BINARY_F1)
    calibration_signals = (CALIBRATION_ERROR,)
    kinds_of_mistake = MISTAKES

    def __init__(self, config: BinaryConfig, classes: Classes) -> None:
        positive = sorted(text for text, side in config.sides.items() if side)
        meaning = {"score_type": config.score_type, "positive": positive}
        super().__init__(config, classes, meaning, config.thresholds, Measures(Costs(config), Fairness(config)))
        usual = (m.F1, m.PRECISION, m.RECALL, m.ACCURACY, m.ROC_AUC, m.AVERAGE_PRECISION)
        of_amounts = (m.AMOUNT_PRECISION, m.AMOUNT_RECALL) if config.maps("amount") else ()
        self.headline = [*(metric(None) for metric in (*usual, *of_amounts)), *self.measures.headline]
        self.limitable.unexported |= _unexported(config)
        self.limitable.ranges |= scoring.RANGES
        self.limitable.main_labels = scoring.first_of_each(beta=config.beta, n=config.top_n)
        if config.unlabelled_where:
            self.signals = tuple(map(watch.needing_flags, self.signals))
            self.overall_signals = tuple(map(watch.needing_flags, self.overall_signals))
        self._sides = config.sides
        self._unnamed_side = 0 if config.positive and not config.negative else None
        self.layouts = {
            "predictions": OneItem(Items(_PREDICTION, {"score": Number(np.nan), "prediction": Number(_UNSTATED)})),
            "labels": OneItem(Items(_SIDE, {"label": NUMBER}), self._read_given),
        }

    def read_prediction(self, *values: Any) -> bytes:
        raw_score, stated = values
        if absent(raw_score) and absent(stated):
            raise Rejection("is missing, and so is `prediction`", "score", "missing_field")
        score = np.nan
        if not absent(raw_score):
            (score,) = self.config.read_scores([number(raw_score, "score")], "score")
        return np.array(
            (score, _UNSTATED if absent(stated) else self._side(stated, "prediction")), _PREDICTION
        ).tobytes()

    def read_label(self, value: Any) -> bytes:
        return bytes([self._side(value, "label")])

    def read_columns(self, stream: Stream, *columns: Column) -> Column:
        if stream == "labels":
            return read_distinct(columns[0], self.read_label, pa.binary())
        given_scores, stated = columns
        sides = read_distinct(
            stated, lambda one: _UNSTATED if one is None else self._side(one, "prediction"), pa.int8()
        )
        packed = np.empty(len(stated), _PREDICTION)
        scores = as_floats(given_scores)
        packed["score"] = self.config.without_rounding(scores)
        packed["stated"] = sides.fill_null(_UNSTATED).to_numpy()
        is_usable = self.config.is_in_scale(scores)
        if given_scores.null_count:
            is_usable |= as_mask(given_scores.is_null()) & as_mask(stated.is_valid())
        return kept_where(pack(packed), is_usable & as_mask(sides.is_valid()))

    def summarise_predictions(self, rows: Rows, predictions: Predictions) -> Tables:
        scores, sides = self._scores_and_sides(predictions.payload, predictions)
        return {scoring.PREDICTED: rows.count(sides), SCORES_BY_SIDE: self._by_score(*_scored(rows, scores, sides))}

    def summarise_pairs(self, rows: Rows, pairs: Pairs) -> Tables:
        (scores, sides), labels = self._scores_and_sides(pairs.prediction, pairs), items_of(pairs.label, _SIDE)
        tables: Tables = {PAIRS: rows.count(2 * labels + sides)}
        amounts = np.zeros(len(pairs))
        if "amount" in pairs.extras:
            amounts = pairs.extras["amount"].fill_null(0).to_numpy()
            tables[AMOUNTS] = rows.count(2 * labels + sides, [amounts])
            tables[SIZES] = sizes_table(rows, 2 * labels + sides, amounts)
        rows, scores, labels, amounts = _scored(rows, scores, labels, amounts)
        tables |= self.measures.tables(rows, Scored(scores, labels, amounts))
        tables[SCORES_BY_LABEL] = self._by_score(rows, scores, labels)
        if self.config.probability:
            tables |= scoring.loss_tables(rows, (labels - scores) ** 2, surprise(np.abs(1 - labels - scores)))
            tables[scoring.CALIBRATION] = scoring.calibration_table(rows, scores, labels)
        return tables

    def summarise_duels(self, rows: Rows, duels: Duels) -> Tables:
        labels = items_of(duels.label, _SIDE)
        both = [self._scores_and_sides(pairs.prediction, pairs) for pairs in (duels, duels.of_rivals)]
        losses = (sides != labels for _, sides in both)
        return duel_tables(rows, *losses) | joint_tables(rows, labels, both, self.config.probability)

    def cells_of(self, batch: Predictions | Pairs) -> Array:
        if isinstance(batch, Predictions):
            return self._scores_and_sides(batch.payload, batch)[1]
        cells: Array = 2 * items_of(batch.label, _SIDE) + self._scores_and_sides(batch.prediction, batch)[1]
        return cells

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        selection = Selection(summary, series)
        confusion = Confusion(*selection.dense(PAIRS, 4)[0])
        for figures in (*self._figures_of_decisions(selection, confusion), *self.measures.figures(summary, series)):
            yield figures._replace(values=np.where(self._lacks_flagged(confusion), np.nan, figures.values))
        yield Figures(m.POSITIVE_RATE, {}, confusion.positive_rate)
        yield from scoring.loss_figures(selection)

    def _lacks_flagged(self, confusion: Confusion) -> Any:
        """Whether the pairs are only what the model let through. Those say nothing of how well it decides or ranks."""
        return bool(self.config.unlabelled_where) & (confusion.tp + confusion.fp == 0)

    def _figures_of_decisions(self, selection: Selection, confusion: Confusion) -> Iterator[Figures]:
        for metric in _OF_THE_CONFUSION:
            yield Figures(metric, {}, getattr(confusion, metric.name))
        yield Figures(m.F1, {}, confusion.fbeta())
        for metric, values in zip(_OF_THE_RANKING, rank_each(*selection.buckets(SCORES_BY_LABEL)), strict=True):
            yield Figures(metric, {}, values)
        if self.config.maps("amount"):
            amounts = Confusion(*selection.dense(AMOUNTS, 4)[0])
            yield Figures(m.AMOUNT_PRECISION, {}, amounts.precision)
            yield Figures(m.AMOUNT_RECALL, {}, amounts.recall)

    def report(self, summary: SeriesSummary, baseline: Profile | None) -> Iterator[Sample]:
        confusion = confusion_of(summary)
        yield from scoring.report_calibration(summary)
        if self.config.maps("amount"):
            yield from _report_cells(m.AMOUNT_CONFUSION, confusion_of(summary, AMOUNTS))
        yield from _report_cells(m.CONFUSION, confusion)
        if not self._lacks_flagged(confusion):
            yield from self._report_decisions(summary)
        unflagged, flagged = summary.counts(scoring.PREDICTED).dense(2)[0].tolist()
        yield m.PREDICTED_POSITIVE_RATE(ratio(flagged, flagged + unflagged))
        if baseline:
            yield from _report_estimates(summary, baseline)

    def _report_decisions(self, summary: SeriesSummary) -> Iterator[Sample]:
        confusion, ranking = confusion_of(summary), Ranking(labelled_scores(summary))
        for beta in dict.fromkeys(self.config.beta):
            yield m.FBETA(confusion.fbeta(beta), beta=f"{beta:.15g}")
        shares = _shares(summary)
        for metric in (m.ACCURACY, m.PRECISION, m.RECALL):
            yield from scoring.report_interval(metric, shares.get(metric.name))
        if auc := ranking.roc_auc:
            squared = Ranking(labelled_scores(summary.squared)) if summary.is_weighted else ranking
            trials = ranking.roc_auc_trials(squared, summary.largest_weight or 1)
            yield from scoring.report_interval(m.ROC_AUC, Share(auc.value, trials, auc.error_bound))
        for n in dict.fromkeys(self.config.top_n):
            if n <= ranking.positives + ranking.negatives:
                yield m.PRECISION_AT_N(ranking.hits_in_top(n) / n, n=str(n))
                yield m.RECALL_AT_N(ratio(ranking.hits_in_top(n), ranking.positives), n=str(n))
        yield from scoring.report_curves(ranking)

    def profile(self, summary: SeriesSummary) -> Profile:
        labelled = self._ranked(summary)
        profile = Profile(
            summary.pairs, summary.total(PREDICTIONS), labelled=labelled, scores=predicted_scores(summary)
        )
        profile.shares = {} if self._lacks_flagged(confusion_of(summary)) else _shares(summary)
        scoring.profile_ranking(profile, Ranking(labelled), summary.largest_weight)
        if not len(predicted_scores(summary).low):
            profile.classes = dict(zip(SIDES, summary.counts(scoring.PREDICTED).dense(2)[0].tolist(), strict=True))
        profile.read_evidence = partial(self._evidence, summary)
        return profile

    def tally(self, tallies: Tallies) -> None:
        tallies.add_classes(scoring.PREDICTED, list(SIDES))
        tallies.add_scores(SCORES_BY_SIDE)
        tallies.add_labelled_scores(SCORES_BY_LABEL)
        scoring.tally_calibration(tallies)
        if tallies.has(PAIRS):
            places, cells, (counts,) = tallies.cells(PAIRS)
            rejections, false_alarms, misses, hits = (counts * (cells == cell) for cell in range(4))
            tallies.add_decisions(places, hits, false_alarms, misses)
            tallies.add_share("false_positive_rate", places, false_alarms, rejections)

    def losses(self, pairs: Pairs) -> list[Losses]:
        (scores, sides), labels = self._scores_and_sides(pairs.prediction, pairs), items_of(pairs.label, _SIDE)
        return [
            Losses(LossMetric(m.ROC_AUC.name, is_auc=True), scores, labels=labels),
            Losses(LossMetric(m.RECALL.name), 1 - sides, labels),
            Losses(LossMetric(m.FALSE_POSITIVE_RATE.name, 0, 1), sides, 1 - labels),
        ]

    def mistakes(self, pairs: Pairs) -> Mistakes:
        (scores, sides), labels = self._scores_and_sides(pairs.prediction, pairs), items_of(pairs.label, _SIDE)
        sizes = {"false_positive": sides > labels, "false_negative": sides < labels}
        return Mistakes(sizes, lambda rows: {"score": scores[rows], "label": labels[rows]})

    def notices(self, summary: SeriesSummary, least: int) -> Iterator[Notice]:
        default = self.config.default_label
        defaults_to_negative = default is not None and not self._text_and_side(default, "label")[1]
        return binary_notices(self.config, summary, least, self.signs, self._ranked(summary), defaults_to_negative)

    def details(self, summary: SeriesSummary) -> dict[str, Any]:
        tn, fp, fn, tp = confusion_of(summary)
        matrix = {"classes": SIDES, "counts": [[tn, fp], [fn, tp]]}
        details = {"curves": Ranking(self._ranked(summary)).curves(), "confusion": matrix}
        if self.config.maps("amount"):
            details["amount_confusion"] = matrix | {"counts": summary.counts(AMOUNTS).dense(4).reshape(2, 2).tolist()}
        return details if self._lacks_flagged(confusion_of(summary)) else details | self.measures.details(summary)

    def _evidence(self, summary: SeriesSummary) -> Evidence:
        tn, fp, fn, tp = confusion = confusion_of(summary)
        evidence: Evidence = {
            "false_positive_rate": lambda _: share_of(summary, lambda one: confusion_of(one)[:2]),
            "positive_rate": among(summary, confusion.total),
            "balanced_accuracy": among(summary, 2 * min(tn + fp, fn + tp)),
            "amount_precision": partial(share_of_amounts, summary, 1, 3),
            "amount_recall": partial(share_of_amounts, summary, 2, 3),
            "precision_at_n": among(summary, self.config.top_n[0] if self.config.top_n else 0),
            "recall_at_n": among(summary, fn + tp),
        }
        evidence |= scoring.fbeta_evidence(summary, confusion, self.config.beta)
        evidence |= scoring.mcc_evidence(summary, np.array((tn + fp, fn + tp)), np.array((tn + fn, fp + tp)))
        evidence |= scoring.probability_evidence(summary, partial(labelled_scores, summary))
        of_measures = self.measures.evidence(summary)
        if summary.is_weighted and not tn + fn:  # as in `_shares`
            evidence = {name: one if "precision" in name else among(summary, 0) for name, one in evidence.items()}
            return evidence | dict.fromkeys(of_measures, lambda value: None)
        return evidence | of_measures

    def _ranked(self, summary: SeriesSummary) -> Buckets:
        """The pairs by score and label, or none if they cannot show how the model ranks."""
        labelled = labelled_scores(summary)
        return Buckets(*(one[..., :0] for one in labelled)) if self._lacks_flagged(confusion_of(summary)) else labelled

    def _read_given(self, given: str) -> bytes:
        """It leaves no `signs`, which are of the records that arrive."""
        return bytes([self._text_and_side(given, "label")[1]])

    def _text_and_side(self, value: Any, field: str) -> tuple[str, int]:
        text = name(value, field, self.config.max_label_length).strip().lower()
        side = self._sides.get(text, self._unnamed_side) if text else None
        if side is None:
            known = "among `positive` or `negative`" if self.config.positive else "1/0, true/false or yes/no"
            raise Rejection(f"is not {known}; name other values with the keys `positive` and `negative`", field)
        return text, side

    def _side(self, value: Any, field: str) -> int:
        text, side = self._text_and_side(value, field)
        if side and field == "label":
            self.signs.update(
                [text, *(family[0] for family, own in zip(USUAL_SPELLINGS, INITIALS, strict=True) if text in own)]
            )
        return side

    def _scores_and_sides(self, payloads: Column, batch: Predictions | Pairs) -> tuple[Array, Array]:
        packed = items_of(payloads, _PREDICTION)
        scores, stated = np.ascontiguousarray(packed["score"]), packed["stated"]
        return scores, np.where(stated == _UNSTATED, self.config.flags(scores, batch), stated)

    def _by_score(self, rows: Rows, scores: Array, sides: Array) -> Histograms:
        capacities = (self.config.buckets, self.config.slice_buckets)
        return rows.histograms(0, scores, np.stack((1 - sides, sides)), capacities, self.config.probability)


def _unexported(config: BinaryConfig) -> dict[str, str]:
    top_n = "top_n", config.top_n
    needs = scoring.unexported(config, fbeta=("beta", config.beta), precision_at_n=top_n, recall_at_n=top_n)
    of_amounts = () if config.maps("amount") else ("amount_precision", "amount_recall")
    return needs | dict.fromkeys(of_amounts, "a field `amount`")


def _scored(rows: Rows, scores: Array, *others: Array) -> tuple[Any, ...]:
    """Each of these, for only the rows that have a score."""
    has_score, columns = ~np.isnan(scores), (scores, *others)
    return (rows, *columns) if has_score.all() else (rows.take(has_score), *(one[has_score] for one in columns))


def _shares(summary: SeriesSummary) -> dict[str, Share]:
    def outcomes(one: SeriesSummary) -> Outcomes:
        tn, fp, fn, tp = confusion_of(one)
        return fp + fn, tp + tn

    accuracy = share_of(summary, outcomes)
    shares = ({"accuracy": accuracy} if accuracy else {}) | scoring.decision_shares(summary, confusion_of)
    if summary.is_weighted and not (confusion := confusion_of(summary)).tn + confusion.fn:
        # No unflagged record has been sampled, so nothing says how many misses one would stand for.
        shares |= {name: share._replace(slack=1.0) for name, share in shares.items() if name != "precision"}
    return shares


def _report_cells(metric: m.Metric, confusion: Confusion) -> Iterator[Sample]:
    for cell, count in enumerate(confusion):
        yield metric(count, actual=SIDES[cell // 2], predicted=SIDES[cell % 2])


def _report_estimates(summary: SeriesSummary, baseline: Profile) -> Iterator[Sample]:
    """What can be told from the predictions before their labels come."""
    predicted = predicted_scores(summary)
    seen = baseline.labelled.counts.sum(axis=1) / baseline.typical_weight if baseline.labelled else np.zeros(2)
    if not len(predicted.low) or seen.sum() < LEAST_PREDICTIONS or seen.min() < _LEAST_TO_CALIBRATE:
        return
    chance = np.interp(predicted.low / 2 + predicted.high / 2, *baseline.calibration)
    expected = np.stack((1 - chance, chance))
    cells: Array = expected @ predicted.counts.T
    confusion = Confusion._make(map(np.float64.item, cells.flat))
    auc = Ranking(predicted._replace(counts=expected * predicted.counts.sum(axis=0))).roc_auc
    yield m.ESTIMATES["precision"](confusion.precision)
    yield m.ESTIMATES["recall"](confusion.recall)
    yield m.ESTIMATES["accuracy"](confusion.accuracy)
    yield m.ESTIMATES["roc_auc"](auc.value if auc else None)
