"""The rules, applied to many entries at once, against a loop over each prediction."""

import random

import pyarrow as pa
import pytest

from streameval.core.times import END
from streameval.join.entries import Entries
from streameval.join.rules import NO_LABEL, Rules, duellists, waiting
from streameval.store.formats import entry_schema

WAIT = 3
TIMES = [*range(14), END]


def drawn(seed, most_labels=3):
    """For each id, its predictions as (time, model) and the times of its labels."""
    rng = random.Random(seed)
    return [
        (
            [(rng.choice(TIMES), rng.choice("abc")) for _ in range(rng.randrange(5))],
            sorted(rng.sample(TIMES, rng.randint(0, most_labels))),
        )
        for _ in range(150)
    ]


def entries_of(ids):
    rows = [
        {
            "predictions": [{"time": time, "model": model} for time, model in predictions],
            "labels": [{"time": time} for time in labels],
        }
        for predictions, labels in ids
    ]
    return Entries(pa.RecordBatch.from_pylist(rows, entry_schema([])))


def counting(predictions):
    return [predictions[first] for at, first in enumerate(opened_by(predictions)) if at == first]


def reached(made, labels):
    return [at for at, time in enumerate(labels) if END in (made, time) or abs(made - time) <= WAIT]


def opened_by(predictions):
    """For each prediction, the place of the one that counts for its use."""
    firsts = {}
    for at, (made, model) in sorted(enumerate(predictions), key=lambda one: one[1][0]):
        own = [first for first in firsts.values() if predictions[first][1] == model][-1:]
        firsts[at] = own[0] if own and (made == END or made - predictions[own[0]][0] <= 5) else at
    return [firsts[at] for at in range(len(predictions))]


def plain_pairing(rules, ids, settled_to):
    """For each prediction that counts: its pair's time or None, and its first and winning label."""
    offset = 0
    for predictions, labels in ids:
        for made, _ in counting(predictions):
            near = reached(made, labels)
            if rules.default_label is None:
                time = max(made, labels[near[0]]) if near else None
            else:
                time = END if made == END else made + WAIT if made <= settled_to else None
            ends = (offset + near[0], offset + near[-1]) if near else (NO_LABEL, NO_LABEL)
            yield (made if rules.by_prediction and time is not None else time, *ends)
        offset += len(labels)


@pytest.mark.parametrize("most_labels", [0, 3])
@pytest.mark.parametrize("by_prediction", [False, True])
@pytest.mark.parametrize("default_label", [None, b"0"])
def test_a_prediction_pairs_with_the_labels_within_its_wait(most_labels, by_prediction, default_label):
    rules, ids = Rules(WAIT, 5, by_prediction, default_label), drawn(0, most_labels)
    pairing = rules.pairing(entries_of(ids), 7)
    counted = zip(*(column[pairing.counts] for column in pairing[2:]), strict=True)
    found = [(time if is_paired else None, *labels) for is_paired, time, _, *labels in counted]
    assert not pairing.is_paired[~pairing.counts].any()
    assert found == list(plain_pairing(rules, ids, 7))


@pytest.mark.parametrize("default_label", [None, b"0"])
def test_what_waits_is_each_unpaired_prediction_and_labels_that_none_reaches(default_label):
    rules, ids = Rules(WAIT, 5, False, default_label), [*drawn(1), ([], [1])]
    entries = entries_of(ids)
    predictions, is_stranded = waiting(entries, rules.pairing(entries, 7))
    assert predictions.tolist() == [sum(time is None for time, *_ in plain_pairing(rules, [one], 7)) for one in ids]
    assert is_stranded.tolist() == [
        bool(labels) and not any(reached(made, labels) for made, _ in counting(made_at)) for made_at, labels in ids
    ]


@pytest.mark.parametrize("seed", range(2))
def test_a_use_is_past_once_it_is_forgotten_and_its_model_has_a_newer_one(seed):
    ids, past_predictions, past_labels = [*drawn(seed), ([], [1])], [], []
    for predictions, labels in ids:
        is_past = [
            made <= 7 and any(other == model and time > made for time, other in counting(predictions))
            for made, model in map(predictions.__getitem__, opened_by(predictions))
        ]
        kept = [made for (made, _), past in zip(predictions, is_past, strict=True) if not past]
        past_predictions += is_past
        past_labels += [any(is_past) and time < min(kept) - WAIT for time in labels]
    found = Rules(WAIT, 5, False, None).past_uses(entries_of(ids), 7)
    assert [mask.tolist() for mask in found] == [past_predictions, past_labels]


def test_without_a_champion_every_two_models_of_an_id_duel():
    entries = entries_of([([(0, model) for model in models], [1]) for models in ("cab", "a")])
    pairing = Rules(WAIT, 5, False, None).pairing(entries, 7)
    found = [sorted(zip(*duellists(entries, pairing, champion), strict=True)) for champion in ("b", "absent")]
    assert found == [[(0, 2), (1, 2)], [(0, 1), (0, 2), (2, 1)]]
