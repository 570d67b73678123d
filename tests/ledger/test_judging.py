"""The judge through an edit, and through a stall of the labels."""

import numpy as np

from tests.support.engine import T0, Driven
from tests.support.ledgers import HOUR


def traffic(start, hours, an_hour=60, broken=False):
    """Predictions and their labels, each with its time."""
    rng, size = np.random.default_rng(start), hours * an_hour
    times = (T0 + start * HOUR + np.sort(rng.integers(hours * HOUR - 60, size=size))).tolist()
    truths = rng.random(size) < 0.4
    scores = rng.normal(0.3 + 0.4 * (rng.permutation(truths) if broken else truths), 0.15).clip(0, 1).round(2)
    ids = [f"{start}-{n}" for n in range(size)]
    return (
        [{"id": id_, "timestamp": at, "score": one} for id_, at, one in zip(ids, times, scores.tolist(), strict=True)],
        [
            {"id": id_, "timestamp": at + 60, "label": one}
            for id_, at, one in zip(ids, times, truths.tolist(), strict=True)
        ],
    )


def run(driven, start, hours, owed=None, **options):
    predictions, labels = traffic(start, hours, **options)
    driven.send("predictions", predictions, [one["timestamp"] for one in predictions])
    if owed is None:
        driven.send("labels", labels, [one["timestamp"] for one in labels])
    else:
        owed += labels
    return driven.advance(T0 + (start + hours) * HOUR)


def test_after_a_new_threshold_it_is_not_learning_stays_quiet_and_still_pages_promptly():
    driven = run(Driven(judges=True, windows=["7d"], label_wait="1h"), 0, 240)
    assert (driven.findings, driven.engine.judge.caveats()) == ([], [])
    edited = run(driven.restarted(threshold=0.75), 240, 24)
    assert edited.page("recall") < driven.page("recall") - 0.4
    assert (edited.findings, edited.engine.judge.caveats()) == ([], [])
    assert "drop" in [one.kind for one in run(edited, 264, 2, broken=True).findings if one.severity == "critical"]


def test_what_a_stall_opened_closes_once_the_held_up_labels_have_come():
    keys, owed = {"judges": True, "windows": ["7d"], "label_wait": "1h", "default_label": 0}, []
    driven = run(run(Driven(**keys), 0, 48), 48, 36, owed)
    assert driven.page("precision") < 0.6
    assert [(one.kind, one.metric) for one in driven.findings if one.end is None] == [("stream", "labels_silence")]
    run(driven.send("labels", owed, T0 + 84 * HOUR), 84, 6)
    prompt = run(run(run(Driven(**keys | {"judges": False}), 0, 48), 48, 36), 84, 6)
    assert [driven.page(name) for name in ("precision", "recall")] == [prompt.page("precision"), prompt.page("recall")]
    assert [one for one in driven.findings if one.end is None] == []
