import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as sk

from streameval import Monitor

RNG = np.random.default_rng(0)
LABELS = RNG.random(4000) < 0.3
NOISE = RNG.normal(size=4000)


def comparison(challenger, champion=None):
    monitor = Monitor("binary")
    for model, scores in (
        ("champion", expit(NOISE + LABELS) if champion is None else champion),
        ("challenger", challenger),
    ):
        monitor.add_predictions({"id": n, "model": model, "score": score} for n, score in enumerate(scores))
    monitor.add_labels({"id": n, "label": label} for n, label in enumerate(LABELS))
    (found,) = monitor.report()["comparisons"]
    return found


def test_a_better_model_encloses_and_its_differences_are_scikit_learns():
    better = expit(NOISE + 2 * LABELS)
    found = comparison(better)
    assert (found["model"], found["against"], found["pr_curves"]) == ("challenger", "champion", "encloses")
    assert set(found["differences"]) == {"average_precision", "roc_auc", "break_even", "f1"}
    assert not any(difference["within_noise"] for difference in found["differences"].values())
    gain = sk.roc_auc_score(LABELS, better) - sk.roc_auc_score(LABELS, expit(NOISE + LABELS))
    assert found["differences"]["roc_auc"]["value"] == pytest.approx(gain)
    assert comparison(expit(NOISE + LABELS), better)["pr_curves"] == "enclosed"


def test_curves_that_cross_say_where():
    sure_of_half = expit(NOISE + 9 * (LABELS & (np.arange(4000) % 2 == 0)) - 2 * LABELS)
    found = comparison(sure_of_half)
    assert found["pr_curves"] == "cross"
    assert 0.45 < found["crossings"][0] < 0.6


def test_unequal_pairs_and_noise_are_said_plainly():
    notes = " ".join(comparison(expit(NOISE + LABELS)[:3000])["notes"])
    assert "not scored on the same number of pairs (3000 against 4000)" in notes
    assert "within noise for average_precision, roc_auc, break_even, f1" in notes


def test_on_the_same_ids_the_interval_is_that_of_a_paired_bootstrap():
    champion, challenger = expit(NOISE + LABELS), expit(NOISE + 1.03 * LABELS + 0.05 * RNG.normal(size=4000))
    resamples = RNG.integers(4000, size=(200, 4000))
    gaps = [
        sk.roc_auc_score(LABELS[at], challenger[at]) - sk.roc_auc_score(LABELS[at], champion[at]) for at in resamples
    ]
    found = comparison(challenger, champion)
    auc = found["differences"]["roc_auc"]
    assert (found["shared_ids"], auc["within_noise"]) == (4000, False)
    assert 0.8 < (auc["upper"] - auc["lower"]) / (2 * 1.96 * np.std(gaps)) < 2


def test_errors_are_paired_too_and_a_correction_leaves_no_trace():
    monitor, truth = Monitor("regression", champion="z"), RNG.normal(size=4000)
    for model, share in (("z", 1), ("a", 1.01)):
        monitor.add_predictions({"id": n, "model": model, "value": y + share * NOISE[n]} for n, y in enumerate(truth))
        monitor.add_labels({"id": n, "label": y if model == "a" else 1e9} for n, y in enumerate(truth))
    (found,) = monitor.report()["comparisons"]
    error = found["differences"]["mean_absolute_error"]
    assert (found["against"], found["shared_ids"], error["within_noise"]) == ("z", 4000, False)
    assert error["lower"] < 0.01 * np.abs(NOISE).mean() < error["upper"]
