"""Shards give the counts, the ledger and the findings of one process."""

import logging
import shutil

import numpy as np
import pytest

from streameval.core.errors import StateError, Unavailable
from streameval.export.prometheus import render
from streameval.ledger.tables import TABLES
from tests.ledger.test_edits import KEYS, fed, hour_of
from tests.ledger.test_every_task import CASES
from tests.ledger.test_judging import run
from tests.support.engine import T0, Driven
from tests.support.kills import states_left_by_kills
from tests.support.ledgers import DAY, HOUR, gauges, keys_of, play, standing, unruly
from tests.support.shards import Sharded


@pytest.fixture(autouse=True)
def _restore_the_log_that_a_task_quietens(caplog):
    caplog.set_level(logging.NOTSET, "streameval")


def outcome(driven):
    lines = render(driven.engine.report().samples()).decode().splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith(("#", "streameval_ledger_bytes")))
    return {name: float(value) for name, _, value in samples}, {table: standing(driven, table) for table in TABLES}


def assert_same(sharded, single):
    (figures, rows), (expected_figures, expected_rows) = outcome(sharded), outcome(single)
    assert figures == pytest.approx(expected_figures, nan_ok=True)
    assert rows == expected_rows


def assert_only_named_files_are_left(driven):
    driven.engine.checkpoint()
    state = driven.engine.state
    named = [one.file for one in state.ledger.files] + [
        one for join in [state.join, *state.shards] for one in join.files
    ]
    named += filter(None, [state.claim])
    places = ("state/join/*", "state/ledger/*/*", "shared*/**/*")
    found = [path for place in places for path in driven.folder.glob(place) if path.is_file()]
    assert sorted(path.name for path in found) == sorted(file.name for file in named)


@pytest.mark.parametrize(("task", "keys", "recounting", "rejoining"), CASES, ids=[case[0] for case in CASES])
def test_every_task_counts_as_on_one_shard_also_through_edits(tmp_path, spark, task, keys, recounting, rejoining):
    keys, hours = keys_of(task) | keys | {"features": ["w"], "windows": ["7d"]}, unruly(task, seed=len(task), ids=20)
    sharded, single = play(Sharded(tmp_path, 2, spark, **keys), hours[:4]), play(Driven(**keys), hours[:4])
    assert len(standing(single, "pairs")) > 5
    assert_same(sharded, single)
    sharded, single = (play(one.restarted(**recounting | rejoining), hours[4:5], 4) for one in (sharded, single))
    assert_same(sharded, single)
    assert_only_named_files_are_left(sharded)


def test_waiting_predictions_survive_each_new_number_of_shards(tmp_path, spark):
    keys, hours = keys_of("binary") | {"default_label": 0}, unruly("binary", seed=3)
    sharded, single = Sharded(tmp_path, 1, spark, **keys), Driven(**keys)
    changes = [{}, {"shards": 4}, {"shards": 3, "label_wait": "2h"}, {"shards": 1}]
    for hour, change in enumerate(changes):
        sharded, single = sharded.restarted(**change), single.restarted(**change | {"shards": 1})
        assert_same(play(sharded, [hours[hour]], hour), play(single, [hours[hour]], hour))
        assert single.page("waiting_records", stream="predictions") > 0
        assert_only_named_files_are_left(sharded)


def test_a_recount_leaves_out_the_time_of_one_shard_s_damaged_file_as_one_process_does(tmp_path, spark):
    both = []
    for shards in (2, 1):
        (folder := tmp_path / str(shards)).mkdir()
        driven = Sharded(folder, shards, spark, windows=["7d"])
        for at in (T0, T0 + DAY, T0 + 2 * DAY):
            driven.pairs([{"score": 0.6}] * 10, [{"label": 1}] * 10, at).advance(at).engine.checkpoint()
        harmed = next(
            one for one in driven.engine.ledger.files if (one.table, one.first) == ("pairs", (T0 + DAY) * 1e6)
        )
        next(folder.glob(f"**/pairs/{harmed.file.name}")).write_bytes(b"damaged")
        both.append(driven.restarted(threshold=0.7).advance(T0 + 2 * DAY))
    assert [one.page("window_pairs") for one in both] == [20, 20]
    assert gauges(both[0]) == pytest.approx(gauges(both[1]), nan_ok=True)


def test_a_task_that_runs_twice_counts_once(tmp_path, spark):
    keys, hours = keys_of("multiclass"), unruly("multiclass", seed=4)[:2]
    spark.attempts = 2
    sharded = play(Sharded(tmp_path, 2, spark, **keys), hours)
    assert_same(sharded, play(Driven(**keys), hours))
    before = set(tmp_path.glob("shared/**/join/*"))
    sharded.send("predictions", [hours[0]["predictions"][0] | {"id": "new"}], T0 + 2 * HOUR).advance(T0 + 2 * HOUR)
    written = {path.name for path in set(tmp_path.glob("shared/**/join/*")) - before}
    named = written & {file.name for join in sharded.engine.state.shards for file in join.files}
    assert len(written) == 2 * len(named) > 0
    assert_only_named_files_are_left(sharded)


def test_a_batch_that_fails_at_any_task_counts_once_when_it_is_tried_again(tmp_path):
    keys, hours = keys_of("multiclass"), unruly("multiclass", seed=5)[:2]
    sharded = play(Sharded(tmp_path, 2, **keys), hours[:1])
    for source, records in hours[1].items():
        sharded.send(source, records, [max(one["timestamp"], T0 + HOUR) for one in records])
    for task in range(1, 3 + 2 + 1):
        sharded.spark.failing_task = sharded.spark.tasks + task
        with pytest.raises(Unavailable):
            sharded.advance(T0 + 2 * HOUR)
        sharded.engine.checkpoint()
    assert_same(sharded.advance(T0 + 2 * HOUR), play(Driven(**keys), hours))
    assert_only_named_files_are_left(sharded)


def moved_into(folder, killed):
    """A state names its `dir`, so each copy is opened in the place of the first."""
    folder.rename(killed.with_name(f"before-{killed.name}"))
    return killed.rename(folder)


def test_a_kill_at_any_step_of_a_batch_or_its_commit_counts_each_record_once(tmp_path, spark):
    (folder := tmp_path / "m").mkdir()
    sharded = labelled(waiting(Sharded(folder, 2, spark)), range(0, 20, 2)).restarted()
    with states_left_by_kills(folder) as states:
        labelled(sharded, range(1, 20, 2)).engine.checkpoint()
    survived = []
    for state in states:
        survivor = Sharded(moved_into(folder, state), 2, spark)
        survived.append(survivor.page("window_pairs"))
        page = (labelled(survivor, range(1, 20, 2)) if survived[-1] == 10 else survivor).page
        assert (page("window_pairs"), page("records_total"), page("waiting_records")) == (20, 40, 0)
        assert list(standing(survivor, "pairs").values()) == [1] * 20
        assert_only_named_files_are_left(survivor)
    assert (survived, {*survived}) == (sorted(survived), {10, 20})


@pytest.mark.parametrize(("before", "after"), [(1, 2), (3, 2), (2, 1)])
def test_a_kill_at_any_step_of_a_dealing_loses_nothing_and_leaves_nothing(tmp_path, before, after):
    (folder := tmp_path / "m").mkdir()
    waiting(Sharded(folder, before)).engine.checkpoint()
    with states_left_by_kills(folder) as states:
        Sharded(folder, after)
    assert len(states) > 4
    for state in states:
        survivor = labelled(Sharded(moved_into(folder, state), after), range(20))
        assert (survivor.page("window_pairs"), len(standing(survivor, "predictions"))) == (20, 20)
        assert_only_named_files_are_left(survivor)


@pytest.mark.parametrize("shards", [2, 1])
def test_of_two_copies_of_a_state_the_second_to_start_is_refused_and_harms_nothing(tmp_path, shards):
    waiting(Sharded(tmp_path, 2)).engine.checkpoint()
    shutil.copytree(tmp_path / "state", tmp_path / "copy/state")
    first = Sharded(tmp_path, 2)
    with pytest.raises(StateError, match="a copy of this state has taken it over"):
        Sharded(tmp_path / "copy", shards, shared=str(tmp_path / "shared"))
    assert labelled(first, range(20)).page("window_pairs") == 20


def test_a_copy_of_a_running_monitor_s_state_is_refused_after_its_next_checkpoint(tmp_path):
    (running := waiting(Sharded(tmp_path, 2))).engine.checkpoint()
    shutil.copytree(tmp_path / "state", tmp_path / "copy/state")
    running.engine.checkpoint()
    with pytest.raises(StateError, match="a copy of this state has taken it over"):
        Sharded(tmp_path / "copy", 2, shared=str(tmp_path / "shared"))


def test_a_new_dir_gets_every_file_of_the_old_one(tmp_path, spark):
    moved = labelled(waiting(Sharded(tmp_path, 2, spark)).restarted(shared="shared-too"), range(20))
    assert (moved.page("window_pairs"), len(standing(moved, "predictions"))) == (20, 20)
    assert_only_named_files_are_left(moved)
    assert not list(tmp_path.glob("shared/**/*.*"))


def waiting(driven):
    return driven.send("predictions", [{"id": n, "score": 0.9} for n in range(20)]).advance(T0)


def labelled(driven, ids):
    return driven.send("labels", [{"id": n, "label": n % 2} for n in ids]).advance(T0)


def test_shards_between_them_admit_no_more_slices_than_one_process(tmp_path, spark):
    keys = {"slices": ["site"], "max_slice_values": 4}
    predictions = [{"id": n, "score": 0.9, "site": f"s{n // 2}"} for n in range(20)]
    pages = [
        labelled(driven.send("predictions", predictions), range(20)).page
        for driven in (Sharded(tmp_path, 3, spark, **keys), Driven(**keys))
    ]
    sizes = [sorted(one.value for one in page.samples if one.name.endswith("slice_window_pairs")) for page in pages]
    assert sizes[0] == sizes[1] == [2, 2, 2, 2, 12]


def test_held_up_labels_meet_their_predictions_also_from_before_a_dealing(tmp_path, spark):
    keys, both = KEYS | {"default_label": "ok"}, []
    for driven in (Sharded(tmp_path, 2, spark, **keys), Driven(**keys)):
        owed = []
        for hour in range(4):
            predictions, labels = hour_of(hour)
            driven.send("predictions", predictions, [one["timestamp"] for one in predictions])
            driven, owed = driven.advance(T0 + (hour + 1) * HOUR), owed + labels
            driven = driven.restarted(shards=3) if hour == 1 and not both else driven
        both.append(driven.send("labels", owed, T0 + 4 * HOUR).advance(T0 + 6 * HOUR))
    assert_same(*both)
    prompt = fed(Driven(**keys), range(4)).advance(T0 + 6 * HOUR)
    assert both[0].page("recall", window="all") == prompt.page("recall", window="all")


def test_a_held_up_label_meets_a_forgotten_prediction_before_any_checkpoint():
    driven = Driven(label_wait="1h").send("predictions", [{"id": 1, "score": 0.9}]).advance(T0 + 5 * HOUR)
    assert driven.send("labels", [{"id": 1, "label": 1, "timestamp": T0}], T0 + 5 * HOUR).page("window_pairs") == 1


def test_the_judge_finds_what_it_finds_on_one_shard(tmp_path, spark):
    keys, findings = {"judges": True, "windows": ["7d"], "label_wait": "1h", "features": ["score"]}, []
    for driven in (Sharded(tmp_path, 2, spark, **keys), Driven(**keys)):
        for day in range(2):
            run(driven, 24 * day, 24, an_hour=200)
        findings.append(run(driven, 48, 2, an_hour=200, broken=True).findings)
    assert findings[0] == findings[1]
    assert "drop" in [one.kind for one in findings[0]]


def test_the_sums_of_a_vector_add_up_across_shards(tmp_path, spark):
    keys, rng = {"judges": True, "windows": ["1h"], "features": ["e"]}, np.random.default_rng(0)
    lots = {hours: rng.normal(hours / 4, 1, (400, 5)).tolist() for hours in (0, 3)}
    both = Sharded(tmp_path, 2, spark, **keys), Driven(**keys)
    for driven in both:
        for hours, vectors in lots.items():
            records = [{"id": f"{hours}-{n}", "score": 0.5, "e": one} for n, one in enumerate(vectors)]
            driven.send("predictions", records, T0 + hours * HOUR).advance(T0 + hours * HOUR + 1)
    assert both[1].page("feature_distance") > 1
    assert_same(*both)


def test_one_hot_id_loses_no_record_and_sends_the_driver_no_more(tmp_path, spark):
    returned = []
    for size in (2500, 10_000):
        (folder := tmp_path / str(size)).mkdir()
        labels = [{"id": 7, "label": n % 2, "timestamp": T0 + n / size} for n in range(size)]
        sharded, single = (
            waiting(one).send("labels", labels).advance(T0 + 1) for one in (Sharded(folder, 2, spark), Driven())
        )
        assert_same(sharded, single)
        assert sharded.page("records_total", stream="labels") == size
        returned.append(sharded.spark.most_returned_bytes)
    assert returned[1] < 1.1 * returned[0]
