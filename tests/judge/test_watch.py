"""Opening, closing and learning, from tallies."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import median_filter

from harness.trials import Bench
from streameval.core.findings import Finding
from streameval.core.times import TICK
from streameval.judge.book import QUALITY, Book, Case, subject_of
from streameval.judge.comparisons import AgainstPast, Evidence
from streameval.judge.learning import bars_of, learnt_days, note_peaks
from streameval.judge.like_days import LikeDays
from streameval.judge.past import HORIZONS, TICKS_A_DAY, DaysOff, Past, Stretch, Usual
from streameval.judge.signals import ACCURACY
from streameval.judge.volume import Volume
from streameval.judge.watch import Watch, follow
from streameval.stats import tally
from streameval.stats.summary import SeriesName
from tests.judge.tallies import config_of, spans_in, wrong

MODEL = SeriesName("v1")
SUBJECT = subject_of(QUALITY, MODEL)


def watched(mistakes, bar=5.0, least=0.02, barred_until=0):
    """Of a thousand pairs a tick, against a reference with a hundred."""
    past, ends = Past(24, 0, 0, recent=dict(enumerate(map(wrong, mistakes)))), np.arange(len(mistakes)) + 1
    evidence = Evidence({MODEL: past}, Book([]), ends)
    comparison = AgainstPast(evidence, SUBJECT, [ACCURACY], evidence.stretch(MODEL), None, 1000 * wrong(100))
    bars = np.full((1, len(HORIZONS)), bar)
    follow(
        evidence.book,
        [Watch(SUBJECT, "drop", comparison, ends, bars, np.array([least]), may_open=ends >= barred_until)],
    )
    return evidence.book


def test_a_drop_opens_at_once_and_closes_after_a_calm_quarter_of_an_hour():
    book = watched([100] * 10 + [400] * 5 + [100] * 10 + [400])
    assert spans_in(book) == [(11, 18), (26, None)]
    assert (book.cases[0].onset, book.cases[0].finding.summary) == (
        10,
        "Accuracy of v1 has fallen from 0.9 to 0.6 over 5m",
    )


def test_a_small_drop_is_found_over_a_longer_horizon():
    assert spans_in(watched([130] * 10)) == [(3, None)]


@pytest.mark.parametrize("keys", [{"bar": 99.0}, {"least": 0.31}, {"barred_until": 6}])
def test_a_drop_must_be_sure_and_large_and_not_barred(keys):
    assert watched([400] * 5, **keys).cases == []


def test_the_bar_is_the_median_plus_spreads_and_at_least_five():
    peaks = np.random.default_rng(0).normal([[[-9]], [[4]]], 2, (2, 7, 8)).swapaxes(0, 1)
    middle, upper = np.quantile(peaks, [0.5, 0.85], axis=0)
    with_neighbours = median_filter(upper - middle, (1, 3), mode="nearest")
    spreads = np.maximum(np.maximum(upper - middle, with_neighbours), 0.5)
    np.testing.assert_allclose(bars_of(list(peaks), 2), np.maximum(middle + 4 * spreads, 5))


def test_older_days_may_raise_a_bar_but_never_lower_it():
    calm, stormy = ([np.full((1, 8), z + step * (day % 4)) for day in range(28)] for z, step in ((2.0, 0), (4.0, 2)))
    assert bars_of(stormy + calm, 4)[0, 0] > bars_of(calm, 4)[0, 0]
    assert bars_of(calm * 2 + stormy, 4)[0, 0] >= bars_of(stormy, 4)[0, 0]


def test_a_slow_slide_does_not_raise_the_bar_of_the_longest_horizon():
    bars = bars_of([np.full((1, 8), z) for z in [4.0] * 7 + [9.0] * 5], 4)
    assert (bars[0, 0] > 9, bars[0, -1]) == (True, 8)


def test_a_tick_without_records_is_no_peak():
    peaks = {}
    note_peaks(peaks, 1, np.zeros((2, 1, 3)), np.inf)
    note_peaks(peaks, 2, np.array([[[0, -2, -3]], [[0, 1, 50]]]), 10)
    assert {day: own.tolist() for day, own in peaks.items()} == {2: [[-2], [10]]}


@pytest.mark.parametrize(("end", "days"), [(4, [1, 2, 3, 4, 5, 6, 7]), (6.5, [1, 2, 7]), (None, [1, 2])])
def test_the_days_of_a_fault_are_learnt_only_if_it_was_short(end, days):
    past = Past(1, 0, 0, days={day: wrong(1)[None] for day in range(9)})
    finding = Finding(
        kind="drop", metric="", start=3 * TICKS_A_DAY * TICK, end=end and end * TICKS_A_DAY * TICK, summary=""
    )
    assert learnt_days(Book([Case(SUBJECT, finding, 3 * TICKS_A_DAY)]), past, SUBJECT, 9) == days


def test_the_baseline_is_the_same_hours_of_like_days():
    hours = np.outer(np.arange(24), wrong(0, 1))
    usual = Usual(Past(24, 0, 0, days={1: hours, 2: 100 * hours}), [1, 2], 6)  # a Friday, a Saturday and a Wednesday
    starts, ends = 6 * TICKS_A_DAY + np.array([[30, 37], [60, 38]])
    of_all_hours = 0.002 * (2 * 276 + 0.01 * 101 * 276)
    assert usual.around(starts, ends)[tally.PAIRS] == pytest.approx([9 + 3 * of_all_hours, 3 + of_all_hours])
    assert usual.within(starts, ends)[tally.PAIRS] == pytest.approx([7 + 2 * of_all_hours, 3 + of_all_hours])


def like_days(mistakes):
    """Each is of a working day with 100,000 pairs."""
    working = [day for day in range(4, 60) if (day - 4) % 7 < 5]
    days = {day: wrong(bad, 100_000)[None] for day, bad in zip(working, mistakes, strict=False)}
    return LikeDays([ACCURACY], Past(1, 0, 0, days=days), [*days], DaysOff())


def test_a_longer_span_may_stray_as_far_as_healthy_days_have():
    ((of_a_tick, of_hours, of_a_day),) = like_days([9500, 10_500] * 10).wander(np.array([1 / TICKS_A_DAY, 1 / 6, 1]))
    assert of_a_day == pytest.approx(500 / np.sqrt(100_000 * 0.1 * 0.9), rel=0.1)
    assert 1 < of_a_tick < 1.1 < of_hours < of_a_day


def test_one_calm_week_does_not_show_that_days_are_alike():
    after_a_week, later = (like_days(([9990, 10_010] * 7)[:days]).wander(np.ones(1)).item() for days in (6, 12))
    assert (after_a_week, later) == (pytest.approx(0.01 / np.sqrt(0.1 * 0.9 / 100_000), rel=0.1), 1)


def judged(mistakes, at_once, after=0, **keys):
    task = SimpleNamespace(signals=[ACCURACY], overall_signals=[ACCURACY], calibration_signals=[])
    bench = Bench(config_of(**keys), task)
    bench.add(
        [(name, at * TICK, (at + 1) * TICK, wrong(bad)) for name in mistakes for at, bad in enumerate(mistakes[name])]
    )
    ticks = len(mistakes[MODEL])
    for tick in (*range(after or at_once, ticks, at_once), ticks):
        bench.judge_to(tick * TICK)
    return [one for one in bench.judge.findings() if one.kind != "stream"]


def test_only_a_slice_that_falls_much_further_than_its_model_has_a_finding():
    model, far = ([100] * 8 + [bad] * 8 + [100] * 8 for bad in (400, 950))
    mistakes = {MODEL: model, SeriesName("v1", "site", "along"): model, SeriesName("v1", "site", "far"): far}
    findings = judged(mistakes, 24)
    assert [(one.kind, one.slice, one.start / TICK) for one in findings] == [
        ("drop", None, 9),
        ("slice_drop", "far", 9),
    ]


def test_findings_do_not_depend_on_how_many_ticks_are_judged_at_once():
    rng = np.random.default_rng(0)
    model, far = (np.repeat(bad, 6) + rng.integers(0, 30, 24) for bad in ([100, 400, 400, 100], [100, 400, 950, 100]))
    mistakes = {MODEL: model, SeriesName("v1", "site", "far"): far, SeriesName("v1", "site", "fine"): [100] * 24}
    findings = judged(mistakes, 1)
    assert {one.kind for one in findings} == {"drop", "slice_drop"}
    assert findings == judged(mistakes, 5) == judged(mistakes, 24)


def test_a_drop_after_a_finding_against_the_champion_has_its_own_onset_however_much_is_judged_at_once():
    week = 7 * TICKS_A_DAY
    today = {MODEL: [100] * 60 + [200] * 20, SeriesName("v2"): [100] * 10 + [600] * 30 + [100] * 20 + [200] * 20}
    mistakes = {name: [100] * week + own for name, own in today.items()}
    live = judged(mistakes, 1, week, champion="v1")
    onsets = {one.kind: one.onset / TICK - week for one in live if one.model == "v2"}
    assert onsets == {"challenger_worse": 10, "drop": 60}
    assert live == judged(mistakes, 80, week, champion="v1")


def test_the_volume_of_a_day_ago_does_not_depend_on_how_far_back_the_ticks_at_hand_go():
    burst = np.zeros(tally.WIDTH)
    burst[tally.PREDICTIONS] = 1200
    hours = np.zeros((24, tally.WIDTH))
    hours[2] = burst
    past, now = Past(24, 0, 0, recent={24: burst}, days={0: hours}), np.array([TICKS_A_DAY + 48])
    made = [Volume(Stretch(past, first, int(now[0]))).between(np.array([27]), np.array([33]), now) for first in (0, 48)]
    assert made == [600, 600]


def test_a_challenger_must_be_worse_than_the_champion_by_more_than_the_least_drop():
    mistakes = {MODEL: [100] * 30, SeriesName("close"): [115] * 30, SeriesName("worse"): [200] * 30}
    (finding,) = judged(mistakes, 30, champion="v1")
    assert (finding.kind, finding.summary) == ("challenger_worse", "Accuracy of worse is 0.8 over 5m, where v1 has 0.9")
