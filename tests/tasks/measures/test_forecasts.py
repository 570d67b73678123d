"""Percentage errors and quantiles, against scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss

from tests.judge.test_findings import judged, play
from tests.support.engine import T0, Driven
from tests.support.oracles import assert_figures, regression_figures
from tests.support.replaying import command, replayed

QUANTILES = {0.1: "p10", 0.5: "value", 0.9: "p90"}


def sales(size=200):
    """Counts, so that some labels are 0 and some equal a quantile."""
    rng = np.random.default_rng(0)
    means = rng.gamma(2, 2, size)
    columns = {"value": means, "p10": (means / 2).round(), "p90": (2 * means).round(), "label": rng.poisson(means)}
    return pd.DataFrame(columns | {"w": rng.choice([0.3, 1, 9], size), "id": range(size), "shop": np.arange(size) % 2})


def records(frame):
    return [{key: one for key, one in row.items() if one == one} for row in frame.to_dict("records")]


def quantile_figures(frame, is_weighted=False, quantiles=QUANTILES):
    figures = {}
    for level, field in quantiles.items():
        own = frame.dropna(subset=field)
        weights, label = own.w if is_weighted else None, ("quantile", level)
        figures["pinball_loss", label] = mean_pinball_loss(own.label, own[field], alpha=level, sample_weight=weights)
        figures["quantile_coverage", label] = np.average(own.label <= own[field], weights=weights)
    return figures


def every_figure(frame, is_weighted=False):
    weights = frame.w.to_numpy() if is_weighted else None
    return regression_figures(records(frame), frame.label, weights) | quantile_figures(frame, is_weighted)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_they_equal_scikit_learns_through_a_restart_corrections_and_a_new_join(is_weighted):
    frame, fields = sales(), {"weight": "w"} if is_weighted else {}
    frame.loc[::7, "p10"] = np.nan
    driven = Driven("regression", quantiles=QUANTILES, slices=["shop"], predictions={"fields": fields})
    driven = driven.send("predictions", records(frame)).restarted().send("labels", records(frame))
    assert_figures(driven.page, every_figure(frame, is_weighted))
    frame.loc[:50, "label"] = frame.label[:51].to_numpy()[::-1]
    driven.send("labels", records(frame), T0 + 1).advance(T0 + 60)
    of_a_shop = {(f"slice_{name}", *more): one for (name, *more), one in every_figure(frame[1::2], is_weighted).items()}
    for page in (driven.page, driven.restarted(label_wait="2d").page):
        assert_figures(page, every_figure(frame, is_weighted))
        assert_figures(page, of_a_shop, slice=1)


def test_a_quantile_is_of_the_predictions_that_were_read_with_it_whatever_is_edited_meanwhile():
    frame = sales()
    driven = Driven("regression").send("predictions", records(frame[:50]))
    driven = driven.restarted(quantiles={0.9: "p90"}).send("predictions", records(frame[50:120]))
    driven.send("labels", records(frame[:100].assign(label=99)))
    driven = driven.restarted(quantiles={}).send("labels", records(frame), T0 + 1)
    assert driven.page("pinball_loss") is None
    driven = driven.restarted(quantiles={0.1: "p10", 0.9: "p90"}).send("predictions", records(frame[120:]))
    driven.advance(T0 + 60)
    for page in (driven.page, driven.restarted(label_wait="2d").page):
        assert_figures(page, regression_figures(records(frame), frame.label))
        assert_figures(page, quantile_figures(frame[50:], quantiles={0.9: "p90"}))
        assert_figures(page, quantile_figures(frame[120:], quantiles={0.1: "p10"}))


@pytest.mark.parametrize("spell", [float, str], ids=["at once", "one by one"])
def test_the_median_stands_in_for_a_value_and_a_bad_quantile_is_rejected(spell):
    driven = Driven("regression", quantiles={0.5: "q.mid", 0.9: "q.high"}, examples=1)
    predictions = [{"q": {"mid": spell(3), "high": spell(5)}}, {"q": {"high": spell(5)}}]
    driven.pairs([*predictions, {"value": 1, "q": {"high": spell(1e60)}}], [{"label": 4}] * 3)
    assert (driven.page("window_pairs"), driven.page("mean_error"), driven.page("rejections_total")) == (1, -1, 2)
    assert driven.page("pinball_loss", quantile=0.9) == pytest.approx(0.1)
    assert "q.high" in driven.last_rejection


def test_vectors_have_percentage_errors_but_no_quantiles_and_labels_of_0_have_neither_percentage():
    predictions, labels = [{"value": [1, 2], "p90": 3}, {"value": [4, 4], "p90": 3}], [[0, 4], [5, -2]]
    page = Driven("regression", quantiles={0.9: "p90"}).pairs(predictions, [{"label": one} for one in labels]).page
    assert_figures(page, regression_figures(predictions, labels) | {("pinball_loss",): None})
    page = Driven("regression").pairs([{"value": 1}], [{"label": 0}]).page
    assert (page("mean_absolute_percentage_error"), page("weighted_absolute_percentage_error")) == (None, None)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_replay_has_them(suffix, tmp_path):
    frame, path = sales(), tmp_path / f"sales.{suffix}"
    frame.loc[::7, "p10"] = np.nan
    getattr(frame, f"to_{suffix}")(path, index=False)
    flags = ("--task=regression", f"--predictions={path}", f"--set=quantiles={json.dumps(QUANTILES)}")
    assert_figures(replayed(*flags), every_figure(frame))
    shown = command("replay", *flags, "--set=alerts.ceilings.pinball_loss=1")
    assert "quantile_coverage quantile=0.9" in shown
    assert "best_case metric=pinball_loss quantile=0.9" in shown


@pytest.mark.parametrize(
    ("side", "metric", "unproven", "broken"),
    [
        ("ceilings", "mean_absolute_percentage_error", 0.17, 0.1),
        ("ceilings", "weighted_absolute_percentage_error", 0.35, 0.2),
        ("ceilings", "pinball_loss", 0.6, 0.3),
        ("floors", "quantile_coverage", {"0.90": 0.96}, {"0.90": 0.99}),
    ],
)
def test_a_limit_pages_only_when_it_is_proven(side, metric, unproven, broken):
    for limit, expected in ((unproven, []), (broken, [metric])):
        driven = judged("regression", quantiles={0.1: "p10", 0.9: "p90"}, alerts={side: {metric: limit}})
        play(driven, range(3), p90=lambda n: n % 2 * 10 + 2)
        assert [one.metric for one in driven.findings if one.severity == "critical"] == expected
        assert any("has had the quantile_0.1 `p10`; check its path" in one.summary for one in driven.findings)
        (point,) = driven.history(metric=metric, step="1h")
        assert point.samples[0].value == pytest.approx(driven.page(metric, window="1h"))
