"""Suspects, from tallies."""

import pytest

from streameval.core.findings import Finding
from streameval.core.times import TICK
from streameval.judge.book import Book, Case, Subject
from streameval.judge.signals import ACCURACY
from streameval.judge.suspects import Blame, Sides, blame, with_coincidences
from streameval.stats.summary import SeriesName
from tests.judge.tallies import wrong


def blamed(**sites):
    slices = {SeriesName("v1", "site", name): Sides(*sides) for name, sides in sites.items()}
    return blame(ACCURACY, ACCURACY, Sides(*map(sum, zip(*slices.values(), strict=True))), slices)


def test_the_slice_that_fell_is_blamed_and_not_one_that_was_always_bad():
    found = blamed(fell=(wrong(400), wrong(100)), bad=(wrong(600), wrong(600)))
    assert found.suspects == [
        pytest.approx({"slice_by": "site", "slice": "fell", "before": 0.9, "now": 0.6, "explains": 1})
    ]
    assert found.words == ", mostly in site fell"


@pytest.mark.parametrize("now", [50, 400])
def test_a_change_everywhere_blames_nothing(now):
    assert blamed(a=(wrong(now), wrong(100)), b=(wrong(now), wrong(100))) == Blame()


def test_a_hard_slice_that_grew_is_a_change_of_mix():
    found = blamed(hard=(wrong(300, 600), wrong(50, 100)), easy=(wrong(40, 400), wrong(90, 900)))
    assert found.suspects == [{"mix": "site", "grew": "hard", "share_before": 0.1, "share_now": 0.6}]


def test_only_what_happened_near_the_start_is_a_coincidence():
    def case(kind, tick, feature=None):
        finding = Finding(kind=kind, model="v1", metric="missing", feature=feature, start=tick * TICK, summary="")
        return Case(Subject(kind, "v1", "", feature or ""), finding, onset=tick)

    ticks = {"early": 427, "first": 428, "last": 506, "late": 507}
    book = Book([case("feature_broken", tick, name) for name, tick in reversed(ticks.items())])
    first_ticks = {SeriesName(name): tick for name, tick in (ticks | {"v1": 0}).items()}
    suspects = with_coincidences(case("drop", 500), book, first_ticks).suspects
    assert [one.get("feature") or one["model"] for one in suspects] == ["first", "last", "first", "last"]
