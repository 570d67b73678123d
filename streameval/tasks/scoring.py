"""What the tasks with scores share: their scale, their losses, and the figures of a ranking."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.batches import Pairs, Predictions
from streameval.core.columns import distinct_values
from streameval.core.config import MonitorConfig
from streameval.core.errors import Rejection
from streameval.core.metrics import Figures, Metric, Sample
from streameval.stats import tally
from streameval.stats.calibration import EPSILON, bin_of, surprise
from streameval.stats.confusion import Confusion, ratio
from streameval.stats.counts import Counts
from streameval.stats.evidence import among, worth
from streameval.stats.histogram import Buckets
from streameval.stats.intervals import Bounds, Mean, Share
from streameval.stats.profile import COMPARED_RECALLS, Evidence, Profile
from streameval.stats.ranking import Bounded, Ranking
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import PAIRS, SeriesSummary
from streameval.stats.sums import from_fixed, to_fixed
from streameval.stats.tables import CountsTable, HistogramsTable, Tables
from streameval.stats.tally import Tallies
from streameval.stats.weights import Outcomes, weighted_share
from streameval.tasks.class_codes import ONE_CLASS

Beta = Annotated[float, Meta(gt=0, le=1e6)]

ROUNDING_SLACK = 1e-3
"""How far outside [0, 1] a probability may be. It is one step of a float16."""

PREDICTED = CountsTable("predicted", words=ONE_CLASS)
"""Predictions by their class."""
PREDICTED_SCORES = HistogramsTable("predicted_scores")
LOSSES = CountsTable("losses", 5)
CALIBRATION = CountsTable("calibration", 4)

OF_PROBABILITIES = ("brier_score", "log_loss", "calibration_error")
RANGES: dict[str, tuple[float, float]] = {"mcc": (-1, 1), "log_loss": (0, math.inf)}

_WORST_SURPRISE = -math.log(EPSILON)
_Z_OF_TEN_BINS = 6
"""Ten independent z's have a length over this once in ten thousand times."""
_RECALL_STEPS = np.arange(21) / 20
_FPR_STEPS = np.sort(np.append(_RECALL_STEPS, (0.0001, 0.001, 0.01)))
OUT_OF_SCALE = "is outside [0, 1]; for logits or other scales set `score_type: raw`"


class ScoredConfig(MonitorConfig, kw_only=True):
    score_type: Literal["probability", "raw"] = "probability"

    @property
    def probability(self) -> bool:
        return self.score_type == "probability"

    def is_in_scale(self, scores: Array) -> Array:
        return np.abs(scores - 0.5) <= 0.5 + ROUNDING_SLACK if self.probability else np.isfinite(scores)

    def without_rounding(self, scores: Array) -> Array:
        """What a float32 has moved just past 0 or 1 is put back."""
        return scores.clip(0.0, 1.0) if self.probability else scores

    def read_scores(self, scores: list[float], field: str) -> list[float]:
        """From finite numbers."""
        if not self._may_be_rounded(scores):
            return scores
        if not self.is_in_scale(np.array(scores)).all():
            raise Rejection(OUT_OF_SCALE, field)
        mended: list[float] = self.without_rounding(np.array(scores)).tolist()
        return mended

    def _may_be_rounded(self, scores: list[float]) -> bool:
        return self.probability and bool(scores) and not 0 <= min(scores) <= max(scores) <= 1


class ThresholdConfig(ScoredConfig, kw_only=True):
    threshold: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is None and not self.probability:
            raise ValueError("`score_type: raw` needs a `threshold`, since 0.5 means nothing on an unknown scale")
        if self.probability and not all(0 <= cut <= 1 for cut in (self.cut, *self.model_cuts.values())):
            raise ValueError("`threshold` must lie in [0, 1], unless you set `score_type: raw`")

    @property
    def cut(self) -> float:
        return 0.5 if self.threshold is None else self.threshold

    @property
    def model_cuts(self) -> dict[str, float]:
        return {model: own.threshold for model, own in self.models.items() if own.threshold is not None}

    @property
    def thresholds(self) -> dict[str, Any]:
        """As `Task.counting` has them."""
        return {"threshold": self.cut, "models": self.model_cuts}

    def flags(self, scores: Array, batch: Predictions | Pairs, owners: Array | slice = slice(None)) -> Array:
        """Whether each score meets the threshold of its model. `owners` has the row of each, unless each is a row."""
        if not self.model_cuts:
            return scores >= self.cut
        models, places = distinct_values(batch.model)
        cuts = [self.model_cuts.get(model, self.cut) for model in models.to_pylist()]
        exact, rounded = np.array([cuts, list(map(_as_float32, cuts))])[:, places[owners]]
        meets: Array = (scores >= exact) | (scores == rounded)
        return meets

    @property
    def cut_as_float32(self) -> float:
        return _as_float32(self.cut)

    def without_rounding(self, scores: Array) -> Array:
        """Also, a float32 0.7 is a little less than 0.7, and must still meet that threshold."""
        scores = super().without_rounding(scores)
        if self.cut_as_float32 < self.cut:
            return np.where(scores == self.cut_as_float32, self.cut, scores)
        return scores

    def _may_be_rounded(self, scores: list[float]) -> bool:
        return super()._may_be_rounded(scores) or self.cut_as_float32 in scores


@cache
def _as_float32(value: float) -> float:
    return float(np.float32(value)) if 1e-37 < abs(value) < 1e38 else value


def loss_tables(rows: Rows, squared_errors: Array, log_losses: Array) -> Tables:
    return {LOSSES: rows.count(0, (1, *to_fixed(squared_errors), *to_fixed(log_losses)))}


def calibration_table(rows: Rows, probabilities: Array, outcomes: Array) -> Counts:
    return rows.whole.count(bin_of(probabilities), (1, outcomes, *to_fixed(probabilities)))


def tally_calibration(tallies: Tallies) -> None:
    if tallies.has(CALIBRATION):
        places, bins, (sizes, outcomes, *expected) = tallies.cells(CALIBRATION)
        tallies.add_to_calibration(places, tally.PAIRS, sizes)
        for columns, values in (
            (tally.BIN_SIZES, sizes),
            (tally.BIN_OUTCOMES, outcomes),
            (tally.BIN_SCORES, from_fixed(*expected)),
        ):
            tallies.add_to_calibration(places, columns.start + bins, values)


def loss_figures(selection: Selection) -> Iterator[Figures]:
    scored, *sums = selection.dense(LOSSES)[:, 0]
    yield Figures(m.BRIER_SCORE, {}, ratio(from_fixed(*sums[:2]), scored))
    yield Figures(m.LOG_LOSS, {}, ratio(from_fixed(*sums[2:]), scored))


def report_calibration(summary: SeriesSummary) -> Iterator[Sample]:
    sizes, outcomes, *expected = summary.counts(CALIBRATION).counts
    if sizes.sum():
        yield m.CALIBRATION_ERROR(float(np.abs(outcomes - from_fixed(*expected)).sum() / sizes.sum()))


def report_bounded(metric: Metric, figure: Bounded | None, **labels: str) -> Iterator[Sample]:
    if figure:
        yield metric(figure.value, **labels)
        yield m.DECLARED[f"{metric.name}_error_bound"](figure.error_bound, **labels)


def report_interval(metric: Metric, share: Share | None, **labels: str) -> list[Sample]:
    return (
        [bound(end, **labels) for bound, end in zip(m.INTERVALS[metric], share.interval(), strict=True)]
        if share
        else []
    )


def report_curves(ranking: Ranking) -> Iterator[Sample]:
    yield m.BREAK_EVEN(ranking.break_even())
    if ranking.positives:
        for recall, precision in zip(_RECALL_STEPS.tolist(), ranking.precision_at(_RECALL_STEPS).tolist(), strict=True):
            yield m.PR_CURVE_PRECISION(precision, recall=f"{recall:g}")
    if ranking.roc_auc:
        for rate, height in zip(_FPR_STEPS, ranking.true_positive_rate_at(_FPR_STEPS).tolist(), strict=True):
            yield m.ROC_CURVE_TPR(height, fpr=f"{rate:g}")


def is_reversed(ranking: Ranking, largest_weight: float = 0) -> bool:
    """Whether its AUC is provably under one half."""
    auc, trials = ranking.roc_auc, min(ranking.positives, ranking.negatives) / (largest_weight or 1)
    return bool(auc and Share(auc.value, trials, auc.error_bound).proven()[1] < 0.5)


def decision_shares(summary: SeriesSummary, confusion_in: Callable[[SeriesSummary], Confusion]) -> dict[str, Share]:
    """Precision, recall and F1, where they are defined."""
    confusion = confusion_in(summary)
    squared = confusion_in(summary.squared) if summary.is_weighted else confusion
    return shares_of_decisions(confusion, squared, summary.largest_weight, summary.total(PAIRS))


def shares_of_decisions(confusion: Confusion, squared: Confusion, largest: float, pairs: float) -> dict[str, Share]:
    def share(outcomes: Callable[[Confusion], Outcomes]) -> Share | None:
        return weighted_share(outcomes(confusion), outcomes(squared), largest, pairs)

    shares = {"precision": share(lambda one: (one.fp, one.tp)), "recall": share(lambda one: (one.fn, one.tp))}
    if either := share(lambda one: (one.fp + one.fn, one.tp)):
        # A low F1 moves up to twice as far as the share of hits does, so it is less certain than that.
        trials = either.trials * min((1 + either.value) ** 2 / 2, 1)
        shares["f1"] = either._replace(value=2 * either.value / (1 + either.value), trials=trials)
    return {name: one for name, one in shares.items() if one}


def fbeta_evidence(summary: SeriesSummary, confusion: Confusion, betas: list[float]) -> Evidence:
    """It is the share of hits among the hits and both kinds of mistake, each weighed as beta says."""
    square = betas[0] ** 2 if betas else 1
    return {"fbeta": among(summary, confusion.tp + (square * confusion.fn + confusion.fp) / (1 + square))}


def mcc_evidence(summary: SeriesSummary, actual: Array, predicted: Array) -> Evidence:
    """From the labels and the predictions of each class. It rests on those outside the largest class."""
    outside = [max(float(counts.sum() - counts.max(initial=0)), 0) for counts in (actual, predicted)]
    return {"mcc": among(summary, math.sqrt(outside[0] * outside[1]), low=-1)}


def probability_evidence(
    summary: SeriesSummary, scores: Callable[[], Buckets], is_of_one_class: bool = False
) -> Evidence:
    """`scores` are by label. With `is_of_one_class`, only a record's true class has a log loss."""
    scored = summary.total(LOSSES)

    def log_loss(value: float) -> Mean:
        low, high, (negatives, positives) = scores()
        negatives = negatives * (not is_of_one_class)
        unknown = max(scored - negatives.sum() - positives.sum(), 0)
        squares = negatives @ surprise(1 - high) ** 2 + positives @ surprise(low) ** 2 + unknown * _WORST_SURPRISE**2
        return Mean(value, min(float(squares / scored), value * _WORST_SURPRISE), worth(summary, scored))

    def calibration_error(value: float) -> Bounds:
        """Noise in a bin adds to it whichever its sign, so the bound is for all of the bins at once."""
        sizes, outcomes, *expected = summary.counts(CALIBRATION).counts
        sizes, outcomes, expected_sums = (one[sizes > 0] for one in (sizes, outcomes, from_fixed(*expected)))
        rates, trials = np.array((outcomes, expected_sums)) / sizes, worth(summary, sizes.sum())
        spread = np.average((rates * (1 - rates)).max(axis=0) + (rates[0] - rates[1]) ** 2, weights=sizes)
        reach = _Z_OF_TEN_BINS * math.sqrt((spread + 1 / trials) / trials)
        return Bounds(value, max(value - reach, 0), min(value + reach, 1))

    brier_score = among(summary, scored, high=2 if is_of_one_class else 1)
    return {"brier_score": brier_score, "log_loss": log_loss, "calibration_error": calibration_error}


def unexported(config: ScoredConfig, **lists: tuple[str, list[Any]]) -> dict[str, str]:
    """`lists` has, for each metric that is exported once for each item of a list, that list's key and items."""
    needs = {metric: f"the key `{key}`" for metric, (key, items) in lists.items() if not items}
    return needs | ({} if config.probability else dict.fromkeys(OF_PROBABILITIES, "`score_type: probability`"))


def first_of_each(**lists: list[Any]) -> dict[str, str]:
    """As the labels of their metrics."""
    return {label: f"{items[0]:.15g}" for label, items in lists.items() if items}


def profile_ranking(profile: Profile, ranking: Ranking, largest_weight: float = 0) -> None:
    """With weights, a class is worth at least as many pairs as it would take of the heaviest."""
    positives, negatives = (count / (largest_weight or 1) for count in (ranking.positives, ranking.negatives))
    positives = min(positives, profile.pairs)
    if auc := ranking.roc_auc:
        # AUC is at least as certain as this many coin flips, whatever the scores (Hoeffding's bound for U-statistics).
        profile.add_share("roc_auc", auc.value, min(positives, negatives), auc.error_bound)
    if precision := ranking.average_precision:
        profile.add_share("average_precision", precision.value, positives, precision.error_bound)
        profile.add_share("break_even", ranking.break_even(), positives)
        profile.pr_curve = ranking.precision_at(COMPARED_RECALLS)
