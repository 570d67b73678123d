"""The judge behind a real engine, where weights, references, edits and long pauses come into it."""

import numpy as np
import pytest

from streameval.core.findings import Finding
from streameval.core.times import DAY, SECOND, TICK
from streameval.judge.book import QUALITY, Book, Case, subject_of
from streameval.judge.past import TICKS_A_DAY, Past
from streameval.judge.roster import Roster
from streameval.stats.summary import SeriesName
from tests.judge.tallies import config_of
from tests.judge.test_streams import judged
from tests.support.engine import T0, Driven

HOUR = 3600


def play(driven, hours, rng, gap=1.7, squeeze=lambda score: score, size=400):
    """Each hour's pairs come in its first tick."""
    for hour in hours:
        labels = rng.random(size) < 0.3
        scores = squeeze(1 / (1 + np.exp(1 - rng.normal(gap * labels))))
        driven.pairs(
            [{"score": one} for one in scores.tolist()], [{"label": one} for one in labels.tolist()], T0 + hour * HOUR
        )
    return driven.advance(T0 + (hour + 1) * HOUR - 60)


def pages(driven):
    return [one for one in driven.findings if one.severity == "critical"]


@pytest.mark.parametrize(("heavy", "expected"), [(20, ["challenger_worse"]), (1, [])])
def test_a_challenger_is_worse_if_the_pairs_that_it_misses_are_heavy(heavy, expected):
    driven = Driven(judges=True, champion="old", labels={"fields": {"weight": "one_in"}})
    ids = range(8000)
    for model, missed in (("old", 1), ("new", 3)):  # each misses other positives, and equally many
        scores = [{"id": n, "model": model, "score": 0.1 + 0.8 * (n % 2 and n % 40 != missed)} for n in ids]
        driven.send("predictions", scores)
    driven.send("labels", [{"id": n, "label": n % 2, "one_in": heavy if n % 40 == 3 else 1} for n in ids])
    assert [one.kind for one in pages(driven.advance(T0 + 600))] == expected


@pytest.mark.parametrize(("gap", "expected"), [(1.7, []), (0.5, ["roc_auc"])])
def test_crowded_scores_are_held_against_a_reference_from_the_first_day(tmp_path, gap, expected):
    def narrow(score):
        return 0.41 + 0.02 * score

    rng = np.random.default_rng(0)
    play(Driven(), range(1), rng, squeeze=narrow, size=4000).save_reference(path := tmp_path / "reference.json")
    driven = play(Driven(judges=True, reference=str(path)), range(3), rng, gap, narrow, size=1000)
    assert [one.metric for one in pages(driven)] == expected


def test_a_shorter_wait_does_not_blind_the_judge_for_the_rest_of_the_old_one():
    def ticks(driven, numbers, gap):
        for number in numbers:
            labels = rng.random(200) < 0.5
            scores = 1 / (1 + np.exp(-rng.normal(gap * (labels - 0.5))))
            records = [{"score": one} for one in scores.tolist()], [{"label": one} for one in labels.tolist()]
            driven.pairs(*records, T0 + 300 * number + 1)
        return driven.advance(T0 + 300 * (number + 1) + 20)

    rng, driven = np.random.default_rng(0), Driven(judges=True, default_label=0, label_wait="1d")
    ticks(ticks(ticks(driven, range(12), 3), range(12, 18), -3), range(18, 30), 3)
    assert [one.end is None for one in pages(driven)] == [False]
    edited = ticks(ticks(driven.restarted(label_wait="15m"), range(30, 48), 3), range(48, 60), -3)
    assert [one.end is None for one in pages(edited)] == [False, True]


def test_a_nightly_batch_is_learnt_from_its_first_pause_and_missed_when_it_stays_away():
    driven, rng = Driven(judges=True, label_wait="9d"), np.random.default_rng(0)
    for day in range(3):
        driven = play(driven, [24 * day], rng, size=5).restarted()
    silences = [one for one in driven.advance(T0 + 5 * 86400).findings if one.metric == "predictions_silence"]
    assert [round((one.start / SECOND - T0) / HOUR) for one in silences] == [1, 48 + 48]


def test_the_pauses_that_a_thin_stream_has_by_chance_are_no_silence_in_its_first_days():
    def silences(seed):
        hours = np.arange(3 * TICKS_A_DAY) / 12
        counts = np.random.default_rng(seed).poisson(0.4 + 0.2 * np.sin(hours * np.pi / 12))
        return len(judged({"labels": [1] * len(counts), "predictions": counts}, TICKS_A_DAY)[0].cases)

    assert sum(map(silences, range(20))) <= 10  # an hour without a record comes about 50 times


def test_a_series_that_is_forgotten_leaves_no_finding_open():
    roster, name = Roster(config_of(), [], 1), SeriesName("gone")
    roster[name] = Past(24, 0, TICKS_A_DAY)
    book = Book([Case(subject_of(QUALITY, name), Finding(kind="drop", metric="recall", start=TICK, summary=""))])
    roster.forget(book, 40)
    assert (len(roster), book.cases[0].finding.end) == (0, 40 * DAY)
