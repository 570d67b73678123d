"""Every metric is declared once, here or in the one task that has it. All reports and the docs go by that."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from streameval.core.arrays import Array

PREFIX = "streameval_"
WINDOW_LABELS = ("monitor", "model", "window")

Kind = Literal["gauge", "counter", "histogram"]
DECLARED: dict[str, "Metric"] = {}
INTERVALS: dict["Metric", tuple["Metric", "Metric"]] = {}
DROPS: dict[str, "Metric"] = {}


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    help: str
    labels: tuple[str, ...]
    group: str
    kind: Kind
    is_in_figures: bool
    """Whether a task's `figures` has it, so that history does too. All that slices have is."""

    @property
    def is_windowed(self) -> bool:
        return "window" in self.labels

    @property
    def variant_label(self) -> str | None:
        """The label whose value a limit on it names."""
        return next((label for label in ("class", "quantile", "slice_by") if label in self.labels), None)

    @property
    def for_slices(self) -> "Metric | None":
        return DECLARED.get(f"slice_{self.name}")

    def __call__(self, value: float | None, **labels: str) -> "Sample":
        return Sample(self, labels, value)


class Sample(NamedTuple):
    """One figure. A value of None is undefined, and is left out of every report."""

    metric: Metric
    labels: dict[str, str]
    value: float | None
    suffix: str = ""


class Figures(NamedTuple):
    """One figure of many series: a float for each, which is NaN where it is undefined."""

    metric: Metric
    labels: dict[str, str]
    values: Array


def samples_at(figures: Iterable[Figures], place: int) -> list[Sample]:
    """The defined figures of one of their series."""
    found = (Sample(metric, labels, values.item(place)) for metric, labels, values in figures)
    return [sample for sample in found if not math.isnan(sample.value or 0)]


def picked(samples: Iterable[Sample], wanted: list[Sample]) -> Iterator[Sample]:
    """Those that have the metric and the labels of one that is wanted."""
    metrics = {one.metric for one in wanted}
    for sample in (sample for sample in samples if sample.metric in metrics and sample.value is not None):
        if any(sample.metric is one.metric and one.labels.items() <= sample.labels.items() for one in wanted):
            yield sample


class Group:
    """Declares the metrics under one heading of the docs."""

    def __init__(self, title: str, shared_labels: tuple[str, ...] = WINDOW_LABELS, in_figures: bool = False) -> None:
        self._title, self._in_figures = title, in_figures
        self._shared_labels = shared_labels

    def __call__(self, name: str, help: str, *labels: str, sliced: bool = False, kind: Kind | None = None) -> Metric:
        kind = kind or ("counter" if name.endswith("_total") else "gauge")
        metric = Metric(name, help, self._shared_labels + labels, self._title, kind, sliced or self._in_figures)
        DECLARED[name] = metric
        if sliced:
            self(f"slice_{name}", f"{help.rstrip('.')}, in one slice.", "slice_by", "slice", *labels)
        return metric

    def intervals(self, *metrics: Metric) -> None:
        for of in metrics:
            INTERVALS[of] = (
                self(f"{of.name}_lower", f"Lower end of the 95% interval of {of.name}.", *of.labels[3:]),
                self(f"{of.name}_upper", f"Upper end of the 95% interval of {of.name}.", *of.labels[3:]),
            )

    def drops(self, *metrics: Metric) -> None:
        for of in metrics:
            DROPS[of.name] = self(f"{of.name}_drop", f"Fall in {of.name} from the baseline that is proven; else 0.")


_in = Group("Volume")
WINDOW_PAIRS = _in("window_pairs", "Pairs of a prediction and its label in the window.", sliced=True)
WINDOW_WEIGHT = _in("window_weight", "Sum of the weights of the pairs, where there are weights.", sliced=True)
WINDOW_PREDICTIONS = _in("window_predictions", "Predictions made in the window, labelled or not.")
WINDOW_UNSCORED_PAIRS = _in("window_unscored_pairs", "Pairs left out because their two vectors differ in length.")

_in = Group("Confusion")
CONFUSION = _in("confusion", "Count, or weight, for each actual and predicted class.", "actual", "predicted")
ACCURACY = _in("accuracy", "Share of pairs predicted rightly.", sliced=True)
BALANCED_ACCURACY = _in("balanced_accuracy", "Mean of the recall of each class.", sliced=True)
PRECISION = _in("precision", "Share of predicted positives that are positive.", "average", sliced=True)
RECALL = _in("recall", "Share of positives that were predicted positive.", "average", sliced=True)
FALSE_POSITIVE_RATE = _in("false_positive_rate", "Share of negatives that were predicted positive.", sliced=True)
F1 = _in("f1", "Harmonic mean of precision and recall.", "average", sliced=True)
FBETA = _in("fbeta", "F-score that weighs recall beta times as much as precision.", "beta", "average")
MCC = _in("mcc", "Matthews correlation of predictions and labels.", sliced=True)
POSITIVE_RATE = _in("positive_rate", "Share of labels that are positive.", sliced=True)

_in = Group("Amounts")
AMOUNT_CONFUSION = _in(
    "amount_confusion", "Sum of weight × amount for each actual and predicted class.", "actual", "predicted"
)
AMOUNT_PRECISION = _in("amount_precision", "Share of the flagged amount that is positive.", sliced=True)
AMOUNT_RECALL = _in("amount_recall", "Share of the positive amount that was flagged.", sliced=True)

_in = Group("Costs", in_figures=True)
MEAN_COST = _in("mean_cost", "Cost of the mistakes for each pair, from the key costs.", sliced=True)
BEST_THRESHOLD = _in("best_threshold", "The threshold at which the mistakes would have cost least.")
BEST_MEAN_COST = _in("best_mean_cost", "The mean_cost at best_threshold.")
BEST_MEAN_COST_ERROR_BOUND = _in("best_mean_cost_error_bound", "Most that bucketing can have raised best_mean_cost.")

_in = Group("Fairness", in_figures=True)
DEMOGRAPHIC_PARITY_DIFFERENCE = _in(
    "demographic_parity_difference", "Highest share flagged in a group, less the lowest.", "slice_by"
)
DEMOGRAPHIC_PARITY_RATIO = _in(
    "demographic_parity_ratio", "Lowest share flagged in a group, over the highest.", "slice_by"
)
EQUALIZED_ODDS_DIFFERENCE = _in(
    "equalized_odds_difference", "Widest gap between groups in recall or in the false positive rate.", "slice_by"
)

_in = Group("Scores")
ROC_AUC = _in("roc_auc", "Area under the ROC curve.", "average", sliced=True)
ROC_AUC_ERROR_BOUND = _in("roc_auc_error_bound", "Most that bucketing can have moved roc_auc.", "average", sliced=True)
AVERAGE_PRECISION = _in("average_precision", "Step sum under the precision-recall curve.", "average", sliced=True)
AVERAGE_PRECISION_ERROR_BOUND = _in(
    "average_precision_error_bound", "Most that bucketing can have moved average_precision.", "average", sliced=True
)
BREAK_EVEN = _in("break_even", "Precision where it equals recall.")
PRECISION_AT_N = _in("precision_at_n", "Share of positives among the n highest scores.", "n")
RECALL_AT_N = _in("recall_at_n", "Share of all positives that lie among the n highest scores.", "n")
PR_CURVE_PRECISION = _in("pr_curve_precision", "Precision at the highest threshold that reaches a recall.", "recall")
ROC_CURVE_TPR = _in("roc_curve_tpr", "True positive rate at a false positive rate.", "fpr")

_in = Group("Intervals")
_in.intervals(ACCURACY, PRECISION, RECALL, ROC_AUC)

_in = Group("Calibration")
BRIER_SCORE = _in("brier_score", "Mean squared error of the predicted probabilities.", sliced=True)
LOG_LOSS = _in("log_loss", "Mean negative log of the probability given to the truth, in nats.", sliced=True)
CALIBRATION_ERROR = _in("calibration_error", "Mean gap between predicted and observed rates, over ten even bins.")

_in = Group("Many classes")
CLASS_PRECISION = _in("class_precision", "Precision of one class.", "class")
CLASS_RECALL = _in("class_recall", "Recall of one class.", "class")
CLASS_F1 = _in("class_f1", "F1 of one class.", "class")
CLASS_SUPPORT = _in("class_support", "Labels, or objects, of one class.", "class")
CLASS_ROC_AUC = _in("class_roc_auc", "ROC AUC of one class against the rest.", "class")
CLASS_ROC_AUC_ERROR_BOUND = _in("class_roc_auc_error_bound", "Most that bucketing can have moved it.", "class")
CLASS_AVERAGE_PRECISION = _in("class_average_precision", "Average precision of one class against the rest.", "class")
CLASS_AVERAGE_PRECISION_ERROR_BOUND = _in(
    "class_average_precision_error_bound", "Most that bucketing can have moved it.", "class"
)
TOP_K_ACCURACY = _in("top_k_accuracy", "Share of labels found among the k highest scores.", "k", sliced=True)

_in = Group("Detection")
MEAN_AVERAGE_PRECISION = _in("mean_average_precision", "Box AP, averaged over classes.", "iou", "area", sliced=True)
MEAN_AVERAGE_PRECISION_ERROR_BOUND = _in(
    "mean_average_precision_error_bound", "Most that the order within buckets and ties can change it.", "iou", "area"
)
MEAN_AVERAGE_RECALL = _in(
    "mean_average_recall",
    "Box recall, averaged over classes and IoU thresholds.",
    "area",
    "max_detections",
    sliced=True,
)
MEAN_IOU = _in("mean_iou", "Mean overlap of the true positives at the working thresholds.", sliced=True)
CLASS_BOX_AVERAGE_PRECISION = _in("class_box_average_precision", "Box AP of one class.", "class")
BOX_ERRORS = _in("box_errors", "Wrong and missed boxes at the working thresholds, by TIDE's types.", "type")
CLASS_BOX_ERRORS = _in("class_box_errors", "The box errors of one class.", "type", "class")

_in = Group("Regression")
MEAN_ABSOLUTE_ERROR = _in("mean_absolute_error", "Mean size of the error.", sliced=True)
MEAN_SQUARED_ERROR = _in("mean_squared_error", "Mean square of the error.", sliced=True)
ROOT_MEAN_SQUARED_ERROR = _in("root_mean_squared_error", "Square root of the mean squared error.", sliced=True)
MEAN_ERROR = _in("mean_error", "Mean of prediction minus label.", sliced=True)
R2 = _in("r2", "Share of the labels' variance that the predictions explain.", sliced=True)
COSINE_DISTANCE = _in("cosine_distance", "Mean of one minus the cosine between the two vectors.", sliced=True)
MEAN_ABSOLUTE_PERCENTAGE_ERROR = _in(
    "mean_absolute_percentage_error", "Mean size of the error as a share of its label, if that is not 0.", sliced=True
)
WEIGHTED_ABSOLUTE_PERCENTAGE_ERROR = _in(
    "weighted_absolute_percentage_error", "Sum of the sizes of the errors over that of the labels.", sliced=True
)
PINBALL_LOSS = _in("pinball_loss", "Mean pinball loss of a predicted quantile.", "quantile", sliced=True)
QUANTILE_COVERAGE = _in(
    "quantile_coverage", "Share of the labels that are at or under a predicted quantile.", "quantile", sliced=True
)

_in = Group("Proven change")
_in.drops(PRECISION, RECALL, ACCURACY, ROC_AUC)
MEAN_ABSOLUTE_ERROR_RISE = _in("mean_absolute_error_rise", "Rise in MAE from the baseline that is proven; else 0.")
BEST_CASE = _in(
    "best_case", "Best value that the evidence allows, for each metric with a floor or ceiling.", "metric", "class"
)

_in = Group("From predictions alone")
PREDICTED_POSITIVE_RATE = _in("predicted_positive_rate", "Share of the window's predictions that are positive.")
PREDICTION_PSI = _in("prediction_psi", "Population stability index of the predictions against the baseline.")
PREDICTION_PSI_LOWER = _in("prediction_psi_lower", "The part of prediction_psi that chance cannot explain.")
PREDICTION_KS = _in("prediction_ks", "Kolmogorov-Smirnov distance of the scores or values from the baseline.")
ESTIMATES = {
    metric.name: _in(f"estimated_{metric.name}", f"The {metric.name} to expect if the baseline's calibration holds.")
    for metric in (PRECISION, RECALL, ACCURACY, ROC_AUC)
}

_in = Group("Once every label is in")
PROJECTED = {
    of.name: _in(
        f"projected_{of.name}", f"The {of.name} of the predictions made in the window, once all labels are in."
    )
    for of in (PRECISION, RECALL, POSITIVE_RATE)
}
_in.intervals(*PROJECTED.values())
LABEL_MATURITY = _in("label_maturity", "Share that has come of the labels expected for the window's predictions.")

_in = Group("Features")
FEATURE_PSI = _in("feature_psi", "Population stability index of an input against the baseline.", "feature")
FEATURE_KS = _in("feature_ks", "Kolmogorov-Smirnov distance of a numeric input from the baseline.", "feature")
FEATURE_DISTANCE = _in(
    "feature_distance", "How far a vector input's mean is from the baseline's, in standard deviations.", "feature"
)
FEATURE_MISSING_RATE = _in("feature_missing_rate", "Share of the predictions that lack an input.", "feature")
FEATURE_MEAN = _in("feature_mean", "Mean of a numeric input, where it is present.", "feature")

_in = Group("The stream", ("monitor",))
RECORDS = _in("records_total", "Records read: accepted, duplicate, skipped or rejected.", "stream", "outcome")
REJECTIONS = _in("rejections_total", "Records rejected, by cause.", "stream", "reason")
LABEL_CORRECTIONS = _in("label_corrections_total", "Labels that replaced a differing one.")
UNMATCHED = _in("unmatched_total", "Records forgotten without having found their other half.", "stream")
LATE_RECORDS = _in("late_records_total", "Records read after ids of their time had been forgotten.", "stream")
WAITING_RECORDS = _in("waiting_records", "Records that wait for their other half.", "stream")
LABEL_DELAY = _in("label_delay_seconds", "Time from a prediction to its first label.", kind="histogram")
LAST_RECORD_TIMESTAMP = _in("last_record_timestamp_seconds", "Latest arrival of a usable record.", "stream")
WINDOW_COVERAGE = _in("window_coverage", "Share of the window's span that is counted in full since an edit.", "window")
LEDGER_BYTES = _in("ledger_bytes", "Size of the ledger's files.")
LEDGER_OLDEST = _in("ledger_oldest_timestamp_seconds", "Time of the oldest record in the ledger.")
SOURCE_RECORDS = _in("source_records_total", "Records read from one named source.", "stream", "source", "outcome")
SOURCE_LAST_RECORD_TIMESTAMP = _in(
    "source_last_record_timestamp_seconds", "Latest arrival from it.", "stream", "source"
)
STREAM_TIMESTAMP = _in("stream_timestamp_seconds", "Stream time: every partition has been read up to here.")
OVERFLOW = _in("overflow_total", "Values counted as __other__ because a limit was reached.", "limit")

_in = Group(
    "Findings", ("monitor", "kind", "severity", "model", "metric", "slice_by", "slice", "feature", "class", "segment")
)
FINDING = _in("finding", "1 for each open finding.")
FINDING_BEFORE = _in("finding_before", "What the figure was held against: its usual value, a limit, or a rival's.")
FINDING_NOW = _in("finding_now", "The figure when the finding opened.")
FINDING_LATEST = _in("finding_latest", "The figure now.")
FINDING_ONSET = _in("finding_onset_timestamp_seconds", "The best estimate of when the fault began, in stream time.")
FINDING_START = _in("finding_start_timestamp_seconds", "When the finding opened, in stream time.")

_in = Group("Alert settings", ("monitor",))
MONITOR_INFO = _in("monitor_info", "Always 1; names the monitor's task.", "task")
FLOOR = _in("floor", "The least acceptable value of a metric, from alerts.floors.", "metric", "class")
CEILING = _in("ceiling", "The greatest acceptable value of a metric, from alerts.ceilings.", "metric", "class")
LEAST_DROP = _in("least_drop", "The smallest drop that opens a finding, from alerts.least_drop.")
MAX_PSI = _in("max_psi", "The smallest PSI that opens a finding of drift, from alerts.max_psi.")
SILENCE_LIMIT = _in("silence_limit_seconds", "How long a stream may be silent before an alert.", "stream")
SOURCE_SILENCE_LIMIT = _in("source_silence_limit_seconds", "Likewise for one named source.", "stream", "source")
CHECKPOINT_INTERVAL = _in("checkpoint_interval_seconds", "The configured time between checkpoints.")

_in = Group("The daemon", ())
MONITOR_UP = _in("monitor_up", "1 while a monitor runs; 0 once a fault of its own has stopped it.", "monitor")
KAFKA_UP = _in("kafka_up", "1 while the brokers answer every monitor; else 0.")
KAFKA_LAG = _in("kafka_lag_records", "Offsets not yet read.", "topic", "partition")
KAFKA_LOST = _in("kafka_lost_records_total", "Offsets that Kafka deleted before they were read.", "topic", "partition")
KAFKA_TOPIC_RESETS = _in("kafka_topic_resets_total", "Times that a topic was found remade or cut short.", "topic")
KAFKA_TOPIC_MISSING = _in("kafka_topic_missing", "1 while a configured topic does not exist; else 0.", "topic")
CHECKPOINT_TIMESTAMP = _in("checkpoint_timestamp_seconds", "Time of the oldest of the monitors' last checkpoints.")
BUILD_INFO = _in("build_info", "Always 1; names the version.", "version")
MONITOR_TOPIC_MISSING = _in("monitor_topic_missing", "kafka_topic_missing, for each monitor.", "monitor", "topic")
ALERT_LABELS = _in("alert_labels", "1 for a monitor that has alerts.labels, which it carries.", "monitor")
CONFIG_RELOAD_FAILED = _in("config_reload_failed", "1 while the last reload stands refused; else 0.")
CONFIG_NEEDS_RESTART = _in("config_needs_restart", "1 for each edited key that only a restart applies.", "key")

ALERTED_ON = {FINDING, FINDING_BEFORE, FINDING_NOW, FINDING_LATEST, FINDING_ONSET, FINDING_START}
ALERTED_ON |= {STREAM_TIMESTAMP, OVERFLOW, MONITOR_UP, MONITOR_TOPIC_MISSING, ALERT_LABELS}
"""They carry a monitor's `alerts.labels`, since a rule cannot copy labels whose names it does not know."""
