"""Every task compares two models pair by pair."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit

from streameval.report.compare import compare_with_champion, shared_by
from streameval.stats.summary import SeriesName, Summary
from streameval.timeline.view import counts_layer
from tests.support.engine import T0, Driven

METRICS = {
    "binary": ("f1", "roc_auc"),
    "multiclass": ("f1",),
    "multilabel": ("f1",),
    "regression": ("mean_absolute_error",),
    "detection": ("f1",),
    "ranking": ("ndcg", "hit_rate", "mean_reciprocal_rank"),
}
CASES = [(task, is_weighted) for task in METRICS for is_weighted in (False, True)]


def prediction(task, n, trouble):
    """Pair n is predicted wrongly if `trouble` is over 0.7."""
    is_wrong, side = int(trouble > 0.7), n % 2
    if task == "binary":
        return {"score": expit((0.7 - trouble) * (2 * side - 1))}
    if task == "multiclass":
        return {"prediction": (n + is_wrong) % 3}
    if task == "multilabel":
        return {"scores": {"a": 0.9, "b": float(side ^ is_wrong)}}
    if task == "regression":
        return {"value": max(trouble, 0)}
    if task == "ranking":
        return {"items": [*"abcde"[: int(np.clip(2 * trouble + 1.6, 0, 5))], "hit"]}
    return {"detections": [box(at + 0.9 * is_wrong * (at == 0)) | {"score": 0.9} for at in range(1 + side)]}


def label(task, n):
    if task == "detection":
        return {"objects": [box(at) for at in range(1 + n % 2)]}
    if task == "ranking":
        return {"relevant": ["hit"] * (n % 5 > 0)}
    return {"label": {"binary": n % 2, "multiclass": n % 3, "multilabel": ["a", "b"][: 1 + n % 2]}.get(task, 0)}


def box(place):
    return {"class": "a", "bbox": [100 * place, 0, 50, 50]}


def monitor(task, is_weighted, **keys):
    keys |= {"detection": {"box_format": "xywh"}, "ranking": {"k": [3]}}.get(task, {})
    return Driven(task, labels={"fields": {"weight": "weight"} if is_weighted else {}}, max_models=1000, **keys)


def counts_of(driven):
    driven.advance(T0 + 10).engine.flush()
    return Summary.total(driven.engine.timeline.view().layer(counts_layer(0)).steps(-np.inf, np.inf))


def played(task, is_weighted, rng, size, gap, trials=1):
    """Each trial has two models, which have trouble with the same pairs. With weights, the easy pairs are heavy."""
    driven, ids = monitor(task, is_weighted), range(size * trials)
    hardness = rng.normal(size=len(ids))
    for model, handicap in (("old", 0), ("new", gap)):
        trouble = (hardness + handicap + 0.1 * rng.normal(size=len(ids))).tolist()
        made = [prediction(task, n, trouble[n]) | {"id": n, "model": f"{model} {n // size}"} for n in ids]
        driven.send("predictions", made)
    weights = (np.where(hardness > 1, 0.5, 2) * rng.uniform(0.5, 1.5, len(ids))).tolist()
    return driven.send("labels", [label(task, n) | {"id": n, "weight": weights[n]} for n in ids])


def compared(driven, is_paired=True):
    """One comparison for each trial."""
    task, counts = driven.engine.task, counts_of(driven)
    counts, found = counts.of_series(lambda name: is_paired or not name.slice_by), []
    for trial in range(len({name.model for name in counts.names}) // 2):
        profiles = {model: task.profile(counts.named(SeriesName(model))) for model in (f"old {trial}", f"new {trial}")}
        found += compare_with_champion(profiles, f"old {trial}", partial(shared_by, counts, task.duelled))
    return found


@pytest.mark.parametrize(("task", "is_weighted"), CASES)
def test_a_small_gap_is_proven_that_independent_samples_would_hide(task, is_weighted):
    driven = played(task, is_weighted, np.random.default_rng(0), 1500, 0.06 if task == "multilabel" else 0.04)
    (paired,), (unpaired,) = compared(driven), compared(driven, is_paired=False)
    assert (paired["shared_ids"], unpaired["shared_ids"]) == (1500, 0)
    for metric in METRICS[task]:
        assert [one["differences"][metric]["within_noise"] for one in (paired, unpaired)] == [False, True], metric


@pytest.mark.parametrize(("task", "is_weighted"), CASES)
def test_equal_models_are_told_apart_no_more_often_than_the_interval_allows(task, is_weighted):
    trials = compared(played(task, is_weighted, np.random.default_rng(1), 150, 0, trials=20))
    assert len(trials) == 20
    for metric in METRICS[task]:  # at a rate of 5%, more than 3 of 20 come in under 2% of runs
        assert sum(not one["differences"][metric]["within_noise"] for one in trials) <= 3, metric


def rated(is_weighted, rng, gap):
    """An id has one rating, so a gap can lie only in the tenth of each model's ids that are its own."""
    driven, ids = monitor("rating", is_weighted), {"old 0": range(1000), "new 0": range(100, 1100)}
    driven.send("predictions", [{"id": n, "model": model} for model, own in ids.items() for n in own])
    thumbs = (rng.random(1100) < 0.7 - gap * (np.arange(1100) >= 1000)).tolist()
    return driven.send("labels", [{"id": n, "label": up, "weight": 1 + n % 3} for n, up in enumerate(thumbs)])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_ratings_that_two_models_share_add_no_noise_to_their_difference(is_weighted):
    def is_noise(driven, is_paired=True):
        return compared(driven, is_paired)[0]["differences"]["mean_rating"]["within_noise"]

    rng = np.random.default_rng(0)
    driven = rated(is_weighted, rng, 0.35)
    assert (is_noise(driven), is_noise(driven, is_paired=False)) == (False, True)
    assert sum(not is_noise(rated(is_weighted, rng, 0)) for _ in range(20)) <= 3


def test_crowded_images_do_not_make_independent_mistakes_look_shared():
    rng, driven, sizes = np.random.default_rng(0), monitor("detection", False), [1, 30] * 100
    for model in ("old", "new"):
        found = [[box(at) | {"score": 0.9} for at in range(size) if rng.random() > 0.2] for size in sizes]
        driven.send("predictions", [{"id": n, "model": model, "detections": own} for n, own in enumerate(found)])
    driven.send("labels", [{"id": n, "objects": [box(at) for at in range(size)]} for n, size in enumerate(sizes)])
    assert shared_by(counts_of(driven), ("f1",), "new", "old").correlations["f1"] < 0.4


def test_a_corrected_weight_leaves_no_trace_in_the_comparison():
    driven = played("ranking", True, np.random.default_rng(0), 100, 0.1)
    before = compared(
        driven.send("labels", [label("ranking", n) | {"id": n, "weight": 2} for n in range(100)], T0 + 11)
    )
    for at, weight in ((12, 1e9), (13, 2)):
        driven.send("labels", [label("ranking", n) | {"id": n, "weight": weight} for n in range(100)], T0 + at)
    assert compared(driven) == before
