"""Costs and the best threshold, against brute force."""

import numpy as np
import pytest

from tests.judge.test_findings import judged, play
from tests.support.engine import T0, Driven

PRICES = [(5, "amount"), ("amount", 40), ("amount", "amount"), (1, 3.5)]


def payments(size=400, digits=2):
    rng = np.random.default_rng(0)
    scores = rng.beta(1, 2, size).round(digits)
    return scores, rng.random(size) < scores, rng.lognormal(2, 1, size).round(2), rng.choice([0.3, 1, 20], size)


def keys_of(prices):
    return {"costs": dict(zip(("false_positive", "false_negative"), prices, strict=True))}


def sent(scores, labels, amounts, weights=None, **keys):
    fields = {"amount": "usd"} | ({} if weights is None else {"weight": "w"})
    columns = zip(scores, amounts, np.ones(len(scores)) if weights is None else weights, strict=True)
    predictions = [{"score": score, "usd": usd, "w": w, "site": n % 2} for n, (score, usd, w) in enumerate(columns)]
    driven = Driven(predictions={"fields": fields}, slices=["site"], **keys)
    return driven.pairs(predictions, [{"label": int(label)} for label in labels])


def cost_at(threshold, prices, scores, labels, amounts, weights=None):
    false_alarm, miss = (amounts if price == "amount" else price for price in prices)
    return np.average(np.where(scores >= threshold, false_alarm * ~labels, miss * labels), weights=weights)


def assert_costs(page, prices, *pairs):
    costs = {threshold: cost_at(threshold, prices, *pairs) for threshold in sorted({*pairs[0]}, reverse=True)}
    best = min(costs, key=lambda threshold: round(costs[threshold], 10))
    found = [page(name) for name in ("mean_cost", "best_threshold", "best_mean_cost", "best_mean_cost_error_bound")]
    assert found == pytest.approx([cost_at(0.5, prices, *pairs), best, costs[best], 0], rel=1e-12)
    assert page("slice_mean_cost", slice=1) == pytest.approx(cost_at(0.5, prices, *(one[1::2] for one in pairs)))


@pytest.mark.parametrize("columns", [3, 4], ids=["plain", "weighted"])
@pytest.mark.parametrize("prices", PRICES)
def test_they_equal_brute_force_through_a_restart_and_corrections(prices, columns):
    pairs = payments()[:columns]
    driven = sent(*pairs, **keys_of(prices)).restarted()
    assert_costs(driven.page, prices, *pairs)
    pairs[1][:60] ^= True
    driven.send("labels", [{"id": n, "label": int(pairs[1][n])} for n in range(60)], T0 + 1)
    assert_costs(driven.page, prices, *pairs)


def test_an_edit_is_counted_again_only_if_it_changes_which_mistakes_cost_their_amount():
    driven = sent(*payments()).advance(T0 + 60)
    assert driven.page("mean_cost") is None
    for prices, edits in [((1, 3), 0), ((5, "amount"), 1), ((9, "amount"), 1), (("amount", 40), 2), ((2, 1), 3)]:
        driven = driven.restarted(**keys_of(prices))
        assert_costs(driven.page, prices, *payments())
        assert driven.engine.state.edits == edits


def test_with_few_buckets_the_best_cost_is_that_of_its_threshold_and_within_its_bound_of_the_least():
    pairs, prices = payments(digits=9)[:3], PRICES[0]
    page = sent(*pairs, buckets=16, **keys_of(prices)).page
    assert page("best_mean_cost") == pytest.approx(cost_at(page("best_threshold"), prices, *pairs))
    least = min(cost_at(threshold, prices, *pairs) for threshold in pairs[0])
    assert page("best_mean_cost") - page("best_mean_cost_error_bound") <= least < page("best_mean_cost")


def test_there_is_no_best_threshold_if_flagging_nothing_is_cheapest_or_there_are_no_scores():
    keys, labels = keys_of((10, 1)), [{"label": 0}, {"label": 1}]
    page = Driven(**keys).pairs([{"score": 0.9}, {"score": 0.2}], labels).page
    assert (page("mean_cost"), page("best_threshold"), page("best_mean_cost")) == (5.5, None, 0.5)
    page = Driven(**keys).pairs([{"prediction": 1}, {"prediction": 1}], labels).page
    assert (page("mean_cost"), page("best_threshold"), page("best_mean_cost")) == (5, None, None)


def test_history_and_the_curve_have_them():
    driven = sent(*payments(), judges=True, **keys_of(PRICES[0])).advance(T0 + 3600)
    (point,) = driven.history(metric="best_threshold,mean_cost")
    assert {one.metric.name: one.value for one in point.samples} == {
        name: driven.page(name) for name in ("best_threshold", "mean_cost")
    }
    curve = driven.engine.report().windows[0].models["default"].details()["costs"]
    expected = [cost_at(threshold, PRICES[0], *payments()) for threshold in (2, *curve["threshold"])]
    assert [curve["unflagged"], *curve["mean_cost"]] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("side", "metric", "unproven", "broken"),
    [
        ("ceilings", "mean_cost", 0.24, 0.1),
        ("ceilings", "best_mean_cost", 0.24, 0.1),
        ("ceilings", "best_threshold", 0.5, 0.05),
        ("floors", "best_threshold", 0.5, 0.95),
    ],
)
def test_a_limit_pages_only_when_it_is_proven(side, metric, unproven, broken):
    for limit, expected in ((unproven, []), (broken, [metric])):
        driven = play(judged(alerts={side: {metric: limit}}, **keys_of((2, 3))), range(3))
        assert [one.metric for one in driven.findings] == expected
