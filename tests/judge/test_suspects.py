"""Why a model fell, and features that break, behind a real engine."""

import numpy as np
import pytest

from tests.judge.test_findings import EXAMPLES, TICK, judged, play
from tests.support.engine import T0, Driven


def site(n):
    return "abcd"[n // 2 % 4]


def drop_of(driven):
    (drop,) = [one for one in driven.restarted().findings if one.kind == "drop"]
    return drop


@pytest.mark.parametrize("task", EXAMPLES)
def test_a_drop_names_the_slices_that_fell_and_not_one_that_was_always_bad(task):
    def sites(n):
        return "bad" if n // 2 % 10 == 9 else "fell" if n // 2 % 10 < 6 else "fine"

    driven = play(judged(task, slices=["site", "side"]), range(6), site=sites, side=lambda n: n // 20 % 2)
    drop = drop_of(play(driven, [6], lambda n: n % 10 not in (6, 7, 8), site=sites, side=lambda n: n // 20 % 2))
    slices = [(one["slice"], one["explains"]) for one in drop.suspects if "box_error" not in one]
    assert slices == [("fell", pytest.approx(1))]
    assert drop.summary.endswith(", mostly in site fell")


def test_a_fault_everywhere_blames_no_slice():
    driven = play(judged(slices=["site"]), range(6), lambda n: n // 4 % 10 == 9, site=site)
    assert drop_of(play(driven, [6], lambda n: n // 4 % 10 < 6, site=site)).suspects == []


def test_a_change_of_mix_is_called_one():
    driven = play(judged(slices=["site"]), range(6), site=lambda n: "hard" if n // 2 % 10 == 9 else "easy")
    drop = drop_of(play(driven, [6], lambda n: n % 10 > 3, site=lambda n: "hard" if n // 2 % 10 > 3 else "easy"))
    assert drop.suspects == [{"mix": "site", "grew": "hard", "share_before": 0.1, "share_now": 0.6}]
    assert "only through a change of mix" in drop.summary


def test_a_drop_lists_the_feature_that_broke_and_the_model_that_appeared():
    driven = play(judged(features=["x", "y"]), range(6), x=lambda n: n, y=lambda n: n)
    play(driven, [6], lambda n: n % 10 < 6, y=lambda n: n, model=lambda n: "v2" if n < 2 else "default")
    assert drop_of(driven).suspects == [{"feature": "x", "signal": "missing"}, {"model": "v2"}]


def inputs(rng, time):
    return {
        "income": round(rng.lognormal(10, 0.5)),
        "age": int(rng.integers(18, 80)),
        "refund": round(rng.uniform(5, 50), 2) * (rng.random() < 0.08),
        "rare": rng.uniform(5, 50) * (rng.random() < 0.08),
        "channel": ["app", "web", "store"][rng.integers(3)],
        "drifting": rng.normal(np.sin(time / 9000), 1),
        "request": f"r{rng.integers(1 << 60)}",
        "clock": time + rng.random(),
    }


def test_each_kind_of_break_is_found_and_ids_clocks_and_drift_are_not():
    rng, driven = np.random.default_rng(0), Driven(judges=True, windows=["1h"], labels=[], features=["*"])

    def send(times, size, change=lambda row: {}):
        for time in times:
            rows = [inputs(rng, time) for _ in range(size)]
            driven.send("predictions", [{"score": 0.5} | row | change(row) for row in rows], time)
            driven.advance(time + TICK + 20)

    broken_at = T0 + 6 * 86400
    send(range(T0, broken_at, 3000), 60)
    driven = driven.restarted()
    assert [one for one in driven.findings if one.feature] == []

    def breaks(row):
        channel = row["channel"].replace("app", "App")
        return {"income": row["income"] / 100, "age": 35, "refund": row["refund"] * 100, "rare": 0, "channel": channel}

    send(range(broken_at, broken_at + 900, TICK), 500, breaks)
    assert {one.feature: one.metric for one in driven.findings if one.feature} == {
        "income": "out_of_range",
        "age": "stuck",
        "refund": "out_of_range",
        "rare": "stuck",
        "channel": "unseen",
    }
    assert driven.page("finding", kind="feature_broken", feature="age", severity="warning") == 1
    send(range(broken_at + 900, broken_at + 4 * 86400, 3000), 60, breaks)
    assert {one.feature for one in driven.findings if one.feature and one.end is None} >= {"income", "age"}
    assert [one.end is None for one in driven.findings if one.feature == "channel"] == [False]
    assert not [one for one in driven.findings if one.kind == "stream"]
