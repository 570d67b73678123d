"""A detector's replay gives pycocotools' own figures, whatever the ties and the buckets."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from harness import datasets
from harness.coco import coco_evaluation, quietly, scene
from streameval.offline import replay
from streameval.sources.files import coco_results
from tests.support.engine import T0
from tests.support.oracles import COCO_FIGURES, assert_figures, detection_figures
from tests.support.replaying import replayed

KEYS = ("--task=detection", "--set=box_format=xywh", "--set=class_buckets=16")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tied(images=120):
    rng = np.random.default_rng(0)
    predictions, labels = zip(*(scene(rng) for _ in range(images)), strict=True)
    for box in (box for one in predictions for box in one["detections"]):
        box["score"] = round(box["score"], 1)
    return list(predictions), list(labels)


def written(name, rows):
    with open(name, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return name


def streams(predictions, labels, more_labels=(), **extra):
    """In reverse order, a minute apart."""

    def rows(own):
        return [{"id": f"image-{n}", "timestamp": T0 + 60 * n} | one for n, one in enumerate(own)][::-1]

    given = rows({"objects": one} | {key: own[n] for key, own in extra.items()} for n, one in enumerate(labels))
    paths = [written("l.jsonl", given), *([written("m.jsonl", more_labels)] if more_labels else [])]
    return "--predictions", written("p.jsonl", rows(predictions)), "--labels", *paths


@pytest.mark.parametrize("spelled", [int, "image{}".format, str])
@pytest.mark.parametrize("as_score", [float, str])
def test_cocos_files_with_tied_scores(spelled, as_score, monkeypatch):
    monkeypatch.setattr(coco_results, "_CHARACTERS_AT_ONCE", 2000)
    files = coco_evaluation(*tied())
    truth, results = files.cocoGt.dataset, files.cocoDt.dataset["annotations"]
    truth["images"] = [{"id": spelled(one["id"])} for one in truth["images"]][::-1]
    for box in (*truth["annotations"], *results):
        box["image_id"] = spelled(box["image_id"])
    np.random.default_rng(0).shuffle(results)
    written("truth.json", [truth | {"info": {}}])
    halves = [[one | {"score": as_score(one["score"])} for one in results[:200]], results[200:]]
    paths = [written(f"results-{n}.json", [half]) for n, half in enumerate(halves)]

    @quietly
    def oracle():
        loaded = COCO("truth.json")
        evaluation = COCOeval(loaded, loaded.loadRes(results), "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        return dict(zip(COCO_FIGURES.values(), evaluation.stats, strict=True))

    page = replayed(*KEYS, "--predictions", *paths, "--labels", "truth.json")
    assert_figures(page, oracle())
    assert page("mean_average_precision_error_bound") == 0


def test_the_real_detections():
    folder, expected = datasets.folder_of("coco-val2014-100"), datasets.load("coco-val2014-100")[2]
    paths = (f"--{stream}={folder}/{stream}.jsonl.gz" for stream in ("predictions", "labels"))
    figures = {key: expected["models"]["fakebbox100"][name] for name, key in COCO_FIGURES.items()}
    assert_figures(replayed(*KEYS, *paths), figures)


def test_corrected_labels(monkeypatch):
    predictions, labels = tied()
    corrections = [{"id": f"image-{n}", "timestamp": T0 + 9000, "objects": labels[n]} for n in range(40)]
    monkeypatch.setattr("streameval.engine.shard.BUFFERED_BYTES", 0)  # so that the first labels are counted
    page = replayed(*KEYS, *streams(predictions, labels[39::-1] + labels[40:], corrections))
    assert_figures(page, detection_figures(predictions, labels))


def test_a_period_of_the_ledger():
    predictions, labels = tied()
    page = replayed(*KEYS, *streams(predictions, labels), "--from=2026-03-01T11:00:00Z")
    assert_figures(page, detection_figures(predictions[60:], labels[60:]))


def test_weights_count_as_copies():
    rng = np.random.default_rng(1)
    (predictions, labels), weights = zip(*(scene(rng) for _ in range(60)), strict=True), [1, 2, 0, 5] * 15
    page = replayed(*KEYS, "--set=labels.fields.weight=w", *streams(predictions, labels, w=weights))
    assert_figures(page, detection_figures(predictions, labels, weights))


@pytest.mark.parametrize("protocol", ["voc", "voc2007"])
def test_vocs_protocols_equal_the_histograms_where_those_are_exact(protocol, monkeypatch):
    rng = np.random.default_rng(2)
    arguments = (*KEYS[:2], f"--set=protocol={protocol}", *streams(*zip(*(scene(rng) for _ in range(60)), strict=True)))
    exact = replayed(*arguments)("mean_average_precision")
    monkeypatch.setattr(replay, "MOST_BYTES_KEPT_EXACTLY", 0)
    assert 0 < exact == pytest.approx(replayed(*arguments)("mean_average_precision"))


def test_large_files_get_the_bound(monkeypatch):
    monkeypatch.setattr(replay, "MOST_BYTES_KEPT_EXACTLY", 0)
    assert replayed(*KEYS, *streams(*tied(30)))("mean_average_precision_error_bound", iou="0.50") > 0


@pytest.mark.parametrize(
    "bad", [{"bbox": [0, 0, -1, 1]}, {"bbox": [1]}, {"score": 7}, {"score": None}, {"class": None}]
)
def test_a_bad_box_in_parquet_costs_only_its_image_and_adds_no_class(bad):
    predictions, labels = tied(20)
    arguments = streams(predictions, [*labels, []])
    odd = {"detections": [{"class": "odd", "score": 0.9, "bbox": [0, 0, 1, 1]} | bad]}
    rows = [{"id": f"image-{n}"} | one for n, one in enumerate([*predictions, odd])]
    rows.append({"id": None, "detections": [{"class": "odd", "score": 0.9, "bbox": [0, 0, 1, 1]}]})
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), "p.parquet")
    page = replayed(*KEYS, "--set=max_classes=4", "--predictions=p.parquet", *arguments[2:])
    assert_figures(page, detection_figures(predictions, labels))
    assert (page("rejections_total"), page("overflow_total")) == (2, 0)
