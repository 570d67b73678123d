"""A failure at each step of a checkpoint, and each kind of state that is refused."""

import os
import random

import pytest

from streameval.core.errors import StateError
from streameval.engine import checkpoint
from streameval.engine.checkpoint import TopicPosition
from streameval.store.directory import StateDirectory
from streameval.store.rocks import RocksStore, block_cache
from tests.support.engine import T0, Driven
from tests.support.programs import eventually


class Crash(BaseException):
    pass


def open_store(path):
    return RocksStore(path, block_cache(1 << 20))


def read_to(driven, offset):
    """The first `offset` records of a stream in which every other prediction has its label."""
    start = driven.engine.state.positions.get("t", TopicPosition()).offsets.get(0, 0)
    if start < offset:
        driven.send("predictions", [{"id": n, "score": 0.9} for n in range(start, offset)])
        driven.send("labels", [{"id": n, "label": 1} for n in range(start, offset, 2)])
        driven.engine.state.positions = {"t": TopicPosition("id", {0: offset})}
    return driven


def crashing(original, when):
    def replacement(*arguments):
        if when == "after":
            original(*arguments)
        raise Crash

    return replacement


def crash_half_way(original):
    def replacement(store, changes):
        original(store, (next(changes) for _ in range(50)))
        os.truncate(store._next_table, 100)
        store._next_table = store._next_table.with_name("gone")  # a killed process cleans nothing up
        raise Crash

    return replacement


@pytest.mark.parametrize(
    ("owner", "name", "replace", "survives"),
    [
        pytest.param(
            checkpoint, "take_pane_changes", lambda f: crashing(f, "after"), 100, id="1 while gathering the changes"
        ),
        pytest.param(RocksStore, "_write_table", crash_half_way, 100, id="2 while writing the table"),
        pytest.param(RocksStore, "_ingest_table", lambda f: crashing(f, "before"), 100, id="3 before ingesting it"),
        pytest.param(RocksStore, "_ingest_table", lambda f: crashing(f, "after"), 200, id="4 before telling the group"),
    ],
)
def test_a_crash_leaves_one_whole_checkpoint(tmp_path, monkeypatch, owner, name, replace, survives):
    driven = read_to(Driven(store=open_store(tmp_path / "m")), 100).restarted()
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, replace(getattr(owner, name)))
        with pytest.raises(Crash):
            read_to(driven, 200).engine.checkpoint()
    driven.store.close()

    driven = Driven(store=open_store(tmp_path / "m"))
    assert driven.engine.state.positions["t"].offsets == {0: survives}
    assert (driven.page("window_pairs"), driven.page("waiting_records")) == (survives / 2, survives / 2)
    page = read_to(driven, 200).send("labels", [{"id": n, "label": 0} for n in range(1, 200, 2)]).restarted().page
    assert (page("window_pairs"), page("precision"), page("records_total", outcome="duplicate")) == (200, 0.5, 0)


def test_a_checkpoint_writes_only_what_changed(monkeypatch):
    driven = Driven(windows=["1h"])
    for minute in range(30):
        driven.pairs([{"score": 0.9}], [{"label": 1}], T0 + 60 * minute)
    driven, written = driven.restarted(), []
    monkeypatch.setattr(driven.store, "commit", written.extend)
    driven.send("labels", [{"id": 3, "label": 0}], T0 + 1800).engine.checkpoint()
    assert [key[:2] for key, _ in written] == [b"3", b"\xffm", b"\xffp"]


def test_the_cache_is_bounded_and_expired_ids_leave_the_disk(tmp_path):
    def size():
        return int(driven.store._db.property_value("rocksdb.total-sst-files-size"))

    driven, rng = Driven(store=open_store(tmp_path / "m"), cache_bytes=4 << 20, label_wait="1h"), random.Random(0)
    for _ in range(30):
        driven.send("predictions", [{"id": rng.randbytes(16).hex(), "score": 0.5} for _ in range(2000)])
        assert not driven.engine.is_full
    assert driven.page("waiting_records") == 60_000
    full = size()
    assert full > 60_000 * 60
    assert driven.advance(T0 + 4000).page("unmatched_total") == 60_000
    eventually(lambda: driven.engine.checkpoint() or size() < full / 10, 30)


@pytest.fixture
def state(tmp_path):
    directory = StateDirectory(tmp_path, 1 << 20)
    driven = read_to(Driven(store=directory.open("m")), 2000).restarted()
    driven.store.close()
    directory.close()
    return tmp_path


def largest_table(state):
    return max((state / "monitors" / "m").glob("*.sst"), key=lambda path: path.stat().st_size)


def overwrite(path, start, size):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xa5" * size)


DAMAGE = {
    "newer": (lambda state: (state / "format").write_text("99\n"), "format 99, from a newer streameval"),
    "no version": (lambda state: (state / "format").unlink(), "damaged: its file `format`"),
    "no CURRENT": (lambda state: (state / "monitors/m/CURRENT").unlink(), "damaged: its file CURRENT"),
    "table gone": (lambda state: largest_table(state).unlink(), "damaged .*No such file"),
    "table cut": (lambda state: os.truncate(largest_table(state), 5000), "damaged .*size mismatch"),
    "bits flipped": (lambda state: overwrite(largest_table(state), 30_000, 8), "damaged .*checksum"),
    "manifest cut": (lambda state: os.truncate(next((state / "monitors/m").glob("MANIFEST*")), 10), "damaged"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_newer_or_damaged_state_is_refused_untouched_and_a_rebuild_sets_it_aside(state, damage):
    harm, message = DAMAGE[damage]
    harm(state)
    tables, directory = sorted(path.name for path in state.rglob("*.sst")), StateDirectory(state, 1 << 20)
    with pytest.raises(StateError, match=message):
        Driven(store=directory.open("m")).send("labels", [{"id": n, "label": 1} for n in range(2000)])
    directory.set_aside()
    assert sorted(path.name for path in state.glob("set-aside-*/**/*.sst")) == tables


def test_a_second_process_is_refused(tmp_path):
    first = StateDirectory(tmp_path, 1 << 20)
    with pytest.raises(StateError, match="another streameval is using"):
        StateDirectory(tmp_path, 1 << 20)
    first.close()
