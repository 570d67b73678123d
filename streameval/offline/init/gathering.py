"""Recognising a row for each box or ranked item, and folders with a file for each image."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

from streameval.core.config import Stream
from streameval.offline.init.columns import Column, as_name, columns_of, is_number, named
from streameval.offline.init.draft import Draft, FillIn, Guess
from streameval.offline.init.samples import Sample, Samples
from streameval.sources.files import coco

_SIDES = {
    "xyxy": ("xmin ymin xmax ymax", "minx miny maxx maxy", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom"),
    "cxcywh": ("cx cy w h", "xc yc w h", "xcenter ycenter w h", "centerx centery w h"),
    "xywh": ("x y w h", "left top w h", "xmin ymin w h"),
}
_LISTS = {"detection": ("detections", "objects"), "ranking": ("items", "relevant")}


class Gathered(NamedTuple):
    """Samples as `gather` would make them, and what the draft must say for that."""

    samples: Samples
    task: str
    fields: dict[Stream, Draft]
    box_formats: set[str]
    """Those that the names of the columns tell."""

    def added_to(self, monitor: Draft) -> Draft:
        what = "box" if self.task == "detection" else "item"
        for stream, own in self.fields.items():
            kept = {key: one for key, one in monitor[stream]["fields"].items() if key not in _LISTS[self.task]}
            monitor[stream] = {"gather": _gathering(what)} | monitor[stream] | {"fields": kept | own}
        if "labels" in self.fields:
            monitor.pop("default_label", None)
        if len(self.box_formats) > 1:
            formats = " and ".join(sorted(self.box_formats))
            monitor["box_format"] = FillIn(f"the streams have {formats}; convert one of them with `jq`")
        elif self.box_formats:
            monitor["box_format"] = Guess(min(self.box_formats), "from the names of the columns")
        return monitor


class _Rows(NamedTuple):
    columns: dict[str, list[Column]]
    """For each field of a row."""
    box_format: str | None = None


def folder_keys(formats: list[str]) -> Draft:
    """For the streams that are folders of YOLO or VOC files."""
    keys: Draft = {"task": Guess("detection", f"the files are in {formats[0]}'s format")}
    keys["box_format"] = Guess("xywh", "folders are converted to this; any other stream must be in it")
    if "VOC" in formats:
        keys["protocol"] = Guess("coco", "the default; `voc` gives VOC's mAP, in which difficult objects do not count")
    elif "COCO" not in formats:
        keys["box_units"] = Guess("fraction", "YOLO's boxes are fractions of the image")
    return keys


def keys_for_rows_of_boxes(predictions: Sample, is_beside_coco: bool) -> Draft:
    """For predictions with a row for each box, beside labels in a format of their own."""
    columns = [] if predictions.folder_format else columns_of(predictions)
    boxes, image = _boxes(columns, "score"), named([one for one in columns if one.is_plain], "image", "id")
    if not (boxes and image) or (is_beside_coco and coco.is_results(predictions.rows)):
        return {}
    fields = {name: _guess(own) for name, own in ({"id": [image]} | boxes.columns).items()}
    keys: Draft = {"predictions": {"gather": _gathering("box"), "fields": fields}}
    if is_beside_coco and boxes.box_format not in (None, "xywh"):
        keys["box_format"] = FillIn(f"the streams have {boxes.box_format} and xywh; convert the predictions with `jq`")
    elif boxes.box_format:
        keys["box_format"] = Guess(boxes.box_format, "from the names of the columns")
    return keys


def _gathering(what: str) -> Guess:
    return Guess(True, f"each row is one {what}, so the rows of an id make one record")


def gathered(samples: Samples, task: str | None) -> Gathered | None:
    """None unless the files have a row for each box or item."""
    if samples.predictions.topics:
        return None
    made = columns_of(samples.predictions)
    given = columns_of(samples.labels) if samples.labels else made
    found: dict[Stream, _Rows | None] = {}
    if task in (None, "detection") and samples.labels:
        kind, found = (
            "detection",
            {"predictions": _boxes(made, "score"), "labels": _boxes(given, "iscrowd", "difficult")},
        )
    if task in (None, "ranking") and not any(found.values()):
        graded = _items(given, "grade")
        is_likely = task or named(made, "rank") or (graded and graded.columns["grade"][0].suggests("relevance"))
        kind, found = "ranking", {"predictions": _items(made, "rank", "score"), "labels": graded} if is_likely else {}
        if not samples.labels and not found.get("predictions"):
            return None
    if not (rows := {stream: one for stream, one in found.items() if one}):
        return None
    lists = {_LISTS[kind][stream == "labels"]: one for stream, one in rows.items()}
    of_predictions = {name: one for name, one in lists.items() if name == _LISTS[kind][0] or not samples.labels}
    predictions = _records(samples.predictions, made, of_predictions)
    labels = samples.labels and _records(samples.labels, given, {k: lists[k] for k in lists.keys() - of_predictions})
    if predictions is None or (samples.labels and labels is None):
        return None
    fields = {stream: {name: _guess(own) for name, own in one.columns.items()} for stream, one in rows.items()}
    formats = {one.box_format for one in rows.values() if one.box_format}
    return Gathered(replace(samples, predictions=predictions, labels=labels), kind, fields, formats)


def _guess(columns: list[Column]) -> Guess:
    paths = [one.path for one in columns]
    return Guess(paths, "from their names") if paths[1:] else Guess(paths[0], "from its name")


def _boxes(columns: list[Column], *extras: str) -> _Rows | None:
    by_side = {_side_of(one.path): one for one in columns if one.is_numeric}
    spelled = ((name, sides.split()) for name, own in _SIDES.items() for sides in own)
    box_format, sides = next((one for one in spelled if by_side.keys() >= set(one[1])), (None, []))
    lists = [one for one in columns if one.is_list and one.width == 4 and one.holds_numbers and one.suggests("bbox")]
    plain = [one for one in columns if one.is_plain and not one.suggests("image")]
    name = named([one for one in plain if not one.has_fractions], "class")
    if not (name and (lists or sides)):
        return None
    found = {"class": [name], "bbox": lists[:1] or [by_side[side] for side in sides]}
    found |= {field: [one] for field in extras if (one := named(plain, field))}
    return _Rows(found, None if lists else box_format)


def _side_of(path: str) -> str:
    letters = re.sub(r"^b?box|[^a-z0-9]", "", path.lower().rpartition(".")[2])
    return {"width": "w", "height": "h"}.get(letters, letters)


def _items(columns: list[Column], *orders: str) -> _Rows | None:
    plain = [one for one in columns if one.is_plain]
    item = named([one for one in plain if not (one.has_fractions or one.suggests(*orders))], "item")
    numeric = [one for one in plain if one is not item and (one.is_numeric or one.counts.keys() <= {"true", "false"})]
    order = next(({field: [one]} for field in orders if (one := named(numeric, field))), None)
    return _Rows({"item": [item]} | order) if item and order else None


def _records(sample: Sample, columns: list[Column], lists: dict[str, _Rows]) -> Sample | None:
    """With the columns that the rows of one id agree on, and a time. None if no column can be the id."""
    if not lists:
        return sample
    used = [column for one in lists.values() for own in one.columns.values() for column in own]
    free = [one for one in columns if one not in used and one.is_plain]
    repeating = [one for one in free if len(one.counts) < len(one.values) and not one.has_fractions]
    ids = [one for one in repeating if not (one.time_formats or one.suggests("model", "class"))]
    key = named(ids, "image", "query", "id") or max(ids, key=lambda one: len(one.counts), default=None)
    if key is None:
        return None
    model, groups = named([one for one in repeating if one is not key], "model"), defaultdict(list)
    for row, value in key.by_row.items():
        groups[as_name(value), model and str(model.by_row.get(row))].append(row)
    kept = [one for one in free if one.time_formats or all(_agree(one, rows) for rows in groups.values())]
    records = [
        {one.path: one.by_row.get(rows[0]) for one in kept} | {name: _list(one, rows) for name, one in lists.items()}
        for rows in groups.values()
    ]
    return replace(sample, rows=records)


def _agree(column: Column, rows: list[int]) -> bool:
    return all(column.by_row.get(row) == column.by_row.get(rows[0]) for row in rows)


def _list(fields: _Rows, rows: list[int]) -> list[Any]:
    if "item" in fields.columns:
        return [fields.columns["item"][0].by_row.get(row) for row in rows]
    boxes = ([one.by_row.get(row) for one in fields.columns["bbox"]] for row in rows)
    whole = (box if box[1:] else box[0] for box in boxes)
    return [
        {"class": "", "score": 1, "bbox": box} for box in whole if isinstance(box, list) and all(map(is_number, box))
    ]
