"""After an edit, a monitor is as if it had always had the new config."""

import numpy as np
import pytest
from sklearn import metrics

from streameval.config.monitor import parse_monitor
from streameval.core.times import SECOND, iso
from streameval.engine import counting, engine
from streameval.engine.edits import effect_of_edits, effect_of_keep
from streameval.store.store import DiskStore
from tests.support.engine import T0, Driven

HOUR, DAY = 3600, 86400
KEYS = {
    "windows": ["1h", "7d", "all"],
    "label_wait": "1h",
    "positive": ["fraud"],
    "features": ["country"],
}
GAUGES = ("window_pairs", "window_predictions", "precision", "recall")


def hour_of(hour, size=40):
    rng = np.random.default_rng(hour)
    times, kinds = T0 + hour * HOUR + np.sort(rng.integers(0, 1500, size)), rng.integers(3, size=size)
    scores = (0.3 * (kinds > 0) + 0.7 * rng.random(size)).round(3)
    ids, delays = [f"{hour}-{n}" for n in range(size)], rng.integers(0, 2000, size)
    predictions = [
        {"id": id_, "timestamp": int(time), "score": score, "country": "ab"[time % 2]}
        for id_, time, score in zip(ids, times, scores.tolist(), strict=True)
    ]
    labels = [
        {"id": id_, "timestamp": int(time), "label": ("ok", "fraud", "chargeback")[kind]}
        for id_, time, kind in zip(ids, times + delays, kinds, strict=True)
    ]
    corrections = [one | {"timestamp": one["timestamp"] + 60, "label": "ok"} for one in labels[:4]]
    return predictions, [*labels[:-5], *corrections]


def fed(driven, hours):
    for hour in hours:
        for stream, records in zip(("predictions", "labels"), hour_of(hour), strict=True):
            driven.send(stream, records, [one["timestamp"] for one in records])
        driven.advance(T0 + (hour + 1) * HOUR)
        if hour % 3 == 0:
            driven.engine.checkpoint()
    return driven


def figures(driven, **labels):
    page, prefix = driven.page, "slice_" * bool(labels)
    names = [name for name in GAUGES if not labels or name != "window_predictions"]
    return {(name, window): page(prefix + name, window=window, **labels) for name in names for window in ("7d", "all")}


EDITS = [
    {"positive": ["fraud", "chargeback"]},
    {"window_by": "prediction", "label_wait": "3h"},
    {"slices": ["country"]},
]


@pytest.mark.parametrize("edit", EDITS, ids=str)
def test_an_edit_counts_as_if_it_had_always_been_and_so_does_what_follows(edit):
    edited, fresh = fed(Driven(**KEYS), range(4)).restarted(**edit), fed(Driven(**KEYS | edit), range(4))
    assert figures(edited) == figures(fresh)
    for driven in (edited, fresh):
        fed(driven, range(4, 6))
    assert figures(edited) == figures(fresh)
    assert edited.page("waiting_records", stream="predictions") == fresh.page("waiting_records", stream="predictions")
    assert edited.page("window_coverage", window="all") == 1
    if "slices" in edit:
        assert figures(edited, slice="a") == figures(fresh, slice="a")
        assert (
            0 < edited.page("slice_window_pairs", window="all", slice="a") < edited.page("window_pairs", window="all")
        )


def test_the_recount_equals_scikit_learn():
    page = fed(Driven(**KEYS), range(6)).restarted(threshold=0.7, positive=["fraud", "chargeback"]).page
    scores, truths = {}, {}
    for predictions, labels in map(hour_of, range(6)):
        scores |= {one["id"]: one["score"] for one in predictions}
        truths |= {one["id"]: one["label"] != "ok" for one in labels}
    flagged = [scores[id_] >= 0.7 for id_ in truths]
    assert page("precision", window="7d") == pytest.approx(metrics.precision_score([*truths.values()], flagged))
    assert page("recall", window="7d") == pytest.approx(metrics.recall_score([*truths.values()], flagged))


def test_a_long_recount_goes_on_beside_new_records_and_through_a_restart(monkeypatch):
    monkeypatch.setattr(counting, "_ROWS_A_STEP", 70)
    driven, coverages = fed(Driven(**KEYS), range(8)).restarted(threshold=0.7), []
    late_correction = {"id": "1-20", "timestamp": T0 + 2 * HOUR, "label": "fraud"}
    for stream, records in (*zip(("predictions", "labels"), hour_of(8), strict=True), ("labels", [late_correction])):
        driven.send(stream, records, T0 + 9 * HOUR)
        driven.engine.step_to((T0 + 9 * HOUR) * 1e6)
        coverages.append(driven.page("window_coverage", window="all"))
        assert 0 <= driven.page("precision", window="all") <= 1
        driven = driven.restarted()
    assert 0 < coverages[0] < coverages[1] < coverages[2] < 1
    fresh = fed(Driven(**KEYS, threshold=0.7), range(9)).send("labels", [late_correction], T0 + 9 * HOUR)
    assert figures(driven.advance(T0 + 9 * HOUR)) == figures(fresh)


def test_an_edit_in_the_middle_of_a_recount_loses_nothing(monkeypatch):
    monkeypatch.setattr(counting, "_ROWS_A_STEP", 70)
    driven = fed(Driven(**KEYS, keep="5h"), range(7))
    before, edited = figures(driven), driven.restarted(threshold=0.7)
    assert edited.engine.state.recount_from is not None
    assert figures(edited.restarted(threshold=0.5).advance(T0 + 7 * HOUR)) == before


@pytest.mark.parametrize("keep", ["0s", "3h"])
def test_what_the_ledger_lacks_stays_in_history_and_comes_back_when_the_edit_is_undone(keep):
    driven = fed(Driven(**KEYS, keep=keep, judges=True), range(8))
    before, history = figures(driven), driven.history(step="1h", metric="window_pairs")
    edited = driven.restarted(threshold=0.7)
    assert edited.page("window_pairs", window="all") < before["window_pairs", "all"] / 2
    assert edited.page("window_coverage", window="all") < 0.5
    assert edited.history(step="1h", metric="window_pairs")[:4] == history[:4] != []
    undone = edited.restarted(threshold=0.5)
    assert figures(undone) == before
    assert undone.page("window_coverage", window="all") == 1


def test_the_step_of_history_in_which_the_ledger_begins_keeps_all_its_pairs():
    driven = fed(Driven(**KEYS, keep="5h", judges=True), range(12))
    before = driven.history(step="4h", metric="window_pairs")
    assert driven.restarted(threshold=0.7).history(step="4h", metric="window_pairs") == before != []


@pytest.mark.parametrize("standing", [{"priority": 1}, {"priority": -1}, {"proxy": True}])
@pytest.mark.parametrize("successors", [[], [{"name": "renamed"}]])
def test_the_labels_of_a_source_that_is_renamed_or_removed_keep_their_standing(standing, successors):
    reviews = {"name": "reviews"}
    driven = Driven(labels=[reviews, {"name": "other"} | standing]).send("predictions", [{"id": 1, "score": 0.9}])
    first, last = ("other", "reviews") if standing == {"priority": 1} else ("reviews", "other")
    driven.send(f"labels/{first}", [{"id": 1, "label": 1}], T0 + 1)
    driven.send(f"labels/{last}", [{"id": 1, "label": 0}], T0 + 2)
    edited = driven.restarted(labels=[reviews, *(one | standing for one in successors)])
    assert [one.page("precision") for one in (edited, edited.restarted(label_wait="2d"))] == [1, 1]


@pytest.mark.parametrize("standing", [{"priority": 1}, {"proxy": True}])
def test_a_removed_source_that_comes_back_with_another_standing_is_joined_again(standing):
    reviews, other = {"name": "reviews"}, {"name": "other"}
    driven = Driven(labels=[reviews, other | standing]).send("predictions", [{"id": 1, "score": 0.9}])
    first, last = ("other", "reviews") if "priority" in standing else ("reviews", "other")
    driven.send(f"labels/{first}", [{"id": 1, "label": 1}], T0 + 1)
    driven.send(f"labels/{last}", [{"id": 1, "label": 0}], T0 + 2)
    back = driven.restarted(labels=[reviews]).restarted(labels=[reviews, other])
    assert back.page("precision") == 0
    assert back.send("labels/reviews", [{"id": 1, "label": 1}], T0 + 3).page("precision") == 1


def test_a_source_that_has_had_no_label_may_get_any_priority_without_a_recount():
    driven = Driven(labels=[{"name": "a", "priority": 1}], keep="0s").send("predictions", [{"id": 1, "score": 0.9}])
    driven.send("labels/a", [{"id": 1, "label": 1}]).advance(T0 + 3 * DAY)
    renamed = driven.restarted(labels=[{"name": "b", "priority": 1}, {"name": "c", "priority": 2}])
    assert renamed.page("window_pairs") == 1


def test_check_knows_that_a_new_join_begins_a_wait_later_and_that_a_shorter_keep_deletes():
    driven = fed(Driven(**KEYS, keep="3d"), range(0, 96, 3))
    stored = driven.engine.state.manifest()

    def said(effect_of, **keys):
        return effect_of(parse_monitor({"name": "m", "task": "binary", "keep": "3d"} | KEYS | keys), stored)

    assert iso(stored.ledger.reach) in said(effect_of_edits, threshold=0.7)
    assert iso(stored.ledger.reach + 9 * HOUR * SECOND) in said(effect_of_edits, label_wait="9h")
    assert (said(effect_of_keep), "deleted for good" in said(effect_of_keep, keep="1d")) == (None, True)


def test_a_longer_window_has_at_once_the_days_that_the_shorter_had_let_go():
    driven = Driven(windows=["7d"], label_wait="1h", judges=True)
    for day in (0, 1, 8):
        driven.pairs([{"score": 0.9}], [{"label": 1}], T0 + day * DAY)
    assert driven.advance(T0 + 8.5 * DAY).page("window_pairs") == 1
    assert driven.restarted(windows=["8d"]).page("window_pairs") == 2


def test_waiting_records_outlast_an_edit_without_a_ledger():
    driven = Driven(keep="0s").send("predictions", [{"id": 1, "score": 0.9}]).advance(T0).restarted(label_wait="2d")
    assert driven.send("labels", [{"id": 1, "label": 1}], T0 + DAY + HOUR).page("precision") == 1


def test_a_long_join_shows_the_old_figures_as_such_and_a_stop_in_it_loses_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr(engine, "_RECORDS_A_STEP", 1)
    driven, edit = fed(Driven(store=DiskStore(tmp_path / "m"), **KEYS), range(3)), {"label_wait": "20m"}
    before, fresh = figures(driven), figures(fed(Driven(**KEYS | edit), range(3)))
    edited = driven.restarted(**edit).restarted()
    assert (figures(edited), edited.page("window_coverage", window="7d")) == (before, 0)
    while edited.engine.rejoin_step():
        assert figures(edited) == before
    assert (figures(edited), edited.page("window_coverage", window="7d")) == (fresh, 1)
    assert fresh != before
