"""One binary, multiclass or multilabel model in depth."""

from dashboards.findings import OF_MODEL, finding_marks, finding_panels
from dashboards.layout import choice, dashboard
from dashboards.panels import banded_graph, curve, graph, stat, table
from dashboards.queries import SLICE, of_each_model, of_model
from dashboards.shared import (
    CONFUSION,
    DRIFT,
    PAIRS,
    VOLUME,
    WORST_CLASSES,
    model_variables,
    proven_drops,
    proxy_panels,
)

_AVERAGE = 'average=~"|$average"'  # a binary model's figures have no average
_MAIN = {"Precision": "precision", "Recall": "recall", "Accuracy": "accuracy", "ROC AUC": "roc_auc"}
_COMPARED = {"F1": "f1", **_MAIN, "Average precision": "average_precision"}
_BY_SLICE = {"F1": "f1", "Precision": "precision", "Recall": "recall", "Accuracy": "accuracy", "Pairs": "window_pairs"}
_BY_CLASS = {"F1": "f1", "Precision": "precision", "Recall": "recall", "ROC AUC": "roc_auc", "Labels": "support"}

_now = [
    stat(title, f"{title} over the window.", of_model(name, _AVERAGE)) for title, name in {"F1": "f1", **_MAIN}.items()
]
_trends = [
    banded_graph(
        title,
        "The band is the 95% interval. With many classes, only accuracy has one.",
        *(of_model(name + end, _AVERAGE) for end in ("", "_lower", "_upper")),
    )
    for title, name in _MAIN.items()
]
_curves = [
    curve(
        "Precision-recall",
        "Precision against recall, for every model.",
        of_each_model("pr_curve_precision", by="model, recall"),
        x="recall",
    ),
    curve(
        "ROC",
        "True against false positive rate, for every model.",
        of_each_model("roc_curve_tpr", by="model, fpr"),
        x="fpr",
    ),
]
_models = [
    table(
        "Side by side",
        "Every model of the monitor. Compare only models that see the same traffic.",
        {title: of_each_model(name, _AVERAGE) for title, name in (_COMPARED | {"Pairs": "window_pairs"}).items()},
    ),
    graph("F1 of each model", "Champion and challengers over time.", {"{{model}}": of_each_model("f1", _AVERAGE)}),
]
_parts = [
    table(
        "Slices",
        "Worst first. A slice with few pairs is noisy.",
        {title: of_model(f"slice_{name}", _AVERAGE, by=SLICE) for title, name in _BY_SLICE.items()},
    ),
    table(
        "Classes",
        "Worst first. Empty for a binary model.",
        {title: of_model(f"class_{name}", by="class") for title, name in _BY_CLASS.items()},
    ),
]
_binary = [
    graph(
        "Positive rate",
        "Precision follows the share of positives, even when the model has not changed.",
        {"labels": of_model("positive_rate"), "predictions": of_model("predicted_positive_rate")},
    ),
    graph(
        "Estimates before labels",
        "What to expect if the baseline's calibration still holds.",
        {title: of_model(f"estimated_{name}") for title, name in _MAIN.items()},
    ),
]
_projected = [
    *(
        banded_graph(
            f"Projected {name}",
            "What the predictions made in the window will show once every label is in, with the 95% interval.",
            *(of_model(f"projected_{name}{end}") for end in ("", "_lower", "_upper")),
        )
        for name in ("precision", "recall")
    ),
    graph(
        "Label maturity",
        "The share of the expected labels that has come. Empty until one label_wait has passed.",
        {"maturity": of_model("label_maturity")},
        "percentunit",
    ),
]
_amounts = [
    graph(
        "Amounts",
        "Precision and recall by amount. Empty unless the monitor maps an amount.",
        {"precision": of_model("amount_precision"), "recall": of_model("amount_recall")},
    ),
    graph(
        "Amount in mistakes",
        "The amount that was missed, and that which was flagged wrongly, within the window.",
        {
            "missed": of_model("amount_confusion", 'actual="positive"', 'predicted="negative"'),
            "flagged wrongly": of_model("amount_confusion", 'actual="negative"', 'predicted="positive"'),
        },
        "short",
    ),
]
_decisions = [
    graph(
        "Cost",
        "The cost of the mistakes for each pair. Empty without the key costs.",
        {"at the threshold in use": of_model("mean_cost"), "at the best threshold": of_model("best_mean_cost")},
    ),
    graph(
        "Best threshold",
        "Where the window's mistakes would have cost least. Empty without the key costs.",
        {"threshold": of_model("best_threshold")},
    ),
    graph(
        "Fairness",
        "Equal groups have differences of 0 and a ratio of 1. Empty without the key fairness.",
        {
            name.replace("_", " ") + " by {{slice_by}}": of_model(name, by="slice_by")
            for name in ("demographic_parity_difference", "demographic_parity_ratio", "equalized_odds_difference")
        },
    ),
]
_calibration = graph(
    "Calibration",
    "Lower is better. Only for scores that are probabilities.",
    {name: of_model(name) for name in ("brier_score", "log_loss", "calibration_error")},
)

DASHBOARD = dashboard(
    "classifier",
    "One classifier in depth, and its rivals beside it.",
    [*model_variables("binary|multiclass|multilabel"), choice("average", "macro", "micro", "weighted")],
    {
        "Quality": [[*_now, PAIRS], _trends],
        "Findings": finding_panels(*OF_MODEL),
        "Errors": [[CONFUSION, *_curves], _parts, [WORST_CLASSES]],
        "Change": [[proven_drops(*_MAIN.values()), DRIFT], [_calibration, VOLUME]],
        "Champion against challenger": [_models],
        "Binary models only": [_binary, _projected, _amounts, _decisions],
        "With a proxy": [proxy_panels("corrected_accuracy")],
    },
    finding_marks(*OF_MODEL),
)
