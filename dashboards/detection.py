"""One object detector in depth."""

from dashboards.findings import OF_MODEL, finding_marks, finding_panels
from dashboards.layout import dashboard
from dashboards.panels import bars, curve, graph, stat, table
from dashboards.queries import SLICE, of_each_model, of_model
from dashboards.shared import CONFUSION, DRIFT, PAIRS, VOLUME, WORST_CLASSES, model_variables, proven_drops
from streameval.stats.box_errors import TYPES

_MAP, _ALL = "mean_average_precision", 'area="all"'
_WORKING = {"Precision": "precision", "Recall": "recall", "F1": "f1", "Mean IoU": "mean_iou"}


def _main(query: str) -> str:
    """COCO's sweep where there is one; VOC has a single threshold."""
    sweep = query.replace(_ALL, f'{_ALL}, iou="0.50:0.95"')
    return f"{sweep} or {query}"


_now = [
    stat("mAP", "Mean average precision over the window.", _main(of_model(_MAP, _ALL))),
    *(stat(title, "At the working score and IoU thresholds.", of_model(name)) for title, name in _WORKING.items()),
]
_trends = [
    graph(
        "mAP by IoU",
        "A gap between loose and strict overlaps means badly placed boxes.",
        {"IoU {{iou}}": of_model(_MAP, _ALL, by="iou")},
    ),
    graph(
        "At the working thresholds",
        "What a user of the detector gets.",
        {title: of_model(name) for title, name in _WORKING.items()},
    ),
    graph("mAP of each model", "Champion and challengers over time.", {"{{model}}": _main(of_each_model(_MAP, _ALL))}),
]
_by_type = of_model("box_errors", by="type")
_errors = [
    bars("Box errors", "By TIDE's types, at the working thresholds.", "{{type}}", _by_type, most=None),
    graph(
        "Box errors an image",
        "The type that grows tells what has gone wrong.",
        {"{{type}}": f"{_by_type} / ignoring (type) group_left () {of_model('window_pairs')}"},
    ),
    table(
        "Box errors by class",
        "A detection's class, or a missed object's. The most missed first.",
        {name.capitalize(): of_model("class_box_errors", f'type="{name}"', by="class") for name in reversed(TYPES)},
        highest_first=True,
    ),
]
_sizes = [
    bars("mAP by object size", "COCO's three sizes.", "{{area}}", of_model(_MAP, 'area!="all"', by="area")),
    bars(
        "Mean average recall",
        "By the number of detections allowed for each image.",
        "{{max_detections}}",
        of_model("mean_average_recall", _ALL, by="max_detections"),
    ),
    curve(
        "Precision-recall",
        "All classes pooled, for every model.",
        of_each_model("pr_curve_precision", by="model, recall"),
        x="recall",
    ),
]
_by_class = {"AP": "box_average_precision", "Precision": "precision", "Recall": "recall", "Objects": "support"}
_by_slice = {"Precision": "precision", "Recall": "recall", "Images": "window_pairs"}
_parts = [
    table(
        "Classes", "Worst first.", {title: of_model(f"class_{name}", by="class") for title, name in _by_class.items()}
    ),
    table(
        "Slices",
        "Worst first. A slice with few images is noisy.",
        {"mAP": _main(of_model(f"slice_{_MAP}", _ALL, by=SLICE))}
        | {title: of_model(f"slice_{name}", by=SLICE) for title, name in _by_slice.items()},
    ),
]

DASHBOARD = dashboard(
    "detection",
    "One object detector in depth.",
    model_variables("detection"),
    {
        "Quality": [[*_now, PAIRS], _trends],
        "Findings": finding_panels(*OF_MODEL),
        "Errors": [_errors, _sizes, [CONFUSION, *_parts], [WORST_CLASSES]],
        "Change": [[proven_drops("precision", "recall"), DRIFT, VOLUME]],
    },
    finding_marks(*OF_MODEL),
)
