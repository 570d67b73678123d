"""What looks misread is said, with the likely mend, and a sound config draws no warning."""

import numpy as np
import pytest

from tests.support.engine import T0, Driven
from tests.support.oracles import ORACLES

N = range(200)
SCORED = [{"id": n, "score": 0.1 + 0.8 * (n % 2)} for n in N]
LABELS = [{"id": n, "label": n % 2} for n in N]
LETTERS = [{"id": n, "label": "ab"[n % 2]} for n in N]
DETECTION = {"task": "detection", "box_format": "xywh"}


def edited(records, **fields):
    return [one | {key: make(one["id"]) if callable(make) else make for key, make in fields.items()} for one in records]


def boxes(field, size, name="a"):
    return [{"id": n, field: [{"class": name, "score": 0.9, "bbox": [0, 0, size, size]}]} for n in N]


def scored(first, second):
    return [{"id": n, "scores": dict(zip(["ab", "ba"][n % 2], (first, second), strict=True))} for n in N]


CASES = {
    "differ in capitals": ({}, edited(SCORED, id="a{}".format), edited(LABELS, id="A{}".format)),
    "differ in leading zeros": ({}, SCORED, edited(LABELS, id="{:05}".format)),
    "many labels meet no prediction: the ids differ by a prefix": (
        {},
        SCORED,
        edited(LABELS, id=lambda n: f"tx-{n}" if n < 100 else n),
    ),
    "no label meets a prediction; check fields.id": ({}, SCORED, edited(LABELS, id=lambda n: n + 1000)),
    "no label has been 'fruad'": ({"positive": ["fruad"]}, SCORED, edited(LABELS, label="fraud")),
    "no label has been 'chargebak'": ({"positive": [1, "chargebak"]}, SCORED, LABELS),
    "has had the field `contry`": ({"slices": ["contry"]}, edited(SCORED, country="FR"), LABELS),
    "has had the score `prob`": ({"predictions": {"fields": {"score": "prob"}}}, edited(SCORED, prediction=1), LABELS),
    "`objects` is null": (DETECTION, boxes("detections", 50), [*boxes("objects", 50), {"id": -1, "objects": None}]),
    "the AUC is provably under 0.5, so": ({}, SCORED, edited(LABELS, label=lambda n: 1 - n % 2)),
    "predicted positive have the lower scores": ({}, edited(SCORED, prediction=lambda n: 1 - n % 2), []),
    "labels.constants overrules another `label`": ({"labels": {"constants": {"label": 1}}}, SCORED, LABELS),
    "predictions.constants overrules another `model`": (
        {"predictions": {"constants": {"model": "v1"}}},
        edited(SCORED, model="v2"),
        LABELS,
    ),
    "no label is among the predicted classes": ({"task": "multiclass"}, scored(0.9, 0.1), LABELS),
    "some labels are none of the predicted": (
        {"task": "multiclass"},
        scored(0.9, 0.1),
        edited(LETTERS, label=lambda n: "aB"[n % 2]),
    ),
    "no label has been one of ['c']": ({"task": "multiclass", "classes": ["a", "b", "c"]}, scored(0.9, 0.1), LETTERS),
    "add up to far from 1": ({"task": "multiclass"}, scored(0.9, 0.7), LETTERS),
    "not the class with the highest score": (
        {"task": "multiclass"},
        edited(scored(0.1, 0.9), prediction=lambda n: "ab"[n % 2]),
        LETTERS,
    ),
    "set `box_units: fraction`": (DETECTION, boxes("detections", 0.5), boxes("objects", 0.5)),
    "set `box_units: pixels`": (DETECTION | {"box_units": "fraction"}, boxes("detections", 50), boxes("objects", 50)),
    "`detections` look like fractions": (DETECTION, boxes("detections", 0.5), boxes("objects", 50)),
    "`objects` look like percent": (DETECTION, boxes("detections", 300), boxes("objects", 50)),
    "boxes look like pixels": (DETECTION | {"box_units": "percent"}, boxes("detections", 300), boxes("objects", 300)),
    "labels have ['cat'], and predictions ['a']": (DETECTION, boxes("detections", 50), boxes("objects", 50, "cat")),
}


def warnings_of(driven):
    return [notice.text for notice in driven.engine.report().notices]


@pytest.mark.parametrize("words", CASES)
def test_a_sign_of_misreading_is_named(words):
    keys, predictions, labels = CASES[words]
    driven = Driven(**keys).send("predictions", predictions)
    (warning,) = warnings_of(driven.send("labels", labels) if labels else driven)
    assert words in warning


@pytest.mark.parametrize("task", ORACLES)
def test_sound_records_draw_no_warning(task):
    oracle, rng = ORACLES[task], np.random.default_rng(0)
    made = [oracle.make(rng) for _ in N]
    labels = [{oracle.label_field: truths[rng.integers(len(truths))]} for _, truths in made]
    assert warnings_of(Driven(task, **oracle.keys).pairs([fields for fields, _ in made], labels)) == []


def test_a_constant_that_records_agree_with_and_a_restart_draw_none():
    driven = Driven(labels={"constants": {"label": 1}}, positive=[1]).send("predictions", SCORED)
    assert warnings_of(driven.send("labels", edited(LABELS, label=True))) == warnings_of(driven.restarted()) == []


def test_history_that_comes_after_its_time_is_counted_as_late_where_no_ledger_knows_that_time():
    driven = Driven(label_wait="1h", default_label=0, keep="0s").send("predictions", SCORED[:50], T0).advance(T0 + 3600)
    assert (driven.page("late_records_total"), warnings_of(driven)) == (0, [])
    driven.send("labels", LABELS[50:53], T0 - 61)
    assert (driven.page("late_records_total", stream="labels"), driven.restarted().page("late_records_total")) == (3, 3)
    assert "--rebuild-monitor" in warnings_of(driven)[0]


@pytest.mark.parametrize(("path", "is_doubted"), [("site", False), ("sight", True)])
def test_a_backlog_that_has_left_the_windows_doubts_only_a_wrong_slice_path(path, is_doubted):
    driven = Driven(judges=True, windows=["3d"], slices=[path])
    driven.pairs([{"score": n / 200, "site": "a"} for n in range(200)], [{"label": n % 2} for n in range(200)], T0)
    driven.advance(T0 + 600)
    assert any(one.metric == f"slice_{path}" for one in driven.advance(T0 + 4 * 86400).findings) == is_doubted


def test_a_new_slice_is_not_doubted_for_the_records_read_before_it():
    driven = Driven().pairs([{"score": 0.9, "site": "a"}] * 200, [{"label": 1}] * 200).restarted(slices=["site"])
    assert "slice site" not in [notice.kind for notice in driven.engine.report().notices]
