"""What a window's predictions will show once every label is in."""

import numpy as np
import pytest

from harness.maturing import FIGURES, REGIMES, projected, traffic, trials
from tests.support.engine import T0, Driven

HOUR = 3600
NOW = T0 + 30 * HOUR
KEYS = {"label_wait": "10h", "windows": ["5h", "all"]}


@pytest.mark.parametrize("regime", ["delays by side", "review, slow to confirm", "both, worse for 2 days"])
def test_the_intervals_hold_the_final_figures_and_are_narrow(regime):
    found = trials(REGIMES[regime], 36, 1500, range(8))
    assert [len(own) for own in found.values()] == [8, 8, 8]
    assert np.mean([own[:, 0] for own in found.values()]) >= 0.85
    assert found["precision"][:, 1].mean() < 0.2
    assert found["positive_rate"][:, 1].mean() < 0.03


def test_the_maturity_is_the_share_of_the_labels_that_has_come():
    sent = traffic(REGIMES["maturing"], 40, 4000, 0)
    times = sent.label_time[sent.made[sent.label_of] > sent.now - 7 * 24 * HOUR * 1e6]
    maturity = projected(REGIMES["maturing"], sent)["label_maturity"]
    assert maturity == pytest.approx((times <= sent.now).mean(), abs=0.05)


def test_nothing_is_projected_before_a_whole_wait_has_shown_how_late_labels_come():
    gauges = projected(REGIMES["maturing"], traffic(REGIMES["maturing"], 25, 1000, 0))
    assert "window_predictions" in gauges
    assert not [name for name in gauges if name.startswith(("projected_", "label_maturity"))]


def records(values=(0, 1), size=1500):
    """Some first labels are wrong, and are corrected."""
    rng, predictions, labels = np.random.default_rng(0), [], []
    for key, made in enumerate(rng.integers(T0, NOW, size).tolist()):
        score = rng.random()
        label, at = int(rng.random() < score), made + int(rng.exponential(HOUR))
        action = "block" if score >= 0.5 else "allow"
        predictions.append({"id": key, "timestamp": made, "score": score, "action": action, "w": 1 + key % 3})
        own = [(at, 1 - label), (at + 600, label)] if key % 20 == 0 else [(at, label)]
        labels += [{"id": key, "timestamp": t, "label": y, "w": 1 + key % 2} for t, y in own if y in values]
    return predictions, labels


def fed(predictions, labels, /, now=NOW, **keys):
    driven = Driven(**KEYS | keys).send("predictions", predictions)
    return driven.send("labels", [one for one in labels if one["timestamp"] <= now]).advance(now)


def gauges(driven):
    own = (one for one in driven.page.samples if "projected_" in one.name or "maturity" in one.name)
    return {(one.name.removeprefix("streameval_"), one.labels["window"]): one.value for one in own}


@pytest.mark.parametrize("keys", [{}, {"default_label": 0}])
def test_the_order_of_reading_a_restart_and_edits_change_nothing(keys):
    predictions, labels = records()
    expected = gauges(fed(predictions, labels, **keys))
    assert len(expected) == 20
    driven = Driven(**KEYS | keys, threshold=0.3).send("labels", [x for x in labels[::-1] if x["timestamp"] <= NOW])
    driven = driven.restarted().send("predictions", predictions).advance(NOW)
    assert gauges(driven) != pytest.approx(expected)
    for edit in ({"threshold": 0.5}, {}, {"window_by": "prediction"}):
        driven = driven.restarted(**edit).advance(NOW)
        assert gauges(driven) == pytest.approx(expected)


@pytest.mark.parametrize("keys", [{"default_label": 0}, {"default_label": 1}])
@pytest.mark.parametrize("weighed", [(), ("labels",), ("predictions", "labels")])
def test_once_every_wait_has_ended_it_is_what_the_windows_show(keys, weighed):
    predictions, labels = records(size=300)
    weights = {stream: {"fields": {"weight": "w"}} for stream in weighed}
    page = fed(predictions, labels[::2], NOW + 11 * HOUR, windows=["2d"], **keys | weights).page
    assert page("label_maturity") == 1
    for name in FIGURES:
        assert [page(f"projected_{name}{end}") for end in ("", "_lower", "_upper")] == pytest.approx([page(name)] * 3)


def test_a_window_that_may_be_stale_keeps_its_projections():
    driven = fed(*records())
    before = driven.engine.report().windows[0].samples
    assert driven.advance(NOW + HOUR).engine.report(may_be_stale=["5h"]).windows[0].samples == before


def test_labels_of_one_value_are_no_sample_without_a_default():
    assert {name for name, _ in gauges(fed(*records(values=[1])))} == {"label_maturity"}


def test_nothing_that_needs_flagged_labels_is_projected_if_all_the_flagged_are_blocked():
    predictions, labels = records(values=[1])
    labels = [one for one in labels if predictions[one["id"]]["action"] == "allow"]
    driven = fed(predictions, labels, default_label=0, unlabelled_where={"action": "block"})
    assert {name for name, _ in gauges(driven)} == {"label_maturity"}


def test_the_delays_outlast_the_windows_and_their_baseline():
    predictions, labels = records()
    for one in (*predictions, *labels):
        one["timestamp"] = T0 + (one["timestamp"] - T0) * 150
    driven = fed(predictions, labels, T0 + 150 * 30 * HOUR, label_wait="90d", windows=["10d"], default_label=0)
    assert 0.3 < driven.page("label_maturity") < 0.7
