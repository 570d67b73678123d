"""For each task: random records, and what scikit-learn or pycocotools makes of some pairs of them."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import pytrec_eval
from sklearn import metrics

from harness.coco import coco_evaluation, quietly, scene

CLASSES = ["a", "b", "c", "d"]
AVERAGES = ("macro", "micro", "weighted")
COCO_FIGURES = {
    **{
        name: ("mean_average_precision", ("iou", iou), ("area", area))
        for name, iou, area in [("ap", "0.50:0.95", "all"), ("ap50", "0.50", "all"), ("ap75", "0.75", "all")]
        + [(f"ap_{area}", "0.50:0.95", area) for area in ("small", "medium", "large")]
    },
    **{f"ar{n}": ("mean_average_recall", ("area", "all"), ("max_detections", n)) for n in (1, 10, 100)},
    **{f"ar_{a}": ("mean_average_recall", ("area", a), ("max_detections", 100)) for a in ("small", "medium", "large")},
}


class Oracle(NamedTuple):
    keys: dict
    label_field: str
    default_label: object
    make: object
    """From a random generator to a prediction's fields and some differing labels for it."""
    figures: object
    """From predictions and labels to {(metric, *label pairs): value or None}."""
    combine: object = lambda earlier, later: later
    """What two labels of one id amount to."""


def assert_figures(page, expected, tolerance=1e-9, **labels):
    for (name, *more), value in expected.items():
        wanted = None if value is None or np.isnan(value) else pytest.approx(value, abs=tolerance, rel=tolerance)
        assert page(name, **dict(more), **labels) == wanted, (name, more, labels)


class _Weighted:
    """scikit-learn's metrics, each with this `sample_weight`."""

    def __init__(self, weights):
        self.weights = weights

    def __getattr__(self, name):
        return partial(getattr(metrics, name), sample_weight=self.weights)

    def repeated(self, times):
        return _Weighted(None if self.weights is None else np.repeat(self.weights, times))


def _ranking(sk, truth, scores, *labels, prefix=""):
    return {
        (f"{prefix}roc_auc", *labels): sk.roc_auc_score(truth, scores) if 0 < sum(truth) < len(truth) else None,
        (f"{prefix}average_precision", *labels): sk.average_precision_score(truth, scores) if any(truth) else None,
    }


@quietly
def binary_figures(predictions, truth, weights=None):
    sk = _Weighted(weights)
    scores = np.array([one["score"] for one in predictions])
    flagged, both = scores >= 0.5, len(set(truth)) == 2
    return _ranking(sk, truth, scores) | {
        ("accuracy",): sk.accuracy_score(truth, flagged),
        ("balanced_accuracy",): sk.balanced_accuracy_score(truth, flagged) if both else None,
        ("precision",): sk.precision_score(truth, flagged, zero_division=np.nan),
        ("recall",): sk.recall_score(truth, flagged, zero_division=np.nan),
        ("fbeta", ("beta", 2)): sk.fbeta_score(truth, flagged, beta=2, zero_division=np.nan),
        ("mcc",): sk.matthews_corrcoef(truth, flagged) if both and len(set(flagged)) == 2 else None,
        ("brier_score",): sk.brier_score_loss(truth, scores, labels=[0, 1]),
        ("log_loss",): sk.log_loss(truth, scores, labels=[0, 1]),
    }


def _many_class_figures(sk, truth, flagged, scores):
    """From indicator matrices with a column for each of CLASSES."""
    figures, seen = {}, np.flatnonzero((truth | flagged).any(axis=0))
    for average in AVERAGES if len(seen) else ():
        *means, _ = sk.precision_recall_fscore_support(truth, flagged, labels=seen, average=average, zero_division=0)
        has_weight = average != "weighted" or truth.any()
        defined = (flagged.any(), truth.any(), True) if average == "micro" else (has_weight,) * 3
        for name, value, is_defined in zip(("precision", "recall", "f1"), means, defined, strict=True):
            figures[name, ("average", average)] = value if is_defined else None
    for at, name in enumerate(CLASSES):
        figures |= _ranking(sk, truth[:, at], scores[:, at], ("class", name), prefix="class_")
    for metric in ("roc_auc", "average_precision"):
        by_class = np.array([figures[f"class_{metric}", ("class", name)] for name in CLASSES], float)
        known = ~np.isnan(by_class)
        for average, weights in (("macro", known), ("weighted", np.average(truth, axis=0, weights=sk.weights))):
            figures[metric, ("average", average)] = (
                np.average(by_class[known], weights=weights[known]) if known.any() else None
            )
    return figures | _ranking(sk.repeated(len(CLASSES)), truth.ravel(), scores.ravel(), ("average", "micro"))


def _score_matrix(predictions):
    return np.array([[one["scores"][name] for name in CLASSES] for one in predictions])


@quietly
def multiclass_figures(predictions, labels, weights=None):
    sk = _Weighted(weights)
    scores, truth = _score_matrix(predictions), np.array([CLASSES.index(label) for label in labels])
    picked, every, one_hot = scores.argmax(axis=1), range(len(CLASSES)), np.eye(len(CLASSES), dtype=bool)
    return _many_class_figures(sk, one_hot[truth], one_hot[picked], scores) | {
        ("accuracy",): sk.accuracy_score(truth, picked),
        ("balanced_accuracy",): sk.balanced_accuracy_score(truth, picked),
        ("mcc",): sk.matthews_corrcoef(truth, picked) if min(len(set(truth)), len(set(picked))) > 1 else None,
        ("top_k_accuracy", ("k", 2)): sk.top_k_accuracy_score(truth, scores, k=2, labels=every),
        ("fbeta", ("beta", 2), ("average", "macro")): sk.fbeta_score(truth, picked, beta=2, average="macro"),
        ("log_loss",): sk.log_loss(truth, scores, labels=every),
        ("brier_score",): sk.brier_score_loss(truth, scores, labels=every),
    }


@quietly
def multilabel_figures(predictions, labels, weights=None):
    sk = _Weighted(weights)
    scores, truth = _score_matrix(predictions), np.array([[name in label for name in CLASSES] for label in labels])
    return _many_class_figures(sk, truth, scores >= 0.5, scores) | {
        ("accuracy",): sk.accuracy_score(truth, scores >= 0.5),
        ("log_loss",): sk.repeated(len(CLASSES)).log_loss(truth.ravel(), scores.ravel(), labels=[False, True]),
    }


def _percentage_error(truth, values, weights):
    weights = np.repeat(np.ones(len(truth)) if weights is None else weights, truth.size // len(truth))
    truth, values, weights = (np.ravel(one)[truth.ravel() != 0] for one in (truth, values, weights))
    return metrics.mean_absolute_percentage_error(truth, values, sample_weight=weights) if weights.any() else None


@quietly
def regression_figures(predictions, labels, weights=None):
    sk = _Weighted(weights)
    values, truth = np.array([one["value"] for one in predictions]), np.array(labels)
    size = sk.mean_absolute_error(truth, np.zeros(truth.shape))
    return {
        ("mean_absolute_error",): sk.mean_absolute_error(truth, values),
        ("mean_squared_error",): sk.mean_squared_error(truth, values),
        ("root_mean_squared_error",): np.sqrt(sk.mean_squared_error(truth, values)),
        ("mean_error",): np.average(values - truth, weights=weights),
        ("mean_absolute_percentage_error",): _percentage_error(truth, values, weights),
        ("weighted_absolute_percentage_error",): sk.mean_absolute_error(truth, values) / size if size else None,
        ("r2",): sk.r2_score(truth, values) if np.ptp(truth) else None,
    }


@quietly
@quietly
def detection_figures(predictions, labels, weights=None):
    """pycocotools has no weights, so they must be whole numbers, and each image is repeated so often."""
    copies = np.repeat(np.arange(len(labels)), 1 if weights is None else np.array(weights, int))
    predictions, labels = ([own[at] for at in copies] for own in (predictions, labels))
    if not any(labels):
        return dict.fromkeys(COCO_FIGURES.values())
    evaluation = coco_evaluation(predictions, labels)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {
        key: None if value < 0 else value for key, value in zip(COCO_FIGURES.values(), evaluation.stats, strict=True)
    }


TREC_MEASURES = {
    "ndcg": "ndcg_cut",
    "mean_reciprocal_rank": "recip_rank",
    "precision_at_k": "P",
    "recall_at_k": "recall",
    "average_precision_at_k": "map_cut",
    "hit_rate": "success",
}


def ranking_figures(predictions, labels, weights=None):
    """By trec_eval. It is told of a repeated item as of an unknown one, and of an empty list as of one such item."""
    figures, weights = {}, np.ones(len(labels)) if weights is None else np.array(weights)
    grades = {
        str(n): {"none": 0} | {item: max(grade, 0) for item, grade in own.items()} for n, own in enumerate(labels)
    }
    has_relevant = np.array([any(own.values()) for own in grades.values()])
    for k in (1, 3, 10):
        lists = [
            [f"{item}{'!' * own[:at].count(item)}" for at, item in enumerate(own)] or ["!"]
            for own in (one["items"][:k] for one in predictions)
        ]
        run = {str(n): {item: -float(rank) for rank, item in enumerate(own)} for n, own in enumerate(lists)}
        for name, measure in TREC_MEASURES.items():
            found = pytrec_eval.RelevanceEvaluator(grades, [measure + f".{k}" * (measure != "recip_rank")]).evaluate(
                run
            )
            values = [value for n in run for value in found[n].values()]
            used = weights * (has_relevant | (name not in ("ndcg", "recall_at_k", "average_precision_at_k")))
            figures[name, ("k", k)] = np.average(values, weights=used) if used.any() else None
    return figures


def _ranking_records(rng):
    def grades():
        return {str(item): int(rng.integers(-1, 4)) for item in rng.choice(14, rng.integers(5), replace=False)}

    return {"items": rng.integers(14, size=rng.choice([0, 2, 8, 15])).tolist()}, [grades() for _ in range(3)]


def _detection_records(rng):
    prediction, truth = scene(rng)
    return prediction, [truth, truth[1:], scene(rng)[1]]


def _scores(values):
    return {"scores": dict(zip(CLASSES, values.tolist(), strict=True))}


ORACLES = {
    "binary": Oracle(
        {"beta": [2]}, "label", 0, lambda rng: ({"score": round(rng.random(), 1)}, [0, 1]), binary_figures
    ),
    "multiclass": Oracle(
        {"top_k": [2], "beta": [2]},
        "label",
        "a",
        lambda rng: (_scores(rng.dirichlet([1] * 4)), CLASSES),
        multiclass_figures,
    ),
    "multilabel": Oracle(
        {},
        "label",
        [],
        lambda rng: (_scores(rng.random(4).round(1)), [[c for c in CLASSES if rng.random() < 0.4] for _ in range(3)]),
        multilabel_figures,
    ),
    "regression": Oracle(
        {}, "label", 0, lambda rng: ({"value": rng.normal()}, rng.normal(size=3).tolist()), regression_figures
    ),
    "detection": Oracle({"box_format": "xywh"}, "objects", [], _detection_records, detection_figures),
    "ranking": Oracle({"k": [3, 1, 10]}, "relevant", {}, _ranking_records, ranking_figures, combine=operator.or_),
    "rating": Oracle(
        {"scale": [1, 5]},
        "label",
        3,
        lambda rng: ({}, rng.uniform(1, 5, 3).tolist()),
        lambda predictions, labels, weights=None: {("mean_rating",): np.average(labels, weights=weights)},
    ),
}
