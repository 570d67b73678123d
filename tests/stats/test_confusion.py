import numpy as np
import pytest
from sklearn import metrics as sk

from streameval.stats.confusion import Confusion

CONFUSION = Confusion(tn=11, fp=3, fn=5, tp=7)
TRUTH, FLAGGED = np.repeat([0, 0, 1, 1], CONFUSION), np.repeat([0, 1, 0, 1], CONFUSION)


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("accuracy", sk.accuracy_score),
        ("precision", sk.precision_score),
        ("recall", sk.recall_score),
        ("balanced_accuracy", sk.balanced_accuracy_score),
        ("mcc", sk.matthews_corrcoef),
        ("false_positive_rate", lambda truth, flagged: flagged[truth == 0].mean()),
        ("positive_rate", lambda truth, _: truth.mean()),
    ],
)
def test_a_figure_is_scikit_learns_and_none_without_pairs(name, oracle):
    assert getattr(CONFUSION, name) == pytest.approx(oracle(TRUTH, FLAGGED))
    assert getattr(Confusion(0, 0, 0, 0), name) is None


def test_fbeta_is_scikit_learns():
    expected = sk.f1_score(TRUTH, FLAGGED), sk.fbeta_score(TRUTH, FLAGGED, beta=3)
    assert (CONFUSION.fbeta(), CONFUSION.fbeta(3)) == pytest.approx(expected)


@pytest.mark.parametrize("confusion", [Confusion(2, 1, 0, 0), Confusion(0, 0, 1, 2)])
def test_figures_that_need_both_classes_are_none_with_one(confusion):
    assert (confusion.balanced_accuracy, confusion.mcc) == (None, None)
