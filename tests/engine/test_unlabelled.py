"""Predictions that can get no label, because the model's decision stopped the event."""

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from streameval.config.monitor import parse_monitor
from streameval.core.errors import ConfigError
from tests.support.engine import T0, Driven
from tests.support.shards import Sharded

CHARGEBACKS = {"labels": {"constants": {"label": 1}}, "label_wait": "1h", "default_label": 0}
BLOCKED = {"unlabelled_where": {"action": "block"}}
LATER = T0 + 2 * 3600


def payments(size=2000, seed=0):
    random = np.random.default_rng(seed)
    scores = random.beta(1, 3, size).round(3)
    return scores, random.random(size) < scores


def played(scores, frauds, is_blocked, weights=None, **keys):
    records = [
        {"id": n, "score": score, "action": "block" if blocked else "allow"}
        | ({} if weights is None else {"one_in": int(weights[n])})
        for n, (score, blocked) in enumerate(zip(scores.tolist(), is_blocked, strict=True))
    ]
    driven = Driven(**CHARGEBACKS | keys).send("predictions", records)
    return driven.send("labels", [{"id": n} for n in np.flatnonzero(frauds & ~is_blocked).tolist()])


def names(driven):
    return {sample.metric.name for sample in driven.engine.report().samples()}


def warnings(driven):
    return [one.text for one in driven.engine.report().notices if "unlabelled_where" in one.text]


@pytest.mark.parametrize("default_label", [0, None])
def test_they_are_predictions_that_do_not_wait_and_a_real_label_still_pairs(default_label):
    driven = Driven(**CHARGEBACKS | BLOCKED | {"default_label": default_label})
    actions = ["block", " block ", "block", "allow", ["block"], None]
    driven.send("predictions", [{"id": n, "score": 0.9, "action": one} for n, one in enumerate(actions)])
    page = driven.advance(T0 + 60).page
    assert (page("window_predictions"), page("waiting_records", stream="predictions")) == (6, 3)
    page = driven.restarted().send("labels", [{"id": 0}], T0 + 90).advance(LATER).restarted().page
    assert page("window_pairs") == (1 if default_label is None else 4)
    assert page("unmatched_total", stream="predictions") == (3 if default_label is None else 0)
    assert page("waiting_records", stream="predictions") == page("waiting_records", stream="labels") == 0


def test_every_path_must_match_one_of_its_values():
    wanted = {"rule.action": ["block", "decline"], "override": None, "live": True}
    blocked = {"score": 0.9, "rule": {"action": "decline"}, "live": True}
    records = [blocked, blocked | {"override": "vip"}, blocked | {"live": False}, blocked | {"rule": {}}]
    driven = Driven(**CHARGEBACKS, unlabelled_where=wanted)
    driven.send("predictions", [{"id": n} | one for n, one in enumerate(records)])
    assert driven.advance(LATER).page("window_pairs") == 3


def test_a_label_held_up_past_the_wait_finds_its_blocked_prediction_in_the_ledger():
    driven = Driven(**CHARGEBACKS | BLOCKED)
    driven.send("predictions", [{"id": 1, "score": 0.9, "action": "block"}]).advance(LATER)
    page = driven.restarted().send("labels", [{"id": 1, "timestamp": T0 + 60}], LATER).advance(LATER + 60).page
    assert (page("window_pairs"), page("precision")) == (1, 1)


def test_without_a_flagged_pair_the_figures_that_need_one_are_absent_and_no_limit_pages():
    scores, frauds = payments()
    floors = dict.fromkeys(("precision", "recall", "f1", "accuracy", "roc_auc", "average_precision"), 0.95)
    keys = {"judges": True, "windows": ["24h"], "alerts": {"floors": floors}, "top_n": [5], "slices": ["action"]}
    naive, driven = (played(scores, frauds, scores >= 0.5, **keys | own).advance(LATER + 600) for own in ({}, BLOCKED))
    needing = {*floors, "false_positive_rate", "balanced_accuracy", "recall_at_n", "roc_curve_tpr", "slice_recall"}
    assert needing <= names(naive)
    assert not needing & names(driven)
    assert "past_limit" in {one.kind for one in naive.findings}
    assert not {"past_limit", "slice_drop"} & {one.kind for one in driven.findings}
    assert driven.page("positive_rate") == pytest.approx(frauds[scores < 0.5].mean())
    assert driven.page("predicted_positive_rate") == pytest.approx((scores >= 0.5).mean())


def test_a_held_out_sample_estimates_the_figures_of_all_traffic():
    scores, frauds = payments(8000)
    is_flagged = scores >= 0.5
    is_held_out = is_flagged & (np.random.default_rng(1).random(len(scores)) < 1 / 5)
    weights = np.where(is_flagged, 5 * is_held_out, 1)
    keys = BLOCKED | {"predictions": {"fields": {"weight": "one_in"}}}
    driven = played(scores, frauds, is_flagged & ~is_held_out, weights, **keys).advance(LATER)
    oracles = {"precision": (precision_score, is_flagged), "recall": (recall_score, is_flagged)}
    page = driven.page
    for name, (oracle, said) in (oracles | {"roc_auc": (roc_auc_score, scores)}).items():
        assert page(name) == pytest.approx(oracle(frauds, said, sample_weight=weights))
        assert page(f"{name}_lower") < oracle(frauds, said) < page(f"{name}_upper")
    assert not warnings(driven)


def recounted(driven, **edits):
    driven = driven.restarted(**edits)
    return driven.advance(LATER)


@pytest.mark.parametrize(
    "stored_as", [{"slices": ["action"]}, {"features": ["action"]}, {"unlabelled_where": {"action": "x"}}]
)
def test_an_edit_applies_to_the_stored_predictions_and_can_be_undone(stored_as):
    scores, frauds = payments(200)
    driven = played(scores, frauds, scores >= 0.5, **stored_as).advance(LATER)
    driven = recounted(driven, **BLOCKED)
    assert driven.page("window_pairs") == (scores < 0.5).sum()
    driven = recounted(driven, threshold=0.4)
    assert driven.page("window_pairs") == (scores < 0.5).sum()
    assert recounted(driven, unlabelled_where={}).page("window_pairs") == 200


def test_shards_follow_the_key_and_its_edits(tmp_path):
    records = [{"id": n, "score": 0.9, "action": ("block", "review", "allow", "allow")[n % 4]} for n in range(40)]
    driven = Sharded(tmp_path, 2, **CHARGEBACKS | BLOCKED).send("predictions", records).advance(T0 + 60)
    assert driven.page("waiting_records", stream="predictions") == 30
    assert driven.restarted(shards=3).advance(LATER).restarted().page("window_pairs") == 30
    driven = Sharded(tmp_path, 3, **CHARGEBACKS, unlabelled_where={"action": ["block", "review"]})
    assert driven.advance(LATER).page("window_pairs") == 20


def test_a_prediction_stored_without_the_field_does_not_match():
    blocked = {"score": 0.9, "action": "block"}
    driven = recounted(Driven(**CHARGEBACKS).send("predictions", [{"id": 1} | blocked]), **BLOCKED)
    page = driven.send("predictions", [{"id": 2} | blocked], LATER).advance(LATER + 7200).page
    assert (page("window_predictions"), page("window_pairs")) == (2, 1)


@pytest.mark.parametrize(("blocked_from", "leak"), [(0.5, 0), (0.5, 0.03), (0.65, 0), (0.3, 0)])
@pytest.mark.parametrize("keys", [{}, {"unlabelled_where": {"action": "blocked"}}])
def test_labels_that_stop_dead_draw_a_warning(blocked_from, leak, keys):
    scores, frauds = payments()
    is_blocked = (scores >= blocked_from) & (np.random.default_rng(1).random(len(scores)) >= leak)
    assert len(warnings(played(scores, frauds, is_blocked, **keys).advance(LATER))) == 1


@pytest.mark.parametrize("model", [lambda s: s, lambda s: 1 - s, lambda s: s[::-1], lambda s: s / 2, np.round])
def test_a_good_reversed_or_useless_model_that_blocks_nothing_draws_none(model):
    scores, frauds = payments()
    assert not warnings(played(model(scores), frauds, scores > 1).advance(LATER))


def test_a_path_that_no_prediction_has_is_named():
    scores, frauds = payments()
    (text,) = warnings(played(scores, frauds, scores > 1, unlabelled_where={"acton": "block"}).advance(LATER))
    assert "`acton`" in text


def test_a_bad_path_is_refused():
    with pytest.raises(ConfigError, match="unlabelled_where"):
        parse_monitor({"name": "m", "task": "binary", "unlabelled_where": {"a[": "block"}})
