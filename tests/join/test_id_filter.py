import numpy as np
import pytest

from streameval.join.id_filter import IdFilter
from streameval.store.store import MemoryStore


def new_ids(rng, count):
    return [rng.bytes(8).hex().encode() for _ in range(count)]


def write(store, id_filter, added, expired=()):
    id_filter.note(added, len(expired))
    store.commit(sorted((dict.fromkeys(added, b"entry") | dict.fromkeys(expired)).items()))


@pytest.mark.parametrize("size_bytes", [0, 64, 4096])
def test_a_stored_id_always_passes_through_restarts_and_refills(size_bytes):
    rng, store, stored = np.random.default_rng(0), MemoryStore(), []
    id_filter = IdFilter(store, size_bytes)
    for _ in range(300):
        added = new_ids(rng, rng.integers(1, 40))
        write(store, id_filter, added, stored[:-400])
        stored = stored[-400:] + added
        if rng.random() < 0.03:
            id_filter = IdFilter(store, size_bytes)
        asked = [stored[at] for at in rng.integers(len(stored), size=rng.integers(12))]
        assert id_filter.possibly_stored(asked) == asked


def test_new_ids_are_mostly_stopped_however_many_have_expired():
    rng, store, stored, passed = np.random.default_rng(0), MemoryStore(), [], 0
    id_filter = IdFilter(store, 8192)
    for _ in range(500):
        added = new_ids(rng, 100)
        passed += len(id_filter.possibly_stored(added))
        write(store, id_filter, added, stored[:-400])
        stored = stored[-400:] + added
    assert passed < 0.1 * 500 * 100


def test_a_store_that_only_grows_or_is_rewritten_is_not_read_again():
    rng, store, scans = np.random.default_rng(0), MemoryStore(), []
    store.scan = lambda *bounds: scans.append(bounds) or MemoryStore.scan(store, *bounds)
    id_filter = IdFilter(store, 1024)
    for _ in range(30):
        id_filter.possibly_stored(added := new_ids(rng, 100))
        write(store, id_filter, added)
        write(store, id_filter, added)
    assert len(scans) == 1


def test_it_stops_reading_a_store_that_is_far_too_large_for_it():
    rng, store, scans = np.random.default_rng(0), MemoryStore(), []
    write(store, IdFilter(store, 8), stored := new_ids(rng, 5000))
    store.scan = lambda *bounds: scans.append(bounds) or MemoryStore.scan(store, *bounds)
    id_filter = IdFilter(store, 64)
    assert all(id_filter.possibly_stored(stored[at : at + 50]) == stored[at : at + 50] for at in range(0, 5000, 50))
    assert len(scans) == 2
