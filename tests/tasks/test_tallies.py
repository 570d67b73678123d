"""The judge's sums give the figures that the task reports."""

import numpy as np
import pytest

from streameval.judge.signals import DRIFT, read
from streameval.judge.tallying import OF_MODELS
from streameval.stats import tally
from streameval.stats.paired import correlation, loss_terms, score_bins
from streameval.stats.summary import SeriesName, Summary
from streameval.stats.tally import rank_bins
from streameval.timeline.view import TALLIES, counts_layer
from tests.support.engine import Driven
from tests.support.oracles import ORACLES


@pytest.mark.parametrize("task", ORACLES)
def test_each_signal_reads_what_the_task_reports_and_a_reference_holds_the_same(task):
    oracle, rng = ORACLES[task], np.random.default_rng(0)
    made = [oracle.make(rng) for _ in range(300)]
    labels = [{oracle.label_field: truths[rng.integers(len(truths))]} for _, truths in made]
    driven = Driven(task, judges=True, slices=["site"], **oracle.keys)
    page = driven.pairs([fields | {"site": n % 2} for n, (fields, _) in enumerate(made)], labels).page
    view, names = (
        driven.engine.timeline.view(),
        [SeriesName("default", *one) for one in ((), ("site", "0"), ("site", "1"))],
    )
    tallies, counts = (Summary.total(view.layer(name).steps(0, np.inf)) for name in (TALLIES, counts_layer(0)))
    whole, *slices = (tallies.tables[OF_MODELS].values[tallies.rows[name]] for name in names)
    assert (whole[tally.PAIRS], whole[tally.PREDICTIONS]) == (300, 300)
    of_wholes = [*tally.BOX_ERRORS, tally.TYPED_OBJECTS] if task == "detection" else []
    shared = np.delete(np.arange(tally.MOMENTS.start), of_wholes)
    assert sum(slices)[shared] == pytest.approx(whole[shared])
    assert not of_wholes or whole[of_wholes[:-1]].sum() == page("box_errors")
    profile = driven.engine.task.profile(counts.named(names[0]))
    signals = [*driven.engine.task.signals, *driven.engine.task.overall_signals]
    readings = read(signals, whole, tally.tally_of_profile(profile, driven.engine.task))
    for signal, now, before in zip(signals, readings.now, readings.before, strict=True):
        average = {"average": "micro"} if task == "multilabel" and signal.metric != "accuracy" else {}
        average |= {"k": 3} if task == "ranking" else {}
        if signal.is_rough:
            assert now == pytest.approx(profile.shares[signal.metric].value, abs=0.1)
            continue
        assert now == pytest.approx(page(signal.metric, **average), abs=0.01 if signal.metric == "roc_auc" else 1e-9)
        assert now == pytest.approx(before) or signal.metric == "false_positive_rate"
    assert read([DRIFT], whole, tally.tally_of_profile(profile, driven.engine.task)).effect < 0.01


@pytest.mark.parametrize(("bins_of", "bins"), [(rank_bins, tally.BINS), (score_bins, 512)])
@pytest.mark.parametrize("probability", [True, False])
def test_bins_keep_the_order_of_the_scores(bins_of, bins, probability):
    sizes = np.geomspace(1e-300, 1e300, 50_000)
    scores = np.sort([0, 0.5, 1, *sizes[sizes < 1], *1 - sizes[sizes < 1]] if probability else [0, *sizes, *-sizes])
    found = bins_of(scores, probability)
    assert (found[0], found[-1], bool((np.diff(found) >= 0).all())) == (0, bins - 1, True)


def test_the_correlation_is_numpys_times_the_share_of_ids_in_common():
    ours, noise = np.random.default_rng(0).normal(size=(2, 100))
    sums, expected = np.sum(loss_terms(ours, ours + noise), axis=1), np.corrcoef(ours, ours + noise)[0, 1]
    assert [correlation(sums, 100, 100), correlation(sums, 100, 300)] == pytest.approx([expected, expected / 2])
