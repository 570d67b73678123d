"""The ledger keeps within its time and its room, and damage costs only what needs the damaged file."""

import os
import shutil

import pytest

from streameval.config.monitor import parse_monitor
from streameval.core.times import SECOND
from streameval.engine.engine import Engine, Setup
from streameval.ledger.room import Room
from streameval.store.store import DiskStore, Store
from tests.support.engine import T0, Driven
from tests.support.ledgers import DAY, HOUR, gauges, standing

KEYS = {"windows": ["7d", "all"], "label_wait": "1h"}


def with_days(driven, days=4):
    """Ten pairs a day."""
    for day in range(days):
        driven.pairs([{"score": 0.6}] * 10, [{"label": 1}] * 10, T0 + day * DAY)
        driven.advance(T0 + day * DAY + 3 * HOUR).engine.checkpoint()
    return driven


def days_held(driven):
    return sorted({(one.first / SECOND - T0) // DAY for one in driven.engine.ledger.files})


def in_room(room, name):
    driven = Driven(**KEYS)
    config = parse_monitor({"name": name, "task": "binary"} | KEYS)
    driven.engine = Engine(config, Store(), Setup(has_ledger=True, room=room))
    return driven


@pytest.fixture
def disk(monkeypatch):
    """Its total, used and free bytes."""
    usage = [10**9, 0, 10**9]
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    return usage


def test_files_are_private_and_go_at_keep_even_when_nothing_comes(tmp_path):
    driven = with_days(Driven(store=DiskStore(tmp_path / "m"), keep="2d", **KEYS))
    assert days_held(driven) == [2, 3]
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("m/ledger/*/*")} == {0o600}
    assert not driven.advance(T0 + 4 * DAY - 1).engine.needs_checkpoint
    assert driven.advance(T0 + 5 * DAY).engine.needs_checkpoint
    driven.engine.checkpoint()
    assert list(tmp_path.glob("m/ledger/*/*")) == []
    assert (driven.page("ledger_bytes"), driven.page("window_pairs", window="7d")) == (0, 40)


def test_no_row_outlives_keep_though_younger_ones_share_its_file():
    driven = Driven(keep="30d", **KEYS)
    for hour in range(0, 12, 2):
        driven.pairs([{"score": 0.6}], [{"label": 1}], T0 + hour * HOUR)
    driven.engine.checkpoint()
    driven.advance(T0 + 30 * DAY + 2 * HOUR).engine.checkpoint()
    assert driven.page("ledger_oldest_timestamp_seconds") == T0 + 4 * HOUR
    assert [len(standing(driven, table)) for table in ("predictions", "labels", "pairs")] == [4, 4, 4]


def test_a_shorter_keep_cuts_the_files_that_were_written_under_the_longer():
    driven = Driven(**KEYS)
    for hour in range(0, 12, 2):
        driven.pairs([{"score": 0.6}], [{"label": 1}], T0 + hour * HOUR)
    shorter = driven.advance(T0 + 11 * HOUR).restarted(keep="4h")
    assert shorter.engine.needs_checkpoint
    shorter.engine.checkpoint()
    assert [len(standing(shorter, table)) for table in ("predictions", "labels", "pairs")] == [2, 2, 2]
    assert shorter.page("ledger_oldest_timestamp_seconds") == T0 + 8 * HOUR


def test_the_oldest_files_of_all_monitors_give_way_first(disk, tmp_path):
    room = Room(10**9, tmp_path)
    short, long = with_days(in_room(room, "short"), days=2), with_days(in_room(room, "long"))
    room.most_bytes = 0.55 * (short.page("ledger_bytes") + long.page("ledger_bytes"))
    for driven in (short, long):
        assert driven.engine.needs_checkpoint
        driven.engine.checkpoint()
    assert (days_held(short), days_held(long)) == ([], [2, 3])
    assert short.page("window_pairs", window="all") == 20


def test_it_gives_way_when_under_a_fifth_of_the_disk_is_free(disk, tmp_path):
    driven = with_days(in_room(Room(10**9, tmp_path), "m"))
    disk[1:] = 8 * 10**8 + 100, 2 * 10**8 - 100
    driven.engine.checkpoint()
    assert days_held(driven) == [1, 2, 3]


def test_a_correction_is_no_second_pair_when_the_first_label_has_given_way():
    driven = with_days(Driven(**KEYS), days=1)
    driven.engine.ledger.drop([one for one in driven.engine.ledger.files if one.table == "labels"])
    driven.send("labels", [{"id": 0, "label": 0, "timestamp": T0 + 1}], T0 + 3 * HOUR)
    assert driven.page("window_pairs", window="all") == 10


def test_waiting_records_outlast_an_edit_that_also_ends_the_ledger():
    driven = Driven().send("predictions", [{"id": 1, "score": 0.9}]).advance(T0).restarted(label_wait="2d", keep="0s")
    assert driven.send("labels", [{"id": 1, "label": 1}], T0 + DAY + HOUR).page("precision") == 1


def without_projections(figures):
    """They are absent while a window holds predictions that an edit could not count again."""
    return {key: value for key, value in figures.items() if key[0] != "streameval_label_maturity"}


def damaged(tmp_path, table, day, harm=os.remove):
    """Four days, and the name of the file that was harmed. The engine has not been started again."""
    driven = with_days(Driven(store=DiskStore(tmp_path / "m"), **KEYS))
    name = [one.file.name for one in driven.engine.ledger.files if one.table == table][day]
    harm(tmp_path / "m/ledger" / table / name)
    return driven, name


@pytest.mark.parametrize(("day", "harm"), [(1, os.remove), (3, lambda path: os.truncate(path, 0))])
def test_a_recount_leaves_out_only_the_damaged_day_and_undoing_the_edit_brings_it_back(tmp_path, caplog, day, harm):
    driven, name = damaged(tmp_path, "pairs", day, harm)
    before, edited = without_projections(gauges(driven)), driven.restarted(threshold=0.7)
    assert name in caplog.text
    assert (edited.page("window_pairs", window="all"), edited.page("recall", window="all")) == (30, 0)
    assert edited.page("window_coverage", window="all") < 1
    undone = edited.restarted(threshold=0.5)
    assert gauges(undone) == before
    assert undone.pairs([{"score": 0.6}], [{"label": 1}], T0 + 4 * DAY).page("window_pairs", window="all") == 41


def test_a_rejoin_goes_on_from_after_a_damaged_file(tmp_path, caplog):
    driven, name = damaged(tmp_path, "labels", 1)
    before, edited = without_projections(gauges(driven)), driven.restarted(label_wait="2h")
    assert (name in caplog.text, edited.page("window_pairs", window="all")) == (True, 20)
    assert gauges(edited.restarted(label_wait="1h")) == before


def test_a_lookup_passes_over_a_damaged_file(tmp_path, caplog):
    driven, name = damaged(tmp_path, "predictions", 1, lambda path: path.write_bytes(path.read_bytes()[::-1]))
    corrections = [{"id": 10 * day, "label": 0, "timestamp": T0 + day * DAY + 1} for day in range(3)]
    page = driven.restarted().send("labels", corrections, T0 + 3 * DAY + 3 * HOUR).page
    assert (name in caplog.text, page("precision", window="all")) == (True, 38 / 40)


def test_files_are_still_merged_after_a_damaged_one(tmp_path, caplog):
    driven, name = damaged(tmp_path, "predictions", 3)
    for n in range(12):
        driven.send("predictions", [{"id": f"new {n}", "score": 0.6}], T0 + 3 * DAY + 3 * HOUR).engine.checkpoint()
    assert caplog.text.count(name) == 1
    assert len(list(tmp_path.glob("m/ledger/predictions/*"))) < 3 + 5
