"""Proven drops, drift, estimates and floors, against a trailing baseline and a reference."""

import json

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from harness.coco import scene
from streameval.core.errors import ConfigError
from streameval.export.as_json import parts_json
from tests.support.engine import T0, Driven
from tests.support.oracles import ORACLES


def binary(rng, size, shift=0.0, informative=True):
    """Scores that are too low by a fixed amount, so they need calibrating."""
    logits = rng.normal(shift, 2, size)
    labels = rng.random(size) < expit(logits * informative)
    return [{"score": score} for score in expit(logits - 1).tolist()], [{"label": label} for label in labels.tolist()]


def after(history, window, task="binary", **keys):
    driven = Driven(task, windows=["5m", "24h"], **keys).pairs(*history).pairs(*window, T0 + 7200)
    page = driven.advance(T0 + 7200).page
    return lambda name, **labels: page(name, **{"window": "5m"} | labels)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_drop_is_zero_when_healthy_and_proven_when_real(rng):
    history = binary(rng, 10_000)
    healthy, broken = after(history, binary(rng, 2000)), after(history, binary(rng, 2000, informative=False))
    for name in ("precision", "recall", "accuracy", "roc_auc"):
        assert healthy(f"{name}_drop") == 0
        assert 0.1 < broken(f"{name}_drop") < healthy(name) - broken(name)
    assert broken("precision_drop", window="24h") is None


def test_a_lasting_drop_stays_in_the_gauges_and_out_of_the_baseline():
    driven = Driven(judges=True, windows=["5m", "1h"], slices=["site"])
    for tick in range(60):
        hits = 90 if tick < 26 else 30
        predictions = [{"score": 0.9 if n < hits else 0.1, "site": "a"} for n in range(200)]
        driven.pairs(predictions, [{"label": n < 100} for n in range(200)], T0 + 300 * tick).advance(T0 + 300 * tick)
    assert [one.end for one in driven.findings if one.kind == "drop"] == [None]
    for window in ("5m", "1h"):
        assert 0.35 < driven.page("recall_drop", window=window) < 0.6
        (site,) = parts_json(driven.engine.report(), "slices", window)
        assert [(one["before"], one["now"]) for one in site["figures"] if one["name"] == "recall"] == [(0.9, 0.3)]


def spoiled(task, rng, size, wrong):
    """Pairs whose predictions are good, or else belong to other labels and have moved."""
    if task == "detection":
        predictions, labels = zip(
            *(scene(rng, ["a", "b"] if wrong else list("abcd"), strays=0) for _ in range(size)), strict=True
        )
        labels = [{"objects": one} for one in labels]
    elif task == "regression":
        values = rng.normal(2 * wrong, size=size)
        predictions, labels = (
            [{"value": v} for v in values.tolist()],
            [{"label": v} for v in rng.normal(values, 0.1).tolist()],
        )
    else:
        picked = rng.choice(["a", "b"] if wrong else list("abcd"), size).tolist()
        predictions = [{"scores": {name: 0.7 if name == one else 0.1 for name in "abcd"}} for one in picked]
        labels = [{"label": [one] if task == "multilabel" else one} for one in picked]
    return predictions, labels[::-1] if wrong else labels


@pytest.mark.parametrize(
    ("task", "signals"),
    [
        ("multiclass", ["accuracy_drop", "roc_auc_drop"]),
        ("multilabel", ["precision_drop", "recall_drop", "accuracy_drop", "roc_auc_drop"]),
        ("regression", ["mean_absolute_error_rise"]),
        ("detection", ["precision_drop", "recall_drop"]),
    ],
)
def test_every_task_proves_a_fall_and_a_drift_and_neither_when_healthy(rng, task, signals):
    history, keys = spoiled(task, rng, 800, False), ORACLES[task].keys
    healthy, broken = (after(history, spoiled(task, rng, 500, wrong), task, **keys) for wrong in (False, True))
    for name in (*signals, "prediction_psi_lower"):
        assert (healthy(name), broken(name) > 0.1) == (0, True), name


def test_ks_and_psi_equal_their_textbook_values(rng):
    history, window = binary(rng, 3000), binary(rng, 2000, shift=1)
    before, now = (np.array([one["score"] for one in side[0]]) for side in (history, window))
    figure = after(history, window)
    assert figure("prediction_ks") == pytest.approx(stats.ks_2samp(before, now).statistic)
    edges = np.quantile(before, np.arange(1, 10) / 10, method="inverted_cdf")
    expected, actual = (np.bincount(edges.searchsorted(side)) / len(side) for side in (before, now))
    assert figure("prediction_psi") == pytest.approx(((actual - expected) * np.log(actual / expected)).sum())


def test_a_constant_model_that_starts_to_move_has_drifted():
    labels = [{"label": 1}] * 300
    assert after(([{"score": 0.5}] * 300, labels), ([{"score": 0.2}] * 300, labels))("prediction_psi_lower") > 1


@pytest.mark.parametrize("size", [5, 199, 200, 400])
def test_small_samples_do_not_read_as_drift(rng, size):
    for _ in range(10):
        figure = after(binary(rng, 1000), binary(rng, size))
        assert (figure("prediction_psi") is None, figure("prediction_ks") is None) == (size < 200, size < 200)
        assert (figure("prediction_psi") or 0) < 0.2
        assert not figure("prediction_psi_lower")


@pytest.fixture
def reference(rng, tmp_path):
    Driven().pairs(*binary(rng, 30_000)).save_reference(tmp_path / "reference.json")
    return tmp_path / "reference.json"


def test_estimates_from_a_reference_come_before_any_label_and_follow_a_shift(rng, reference):
    predictions, labels = binary(rng, 20_000, shift=-1.5)
    driven = Driven(reference=str(reference))
    before = driven.send("predictions", [{"id": n, "model": "v2"} | one for n, one in enumerate(predictions)]).page
    later = driven.send("labels", [{"id": n} | one for n, one in enumerate(labels)]).page
    assert (before("precision"), later("recall_drop") > 0.1) == (None, True)
    for name in ("precision", "recall", "accuracy", "roc_auc"):
        assert before(f"estimated_{name}") == pytest.approx(later(name), abs=0.02)


def test_a_reference_that_does_not_fit_is_refused(reference):
    with pytest.raises(ConfigError, match=r"made with threshold 0\.5, not 0\.7"):
        Driven(reference=str(reference), threshold=0.7)
    reference.write_text(json.dumps({"streameval_reference": 4}))
    with pytest.raises(ConfigError, match="from a newer streameval"):
        Driven(reference=str(reference))
    reference.write_text("{")
    with pytest.raises(ConfigError, match="is damaged"):
        Driven(reference=str(reference))


@pytest.mark.parametrize(
    ("task", "limit", "name", "value"),
    [
        ("multiclass", "floors", "accuracy", 0.9),
        ("detection", "floors", "mean_average_precision", 0.3),
        ("regression", "ceilings", "root_mean_squared_error", 0.5),
    ],
)
def test_a_limit_is_breached_only_when_there_is_enough_evidence(rng, task, limit, name, value):
    for size, is_proven in ((3, False), (500, True)):
        page = (
            Driven(task, alerts={limit: {name: value}}, **ORACLES[task].keys)
            .pairs(*spoiled(task, rng, size, True))
            .page
        )
        best = page("best_case", metric=name)
        assert page(limit[:-1], metric=name) == value
        assert (best < value if limit == "floors" else best > value) == is_proven


def psi_between(tmp_path, before, now):
    Driven().pairs([{"score": score} for score in before], [{"label": 1}]).save_reference(tmp_path / "r.json")
    return Driven(reference=str(tmp_path / "r.json")).pairs([{"score": score} for score in now], [{"label": 1}]).page


def test_scores_that_have_been_through_a_float32_have_not_drifted(tmp_path):
    scores = np.tile([0.1, 0.2, 0.3, 0.6, 0.7, 0.9], 100)
    page = psi_between(tmp_path, scores.astype(np.float32).tolist(), scores.tolist())
    assert (page("prediction_psi"), page("prediction_ks")) == (0, 0)


@pytest.mark.parametrize(("rest", "has_drifted"), [((0.7, 0.9), True), ((0.1, 0.3), False)])
def test_drift_shows_among_the_few_scores_that_are_not_zero(tmp_path, rest, has_drifted):
    rng = np.random.default_rng(0)
    before, now = ((rng.uniform(*ends, 3000) * (rng.random(3000) < 0.08)).tolist() for ends in ((0.1, 0.3), rest))
    assert (psi_between(tmp_path, before, now)("prediction_psi_lower") > 0.25) == has_drifted
