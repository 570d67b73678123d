"""The gaps between groups, against Fairlearn."""

import json

import msgspec
import numpy as np
import pytest
from fairlearn import metrics as fairlearn

from streameval.core.times import SECOND
from streameval.export.as_json import monitor_json
from tests.judge.test_findings import TICK, judged
from tests.support.engine import T0, Driven

GAPS = ("demographic_parity_difference", "demographic_parity_ratio", "equalized_odds_difference")
SLICES = ["gender", "age"]


def applicants(rng, size, bias=0.15, ages=3):
    gender, age = rng.choice(["f", "m"], size), rng.integers(ages, size=size)
    labels = rng.random(size) < 0.4
    scores = (0.35 + 0.25 * labels + bias * (gender == "m") + rng.normal(0, 0.2, size)).clip(0, 1)
    return {"score": scores, "label": labels * 1, "gender": gender, "age": age, "w": rng.choice([0.2, 1, 7], size)}


def send(driven, columns, at=None):
    records = [
        dict(zip(columns, row, strict=True)) for row in zip(*(one.tolist() for one in columns.values()), strict=True)
    ]
    return driven.pairs(records, records, at)


def expected(columns, field, is_weighted=False):
    given = {"sensitive_features": columns[field], "sample_weight": columns["w"] if is_weighted else None}
    return [getattr(fairlearn, name)(columns["label"], columns["score"] >= 0.5, **given) for name in GAPS]


def gaps(page, field, **labels):
    return [page(name, slice_by=field, **labels) for name in GAPS]


@pytest.mark.parametrize("is_weighted", [False, True])
def test_they_equal_fairlearns_after_the_key_is_added_and_through_corrections(is_weighted):
    columns = applicants(np.random.default_rng(0), 600)
    driven = send(Driven(slices=SLICES, predictions={"fields": {"weight": "w"} if is_weighted else {}}), columns)
    assert gaps(driven.page, "gender") == [None] * 3
    columns["label"][:80] ^= 1
    driven = driven.restarted(fairness=SLICES)
    page = driven.send("labels", [{"id": n, "label": int(columns["label"][n])} for n in range(80)], T0 + 1).page
    for field in SLICES:
        assert gaps(page, field) == pytest.approx(expected(columns, field, is_weighted), rel=1e-12)


def test_small_groups_records_without_the_field_and_other_models_are_left_out():
    rng = np.random.default_rng(1)
    columns, driven = applicants(rng, 300), Driven(slices=SLICES, fairness="gender")
    for size, field, value in ((99, "gender", "x"), (150, "gender", None), (150, "model", "b")):
        send(driven, applicants(rng, size) | {"score": np.ones(size), field: np.full(size, value)})
    assert gaps(driven.page, "gender") == [None] * 3
    assert gaps(send(driven, columns).page, "gender") == pytest.approx(expected(columns, "gender"))


def test_a_rate_that_a_group_lacks_makes_no_gap():
    columns = {"gender": np.repeat(["f", "m"], 100), "label": np.arange(200) // 150, "score": np.zeros(200)}
    assert gaps(send(Driven(slices=SLICES, fairness="gender"), columns).page, "gender") == [0, None, 0]


def test_history_has_each_steps_own_gaps():
    rng, driven = np.random.default_rng(2), judged(slices=SLICES, fairness="gender")
    hours = [applicants(rng, 300, bias) for bias in (0, 0.3)]
    for hour, columns in enumerate(hours):
        send(driven, columns, T0 + 3600 * hour + 1).advance(T0 + 3600 * (hour + 1))
    found = [[one.value for one in point.samples] for point in driven.history(metric=",".join(GAPS), step="1h")]
    assert found == [pytest.approx(expected(columns, "gender")) for columns in hours]


@pytest.mark.parametrize(
    "alerts", [{"ceilings": {GAPS[0]: 0.15}}, {"floors": {GAPS[1]: {"gender": 0.7}}}, {"ceilings": {GAPS[2]: 0.25}}]
)
def test_a_limit_pages_for_the_field_whose_gap_is_proven_and_closes_when_it_is_gone(alerts):
    rng, driven = np.random.default_rng(3), judged(slices=SLICES, fairness=SLICES, alerts=alerts)
    for tick in range(19):
        send(driven, applicants(rng, 600, bias=0.3 * (tick in (3, 4))), T0 + tick * TICK + 1)
        driven.advance(T0 + (tick + 1) * TICK + 20)
    (found,) = [one for one in driven.findings if one.kind == "past_limit"]
    assert (found.class_name, found.onset, found.start) == ("gender", *((T0 + n * TICK) * SECOND for n in (3, 4)))
    assert "of default by gender is" in found.summary
    assert found.end
    assert json.loads(msgspec.json.encode(monitor_json(driven.engine.report(), with_details=True)))["details"]


@pytest.mark.parametrize("fields", [{}, {"weight": "w"}])
def test_many_equal_groups_show_a_gap_but_prove_none(fields):
    alerts = {"ceilings": {GAPS[0]: 0, GAPS[2]: 0}, "floors": {GAPS[1]: 1}}
    driven = Driven(slices=SLICES, fairness="age", alerts=alerts, predictions={"fields": fields})
    page = send(driven, applicants(np.random.default_rng(4), 8000, ages=60)).page
    assert page(GAPS[0]) > 0.15
    assert [page("best_case", metric=name) for name in GAPS] == [0, 1, 0]
