"""Adding a batch to its entries, against adding its records one at a time."""

import random

import numpy as np
import pyarrow as pa
import pytest

from streameval.core.times import END
from streameval.join import merging
from streameval.join.entries import Grouped
from streameval.join.rules import Rules

RULES = Rules(wait=3, memory=5, by_prediction=False, default_label=None)
TIMES = [*range(14), END]
RECORD = pa.struct({"time": pa.float64(), "payload": pa.binary(), "model": pa.string()})


def grouped(entries):
    """From a list of (time, payload, model) for each entry."""
    return Grouped.of(pa.array(entries, pa.list_(RECORD)))


def listed(records):
    assert len(records) == records.starts[-1]
    return [[tuple(record.values()) for record in entry] for entry in records.as_lists().to_pylist()]


def batch(new):
    """From (owner, record)."""
    return pa.array([record for _, record in new], RECORD), np.array([owner for owner, _ in new])


def are_one_use(one, other):
    return END in (one, other) or abs(one - other) <= RULES.memory


def reaches(made, time):
    return END in (made, time) or abs(made - time) <= RULES.wait


def label(time, value):
    return (time, value, None)


def add_prediction(entry, new, most):
    is_repeat = any(model == new[2] and are_one_use(time, new[0]) for time, _, model in entry)
    is_accepted = not is_repeat and len(entry) < most
    entry += [new] * is_accepted
    return is_accepted


def add_label(entry, new, predictions):
    """Whether it is a duplicate, and whether a correction."""
    time, value, _ = new
    earlier, later = [one for one in entry if one[0] <= time], [one for one in entry if one[0] > time]
    nearest = earlier[-1] if earlier else later[0] if later else None
    entry[:] = [*(one for one in earlier if one[0] < time), new, *later]
    if nearest is None or nearest[1] == value:
        return nearest is not None and are_one_use(time, nearest[0]), False
    is_reached = any(
        reaches(made, nearest[0]) and reaches(made, time) and not (later and reaches(made, later[0][0]))
        for made, *_ in predictions
    )
    return False, bool(earlier) and (is_reached or not (predictions or later))


def assert_labels_merge(known, new, predictions):
    found = merging.with_labels(RULES, grouped(known), *batch(new), grouped(predictions))
    outcomes = [add_label(known[owner], record, predictions[owner]) for owner, record in new]
    assert listed(found.labels) == known
    assert [found.duplicates, found.corrections] == np.sum(outcomes, axis=0).tolist()


@pytest.mark.parametrize("most", [3, 1000])
@pytest.mark.parametrize("batches", [1, 3])
def test_a_prediction_is_accepted_unless_it_repeats_a_use_or_its_id_is_full(most, batches, monkeypatch):
    monkeypatch.setattr(merging, "MAX_RECORDS_PER_ID", most)
    rng, entries = random.Random(0), [[] for _ in range(25)]
    for _ in range(batches):
        new = [(rng.randrange(25), (rng.choice(TIMES), b"%d" % n, rng.choice("ab"))) for n in range(120 // batches)]
        found = merging.with_predictions(RULES, grouped(entries), *batch(new))
        assert found.is_accepted.tolist() == [add_prediction(entries[owner], one, most) for owner, one in new]
        assert listed(found.predictions) == entries


@pytest.mark.parametrize("owners", [[0, 1, 2], [2, 0, 1], [1, 0], [0, 0], [0, 1, 1]])
def test_a_small_batch_of_predictions_is_put_in_the_order_of_its_ids(owners):
    entries, new = [[], [], []], [(owner, (1, b"%d" % n, "a")) for n, owner in enumerate(owners)]
    found = merging.with_predictions(RULES, grouped(entries), *batch(new))
    assert found.is_accepted.tolist() == [add_prediction(entries[owner], one, 1000) for owner, one in new]
    assert listed(found.predictions) == entries


def test_stored_predictions_stay_even_if_todays_rules_would_make_them_one_use():
    known = [(0, b"first", "a"), (1, b"second", "a")]
    found = merging.with_predictions(RULES, grouped([known]), *batch([(0, (6, b"third", "a"))]))
    assert (listed(found.predictions), found.is_accepted.tolist()) == ([known], [False])


@pytest.mark.parametrize("owners", [[0], [0, 1, 2], [2, 0, 1]])
def test_first_labels_are_neither_duplicates_nor_corrections(owners):
    new = [(owner, label(owner, b"%d" % owner)) for owner in owners]
    assert_labels_merge([[] for _ in owners], new, [[] for _ in owners])


@pytest.mark.parametrize(("value", "counts"), [(b"0", (1, 0)), (b"1", (0, 1))])
def test_a_lone_second_label_is_a_duplicate_or_a_correction(value, counts):
    known, predictions = grouped([[label(1, b"0")]]), grouped([[(0, b"", "a")]])
    found = merging.with_labels(RULES, known, *batch([(0, label(2, value))]), predictions)
    assert (found.duplicates, found.corrections) == counts


@pytest.mark.parametrize("seed", range(6))
def test_labels_are_kept_in_time_order_and_counted_against_those_read_before(seed):
    rng, known, new, predictions = random.Random(seed), [], [], []
    times = TIMES if seed % 2 else [0, 2, 3, 4, 7, END]
    for owner in range(120):
        known.append([label(time, rng.choice([b"0", b"1"])) for time in sorted(rng.sample(times, rng.randrange(3)))])
        new += [(owner, label(time, rng.choice([b"0", b"1"]))) for time in sorted(rng.choices(times, k=2))]
        predictions.append([(rng.choice(times), b"", "a") for _ in range(rng.randrange(3))])
    assert_labels_merge(known, sorted(new, key=lambda one: one[1][0]), predictions)


@pytest.mark.parametrize("seed", range(3))
def test_labels_may_be_read_out_of_time_order(seed):
    rng = random.Random(seed)
    new = [(owner, label(time, rng.choice([b"0", b"1"]))) for owner in range(60) for time in rng.sample(TIMES, 4)]
    rng.shuffle(new)
    assert_labels_merge([[] for _ in range(60)], new, [[(rng.choice(TIMES), b"", "a")] for _ in range(60)])


def test_an_id_that_is_full_keeps_its_first_label_and_its_latest():
    new = [(0, label(time, b"1")) for time in range(1003)]
    found = merging.with_labels(RULES, grouped([[]]), *batch(new), grouped([[]]))
    assert found.labels.time.tolist() == [0, *range(4, 1003)]
