"""The config's 1.0 and True match those of the records, whether these are text or not."""

import pytest

from tests.support.engine import Driven


@pytest.mark.parametrize(
    ("classes", "sent"),
    [
        ([0.0, 1.0], [0, 1.0]),
        (["0.0", "1.0"], [0.0, "1.0"]),
        ([False, True], [False, True]),
        (["False", "True"], [False, "True"]),
    ],
)
def test_classes(classes, sent):
    labels = [{"label": label} for label in sent]
    driven = Driven("multiclass", classes=classes).restarted()
    assert driven.pairs([{"scores": [0.9, 0.1]}, {"scores": [0.2, 0.8]}], labels).page("accuracy") == 1


def test_two_listed_classes_stay_two():
    driven = Driven("multiclass", classes=["1.0", "1"])
    assert driven.pairs([{"scores": [0.9, 0.1]}], [{"label": 1}]).page("accuracy") == 0


@pytest.mark.parametrize("positive", [2.0, "2.0"])
def test_positive(positive):
    labels = [{"label": label} for label in (2, 2.0, "2.0", 3)]
    assert Driven(positive=[positive]).pairs([{"score": 0.9}] * 4, labels).page("precision") == 0.75


@pytest.mark.parametrize(
    ("allowed", "kept", "skipped"),
    [("False", False, True), (False, False, "no"), (1.0, 1, 2), (["1.0", 7], "1.0", 1.5), ("1.10", "1.10", "1.1")],
)
def test_where(allowed, kept, skipped):
    records = [{"id": 1, "score": 0.5, "x": kept}, {"id": 2, "score": 0.5, "x": skipped}]
    driven = Driven(predictions={"where": {"x": allowed}}).send("predictions", records)
    assert driven.send("labels", [{"id": 1, "label": 1}]).page("window_pairs") == driven.page("window_predictions") == 1
