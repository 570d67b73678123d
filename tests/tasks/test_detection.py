import numpy as np
import pytest

from harness import datasets
from harness.coco import scene
from streameval import Monitor
from tests.support.engine import Driven
from tests.support.oracles import COCO_FIGURES, assert_figures, detection_figures

BOX, ELSEWHERE = [10, 10, 20, 20], [200, 200, 20, 20]


def detector(predictions, labels, **keys):
    return Driven("detection", **{"box_format": "xywh"} | keys).pairs(predictions, [{"objects": one} for one in labels])


def image(*detections):
    return {"detections": [{"class": name, "score": score, "bbox": bbox} for name, score, bbox in detections]}


def objects(*listed):
    return [{"class": name, "bbox": bbox} for name, bbox in listed]


@pytest.mark.parametrize(
    ("seed", "shape"), [*((seed, {}) for seed in range(6)), (6, {"objects": 40, "strays": 260, "classes": ["a", "b"]})]
)
def test_random_scenes_equal_pycocotools(seed, shape):
    rng = np.random.default_rng(seed)
    predictions, labels = zip(*(scene(rng, **shape) for _ in range(20 if shape else 150)), strict=True)
    assert_figures(detector(predictions, labels).page, detection_figures(predictions, labels))


def test_past_its_buckets_map_stays_close_and_inside_its_bound():
    rng = np.random.default_rng(0)
    predictions, labels = zip(*(scene(rng) for _ in range(2500)), strict=True)
    page = detector(predictions, labels, class_buckets=819).page  # what each of 80 classes gets by default
    for (name, *place), value in detection_figures(predictions, labels).items():
        error, bound = abs(page(name, **dict(place)) - value), page(f"{name}_error_bound", **dict(place))
        assert error <= (min(bound, 1e-3) if name == "mean_average_precision" else 1e-9)


def test_a_slice_equals_pycocotools_on_its_own_images():
    rng = np.random.default_rng(1)
    predictions, labels = zip(*(scene(rng) for _ in range(80)), strict=True)
    page = detector([one | {"camera": n % 2} for n, one in enumerate(predictions)], labels, slices=["camera"]).page
    expected = detection_figures(predictions[1::2], labels[1::2])[COCO_FIGURES["ap"]]
    assert page("slice_mean_average_precision", slice=1, iou="0.50:0.95") == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("protocol", "figure", "published"), [("voc", "map_all_point", 0.2456), ("voc2007", "map_11_point", 0.2684)]
)
def test_padillas_example_gives_its_published_figures(protocol, figure, published):
    predictions, labels, expected = datasets.load("padilla-toy")
    for order, detection in enumerate(box for one in predictions for box in one["detections"]):
        detection["score"] -= order * 1e-9
    page = (
        Driven("detection", box_format="xywh", protocol=protocol, iou_threshold=0.3)
        .send("predictions", predictions)
        .send("labels", labels)
        .page
    )
    assert page("mean_average_precision", iou="0.30") == pytest.approx(expected["voc"]["inclusive_pixels"][figure])
    assert page("mean_average_precision", iou="0.30") == pytest.approx(published, abs=1e-4)


def test_voc_takes_only_the_best_object_and_ignores_difficult_ones():
    twice = image(("can", 0.9, BOX), ("can", 0.8, BOX), ("can", 0.7, ELSEWHERE))
    truth = [*objects(("can", BOX), ("can", [11, 11, 20, 20])), {"class": "can", "bbox": ELSEWHERE, "iscrowd": 1}]
    voc, coco = (detector([twice], [truth], protocol=protocol).page for protocol in ("voc", "coco"))
    assert (voc("precision"), voc("recall"), voc("mean_average_precision")) == (0.5, 0.5, 0.5)
    assert (coco("precision"), coco("recall")) == (1, 1)


def test_the_working_point_and_the_confusion_with_its_background():
    predictions = [
        image(("can", 0.9, [10, 10, 20, 15]), ("jar", 0.8, ELSEWHERE), ("jar", 0.1, BOX)),
        image(),
        image(("jar", 0.6, BOX)),
    ]
    page = detector(predictions, [objects(("can", BOX), ("can", ELSEWHERE)), objects(("jar", BOX)), []]).page
    assert (page("window_pairs"), page("precision"), page("recall"), page("mean_iou")) == pytest.approx(
        (3, 1 / 3, 1 / 3, 0.75)
    )
    cells = {
        (s.labels["actual"], s.labels["predicted"])
        for s in page.samples
        if s.name == "streameval_confusion" and s.value
    }
    assert cells == {("can", "can"), ("can", "jar"), ("jar", "__background__"), ("__background__", "jar")}
    assert page("confusion") == 4


def test_an_image_without_detections_counts_and_each_class_has_a_curve():
    monitor = Monitor("detection", box_format="xywh")
    monitor.add_predictions([{"id": 0} | image(("can", 0.9, np.array(BOX))), {"id": 1} | image()])
    monitor.add_labels({"id": n, "objects": objects(("can", BOX))} for n in (0, 1))
    assert monitor.value("class_box_average_precision", class_="can") == pytest.approx(51 / 101)
    assert monitor.value("mean_average_precision", area="large") is None
    curve = monitor.report()["details"][0]["class_curves"]["can"]["pr"]
    assert curve == {"threshold": [0.9], "recall": [0.5], "precision": [1]}


@pytest.mark.parametrize(
    ("box_format", "near", "far", "truth"),
    [
        ("xyxy", [100, 100, 120, 121], [110, 110, 130, 130], [100, 100, 120, 120]),
        ("cxcywh", [50, 50, 40, 30], [30, 30, 40, 40], [50, 50, 40, 40]),
    ],
)
def test_box_formats(box_format, near, far, truth):
    page = detector(
        [image(("a", 0.9, near)), image(("b", 0.9, far))],
        [objects(("a", truth)), objects(("b", truth))],
        box_format=box_format,
    ).page
    assert [page("class_recall", class_=name) for name in "ab"] == [1, 0]


@pytest.mark.parametrize(
    ("bbox", "cause"), [([30, 30, 10, 40], "inverted"), ([0, 0, "inf", 1], "not finite"), ([0, 0, 1], "length 4")]
)
def test_a_bad_box_is_rejected_with_its_cause(bbox, cause):
    driven = detector([image(("can", 0.9, bbox))], [[]], box_format="xyxy")
    assert cause in driven.last_rejection
    assert driven.page("window_pairs") is None


def test_a_batch_reads_loose_values_and_a_slice_inside_its_boxes():
    predictions = [image(("can", 0.9, BOX)), image(("can", "0.8", ["10", 10, 20, 20])), {"detections": None}]
    labels = [objects(("can", BOX))] * 3
    assert detector(predictions, labels).page("recall") == pytest.approx(2 / 3)
    assert detector(predictions, labels, slices=["detections[0].class"]).page("slice_recall", slice="can") == 1
