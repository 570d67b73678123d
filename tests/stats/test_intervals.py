import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

from streameval.stats.intervals import Mean, Share, proven_excess, proven_rise
from tests.support.engine import Driven


@pytest.mark.parametrize(("size", "prevalence"), [(100, 0.4), (600, 0.1)])
def test_the_95_percent_intervals_cover_about_95_percent(size, prevalence):
    rng, runs, separation, cut = np.random.default_rng(0), 600, 1.5, 1.0
    recall, alarms = stats.norm.sf(cut - separation), stats.norm.sf(cut)
    truths = {
        "recall": recall,
        "precision": prevalence * recall / (prevalence * recall + (1 - prevalence) * alarms),
        "accuracy": prevalence * recall + (1 - prevalence) * (1 - alarms),
        "roc_auc": stats.norm.cdf(separation / np.sqrt(2)),
    }
    labels = rng.random(runs * size) < prevalence
    scores = expit(rng.normal(separation * labels) - cut + logit(0.5))
    driven = Driven(max_models=runs, metrics=[f"{name}_{end}" for name in truths for end in ("lower", "upper")])
    predictions = [{"score": score, "model": n % runs} for n, score in enumerate(scores.tolist())]
    samples = driven.pairs(predictions, [{"label": label} for label in labels.tolist()]).page.samples
    for name, truth in truths.items():
        lower, upper = (
            np.array([s.value for s in samples if s.name == f"streameval_{name}_{end}"]) for end in ("lower", "upper")
        )
        assert len(lower) == runs
        assert 0.925 <= np.mean((lower <= truth) & (truth <= upper)) <= 0.975, name


def test_a_share_has_wilsons_interval():
    assert Share(0.8, 50).interval() == pytest.approx(tuple(stats.binomtest(40, 50).proportion_ci(method="wilson")))


@pytest.mark.parametrize("truth", [0.02, 0.5, 0.8, 0.99, 0.999])
@pytest.mark.parametrize("trials", [1, 2, 5, 30, 300, 3000])
def test_a_healthy_window_proves_a_drop_less_than_once_in_eight_thousand(truth, trials):
    hits = np.arange(trials + 1)
    proves = np.array([proven_excess(Share(truth, 1e7), Share(k / trials, trials)) > 0 for k in hits.tolist()])
    assert stats.binom.pmf(hits[proves], trials, truth).sum() < 1 / 8000


def test_a_real_drop_is_proven_but_never_overstated():
    assert 0.05 < proven_excess(Share(0.8, 50_000), Share(0.7, 3000)) < 0.1


@pytest.mark.parametrize("baseline_size", [30, 100])
def test_a_small_baseline_of_skewed_errors_rarely_proves_a_false_rise(baseline_size):
    def means(size):
        return [Mean(errors.mean(), errors.var(), size) for errors in rng.lognormal(0, 1.5, (2000, size))]

    rng = np.random.default_rng(0)
    assert sum(proven_rise(now, before) > 0 for now, before in zip(means(3000), means(baseline_size), strict=True)) < 2
