"""A failure at each step of a checkpoint, and what a checkpoint costs."""

import json
import random

import pytest

from streameval.core.errors import StateError
from streameval.core.messages import Delivery, TopicPosition
from streameval.export.as_json import monitor_json
from streameval.store.directory import StateDirectory
from streameval.store.store import DiskStore
from tests.support.engine import T0, WALL, Driven
from tests.support.kills import contents, states_left_by_kills


def read_to(driven, offset):
    """The first `offset` records of a stream in which every other prediction has its label."""
    start = driven.engine.positions.get("t", TopicPosition()).offsets.get(0, 0)
    if start < offset:
        driven.send("predictions", [{"id": n, "score": 0.9} for n in range(start, offset)])
        driven.send(
            "labels",
            [{"id": n, "label": 1} for n in range(start, offset, 2)],
            positions={"t": TopicPosition("id", {0: offset})},
        )
    return driven


def named_files(state):
    files = {"join": [one.file for one in (*state.join.entries, *state.join.index)]}
    files |= {"timeline": [part.file for part in state.timeline.parts], "attachments": state.files.values()}
    for one in state.ledger.files:
        files.setdefault(f"ledger/{one.table}", []).append(one.file)
    return {f"{folder}/{file.name}" for folder, own in files.items() for file in own}


def test_a_kill_at_any_step_of_a_checkpoint_counts_each_record_once(tmp_path):
    keys = {"judges": True, "windows": ["1h", "all"], "threshold": 0.95}
    driven = read_to(Driven(store=DiskStore(tmp_path / "m"), **keys), 100).advance(T0 + 20).restarted()
    with states_left_by_kills(tmp_path / "m") as states:
        read_to(driven, 200).advance(T0 + 320).engine.checkpoint()
    survived = []
    for state in states:
        driven = Driven(store=DiskStore(state), **keys)
        survived.append(read := driven.engine.positions["t"].offsets[0])
        assert {str(path) for path in contents(state) if len(path.parts) > 1} == named_files(driven.store.manifest())
        assert (driven.page("window_pairs", window="1h"), driven.page("waiting_records")) == (read / 2, read / 2)
        page = read_to(driven, 200).send("labels", [{"id": n, "label": 0} for n in range(1, 200, 2)]).restarted().page
        assert (page("window_pairs", window="all"), page("accuracy", window="1h")) == (200, 0.5)
        assert page("records_total", outcome="duplicate") == 0
    assert survived == sorted(survived)
    assert (survived.count(100) > 8, survived.count(200) > 1) == (True, True)


def test_a_checkpoint_writes_only_the_sums_that_changed(tmp_path):
    driven = Driven(store=DiskStore(tmp_path / "m"), windows=["1h"])
    for minute in range(30):
        driven.pairs([{"score": 0.9}], [{"label": 1}], T0 + 60 * minute)
    driven = driven.restarted()
    before = contents(tmp_path / "m/timeline")
    driven.send("labels", [{"id": 3, "label": 0}], T0 + 1800).engine.checkpoint()
    after = contents(tmp_path / "m/timeline")
    assert after.items() >= before.items()
    assert len(after) == len(before) + 2, "one part of the counts, and one of the delays"


@pytest.mark.parametrize("judges", [False, True])
def test_an_idle_monitor_needs_no_checkpoint(judges):
    driven = read_to(Driven(judges=judges, windows=["5m", "1h"]), 100).advance(T0 + 20)
    assert driven.engine.needs_checkpoint
    driven.engine.checkpoint()
    for second in range(30, 290, 10):
        driven.engine.ingest(Delivery([], WALL, driven.engine.positions))
        driven.advance(T0 + second).engine.report()
        assert not driven.engine.needs_checkpoint
    assert read_to(driven, 102).engine.needs_checkpoint


def test_waiting_records_go_to_disk_and_leave_it_when_they_expire(tmp_path):
    def size():
        return sum(path.stat().st_size for path in tmp_path.glob("m/join/*"))

    driven, rng = Driven(store=DiskStore(tmp_path / "m"), cache_bytes=1 << 20, label_wait="1h"), random.Random(0)
    for _ in range(30):
        driven.send("predictions", [{"id": rng.randbytes(16).hex(), "score": 0.5} for _ in range(2000)])
    assert driven.page("waiting_records") == 60_000
    assert 50_000 * 60 < size() < 60_000 * 140
    assert driven.advance(T0 + 4000).restarted().page("unmatched_total") == 60_000
    assert size() == 0


def test_many_checkpoints_leave_few_files(tmp_path):
    driven = Driven(store=DiskStore(tmp_path / "m"))
    for n in range(100):
        driven.send("predictions", [{"id": n, "score": 0.9}]).engine.checkpoint()
    assert len(list(tmp_path.glob("m/join/*"))) < 25
    assert len(list(tmp_path.glob("m/timeline/*"))) < 25
    assert driven.send("labels", [{"id": n, "label": 1} for n in range(100)]).page("window_pairs") == 100


def test_a_snapshot_does_not_change_when_more_is_read():
    driven = Driven("multiclass").pairs([{"scores": {"a": 0.9, "b": 0.1}}], [{"label": "b"}])
    snapshot = driven.engine.report()
    before = json.dumps(monitor_json(driven.engine.report(), with_details=True))
    driven.pairs([{"scores": {"c": 0.9, "d": 0.1}}], [{"label": "e"}]).send("labels", [b"{"]).engine.report()
    assert json.dumps(monitor_json(snapshot, with_details=True)) == before


def test_a_second_process_is_refused(tmp_path):
    first = StateDirectory(tmp_path)
    with pytest.raises(StateError, match="another streameval is using"):
        StateDirectory(tmp_path)
    first.close()
