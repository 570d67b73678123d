"""Segments of every task behind a real engine: as a drop's suspects, from its ledger, and as findings of their own."""

import json

import numpy as np
import pytest

from streameval.core.times import SECOND
from streameval.ledger.period import Period
from streameval.offline.explain import explain_records
from tests.judge.test_findings import EXAMPLES, TICK, judged, play
from tests.judge.test_suspects import drop_of
from tests.support.engine import T0, Driven
from tests.support.replaying import command

HOUR = 3600
FIELDS = {"site": lambda n: "abcd"[n // 2 % 4], "age": lambda n: 20 + n // 8 % 25 * 2}


def is_broken(n):
    """`play` asks about every two records."""
    return n % 4 < 3 and n // 4 % 25 >= 7


@pytest.mark.parametrize("task", EXAMPLES)
def test_a_drop_names_its_segment_and_explain_finds_the_same_in_the_ledger(task):
    driven = play(judged(task, features=["age", "odd"]), range(6), odd=lambda n: n // 2 % 4 < 3, **FIELDS)
    driven = play(driven, [6], is_broken, odd=lambda n: n // 2 % 4 < 3, **FIELDS)
    drop = drop_of(driven)
    assert [one["where"] for one in drop.suspects if "where" in one] == [["age>32", "odd=true"]]
    assert drop.summary.endswith(", mostly in age>32 & odd=true")
    found = explain_records(driven.engine.config, driven.engine.ledger.records, Period((T0 + 6 * TICK) * SECOND))
    assert [(one["where"], one["share"]) for one in found.as_json()["segments"]] == [(["age>32", "odd=true"], 0.54)]


def test_weights_count_in_a_segments_figures():
    driven = judged("multiclass", slices=["site"], predictions={"fields": {"weight": "w"}})
    for ticks, is_wrong in ((range(3), lambda n: False), ([3], lambda n: n % 4 == 0 and n % 20 < 12)):
        play(driven, ticks, is_wrong, size=800, site=FIELDS["site"], w=lambda n: 1 if n // 2 % 20 < 12 else 3)
    (segment,) = explain_records(
        driven.engine.config, driven.engine.ledger.records, Period((T0 + 3 * TICK) * SECOND)
    ).segments
    assert (str(*segment.where), segment.before, segment.now) == ("site=a", 1, pytest.approx(6 / 9))


def test_a_slice_that_breaks_later_joins_the_suspects():
    def site(n):
        return "abcdefghij"[n // 2 % 10] if n // 2 % 10 > 5 else "xy"[n // 2 % 10 > 3]

    driven = play(
        play(judged(slices=["site"]), range(6), site=site), [6], lambda n: n % 10 in (0, 1, 2, 3, 9), site=site
    )
    assert [one["slice"] for one in drop_of(driven).suspects] == ["x"]
    play(driven, range(7, 14), lambda n: n % 10 not in (6, 7, 8), site=site)
    assert [one["slice"] for one in drop_of(driven).suspects] == ["x", "y"]


def six_hours(driven, quarter, is_faulty):
    """Of a model that is right nine times in ten. The fault leaves chance to tablets in Brazil, which are 3%."""
    rng, size = np.random.default_rng(quarter), 1200
    country, device = (
        rng.choice(["US", "DE", "BR"], size, p=[0.5, 0.3, 0.2]),
        rng.choice(["phone", "tablet"], size, p=[0.85, 0.15]),
    )
    truth = rng.integers(2, size=size)
    is_wrong = rng.random(size) < np.where(is_faulty & (country == "BR") & (device == "tablet"), 0.5, 0.1)
    predictions = [
        {"prediction": int(said), "country": str(place), "device": str(kind)}
        for said, place, kind in zip(truth ^ is_wrong, country, device, strict=True)
    ]
    start = T0 + 2 * HOUR + quarter * 6 * HOUR
    driven.pairs(predictions, [{"label": one} for one in truth.tolist()], start + np.arange(size) * 6 * HOUR / size)
    return driven.advance(start + 6 * HOUR + 20)


def test_a_small_segment_has_a_finding_for_as_long_as_it_is_broken():
    def of_segments():
        return [one for one in driven.findings if one.segment]

    driven = Driven("multiclass", judges=True, windows=["1h"], slices=["country", "device"])
    for quarter in range(32):
        six_hours(driven, quarter, is_faulty=quarter >= 20)
    driven = six_hours(driven.restarted(), 32, is_faulty=True)
    (finding,) = of_segments()
    assert (finding.kind, finding.segment, finding.end) == ("slice_drop", ["country=BR", "device=tablet"], None)
    fault = T0 + 2 * HOUR + 120 * HOUR
    assert fault < finding.start / SECOND <= fault + 36 * HOUR
    assert finding.onset / SECOND == pytest.approx(fault, abs=8 * HOUR)
    assert driven.page("finding_latest", segment="country=BR & device=tablet") == pytest.approx(0.5, abs=0.12)
    for quarter in range(33, 44):
        six_hours(driven, quarter, is_faulty=False)
    (finding,) = of_segments()
    assert finding.end / SECOND <= fault + (13 + 8) * 6 * HOUR


@pytest.mark.parametrize("task", EXAMPLES)
def test_explain_finds_a_segment_in_files(task, tmp_path):
    (predict, label), records = EXAMPLES[task], []
    for n in range(4800):
        is_wrong = is_broken(n // 2) if n >= 4000 else n // 2 % 10 == 9
        fields = {"id": n, "timestamp": T0 + n, "age": FIELDS["age"](n), "odd": n // 2 % 4 < 3}
        records.append(fields | predict(n) | ({"label": not is_wrong} if task == "rating" else label(n + is_wrong)))
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    keys = ["--set=features=[age, odd]", *["--set=box_format=xywh"] * (task == "detection")]
    answer = command(
        "explain", f"--task={task}", *keys, f"--predictions={path}", f"--from={T0 + 4000}", "--format=json"
    )
    assert [(one["where"], one["share"]) for one in json.loads(answer)["segments"]] == [(["age>32", "odd=true"], 0.54)]
