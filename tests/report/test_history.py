"""A step of history has the figures of the pairs in that step."""

import numpy as np
import pytest
from sklearn import metrics

from streameval.core.times import SECOND, iso
from tests.support.engine import T0, Driven

MIDNIGHT, DAY, PAIRS = T0 - 10 * 3600, 86400, 2400
RNG = np.random.default_rng(0)
TIMES = np.sort(MIDNIGHT + np.append(RNG.uniform(0, 4 * DAY, PAIRS - 600), RNG.uniform(4 * DAY - 3600, 4 * DAY, 600)))
SITES, MODELS, AGES = RNG.choice(["x", "y"], PAIRS), RNG.choice(["v1", "v2"], PAIRS), RNG.integers(18, 80, PAIRS)
TRUTHS = RNG.choice(["a", "b", "c"], PAIRS)
GUESSES = np.where(RNG.random(PAIRS) < 0.6, TRUTHS, RNG.choice(["a", "b", "c"], PAIRS))

each_step = pytest.mark.parametrize(
    ("step", "seconds", "start"), [("5m", 300, 4 * DAY - 3600), ("6h", 21600, 0), ("1d", DAY, DAY)]
)


@pytest.fixture(scope="module")
def driven():
    """Four days, so the oldest steps have merged."""
    driven = Driven("multiclass", judges=True, windows=["1h"], slices=["site"], features=["age"])
    for part in np.array_split(np.arange(PAIRS), 6):
        predictions = [
            {"prediction": GUESSES[n], "site": SITES[n], "model": MODELS[n], "age": int(AGES[n])} for n in part
        ]
        driven.pairs(predictions, [{"label": TRUTHS[n]} for n in part], TIMES[part]).advance(TIMES[part[-1]])
    return driven.restarted()


def figures(driven, step, start, labels=(), **query):
    points = driven.history(step=step, model="v1", **query, **{"from": iso((MIDNIGHT + start) * SECOND)})
    found = [
        (time / SECOND, one.value) for time, own in points for one in own if dict(labels).items() <= one.labels.items()
    ]
    assert len(found) == len(dict(found))
    return dict(found)


def expected(seconds, start, is_kept, figure):
    stops = range(MIDNIGHT + start + seconds, MIDNIGHT + 4 * DAY + 1, seconds)
    steps = {stop: is_kept & (MODELS == "v1") & (stop - seconds <= TIMES) & (stop > TIMES) for stop in stops}
    return pytest.approx({stop: figure(rows) for stop, rows in steps.items()})


@each_step
def test_a_slice(driven, step, seconds, start):
    found = figures(driven, step, start, metric="slice_accuracy", slice_by="site", slice="x")
    assert found == expected(
        seconds, start, SITES == "x", lambda rows: metrics.accuracy_score(TRUTHS[rows], GUESSES[rows])
    )


@each_step
def test_a_class(driven, step, seconds, start):
    found = figures(driven, step, start, {"class": "b"}, metric="class_recall")
    assert found == expected(
        seconds, start, True, lambda rows: metrics.recall_score(TRUTHS[rows] == "b", GUESSES[rows] == "b")
    )


@each_step
def test_a_feature(driven, step, seconds, start):
    found = figures(driven, step, start, {"feature": "age"}, metric="feature_mean")
    assert found == expected(seconds, start, True, lambda rows: AGES[rows].mean())


def test_to_ends_it_and_no_step_is_finer_than_what_is_kept(driven):
    found = figures(driven, "1d", 0, metric="accuracy", to=iso((MIDNIGHT + 2 * DAY) * SECOND))
    assert list(found) == [MIDNIGHT + DAY, MIDNIGHT + 2 * DAY]
    assert min(figures(driven, "5m", 0, metric="accuracy")) > MIDNIGHT + 2 * DAY - 3600


def test_a_step_that_hours_do_not_fill_evenly_goes_back_only_as_far_as_shorter_ones(driven):
    assert min(figures(driven, "90m", 0, metric="window_pairs")) > MIDNIGHT + 2 * DAY - 3600
    assert min(figures(driven, "2h", 0, metric="window_pairs")) == MIDNIGHT + 7200


def test_the_step_under_way_follows_new_records():
    driven = Driven(judges=True, features=["age"])
    for age, mean in ((20, 20), (40, 30)):
        driven.pairs([{"score": 0.9, "age": age}], [{"label": 1}]).advance(T0)
        assert [one.value for _, own in driven.history(metric="feature_mean") for one in own] == [mean]


def test_a_step_has_the_weight_of_its_pairs():
    driven = Driven(judges=True, labels={"fields": {"weight": "w"}})
    driven.pairs([{"score": 0.9}] * 2, [{"label": 1, "w": 3}, {"label": 0, "w": 1}]).advance(T0)
    ((_, samples),) = driven.history(metric="window_pairs,window_weight,precision")
    assert {one.metric.name: one.value for one in samples} == {"window_pairs": 2, "window_weight": 4, "precision": 0.75}
