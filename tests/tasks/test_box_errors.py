"""The types of box error, beside tidecv."""

import csv
import json

import numpy as np
import pyarrow.parquet
import pytest

from harness import datasets
from harness.coco import scene
from streameval.core.snapshot import ExampleQuery
from streameval.export.as_json import examples_json
from streameval.export.mistakes import write_mistakes
from streameval.stats.box_errors import TYPES
from streameval.tasks.detection.errors import Errors
from tests.judge.test_findings import TICK, judged
from tests.support.engine import T0, Driven
from tests.support.tide import tide_counts
from tests.tasks.test_detection import BOX, ELSEWHERE, detector, image, objects


def simulated(seed=0, grid=None):
    """On a grid, many overlaps are equal, or lie just on a threshold."""
    rng = np.random.default_rng(seed)
    predictions, labels = zip(*(scene(rng, ["a", "b"], 8, 12) for _ in range(120)), strict=True)
    for box in (box for own in (*labels, *(one["detections"] for one in predictions)) for box in own if grid):
        box["bbox"] = (np.ceil(np.array(box["bbox"]) / grid) * grid).tolist()
    return predictions, labels


def real():
    predictions, labels, _ = datasets.load("coco-val2014-100")
    by_id = {one["id"]: one["objects"] for one in labels}
    return [{"detections": one["detections"]} for one in predictions], [by_id[one["id"]] for one in predictions]


def assert_counts(page, expected):
    own = (one for one in page.samples if one.name == "streameval_class_box_errors" and one.value)
    assert {(one.labels["type"], one.labels["class"]): one.value for one in own} == pytest.approx(dict(+expected))
    for name in TYPES:
        assert page("box_errors", type=name) == pytest.approx(sum(expected[key] for key in expected if key[0] == name))


@pytest.mark.parametrize("data", [real, simulated, lambda: simulated(1, grid=50)])
@pytest.mark.parametrize("keys", [{}, {"threshold": 0}, {"threshold": 0.2, "iou_threshold": 0.75}])
def test_the_counts_are_tidecvs(data, keys):
    predictions, labels = data()
    expected = tide_counts(predictions, labels, **keys)
    assert data is real or "iou_threshold" in keys or {name for name, _ in expected} == {*TYPES}
    assert_counts(detector(predictions, labels, **keys).page, expected)


@pytest.mark.parametrize("data", [real, simulated])
def test_so_they_are_with_weights_and_after_corrections(data):
    predictions, labels = data()
    weights = np.random.default_rng(0).uniform(0.2, 9, len(labels)).tolist()
    driven = Driven("detection", box_format="xywh", labels={"fields": {"weight": "weight"}})
    driven.pairs(predictions, [{"objects": one, "weight": 2} for one in labels[::-1]]).engine.flush()
    corrected = [{"id": n, "objects": one, "weight": weights[n]} for n, one in enumerate(labels)]
    assert_counts(driven.restarted().send("labels", corrected, T0 + 1).page, tide_counts(predictions, labels, weights))


def test_a_window_with_sums_that_lack_the_types_has_no_such_gauges(monkeypatch):
    predictions, labels = [image(("can", 0.9, BOX))], [objects(("can", ELSEWHERE))]
    with monkeypatch.context() as earlier:
        earlier.setattr(Errors, "tables", lambda *_: {})
        driven = detector(predictions, labels, windows=["5m", "1h"]).restarted()
    driven.send("labels", [{"id": 0, "objects": []}], T0 + 1)
    page = driven.pairs(predictions, [{"objects": labels[0]}], T0 + 900).advance(T0 + 901).page
    assert [page("box_errors", type="missed", window=one) for one in ("5m", "1h")] == [1, None]
    assert page("class_box_errors", window="1h") is None


def test_a_mistake_has_the_type_boxes_score_and_iou_of_each_error(tmp_path):
    found = image(("can", 0.9, [10, 10, 20, 5]), ("jar", 0.6, [500, 0, 5, 5]), ("jar", 0.1, ELSEWHERE))
    snapshot = detector([image(), found], [[], objects(("can", BOX), ("jar", ELSEWHERE))], examples=5).engine.report()

    def box(name, sides):
        return dict(zip(("class", "x", "y", "width", "height"), (name, *sides), strict=True))

    rows = [
        ("localisation", 0.9, 0.25, box("can", [10, 10, 20, 5]), box("can", BOX)),
        ("background", 0.6, None, box("jar", [500, 0, 5, 5]), None),
        ("missed", None, None, None, box("jar", ELSEWHERE)),
    ]
    expected = [dict(zip(("type", "score", "iou", "predicted", "actual"), row, strict=True)) for row in rows]
    assert [one["box_errors"] for one in examples_json(snapshot, {})] == [expected] * 2
    table = snapshot.examples(ExampleQuery(["default"], None, "false_positive", {}, False))
    for name in ("m.csv", "m.parquet"):
        write_mistakes(tmp_path / name, [table])
    assert pyarrow.parquet.read_table(tmp_path / "m.parquet")["box_errors"].to_pylist() == [expected]
    (row,) = csv.DictReader((tmp_path / "m.csv").read_text().splitlines())
    assert json.loads(row["box_errors"]) == expected


FAULTS = {
    "localisation": image(("can", 0.9, [20, 10, 20, 20])),
    "classification": image(("jar", 0.9, BOX)),
    "missed": image(),
    "background": image(("can", 0.9, BOX), ("can", 0.8, ELSEWHERE), ("jar", 0.8, ELSEWHERE)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_drop_names_the_type_that_grew_and_not_one_that_was_always_common(fault):
    driven, labels = judged("detection"), [{"objects": objects(("can", BOX))}] * 400
    for tick in range(9):
        usual = [image(*[("can", 0.9, BOX)] * (1 + (n % 10 == 9))) for n in range(400)]
        predictions = [FAULTS[fault] if tick >= 6 and n % 10 < 6 else one for n, one in enumerate(usual)]
        driven.pairs(predictions, labels, T0 + tick * TICK + 1).advance(T0 + (tick + 1) * TICK + 20)
    (drop,) = [one for one in driven.restarted().findings if one.kind == "drop"]
    now = 1.2 if fault == "background" else 0.6
    assert drop.suspects == [{"box_error": fault, "before": 0, "now": pytest.approx(now)}]
    assert drop.summary.endswith(f", with errors of type {fault} up from 0 to {now * 100:.0f} per 100 objects")
