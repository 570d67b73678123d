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
