"""Every exported quality metric has bounds for a limit, and they hold the truth."""

import numpy as np
import pytest

from streameval.core import metrics as m
from streameval.core.alerts_config import Limit
from streameval.stats.evidence import exported_values, limited_figures
from streameval.stats.summary import SeriesName, Summary
from streameval.tasks.measures.fairness import Fairness
from streameval.tasks.measures.quantiles import Quantiles
from streameval.timeline.view import counts_layer
from tests.support.engine import Driven
from tests.support.oracles import ORACLES

MODELS, PAIRS = 12, 150
NO_QUALITY = (
    "_lower",
    "_upper",
    "_error_bound",
    "confusion",
    "_support",
    "_pairs",
    "predicted_positive_rate",
    "box_errors",
)
CURVES = {"pr_curve_precision", "roc_curve_tpr"}
KEYS = {
    "binary": {"top_n": [20, 5], "costs": {"false_positive": 30, "false_negative": "amount"}},
    "multilabel": {"beta": [0.5, 2]},
}
OWN_BOUNDS = {*Fairness.floors, *Fairness.ceilings, *Quantiles.ceilings}
"""They need other records, and are tested with their measures."""


def records(task, rng):
    if task == "regression":  # with skewed labels and errors
        truth = rng.lognormal(size=2)
        return {"value": (truth * rng.lognormal(0, 0.3)).tolist()}, {"label": truth.tolist()}
    prediction, labels = ORACLES[task].make(rng)
    label = labels[rng.integers(len(labels))]
    if task == "binary":
        label = int(rng.random() < prediction["score"])
        return prediction, {"label": label, "amount": rng.lognormal(3, 1.5)}
    return prediction, {ORACLES[task].label_field: label}


def counted(task, pairs, models, is_weighted=False):
    fields = {"amount": "amount"} if task == "binary" else {}
    fields |= {"weight": "weight"} if is_weighted else {}
    driven = Driven(task, labels={"fields": fields}, max_models=models, **ORACLES[task].keys | KEYS.get(task, {}))
    predictions = [one | {"model": f"m{n % models}"} for n, (one, _) in enumerate(pairs)]
    driven.pairs(predictions, [label for _, label in pairs]).engine.report()
    steps = driven.engine.timeline.view().layer(counts_layer(0)).steps(-np.inf, np.inf)
    return driven.engine.task, Summary.total(steps)


def every_limit(task):
    names = dict.fromkeys((*task.floors, *task.ceilings))
    return [
        Limit(name, task.classes.names[1] if name.startswith("class_") else None, 0, True)
        for name in names
        if name not in OWN_BOUNDS
    ]


def figures_of(task, summary):
    return limited_figures(task, summary, task.profile(summary), every_limit(task))


@pytest.mark.parametrize("name", ORACLES)
def test_every_exported_quality_metric_can_be_limited_and_the_limit_is_about_its_main_variant(name):
    rng = np.random.default_rng(0)
    task, total = counted(name, [records(name, rng) for _ in range(100)], 1)
    own = total.named(SeriesName("m0"))
    samples = [*m.samples_at(task.figures(total, np.arange(1)), 0), *task.report(own, None)]
    exported = {one.metric.name for one in samples if not one.metric.name.endswith(NO_QUALITY)} - CURVES
    assert exported == {*task.floors, *task.ceilings} - OWN_BOUNDS
    figures, screened = figures_of(task, own), exported_values(task, total, every_limit(task))
    for limit in every_limit(task):
        (gauge,) = [
            one.value
            for one in samples
            if (one.metric.name, one.labels.get("class")) == limit[:2] and task.limitable.is_main(one.labels)
        ]
        assert (figures[limit].value, screened[limit].item()) == pytest.approx((gauge, gauge)), limit


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", ORACLES)
def test_no_small_sample_proves_a_limit_broken_that_is_the_figure_of_all_samples(name, is_weighted):
    rng = np.random.default_rng(1)
    pairs = [records(name, rng) for _ in range(MODELS * (PAIRS // 4 if name == "detection" else PAIRS))]
    pairs = [(one, label | {"weight": float(rng.choice([0.5, 0.5, 3]))}) for one, label in pairs]
    task, total = counted(name, pairs, MODELS, is_weighted)
    truths = figures_of(task, total.renamed(lambda one: SeriesName("all")).named(SeriesName("all")))
    assert (len(total.names), len(truths)) == (MODELS, len(every_limit(task)))
    for model in total.names:
        for limit, figure in figures_of(task, total.named(model)).items():
            lowest, highest = figure.proven()
            if not limit.metric.endswith("_at_n"):  # the top n of more pairs is another figure
                assert limit.metric not in task.floors or truths[limit].value <= highest, limit
                assert limit.metric not in task.ceilings or truths[limit].value >= lowest, limit


def test_a_metric_that_names_no_evidence_rests_on_the_least_certain_figure():
    rng = np.random.default_rng(2)
    task, total = counted("binary", [records("binary", rng) for _ in range(100)], 1)
    own, limit = total.named(SeriesName("m0")), Limit("balanced_accuracy", None, 0.5, True)
    profile = task.profile(own)
    profile.read_evidence = dict
    (figure,) = limited_figures(task, own, profile, [limit]).values()
    assert figure.trials == min(one.trials for one in profile.shares.values()) < 60
