"""What the judge is shown of the labels so far, against a plain reading of the rules."""

from collections import Counter

import numpy as np
import pytest

from streameval.engine.counting import Counting
from streameval.judge.ages import ages_of
from streameval.stats.summary import AGE, PAIRS
from tests.support.engine import T0, Driven
from tests.support.oracles import ORACLES

TICK, WAIT = 300, 4 * 3600
KEYS = {"label_wait": "4h", "default_label": 0, "judges": True, "slices": ["site"]}
WEIGHED = {"predictions": {"fields": {"weight": "w"}}, "labels": {"fields": {"weight": "w"}}}


@pytest.fixture
def shown(monkeypatch):
    """The weight of the pairs, by model, age, tick and cell."""
    cells, add = Counter(), Counting.add

    def noting(self, summed, is_recount):
        aged = summed.by_label_time.of_series(lambda name: name.slice_by == AGE)
        assert not any(name.slice_by == AGE for name in summed.counts.names)
        for row in map(aged.series, range(len(aged))):
            counts = row.counts(PAIRS)
            for cell, count in zip(counts.keys.tolist(), counts.counts[0].tolist(), strict=True):
                cells[row.name.model, int(row.name.slice), aged.spans[row.series, 0] // 1e6 // TICK, cell] += count
        add(self, summed, is_recount)

    monkeypatch.setattr(Counting, "add", noting)
    return cells


def traffic(rng):
    records = []
    for key in range(80):
        at = T0 + int(rng.integers(3600))
        for model in rng.permutation(["old", "new"])[: rng.integers(3)]:
            for repeat in range(rng.integers(1, 3)):
                fields = {"model": str(model), "score": rng.random(), "timestamp": at + 400 * repeat, "site": "x"}
                records.append(("predictions", fields | {"id": key, "w": int(rng.integers(1, 4))}))
        for delay in rng.choice([-500, 0, 700, 1500, 3000, 7000, 9000, 15000], rng.integers(4), replace=False):
            fields = {"label": int(rng.integers(2)), "timestamp": at + int(delay), "w": int(rng.integers(1, 4))}
            records.append(("labels", fields | {"id": key}))
    return records


def expected(records, ages, is_weighed):
    cells, firsts, in_order = Counter(), {}, sorted(records, key=lambda one: one[1]["timestamp"])
    for stream, one in in_order:
        if stream == "predictions":
            firsts.setdefault((one["id"], one["model"]), one)
    for (key, model), one in firsts.items():
        made, side, weight = one["timestamp"], int(one["score"] >= 0.5), one["w"] if is_weighed else 1
        cells[model, ages[0], made // TICK + ages[0], side] += weight
        near = [x for kind, x in in_order if kind == "labels" and x["id"] == key and abs(x["timestamp"] - made) <= WAIT]
        for age in [age for age in ages if near and age >= near[0]["timestamp"] // TICK - made // TICK][:1]:
            place = model, age, made // TICK + age
            cells[*place, side] -= weight
            cells[*place, 2 * near[-1]["label"] + side] += weight * (near[-1]["w"] if is_weighed else 1)
    return standing(cells)


def standing(cells):
    return {cell: count for cell, count in cells.items() if count}


@pytest.mark.parametrize("seed", range(4))
def test_each_label_replaces_the_default_at_its_age_in_any_order_of_reading_and_in_a_recount(seed, shown):
    rng, is_weighed = np.random.default_rng(seed), seed % 2
    records, driven = traffic(rng), Driven(**KEYS | (WEIGHED if is_weighed else {}))
    for some in np.array_split(rng.permutation(len(records)), 4):
        for stream in ("labels", "predictions"):
            driven.send(stream, [records[at][1] for at in some if records[at][0] == stream])
        driven = driven.restarted()
    wanted = expected(records, ages_of(driven.engine.config), is_weighed)
    assert standing(shown) == wanted
    assert driven.page("window_pairs") == 0
    for edit in ({"threshold": 0.5000001}, {"window_by": "prediction"}):
        shown.clear()
        driven = driven.restarted(**edit)
        assert standing(shown) == wanted


def test_a_prediction_that_can_get_no_label_counts_only_with_a_real_one(shown):
    driven = Driven(**KEYS, unlabelled_where={"action": "block"})
    driven.pairs([{"score": 0.9, "action": "block"}] * 3 + [{"score": 0.1}], [{"label": 1}]).engine.flush()
    wanted = {("default", 2, T0 // TICK + 2, cell): 1 for cell in (0, 3)}
    assert standing(shown) == wanted
    shown.clear()
    driven.restarted(threshold=0.6)
    assert standing(shown) == wanted


@pytest.mark.parametrize("task", ORACLES)
def test_every_task_counts_each_prediction_once_at_the_youngest_age(task, shown):
    oracle, rng = ORACLES[task], np.random.default_rng(0)
    made = [oracle.make(rng) for _ in range(20)]
    driven = Driven(task, **KEYS | oracle.keys | {"default_label": oracle.default_label})
    driven.pairs([one for one, _ in made], [{oracle.label_field: labels[0]} for _, labels in made[:10]]).engine.flush()
    assert sum(shown.values()) == 20
    assert {age for _, age, _, _ in shown} == {2}
