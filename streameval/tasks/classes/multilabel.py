"""A classifier that picks any number of many classes."""

import struct
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.batches import Duels, Pairs, Predictions
from streameval.core.columns import Column, lengths_of, unpack
from streameval.core.errors import Rejection
from streameval.core.metrics import Figures, Sample
from streameval.core.mistakes import Mistakes
from streameval.core.snapshot import Notice
from streameval.core.values import Kind, absent, kind_of
from streameval.judge import signals as watch
from streameval.judge.calibration import CALIBRATION_ERROR
from streameval.stats.calibration import surprise
from streameval.stats.confusion import Confusion, ratio
from streameval.stats.counts import Counts
from streameval.stats.duels import duel_tables
from streameval.stats.limbs import remainder
from streameval.stats.losses import Losses, losses_of_decisions
from streameval.stats.profile import Evidence, Profile
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import PAIRS, PREDICTIONS, SeriesSummary, Summary
from streameval.stats.tables import CountsTable, Tables
from streameval.stats.tally import Tallies
from streameval.stats.weights import Outcomes, share_of
from streameval.tasks import scoring
from streameval.tasks.base import Task
from streameval.tasks.class_codes import BACKGROUND, CLASS_BITS, CODE, ONE_CLASS, Classes
from streameval.tasks.classes import many
from streameval.tasks.layouts import ItemList

_PAIRS_AND_ALL_RIGHT = CountsTable(PAIRS.name, 2)
_BY_CLASS = CountsTable("tally", 3, ONE_CLASS)


class MultilabelConfig(scoring.ThresholdConfig, kw_only=True):
    classes: list[str] = []
    beta: list[scoring.Beta] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        many.check_classes(self.classes, self.max_classes)


class Multilabel(Task[MultilabelConfig]):
    """A prediction's payload is its packed scores. A label's is its sorted class codes."""

    config_type = MultilabelConfig
    prediction_fields: ClassVar[dict[str, Kind]] = {"scores": "structure"}
    label_kind = "structure"
    floors = many.FLOORS
    ceilings = scoring.OF_PROBABILITIES
    signals = (watch.PRECISION, watch.RECALL, watch.ACCURACY, watch.POOLED_ROC_AUC)
    overall_signals = (watch.F1,)
    calibration_signals = (CALIBRATION_ERROR,)
    kinds_of_mistake = ("false_positive", "false_negative")

    def __init__(self, config: MultilabelConfig, classes: Classes) -> None:
        super().__init__(config, classes, {"score_type": config.score_type}, config.thresholds)
        micro = [metric(None, average="micro") for metric in (m.F1, m.PRECISION, m.RECALL)]
        self.headline = [*micro, *(metric(None, average="macro") for metric in (m.F1, m.ROC_AUC, m.AVERAGE_PRECISION))]
        self.limitable.unexported = scoring.unexported(config, fbeta=("beta", config.beta))
        self.limitable.ranges |= scoring.RANGES
        self.limitable.main_labels = {"average": "micro"} | scoring.first_of_each(beta=config.beta)
        self._scores = many.ScoreReader(config, config.classes, classes)
        self.layouts = {
            "predictions": many.scores_layout(classes),
            "labels": ItemList("label", many.label_items(classes), sorted_by="label"),
        }

    def read_prediction(self, *values: Any) -> bytes:
        if absent(values[0]):
            raise Rejection("is missing", "scores", "missing_field")
        return self._scores.read(values[0]).packed()

    def read_label(self, value: Any) -> bytes:
        codes = None if set(self.config.classes) == {"0", "1"} else self._scores.flagged(value)  # there it names them
        if codes is None:
            if not isinstance(value, list):
                raise Rejection(f"should be a list of classes, but is {kind_of(value)}", "label")
            codes = self.classes.codes_of(self.classes.read(value, "label", self.config), are_labels=True)
        return struct.pack(f"<{len(set(codes))}h", *sorted(set(codes)))

    def summarise_predictions(self, rows: Rows, predictions: Predictions) -> Tables:
        scores, owners = unpack(predictions.payload, many.SCORE)
        items, ones = rows.take(owners), np.ones((1, len(owners)), np.int8)
        capacities = (self.config.buckets, self.config.slice_buckets)
        by_score = items.histograms(0, scores["score"], ones, capacities, self.config.probability)
        flagged = self.config.flags(scores["score"], predictions, owners)
        return {
            scoring.PREDICTED: items.count(self.classes.folded(scores["code"]), [flagged]),
            scoring.PREDICTED_SCORES: by_score,
        }

    def summarise_pairs(self, rows: Rows, pairs: Pairs) -> Tables:
        scores, owners = unpack(pairs.prediction, many.SCORE)
        codes, label_owners = unpack(pairs.label, CODE)
        values, items = scores["score"], rows.take(owners)
        hits = np.isin(owners << CLASS_BITS | scores["code"], label_owners << CLASS_BITS | codes)
        flagged = self.config.flags(values, pairs, owners)
        found, false_alarms = hits & flagged, ~hits & flagged
        labelled = np.bincount(label_owners, minlength=len(rows))
        mistakes = labelled - np.bincount(owners, found * 1 - false_alarms, len(rows))
        by_class = [
            items.count(self.classes.folded(scores["code"]), (found, false_alarms, 0)),
            rows.take(label_owners).count(self.classes.folded(codes), (0, 0, 1)),
        ]
        tables: Tables = {_PAIRS_AND_ALL_RIGHT: rows.count(0, (1, mistakes == 0)), _BY_CLASS: Counts.merge(by_class)}
        tables |= many.ranking_tables(rows, scores, owners, hits, (codes, label_owners), self.classes, self.config)
        if self.config.probability:
            tables |= scoring.loss_tables(items, (values - hits) ** 2, surprise(np.where(hits, values, 1 - values)))
            tables[scoring.CALIBRATION] = scoring.calibration_table(items, values, hits)
        return tables

    def summarise_duels(self, rows: Rows, duels: Duels) -> Tables:
        ours, theirs = (
            sum(self.mistakes(pairs).sizes.values(), np.zeros(len(pairs))) for pairs in (duels, duels.of_rivals)
        )
        return duel_tables(rows, ours, theirs)

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        selection = Selection(summary, series)
        pairs, all_right = selection.dense(_PAIRS_AND_ALL_RIGHT)[:, 0]
        yield Figures(m.ACCURACY, {}, ratio(all_right, pairs))
        places, _, (found, false_alarms, labelled) = selection.cells(_BY_CLASS)
        yield from many.average_figures(
            places, Confusion(0, false_alarms, remainder(labelled, found), found), len(series)
        )
        yield from scoring.loss_figures(selection)
        yield from many.ranking_figures(summary, series)

    def report(self, summary: SeriesSummary, baseline: Profile | None) -> Iterator[Sample]:
        counted, names = self._class_counts(summary), self.classes.names
        yield from many.report_fbetas(counted, self.config.beta)
        yield from scoring.report_calibration(summary)
        yield from scoring.report_interval(m.ACCURACY, share_of(summary, _outcomes))
        yield from many.report_each_class(counted, names)
        yield from many.ClassRankings(summary).report(names)

    def profile(self, summary: SeriesSummary) -> Profile:
        profile = Profile(summary.pairs, summary.total(PREDICTIONS))
        profile.scores = summary.histograms(scoring.PREDICTED_SCORES).buckets()
        profile.classes = many.named_counts(summary.counts(scoring.PREDICTED), self.classes.names)
        profile.add("accuracy", share_of(summary, _outcomes))
        profile.shares |= scoring.decision_shares(summary, lambda one: self._class_counts(one).pooled())
        scoring.profile_ranking(profile, many.ClassRankings(summary).pooled(), summary.largest_weight)
        profile.read_classes = partial(many.ranked_class_shares, summary, self._class_counts, self.classes.names)
        profile.read_evidence = partial(self._evidence, summary)
        return profile

    def tally(self, tallies: Tallies) -> None:
        tallies.add_classes(scoring.PREDICTED, self.classes.names)
        tallies.add_scores(scoring.PREDICTED_SCORES)
        tallies.add_class_scores(many.CLASS_SCORES, 1 << CLASS_BITS, iter)
        scoring.tally_calibration(tallies)
        if tallies.has(_BY_CLASS):
            places, codes, (found, false_alarms, labelled) = tallies.cells(_BY_CLASS)
            tallies.add_decisions(places, found, false_alarms, labelled - found, codes)
            places, _, (pairs, all_right) = tallies.cells(_PAIRS_AND_ALL_RIGHT)
            tallies.add_share("accuracy", places, pairs - all_right, all_right)

    def losses(self, pairs: Pairs) -> list[Losses]:
        false_alarms, misses = self.mistakes(pairs).sizes.values()
        return losses_of_decisions(lengths_of(pairs.label) // CODE.itemsize - misses, false_alarms, misses)

    def mistakes(self, pairs: Pairs) -> Mistakes:
        by_kind = zip(self.kinds_of_mistake, self._wrong_classes(pairs), strict=True)
        sizes = {kind: np.bincount(keys >> CLASS_BITS, minlength=len(pairs)) for kind, keys in by_kind}
        return Mistakes(sizes, lambda rows: self._describe(pairs.take(rows)))

    def notices(self, summary: SeriesSummary, least: int) -> Iterator[Notice]:
        scored, listed = set(summary.histograms(many.CLASS_SCORES).keys.tolist()), self._scores.listed_codes
        of_classes = [*many.class_notices(self._class_counts(summary), scored, listed, self.classes.names, least)]
        yield from of_classes
        if not of_classes and scoring.is_reversed(many.ClassRankings(summary).pooled(), summary.largest_weight):
            yield Notice("reversed", "the AUC is provably under 0.5; check the order of `classes`")

    def details(self, summary: SeriesSummary) -> dict[str, Any]:
        names, pairs = self.classes.names, summary.counts(_PAIRS_AND_ALL_RIGHT).dense(1)[0].item()
        confusions = {
            names[code]: one._replace(tn=max(pairs - one.total, 0))._asdict()
            for code, one in self._class_counts(summary).by_class().items()
        }
        return many.ClassRankings(summary).details(names) | {"class_confusion": confusions}

    def _evidence(self, summary: SeriesSummary) -> Evidence:
        evidence = scoring.fbeta_evidence(summary, self._class_counts(summary).pooled(), self.config.beta)
        return evidence | scoring.probability_evidence(summary, summary.histograms(many.CLASS_SCORES).pooled)

    def _describe(self, pairs: Pairs) -> dict[str, Column | Array]:
        both = zip(("wrongly_flagged", "missed"), self._wrong_classes(pairs), strict=True)
        return {name: self.classes.listed(keys & BACKGROUND, keys >> CLASS_BITS, len(pairs)) for name, keys in both}

    def _wrong_classes(self, pairs: Pairs) -> tuple[Array, Array]:
        """The classes that were flagged wrongly, and those that were missed. Each has its row in its high bits."""
        (scores, owners), (codes, label_owners) = unpack(pairs.prediction, many.SCORE), unpack(pairs.label, CODE)
        flagged = (owners << CLASS_BITS | scores["code"])[self.config.flags(scores["score"], pairs, owners)]
        true = label_owners << CLASS_BITS | codes
        return np.setdiff1d(flagged, true), np.setdiff1d(true, flagged)

    def _class_counts(self, summary: SeriesSummary) -> many.ClassCounts:
        found, false_alarms, labelled = summary.counts(_BY_CLASS).dense(self.classes.size)
        return many.ClassCounts(found, false_alarms, remainder(labelled, found))


def _outcomes(summary: SeriesSummary) -> Outcomes:
    pairs, all_right = summary.counts(_PAIRS_AND_ALL_RIGHT).dense(1)[:, 0].tolist()
    return remainder(pairs, all_right).item(), all_right
